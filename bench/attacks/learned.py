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
from bench.attacks.edit_choice import (
    contrast_edits,
    edits_after_trial,
    most_revealing_edits,
    perturbation_ladder,
    perturbations_after_trial,
    signal_of,
)
from bench.attacks.gradient_balance import gradient_balance
from bench.attacks.influence import influence
from bench.attacks.neighbours import neighbour_means
from bench.attacks.oracle import FoldOf, Oracle, once_per_model
from bench.attacks.public_trace import public_trace
from bench.attacks.weights import read_weights

SignalName = Literal[
    "confidence",  # how sure the model is of the true label
    "gradient_balance",  # how far the graph's gradient opposes the population's; it needs reference models
    "influence",  # for molecules, how far the answers about all of them bear the mark of this one
    "public_trace",  # how far the answers about public molecules bear its mark; it needs reference models
    "weights",  # how much of the weights the graph's gradient accounts for
    "perturbed_labels",  # how often the label survives GLO-MIA's perturbations, at four sizes
    "perturbed_and_joined_labels",  # how often it survives those, and being joined to another graph
    "labels_before_edits",  # for molecules, whether the label is right; otherwise perturbed_and_joined_labels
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
        notes = []
        for name in self.reads:
            reader, note = self._reader(name, known, earlier=partial(self._read_all, tuple(readers), known))
            if reader:
                readers.append(reader)
            if note:
                notes.append(note)

        read_all = partial(self._read_all, readers, known)
        if target.fold_of:
            verdict = self._score_fold(read_all(target.fold_of.whole), target.fold_of, known[0])
        else:
            verdict = verdict_by_classifier(read_all, target, known)
        return replace(verdict, note=" ".join(notes))

    def _read_all(self, readers: Sequence[Signal], known: Sequence[Known], oracle: Oracle) -> np.ndarray:
        """Return the columns of all these signals for one model, [graphs, columns]."""
        groups = [read(oracle) for read in readers]
        # The influence already tells a molecule from its neighbours, and in a large table finding those is costly.
        has_influence = "influence" in self.reads and _has_molecules(known[0].oracle)
        if self.knowledge == "reference" and not has_influence:
            summaries = np.column_stack([group[:, 0] for group in groups])
            groups.append(neighbour_means(known[0].oracle, summaries))
        return np.hstack(groups)

    def _reader(self, name: SignalName, known: Sequence[Known], earlier: Signal) -> tuple[Signal | None, str]:
        """Prepare one signal.

        Args:
            name: The signal.
            known: The attacker's own models.
            earlier: The signals before this one, to which a costly signal must add something.

        Returns:
            The function that reads the signal from an oracle, or None if the signal is left out. With it comes a
            sentence on any choice that was made, for the record.
        """
        oracle = known[0].oracle
        # In an assessment the shadow is the target itself, so a trial would look at the target's membership.
        trial = self.trial and oracle.fold_of is None
        match name:
            case "confidence":
                return signals.confidence, ""
            case "gradient_balance" | "public_trace" if self.knowledge == "shadow":
                return None, ""
            case "gradient_balance":
                return (signals.movement_towards_labels if oracle.tasks else gradient_balance)(known), ""
            case "influence":
                return (influence if _has_molecules(oracle) else None), ""
            case "public_trace":
                return public_trace(known), ""
            case "weights":
                return _read_weights, ""
            case "perturbed_labels":
                return signal_of(signals.robustness, perturbation_ladder(known, self.perturbations)), ""
            case "labels_before_edits" if _has_molecules(oracle):
                return signals.correctness, ""
            case "perturbed_and_joined_labels" | "labels_before_edits":
                edits, note = perturbations_after_trial(known, self.perturbations, trial=trial)
                return signal_of(signals.robustness, edits), note
            case "edited_margins" | "edited_labels":
                read = signals.contrasts if name == "edited_margins" else signals.robustness
                further = self.further if name == "edited_labels" else 0
                edits = contrast_edits(oracle, self.copies)
                note = "Every edit ran in full, without a trial."
                if trial:
                    edits, note = edits_after_trial(edits, further, read, earlier, known)
                elif further:
                    edits += most_revealing_edits(edits, known, further)
                return (signal_of(read, edits) if edits else None), note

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


def _has_molecules(oracle: Oracle) -> bool:
    """Tell whether the graphs are molecules, which alone can be edited atom by atom."""
    return "add_atom" in oracle.edits


@once_per_model
def _read_weights(oracle: Oracle) -> np.ndarray:
    signals = oracle._read(read_weights)
    if oracle.task is None:
        return signals["joint"]
    # A task's own signals come from the last layer. The joint summary adds what the other layers give away.
    return np.hstack([signals["by_task"][:, oracle.task], signals["joint"][:, :1]])
