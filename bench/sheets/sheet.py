"""Read a table as people, spreadsheets and databases save it. Rows stream past, and only wanted columns are kept.

Text goes through `csv`, because pandas cannot say on which line a row is, and with `usecols` it accepts a row whose
cells have slipped.
"""

import csv
import gzip
import io
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import chardet
import pandas as pd

from bench.errors import InputError, suggestion

MOST_CHARACTERS = 2**30
_LONGEST_LINE = 2**24
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
_SAMPLE_ROWS = 200
_ALIGNED = "  "  # as a separator: any number of spaces

_Rows = Iterator[tuple[int, Sequence[Any]]]
"""Each with its line, from 1. In a file without lines, it is the number of the row or record."""


class Sheet:
    """Cells are text without the spaces around it, "" where empty. Every index is the line."""

    def __init__(self, path: Path, names: list[str], rows: Callable[[], _Rows], most_rows: int | None) -> None:
        self.path, self.names, self._rows, self._most_rows = path, names, rows, most_rows
        self._loaded: dict[int, pd.Series] = {}

    def has(self, name: str) -> bool:
        return bool(self._places(name))

    def column(self, name: str) -> pd.Series:
        """The one column of this name, in any letter case."""
        found = self._places(name)
        if not found:
            raise InputError(
                f"{self.path} has no column {name!r}.{suggestion(name, self.names)} "
                f"Its columns are: {listed(self.names)}."
            )
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        return self.at(found)[0]

    def load(self, names: Iterable[str]) -> None:
        """In one pass over the file, where `column` would take one each."""
        self.at([place for name in names for place in self._places(name)])

    def at(self, places: Sequence[int]) -> list[pd.Series]:
        """The columns at these positions."""
        if new := sorted(set(places) - set(self._loaded)):
            frame = self._frame(self._rows(), new)
            self._loaded |= {place: frame.iloc[:, i] for i, place in enumerate(new)}
        return [self._loaded[place] for place in places]

    @property
    def lines(self) -> pd.Index:
        return self.at([next(iter(self._loaded), 0)])[0].index

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Every column, whatever memory that takes."""
        return self._frame(self._rows(), range(len(self.names)))

    @cached_property
    def sample(self) -> pd.DataFrame:
        """The first rows of every column."""
        return self._frame(islice(self._rows(), _SAMPLE_ROWS), range(len(self.names)))

    def _places(self, name: str) -> list[int]:
        exact = [i for i, own in enumerate(self.names) if own == name]
        return exact or [i for i, own in enumerate(self.names) if folded(own) == folded(name)]

    def _frame(self, rows: _Rows, places: Sequence[int]) -> pd.DataFrame:
        kept, width, characters = {}, len(self.names), 0
        for line, row in rows:
            if any(map(_text, row[width:])):
                raise InputError(
                    f"{self.path}, line {line}: {_length(row)} cells, where the header names {width}. "
                    "Name every column, and put quotes around a cell that holds the separator."
                )
            kept[line] = cells = [_text(row[place]) if place < len(row) else "" for place in places]
            if self._most_rows is not None and len(kept) > self._most_rows:
                raise InputError(f"Rows in {self.path}: there are more than the limit of {self._most_rows:,}.")
            if (characters := characters + sum(map(len, cells))) > MOST_CHARACTERS:
                raise InputError(f"Characters in {self.path}: there are more than the limit of {MOST_CHARACTERS:,}.")
        return pd.DataFrame(list(kept.values()), list(kept), [self.names[place] for place in places], dtype=object)


def read_sheet(
    path: Path, *, expected: Iterable[str] = (), most_rows: int | None = None, named: bool = True, as_is: bool = False
) -> Sheet:
    """The table without its empty rows and whatever is above its header.

    A row that holds one of the `expected` names is preferred as the header, and those columns are loaded. Unless the
    columns are `named`, there is no header, and they are called "column 1" and so on. With `as_is`, a row of empty
    cells is kept, and the table may be a single column.
    """
    expected = list(expected)
    with _opened(path) as (file, suffix):
        reader, header = _layout(file, suffix, set(map(folded, expected)), 1 if as_is else 2)
    names = header.names if named else [f"column {i + 1}" for i in range(len(header.names))]

    def rows() -> _Rows:
        with _opened(path) as (file, _):
            for line, row in reader(file):
                kept = not _describes(row, names) if any(map(_text, row)) else as_is and (row or len(names) == 1)
                if line >= header.line and kept:
                    yield line, row

    sheet = Sheet(path, names, rows, most_rows)
    sheet.load(expected)
    return sheet


def listed(names: Collection[str], most: int = 40) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, islice(names, most))) + more


def folded(name: str) -> str:
    """What the spellings of a column's name share."""
    return " ".join(name.casefold().replace("_", " ").split())


