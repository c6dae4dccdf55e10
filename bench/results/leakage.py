"""Leakage: the AUC of the best of many attacks, without the luck of being picked as the best.

The best of many attacks reads above 0.5 even if all of them only guess. So the targets are dealt into folds, and each
fold is scored by the attack that does best on the other folds.

The functions here take one entry's rows of `runs.csv` or `class_runs.csv`. A *candidate* is what may be picked: an
attack, or a class together with an attack. A candidate that is reliably wrong is as good as one that is reliably right,
so an AUC under 0.5 counts as its mirror image.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bench.results.intervals import Estimate, StandardError, standard_error
from bench.results.measured import FOLD
from bench.results.metrics import mirrored

TARGET_KEY = ["round", "quarter"]
"""The columns that name one of an entry's targets."""


class Leakage(NamedTuple):
    """A leakage, the ends of its 95% interval, and the candidate that does best over all targets."""

    value: float
    low: float
    high: float
    candidate: Any

    @property
    def leaks(self) -> bool:
        """Whether the whole interval lies above guessing."""
        return round(self.low, 6) > 0.5

    def columns(self, name: str) -> dict[str, float]:
        """Return the three figures as the columns `name`, `name_lo` and `name_hi`."""
        return {name: self.value, f"{name}_lo": self.low, f"{name}_hi": self.high}

    def at_least(self, other: Leakage) -> Leakage:
        """Return this leakage with each of its three figures raised to the other's, where that is higher."""
        value, low, high = np.fmax(self[:3], other[:3])
        return Leakage(value, low, high, self.candidate)


def leakage_of(runs: pd.DataFrame, tries: int, by: Sequence[str] = ("attack",)) -> Leakage:
    """Work out the leakage and its interval.

    The value is the mean AUC of the candidates chosen for each fold, and never below 0.5. That choice sometimes misses
    the best candidate, so the value errs low. The interval therefore runs from the lower end of the value's interval
    to the highest upper end of any candidate's.

    Whether there is a leak at all is a stricter question than its size, and a test against luck answers it. The lower
    end lies above 0.5 exactly if that test is passed.

    Args:
        runs: The AUC of each candidate on each target.
        tries: How many candidates were tried in all. The interval lies above 0.5 only if some candidate does what the
            best of so many guessing ones would do in under 5% of runs.
        by: The columns that name a candidate.
    """
    candidates = _Candidates(runs, by)
    best = candidates.best
    signs = candidates.held_out_signs()
    held_out_aucs = (0.5 + signs * (candidates.runs.auc.to_numpy() - 0.5))[signs != 0]
    value = held_out_aucs.mean() if len(held_out_aucs) else 0.5
    low = candidates.interval(best, value).low
    highs = [candidates.interval(each, auc).high for each, auc in enumerate(mirrored(candidates.overall.auc))]

    # Protocol 1 did not record how far luck alone moves an AUC.
    if not np.isnan(candidates.overall.error).all():
        beyond_luck = 0.5 + candidates.overall.lead(_errors_beyond_luck(tries)).max()
        if beyond_luck <= 0.5:
            low = np.fmin(low, 0.5)
        elif not low > 0.5:
            low = beyond_luck

    value = np.nanmax([value, low, 0.5])
    return Leakage(value, np.maximum(low, 0), np.clip(np.fmax.reduce(highs), value, 1), candidates.names[best])


def best_candidate(runs: pd.DataFrame, by: Sequence[str] = ("attack",)) -> Any:
    """Return the candidate that does best over all targets, as `leakage_of` names it."""
    candidates = _Candidates(runs, by)
    return candidates.names[candidates.best]


def held_out(runs: pd.DataFrame, by: Sequence[str] = ("attack",)) -> pd.DataFrame:
    """Return, for each fold, the rows of the candidate that does best on the other folds, with their AUCs mirrored."""
    candidates = _Candidates(runs, by)
    signs = candidates.held_out_signs()
    return candidates.runs.assign(auc=0.5 + signs * (candidates.runs.auc - 0.5))[signs != 0]


def decisive_rows(class_runs: pd.DataFrame, tries: int) -> pd.DataFrame:
    """Keep only the rows that `leakage_of` can use: in each class, those of an attack that is best by some measure.

    With many classes, the rows of all attacks would make a record very large.
    """
    kept = []
    for _, runs in class_runs.dropna(subset="auc").groupby("class", sort=False):
        candidates = _Candidates(runs, ["attack"])
        best_overall = [candidates.overall.lead(errors).argmax() for errors in (0, 1, _errors_beyond_luck(tries))]
        best_in_a_fold = candidates.of_row[candidates.held_out_signs() != 0]
        kept.append(runs[np.isin(candidates.of_row, [*best_overall, *best_in_a_fold])])
    return pd.concat(kept) if kept else class_runs[:0]


