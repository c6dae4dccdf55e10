"""A board as the files of an output folder, and back."""

import json
import zlib
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.results.board import Results
from bench.results.columns import CELL_KEY, TABLES, Column
from bench.results.migrations import records_from_tables
from bench.results.parsing import read_table
from bench.results.record import FORMAT, RECORDS, Record
from bench.results.tables import FILES, PACKAGE, csv_bytes, scores_file

ALWAYS = ("leaderboard", "attacks", "runs", "roc", "methods")
"""The other tables have a file only if they have rows."""
BRIEF = ("leaderboard", "methods", "overall", "attacks", "costs")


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


def board_files(results: Results, brief: bool = False) -> dict[str, bytes]:
    """In the order in which they must appear, so that the folder can be read wherever writing stops."""
    frames = {name: getattr(results, name) for name in (BRIEF if brief else TABLES) if name != "scores"}
    tables = {name: csv_bytes(name, frame) for name, frame in frames.items() if name in ALWAYS or len(frame)}
    if not brief and any(parts := [record.scores for record in results.records]):
        tables["scores"] = scores_file(parts)
    about = {**results.about, "entries": [record.names for record in results.records], "format": FORMAT}
    package = {"name": "leakboard-results", "leakboard": about, "resources": list(map(_resource, tables))}
    files = {name: content for record in results.records for name, content in record.files().items()}
    files[PACKAGE] = (json.dumps(package, indent=1) + "\n").encode()
    return files | {FILES[name]: content for name, content in tables.items()}


def read_results(folder: Path) -> Results:
    if not (records := read_records(folder)):
        raise InputError(f"{folder} has no rows of a board. Give the output folder of a run.")
    return Results(records)


def read_records(folder: Path) -> list[Record]:
    """An entry whose row was deleted from leaderboard.csv is left out."""
    about, paths = read_about(folder), sorted(folder.glob(f"{RECORDS}/*.json.gz"))
    board = folder / FILES["leaderboard"]
    if not paths or about.get("format", FORMAT) != FORMAT:
        return records_from_tables(folder, about) if board.exists() else []
    listed = about.get("entries", [])
    records = sorted(map(_read_record, paths), key=lambda record: [*listed, record.names].index(record.names))
    if not board.exists():
        return records
    rows = read_table("leaderboard", board, CELL_KEY, CELL_KEY)[CELL_KEY].to_dict("records")
    return [record for record in records if record.names in rows or record.names not in listed]


def read_about(folder: Path) -> dict[str, Any]:
    if not (path := folder / PACKAGE).exists():
        return {}
    try:
        about = dict(json.loads(path.read_bytes())["leakboard"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a Leakboard data package: {type(error).__name__}: {error}.") from None
    if about.get("format") not in range(1, FORMAT + 1):
        raise InputError(f"{path} is not in results format {FORMAT} or earlier. Upgrade Leakboard to read it.")
    return about


def _read_record(path: Path) -> Record:
    scores = path.with_name(path.name.replace(".json.gz", ".scores.gz"))
    try:
        return Record.parse(path.read_bytes(), scores.read_bytes() if scores.exists() else b"")
    except (OSError, EOFError, ValueError, KeyError, TypeError, zlib.error) as error:
        raise InputError(f"Cannot read the record {path}: {error}. The board opens without this file.") from None
