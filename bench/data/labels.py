"""Read a table's columns of labels as classes, numbers or yes/no tasks."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.assay_targets import find_assay_targets
from bench.data.class_labels import ContinuousError, Labels, read_classes
from bench.data.measurements import TwoReadingsError, read_measurements, read_numbers, require_two_values
from bench.data.qualifiers import QualifiedColumn, qualified
from bench.data.sentinels import find_sentinels
from bench.data.tasks import Tasks
from bench.errors import InputError
from bench.sheets import Sheet, listed

__all__ = [
    "Labels",
    "TwoReadingsError",
    "column_names_for",
    "label_column",
    "read_classes",
    "read_labels",
    "read_numbers",
    "read_sheet_labels",
]

_LOGARITHM_OF = re.compile(r"log10\((.+)\)")


class _Numbers(NamedTuple):
    """One task whose labels are numbers. `values` and `censoring` are as in `Measurements`."""

    values: np.ndarray
    censoring: np.ndarray
    notes: list[str]


def column_names_for(labels: Iterable[str]) -> list[str]:
    """Return the names that the columns of these labels may have. The label "log10(IC50)" may be the column "IC50"."""
    names: list[str] = []
    for label in labels:
        logarithm = _LOGARITHM_OF.fullmatch(label)
        names += [label, logarithm[1]] if logarithm else [label]
    return names


def label_column(sheet: Sheet, label: str) -> pd.Series:
    """Return the column that a label is read from.

    Raises:
        InputError: If the table has no such column.
    """
    return sheet.column(label if sheet.has(label) else column_names_for([label])[-1])


def read_sheet_labels(
    sheet: Sheet,
    labels: Sequence[str],
    *,
    numbers: bool = False,
    known: Iterable[str] = (),
    ignored: pd.Series | None = None,
) -> Labels:
    """Read labels as `read_labels` does, together with the table's columns of units, relations, types and targets.

    Args:
        sheet: The table.
        labels: The names of the columns. "log10(NAME)" stands for the logarithm of the column NAME.
        numbers: Whether every column is read as numbers, even one with only a few whole numbers.
        known: Values that are classes, whatever they look like.
        ignored: For each row, whether its cells count as empty, as those of a row of totals should.

    Returns:
        The labels of every row of the table.

    Raises:
        InputError: If a column is missing or cannot be read in one way only, or if the columns are of different kinds.
    """
    columns = []
    for label in labels:
        cells = label_column(sheet, label)
        columns.append(qualified(sheet, cells if ignored is None else cells.mask(ignored, "")))
    logarithms = [not sheet.has(label) for label in labels]
    row_labels = _read_columns(columns, logarithms, str(sheet.path), numbers, list(known))
    assay_targets = find_assay_targets(sheet, [str(column.cells.name) for column in columns])
    return row_labels._replace(assay_targets=assay_targets)


def read_labels(
    columns: Sequence[pd.Series], where: str, *, numbers: bool = False, known: Iterable[str] = ()
) -> Labels:
    """Read one column of classes, or one or more columns of numbers, or several yes/no tasks.

    Args:
        columns: The text of each cell, in a named Series for each label. Their index is the line.
        where: The start of an error's message, which names the table.
        numbers: Whether every column is read as numbers, even one with only a few whole numbers.
        known: Values that are classes, whatever they look like.

    Returns:
        The labels of every row.

    Raises:
        InputError: If a column cannot be read in one way only, or if the columns are of different kinds.
    """
    plain_columns = [QualifiedColumn(cells) for cells in columns]
    return _read_columns(plain_columns, [False] * len(columns), where, numbers, list(known))


def _read_columns(
    columns: list[QualifiedColumn], logarithms: list[bool], where: str, numbers: bool, known: list[str]
) -> Labels:
    """Read each column as classes if it can be, and join the results. `logarithms` marks the log10 labels."""
    class_tasks: dict[str, Labels] = {}
    number_tasks: dict[str, _Numbers] = {}
    for column, logarithm in zip(columns, logarithms, strict=True):
        name = f"log10({column.cells.name})" if logarithm else str(column.cells.name)
        if name in class_tasks or name in number_tasks:
            raise InputError(f"{where}: the label {name!r} is given twice.")
        label = f"{where}: the label {column.cells.name!r}"
        if not numbers and not logarithm and column.units is None:
            with suppress(ContinuousError):
                class_tasks[name] = read_classes(column.cells, label, known)
        if name not in class_tasks:
            number_tasks[name] = _read_task(column, label, logarithm)

    if not class_tasks:
        values = np.column_stack([task.values for task in number_tasks.values()])
        censoring = np.column_stack([task.censoring for task in number_tasks.values()])
        notes = [note for task in number_tasks.values() for note in task.notes]
        return _as_labels(Tasks("numbers", tuple(number_tasks), values), notes, censoring)
    if len(columns) == 1:
        return next(iter(class_tasks.values()))
    if not number_tasks and all(len(task.names) == 2 for task in class_tasks.values()):
        y = np.column_stack([task.y for task in class_tasks.values()])
        sides = tuple(task.names for task in class_tasks.values())
        notes = [note for task in class_tasks.values() for note in task.notes]
        return _as_labels(Tasks("yes_no", tuple(class_tasks), np.where(y < 0, np.nan, y), sides=sides), notes)
    name = max(class_tasks, key=lambda name: len(class_tasks[name].names))
    raise InputError(
        f"{where}: several labels must be all numbers or all yes/no, and {name!r} has the classes "
        f"{listed(class_tasks[name].names, 6)}. Give it alone, or read every label as numbers with --utility r2."
    )


def _as_labels(tasks: Tasks, notes: list[str], censoring: np.ndarray | None = None) -> Labels:
    """Wrap tasks as labels. A row has a label if any of its tasks is measured."""
    return Labels(np.where(tasks.measured.any(1), 0, -1), tasks.names, tasks, tuple(notes), censoring)


def _read_task(column: QualifiedColumn, where: str, logarithm: bool) -> _Numbers:
    """Read one column as numbers in one unit, with a gap in place of each sentinel."""
    cells = column.cells
    written = read_measurements(cells, where, convert=False)
    has_relation = (written.censoring != 0) | np.array([text.startswith("~") for text in cells], bool)
    is_sentinel, notes = find_sentinels(written.values, has_relation, cells, where)
    # A sentinel has no unit, so the units are looked at only once the sentinels are gone.
    values, censoring, converted_to = read_measurements(cells.mask(is_sentinel, ""), where, column.units)
    require_two_values(values, where)

    notes += column.notes
    if converted_to:
        notes.append(f"{cells.name!r} has several units, and all its values are converted to {converted_to}")
    if censoring.any():
        notes.append(f"{np.count_nonzero(censoring)} censored values of {cells.name!r} are read as their bound")
    if logarithm:
        if (values <= 0).any():
            line = cells.index[(values <= 0).argmax()]
            raise InputError(f"{where}: line {line} has {cells[line]!r}, which has no logarithm.")
        values = np.log10(values)
    elif _spans_orders_of_magnitude(values):
        notes.append(
            f"{cells.name!r} spans orders of magnitude, so a model would fit little but its largest values; "
            f"to learn its logarithm, say --label 'log10({cells.name})'"
        )
    return _Numbers(values, censoring, notes)


def _spans_orders_of_magnitude(values: np.ndarray) -> bool:
    """Return whether the values are positive and as skewed as potencies in nM are."""
    low, middle, high = np.nanquantile(values, [0.05, 0.5, 0.95])
    return bool(np.nanmin(values) > 0 and high > 100 * low and high > 5 * middle)
