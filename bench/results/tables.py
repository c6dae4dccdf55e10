"""The tables of a run, and their files."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from bench.results.columns import CELL_KEY, DERIVED_FLAGS, TABLES, Column

FORMAT = 1
FILES = {name: f"{name}.csv" + ".gz" * (name == "scores") for name in TABLES}
PACKAGE = "datapackage.json"
ALWAYS = ("leaderboard", "attacks", "runs", "roc", "methods")
"""The other tables have a file only if they have rows."""
FORMULA_START = r"'*(?:[=+@\t\r]|-(?!\d+$))"
"""A spreadsheet would evaluate text that starts so. It is written with an apostrophe in front, and read without."""
GIVEN = [
    *(*CELL_KEY, "utility_metric", "majority_acc", "size_acc"),
    *("epsilon", "delta", "flags", "params", "defense_hash", "protocol"),
]
"""The leaderboard's columns that do not follow from the other tables."""
MOST_PLAIN_SCORES = 2_000_000
"""Beyond these rows, the text columns of `scores` are categorical, which halves its memory."""

_DTYPES = {"integer": "Int64", "number": "float64", "rate": "float64", "boolean": "bool", "verdict": "boolean"}
_EXACT = ("score", "threshold", "delta", "low", "high")


@dataclass(frozen=True)
class Results:
    """One DataFrame for each CSV file."""

    leaderboard: pd.DataFrame
    attacks: pd.DataFrame
    runs: pd.DataFrame
    scores: pd.DataFrame
    roc: pd.DataFrame
    about: dict[str, Any]
    """The suite, protocols, datasets and library versions, as in datapackage.json."""
    methods: pd.DataFrame = field(default_factory=lambda: table("methods", []))
    classes: pd.DataFrame = field(default_factory=lambda: table("classes", []))
    class_runs: pd.DataFrame = field(default_factory=lambda: table("class_runs", []))
    at_risk: pd.DataFrame = field(default_factory=lambda: table("at_risk", []))
    histograms: pd.DataFrame = field(default_factory=lambda: table("histograms", []))
    costs: pd.DataFrame = field(default_factory=lambda: table("costs", []))


def table(name: str, rows: Any) -> pd.DataFrame:
    """With the table's columns and types. Rounded as in the file, so that a board read back ranks the same."""
    frame = pd.DataFrame(rows).reindex(columns=list(TABLES[name])).reset_index(drop=True)
    compact = name == "scores" and len(frame) > MOST_PLAIN_SCORES
    return pd.DataFrame({key: _typed(frame[key], column, compact) for key, column in TABLES[name].items()}, copy=False)


def _typed(values: pd.Series, column: Column, compact: bool) -> pd.Series:
    if column.type == "string":
        return values.astype("category") if compact else values.astype(object).fillna("").astype(str)
    if column.type == "boolean":
        return values.astype("boolean").fillna(False).astype(bool)
    values = values.astype("int32" if compact and column.type == "integer" else _DTYPES[column.type])
    if column.type in ("number", "rate") and values.name not in _EXACT:
        return values.round(6) + 0.0  # no -0.0
    return values


def stacked_scores(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One `scores` table of many parts, without a string for each row on the way."""
    if not (frames := [frame for frame in frames if len(frame)]):
        return table("scores", [])

    def stacked(key: str) -> Any:
        if TABLES["scores"][key].type == "string":
            return union_categoricals([frame[key].astype("category") for frame in frames])
        return np.concatenate([frame[key].to_numpy() for frame in frames])

    return table("scores", pd.DataFrame({key: stacked(key) for key in TABLES["scores"]}, copy=False))


def given(board: pd.DataFrame) -> pd.DataFrame:
    """What no other table says about each entry."""
    flags = [" ".join(flag for flag in text.split() if flag not in DERIVED_FLAGS) for text in board["flags"]]
    return board[GIVEN].assign(flags=flags, utility_metric=board.utility_metric.replace("", "accuracy"))


def csv_bytes(name: str, frame: pd.DataFrame) -> bytes:
    escaped = {
        key: frame[key].str.replace(f"^({FORMULA_START})", r"'\1", regex=True)
        for key, column in TABLES[name].items()
        if column.type == "string" and pd.Series(frame[key].unique(), dtype=object).str.match(FORMULA_START).any()
    }
    content = io.BytesIO()
    compression = {"method": "gzip", "compresslevel": 6, "mtime": 0} if name == "scores" else None
    frame.assign(**escaped).to_csv(content, index=False, lineterminator="\n", compression=compression)
    return content.getvalue()


def _field(name: str, column: Column) -> dict[str, Any]:
    described = {"name": name, "type": column.type.replace("verdict", "boolean"), "description": column.description}
    if column.type == "rate":
        return described | {"type": "number", "constraints": {"minimum": 0, "maximum": 1}}
    return described


def _resource(name: str) -> dict[str, Any]:
    return {
        "name": name,
        "path": FILES[name],
        "format": "csv",
        "encoding": "utf-8",
        **({"compression": "gz"} if name == "scores" else {}),
        # Stated, since a reader that guesses takes the quotes in `params` or the spaces in a SPEC for the dialect.
        "dialect": {"csv": {"delimiter": ",", "quoteChar": '"', "doubleQuote": True, "skipInitialSpace": False}},
        "schema": {"fields": [_field(*item) for item in TABLES[name].items()], "missingValues": [""]},
    }


def package_bytes(package: dict[str, Any]) -> bytes:
    return (json.dumps(package, indent=1) + "\n").encode()


def table_files(results: Results) -> dict[str, bytes]:
    """The CSV files and their data package, which repeats what is `given` so that an edit to it is noticed."""
    names = [name for name in TABLES if name in ALWAYS or len(getattr(results, name))]
    cells = given(results.leaderboard)
    entries = cells.astype(object).where(cells.notna(), None).to_dict("records")
    package = {
        "name": "leakboard-results",
        "leakboard": {**results.about, "entries": entries, "format": FORMAT},
        "resources": [_resource(name) for name in names if name != "costs"],  # which alone differs between runs
    }
    return {FILES[name]: csv_bytes(name, getattr(results, name)) for name in names} | {PACKAGE: package_bytes(package)}
