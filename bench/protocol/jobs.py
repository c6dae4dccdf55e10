"""The jobs of a cell, the pieces of work that a worker is given. Each gives named outcomes, stored one by one."""

import platform
import re
import time
import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Protocol

import numpy as np

from bench.attacks.calls import ask_each, asker, differ
from bench.attacks.observer import Observer
from bench.checks.checklist import check_served_answers
from bench.data.splits import shadow_of
from bench.errors import MachineError
from bench.hashing import digest
from bench.memo import Memo, Memos, Stored, no_memo
from bench.plugins.plugin import Choice
from bench.protocol.cell import Cell, Target
from bench.protocol.experiments import attack_all
from bench.protocol.wrapper_check import answers_differ
from bench.training.defense import affects_training
from bench.training.fitted import Fitted

TRAINING = "training"
"""The name of a training job's one outcome. An attack job's outcomes are named by their attacks' labels."""

_REPLAYED_GRAPHS = 64


@dataclass(frozen=True)
class Failure:
    """An outcome that could not be computed."""

    summary: str
    """The error, in one line."""
    details: str = ""
    """Its traceback, for the log."""


Outcomes = dict[str, Stored | Failure]


def no_store(folder: str) -> Memo:
    """Stand in for the store where there is none. Whatever is needed twice is then computed twice."""
    return no_memo


class Work(Protocol):
    """What a worker can be sent."""

    @property
    def targets(self) -> Sequence[Target]:
        """The targets whose folders of the store the work may read and write. It uses no others."""
        ...

    def __call__(self, memos: Memos) -> Outcomes:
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


def _attempt(job: "Job", name: str, memos: Memos, work: Callable[[], Stored]) -> Stored | Failure:
    """Compute one outcome of a job, or read it from the store. Its cost is stored too, for a run that is resumed."""

    def timed() -> Stored:
        start = time.process_time()
        arrays, info = work()
        seconds = time.process_time() - start + info.get("seconds", 0)
        date = datetime.now(UTC).isoformat(timespec="seconds")
        return Stored(arrays, info | {"seconds": seconds, "processor": processor(), "date": date})

    key = job.store_keys()[name]
    try:
        memo = memos(job.targets[0].folders.answers) if key else no_memo
        return memo(key or "", timed)
    except MachineError:
        raise
    except (Exception, SystemExit) as error:
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """The job that trains one model, and asks it and its released weights about the unchanged graphs."""

    target: Target

    def __str__(self) -> str:
        return str(self.target)

    @property
    def targets(self) -> Sequence[Target]:
        """The one target that is trained."""
        return [self.target]

    def store_keys(self) -> dict[str, str | None]:
        """Return each outcome's key in the first target's folder of answers, or None if it must not be stored."""
        return {TRAINING: "trained"}

    def without(self, names: Collection[str]) -> "TrainingJob | None":
        """Return what is left to do if the named outcomes are known, or None if nothing is."""
        return None if TRAINING in names else self

    def __call__(self, memos: Memos = no_store) -> Outcomes:
        """Return the model's answers, flags, epsilon and cost, as the outcome "training"."""
        return {TRAINING: _attempt(self, TRAINING, memos, partial(self._train, memos))}

    def _train(self, memos: Memos) -> Stored:
        target = self.target
        start = time.process_time()
        fitted = target.fit(memos)
        fitting_seconds = time.process_time() - start
        # This comes before any other question, because a predictor that remembers its answers would call no model.
        modules = target.released(fitted) if target.pool == "clean" else []

        def first_training() -> Stored:
            seconds = fitting_seconds + fitted.saved_seconds
            return Stored({}, {"same": self._is_restorable(fitted, memos), "seconds": seconds})

        # Only the process that trained the weights can tell these things, so they are stored beside the weights.
        first = memos(target.folders.weights)("first", first_training)
        if not first.info["same"]:
            raise ValueError(
                "the predictor differs when it is restored from its stored weights, as it is for the attacks. "
                "`fit` must depend on the seed alone, and record nothing while `train` runs."
            )

        served = target.observer(memos, fitted)
        answers = dict(served.unchanged())
        is_inspected = target.pool == "clean" and target.round == 0
        flags = {"own_model": fitted.own_model, "public_data": fitted.used_public}
        if target.pool == "clean":
            flags["wrapped"] = True  # It stays so if no trained model is released.
        if modules:
            released = target.released_observer(memos, fitted, modules)
            answers |= {f"released {key}": value for key, value in released.unchanged().items()}
            on_edits = is_inspected and target.quarter == 0
            flags["wrapped"] = len(modules) > 1 or answers_differ(served, released, on_edits=on_edits)
        info = {
            "flags": [flag for flag, applies in flags.items() if applies],
            "findings": check_served_answers(served, target.member) if is_inspected else {},
            "guarantee": fitted.guarantee(),
            # `_attempt` adds this process's time. If that only restored the weights, this adds their training.
            "seconds": first.info["seconds"] - fitting_seconds,
        }
        return Stored(answers, info)

    def _is_restorable(self, fitted: Fitted, memos: Memos) -> bool:
        """Return whether the predictor answers the same after it has been restored from its stored weights."""
        if not any(affects_training(defense) for defense in fitted.stack):
            return True
        population = self.target.workload.population
        graphs = population.take(np.arange(min(len(population), _REPLAYED_GRAPHS))).graphs

        def answers_of(candidate: Fitted) -> np.ndarray:
            trained = replace(candidate, stack=[defense for defense in candidate.stack if affects_training(defense)])
            return ask_each(asker(trained.serve, "replay", 0, population), population, graphs)

        fresh = answers_of(fitted)
        if differ(fresh, answers_of(fitted)).any():
            return True  # it does not even agree with itself, so a comparison would show nothing
        return not differ(fresh, answers_of(self.target.fit(memos))).any()


