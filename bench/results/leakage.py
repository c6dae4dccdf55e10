"""The leakage of the best of many attacks, without the luck of being picked as the best.

Rows are one entry's of `runs` or `class_runs`. A candidate is an attack, or a class with an attack.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bench.results.measured import FOLD
from bench.results.metrics import interval

TARGET_KEY = ["round", "quarter"]


class Leakage(NamedTuple):
    value: float
    low: float
    high: float
    candidate: Any
    """The best over all targets."""

    @property
    def leaks(self) -> bool:
        return round(self.low, 6) > 0.5

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_lo": self.low, f"{name}_hi": self.high}


class _Standing(NamedTuple):
    """For each candidate, its mean AUC and the standard error that luck gives that."""

    auc: np.ndarray
    error: np.ndarray

    def lead(self, errors: float = 0) -> np.ndarray:
        """Over 0.5 either way, less so many standard errors."""
        return np.nan_to_num(np.abs(self.auc - 0.5).round(6) - errors * np.nan_to_num(self.error), nan=-np.inf)


class _Contest:
    def __init__(self, runs: pd.DataFrame, by: Sequence[str]) -> None:
        self.runs = runs = runs[runs.auc.notna()]
        self.codes, self.names = pd.factorize(runs[by[0]] if len(by) == 1 else pd.MultiIndex.from_frame(runs[list(by)]))
        self._auc, self._variance, self._fold = (
            runs.auc.to_numpy(),
            runs.chance_sd.to_numpy() ** 2,
            runs.fold.to_numpy(int),
        )
        self._disjoint = bool((runs.quarter == FOLD).all())
        self.whole = self._standing(np.ones(len(runs), bool))

    def _standing(self, rows: np.ndarray) -> _Standing:
        """The variance is doubled, as in the intervals, where targets are judged on the same graphs."""
        count, auc, variance = (
            np.bincount(self.codes, rows * values, len(self.names)) for values in (1, self._auc, self._variance)
        )
        with np.errstate(invalid="ignore"):
            return _Standing(auc / count, np.sqrt(variance * (1 if self._disjoint else 2)) / count)

    def signs(self, candidate: np.integer, standing: _Standing) -> np.ndarray:
        """For each row: 0 for another's. An attack that is reliably wrong is as good as a right one, with -1."""
        return (self.codes == candidate) * (1 if standing.auc[candidate] >= 0.5 else -1)

    def held_out(self) -> np.ndarray:
        """The signs of the rows that count: for each fold, those of the candidate that does best on the other folds.

        One that rests on few graphs often leads by luck, so each is judged less its error.
        A lone fold chooses on itself.
        """
        if len(folds := np.unique(self._fold)) < 2:
            return self.signs(self.whole.lead().argmax(), self.whole)
        others = (self._standing(self._fold != fold) for fold in folds)
        each = [self.signs(own.lead(1).argmax(), own) for own in others]
        return (each * (self._fold == folds[:, None])).sum(0)

    def interval(self, signs: np.ndarray) -> tuple[float, float, float]:
        """The folds of one model share no graph, so their sizes give the error. Wilson's form narrows it towards 1."""
        auc = (0.5 + signs * (self._auc - 0.5))[signs != 0]
        if not self._disjoint or not len(auc):
            return interval(auc)
        mean, width = auc.mean(), 4 * _limit(1) ** 2 * self._variance[signs != 0].mean() / len(auc)
        half = np.sqrt(width * mean * (1 - mean) + width**2 / 4)
        return mean, (mean + width / 2 - half) / (1 + width), (mean + width / 2 + half) / (1 + width)


def _limit(tries: int) -> float:
    """The standard errors by which the best of so many random attacks misses 0.5 in under 5% of runs."""
    return -special.ndtri(0.025 / tries)


def held_out(runs: pd.DataFrame, by: Sequence[str] = ("attack",)) -> pd.DataFrame:
    """For each fold, the rows of the candidate that does best on the other folds, mirrored if it does so reversed."""
    signs = (contest := _Contest(runs, by)).held_out()
    return contest.runs.assign(auc=0.5 + signs * (contest.runs.auc - 0.5))[signs != 0]


def leakage_of(runs: pd.DataFrame, tries: int, by: Sequence[str] = ("attack",)) -> Leakage:
    """The interval lies above 0.5 just if a candidate does what the best of `tries` random ones does in under 5%."""
    contest = _Contest(runs, by)
    best = contest.whole.lead(len(by) > 1).argmax()
    value, low, high = contest.interval(contest.held_out())
    # Choosing on fewer targets sometimes misses the best candidate, which must not pull the upper end down.
    high = np.fmax(high, contest.interval(contest.signs(best, contest.whole))[2])
    if not np.isnan(contest.whole.error).all():
        if (shown := 0.5 + contest.whole.lead(_limit(tries)).max()) <= 0.5:
            low = np.fmin(low, 0.5)
        elif not low > 0.5:  # few targets give a wide interval, though each is judged on many graphs
            low = shown
    value = np.nanmax([value, low, 0.5])
    return Leakage(value, np.maximum(low, 0), np.clip(high, value, 1), contest.names[best])


def telling(class_runs: pd.DataFrame, tries: int) -> pd.DataFrame:
    """The rows that a class's leakage rests on: those of each attack that is the best there by any count."""
    kept = []
    for _, runs in class_runs.dropna(subset="auc").groupby("class", sort=False):
        contest = _Contest(runs, ["attack"])
        best = [contest.whole.lead(errors).argmax() for errors in (0, 1, _limit(tries))]
        kept.append(runs[np.isin(contest.codes, [*best, *contest.codes[contest.held_out() != 0]])])
    return pd.concat(kept) if kept else class_runs[:0]
