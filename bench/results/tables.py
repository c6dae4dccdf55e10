"""Give a board's tables their declared columns and types, and write them as CSV."""

import gzip
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bench.results.columns import TABLES, Column
from bench.spreadsheet_text import escape_frame, unescape_cell

FILES = {name: f"{name}.csv" for name in TABLES} | {"scores": "scores.csv.gz"}
"""The name of each table's file."""
PACKAGE = "datapackage.json"
MOST_PLAIN_SCORES = 2_000_000
"""With more rows than this, the text columns of `scores` are categorical, which halves its memory."""

_UNROUNDED_COLUMNS = ("score", "threshold", "delta", "low", "high")
_DECIMALS = 6

Row = dict[str, Any]


def table(name: str, rows: Any) -> pd.DataFrame:
    """Make one of a board's tables.

    Args:
        name: A key of `TABLES`.
        rows: Anything that a DataFrame can be made of. Columns that the table does not declare are dropped.

    Returns:
        A table with exactly the declared columns and types, rounded as in its file. Columns not given are empty.
    """
    given = pd.DataFrame(rows)
    compact = name == "scores" and len(given) > MOST_PLAIN_SCORES
    given_columns = {key: values.array for key, values in given.items()}
    empty = np.full(len(given), np.nan)
    columns = {}
    for key, column in TABLES[name].items():
        columns[key] = _typed(key, given_columns.get(key, empty), column, compact)
    return pd.DataFrame(columns, copy=False)


def rows_of(frame: pd.DataFrame) -> list[Row]:
    """Return a table's rows as dictionaries that JSON can hold, without their empty cells."""
    rows: list[Row] = [{} for _ in range(len(frame))]
    if not rows:
        return rows
    for key, values in frame.items():
        for row, value in zip(rows, values.tolist(), strict=True):
            if not pd.isna(value) and value != "":
                row[str(key)] = value
    return rows


def csv_bytes(frame: pd.DataFrame, *, header: bool = True) -> bytes:
    """Return a table as CSV in UTF-8, with or without its header, and with formulas escaped."""
    return escape_frame(frame).to_csv(index=False, header=header, lineterminator="\n").encode()


def packed(scores: pd.DataFrame, *, header: bool = False) -> bytes:
    """Compress rows of the table `scores`.

    That table runs to millions of rows. Gzipped parts can be joined as they are, so each entry's are packed only once.

    Args:
        scores: The rows.
        header: Whether the part starts with the header.

    Returns:
        Gzipped CSV, which is the same whenever it is made.
    """
    return gzip.compress(csv_bytes(table("scores", scores), header=header), compresslevel=4, mtime=0)


def scores_file(parts: Sequence[bytes]) -> bytes:
    """Join the packed scores of several entries into the content of one file with a header."""
    return b"".join([packed(pd.DataFrame(), header=True), *parts])


def unpacked(content: bytes) -> pd.DataFrame:
    """Read the table `scores` from the content of a file that `scores_file` made."""
    text_columns = [key for key, column in TABLES["scores"].items() if column.type == "string"]
    frame = pd.read_csv(
        io.BytesIO(content),
        compression="gzip",
        dtype=dict.fromkeys(text_columns, "category"),
        na_filter=False,
        converters={"score": float},  # Python's parser is exact, and that of pandas is not.
    )
    for key in text_columns:
        frame[key] = frame[key].cat.rename_categories(unescape_cell)
    return table("scores", frame)


def _typed(key: str, values: Any, column: Column, compact: bool) -> Any:
    if column.type == "string" and compact:
        return pd.Categorical(values)
    missing = pd.isna(values)
    if column.type == "string":
        return pd.Series(np.where(missing, "", np.asarray(values, object)), dtype=str).array
    numbers = np.where(missing, np.nan, np.asarray(values)).astype(float)
    if column.type == "boolean":
        return numbers == 1
    if column.type == "verdict":
        return pd.arrays.BooleanArray(numbers == 1, np.isnan(numbers))
    if column.type == "integer":
        whole_numbers = np.nan_to_num(numbers).astype(np.int32 if compact else np.int64)
        return pd.arrays.IntegerArray(whole_numbers, np.isnan(numbers))
    if key in _UNROUNDED_COLUMNS:
        return numbers
    return numbers.round(_DECIMALS) + 0.0  # Adding zero turns -0.0 into 0.0.
