"""Read the board that an output folder holds.

The records are the truth. The tables and the data package are views of them, so nothing in those can take an entry off
the board, and a file that cannot be used costs only itself. Each such file is reported in a sentence.
"""

import csv
import gzip
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.results.columns import CELL_KEY
from bench.results.migrations import records_from_tables
from bench.results.record import (
    FORMAT,
    RECORD_SUFFIX,
    RECORDS,
    LaterFormatError,
    Record,
    by_workload,
    scores_name,
)
from bench.results.tables import FILES, PACKAGE
from bench.sheets import listed
from bench.spreadsheet_text import unescape_cell


class UnreadableTablesError(InputError):
    """A folder has no records, and the tables that would stand in for them cannot be read."""


@dataclass
class StoredBoard:
    """What was found in an output folder.

    Attributes:
        records: The entries on the board, in the order in which they were saved.
        problems: A sentence for each file that is damaged, missing or out of place.
        rests_on_tables: Whether the tables hold figures that none of the record files has.
    """

    records: list[Record] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    rests_on_tables: bool = False


def read_board(folder: Path) -> StoredBoard:
    """Read every usable record of an output folder. A folder from before there were records is read from its tables.

    Args:
        folder: The folder, which need not exist.

    Returns:
        The records, and what is wrong with the folder.

    Raises:
        UnreadableTablesError: If the folder has no records, and has tables that are damaged or disagree.
        InputError: If a later release of Leakboard wrote the folder.
    """
    board = StoredBoard()
    package = _read_package(folder, board.problems)
    paths = sorted(path for path in folder.glob(f"{RECORDS}/*{RECORD_SUFFIX}") if not path.is_dir())
    sources = _read_record_files(folder, paths, board.problems)
    has_tables = (folder / FILES["leaderboard"]).exists()

    if has_tables and (not paths or package.get("format", FORMAT) < FORMAT):
        board.rests_on_tables = True
        sources |= _read_tables(folder, package, sources, board.problems)
    elif has_tables and not (folder / PACKAGE).exists():
        board.problems.append(f"{folder / PACKAGE} is missing. The board is read from its records alone.")

    records = _rankable_together(sources, package, board.problems)
    records = _one_for_each_name(records, sources, board.problems)

    places = {_names_of(entry): place for place, entry in enumerate(package.get("entries", []))}
    board.records = sorted(records, key=lambda record: places.get(_names_of(record.entry), len(places)))
    found = {_names_of(record.entry) for record in sources}
    missing = [", ".join(names) for names in places if names not in found]
    if missing:
        board.problems.append(
            f"{folder / PACKAGE} lists entries that have no whole record, so they are not on the board: "
            f"{listed(missing, 8)}."
        )
    return board


def _names_of(entry: dict[str, Any]) -> tuple[str, ...]:
    return tuple(str(entry[key]) for key in CELL_KEY)


def _read_package(folder: Path, problems: list[str]) -> dict[str, Any]:
    """Return what the data package says about the board, or nothing if it is missing or damaged."""
    path = folder / PACKAGE
    if not path.exists():
        return {}
    try:
        package = dict(json.loads(path.read_bytes())["leakboard"])
        is_later = package["format"] > FORMAT
        if not is_later:
            _check_package(package)
    except (OSError, ValueError, KeyError, TypeError) as error:
        problems.append(f"{path} is not a Leakboard data package ({type(error).__name__}: {error}), and is not used.")
        return {}
    if is_later:
        raise InputError(f"{path} is not in results format {FORMAT} or earlier. Upgrade Leakboard to read it.")
    return package


def _check_package(package: dict[str, Any]) -> None:
    if package["format"] not in range(1, FORMAT + 1):
        raise ValueError(f"there is no format {package['format']}")
    if not isinstance(package.get("protocols", {}), dict):
        raise TypeError("`protocols` is not a mapping")
    for entry in package.get("entries", []):
        _names_of(entry)


