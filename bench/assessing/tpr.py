"""The share of members that the attacks find at a false-positive rate (FPR) of 1%, with its interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats
from sklearn.metrics import roc_curve

from bench.rates import auc

FPR = 0.01
_TAIL = 0.025
"""The chance that the true rate lies beyond one end of the interval."""


class Trials(NamedTuple):
    """One attack's scores of some graphs. Each field has one value for each graph."""

    score: np.ndarray
    member: np.ndarray
    weight: np.ndarray


class Rate(NamedTuple):
    """A true-positive rate (TPR) and the ends of its 95% interval."""

    value: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        """Return the three figures under the names that an assessment gives them."""
        return {name: self.value, f"{name}_lo": self.low, f"{name}_hi": self.high}


def best_tpr(attacks: Sequence[Trials]) -> Rate:
    """Return the TPR at 1% FPR of the attack that finds most.

    The upper end is the highest of any attack. The lower end allows for the number of attacks tried. An attack that is
    mostly wrong is also tried in reverse.

    Args:
        attacks: The trials of each attack. One without members or without non-members is passed over.

    Returns:
        The rate. If no attack can be judged, its value is NaN and its interval is from 0 to 1.
    """
    judged = [trials for trials in attacks if trials.member.any() and not trials.member.all()]
    judged += [trials._replace(score=-trials.score) for trials in judged if auc(*trials) < 0.5]
    if not judged:
        return Rate(np.nan, 0.0, 1.0)
    rates = [_tpr(trials, _TAIL / len(judged)) for trials in judged]
    return Rate(*np.max(rates, axis=0).tolist())


def _tpr(trials: Trials, lower_tail: float) -> Rate:
    """Return one attack's rate. The interval holds for any number of non-members, and is wide where they are few.

    The threshold that accuses exactly 1% of all possible non-members is unknown. The number of the given non-members
    above it is binomial, and for each such number it lies between two of their scores. The members above the lower of
    those two bound the rate from above, and those above the higher one from below, each as Clopper and Pearson do.
    """
    members = _effective_size(trials.weight[trials.member])
    non_members = max(round(_effective_size(trials.weight[~trials.member])), 1)
    fpr, tpr, _ = roc_curve(trials.member, trials.score, sample_weight=trials.weight, drop_intermediate=False)
    value = tpr[np.searchsorted(fpr, FPR + 1e-12) - 1]

    accused = np.arange(stats.binom.isf(1e-9, non_members, FPR) + 1)
    chances = stats.binom.pmf(accused, non_members, FPR)
    # Within a run of tied scores an attacker can accuse a random part, so the upper end interpolates.
    most_found = members * np.interp(accused / non_members + 1e-12, fpr, tpr)
    last_point = np.searchsorted(fpr, (accused - 1) / non_members + 1e-12) - 1
    fewest_found = members * np.where(accused > 0, tpr[last_point], 0)

    high = _quantile_of_betas(chances, most_found + 1, members - most_found, 1 - _TAIL)
    low = _quantile_of_betas(chances, fewest_found, members - fewest_found + 1, lower_tail)
    return Rate(value, min(low, value), max(high, value))


def _effective_size(weight: np.ndarray) -> float:
    """Return the size of a plain sample that is as precise as this weighted one (Kish)."""
    return weight.sum() ** 2 / (weight**2).sum()


def _quantile_of_betas(chances: np.ndarray, a: np.ndarray, b: np.ndarray, level: float) -> float:
    """Return a quantile of a mixture of beta distributions. A parameter of 0 puts all the mass at that end."""
    a = np.maximum(a, 1e-12)
    b = np.maximum(b, 1e-12)

    def excess(rate: float) -> float:
        return chances @ special.betainc(a, b, rate) - level

    return round(optimize.brentq(excess, 0, 1, xtol=1e-8), 6)
