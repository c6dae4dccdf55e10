"""Compare the records that an output folder has with the cells that a run plans."""

from collections.abc import Sequence
from pathlib import Path

from bench.errors import InputError
from bench.hashing import fingerprint
from bench.protocol.cell import Cell
from bench.protocol.plan import Plan
from bench.protocol.workload import PlannedWorkload
from bench.results.board import common_protocol
from bench.results.names import spec_of
from bench.results.record import Record, attacks_lacking
from bench.sheets import listed


def left_to_do(plan: Plan, on_board: Sequence[Record], out: Path | None, update: bool) -> tuple[list[Cell], list[str]]:
    """Decide which cells a run measures.

    Args:
        plan: The run's plan.
        on_board: The records that the output folder has.
        out: The output folder, for messages.
        update: Whether the run is an update.

    Returns:
        The cells, and sentences on what the run will do to the board.

    Raises:
        InputError: As `stale_cells` does.
    """
    cells = plan.cells
    notes = []
    if update:
        cells = stale_cells(plan.cells, on_board)
        notes.append(f"{len(cells)} of {len(plan.cells)} entries are missing or stale.")
    leaving = [f"({record})" for record in replaced_records(plan.cells, on_board, update=update)]
    if leaving:
        reason = "were measured with other settings or code"
        if not update:
            reason += " or are not in this run"
        notes.append(f"This replaces {len(leaving)} rows of {out}, which {reason}: {listed(leaving, 8)}.")
    return cells, notes


def stale_cells(cells: Sequence[Cell], records: Sequence[Record]) -> list[Cell]:
    """Find the cells that an update must run.

    Args:
        cells: The cells of the plan.
        records: The records on the board.

    Returns:
        The cells that have no finished record with their code, their settings and all of their attacks.

    Raises:
        InputError: If the board ran attacks that the plan lacks, so that new entries would look safer than old ones.
    """
    one_cell_of_each_workload = {cell.workload: cell for cell in cells}
    for cell in one_cell_of_each_workload.values():
        _require_the_boards_attacks(cell, records)
    return [cell for cell in cells if not any(_is_current(record, cell) for record in records)]


def replaced_records(cells: Sequence[Cell], records: Sequence[Record], *, update: bool) -> list[Record]:
    """Find the records that a run takes off the board.

    Args:
        cells: The cells of the plan.
        records: The records on the board.
        update: Whether the run is an update, which leaves every record that it does not contradict.

    Returns:
        The records that go. A record that the run measures again in the same way is not among them.
    """
    unplanned = [record for record in records if not any(_measures(record, cell) for cell in cells)]
    if not update:
        return unplanned
    workloads = {_workload_key(cell): cell.workload for cell in cells}
    planned_names = [cell.names for cell in cells]
    contradicted = []
    for record in unplanned:
        workload = workloads.get(record.workload)
        if workload is not None and (record.names in planned_names or not _is_rankable(record, workload)):
            contradicted.append(record)
    return contradicted


def _require_the_boards_attacks(cell: Cell, records: Sequence[Record]) -> None:
    rivals = [
        record for record in records if record.workload == _workload_key(cell) and _is_rankable(record, cell.workload)
    ]
    if not rivals:
        return
    lacking = attacks_lacking(common_protocol(rivals).about["protocol"]["attacks"], cell.attack_names)
    if lacking:
        raise InputError(
            f"The board ran attacks on {cell.workload.dataset} that this run lacks, so new rows would look safer "
            f"than they are. Add each with --attack: {', '.join(map(spec_of, lacking))}."
        )


def _workload_key(cell: Cell) -> tuple[str, str]:
    return cell.workload.dataset, cell.workload.model_name


def _is_rankable(record: Record, workload: PlannedWorkload) -> bool:
    """Return whether the record can stay on a board beside the workload's new records."""
    same_settings = record.entry["protocol"] == fingerprint(workload.protocol) or not record.differences(
        workload.protocol
    )
    return same_settings and not record.other_code(workload.protocol["attacks"])


def _measures(record: Record, cell: Cell) -> bool:
    """Return whether the record is of this cell's defense, with its code and its settings."""
    return record.identity == cell.identity and _is_rankable(record, cell.workload)


def _is_current(record: Record, cell: Cell) -> bool:
    if not record.has_canaries(cell.workload.canaries):
        return False
    if cell.tuned and not record.entry.get("tuned"):
        return False  # The setting was run by hand before the tuner chose it.
    return not record.failed and _measures(record, cell) and not record.lacks(cell.attack_names)
