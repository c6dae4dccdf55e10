"""Probes: short jobs that measure how long a cell's real jobs would take. Only a dry run uses them.

A probe does the real work on a *brief* copy of the cell, whose trainings stop after one epoch. The outcome of a probe
is named `PROBE`. A probe that fails has no outcome, since the real run is the place to report the failure.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeVar

from numba.core.event import install_timer

from bench.attacks.experiment import run_attack
from bench.attacks.observer import Observer
from bench.memo import Memos, Stored
from bench.plugins.plugin import Choice
from bench.protocol.cell import Cell, Target
from bench.protocol.experiments import experiments
from bench.protocol.jobs import TRAINING, Outcomes, TrainingJob, no_store
from bench.training.epoch_limit import EpochLimit, LimitedRun

PROBE = "probe"

_TIMED_EPOCHS = 4
"""The number of epochs, after the first, whose time is measured."""

T = TypeVar("T")


def brief_copy(cell: Cell, epochs: int = 1) -> Cell:
    """Return the cell with every training cut to this many epochs. Its results are never kept between runs."""
    return replace(cell, epoch_limit=EpochLimit(epochs))


def timed(work: Callable[[], T]) -> tuple[T, float]:
    """Return the value of some work and its core-seconds. Compiling is left out, because an install does it once."""
    compiling: list[float] = []
    start = time.process_time()
    # The timer reads the clock on the wall, so on a busy machine it can exceed the processor's time.
    with install_timer("numba:compile", compiling.append):
        value = work()
    seconds = time.process_time() - start
    return value, max(seconds - sum(compiling), 0.0)


@dataclass(frozen=True, eq=False)
class _Probe:
    """What all probes share.

    Attributes:
        cell: A brief copy of the cell to measure.
    """

    cell: Cell

    @property
    def targets(self) -> Sequence[Target]:
        """The targets whose folders of the store the probe may use, which are the cell's first two."""
        return self.cell.targets("clean")[:2]

    def __call__(self, memos: Memos) -> Outcomes:
        """Return the measurements, or no outcome if the cell fails."""
        with suppress(Exception, SystemExit):
            return {PROBE: self._measure(memos)}
        return {}

    def _measure(self, memos: Memos) -> Stored:
        raise NotImplementedError

    def _runs(self, epochs: int) -> list[LimitedRun]:
        """Train the first target for at most this many epochs, and return the account of each of its runs."""
        cell = brief_copy(self.cell, epochs)
        assert cell.epoch_limit is not None
        cell.targets("clean")[0].fit(no_store)
        return cell.epoch_limit.runs


class EpochCount(_Probe):
    """The cheapest probe. Its outcome has the `epochs` that all runs behind one target would have together."""

    def _measure(self, memos: Memos) -> Stored:
        return Stored({}, {"epochs": sum(run.planned_epochs for run in self._runs(1))})


class TrainingProbe(_Probe):
    """Times the training job of one target.

    Its outcome is that of a brief training job, with three more values: the `epochs` as `EpochCount` gives them, the
    `epoch_seconds` that the epochs which were cut would take, and the `other_seconds` of the rest of the job.
    """

    def _measure(self, memos: Memos) -> Stored:
        first, second = self.targets
        # The first job is not timed. It pays for what a process does once, such as loading the kernels.
        outcome = TrainingJob(first)(memos)[TRAINING]
        if not isinstance(outcome, Stored):
            raise RuntimeError(outcome.summary)
        _, other_seconds = timed(partial(TrainingJob(second), memos))

        # This is not timed either: DP-SGD searches for its noise once for each length of run.
        self._runs(1 + _TIMED_EPOCHS)
        short_runs = self._runs(1)
        long_runs = self._runs(1 + _TIMED_EPOCHS)
        epoch_seconds = 0.0
        for short, long in zip(short_runs, long_runs, strict=False):
            seconds_per_epoch = max(long.seconds - short.seconds, 0) / max(long.epochs - 1, 1)
            epoch_seconds += seconds_per_epoch * (short.planned_epochs - 1)

        epochs = sum(run.planned_epochs for run in short_runs)
        timings = {"epochs": epochs, "epoch_seconds": epoch_seconds, "other_seconds": other_seconds}
        return Stored(outcome.arrays, outcome.info | timings)


@dataclass(frozen=True, eq=False)
class AttackProbe(_Probe):
    """Times some attacks on the first two targets, after a `TrainingProbe` of the same cell.

    Its outcome has the `attack_seconds` for one target by each attack's label, and the `restore_seconds` that a job
    spends on getting one target back from the store.

    Attributes:
        attacks: The attacks to time.
        wrapped: Whether the served answers differ from those of the released weights.
    """

    attacks: Sequence[Choice]
    wrapped: bool

    def _measure(self, memos: Memos) -> Stored:
        first, second = self.targets
        first_model = first.fit(memos)
        second_model, restore_seconds = timed(partial(second.fit, memos))
        served = [first.observer(memos, first_model), second.observer(memos, second_model)]
        released = served
        if self.wrapped and any(choice.make().access == "weights" for choice in self.attacks):
            released = [
                first.released_observer(memos, first_model, first.released(first_model)),
                second.released_observer(memos, second_model, second.released(second_model)),
            ]

        attack_seconds = {}
        for choice in self.attacks:
            observers = released if choice.make().access == "weights" else served
            attack_seconds[choice.label] = self._seconds_per_target(choice, *observers)
        return Stored({}, {"attack_seconds": attack_seconds, "restore_seconds": restore_seconds})

    def _seconds_per_target(self, choice: Choice, first: Observer, second: Observer) -> float:
        """Attack two targets. The first one's model also stands in for all of the attacker's own models."""
        targets = self.cell.targets("clean")
        observers = dict.fromkeys(targets, first) | {targets[1]: second}
        seconds = []
        for _, experiment in islice(experiments(choice.make(), observers), 2):
            seconds.append(timed(partial(run_attack, choice.make(), experiment))[1])
        # A round has four targets. The first pays for what they share, and the second shows what is left to each.
        return (seconds[0] + 3 * seconds[1]) / 4