def files_in(archive: zipfile.ZipFile) -> list[str]:
    """Without the hidden ones that macOS adds."""
    return [name for name in archive.namelist() if not name.endswith("/") and not PurePath(name).name.startswith(".")]


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _length(row: Sequence[Any]) -> int:
    """Without the empty cells at its end."""
    return max(i for i, cell in enumerate(row, 1) if _text(cell))


def _describes(row: Sequence[Any], names: list[str]) -> bool:
    """Whether it is the header, which joined files repeat, or one of PubChem's rows of types and units."""
    if names[0] == "PUBCHEM_RESULT_TAG" and _text(row[0]).startswith("RESULT_"):
        return True
    return len(row) >= len(names) and all(_text(cell) == name for cell, name in zip(row, names, strict=False))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, str]]:
    """The unpacked bytes, and the ending that says what they are."""
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            if path.suffix.lower() == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(file))
                if len(inside := files_in(archive)) != 1:
                    raise ValueError(f"it holds {len(inside)} files, and must hold the table alone")
                yield stack.enter_context(archive.open(inside[0])), PurePath(inside[0]).suffix.lower()
            elif path.suffix.lower() == ".gz":
                yield stack.enter_context(gzip.open(file)), PurePath(path.stem).suffix.lower()
            else:
                yield file, path.suffix.lower()
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except Exception as error:  # each format's library has errors of its own for a damaged file
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.") from None


def _lines(file: Any) -> Iterator[str]:
    encoding = chardet.detect(file.read(2**17), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError("it is not text. Save it as .csv, .xlsx or .parquet, with that ending")
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, errors="backslashreplace")
    while line := text.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise ValueError(f"a line is longer than the limit of {_LONGEST_LINE:,} characters")
        yield line.replace("\0", "")


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator[0], skipinitialspace=separator != " ", strict=strict)


def _text_rows(file: Any, separator: str, first: int) -> _Rows:
    held: list[str] = []

    def holding() -> Iterator[str]:
        for line in islice(_lines(file), first - 1, None):
            held.append(line)
            yield line

    line = first
    try:
        for row in _split(holding(), separator):
            if len(held) > 1:  # a stray quote would swallow the rows after it
                list(_split(held, separator, strict=True))
            yield line, row
            line += len(held)
            held.clear()
    except csv.Error as error:
        raise ValueError(f"on line {line} a quote is not closed, or a cell is too long ({error})") from None


def _xlsx_rows(file: Any, expected: set[str]) -> _Rows:
    """Of the first worksheet with an expected name near its top, or else of the first."""
    import openpyxl

    def is_named(sheet: Any) -> bool:
        sheet.reset_dimensions()  # some programs state a wrong size, which would cut the table short
        return any(folded(_text(cell)) in expected for row in islice(sheet.values, 20) for cell in row)

    sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    return enumerate(next(filter(is_named, sheets), sheets[0]).values, 1)


def _parquet_rows(file: Any) -> _Rows:
    from pyarrow import parquet

    table = parquet.ParquetFile(file)
    batches = (zip(*(column.to_pylist() for column in batch), strict=True) for batch in table.iter_batches(256))
    return enumerate(chain([table.schema_arrow.names], chain.from_iterable(batches)))


