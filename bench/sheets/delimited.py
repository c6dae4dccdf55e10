"""Read text whose cells are separated by commas, semicolons, tabs, bars or spaces.

The text goes through `csv`, because pandas cannot say on which line a row is, and with `usecols` it accepts a row whose
cells have slipped.
"""

import csv
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import IO

from bench.sheets.header import find_header
from bench.sheets.layout import Layout, NumberedRows
from bench.sheets.names import normalised_name
from bench.sheets.unpacking import text_lines

_MARKS = ("\t", ";", ",", "|")
ALIGNED = "  "
"""As a separator, this stands for any number of spaces."""


def delimited_layout(sample: list[str], encoding: str, expected: set[str], fewest_columns: int) -> Layout:
    """Find the separator and the header.

    Args:
        sample: The first lines of the file, of which at least one is not blank.
        encoding: The encoding of the file.
        expected: Normalised names of columns that the header may have.
        fewest_columns: 1 if the table may be a single column, and otherwise 2.

    Raises:
        ValueError: If no separator turns the lines into a table.
    """
    if fewest_columns == 1:
        layout = _single_column_layout(sample, encoding, expected)
        if layout is not None:
            return layout

    for separators in (_MARKS, (" ", ALIGNED)):
        headers = {}
        for separator in separators:
            header = find_header(_sample_rows(sample, separator), expected)
            if header:
                headers[separator] = header
        if headers:
            best, header = max(headers.items(), key=lambda pair: (pair[1].has_expected_name, pair[1].regularity))
            read_rows = partial(_rows, encoding=encoding, separator=best, first_line=header.line)
            return Layout(read_rows, header.names, header.line)
    raise ValueError("it needs a header and two or more columns, separated by commas, semicolons or tabs")


def _single_column_layout(sample: list[str], encoding: str, expected: set[str]) -> Layout | None:
    """Return the layout of a table of one column, or None if its first line or half of its lines have a separator."""
    first_line = next(line for line, text in enumerate(sample, 1) if text.strip())
    name = sample[first_line - 1].strip().strip('"')
    is_one_cell = normalised_name(name) in expected or set(name).isdisjoint([" ", *_MARKS])
    unseparated_lines = sum(set(text).isdisjoint(_MARKS) for text in sample)
    if not is_one_cell or 2 * unseparated_lines <= len(sample):
        return None
    header = find_header(_sample_rows(sample, ","), expected, 1)
    names = header.names if header and header.has_molecules and header.line == first_line else [name]
    return Layout(partial(_rows, encoding=encoding, separator=",", first_line=first_line), names, first_line)


def split_line(text: str, separator: str) -> list[str]:
    """Return the cells of one line."""
    return next(_split([text], separator))


def _sample_rows(sample: list[str], separator: str) -> dict[int, list[str]]:
    """Return the cells of each line of the sample, by its line."""
    return {line: split_line(text, separator) for line, text in enumerate(sample, 1)}


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    """Yield rows of cells. A quoted cell may span several lines."""
    return csv.reader(lines, delimiter=separator[0], skipinitialspace=separator != " ", strict=strict)


def _rows(file: IO[bytes], encoding: str, separator: str, first_line: int) -> NumberedRows:
    """Yield the rows from `first_line` on, each with the line on which it starts."""
    lines_of_row: list[str] = []

    def remembered_lines() -> Iterator[str]:
        for text in islice(text_lines(file, encoding), first_line - 1, None):
            lines_of_row.append(text)
            yield text

    line = first_line
    try:
        for row in _split(remembered_lines(), separator):
            if len(lines_of_row) > 1:  # a stray quote would swallow the rows after it
                list(_split(lines_of_row, separator, strict=True))
            yield line, row
            line += len(lines_of_row)
            lines_of_row.clear()
    except csv.Error as error:
        raise ValueError(f"on line {line} a quote is not closed, or a cell is too long ({error})") from None
