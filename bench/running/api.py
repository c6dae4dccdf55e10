"""Carry out one run, from its settings to its board."""

import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import torch

from bench.errors import InputError, match
from bench.files import require_lockable, require_writable
from bench.protocol.cell import Cell
from bench.protocol.plan import Plan, make_plan
from bench.protocol.suite import Suite, load_suite
from bench.protocol.tasks import Training
from bench.report.output import Output
from bench.results.board import Results
from bench.results.merging import updated
from bench.results.record import Record
from bench.results.stored import StoredBoard
from bench.running.cluster import Cluster
from bench.running.executors import Executor, InProcess, Local, usable_cores
from bench.running.progress import Progress
from bench.running.schedule import Schedule, StoreOf, estimate, preflight
from bench.running.store import FOLDER, Store
from bench.running.updating import replaced, stale
from bench.sheets import listed


@dataclass(frozen=True)
class Machine:
    """Where a run finds its data, keeps its results and computes.

    Attributes:
        data_dir: The folder in which datasets are looked for by name, if there is one.
        cache: The folder for downloads and for the store of trained models.
        device: "cpu" or "cuda".
        jobs: The number of worker processes. With 0, the work is done in this process.
        scheduler: The address of a Dask scheduler that does the work instead, if there is one.
        timeout: The seconds that one task may take, if there is a limit.
    """

    data_dir: Path | None
    cache: Path
    device: str
    jobs: int
    scheduler: str | None
    timeout: float | None = None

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
        """Check the user's choices, and fill in those that were left open.

        Args:
            data_dir: By default, `LEAKBOARD_DATA`.
            cache: By default, `LEAKBOARD_CACHE`, or else `leakboard` in the user's cache folder.
            device: "cpu", "cuda", or "auto" for a GPU if there is one.
            jobs: By default, one for each usable core, or one on a GPU.
            scheduler: The address of a Dask scheduler.
            timeout: The seconds that one task may take.

        Returns:
            The machine.

        Raises:
            InputError: If a value is out of range, or a GPU is asked for and there is none.
        """
        data_dir = data_dir or os.environ.get("LEAKBOARD_DATA")
        user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        cache = cache or os.environ.get("LEAKBOARD_CACHE") or Path(user_cache, "leakboard")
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
            jobs = max(jobs, 1)  # Only another process can be stopped.
        data_folder = Path(data_dir).expanduser() if data_dir else None
        return cls(data_folder, Path(cache).expanduser(), device, jobs, scheduler, timeout)

    def plan(self, suite: Suite) -> Plan:
        """Load a suite's datasets and plug-ins, and list its cells.

        Args:
            suite: The settings of the run.

        Returns:
            The plan.

        Raises:
            InputError: If a dataset, a SPEC or a setting is bad.
        """
        return make_plan(suite, self.data_dir, self.cache, self.device)

    @contextmanager
    def working(self) -> Iterator[tuple[Executor, StoreOf]]:
        """Start the workers, and stop them when the block ends.

        Yields:
            The executor, and a function that gives each cell's store. A cell whose results cannot be kept between
            runs gets a temporary store.
        """
        with tempfile.TemporaryDirectory() as scratch, closing(self._executor()) as executor:

            def store_of(cell: Cell) -> Store:
                return Store(self.cache / FOLDER if cell.storable else Path(scratch))

            yield executor, store_of

    def _executor(self) -> Executor:
        if self.scheduler:
            return Cluster(self.scheduler, self.timeout)
        if self.jobs:
            return Local(self.jobs, self.timeout)
        return InProcess()


class Ran(NamedTuple):
    """The outcome of a run.

    Attributes:
        results: The board.
        failed: How many cells failed in this run. An update keeps their earlier rows, so the board may not show it.
    """

    results: Results
    failed: int


def execute(suite: Suite, machine: Machine, out: Path | None, *, update: bool = False, structures: bool = False) -> Ran:
    """Train and attack every cell of a suite, saving each entry as soon as it is finished.

    Args:
        suite: The settings of the run.
        machine: Where it computes.
        out: The output folder, or None to write no files.
        update: Whether to run only what the board in `out` lacks, and keep its other entries.
        structures: Whether the files may hold SMILES.

    Returns:
        The board, and how many cells failed.

    Raises:
        InputError: Before any training, if the input or the output folder is bad.
        MachineError: If the disk is full or the workers are lost.
    """
    plan = machine.plan(suite)
    output = None
    if out is not None:
        require_lockable(out, "the output folder")
        output = Output(out, structures=structures, update=update, secrets=_smiles_of(plan))
    elif update:
        raise InputError("update needs `out`, the board to keep current.")
    earlier_records = output.read().records if output else []
    cells, notes = _left_to_do(plan, earlier_records, out, update)
    places = {cell.identity: place for place, cell in enumerate(cells)}
    records: list[Record] = []
    log = _log_of_data(plan)
    failed = 0

    def change(on_board: list[Record]) -> list[Record]:
        if update:
            return reduce(updated, records, on_board)
        return _still_standing(plan, on_board, records) + records

    def log_text() -> str:
        """An update that has nothing to do leaves the log as it is."""
        return "".join(f"{line}\n" for line in log) if records else ""

    with Progress() as progress, machine.working() as (executor, store_of):
        progress.say(*plan.notes)
        if update:
            progress.say(*notes)
        schedule = Schedule(cells, executor, store_of, progress)
        if any(tasks and cell.storable for cell, tasks in schedule.waiting.items()):
            require_writable(machine.cache / FOLDER, "the store")
        if machine.scheduler and executor.slots() == 1:
            progress.say("The cluster has no workers yet. Waiting for them.")
        preflight(cells, executor, store_of)

        for finished in schedule.run():
            for measurement in finished:
                records.append(measurement.record(plan))
                log.extend(measurement.log())
                if measurement.failures:
                    failed += 1
            records.sort(key=lambda record: places[record.identity])
            if output and schedule.waiting:
                progress.say(*output.add(change, log_text()))

        if output is None:
            return Ran(Results(records), failed)
        results, notes = output.save(change, log_text())
        progress.say(*notes)
        return Ran(results, failed)


