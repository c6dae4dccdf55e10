"""Compare methods at equal utility, on one workload or over several. A method is a defense with all of its settings."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import integrate, special

from bench.results.earlier_intervals import earlier_protection
from bench.results.frontier import excess_leak, frontier, protection
from bench.results.intervals import Estimate, StandardError, error_of_sum, standard_error
from bench.results.workload import Points, Track, Workload

PLAIN_BASELINES = ("train_less", "subsample", "linear_probe")
"""The methods without public data that every new defense should beat."""
PUBLIC_BASELINE = "pseudo_label"
"""The method that a defense which uses public data should beat as well."""
BASELINES = (*PLAIN_BASELINES, PUBLIC_BASELINE)

PREFIXES: dict[Track, str] = {"served": "", "weights": "weights_", "tail": "tail_", "worst_class": "worst_class_"}
"""What the names of each track's columns start with."""

_Tables = Mapping[Workload, np.ndarray]
"""Each workload's term of a sum over workloads, as a table [targets, blocks]."""


class _Gain(NamedTuple):
    """What a method does to the leak of `none`, as shares of that leak.

    Attributes:
        protection: The share that it removes.
        harm: The share that it adds. On any one workload, either this or the protection is 0.
        tables: The tables of protection minus harm, which unlike either of them keeps varying as it passes 0.
    """

    protection: float
    harm: float
    tables: _Tables


