"""What the reader of each file format works out about a table before its rows are read."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

SAMPLE_ROWS = 200
"""How many rows are looked at to find the header, the separator and the column of SMILES."""

NumberedRows = Iterator[tuple[int, Sequence[Any]]]
"""Rows of cells, each with its line, from 1. In a file without lines, that is the number of the row or record."""


class Layout(NamedTuple):
    """Where the table is in a file, and how to read it.

    Attributes:
        read_rows: Takes the open file and yields its rows.
        names: The names of the columns.
        first_line: The line of the header, or of the first row if there is no header. Earlier rows are skipped.
        notes: Choices that the user should be told about.
    """

    read_rows: Callable[[IO[bytes]], NumberedRows]
    names: list[str]
    first_line: int
    notes: tuple[str, ...] = ()


class UncalculatedFormula(str):
    """The text of a workbook's formula for which no spreadsheet has stored a result."""


def cell_text(cell: object) -> str:
    """Return a cell as text without the spaces around it, and "" if it is empty."""
    if isinstance(cell, UncalculatedFormula):
        return cell
    return "" if cell is None else str(cell).strip()


def filled_length(row: Sequence[Any]) -> int:
    """Return the number of cells in a row, without the empty ones at its end."""
    return max((count for count, cell in enumerate(row, 1) if cell_text(cell)), default=0)


def default_names(count: int) -> list[str]:
    """Return the names of the columns of a table that has no header."""
    return [f"column {number}" for number in range(1, count + 1)]
