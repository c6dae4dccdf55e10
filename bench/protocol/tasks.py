"""The units of work that a worker is given. Each gives named outcomes, which are stored one by one."""

import platform
import re
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Protocol

import numpy as np

from bench.attacks.asking import ask_each, asker, differ
from bench.attacks.observer import Observer
from bench.checks.checklist import inspect_model
from bench.data.splits import shadow_of
from bench.errors import MachineError
from bench.hashing import digest
from bench.memo import Memos, Stored, forgetful
from bench.plugins.plugin import Choice
from bench.protocol.attacking import attack_all
from bench.protocol.cell import Cell, Target
from bench.protocol.wrapping import answers_differ
from bench.training.defense import affects_training
from bench.training.fitted import Fitted

_REPLAYED_GRAPHS = 64


@dataclass(frozen=True)
class Failure:
    """An outcome that could not be computed."""

    summary: str
    """The error, in one line."""
    details: str = ""
    """Its traceback, for the log."""


Outcomes = dict[str, Stored | Failure]


class Work(Protocol):
    """What a worker can be sent."""

    @property
    def models(self) -> Sequence[Target]:
        """The targets whose folders of the store the work may read and write. It uses no others."""
        ...

    def run(self, memos: Memos) -> Outcomes:
        """Do the work, with `memos` as the way into the store, and return its outcomes by name."""
        ...


@cache
def processor() -> str:
    """Return the name of this machine's processor. On Linux, `platform.processor()` gives only its architecture."""
    cpu_info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpu_info.read_text()) if cpu_info.exists() else None
    if named:
        return named[1]
    return platform.processor() or platform.machine()


def _attempt(task: "Task", name: str, memos: Memos, work: Callable[[], Stored]) -> Stored | Failure:
    """Compute one outcome of a task, or read it from the store. Its cost is stored too, for a run that is resumed."""

    def timed() -> Stored:
        start = time.process_time()
        arrays, info = work()
        seconds = time.process_time() - start + info.get("seconds", 0)
        date = datetime.now(UTC).isoformat(timespec="seconds")
        return Stored(arrays, info | {"seconds": seconds, "processor": processor(), "date": date})

    key = task.store_keys()[name]
    try:
        memo = memos(task.models[0].folders[1]) if key else forgetful
        return memo(key or "", timed)
    except MachineError:
        raise
    except (Exception, SystemExit) as error:
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())


@dataclass(frozen=True, eq=False)
class Training:
    """The task that trains one model, and asks it and its released weights about the unchanged graphs."""

    model: Target

    def __str__(self) -> str:
        return str(self.model)

    @property
    def models(self) -> Sequence[Target]:
        """The one target that is trained."""
        return [self.model]

    def store_keys(self) -> dict[str, str | None]:
        """Return each outcome's key in the first model's folder of observations, or None if it must not be stored."""
        return {"training": "trained"}

    def only(self, names: Sequence[str]) -> "Training":
        """Return the task that computes only the named outcomes. This task has just one."""
        return self

    def run(self, memos: Memos) -> Outcomes:
        """Return the model's answers, flags, epsilon and cost, as the outcome "training"."""
        return {"training": _attempt(self, "training", memos, partial(self._train, memos))}

    def _train(self, memos: Memos) -> Stored:
        model = self.model
        start = time.process_time()
        fitted = model.fit(memos)
        fitting_seconds = time.process_time() - start
        # This comes before any other question, because a predictor that remembers its answers would call no model.
        modules = model.released(fitted) if model.pool == "clean" else []

        def first_training() -> Stored:
            seconds = fitting_seconds + fitted.saved_seconds
            return Stored({}, {"same": self._is_restorable(fitted, memos), "seconds": seconds})

        # Only the process that trained the weights can tell these things, so they are stored beside the weights.
        first = memos(model.folders[0])("first", first_training)
        if not first.info["same"]:
            raise ValueError(
                "the predictor differs when it is restored from its stored weights, as it is for the attacks. "
                "`fit` must depend on the seed alone, and record nothing while `train` runs."
            )

        served = model.observer(memos, fitted)
        answers = dict(served.unchanged())
        is_inspected = model.pool == "clean" and model.round == 0
        flags = {"own_model": fitted.own_model, "public_data": fitted.used_public}
        if model.pool == "clean":
            released = model.observer(memos, fitted, modules)
            if modules:
                answers |= {f"released {key}": value for key, value in released.unchanged().items()}
            on_edits = is_inspected and model.quarter == 0
            flags["wrapped"] = len(modules) != 1 or answers_differ(served, released, on_edits=on_edits)
        info = {
            "flags": [flag for flag, applies in flags.items() if applies],
            "findings": inspect_model(served, model.member) if is_inspected else {},
            "guarantee": fitted.guarantee(),
            # `_attempt` adds this process's time. If that only restored the weights, this adds their training.
            "seconds": first.info["seconds"] - fitting_seconds,
        }
        return Stored(answers, info)

    def _is_restorable(self, fitted: Fitted, memos: Memos) -> bool:
        """Return whether the predictor answers the same after it has been restored from its stored weights."""
        if not any(affects_training(defense) for defense in fitted.stack):
            return True
        population = self.model.cell.group.population
        graphs = population.take(np.arange(min(len(population), _REPLAYED_GRAPHS))).graphs

        def answers_of(candidate: Fitted) -> np.ndarray:
            trained = replace(candidate, stack=[defense for defense in candidate.stack if affects_training(defense)])
            return ask_each(asker(trained.serve, "replay", 0, population), population, graphs)

        fresh = answers_of(fitted)
        if differ(fresh, answers_of(fitted)).any():
            return True  # it does not even agree with itself, so a comparison would show nothing
        return not differ(fresh, answers_of(self.model.fit(memos))).any()


