"""Turn a board into the files of an output folder, and read such a folder as a board."""

import json
import sys
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.results.board import Results
from bench.results.columns import TABLES, Column
from bench.results.record import FORMAT
from bench.results.stored import read_board
from bench.results.tables import FILES, PACKAGE, csv_bytes, scores_file

ALWAYS_WRITTEN = ("leaderboard", "attacks", "runs", "roc", "methods")
"""The other tables have a file only if they have rows."""
BRIEF = ("leaderboard", "methods", "overall", "guarantees", "attacks", "costs")
"""The tables of a board that is written with `--brief`."""


def board_files(results: Results, brief: bool = False) -> dict[str, bytes]:
    """Make the records, the data package and the tables of a board.

    Args:
        results: The board.
        brief: Whether to leave out the large tables.

    Returns:
        The content of each file by its path within the folder. The records come first, so that the folder can be read
        wherever writing stops.
    """
    tables = _table_contents(results, brief)
    entries = [record.names for record in results.records]
    package = {
        "name": "leakboard-results",
        "leakboard": {**results.about, "entries": entries, "format": FORMAT},
        "resources": [_describe_table(name) for name in tables],
    }
    files: dict[str, bytes] = {}
    for record in results.records:
        files |= record.files()
    files[PACKAGE] = (json.dumps(package, indent=1) + "\n").encode()
    for name, content in tables.items():
        files[FILES[name]] = content
    return files


def read_results(folder: Path) -> Results:
    """Read the board in an output folder, and print a warning for each of its files that cannot be used.

    Args:
        folder: The output folder of a run or a merge, from any release up to this one.

    Returns:
        The board, with every entry that has a whole record.

    Raises:
        InputError: If the folder has no entry that can be read, or a later release wrote it.
    """
    board = read_board(folder)
    if not board.records:
        refusal = f"{folder} has no rows of a board. Give the output folder of a run."
        raise InputError("\n".join([refusal, *board.problems]))
    for problem in board.problems:
        print(f"Warning: {problem}", file=sys.stderr)
    return Results(board.records)


def _table_contents(results: Results, brief: bool) -> dict[str, bytes]:
    contents = {}
    for name in BRIEF if brief else TABLES:
        if name == "scores":
            continue
        frame = getattr(results, name)
        if name in ALWAYS_WRITTEN or len(frame):
            contents[name] = csv_bytes(frame)
    packed_scores = [record.scores for record in results.records]
    if not brief and any(packed_scores):
        contents["scores"] = scores_file(packed_scores)
    return contents


def _describe_table(name: str) -> dict[str, Any]:
    """Describe a table as a resource of a Frictionless data package."""
    resource: dict[str, Any] = {"name": name, "path": FILES[name], "format": "csv", "encoding": "utf-8"}
    if name == "scores":
        resource["compression"] = "gz"
    # A reader that has to guess the dialect is misled by the quotes in `params` and by the spaces in a SPEC.
    resource["dialect"] = {"csv": {"delimiter": ",", "quoteChar": '"', "doubleQuote": True, "skipInitialSpace": False}}
    fields = [_describe_column(key, column) for key, column in TABLES[name].items()]
    resource["schema"] = {"fields": fields, "missingValues": [""]}
    return resource


def _describe_column(name: str, column: Column) -> dict[str, Any]:
    field: dict[str, Any] = {"name": name, "type": column.type, "description": column.description}
    if column.type == "verdict":
        field["type"] = "boolean"
    if column.type == "rate":
        field["type"] = "number"
        field["constraints"] = {"minimum": 0, "maximum": 1}
    return field
