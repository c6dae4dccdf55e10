"""Predict how long a run's remaining jobs will take, from the times of other jobs.

During a run those are the jobs that have finished. In a dry run they are what the probes measured.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from statistics import median, median_low
from typing import NamedTuple

from bench.protocol.cell import Cell
from bench.protocol.jobs import Job
from bench.protocol.workload import PlannedWorkload
from bench.results.names import method_of

_LEAST_SHARE_LEFT = 0.25
"""A running job is expected to need at least this share of the time that it has had, however overdue it is."""


class _Kind(NamedTuple):
    """Jobs of one kind in one cell take about equally long.

    Attributes:
        pool: The pool of their targets.
        targets: 1 for a training, 2 for the shadow attacks, and all of the pool's for the reference attacks.
    """

    pool: str
    targets: int


class _Peers(NamedTuple):
    """The cells of one method on one workload. None stands for any method, or any workload."""

    method: str | None
    workload: PlannedWorkload | None


def _kind_of(job: Job) -> _Kind:
    return _Kind(job.targets[0].pool, len(job.targets))


def _cell_of(job: Job) -> Cell:
    return job.targets[0].cell


class Forecast:
    """Keeps count of the jobs that are left, and predicts their time.

    A job is expected to take as long as those of its kind in its own cell did. If none has finished, it takes what that
    kind does for the undefended model, in proportion to the nodes of the population. So a defense that trains 26
    models, or none at all, says nothing about its attacks or about other defenses. Another setting of the same method
    can only lengthen the prediction, since a setting may make training very short.

    Attributes:
        total: The number of jobs that were ever expected.
    """

    def __init__(self) -> None:
        self.total = 0
        self._left: dict[Cell, Counter[_Kind]] = defaultdict(Counter)
        self._nodes: dict[Cell, int] = {}
        self._methods: dict[Cell, str] = {}
        self._times: dict[tuple[Cell, _Kind], list[float]] = defaultdict(list)
        self._seconds_per_node: dict[_Kind, dict[_Peers, dict[Cell, float]]] = {}

    @property
    def done(self) -> int:
        """The number of expected jobs that are no longer left."""
        return self.total - sum(left.total() for left in self._left.values())

    def expect(self, jobs: Iterable[Job]) -> None:
        """Count some jobs as left to do."""
        for job in jobs:
            cell = _cell_of(job)
            if cell not in self._nodes:
                self._nodes[cell] = int(cell.workload.population.sizes.sum())
                self._methods[cell] = method_of(cell.label)
            self._left[cell][_kind_of(job)] += 1
            self.total += 1

    def count_done(self, job: Job) -> None:
        """Count a job as no longer left, because it has finished or its outcomes are in the store."""
        self._left[_cell_of(job)] -= Counter([_kind_of(job)])

    def abandon(self, cell: Cell) -> None:
        """Count all of a cell's jobs as no longer left."""
        self._left[cell].clear()

    def learn(self, job: Job, seconds: float) -> None:
        """Take note of how long an expected job takes."""
        cell = _cell_of(job)
        kind = _kind_of(job)
        times = self._times[cell, kind]
        times.append(seconds)
        method = self._methods[cell]
        by_peers = self._seconds_per_node.setdefault(kind, {})
        for peers in (_Peers(method, cell.workload), _Peers(method, None), _Peers(None, None)):
            by_peers.setdefault(peers, {})[cell] = median(times) / self._nodes[cell]

    def usual_seconds(self, job: Job) -> float | None:
        """Return the time that is predicted for a job, or None if no job of its kind has been timed."""
        kind = _kind_of(job)
        return self._predict(_cell_of(job), kind) if kind in self._seconds_per_node else None

    def has_timed_sibling(self, job: Job) -> bool:
        """Tell whether a job of the same kind in the same cell has finished, so that its time need not be guessed."""
        return (_cell_of(job), _kind_of(job)) in self._times

    def seconds_left(self, cell: Cell) -> float:
        """Return the time that one worker would need for the jobs that a cell has left."""
        return sum(count * self._predict(cell, kind) for kind, count in self._left[cell].items())

    def remaining(self, running: Mapping[Job, float], at_once: float = 1) -> float:
        """Return the seconds until all jobs are done.

        Args:
            running: The seconds that each running job has had so far.
            at_once: How many jobs run at the same time, on average.
        """
        work = sum(self.seconds_left(cell) for cell in self._left)
        longest = 0.0
        for job, elapsed in running.items():
            predicted = self._predict(_cell_of(job), _kind_of(job))
            rest = max(predicted - elapsed, _LEAST_SHARE_LEFT * elapsed)
            work += rest - predicted
            longest = max(longest, rest)
        # Workers cannot share one job, so the run lasts at least as long as its longest.
        return max(work / at_once, longest)

    def _predict(self, cell: Cell, kind: _Kind) -> float:
        """Return the seconds of one job of a kind in a cell. It is 0 until some job has been timed."""
        own_times = self._times.get((cell, kind))
        if own_times:
            return median(own_times)
        if not self._seconds_per_node:
            return 0.0
        if kind not in self._seconds_per_node:
            per_target = median(self._baseline(cell, other) / other.targets for other in self._seconds_per_node)
            return per_target * kind.targets * self._nodes[cell]
        same_method = self._rates_of(self._methods[cell], cell, kind)
        return max(self._baseline(cell, kind), median(same_method or [0])) * self._nodes[cell]

    def _baseline(self, cell: Cell, kind: _Kind) -> float:
        """Return the seconds for each node that a kind of job takes without a defense, or else in the median cell."""
        of_all_cells = self._seconds_per_node[kind][_Peers(None, None)]
        return median_low(self._rates_of("none", cell, kind) or of_all_cells.values())

    def _rates_of(self, method: str, cell: Cell, kind: _Kind) -> list[float]:
        """Return the seconds for each node in a method's timed cells: those on this cell's workload, if it has any."""
        by_peers = self._seconds_per_node[kind]
        timed = by_peers.get(_Peers(method, cell.workload)) or by_peers.get(_Peers(method, None), {})
        return list(timed.values())
