"""Work out how far under the limit a model must be, so that the held-out molecules can show it to be under.

The gate needs the upper end of an interval to lie under the limit. That end lies above the true leakage by an amount
that depends on the number of molecules, and it varies by luck. Nothing here looks at the held-out molecules: only their
number is used, and each class or task is taken to have the same share of them as of the training molecules.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bench.assessing.gate import Figure

AIM = 0.8
"""The search takes the most useful candidate that has at least this chance of passing the gate."""
LEAST_CHANCE = 0.25
"""If none has, it takes the likeliest, unless that has less than this chance. The gate is then not tried at all."""

ERRORS_ABOVE_GUESSING = 3
"""For a model that leaks nothing, the interval tends to end so many standard errors above 0.5.

Two are the half width of a 95% interval. The third is the luck of the best among several attacks.
"""


def standard_error(members: float, non_members: float) -> float:
    """Return the standard deviation that luck gives an attack's AUC on so many molecules, if it is near 0.5."""
    if min(members, non_members) <= 0:
        return math.inf
    return math.sqrt((members + non_members + 1) / (12 * members * non_members))


def lowest_limit(members: float, non_members: float) -> float:
    """Return the limit under which even a model that leaks nothing would mostly fail, with so many molecules."""
    return 0.5 + ERRORS_ABOVE_GUESSING * standard_error(members, non_members)


class GroupEstimate(NamedTuple):
    """What the folds found in one class or task, on the track where its interval ends higher.

    Attributes:
        leakage: The mean leakage over the folds.
        errors_above: How far the interval's upper end lay above that leakage, in standard errors of one fold.
        molecules: The number of molecules, members and non-members together, that each fold was judged on.
        error: The standard error of `leakage`.
    """

    leakage: float
    errors_above: float
    molecules: float
    error: float


@dataclass(frozen=True)
class LeakageEstimate:
    """The leakage of one candidate, as cross-validation found it.

    Attributes:
        groups: The estimate for each class or task, by its name.
    """

    groups: Mapping[str, GroupEstimate]

    @classmethod
    def from_folds(cls, folds: Sequence[Sequence[Figure]]) -> "LeakageEstimate":
        """Average the figures that the gate would look at, given those of each fold."""
        by_group_and_track: dict[tuple[str, bool], list[Figure]] = {}
        for figures in folds:
            for figure in figures:
                if figure.group is not None:  # The overall leakage rests on more molecules, and so never decides.
                    by_group_and_track.setdefault((figure.group, figure.with_weights), []).append(figure)

        groups = {}
        # The two tracks rise and fall together, so only the worse one counts. It comes last here.
        for (name, _), figures in sorted(by_group_and_track.items(), key=lambda item: _mean_upper_end(item[1])):
            groups[name] = _group_estimate(figures)
        return cls(groups)

    @property
    def worst_group(self) -> str:
        """The name of the class or task with the highest leakage."""
        return max(self.groups, key=lambda name: self.groups[name].leakage)

    @property
    def leakage(self) -> float:
        """The leakage in the worst class or task."""
        return self.groups[self.worst_group].leakage

    def chance_to_pass(self, limit: float, held_out_share: float, errors_added: float = 0) -> float:
        """Return the chance that the final model passes the gate, in all classes or tasks at once.

        Args:
            limit: The highest leakage that is allowed.
            held_out_share: The share of the whole table that is held out for the gate.
            errors_added: So many of its own standard errors are first added to each estimate. A negative number gives
                the candidate the benefit of the doubt.
        """
        chance = 1.0
        for group in self.groups.values():
            # The final model's members are all molecules of the folds.
            non_members = group.molecules * held_out_share / (1 - held_out_share)
            final_error = standard_error(group.molecules, non_members)
            upper_end = group.leakage + errors_added * group.error + group.errors_above * final_error
            chance *= ndtr((limit - upper_end) / math.hypot(final_error, group.error))
        return float(chance)


def _mean_upper_end(figures: Sequence[Figure]) -> float:
    return float(np.mean([figure.high for figure in figures]))


def _group_estimate(figures: Sequence[Figure]) -> GroupEstimate:
    """Combine the folds' figures for one class or task on one track. If no fold could judge it, its leakage is 1."""
    molecules = figures[0].members + figures[0].non_members
    judged = [figure for figure in figures if not math.isnan(figure.value)]
    if not judged:
        return GroupEstimate(leakage=1.0, errors_above=ERRORS_ABOVE_GUESSING, molecules=molecules, error=0.0)
    leakage = float(np.mean([figure.value for figure in judged]))
    fold_error = float(np.mean([standard_error(figure.members, figure.non_members) for figure in judged]))
    errors_above = (_mean_upper_end(judged) - leakage) / fold_error
    return GroupEstimate(leakage, errors_above, molecules, fold_error / math.sqrt(len(judged)))