def _errors_beyond_luck(tries: int) -> float:
    """Return the distance from 0.5, in standard errors, that the best of so many guessers exceeds in 5% of runs."""
    return -special.ndtri(0.025 / tries)


class _MeanAucs(NamedTuple):
    """Each candidate's mean AUC over some targets, and the standard error that luck alone gives that mean."""

    auc: np.ndarray
    error: np.ndarray

    def lead(self, errors: float = 0) -> np.ndarray:
        """Return each candidate's distance from 0.5, minus `errors` standard errors. It is -inf without an AUC."""
        distance = np.abs(self.auc - 0.5).round(6)
        return np.nan_to_num(distance - errors * np.nan_to_num(self.error), nan=-np.inf)


class _Candidates:
    """The candidates of some runs, and the ways to choose among them.

    A choice is an array of *signs*, one for each row: 1 if the row counts as it is, -1 if it counts as its mirror
    image, and 0 if it does not count.

    Attributes:
        runs: The rows that have an AUC.
        names: The candidates.
        of_row: The position in `names` of each row's candidate.
        overall: The candidates' mean AUCs over all targets.
        best: The position in `names` of the candidate that does best over all targets.
    """

    def __init__(self, runs: pd.DataFrame, by: Sequence[str]) -> None:
        self.runs = runs[runs.auc.notna()]
        keys = self.runs[by[0]] if len(by) == 1 else pd.MultiIndex.from_frame(self.runs[list(by)])
        self.of_row, self.names = pd.factorize(keys)
        self._auc = self.runs.auc.to_numpy()
        self._chance_variance = self.runs.chance_sd.to_numpy() ** 2
        self._errors = np.column_stack([self.runs.auc_error, self.runs.auc_freedom])
        self._fold = self.runs.fold.to_numpy(int)
        # The targets of an assessment are folds of one model's graphs. Those of a board are judged on the same graphs.
        self._targets_share_graphs = not (self.runs.quarter == FOLD).all()
        self.overall = self._mean_aucs(np.ones(len(self.runs), bool))
        # Classes differ in size, and a small one often leads by luck. So they are compared less one standard error.
        self.best = int(self.overall.lead(errors=1 if len(by) > 1 else 0).argmax())

    def _mean_aucs(self, rows: np.ndarray) -> _MeanAucs:
        def total(values: np.ndarray | int) -> np.ndarray:
            return np.bincount(self.of_row, rows * values, len(self.names))

        count = total(1)
        # Where the targets are each other's reference models, one coincidence counts for two of them.
        variance = total(self._chance_variance) * (2 if self._targets_share_graphs else 1)
        with np.errstate(invalid="ignore"):
            return _MeanAucs(total(self._auc) / count, np.sqrt(variance) / count)

    def signs(self, candidate: int | np.integer, means: _MeanAucs) -> np.ndarray:
        """Choose one candidate's rows. They are mirrored if its AUC in `means` is under 0.5."""
        return (self.of_row == candidate) * (1 if means.auc[candidate] >= 0.5 else -1)

    def held_out_signs(self) -> np.ndarray:
        """Choose, for each fold, the candidate that does best on the other folds. A lone fold chooses on itself."""
        folds = np.unique(self._fold)
        if len(folds) < 2:
            return self.signs(self.overall.lead().argmax(), self.overall)
        signs = np.zeros(len(self.runs), int)
        for fold in folds:
            in_fold = self._fold == fold
            elsewhere = self._mean_aucs(~in_fold)
            # A candidate that rests on few graphs often leads by luck, so each is judged less one standard error.
            best = elsewhere.lead(errors=1).argmax()
            signs[in_fold] = self.signs(best, elsewhere)[in_fold]
        return signs

    def interval(self, candidate: int, auc: float) -> Estimate:
        """Return the 95% interval of an AUC that is as precise as this candidate's mean."""
        rows = self.of_row == candidate
        error = StandardError(*self._errors[rows][0])
        if np.isnan(error.size):  # The record is of an earlier protocol.
            return standard_error(self._auc[rows, None]).around(auc)
        # Random scores give the variance of so many coin tosses. No attack counts as more than twice as many.
        tosses = 0.25 * rows.sum() / self._chance_variance[rows].mean()
        return error.around_rate(auc, most_trials=2 * tosses)
