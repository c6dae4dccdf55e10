"""One run, from settings to tables."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import torch

from bench.errors import InputError, match
from bench.files import require_writable
from bench.protocol.cell import Cell
from bench.protocol.plan import Plan, make_plan
from bench.protocol.suite import Suite, load_suite
from bench.protocol.tasks import Training
from bench.report.output import Output, records_in
from bench.results.board import Results
from bench.results.merging import updated
from bench.results.record import Record
from bench.running.cluster import Cluster
from bench.running.executors import Executor, InProcess, Local, usable_cores
from bench.running.progress import Progress
from bench.running.schedule import Schedule, StoreOf, estimate, preflight
from bench.running.store import FOLDER, Store
from bench.running.updating import replaced, stale
from bench.sheets import listed


@dataclass(frozen=True)
class Machine:
    """Where a run finds data, keeps results and computes."""

    data_dir: Path | None
    cache: Path
    device: str
    jobs: int
    scheduler: str | None
    timeout: float | None = None
    """The seconds that one task may take."""

    @classmethod
    def resolve(
        cls,
        data_dir: str | Path | None = None,
        cache: str | Path | None = None,
        device: str = "cpu",
        jobs: int | None = None,
        scheduler: str | None = None,
        timeout: float | None = None,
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
        if timeout is not None and not 0 < timeout <= threading.TIMEOUT_MAX:
            raise InputError(f"--timeout is a number of seconds above 0, not {timeout}.")
        if timeout:
            jobs = max(jobs, 1)  # only another process can be stopped
        folder = Path(data_dir).expanduser() if data_dir else None
        return cls(folder, Path(cache).expanduser(), device, jobs, scheduler, timeout)

    def plan(self, suite: Suite) -> Plan:
        return make_plan(suite, self.data_dir, self.cache, self.device)

    def _executor(self) -> Executor:
        if self.scheduler:
            return Cluster(self.scheduler, self.timeout)
        return Local(self.jobs, self.timeout) if self.jobs else InProcess()

    @contextmanager
    def working(self) -> Iterator[tuple[Executor, StoreOf]]:
        with tempfile.TemporaryDirectory() as scratch, closing(self._executor()) as executor:
            yield executor, lambda cell: Store(self.cache / FOLDER if cell.storable else Path(scratch))


class Ran(NamedTuple):
    results: Results
    failed: int
    """How many cells failed in this run. An update keeps their earlier rows."""


def execute(suite: Suite, machine: Machine, out: Path | None, *, update: bool = False, structures: bool = False) -> Ran:
    """Each entry goes into `out` as soon as it is finished."""
    plan, records, failed = machine.plan(suite), list[Record](), 0
    if out is not None:
        require_writable(out, "the output folder")
    elif update:
        raise InputError("update needs `out`, the board to keep current.")
    output = out and Output(out, structures=structures, update=update)
    log = [*plan.notes, *(f"{name}: dropped {row}" for name, data in plan.datasets.items() for row in data.dropped)]

    def change(there: list[Record]) -> list[Record]:
        if update:
            return reduce(updated, records, there)
        gone, done = replaced(plan.cells, there, update=False), [record.identity for record in records]
        return [record for record in there if record not in gone and record.identity not in done] + records

    def logged() -> str:
        return "".join(f"{line}\n" for line in log) * bool(records)

    with Progress() as progress, machine.working() as (executor, store_of):
        cells, notes = _left_to_do(plan, out, update)
        progress.say(*plan.notes, *notes * update)
        schedule = Schedule(cells, executor, store_of, progress)
        if any(tasks and cell.storable for cell, tasks in schedule.waiting.items()):
            require_writable(machine.cache / FOLDER, "the store")
        if machine.scheduler and executor.slots() == 1:
            progress.say("The cluster has no workers yet. Waiting for them.")
        preflight(cells, executor, store_of)
        for finished in schedule.run():
            records += [measurement.record(plan) for measurement in finished]
            records.sort(key=lambda record: [cell.identity for cell in cells].index(record.identity))
            log += [line for measurement in finished for line in measurement.log()]
            failed += sum(bool(measurement.failures) for measurement in finished)
            if output and schedule.waiting:
                progress.say(*output.add(change, logged()))
        results, notes = output.save(change, logged()) if output else (Results(records), [])
        progress.say(*notes)
        return Ran(results, failed)


def _left_to_do(plan: Plan, out: Path | None, update: bool) -> tuple[list[Cell], list[str]]:
    """The cells to run, and what that will do to the board in `out`."""
    there = records_in(out, needed=update) if out else []
    cells = stale(plan.cells, there) if update else plan.cells
    notes = [f"{len(cells)} of {len(plan.cells)} entries are missing or stale."] * update
    if gone := [f"({record})" for record in replaced(plan.cells, there, update=update)]:
        why = "were measured with other settings or code" + " or are not in this run" * (not update)
        notes.append(f"This replaces {len(gone)} rows of {out}, which {why}: {listed(gone, 8)}.")
    return cells, notes


class Preview(NamedTuple):
    plan: Plan
    """Without the cells that an update would leave as they are."""
    stored: dict[Cell, int]
    """How many of its models the store has."""
    seconds: dict[Cell, float]
    """Of one core, for what is left to do. NaN where the trial failed."""
    jobs: int


def dry_run(suite: Suite, machine: Machine, out: Path | None = None, update: bool = False) -> Preview:
    plan = machine.plan(suite)
    cells, notes = _left_to_do(plan, out, update)
    with machine.working() as (executor, store_of):
        preflight(cells, executor, store_of)
        waiting = Schedule(cells, executor, store_of, Progress()).waiting
        stored = {cell: len(cell.all_models) - sum(isinstance(t, Training) for t in waiting[cell]) for cell in cells}
        seconds = estimate(waiting, executor, store_of)
        return Preview(replace(plan, cells=cells, notes=plan.notes + notes), stored, seconds, executor.slots())


def run(
    suite: str | Path | None = None,
    *,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    cache: str | Path | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
    timeout: float | None = None,
    update: bool = False,
    structures: bool = False,
    **settings: Any,
) -> Results:
    """Run a benchmark as `leakboard run` does, and return its tables. Files are written only if `out` is given.

    `settings` are those of a suite file: datasets, models, defenses, attacks, plugins, rounds, train_size, epochs, lr,
    batch_size, seed, features, canaries, label, smiles, utility, judged and public. A dataset may also be a PyG dataset
    or a list of `Data`, a model a function from a `Recipe` to a module, and a defense or attack an instance. Bad input
    raises `InputError` before any training. A cell that fails raises nothing, and has `failed` in its `flags`.
    The files hold no SMILES unless `structures` is true.
    """
    machine = Machine.resolve(data_dir, cache, device, jobs, scheduler, timeout)
    folder = None if out is None else Path(out).expanduser()
    return execute(load_suite(suite, settings), machine, folder, update=update, structures=structures).results
