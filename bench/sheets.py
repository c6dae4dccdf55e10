"""Read a table of text as people and spreadsheets save it."""

import csv
import gzip
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import pandas as pd

from bench.errors import InputError, suggestion

MOST_CHARACTERS = 2**30
_SAMPLE_LINES = 200
_NOT_UTF8 = "\ufffd"


@dataclass(frozen=True)
class Sheet:
    path: Path
    cells: pd.DataFrame
    """Text without the spaces around it, "" where empty. Columns are named as in the file; the index is the line."""

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def has(self, name: str) -> bool:
        return _folded(name) in map(_folded, self.names)

    def column(self, name: str) -> pd.Series:
        """The one column of this name, in any letter case."""
        found = [i for i, own in enumerate(self.names) if own == name]
        found = found or [i for i, own in enumerate(self.names) if _folded(own) == _folded(name)]
        if not found:
            raise InputError(
                f"{self.path} has no column {name!r}.{suggestion(name, self.names)} "
                f"Its columns are: {listed(self.names)}."
            )
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        column = self.cells.iloc[:, found[0]]
        if (garbled := column.str.contains(_NOT_UTF8, regex=False)).any():
            raise InputError(f"{self.path}, line {garbled.idxmax()}: {name} is not UTF-8. Save the file as CSV UTF-8.")
        return column


def listed(names: Collection[str], most: int = 40) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, islice(names, most))) + more


def read_sheet(path: Path, *, expected: Iterable[str] = (), most_rows: int | None = None) -> Sheet:
    """A UTF-8 table, gzipped if its name ends in .gz. Empty rows and whatever is above the header are left out.

    A row that holds one of the `expected` names is preferred as the header. Short rows are filled with empty cells.
    """
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            lines = _lines(file, path)
            sample = list(islice(lines, _SAMPLE_LINES))
            layout = _layout(sample, set(map(_folded, expected)), path)
            below = chain(sample[layout.line - 1 :], lines)
            records = _records(below, layout.separator, layout.line, path)
            (_, names), rows = next(records), dict(islice(records, None if most_rows is None else most_rows + 1))
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    if most_rows is not None and len(rows) > most_rows:
        raise InputError(f"Rows in {path}: there are more than the limit of {most_rows:,}.")
    width = _length(names)
    for line, row in rows.items():
        if any(row[width:]):
            raise InputError(
                f"{path}, line {line}: {_length(row)} cells, where the header on line {layout.line} names {width}. "
                f"Name every column, and put quotes around a cell that holds {layout.separator!r}."
            )
        row[width:] = [""] * (width - len(row))
    return Sheet(path, pd.DataFrame(list(rows.values()), index=list(rows), columns=names[:width], dtype=object))


def _folded(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def _length(row: list[str]) -> int:
    """Without the empty cells at its end."""
    return max(i for i, cell in enumerate(row, 1) if cell)


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    left = MOST_CHARACTERS
    while line := file.readline(left + 1):
        if (left := left - len(line)) < 0:
            raise InputError(f"Characters in {path}: there are more than the limit of {MOST_CHARACTERS:,}.")
        if "\0" in line:
            raise InputError(f"{path} is not text in UTF-8. Save it as CSV UTF-8; a gzipped file's name ends in .gz.")
        yield line


def _records(lines: Iterable[str], separator: str, first: int, path: Path) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    held: list[str] = []

    def holding() -> Iterator[str]:
        for line in lines:
            held.append(line)
            yield line

    try:
        for row in csv.reader(holding(), delimiter=separator, skipinitialspace=True):
            if len(held) > 1:  # a stray quote would swallow the rows after it
                list(csv.reader(held, delimiter=separator, skipinitialspace=True, strict=True))
            if any(cells := list(map(str.strip, row))):
                yield first, cells
            first += len(held)
            held.clear()
    except csv.Error as error:
        raise InputError(f"{path}, line {first}: a quote is not closed, or a cell is too long ({error}).") from None


class _Layout(NamedTuple):
    separator: str
    line: int  # of the header, from 1
    expected: bool  # whether the header holds an expected name
    regular: float  # the share of the rows below it that are as long as it


def _layout(sample: list[str], expected: set[str], path: Path) -> _Layout:
    if not any(line.strip() for line in sample):
        raise InputError(f"{path} is empty.")
    for separators in ("\t;,|", " "):
        if layouts := [found for mark in separators if (found := _layout_by(mark, sample, expected))]:
            return max(layouts, key=lambda layout: (layout.expected, layout.regular))
    raise InputError(
        f"{path} is not a table: it needs a header and two or more columns, separated by commas, semicolons or tabs."
    )


def _layout_by(separator: str, sample: list[str], expected: set[str]) -> _Layout | None:
    """A title is told from the header by being shorter than most rows, or mostly empty."""
    rows = {}
    for number, text in enumerate(sample, 1):
        [row] = csv.reader([text[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
        if any(cells := list(map(str.strip, row))):
            rows[number] = cells
    if not rows:
        return None
    usual = max(Counter(map(_length, rows.values())).items(), key=lambda pair: pair[::-1])[0]
    headers = [line for line, row in rows.items() if sum(map(bool, row)) > 1]
    named = [line for line in headers if expected.intersection(map(_folded, rows[line]))]
    full = [line for line in headers if _length(rows[line]) >= usual and 2 * sum(map(bool, rows[line])) > usual]
    for line in (*(line for line in named if line in full), *named, *full):
        width = _length(rows[line])
        fitting = [_length(row) <= width <= len(row) for number, row in rows.items() if number > line]
        regular = sum(fitting) / len(fitting) if fitting else 1
        if regular > 0.5 or (line in named and usual > 1):
            return _Layout(separator, line, line in named, regular)
    return None
