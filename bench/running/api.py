"""One run, from settings to tables."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bench.errors import InputError, match
from bench.files import require_writable
from bench.protocol.plan import Plan, make_plan
from bench.protocol.suite import Suite, load_suite
from bench.protocol.tabulate import log_text, tabulate
from bench.protocol.tasks import training_tasks
from bench.report.output import write_output
from bench.results.tables import Results
from bench.running.cluster import Cluster
from bench.running.executors import Executor, InProcess, Local, usable_cores
from bench.running.progress import Progress
from bench.running.schedule import Schedule, StoreOf, preflight, stored
from bench.running.store import FOLDER, Store


@dataclass(frozen=True)
class Machine:
    """Where a run finds data, keeps results and computes."""

    data_dir: Path | None
    cache: Path
    device: str
    jobs: int
    scheduler: str | None

    @classmethod
    def resolve(
        cls,
        data_dir: str | Path | None = None,
        cache: str | Path | None = None,
        device: str = "cpu",
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> "Machine":
        data_dir = data_dir or os.environ.get("LEAKBOARD_DATA")
        cache = (
            cache
            or os.environ.get("LEAKBOARD_CACHE")
            or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "leakboard")
        )
        device = match(device, ("cpu", "cuda", "auto"), "device")
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        if device == "cuda" and not scheduler and not torch.cuda.is_available():
            raise InputError("--device cuda: this machine has no GPU that its torch can use.")
        if jobs is None:
            jobs = 1 if device == "cuda" else usable_cores()
        if jobs < 0:
            raise InputError(f"--jobs must be 0 or more, not {jobs}.")
        return cls(Path(data_dir).expanduser() if data_dir else None, Path(cache).expanduser(), device, jobs, scheduler)

    def plan(self, suite: Suite) -> Plan:
        return make_plan(suite, self.data_dir, self.cache, self.device)

    @contextmanager
    def working(self) -> Iterator[tuple[Executor, StoreOf]]:
        executor = Cluster(self.scheduler) if self.scheduler else Local(self.jobs) if self.jobs else InProcess()
        with tempfile.TemporaryDirectory() as scratch, closing(executor):
            yield executor, lambda cell: Store(self.cache / FOLDER if cell.storable else Path(scratch))


def execute(suite: Suite, machine: Machine, out: Path | None) -> Results:
    plan = machine.plan(suite)
    require_writable(machine.cache / FOLDER, "the store")
    if out is not None:
        require_writable(out, "the output folder")
    with machine.working() as (executor, store_of), Progress() as progress:
        for note in plan.notes:
            progress.say(note)
        if machine.scheduler and executor.slots() == 1:
            progress.say("The cluster has no workers yet. Waiting for them.")
        preflight(plan.cells, executor, store_of)
        records = Schedule(plan.cells, executor, store_of, progress).run()
    results = tabulate(plan, records)
    results.about["command"] = suite.command
    if out is not None:
        write_output(results, out, log=log_text(plan.notes, records))
    return results


def dry_run(suite: Suite, machine: Machine) -> tuple[Plan, list[int]]:
    """The plan, and for each cell how many of its models are in the store."""
    plan = machine.plan(suite)
    with machine.working() as (executor, store_of):
        preflight(plan.cells, executor, store_of)
        return plan, [sum(bool(stored(task, store_of(cell))) for task in training_tasks(cell)) for cell in plan.cells]


def run(
    suite: str | Path | None = None,
    *,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    cache: str | Path | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
    **settings: Any,
) -> Results:
    """Run a benchmark as `leakboard run` does, and return its tables. Files are written only if `out` is given.

    `settings` are those of a suite file: datasets, models, defenses, attacks, plugins, rounds, train_size, epochs, lr,
    batch_size, seed, features, canaries, label, smiles, utility, judged and public. A dataset may also be a PyG dataset
    or a list of `Data`, a model a function from a `Recipe` to a module, and a defense or attack an instance. Bad input
    raises `InputError` before any training. A cell that fails raises nothing, and has `failed` in its `flags`.
    """
    machine = Machine.resolve(data_dir, cache, device, jobs, scheduler)
    return execute(load_suite(suite, settings), machine, None if out is None else Path(out).expanduser())
