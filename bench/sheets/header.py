"""Find the header among the first rows of a table, or find that it has none."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bench.sheets.layout import cell_text, default_names, filled_length
from bench.sheets.names import normalised_name
from bench.sheets.smiles_text import looks_like_smiles_column, may_be_smiles, names_structures

_NUMBER = re.compile(r"[-+<>]?\d*[.,]?\d+([eE][-+]?\d+)?")

_Rows = dict[int, list[str]]
"""The cells of each row that is not empty, by its line."""


class Header(NamedTuple):
    """The start of a table.

    Attributes:
        line: The line of the header, or of the first row if there is no header.
        names: The names of the columns.
        has_expected_name: Whether one of the names is a name that the caller looks for.
        regularity: The share of the rows below the header that have a cell for each name, and no more.
        has_molecules: Whether one of the columns looks like SMILES.
    """

    line: int
    names: list[str]
    has_expected_name: bool
    regularity: float
    has_molecules: bool


def is_number(text: str) -> bool:
    """Return whether a cell is a plain number, which the name of a column seldom is."""
    return bool(_NUMBER.fullmatch(text))


def find_header(sample: Mapping[int, Sequence[Any]], expected: set[str], fewest_columns: int = 2) -> Header | None:
    """Find the header. A title above it is told apart by being shorter than most rows, or mostly empty.

    Args:
        sample: The first rows, by their line.
        expected: Normalised names of columns. A row that holds one is preferred.
        fewest_columns: How many names a header has at least.

    Returns:
        The header, or None if the rows do not form a table.
    """
    rows = {line: [cell_text(cell) for cell in row] for line, row in sample.items() if filled_length(row)}
    lengths = {line: filled_length(row) for line, row in rows.items()}
    rows_by_length = Counter(lengths.values())
    usual_length = max(rows_by_length, key=lambda length: (rows_by_length[length], length), default=0)

    for line in _candidate_lines(rows, expected, fewest_columns, usual_length):
        regularity = _regularity(rows, lengths, line)
        has_expected_name = _has_expected_name(rows[line], expected)
        if regularity > 0.5 or (has_expected_name and usual_length > 1):
            return _header_at(rows, line, expected, regularity)
    return None


def _has_expected_name(row: list[str], expected: set[str]) -> bool:
    """Return whether one of a row's cells is a name that the caller looks for."""
    return any(normalised_name(cell) in expected for cell in set(row))


def _candidate_lines(rows: _Rows, expected: set[str], fewest_columns: int, usual_length: int) -> list[int]:
    """Return the lines that could be the header, the likeliest first.

    A row is *full* if it is at least as long as most rows, and over half of that length is filled. Full rows with an
    expected name come first, then other rows with such a name, and then the other full rows.
    """
    full_and_named = []
    only_named = []
    only_full = []
    for line, row in rows.items():
        filled_cells = len(row) - row.count("")
        if filled_cells < fewest_columns:
            continue
        is_full = filled_length(row) >= usual_length and 2 * filled_cells > usual_length
        is_named = _has_expected_name(row, expected)
        if is_full and is_named:
            full_and_named.append(line)
        elif is_named:
            only_named.append(line)
        elif is_full:
            only_full.append(line)
    return [*full_and_named, *only_named, *only_full]


def _regularity(rows: _Rows, lengths: dict[int, int], header_line: int) -> float:
    """Return the share of the rows below a header that fit it, or 1 if there are none.

    A row fits if it has a cell under each name, even an empty one, and no value beyond the last name. `lengths` has
    each row's length without the empty cells at its end.
    """
    width = lengths[header_line]
    lines_below = [line for line in rows if line > header_line]
    fitting_lines = [line for line in lines_below if len(rows[line]) >= width and lengths[line] <= width]
    return len(fitting_lines) / len(lines_below) if lines_below else 1


def _header_at(rows: _Rows, line: int, expected: set[str], regularity: float) -> Header:
    """Return the header on this line. If the line turns out to hold a molecule, the columns get default names."""
    names = rows[line][: filled_length(rows[line])]
    has_expected_name = _has_expected_name(rows[line], expected)
    columns = _columns_below(rows, line, len(names))
    if line == max(rows) and not has_expected_name:  # A table of one row is judged by that row.
        columns = [[name] for name in names]
    above_molecules = [name for name, cells in zip(names, columns, strict=True) if looks_like_smiles_column(cells)]
    if above_molecules and _is_a_molecules_row(names, columns, above_molecules, expected):
        first_line = next(start for start in rows if not rows[start][0].startswith("#") or start == line)
        width = max(map(filled_length, rows.values()))
        return Header(first_line, default_names(width), False, regularity, True)
    return Header(line, names, has_expected_name, regularity, bool(above_molecules))


def _columns_below(rows: _Rows, header_line: int, width: int) -> list[list[str]]:
    """Return the cells of each column that are below the header and not empty."""
    columns: list[list[str]] = [[] for _ in range(width)]
    for line, row in rows.items():
        if line > header_line:
            for column, cell in zip(columns, row, strict=False):
                if cell:
                    column.append(cell)
    return columns


def _is_a_molecules_row(
    row: list[str], columns: list[list[str]], above_molecules: list[str], expected: set[str]
) -> bool:
    """Return whether the row that would be the header is itself a row of data, even one whose SMILES is broken.

    `columns` are the cells below the row, and `above_molecules` are those of its cells that stand above SMILES.
    """
    if any(names_structures(cell) or normalised_name(cell) in expected for cell in above_molecules):
        return False
    if all(map(may_be_smiles, above_molecules)):
        return True
    # The SMILES is too broken to tell. It is a row of data if it has a number above each column of numbers.
    above_numbers = [cell for cell, below in zip(row, columns, strict=True) if below and all(map(is_number, below))]
    return bool(above_numbers) and all(
        is_number(cell) and normalised_name(cell) not in expected for cell in above_numbers
    )
