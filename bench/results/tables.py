"""Tables with their declared columns and types, and as CSV."""

import gzip
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bench.results.columns import TABLES, Column
from bench.spreadsheet_text import escape_frame, unescape_cell

FILES = {name: f"{name}.csv" + ".gz" * (name == "scores") for name in TABLES}
PACKAGE = "datapackage.json"
FORMULA_START = r"'*(?:[=+@\t\r]|-(?!\d+$))"
MOST_PLAIN_SCORES = 2_000_000
"""Beyond these rows, the text columns of `scores` are categorical, which halves its memory."""

_EXACT = ("score", "threshold", "delta", "low", "high")

Row = dict[str, Any]


def table(name: str, rows: Any) -> pd.DataFrame:
    """With the table's columns and types, and rounded as in its file."""
    given = pd.DataFrame(rows)
    compact, empty = name == "scores" and len(given) > MOST_PLAIN_SCORES, np.full(len(given), np.nan)
    typed = {
        key: _typed(key, given[key].array if key in given else empty, c, compact) for key, c in TABLES[name].items()
    }
    return pd.DataFrame(typed, copy=False)


def _typed(key: str, values: Any, column: Column, compact: bool) -> Any:
    if column.type == "string" and compact:
        return pd.Categorical(values)
    missing = pd.isna(values)
    if column.type == "string":
        return pd.Series(np.where(missing, "", np.asarray(values, object)), dtype=str)
    numbers = np.where(missing, np.nan, np.asarray(values)).astype(float)
    if column.type == "boolean":
        return numbers == 1
    if column.type in ("integer", "verdict"):
        return pd.array(numbers, "boolean" if column.type == "verdict" else "Int32" if compact else "Int64")
    return numbers if key in _EXACT else numbers.round(6) + 0.0  # no -0.0


def rows_of(frame: pd.DataFrame) -> list[Row]:
    """As JSON values, without the empty ones."""
    return [{key: v for key, v in row.items() if not pd.isna(v) and v != ""} for row in frame.to_dict("records")]


def csv_bytes(name: str, frame: pd.DataFrame, *, header: bool = True) -> bytes:
    return escape_frame(frame).to_csv(index=False, header=header, lineterminator="\n").encode()


# Scores run to millions of rows. Gzipped parts can be joined as they are, so no entry's are ever written twice.
def packed(scores: pd.DataFrame, *, header: bool = False) -> bytes:
    return gzip.compress(csv_bytes("scores", table("scores", scores), header=header), compresslevel=4, mtime=0)


def scores_file(parts: Sequence[bytes]) -> bytes:
    return b"".join([packed(pd.DataFrame(), header=True), *parts])


def unpacked(content: bytes) -> pd.DataFrame:
    """From a file of scores."""
    texts = {key: "category" for key, column in TABLES["scores"].items() if column.type == "string"}
    file = io.BytesIO(content)
    frame = pd.read_csv(file, compression="gzip", dtype=texts, na_filter=False, converters={"score": float})  # exact
    names = {key: frame[key].cat.rename_categories(unescape_cell) for key in texts}
    return table("scores", frame.assign(**names))
