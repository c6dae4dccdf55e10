"""One run, from settings to tables."""

import os
import tempfile
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from bench.errors import InputError, match
from bench.files import require_writable
from bench.protocol.cell import Cell
from bench.protocol.plan import Plan, make_plan
from bench.protocol.record import Record
from bench.protocol.suite import Suite, load_suite
from bench.protocol.tabulate import log_text, tabulate
from bench.report.output import write_output
from bench.results.tables import Results
from bench.running.cluster import Cluster
from bench.running.executors import Executor, InProcess, Local, usable_cores
from bench.running.progress import Progress
from bench.running.schedule import Schedule, StoreOf, is_stored, is_trained, preflight
from bench.running.store import FOLDER, Store
from bench.running.updating import Update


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


def measure(cells: Sequence[Cell], machine: Machine, progress: Progress) -> Generator[Record, None, None]:
    """Each cell's record, as soon as it is complete."""
    with machine.working() as (executor, store_of):
        if any(cell.storable and not is_stored(cell, store_of(cell)) for cell in cells):
            require_writable(machine.cache / FOLDER, "the store")
        if machine.scheduler and executor.slots() == 1:
            progress.say("The cluster has no workers yet. Waiting for them.")
        preflight(cells, executor, store_of)
        yield from Schedule(cells, executor, store_of, progress).run()


def execute(suite: Suite, machine: Machine, out: Path | None, update: bool = False) -> Results:
    plan = machine.plan(suite)
    if out is not None:
        require_writable(out, "the output folder")
    elif update:
        raise InputError("update needs `out`, the board to keep current.")
    with Progress() as progress:
        progress.say(*plan.notes)
        if update and out:
            return _keep_current(plan, machine, out, progress)
        done = {record.cell: record for record in measure(plan.cells, machine, progress)}
        records = [done[cell] for cell in plan.cells]
        results = tabulate(plan, records)
        if out is not None:
            progress.say(*write_output(results, out, log_text(plan, records)))
    return results


def _keep_current(plan: Plan, machine: Machine, out: Path, progress: Progress) -> Results:
    update, records = Update(plan, out), []
    progress.say(*(f"{out} has {g.dataset} with {g.model_name} under other settings." for g in update.outdated))
    progress.say(f"{len(update.cells)} of {len(plan.cells)} entries are missing or stale.")
    with closing(measure(update.cells, machine, progress)) as finished:
        for record in finished:
            records.append(record)
            board = update.add(record.cell, tabulate(plan, [record]))
            continued = len(records) > 1 or not update.outdated
            progress.say(*write_output(board, out, log_text(plan, records), continued=continued))
            progress.say(f"Merged {record.cell}.")
    assert update.board
    return update.board


def dry_run(suite: Suite, machine: Machine, updated: Path | None = None) -> tuple[Plan, list[int]]:
    """The plan, less what the board `updated` has, and for each cell how many of its models are in the store."""
    plan = machine.plan(suite)
    if updated:
        plan = replace(plan, cells=Update(plan, updated).cells)
    with machine.working() as (executor, store_of):
        preflight(plan.cells, executor, store_of)
        return plan, [sum(is_trained(model, store_of(cell)) for model in cell.all_models) for cell in plan.cells]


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
    **settings: Any,
) -> Results:
    """Run a benchmark as `leakboard run` does, and return its tables. Files are written only if `out` is given.

    `settings` are those of a suite file: datasets, models, defenses, attacks, plugins, rounds, train_size, epochs, lr,
    batch_size, seed, features, canaries, label, smiles, utility, judged and public. A dataset may also be a PyG dataset
    or a list of `Data`, a model a function from a `Recipe` to a module, and a defense or attack an instance. Bad input
    raises `InputError` before any training. A cell that fails raises nothing, and has `failed` in its `flags`.
    """
    machine = Machine.resolve(data_dir, cache, device, jobs, scheduler, timeout)
    return execute(load_suite(suite, settings), machine, None if out is None else Path(out).expanduser(), update)
