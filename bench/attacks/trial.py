"""The trial: find out cheaply whether some edits are worth their queries, before all of their copies are asked about.

Against most models, edited copies add nothing to what the unchanged graphs show. So the attacker first asks its own
models about the first copy or two of each edit. It knows their members, so it can measure how much each edit adds to
the signals that it already has. The target's membership plays no part.

A trial's queries are simply the first queries of the full attack: calls of the same size, about the same graphs. So a
defense cannot tell a trial from what follows it, and cannot behave well only while it lasts.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from bench.attacks.attack import Known
from bench.attacks.calibration import References, Signal, rehearsal_rows, remember_last
from bench.rates import outscored

_FOLDS = 3
_RIDGE = 10.0
_MOST_STANDARD_DEVIATIONS = 4
"""Standardised signals are clipped here, so that a few outliers cannot decide a linear fit."""


@dataclass(frozen=True)
class TrialResult:
    """What a trial found about each of the signals that it tried.

    Attributes:
        gains: The AUC that each one added on the attacker's own models, [signals].
        errors: The standard error of each gain, [signals].
    """

    gains: np.ndarray
    errors: np.ndarray

    @property
    def best_gain(self) -> float:
        """The most that any signal added, or 0 if none added anything."""
        return max(float(self.gains.max()), 0.0)

    def may_reach(self, gain: float) -> bool:
        """Tell whether any signal's gain comes within one standard error of this. A small trial is given the doubt."""
        return bool((self.gains + self.errors >= gain).any())


def hold_trial(base: Signal, candidates: Sequence[Signal], known: Sequence[Known]) -> TrialResult:
    """Measure on the attacker's own models how much each of some signals adds to what the attacker has.

    Args:
        base: The signal that the attacker has already.
        candidates: The signals to try, one at a time.
        known: The attacker's own models.
    """
    references = References.read(base, known)
    values = [References.read(candidate, known).values for candidate in candidates]
    return _judge(references.member, references.round, references.values, *values)


@remember_last
def _judge(member: np.ndarray, rounds: np.ndarray, base: np.ndarray, *candidates: np.ndarray) -> TrialResult:
    """Work out the gain of each candidate. A signal is [models, graphs, columns]."""

    def as_rows(signal: np.ndarray) -> np.ndarray:
        rows = rehearsal_rows(signal, member, rounds) if len(member) > 1 else signal[0]
        standardised = (rows - rows.mean(0)) / (rows.std(0) + 1e-9)
        return standardised.clip(-_MOST_STANDARD_DEVIATIONS, _MOST_STANDARD_DEVIATIONS)

    # All rows of one graph share a fold, so that no fit is judged on a graph that it has seen.
    folds = np.tile(np.arange(member.shape[1]) % _FOLDS, len(member))
    candidate_rows = [as_rows(signal) for signal in candidates]
    return TrialResult(*gains_in_auc(as_rows(base), candidate_rows, member.ravel(), folds))


def gains_in_auc(
    base: np.ndarray, candidates: Sequence[np.ndarray], member: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate how much AUC each of some groups of columns adds to a logistic regression.

    Fitting the regression anew for every group would cost more than the queries that a trial saves. So it is fitted
    once, and each group gets one step of Newton's method from there, which is a weighted ridge regression.

    Args:
        base: The standardised columns that the regression always has, [rows, columns].
        candidates: The groups of standardised columns to add, one at a time.
        member: What to predict, bool [rows].
        folds: Each row's fold, [rows]. A fold is scored by the step that the other folds give.

    Returns:
        Each group's gain in AUC, and the standard error of that gain.
    """
    log_odds = LogisticRegression(C=0.1, max_iter=200).fit(base, member).decision_function(base)
    probability = expit(log_odds)
    curvature = probability * (1 - probability)
    slope = member - probability

    def scores_with(columns: np.ndarray) -> np.ndarray:
        columns = np.column_stack([columns, np.ones(len(columns))])
        weighted = columns * curvature[:, None]
        hessian = weighted.T @ columns + _RIDGE * np.eye(columns.shape[1])
        gradient = slope @ columns
        scores = log_odds.copy()
        for fold in np.unique(folds):
            rows = folds == fold
            step = np.linalg.solve(hessian - weighted[rows].T @ columns[rows], gradient - slope[rows] @ columns[rows])
            scores[rows] += columns[rows] @ step
        return scores

    without = _placements(scores_with(base), member)
    gains = []
    errors = []
    for columns in candidates:
        change = _placements(scores_with(np.hstack([base, columns])), member) - without
        gains.append(change[member].mean())
        errors.append(np.sqrt(sum(change[side].var() / side.sum() for side in (member, ~member))))
    return np.array(gains), np.array(errors)


def _placements(scores: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Return the share of the other side that each row is ranked rightly against.

    The mean over either side is the AUC, and their spread gives its standard error (DeLong et al., 1988).
    """
    weights = np.ones(len(scores))
    return np.where(member, outscored(scores, member, weights), outscored(-scores, ~member, weights))
