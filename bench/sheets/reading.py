"""Open a table in any of the formats that are supported."""

import csv
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

from bench.sheets.delimited import delimited_layout
from bench.sheets.layout import SAMPLE_ROWS, Layout, NumberedRows, cell_text
from bench.sheets.names import normalised_name
from bench.sheets.parquet import parquet_layout
from bench.sheets.sdf import sdf_layout
from bench.sheets.sheet import Sheet
from bench.sheets.smiles_list import SMILES_SUFFIXES, smiles_list_layout
from bench.sheets.unpacking import encoding_of, text_lines, unpacked
from bench.sheets.workbook import workbook_layout

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_SDF_SUFFIXES = (".sdf", ".sd")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".parquet", *SMILES_SUFFIXES, *_SDF_SUFFIXES, *_WORKBOOK_SUFFIXES)


def read_sheet(
    path: Path, *, expected: Iterable[str] = (), most_rows: int | None = None, keep_empty_rows: bool = False
) -> Sheet:
    """Open a table, without its empty rows and whatever is above its header.

    A table of molecules needs no header. Its columns are then called "column 1", "column 2" and so on.

    Args:
        path: A text file, a workbook, an SDF or a Parquet file. It may be gzipped, or alone in a zip.
        expected: Names of columns that the table may have. A row that holds one of them is preferred as the header,
            and those columns are loaded at once.
        most_rows: The most rows that the table may have.
        keep_empty_rows: Whether a row of empty cells is kept, so that each row can get a prediction. Such a table
            needs no label, and so may be a single column.

    Returns:
        The table, whose other columns are read from the file when they are asked for.

    Raises:
        InputError: If the file is missing, damaged or too large, or holds no table.
    """
    expected = list(expected)
    with unpacked(path) as (file, suffix):
        layout = _layout(file, suffix, set(map(normalised_name, expected)), keep_empty_rows)

    def read_rows() -> NumberedRows:
        with unpacked(path) as (file, _):
            for line, row in layout.read_rows(file):
                if line >= layout.first_line and _is_data(row, layout.names, keep_empty_rows):
                    yield line, row

    sheet = Sheet(path, layout.names, read_rows, most_rows, layout.notes)
    sheet.load(expected)
    return sheet


def _layout(file: IO[bytes], suffix: str, expected: set[str], keep_empty_rows: bool) -> Layout:
    """Hand the file to the reader of its format."""
    fewest_columns = 1 if keep_empty_rows else 2
    if suffix in _WORKBOOK_SUFFIXES:
        return workbook_layout(file, expected, fewest_columns)
    if suffix in _SDF_SUFFIXES:
        return sdf_layout(file)
    if suffix == ".parquet":
        return parquet_layout(file)
    encoding = encoding_of(file)
    sample = [line[: csv.field_size_limit()] for line in islice(text_lines(file, encoding), SAMPLE_ROWS)]
    if not any(map(str.strip, sample)):
        raise ValueError("it is empty")
    as_list = smiles_list_layout(file, sample, encoding, suffix, expected, needs_label=not keep_empty_rows)
    return as_list or delimited_layout(sample, encoding, expected, fewest_columns)


def _is_data(row: Sequence[Any], names: list[str], keep_empty_rows: bool) -> bool:
    """Return whether a row belongs to the table. The header does not, and files that were joined repeat it."""
    if not any(map(cell_text, row)):
        return keep_empty_rows and (bool(row) or len(names) == 1)
    if names[0] == "PUBCHEM_RESULT_TAG" and cell_text(row[0]).startswith("RESULT_"):
        return False  # PubChem's rows of types and units
    is_header = len(row) >= len(names) and all(cell_text(cell) == name for cell, name in zip(row, names, strict=False))
    return not is_header
