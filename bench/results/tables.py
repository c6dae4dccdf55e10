"""The tables of a run, and their files."""

import gzip
import json
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bench.results.columns import TABLES, Column

FORMAT = 1
FILES = {name: f"{name}.csv" + ".gz" * (name == "scores") for name in TABLES}
FORMULA_START = r"'*[=+\-@\t\r]"
"""A spreadsheet would evaluate text that starts so. It is written with an apostrophe in front, and read without."""

_DTYPES = {"string": "object", "integer": "Int64", "number": "float64", "rate": "float64", "boolean": "bool"}
_EXACT = ("score", "threshold", "delta")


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


def table(name: str, rows: Any) -> pd.DataFrame:
    """With the table's columns and types. Rounded as in the file, so that a board read back ranks the same."""
    columns = TABLES[name]
    frame = pd.DataFrame(rows).reindex(columns=list(columns)).reset_index(drop=True)
    for key, column in columns.items():
        values = frame[key].astype(_DTYPES[column.type])
        if column.type == "string":
            values = values.fillna("").astype(str)
        elif column.type in ("number", "rate") and key not in _EXACT:
            values = values.round(6) + 0.0  # no -0.0
        frame[key] = values
    return frame


def _csv(name: str, frame: pd.DataFrame) -> bytes:
    escaped = {key: frame[key].str.replace(f"^({FORMULA_START})", r"'\1", regex=True) for key in ("dataset", "model")}
    content = frame.assign(**escaped).to_csv(index=False, lineterminator="\n").encode()
    return gzip.compress(content, 6, mtime=0) if name == "scores" else content


def _field(name: str, column: Column) -> dict[str, Any]:
    field = {"name": name, "type": column.type, "description": column.description}
    return field | {"type": "number", "constraints": {"minimum": 0, "maximum": 1}} if column.type == "rate" else field


def table_files(results: Results) -> dict[str, bytes]:
    """Without scores.csv.gz if there are no scores."""
    names = [name for name in TABLES if name != "scores" or len(results.scores)]
    resources = [
        {
            "name": name,
            "path": FILES[name],
            "format": "csv",
            "encoding": "utf-8",
            **({"compression": "gz"} if name == "scores" else {}),
            "schema": {"fields": [_field(*item) for item in TABLES[name].items()], "missingValues": [""]},
        }
        for name in names
    ]
    package = {"name": "leakboard-results", "leakboard": {**results.about, "format": FORMAT}, "resources": resources}
    files = {FILES[name]: _csv(name, getattr(results, name)) for name in names}
    return files | {"datapackage.json": (json.dumps(package, indent=1) + "\n").encode()}