class Comparison:
    """The protection of methods on one track, over one or more workloads.

    A method is judged on the workloads where it has an entry, and two methods are compared on those where both have.

    Attributes:
        workloads: Those of the given workloads on which protection has a meaning.
    """

    def __init__(self, workloads: Iterable[Workload], track: Track = "served") -> None:
        self.workloads = [workload for workload in workloads if workload.meaningful(track)]
        self._track = track
        self._points = cache(self._points_on)
        self._gain = cache(self._gain_on)
        self._protection = cache(self._protection_on)

    def covers(self, method: str) -> int:
        """Return the number of workloads on which the method has an entry."""
        return len(self._shared_by(method))

    def points(self, method: str) -> list[Points]:
        """Return the method's entries as points of a frontier, for each workload on which it has some."""
        return [self._points(method, workload) for workload in self._shared_by(method)]

    def interval(self, method: str) -> Estimate:
        """Return the protection of a method that has an entry on at least one workload."""
        return self._protection(method, self._shared_by(method))

    def harm(self, method: str) -> Estimate:
        """Return how much more than the coin toss the method leaks, as a share of the leak of `none`."""
        gain = self._gain(method, self._shared_by(method))
        return _error_of(gain.tables).around(gain.harm).clipped(0, np.inf)

    def difference(self, method: str, other: str) -> Estimate:
        """Return one method's protection minus another's, paired, or NaN if they share no workload.

        A method whose own interval reaches 0 is never shown to be ahead.
        """
        shared = self._shared_by(method, other)
        if not shared:
            return Estimate(np.nan, np.nan, np.nan)
        first = self._gain(method, shared)
        second = self._gain(other, shared)
        tables = {workload: first.tables[workload] - second.tables[workload] for workload in shared}
        value, low, high = _error_of(tables).around(first.protection - second.protection)
        if not self._protection(method, shared).positive:
            low = min(low, 0)
        if not self._protection(other, shared).positive:
            high = max(high, 0)
        return Estimate(value, low, high)

    def leakage_at(self, kept: float, method: str, minus: str | None = None) -> Estimate:
        """Return a method's least leakage at some utility, as a mean over the workloads.

        Args:
            kept: The share of the utility to keep.
            method: The method.
            minus: Another method, whose figure is subtracted from the first one's.
        """
        shared = self._shared_by(method, minus or method)
        tables = {}
        for workload in shared:
            least = frontier(*self._points(method, workload), at=np.array([kept]))
            if minus:
                least = least - frontier(*self._points(minus, workload), at=np.array([kept]))
            tables[workload] = workload.table_of(least[:, 0]) / len(shared)
        return _error_of(tables).around(sum(table.mean() for table in tables.values()))

    @property
    def baseline(self) -> str | None:
        """The baseline without public data that has the highest protection, or None if none of them was run."""
        return max(filter(self.covers, PLAIN_BASELINES), key=lambda name: self.interval(name).value, default=None)

    def rivals(self, *, uses_public_data: bool) -> list[str | None]:
        """Return the baselines that a method of one division must beat. They need not have been run."""
        return [self.baseline, PUBLIC_BASELINE] if uses_public_data else [self.baseline]

    def beats_baselines(self, method: str, *, uses_public_data: bool) -> bool | None:
        """Tell whether a method is shown to be ahead of the baselines of its division.

        Returns:
            False if it is not shown to be ahead of one that was run. Otherwise None if one is missing, or else True.
        """
        rivals = self.rivals(uses_public_data=uses_public_data)
        present = [rival for rival in rivals if rival and self._shared_by(method, rival)]
        if not all(self.difference(method, rival).positive for rival in present):
            return False
        return True if present == rivals else None

    def _shared_by(self, *methods: str) -> tuple[Workload, ...]:
        """Return the workloads on which all of these methods have an entry."""
        shared = []
        for workload in self.workloads:
            if all(workload.entries(method, self._track) for method in methods):
                shared.append(workload)
        return tuple(shared)

    def _points_on(self, method: str, workload: Workload) -> Points:
        return workload.points(workload.entries(method, self._track), self._track)

    def _gain_on(self, method: str, workloads: tuple[Workload, ...]) -> _Gain:
        """Add up what a method removes and adds on each workload, and divide by the sum of the leaks of `none`."""
        by_workload = [self._points(method, workload) for workload in workloads]
        leaks = [np.maximum(points.undefended - 0.5, 0) for points in by_workload]
        removed = [protection(*points) * leak for points, leak in zip(by_workload, leaks, strict=True)]
        added = [excess_leak(*points) for points in by_workload]

        whole_leak = sum(leak[0] for leak in leaks)
        share_removed = sum(each[0] for each in removed) / whole_leak
        share_added = sum(each[0] for each in added) / whole_leak
        tables = {}
        for index, workload in enumerate(workloads):
            # A ratio changes with its numerator, and against its denominator in proportion to its own size.
            change = removed[index] - added[index] - (share_removed - share_added) * leaks[index]
            tables[workload] = workload.table_of(change) / whole_leak
        return _Gain(share_removed, share_added, tables)

    def _protection_on(self, method: str, workloads: tuple[Workload, ...]) -> Estimate:
        if not all(workload.has_blocks for workload in workloads):
            return earlier_protection(workloads, method, self._track)
        gain = self._gain(method, workloads)
        estimate = _error_of(gain.tables).around(gain.protection)

        # Noise gives the best of several useless entries some protection, and over many workloads that adds up.
        by_luck = 0.0
        for workload, table in gain.tables.items():
            by_luck += _mean_of_luckiest(len(workload.entries(method, self._track))) * standard_error(table).size
        if estimate.low <= by_luck:
            estimate = estimate._replace(low=0)
        return estimate.clipped(0)


def _error_of(tables: _Tables) -> StandardError:
    """Return the standard error of a sum over workloads. Those of one dataset share graphs, and so one table."""
    by_graphs: dict[tuple[str, tuple[int, ...]], np.ndarray] = {}
    for workload, table in tables.items():
        key = (workload.dataset, table.shape)
        by_graphs[key] = by_graphs.get(key, 0) + table
    return error_of_sum(standard_error(table) for table in by_graphs.values())


@cache
def _mean_of_luckiest(count: int) -> float:
    """Return the mean of the largest of 0 and so many standard normal numbers."""
    return integrate.quad(lambda x: 1 - special.ndtr(x) ** count, 0, np.inf)[0]
