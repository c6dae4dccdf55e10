"""The probe: find out from a model's answers alone whether they are those of a plain, smooth model.

A plain model's probabilities already tell nearly all that edited copies would. Other models can hide their members from
the cheap attacks, by serving labels, adding noise or recognising the graphs that they trained on. The probe looks for
signs of that. It is given an oracle, which holds nobody's membership. Where the answers are too few to show that the
model is plain, it counts as not plain.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from bench.attacks.calls import differ
from bench.attacks.edits import Edit, Perturbation
from bench.attacks.margins import finite_log_probs, true_margin
from bench.attacks.observer import Observer
from bench.attacks.oracle import Oracle
from bench.data.label_types import NUMBERS
from bench.odds import log_odds
from bench.rates import auc

_MOST_TIES = 0.1
"""The share of the pairs of graphs with the same predicted label that may have the very same answer."""

_GRAPHS_RENUMBERED = 128
_MOST_CHANGED = 0.03
"""The share of the answers that may change under an edit that changes nothing of note. A few do, as when a SMILES
names an isotope, which is lost when it is written anew."""

_TINY_PERTURBATION = Perturbation(scaler=1e-3, copies=1)

_LEAST_CORRELATION = 0.5
"""Between the answers about the graphs and those about their nearest copies."""

_LEAST_AUC_OF_CONFIDENCE = 0.65
"""How well low confidence must pick out the labels that are wrong, or those that change under an edit."""


def nearest_edit(oracle: Oracle) -> Edit:
    """Return the smallest edit that makes another graph: a molecule gains an atom, and any other graph loses a node."""
    return Edit("add_atom" if "add_atom" in oracle.edits else "drop_nodes", size=1)


def sign_of_hiding(observer: Observer, positions: np.ndarray) -> str:
    """Look for a sign that a model's answers hide something from the cheap attacks.

    Args:
        observer: The model. It must be able to answer about changed graphs.
        positions: The graphs to ask about, in a random order. Each is asked about once or twice more.

    Returns:
        The first sign found, as a clause about "its answers", or "" if the model is plain.
    """
    if observer.random:
        return "its answers are random"
    oracle = Oracle(observer, positions, "probabilities", 1, "probe")
    predictions = _predictions(oracle)
    if any(_share_of_ties(each) > _MOST_TIES for each in predictions):
        return "its answers often tie, as labels or rounded figures do"

    few = Oracle(observer, positions[:_GRAPHS_RENUMBERED], "probabilities", 1, "probe")
    is_molecule = observer.graphs.molecules
    if _share_changed(few, Edit("renumber")) > _MOST_CHANGED:
        return f"its answers change when {'a SMILES is spelt otherwise' if is_molecule else 'the nodes are renumbered'}"
    if not is_molecule and _share_changed(few, _TINY_PERTURBATION) > _MOST_CHANGED:
        return "its answers jump when the features move by a tiny amount"

    of_copies = _predictions(oracle, nearest_edit(oracle))
    pairs = zip(predictions, of_copies, strict=True)
    if min(_correlation(own, of_copy) for own, of_copy in pairs) < _LEAST_CORRELATION:
        return "its answers jump under the smallest edit"
    if _fits_copies_better(oracle):
        return "its answers fit edited copies better than the graphs themselves"
    if observer.graphs.label_type is not NUMBERS and not _confidence_has_meaning(predictions, of_copies):
        return "its answers do not show which of its labels are in doubt"
    return ""


@dataclass(frozen=True)
class _Predictions:
    """A model's answers for the classes, or for one task.

    Attributes:
        answer: The answers as they are, [graphs, outputs].
        label: The predicted label, [graphs]. It is 0 for a number.
        confidence: The log-odds of that label, or the number itself, [graphs].
        truth: The true label, [graphs]. It is NaN in a gap.
    """

    answer: np.ndarray
    label: np.ndarray
    confidence: np.ndarray
    truth: np.ndarray

    def ranks(self) -> np.ndarray:
        """Return each confidence's rank from -0.5 to 0.5 among those of its label, so that the label adds nothing."""
        ranks = np.zeros(len(self.label))
        for label in np.unique(self.label):
            rows = self.label == label
            ranks[rows] = (rankdata(self.confidence[rows]) - 0.5) / rows.sum() - 0.5
        return ranks


def _predictions(oracle: Oracle, edit: Edit | None = None) -> list[_Predictions]:
    """Return the answers about the graphs, or about one copy of each: one item for classes, or one for each task."""
    answers = finite_log_probs(oracle, edit).reshape(len(oracle), -1)
    if oracle.tasks is None:
        return [_Predictions(answers, answers.argmax(1), log_odds(answers).max(1), oracle.y)]
    by_task = []
    for output, truth in zip(answers.T, oracle.tasks.given.T, strict=True):
        if oracle.tasks.label_type is NUMBERS:
            by_task.append(_Predictions(output[:, None], np.zeros(len(output), int), output, truth))
        else:
            by_task.append(_Predictions(output[:, None], (output > 0).astype(int), np.abs(output), truth))
    return by_task


def _share_of_ties(predictions: _Predictions) -> float:
    """Return the chance that two graphs with the same predicted label have the very same answer."""
    same_answer = np.unique(predictions.answer, axis=0, return_counts=True)[1]
    same_label = np.bincount(predictions.label)
    pairs = int(same_label @ (same_label - 1))
    return int(same_answer @ (same_answer - 1)) / max(pairs, 1)


def _share_changed(oracle: Oracle, edit: Edit) -> float:
    return float(differ(oracle.log_probs(edit)[:, 0], oracle.log_probs()).mean())


def _correlation(own: _Predictions, of_copy: _Predictions) -> float:
    """Return the rank correlation of the confidences, over the graphs whose copy keeps their label."""
    kept = own.label == of_copy.label
    one = own.ranks()[kept]
    other = of_copy.ranks()[kept]
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-12))


def _fits_copies_better(oracle: Oracle) -> bool:
    """Return whether an edit raises the true label's margin by two standard errors, as it does for a hidden member.

    Each class counts alike, so that an edit which pushes all answers towards one class cancels out.
    """
    gain = np.arcsinh(true_margin(oracle, nearest_edit(oracle))[:, 0]) - np.arcsinh(true_margin(oracle))
    by_class = [gain[oracle.y == label] for label in np.unique(oracle.y)]
    total_gain = sum(gains.mean() for gains in by_class)
    variance = sum(gains.var() / len(gains) for gains in by_class)
    return bool(total_gain > 2 * np.sqrt(variance))


def _confidence_has_meaning(predictions: list[_Predictions], of_copies: list[_Predictions]) -> bool:
    """Return whether the model is clearly less confident where its label is wrong, or where an edit changes it."""
    doubt = -np.concatenate([each.ranks() for each in predictions])
    label = np.concatenate([each.label for each in predictions])
    truth = np.concatenate([each.truth for each in predictions])
    label_of_copy = np.concatenate([each.label for each in of_copies])
    known = ~np.isnan(truth)
    return _picks_out(doubt, label != label_of_copy) or _picks_out(doubt[known], label[known] != truth[known])


def _picks_out(score: np.ndarray, event: np.ndarray) -> bool:
    """Return whether high scores go with an event, by a wide margin and by three standard errors."""
    if event.all() or not event.any():
        return False
    standard_error = np.sqrt((len(event) + 1) / (12 * event.sum() * (~event).sum()))
    return auc(score, event) > max(_LEAST_AUC_OF_CONFIDENCE, 0.5 + 3 * standard_error)
