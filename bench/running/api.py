"""Carry out one run, from its settings to its board."""

from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from bench.errors import InputError
from bench.files import require_lockable, require_writable
from bench.protocol.cell import Cell
from bench.protocol.cell_subject import CellSubject
from bench.protocol.plan import Plan
from bench.protocol.selection import notes_about
from bench.protocol.suite import Suite, load_suite
from bench.report.output import Output
from bench.results.board import Results
from bench.results.merging import updated
from bench.results.names import method_of
from bench.results.record import Record
from bench.running.executors import Executor
from bench.running.machine import Machine
from bench.running.progress import Progress
from bench.running.schedule import Schedule, preflight
from bench.running.staleness import left_to_do, replaced_records
from bench.running.store import FOLDER, StoreOf


class RunOutcome(NamedTuple):
    """The outcome of a run.

    Attributes:
        results: The board.
        failed: How many cells failed in this run. An update keeps their earlier rows, so the board may not show it.
        methods: The methods of which this run measured an entry, other than `none`.
    """

    results: Results
    failed: int
    methods: list[str]


def execute(
    suite: Suite, machine: Machine, out: Path | None, *, update: bool = False, structures: bool = False
) -> RunOutcome:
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
    cells, notes = left_to_do(plan, earlier_records, out, update)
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
        progress.say(*notes_about(plan, cells))
        if update:
            progress.say(*notes)
        schedule = _checked_schedule(plan, cells, machine, executor, store_of, progress)
        for finished in schedule.run():
            for models, scores, record in finished:
                records.append(record)
                log.extend(models.log(scores))
                if models.all_failures(scores):
                    failed += 1
            records.sort(key=lambda record: places[record.identity])
            if output and schedule.unfinished:
                progress.say(*output.add(change, log_text()))

        methods = list(dict.fromkeys(method_of(cell.label) for cell in cells if cell.label != "none"))
        if output is None:
            return RunOutcome(Results(records), failed, methods)
        results, notes = output.save(change, log_text())
        progress.say(*notes)
        return RunOutcome(results, failed, methods)


def measure(plan: Plan, cells: Sequence[Cell], machine: Machine) -> Iterator[tuple[Cell, Record, list[str]]]:
    """Train and attack some cells, and save nothing outside the store.

    Args:
        plan: The plan whose suite and datasets the records describe.
        cells: The cells, in the order in which they should finish.
        machine: Where they are computed.

    Yields:
        Each cell as soon as it is finished, with its record and its lines for a log.

    Raises:
        InputError: Before any training, if a cell's defenses cannot work.
        MachineError: If the disk is full or the workers are lost.
    """
    with Progress() as progress, machine.working() as (executor, store_of):
        for finished in _checked_schedule(plan, cells, machine, executor, store_of, progress).run():
            for models, scores, record in finished:
                yield models.cell, record, models.log(scores)


def _checked_schedule(
    plan: Plan, cells: Sequence[Cell], machine: Machine, executor: Executor, store_of: StoreOf, progress: Progress
) -> Schedule:
    """Return the schedule of some cells, once it is known that they can work and that their results can be stored."""
    subjects = [CellSubject(cell, plan, progress.say) for cell in cells]
    schedule = Schedule(subjects, executor, store_of, progress)
    if any(cell.storable for cell in schedule.unfinished):
        require_writable(machine.cache / FOLDER, "the store")
    if machine.scheduler and executor.slots(machine.device) == 1:
        progress.say("The cluster has no workers yet. Waiting for them.")
    preflight(cells, executor, store_of)
    return schedule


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
    outside_the_plan = replaced_records(plan.cells, on_board, update=False)
    done = {record.identity for record in finished}
    return [record for record in on_board if record not in outside_the_plan and record.identity not in done]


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
    only: str | Sequence[str] = (),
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
        device: "cpu", "cuda", or "auto" for whichever is expected to be faster for each workload.
        scheduler: The address of a Dask scheduler on which to run the jobs.
        timeout: The seconds after which a job is stopped and its cell fails.
        update: Whether to run only the entries that the board in `out` lacks or has stale, and keep the others.
        only: A method, such as "dp_sgd", or a list of them. Only their entries and the undefended ones are run.
        structures: Whether the files may hold the SMILES of the molecules most at risk.
        **settings: The keys of a suite file: datasets, models, defenses, attacks, plugins, rounds, train_size, epochs,
            lr, batch_size, seed, features, canaries, label, smiles, utility, judged and public. A dataset may also be
            a PyG dataset or a list of `Data`, a model a function from a `Recipe` to a module, and a defense or an
            attack an instance. `public` is a number of graphs to set aside, or the path of a file of molecules.

    Returns:
        The board, with one DataFrame for each table. A cell that fails raises nothing, and has `failed` in its `flags`.

    Raises:
        InputError: Before any training, if the input or the output folder is bad.
    """
    machine = Machine.resolve(data_dir, cache, device, jobs, scheduler, timeout)
    folder = None if out is None else Path(out).expanduser()
    loaded = load_suite(suite, settings, only)
    return execute(loaded, machine, folder, update=update, structures=structures).results
