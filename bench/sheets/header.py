"""Find the header among the first rows of a table, or find that it has none."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bench.sheets.layout import cell_text, default_names, filled_length
from bench.sheets.names import normalised_name
from bench.sheets.smiles_text import looks_like_smiles_column, names_structures, resembles_smiles

_NUMBER = re.compile(r"[-+<>]?\d*[.,]?\d+([eE][-+]?\d+)?")


class Header(NamedTuple):
    """The start of a table.

    Attributes:
        line: The line of the header, or of the first row if there is no header.
        names: The names of the columns.
        has_expected_name: Whether one of the names is a name that the caller looks for.
        regularity: The share of the rows below the header that are as long as it.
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
        expected: Folded names of columns. A row that holds one is preferred.
        fewest_columns: How many names a header has at least.

    Returns:
        The header, or None if the rows do not form a table.
    """
    rows = {line: [cell_text(cell) for cell in row] for line, row in sample.items() if filled_length(row)}
    lengths = {line: filled_length(row) for line, row in rows.items()}
    filled = {line: len(row) - row.count("") for line, row in rows.items()}
    rows_by_length = Counter(lengths.values())
    usual_length = max(rows_by_length, key=lambda length: (rows_by_length[length], length), default=0)

    possible = [line for line in rows if filled[line] >= fewest_columns]
    named = [line for line in possible if expected.intersection(map(normalised_name, set(rows[line])))]
    full = [line for line in possible if lengths[line] >= usual_length and 2 * filled[line] > usual_length]
    named_and_full = [line for line in named if line in full]
    for line in [*named_and_full, *named, *full]:
        fitting = [lengths[below] <= lengths[line] <= len(row) for below, row in rows.items() if below > line]
        regularity = sum(fitting) / len(fitting) if fitting else 1
        if regularity <= 0.5 and not (line in named and usual_length > 1):
            continue
        names = rows[line][: lengths[line]]
        columns = _columns_below(rows, line, len(names))
        if not fitting and line not in named:  # a table of one row is judged by that row
            columns = [[name] for name in names]
        above_molecules = [name for name, cells in zip(names, columns, strict=True) if looks_like_smiles_column(cells)]
        if above_molecules and _is_a_molecules_row(names, columns, above_molecules, expected):
            first_line = next(start for start in rows if not rows[start][0].startswith("#") or start == line)
            return Header(first_line, default_names(max(lengths.values())), False, regularity, True)
        return Header(line, names, line in named, regularity, bool(above_molecules))
    return None


def _columns_below(rows: dict[int, list[str]], header_line: int, width: int) -> list[list[str]]:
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
    """Return whether the row that would be the header is itself a row of data, even one whose SMILES is broken."""
    if any(names_structures(cell) or normalised_name(cell) in expected for cell in above_molecules):
        return False
    if all(map(resembles_smiles, above_molecules)):
        return True
    above_numbers = [cell for cell, below in zip(row, columns, strict=True) if below and all(map(is_number, below))]
    return bool(above_numbers) and all(
        is_number(cell) and normalised_name(cell) not in expected for cell in above_numbers
    )