def _read_record_files(folder: Path, paths: Sequence[Path], problems: list[str]) -> dict[Record, Path]:
    """Return the whole records, each with the file that it came from."""
    sources = {}
    later_count = 0
    for path in paths:
        try:
            record = Record.parse(path.read_bytes())
        except (OSError, ValueError) as error:
            later_count += isinstance(error, LaterFormatError)
            problems.append(f"Cannot read the record {path}: {error}. The board is without it.")
            continue
        sources[_with_scores(record, folder, path, problems)] = path
    if later_count and not sources:
        raise InputError(f"The records in {folder} are of a format after {FORMAT}. Upgrade Leakboard to read them.")
    return sources


def _with_scores(record: Record, folder: Path, path: Path, problems: list[str]) -> Record:
    """Add the scores if they are whole. Those of all entries go into one file, which a bad part would spoil."""
    scores_path = path.with_name(scores_name(path.name))
    if not scores_path.exists():
        scores_path = folder / scores_name(record.file_name)  # The record's own file may have been renamed.
    if not scores_path.exists():
        return record
    try:
        scores = scores_path.read_bytes()
        first_line = gzip.decompress(scores).partition(b"\n")[0].decode()
        first_row = next(csv.reader([first_line]))
        if tuple(map(unescape_cell, first_row[: len(CELL_KEY)])) != _names_of(record.entry):
            raise ValueError("they are not this entry's")
    except (OSError, EOFError, ValueError, zlib.error, csv.Error) as error:
        problems.append(f"Cannot read the scores in {scores_path}: {error}. {record} is on the board without scores.")
        return record
    return replace(record, scores=scores)


def _read_tables(
    folder: Path, package: dict[str, Any], sources: dict[Record, Path], problems: list[str]
) -> dict[Record, Path]:
    """Return the entries that only the tables have, each with the table that lists it."""
    try:
        records = records_from_tables(folder, package, problems)
    except InputError as error:
        if not sources:
            raise UnreadableTablesError(str(error)) from None
        problems.append(f"{error} The board is read from its records alone.")
        return {}
    recorded = {(str(record), record.entry["protocol"]) for record in sources}
    unrecorded = [record for record in records if (str(record), record.entry["protocol"]) not in recorded]
    return dict.fromkeys(unrecorded, folder / FILES["leaderboard"])


def _rankable_together(sources: dict[Record, Path], package: dict[str, Any], problems: list[str]) -> list[Record]:
    """Leave out the records that were measured with other settings than the rest of their workload.

    Such a record was copied in from another board, and its rank here would mean nothing.
    """
    kept = []
    for records in by_workload(sources).values():
        base = _with_the_boards_settings(records, package)
        for record in records:
            if record.comparable(base):
                kept.append(record)
                continue
            settings = ", ".join(f"`{key}`" for key in record.differences(base.about["protocol"]))
            problems.append(
                f"{record} in {sources[record]} differs from the other entries in {settings}, so it cannot be ranked "
                "with them. The board is without it."
            )
    return kept


def _with_the_boards_settings(records: Sequence[Record], package: dict[str, Any]) -> Record:
    """Choose a record of one workload whose settings the data package knows, or else those that most records share."""
    by_protocol = {record.entry["protocol"]: record for record in records}

    def merit(candidate: Record) -> tuple[bool, int]:
        known = candidate.entry["protocol"] in package.get("protocols", {})
        return known, sum(record.comparable(candidate) for record in records)

    return max(by_protocol.values(), key=merit)


def _one_for_each_name(records: Sequence[Record], sources: dict[Record, Path], problems: list[str]) -> list[Record]:
    """Of several files for one entry, choose a finished one, and then the one that has the name that we would give."""

    def merit(record: Record) -> tuple[bool, bool]:
        return not record.failed, sources[record].name == Path(record.file_name).name

    by_name: dict[tuple[str, ...], list[Record]] = {}
    for record in records:
        by_name.setdefault(_names_of(record.entry), []).append(record)
    chosen = []
    for twins in by_name.values():
        best = max(twins, key=merit)
        chosen.append(best)
        for twin in twins:
            if twin is not best:
                problems.append(f"{sources[twin]} is a second record of {twin}. The board has that in {sources[best]}.")
    return chosen
