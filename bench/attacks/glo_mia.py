"""GLO-MIA, the label-only attack of Dai and Lu (2025). A member's prediction tends to survive more noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.edits import Perturbation
from bench.attacks.oracle import Oracle
from bench.rates import auc, balanced_accuracy, best_threshold

SCALERS = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 8.0, 12.0, 20.0)
"""The sizes of perturbation that the search tries, in order."""


@dataclass(frozen=True)
class GloMia(Attack):
    """The share of perturbed copies that keep a correct prediction (Dai and Lu, 2025)."""

    name = "glo_mia"
    version = 1
    access = "labels"
    asks_about = ("unchanged", "perturbed")
    costly = True

    #: The copies of each graph.
    perturbations: PositiveInt = 1000
    #: The copies of each graph at each scaler of the search.
    search_perturbations: PositiveInt = 100
    #: The size of the perturbation. Without it, the shadow model is searched for one.
    scaler: PositiveFloat | None = None
    #: The least move of a feature, in scalers.
    low: NonNegativeFloat = 0.1
    #: The greatest move of a feature, in scalers.
    high: PositiveFloat = 0.5
    #: How often the attack runs with new draws. Its metrics are averaged.
    repeats: PositiveInt = 1

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise ValueError("low must not exceed high")

    def run(self, target: Oracle, known: Sequence[Known]) -> list[Verdict]:
        shadow = known[0]
        verdicts = []
        for repeat in range(self.repeats):
            scaler, note = (self.scaler, "") if self.scaler else self._search_scaler(shadow, repeat)
            threshold = 0.5
            if shadow.oracle.fold_of is None:  # An assessment reads no threshold, so it spends no queries on one.
                shadow_score = self._robustness(shadow.oracle, scaler, self.perturbations, repeat)
                threshold = best_threshold(shadow_score, shadow.member)
            score = self._robustness(target, scaler, self.perturbations, repeat)
            verdicts.append(Verdict(score, threshold, scaler, note))
        return verdicts

    def _robustness(self, oracle: Oracle, scaler: float, copies: int, repeat: int) -> np.ndarray:
        """Return the paper's score (its equation 8). A misclassified graph scores 0, so it needs no queries."""
        correct = oracle.labels() == oracle.y
        votes = oracle.votes(Perturbation(scaler, copies, self.low, self.high, repeat), correct)
        return votes[np.arange(len(oracle)), oracle.y] / copies

    def _search_scaler(self, shadow: Known, repeat: int) -> tuple[float, str]:
        """Find the last scaler before both AUC and accuracy fall on the shadow model (the paper's section 4.2.4).

        A tie is no fall. Returns the scaler, and a note for the log if it lies at either end of the search.
        """
        previous = np.zeros(2)
        for step, scaler in enumerate(SCALERS):
            score = self._robustness(shadow.oracle, scaler, self.search_perturbations, repeat)
            accuracy = balanced_accuracy(score > best_threshold(score, shadow.member), shadow.member)
            current = np.round([auc(score, shadow.member), accuracy], 12)
            if (current < previous).all():
                note = "the search stopped at the smallest scaler" if step == 1 else ""
                return SCALERS[step - 1], note
            previous = current
        return SCALERS[-1], "the search reached the largest scaler"
