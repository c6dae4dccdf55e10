"""Add one method to a published board: tune it as the others were tuned, measure it, and save it beside them."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bench.errors import InputError, MachineError, match
from bench.files import require_lockable, require_writable
from bench.plugins.built_in import DEFENSES_FOLDER
from bench.plugins.plugin import parameters
from bench.plugins.registry import Registry
from bench.protocol.plan import Plan
from bench.protocol.suite import Suite
from bench.protocol.tuned_settings import one_part_for_each_workload
from bench.protocol.tunings import TuningFolder
from bench.protocol.versions import PROTOCOL_VERSION
from bench.report.output import Output
from bench.results.board import Results
from bench.results.merging import updated
from bench.results.names import method_of
from bench.results.record import Record
from bench.running.api import measure
from bench.running.machine import Machine
from bench.running.staleness import stale_cells
from bench.tuning.boards import as_published, copy_tunings
from bench.tuning.space import Space
from bench.tuning.trials import plan_trials
from bench.tuning.tuner import tune_workload


class Submission(NamedTuple):
    """A method that has joined a board.

    Attributes:
        method: Its name.
        results: The board with it.
        tuning_file: The file that has its trials, or None if it has no parameters.
    """

    method: str
    results: Results
    tuning_file: Path | None


def submit(name: str, suite: Suite, board: Path, machine: Machine, say: Callable[[str], None]) -> Submission:
    """Tune and measure a defense on every workload of a board, and add it there.

    Nothing is written to the board or to the suite's tunings until every entry is finished. Until then the store keeps
    the work, so that a second call goes on from where the first one stopped.

    Args:
        name: The name of a defense whose file is in `defenses/`.
        suite: The board's suite, which must name a folder of tunings.
        board: The board's folder. Any earlier entries of the defense are replaced.
        machine: Where the work is done.
        say: Shows a line to the user.

    Returns:
        The board with the new entries.

    Raises:
        InputError: Before any training, if the defense cannot be tuned, or new entries could not be ranked beside
            those of the board.
        MachineError: If an entry fails, or the machine does.
    """
    if suite.tuning.folder is None:
        raise InputError(f"The suite {suite.name} has no folder of tunings. Add an entry to it with `run --update`.")
    published = TuningFolder(suite.tuning.folder)
    method = _tunable_defense(name, suite)
    require_lockable(board, "the board")
    require_writable(published.path, "the folder of tunings")
    output = Output(board, update=True, brief=True)
    on_board = output.read().records
    own_suite = _as_on_board(_with_only(suite, method), on_board, board, machine)

    with tempfile.TemporaryDirectory() as scratch, machine.started() as started:
        folder = TuningFolder(Path(scratch))
        if published.file_of(method).exists():
            copy_tunings([published.file_of(method)], folder.path)
        own_suite = replace(own_suite, tuning=suite.tuning.with_folder(folder.path))
        planned = plan_trials(own_suite, started)
        if not any(trials.searches for trials in planned):
            raise InputError(f"{method} has no meaning for any model of the suite {suite.name}.")
        for trials in planned:
            _, tunings = tune_workload(trials, folder, started)
            for tuning in tunings:
                if not tuning.settings:
                    raise MachineError(f"Every trial of {method} failed on {trials.title}. Nothing was added.")
                say(f"{trials.title}: {len(tuning.trials)} trials chose {', '.join(tuning.settings)}.")

        records = _records_of(started.plan(own_suite), on_board, started)
        results, notes = output.save(lambda current: _in_place_of(method, records, current))
        for note in notes:
            say(note)
        if not folder.file_of(method).exists():
            return Submission(method, results, None)
        copy_tunings([folder.file_of(method)], published.path)
    return Submission(method, results, published.file_of(method))


def _tunable_defense(name: str, suite: Suite) -> str:
    """Return the proper spelling of a defense's name, or raise InputError if that defense cannot be submitted."""
    if Path(name).suffix == ".py":
        raise InputError(f"Put the file in {DEFENSES_FOLDER}, and give the name of its defense, as in my_idea.")
    registry = Registry(Path(plugin) for part in suite.parts for plugin in part.plugins)
    try:
        method = match(name, registry.defenses, "defense")
    except InputError as error:
        hint = f"The file of a defense that is submitted must be in {DEFENSES_FOLDER}."
        raise InputError("\n".join([str(error), hint, *registry.problems])) from None
    if method == "none":
        raise InputError("none is the undefended model, which every board has.")
    has_parameters = bool(parameters(registry.defenses[method].cls))
    if has_parameters and not Space.from_spec(method, registry).dimensions:
        raise InputError(
            f'{method} has parameters, and no ranges to tune them in. Add, say, ranges = "p=linear(0.1, 0.9)".'
        )
    return method


def _with_only(suite: Suite, method: str) -> Suite:
    """Return the suite with one method: by the suite's own SPECs if it has any, and else by its name in every part."""
    own_specs = [[spec for spec in part.defenses if method_of(spec) == method] for part in suite.parts]
    parts = []
    for part, specs in zip(suite.parts, own_specs, strict=True):
        parts.append(part.model_copy(update={"defenses": specs if any(own_specs) else [method]}))
    return replace(suite, parts=tuple(parts))


def _as_on_board(suite: Suite, on_board: Sequence[Record], board: Path, machine: Machine) -> Suite:
    """Return the suite with each workload's learning rate fixed at the board's, so that it is not tuned again.

    Raises:
        InputError: Unless the board has the undefended entry of each workload, as this code would measure it.
    """
    if not on_board:
        raise InputError(f"{board} holds no board. Run this in the repository's folder, or give --board.")
    versions = {record.entry["protocol_version"] for record in on_board}
    if PROTOCOL_VERSION not in versions:
        raise InputError(
            f"{board} was measured under protocol {max(versions)}, and this code measures under protocol "
            f"{PROTOCOL_VERSION}. No entry can join it until it has been made again."
        )
    undefended = machine.plan(replace(_with_only(suite, "none"), extra_attacks=())).cells
    outdated = stale_cells(undefended, on_board)
    if outdated:
        raise InputError(
            f"{board} lacks the entry ({outdated[0]}) as the suite {suite.name} and this code would measure it. "
            "No entry can join the board until it has been made again."
        )
    parts = []
    for part, cell in zip(one_part_for_each_workload(suite), undefended, strict=True):
        parts.append(part.model_copy(update={"lr": cell.workload.lr}))
    return replace(suite, parts=tuple(parts))


def _records_of(plan: Plan, on_board: Sequence[Record], machine: Machine) -> list[Record]:
    """Return a record for each cell of a plan but `none`, and measure those that the board does not have already."""
    cells = [cell for cell in plan.cells if cell.label != "none"]
    records = {record.identity: record for record in on_board}
    for cell, record, log in measure(plan, stale_cells(cells, on_board), machine):
        if record.failed:
            raise MachineError("\n".join([*log, f"{cell} failed. Nothing was added."]))
        records[record.identity] = as_published(record)
    return [records[cell.identity] for cell in cells]


def _in_place_of(method: str, records: Sequence[Record], on_board: Sequence[Record]) -> list[Record]:
    """Put a method's records on a board, in place of its settings that are no longer chosen."""
    identities = {record.identity for record in records}
    kept = []
    for record in on_board:
        if method_of(record.entry["defense"]) != method or record.identity in identities:
            kept.append(record)
    for record in records:
        kept = updated(kept, record)
    return kept