def _smiles_of(plan: Plan) -> list[str]:
    smiles: list[str] = []
    for dataset in plan.datasets.values():
        if dataset.molecules:
            smiles.extend(dataset.graphs.smiles)
    return smiles


def _log_of_data(plan: Plan) -> list[str]:
    """Return the first lines of the log: the plan's notes, and each line that was dropped from a table."""
    log = list(plan.notes)
    for name, dataset in plan.datasets.items():
        log.extend(f"{name}: dropped {row}" for row in dataset.dropped)
    return log


def _still_standing(plan: Plan, on_board: Sequence[Record], finished: Sequence[Record]) -> list[Record]:
    """Return the earlier records of the cells that a plain run has yet to finish. They stay until it has."""
    outside_the_plan = replaced(plan.cells, on_board, update=False)
    done = {record.identity for record in finished}
    return [record for record in on_board if record not in outside_the_plan and record.identity not in done]


def _left_to_do(plan: Plan, on_board: list[Record], out: Path | None, update: bool) -> tuple[list[Cell], list[str]]:
    """Return the cells to run, and sentences on what that will do to the board in `out`."""
    cells = plan.cells
    notes = []
    if update:
        cells = stale(plan.cells, on_board)
        notes.append(f"{len(cells)} of {len(plan.cells)} entries are missing or stale.")
    leaving = [f"({record})" for record in replaced(plan.cells, on_board, update=update)]
    if leaving:
        reason = "were measured with other settings or code"
        if not update:
            reason += " or are not in this run"
        notes.append(f"This replaces {len(leaving)} rows of {out}, which {reason}: {listed(leaving, 8)}.")
    return cells, notes


class Preview(NamedTuple):
    """What a run would do.

    Attributes:
        plan: The plan, without the cells that an update would leave as they are.
        stored: For each cell, how many of its models the store has already.
        seconds: For each cell, the seconds of one core that the rest would take. It is NaN where the trial failed.
        jobs: How many tasks would run at once.
    """

    plan: Plan
    stored: dict[Cell, int]
    seconds: dict[Cell, float]
    jobs: int


def dry_run(suite: Suite, machine: Machine, out: Path | None = None, update: bool = False) -> Preview:
    """Check the input and estimate the time of a run, without saving anything.

    Args:
        suite: The settings of the run.
        machine: Where it would compute.
        out: The output folder, if it would have one.
        update: Whether it would be an update.

    Returns:
        What the run would do.

    Raises:
        InputError: If the input or the board in `out` is bad.
    """
    plan = machine.plan(suite)
    board = Output(out, update=update).read() if out else StoredBoard()
    cells, notes = _left_to_do(plan, board.records, out, update)
    with machine.working() as (executor, store_of):
        preflight(cells, executor, store_of)
        waiting = Schedule(cells, executor, store_of, Progress()).waiting
        stored = {}
        for cell in cells:
            untrained = sum(isinstance(task, Training) for task in waiting[cell])
            stored[cell] = len(cell.all_models) - untrained
        seconds = estimate(waiting, executor, store_of)
        remaining_plan = replace(plan, cells=cells, notes=[*plan.notes, *board.problems, *notes])
        return Preview(remaining_plan, stored, seconds, executor.slots())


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
    """Run a benchmark as `leakboard run` does, and return its tables.

    Args:
        suite: The name of a built-in suite, or the path of a suite file.
        out: The output folder. Without it no files are written.
        data_dir: The folder in which datasets are looked for by name. By default, `LEAKBOARD_DATA`.
        cache: The folder for downloads and trained models. By default, `LEAKBOARD_CACHE` or `~/.cache/leakboard`.
        jobs: The number of worker processes, or 0 to work in this process. By default, one for each core.
        device: "cpu", "cuda" or "auto".
        scheduler: The address of a Dask scheduler on which to run the tasks.
        timeout: The seconds after which a task is stopped and its cell fails.
        update: Whether to run only the entries that the board in `out` lacks or has stale, and keep the others.
        structures: Whether the files may hold the SMILES of the molecules most at risk.
        **settings: The keys of a suite file: datasets, models, defenses, attacks, plugins, rounds, train_size, epochs,
            lr, batch_size, seed, features, canaries, label, smiles, utility, judged and public. A dataset may also be
            a PyG dataset or a list of `Data`, a model a function from a `Recipe` to a module, and a defense or an
            attack an instance.

    Returns:
        The board, with one DataFrame for each table. A cell that fails raises nothing, and has `failed` in its `flags`.

    Raises:
        InputError: Before any training, if the input or the output folder is bad.
    """
    machine = Machine.resolve(data_dir, cache, device, jobs, scheduler, timeout)
    folder = None if out is None else Path(out).expanduser()
    return execute(load_suite(suite, settings), machine, folder, update=update, structures=structures).results
