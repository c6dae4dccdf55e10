"""Compare the records that an output folder has with the cells that a run plans."""

from collections.abc import Sequence

from bench.errors import InputError
from bench.hashing import fingerprint
from bench.protocol.cell import Cell, Group
from bench.results.board import common_protocol
from bench.results.names import spec_of
from bench.results.record import Record, attacks_lacking


def stale(cells: Sequence[Cell], records: Sequence[Record]) -> list[Cell]:
    """Find the cells that an update must run.

    Args:
        cells: The cells of the plan.
        records: The records on the board.

    Returns:
        The cells that have no finished record with their code, their settings and all of their attacks.

    Raises:
        InputError: If the board ran attacks that the plan lacks, so that new entries would look safer than old ones.
    """
    one_cell_of_each_group = {cell.group: cell for cell in cells}
    for cell in one_cell_of_each_group.values():
        _require_the_boards_attacks(cell, records)
    return [cell for cell in cells if not any(_is_current(record, cell) for record in records)]


def replaced(cells: Sequence[Cell], records: Sequence[Record], *, update: bool) -> list[Record]:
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
    groups = {_workload(cell): cell.group for cell in cells}
    planned_names = [cell.names for cell in cells]
    contradicted = []
    for record in unplanned:
        group = groups.get(record.workload)
        if group is not None and (record.names in planned_names or not _is_rankable(record, group)):
            contradicted.append(record)
    return contradicted


def _require_the_boards_attacks(cell: Cell, records: Sequence[Record]) -> None:
    rivals = [record for record in records if record.workload == _workload(cell) and _is_rankable(record, cell.group)]
    if not rivals:
        return
    lacking = attacks_lacking(common_protocol(rivals).about["protocol"]["attacks"], cell.attack_names)
    if lacking:
        raise InputError(
            f"The board ran attacks on {cell.group.dataset} that this run lacks, so new rows would look safer "
            f"than they are. Add each with --attack: {', '.join(map(spec_of, lacking))}."
        )


def _workload(cell: Cell) -> tuple[str, str]:
    return cell.group.dataset, cell.group.model_name


def _is_rankable(record: Record, group: Group) -> bool:
    """Return whether the record can stay on a board beside the group's new records."""
    same_settings = record.entry["protocol"] == fingerprint(group.protocol) or not record.differences(group.protocol)
    return same_settings and not record.other_code(group.protocol["attacks"])


def _measures(record: Record, cell: Cell) -> bool:
    """Return whether the record is of this cell's defense, with its code and its settings."""
    return record.identity == cell.identity and _is_rankable(record, cell.group)


def _is_current(record: Record, cell: Cell) -> bool:
    return not record.failed and _measures(record, cell) and not record.lacks(cell.attack_names)