@dataclass(frozen=True, eq=False)
class AttackJob:
    """The job that runs some attacks on each of several models."""

    targets: Sequence[Target]
    """Two targets that are each other's shadows, or all the targets of a pool for the reference attacks."""
    attacks: Sequence[Choice]
    wrapped: bool
    """If it is false, the released weights answer as the served model does, and need not be asked again."""

    def __str__(self) -> str:
        return f"{self.targets[0].pool} pool"

    def store_keys(self) -> dict[str, str | None]:
        """Return each attack's key in the first target's folder of answers, or None if it must not be stored."""
        folders = [target.folders for target in self.targets]
        judged = self.targets[0].workload.judged
        return {
            attack.label: digest(folders, judged, attack.store_key) if attack.plugin else None
            for attack in self.attacks
        }

    def without(self, names: Collection[str]) -> "AttackJob | None":
        """Return what is left to do if the named outcomes are known, or None if nothing is."""
        attacks = [attack for attack in self.attacks if attack.label not in names]
        return replace(self, attacks=attacks) if attacks else None

    def __call__(self, memos: Memos = no_store) -> Outcomes:
        """Return the scores of each attack, under its label."""
        served = {target: target.observer(memos) for target in self.targets}

        @cache
        def released() -> dict[Target, Observer]:
            observers = {}
            for target in self.targets:
                fitted = target.fit(memos)
                observers[target] = target.released_observer(memos, fitted, target.released(fitted))
            return observers

        def attack(choice: Choice) -> Stored:
            needs_released = self.wrapped and choice.make().access == "weights"
            return attack_all(choice, released() if needs_released else served)

        return {choice.label: _attempt(self, choice.label, memos, partial(attack, choice)) for choice in self.attacks}


Job = TrainingJob | AttackJob


def attack_jobs(cell: Cell, attacks: Sequence[Choice], *, wrapped: bool = False) -> list[AttackJob]:
    """Divide the attacks on a cell's targets into jobs.

    Args:
        cell: The cell, whose targets must be trained before the jobs run.
        attacks: The attacks to run.
        wrapped: Whether the served answers differ from those of the released weights.

    Returns:
        A job for the reference attacks on each pool, and one for the shadow attacks on each pair of targets. The pool
        with canaries gets only the reference attacks on answers.
    """
    reference_attacks = [choice for choice in attacks if choice.make().knowledge == "reference"]
    shadow_attacks = [choice for choice in attacks if choice.make().knowledge == "shadow"]
    jobs = []
    for pool in cell.workload.pools:
        suitable = [choice for choice in reference_attacks if pool == "clean" or choice.make().access != "weights"]
        if suitable:
            jobs.append(AttackJob(cell.targets(pool), suitable, wrapped))
    if shadow_attacks:
        for target in cell.targets("clean"):
            shadow = replace(target, quarter=shadow_of(target.quarter))
            if target.quarter < shadow.quarter:
                jobs.append(AttackJob([target, shadow], shadow_attacks, wrapped))
    return jobs