def _sdf_rows(file: Any) -> _Rows:
    """The structure is the column "smiles", and "?" where it cannot be read. Each record names its own fields."""
    from rdkit import Chem

    def records() -> Iterator[Any]:
        file.seek(0)
        return Chem.ForwardSDMolSupplier(file, sanitize=False)

    fields = {name: 0 for one in records() if one for name in one.GetPropNames() if folded(name) != "smiles"}
    yield 0, ["smiles", *fields]
    for number, one in enumerate(records(), 1):
        if not one:
            yield number, ["?"]
            continue
        one.UpdatePropertyCache(strict=False)
        Chem.AssignRadicals(one)  # or a chlorine atom would be written as HCl
        cells = [one.GetProp(name) if one.HasProp(name) else "" for name in fields]
        yield number, [Chem.MolToSmiles(one, canonical=False), *cells]


class _Header(NamedTuple):
    expected: bool  # whether it holds an expected name
    regular: float  # the share of the rows below it that are as long as it
    line: int
    names: list[str]


def _layout(file: Any, suffix: str, expected: set[str], fewest: int) -> tuple[Callable[[Any], _Rows], _Header]:
    readers: dict[str, Callable[[Any], _Rows]]
    readers = {".xlsx": partial(_xlsx_rows, expected=expected), ".parquet": _parquet_rows, ".sdf": _sdf_rows}
    if reader := readers.get(suffix):
        rows = dict(islice(reader(file), _SAMPLE_ROWS))
        width = max(map(len, rows.values()), default=0)
        padded = {line: [*row, *[""] * (width - len(row))] for line, row in rows.items()}
        if header := _header(padded, expected, fewest):
            return reader, header
        raise ValueError("it needs a header and two or more columns")
    sample = [line[: csv.field_size_limit()] for line in islice(_lines(file), _SAMPLE_ROWS)]
    if not any(map(str.strip, sample)):
        raise ValueError("it is empty")
    line, first = next((i, text.strip().strip('"')) for i, text in enumerate(sample, 1) if text.strip())
    one_cell = folded(first) in expected or set(first).isdisjoint(" \t;,|")
    if fewest == 1 and one_cell and 2 * sum(set(text).isdisjoint("\t;,|") for text in sample) > len(sample):
        return partial(_text_rows, separator=",", first=line), _Header(True, 1, line, [first])
    for separators in ("\t;,|", (" ", _ALIGNED)):
        tried = {mark: {i: next(_split([text], mark)) for i, text in enumerate(sample, 1)} for mark in separators}
        if found := {mark: header for mark, rows in tried.items() if (header := _header(rows, expected))}:
            best = max(found, key=lambda mark: found[mark][:2])
            return partial(_text_rows, separator=best, first=found[best].line), found[best]
    raise ValueError("it needs a header and two or more columns, separated by commas, semicolons or tabs")


def _header(sample: dict[int, list[Any]], expected: set[str], fewest: int = 2) -> _Header | None:
    """A title is told from the header by being shorter than most rows, or mostly empty."""
    rows = {line: cells for line, row in sample.items() if any(cells := list(map(_text, row)))}
    lengths = {line: _length(row) for line, row in rows.items()}
    usual = max(Counter(lengths.values()).items(), key=lambda pair: pair[::-1], default=(0, 0))[0]
    headers = [line for line, row in rows.items() if sum(map(bool, row)) >= fewest]
    named = [line for line in headers if expected.intersection(map(folded, set(rows[line])))]
    full = [line for line in headers if lengths[line] >= usual and 2 * sum(map(bool, rows[line])) > usual]
    for line in (*(line for line in named if line in full), *named, *full):
        fitting = [lengths[below] <= lengths[line] <= len(row) for below, row in rows.items() if below > line]
        regular = sum(fitting) / len(fitting) if fitting else 1
        if regular > 0.5 or (line in named and usual > 1):
            return _Header(line in named, regular, line, rows[line][: lengths[line]])
    return None
