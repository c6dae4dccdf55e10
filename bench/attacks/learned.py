"""Leakboard's own attack: a classifier that learns, from the attacker's own models, what members look like.

It reads some signals of every graph from the target, and gives them to the classifier. `presets.py` names the choices
of signals that Leakboard offers, such as `stacked`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from bench.attacks import signals
from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.calibration import Signal, fit_classifier, verdict_by_classifier
from bench.attacks.edit_choice import contrast_edits, edits_after_trial, most_revealing_edits, perturbation_ladder
from bench.attacks.edits import Edit
from bench.attacks.gradient_balance import gradient_balance
from bench.attacks.neighbours import neighbour_means
from bench.attacks.oracle import FoldOf, Oracle, once_per_model
from bench.attacks.trial import EditSignal
from bench.attacks.weights import read_weights

SignalName = Literal[
    "confidence",  # how sure the model is of the true label
    "gradient_balance",  # how far the graph's gradient opposes the population's; it needs reference models
    "weights",  # how much of the weights the graph's gradient accounts for
    "perturbed_labels",  # how often the label survives GLO-MIA's perturbations, at four sizes
    "perturbed_and_joined_labels",  # the same, and whether it survives joining the graph to another
    "valid_labels",  # the same again, but for molecules only whether the label is right: no molecule is perturbed
    "edited_margins",  # how the margin changes under every kind of edit
    "edited_labels",  # how often the label survives every kind of edit
]


@dataclass(frozen=True)
class LearnedAttack(Attack):
    """One classifier over the signals that a preset names."""

    reads: ClassVar[tuple[SignalName, ...]]
    """The signals that the classifier is given."""

    # A preset declares any of these as a parameter, if its users may set it.
    perturbations: ClassVar[int] = 160
    copies: ClassVar[int] = 6
    further: ClassVar[int] = 24
    trial: ClassVar[bool] = True

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        """Fit the classifier on the attacker's own models, and return its log-odds of membership for each graph."""
        readers: list[Signal] = []
        note = ""
        for name in self.reads:
            if name in ("edited_margins", "edited_labels"):
                read = signals.contrasts if name == "edited_margins" else signals.robustness
                edits, note = self._choose_edits(name, read, partial(self._read_all, tuple(readers), known), known)
                if edits:
                    readers.append(partial(_read_edits, read, edits))
            elif reader := self._reader(name, known):
                readers.append(reader)

        read_all = partial(self._read_all, readers, known)
        if target.fold_of:
            verdict = self._score_fold(read_all(target.fold_of.whole), target.fold_of, known[0])
        else:
            verdict = verdict_by_classifier(read_all, target, known)
        return replace(verdict, note=note)

    def _read_all(self, readers: Sequence[Signal], known: Sequence[Known], oracle: Oracle) -> np.ndarray:
        """Return the columns of all these signals for one model, [graphs, columns]."""
        groups = [read(oracle) for read in readers]
        if self.knowledge == "reference":
            summaries = np.column_stack([group[:, 0] for group in groups])
            groups.append(neighbour_means(known[0].oracle, summaries))
        return np.hstack(groups)

    def _reader(self, name: SignalName, known: Sequence[Known]) -> Signal | None:
        """Return the function that reads one signal from an oracle, or None if the attacker lacks what it needs."""
        match name:
            case "confidence":
                return signals.confidence
            case "gradient_balance" if self.knowledge == "reference":
                return signals.movement_towards_labels(known) if known[0].oracle.tasks else gradient_balance(known)
            case "weights":
                return _read_weights
            case "perturbed_labels":
                return partial(_read_edits, signals.robustness, perturbation_ladder(known, self.perturbations))
            case "valid_labels" if "add_atom" in known[0].oracle.edits:
                return signals.correctness
            case "perturbed_and_joined_labels" | "valid_labels":
                edits = (*perturbation_ladder(known, self.perturbations), Edit("join", 0.5, 8))
                return partial(_read_edits, signals.robustness, edits)
        return None

    def _choose_edits(
        self, name: SignalName, read: EditSignal, base: Signal, known: Sequence[Known]
    ) -> tuple[tuple[Edit, ...], str]:
        """Return the edits to ask about, which may be none, and a sentence for the record that says why."""
        edits = contrast_edits(known[0].oracle, self.copies)
        further = self.further if name == "edited_labels" else 0
        # In an assessment the shadow is the target itself, so a trial would look at the target's membership.
        if self.trial and not known[0].oracle.fold_of:
            return edits_after_trial(edits, further, read, base, known)
        if further:
            edits += most_revealing_edits(edits, known, further)
        return edits, "Every edit ran in full, without a trial."

    def _score_fold(self, rows: np.ndarray, fold: FoldOf, shadow: Known) -> Verdict:
        """Score one fold of an assessed model's graphs, by a classifier that is fitted on the other folds.

        Args:
            rows: The signals of the graphs of all folds, [graphs, signals].
            fold: The fold to score.
            shadow: The same model, on the graphs of the other folds.
        """
        assert shadow.oracle.fold_of is not None
        prior_score = np.zeros(len(rows))
        if self.reads[0] == "confidence":
            # A member's margin tends to exceed that of the stand-ins, which never saw the graph.
            margin = rows[:, 0]
            stand_ins = np.arcsinh(fold.stand_in_margins)
            rows = np.column_stack([rows, fold.whole.y, stand_ins, margin[:, None] - stand_ins])
            # Folds that learn from each other vary more by luck than a fixed score does. So a fixed score is added,
            # which decides where the classifier is unsure.
            excess = margin - stand_ins.sum(1) / max(stand_ins.shape[1], 1)
            prior_score = (excess - excess.mean()) / (2 * excess.std() + 1e-9)
        classify = fit_classifier(rows[shadow.oracle.fold_of.rows], shadow.member)
        return Verdict(classify(rows[fold.rows]) + prior_score[fold.rows], 0.0)


def _read_edits(read: EditSignal, edits: tuple[Edit, ...], oracle: Oracle) -> np.ndarray:
    return read(oracle, edits)


@once_per_model
def _read_weights(oracle: Oracle) -> np.ndarray:
    signals = oracle._read(read_weights)
    if oracle.task is None:
        return signals["joint"]
    # A task's own signals come from the last layer. The joint summary adds what the other layers give away.
    return np.hstack([signals["by_task"][:, oracle.task], signals["joint"][:, :1]])