@dataclass(frozen=True, eq=False)
class Attacking:
    """The task that runs some attacks on each of several models."""

    models: Sequence[Target]
    """Two targets that are each other's shadows, or all the targets of a pool for the reference attacks."""
    attacks: Sequence[Choice]
    wrapped: bool
    """If it is false, the released weights answer as the served model does, and need not be asked again."""

    def __str__(self) -> str:
        return f"{self.models[0].pool} pool"

    def store_keys(self) -> dict[str, str | None]:
        """Return each attack's key in the first model's folder of observations, or None if it must not be stored."""
        folders = [model.folders for model in self.models]
        judged = self.models[0].cell.group.judged
        return {
            attack.label: digest(folders, judged, attack.store_key) if attack.plugin else None
            for attack in self.attacks
        }

    def only(self, names: Sequence[str]) -> "Attacking":
        """Return the task that runs only the named attacks."""
        return replace(self, attacks=[attack for attack in self.attacks if attack.label in names])

    def run(self, memos: Memos) -> Outcomes:
        """Return the scores of each attack, under its label."""
        served = {model: model.observer(memos) for model in self.models}

        @cache
        def released() -> dict[Target, Observer]:
            observers = {}
            for model in self.models:
                fitted = model.fit(memos)
                observers[model] = model.observer(memos, fitted, model.released(fitted))
            return observers

        def attack(choice: Choice) -> Stored:
            needs_released = self.wrapped and choice.make().access == "weights"
            return attack_all(choice, released() if needs_released else served)

        return {choice.label: _attempt(self, choice.label, memos, partial(attack, choice)) for choice in self.attacks}


Task = Training | Attacking


def training_tasks(cell: Cell) -> list[Training]:
    """Return a task for each model of a cell."""
    return [Training(model) for model in cell.all_models]


def attack_tasks(cell: Cell, attacks: Sequence[Choice], wrapped: bool = False) -> Iterator[Attacking]:
    """Divide the attacks on a cell's models into tasks.

    Args:
        cell: The cell, whose models must be trained before the tasks run.
        attacks: The attacks to run.
        wrapped: Whether the served answers differ from those of the released weights.

    Yields:
        A task for the reference attacks on each pool, and one for the shadow attacks on each pair of targets. The
        pool with canaries gets only the reference attacks on answers.
    """
    reference_attacks = [choice for choice in attacks if choice.make().knowledge == "reference"]
    shadow_attacks = [choice for choice in attacks if choice.make().knowledge == "shadow"]
    for pool in cell.group.pools:
        suitable = [choice for choice in reference_attacks if pool == "clean" or choice.make().access != "weights"]
        if suitable:
            yield Attacking(cell.models(pool), suitable, wrapped)
    if not shadow_attacks:
        return
    for model in cell.models("clean"):
        shadow_quarter = shadow_of(model.quarter)
        if model.quarter < shadow_quarter:
            yield Attacking([model, replace(model, quarter=shadow_quarter)], shadow_attacks, wrapped)
