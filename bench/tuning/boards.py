"""Make a suite's board in steps that outlast the machine, and put a finished one in the place of the published one.

A board is made in a *draft*: a folder with `tuning`, which has every trial's figures, and `records`, which has every
finished entry. Each file appears whole, as soon as its content is known. The draft alone says what is left to do.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bench.errors import InputError
from bench.files import require_lockable, write_together
from bench.protocol.cell import Cell
from bench.protocol.plan import Plan
from bench.protocol.suite import Suite
from bench.protocol.tuned_settings import one_part_for_each_workload, workload_name
from bench.protocol.tunings import TuningFolder
from bench.report.folder import Folder
from bench.report.output import Output
from bench.report.run_log import LOG
from bench.results.record import Record
from bench.results.stored import read_board
from bench.running.api import measure
from bench.running.machine import Machine
from bench.running.staleness import replaced_records, stale_cells
from bench.sheets import listed
from bench.tuning.trials import plan_trials
from bench.tuning.tuner import tune_workload

TUNING = "tuning"
"""The subfolder of a draft that holds its tunings."""


def make_board(suite: Suite, draft: Path, machine: Machine, say: Callable[[str], None]) -> list[str]:
    """Tune what a draft has not tuned and run what it has not run, one whole workload after another.

    Args:
        suite: The board's suite. If it names a folder of tunings, its methods are tuned, and the draft's own are used.
        draft: The folder to work in. It need not exist yet.
        machine: Where the work is done.
        say: Shows a line to the user.

    Returns:
        The names of the entries that failed. Their tracebacks are in the draft's `run.log`, and a further call tries
        them again.

    Raises:
        InputError: Before any training, if the suite or the folder is bad.
        MachineError: If the machine fails.
    """
    require_lockable(draft, "the folder")
    suite = _with_tunings_in(draft / TUNING, suite)
    with machine.started() as started:
        if suite.tuning.folder is None:
            return _run_missing(started.plan(suite), draft, started, say)
        failed = []
        for trials in plan_trials(suite, started):
            say(f"{suite.name}: {trials.title}: tuning.")
            tune_workload(trials, TuningFolder(suite.tuning.folder), started)
            plan = started.plan(replace(suite, parts=(trials.settings,)))
            failed += _run_missing(plan, draft, started, say)
        return failed


def publish_board(suite: Suite, draft: Path, board: Path, machine: Machine) -> list[str]:
    """Put the suite's workloads from a draft on the published board, and make their tunings those of the suite.

    A workload that the draft lacks keeps its published entries and tunings, so a board can grow by one workload without
    measuring the others again. A workload of the draft that the suite does not name is left out.

    Args:
        suite: The board's suite.
        draft: The folder that `make_board` worked in. It is left as it is.
        board: The published board's folder. The records and tables that go are moved to `replaced/` within it.
        machine: It says where the datasets are.

    Returns:
        Sentences that the user should see.

    Raises:
        InputError: If an entry is missing, failed, out of date or not tuned. Nothing is changed then.
    """
    if not draft.is_dir():
        raise InputError(f"There is no draft in {draft}, so there is nothing to publish.")
    in_draft = read_board(draft).records
    drafted_workloads = {record.workload for record in in_draft}
    kept = [record for record in read_board(board).records if record.workload not in drafted_workloads]

    with tempfile.TemporaryDirectory() as scratch:
        tunings = TuningFolder(Path(scratch))
        _gather_tunings(suite, draft, tunings)
        plan = machine.plan(_with_tunings_in(tunings.path, suite))
        records = _finished_records(plan, [*in_draft, *kept], draft)
        _, notes = Output(board, brief=True).save(lambda on_board: records)
        if suite.tuning.folder:
            copy_tunings(tunings.files(), suite.tuning.folder)
    return notes


def copy_tunings(files: Sequence[Path], folder: Path) -> None:
    """Copy the files of some methods' tunings into a folder, all or none of them, over any that it has."""
    write_together({folder / path.name: path.read_bytes() for path in files})


def as_published(record: Record) -> Record:
    """Return a record without its scores, which take many times its space, and without any structures."""
    return replace(record.without_structures(), scores=b"")


def _gather_tunings(suite: Suite, draft: Path, destination: TuningFolder) -> None:
    """Copy the tunings of the suite's workloads: those of the draft where it has any, and else the published ones."""
    if suite.tuning.folder is None:
        return
    drafted = TuningFolder(draft / TUNING)
    drafted_workloads = drafted.workloads()
    for part in one_part_for_each_workload(suite):
        workload = workload_name(part)
        source = drafted if workload in drafted_workloads else TuningFolder(suite.tuning.folder)
        source.copy_workload(workload, destination)


def _finished_records(plan: Plan, records: Sequence[Record], draft: Path) -> list[Record]:
    """Return the record of each cell of a plan, or raise InputError if some cell has none that may be published."""
    unfinished = stale_cells(plan.cells, records)
    if plan.suite.tuning.folder:
        unfinished += [cell for cell in plan.cells if cell.tuned is False and cell not in unfinished]
    if unfinished:
        names = listed([f"({cell})" for cell in unfinished], 4)
        raise InputError(f"{draft} is not finished. {len(unfinished)} of {len(plan.cells)} entries are left: {names}.")

    # The description may have been reworded since a record was made, and a draft may have had a suite file of its own.
    about_suite = {"description": plan.suite.description, "command": plan.suite.command}
    by_identity = {record.identity: replace(record, about={**record.about, **about_suite}) for record in records}
    return [by_identity[cell.identity] for cell in plan.cells]


def _with_tunings_in(folder: Path, suite: Suite) -> Suite:
    if suite.tuning.folder is None:
        return suite
    return replace(suite, tuning=suite.tuning.with_folder(folder))


def _run_missing(plan: Plan, draft: Path, machine: Machine, say: Callable[[str], None]) -> list[str]:
    """Measure the cells of a plan that the draft lacks, and write each record at once. Return those that failed."""
    folder = Folder(draft)
    cells = _missing_cells(plan, folder)
    say(f"{plan.suite.name}: {len(cells)} of {len(plan.cells)} entries are left to run on {', '.join(plan.datasets)}.")

    failed = []
    for cell, record, log in measure(plan, cells, machine):
        folder.write(as_published(record).files())
        if record.failed:
            failed.append(str(cell))
            with (draft / LOG).open("a", encoding="utf-8") as file:
                print(*log, sep="\n", file=file)
    return failed


def _missing_cells(plan: Plan, folder: Folder) -> list[Cell]:
    """Return the cells that have no current record, after moving aside the workloads' records that no cell asks for."""
    workloads = {(cell.workload.dataset, cell.workload.model_name) for cell in plan.cells}
    records = [record for record in read_board(folder.path).records if record.workload in workloads]
    outdated = replaced_records(plan.cells, records, update=False)
    if outdated:
        folder.write({}, remove=[record.file_name for record in outdated])
    return stale_cells(plan.cells, [record for record in records if record not in outdated])
