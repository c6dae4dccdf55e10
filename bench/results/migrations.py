"""Turn the boards that earlier releases stored into today's records. No other module knows of those releases.

An output folder of format 1 has tables and no records. Its entries keep the figures that it published.
"""

import ast
import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.results.columns import CELL_KEY
from bench.results.entry import flag_text
from bench.results.metrics import histogram
from bench.results.names import names_in, setting_of
from bench.results.parsing import read_table
from bench.results.record import OWN_TABLES, Record
from bench.results.tables import FILES, PACKAGE, Row, packed, rows_of, table, unpacked

_NEEDED_COLUMNS = {
    "leaderboard": "flags params defense_hash protocol epsilon delta majority_acc size_acc n_models test_acc leakage",
    "attacks": "pool attack access knowledge auc tpr_at_1pct_fpr adaptive params",
    "runs": "pool attack round quarter train_acc test_acc acc auc",
    "roc": "pool attack fpr tpr",
}
"""The tables that every folder has, with the columns that they cannot do without."""
_DEPENDING_ON_OTHER_ENTRIES = ("rank", "pareto", "protection", "harm", "utility_kept")
_FOLLOWING_FROM_RUNS = ("test_acc", "leakage", "label_only_leakage", "tpr_at_1pct_fpr", "canary_auc")
_ROUNDING = 6e-4
"""How far a figure may be off because a spreadsheet kept only three decimals."""


def records_from_tables(folder: Path, package: Mapping[str, Any], problems: list[str]) -> list[Record]:
    """Make records from the tables of a folder.

    Args:
        folder: An output folder with a `leaderboard.csv`.
        package: What its data package says about the board, or nothing if it has none.
        problems: Gets a sentence if the scores are damaged. The records are then made without scores.

    Returns:
        A record for each row of the leaderboard.

    Raises:
        InputError: If a table is missing or damaged, or the files contradict each other.
    """
    tables = _read_tables(folder, package)
    scores_path = folder / FILES["scores"]
    if scores_path.exists():
        try:
            tables["scores"] = unpacked(scores_path.read_bytes()).fillna({"weight": 1.0})
        except (OSError, ValueError, TypeError, KeyError, EOFError, zlib.error) as error:
            problems.append(f"Cannot read {scores_path}: {error}. The board is without scores.")

    rows_by_entry = {name: dict(iter(frame.groupby(CELL_KEY, observed=True))) for name, frame in tables.items()}
    packaged_rows = {_names_of(entry): entry for entry in package.get("entries", ())}
    records = []
    for row in rows_of(tables["leaderboard"]):
        names = _names_of(row)
        entry_tables = {}
        for name in (*OWN_TABLES, "scores"):
            entry_tables[name] = rows_by_entry.get(name, {}).get(names, table(name, []))
        try:
            exact_row = _as_packaged(row, packaged_rows.get(names, {}))
            records.append(_record(exact_row, entry_tables, package))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"The files in {folder} disagree about {', '.join(names)}: {error}.") from None
    return records


def _names_of(row: Row) -> tuple[str, ...]:
    return tuple(row.get(key, "") for key in CELL_KEY)


def _read_tables(folder: Path, package: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    names = list(_NEEDED_COLUMNS)
    # Commit 399499e listed no entries and wrote no further tables, so files with their names are the user's own.
    if "entries" in package or not package:
        names += [name for name in OWN_TABLES if name not in names and (folder / FILES[name]).exists()]
    tables = {}
    for name in names:
        needed = [*CELL_KEY, *_NEEDED_COLUMNS.get(name, "").split()]
        tables[name] = read_table(name, folder / FILES[name], needed)
    return tables


def _record(row: Row, tables: dict[str, pd.DataFrame], package: Mapping[str, Any]) -> Record:
    """Make the record of one row of the leaderboard, from that entry's rows of the other tables."""
    _require_whole(row, tables)
    scores = tables["scores"]
    about = _about(row, package, tables["attacks"])
    if tables["histograms"].empty:
        tables["histograms"] = _histograms(scores)
    for name in ("runs", "class_runs"):
        tables[name] = tables[name].fillna({"fold": 0})  # Protocol 1 chose the attack on the targets that scored it.

    protocol = about["protocol"]
    defaults = {
        "utility_metric": "accuracy",
        "rounds": tables["runs"]["round"].nunique(),
        "members": protocol.get("train_size"),
        "epochs": protocol.get("epochs"),
        "version": about.get("libraries", {}).get("leakboard", ""),
        "protocol_version": protocol["version"],
    }
    published = {}
    for key, value in row.items():
        if key not in _DEPENDING_ON_OTHER_ENTRIES and "_diff" not in key:
            published[key] = value
    published["flags"] = flag_text(row.get("flags", "").lower().replace("adaptive", ""))

    record = Record.of(defaults | published, tables, about, packed(scores) if len(scores) else b"")
    for key in _FOLLOWING_FROM_RUNS:
        if not np.isclose(row.get(key, np.nan), record.figure(key), rtol=0, atol=2 * _ROUNDING, equal_nan=True):
            raise ValueError(f"{key} in leaderboard.csv does not follow from runs.csv and attacks.csv")
    # The column `leaks` came together with `worst_class`, and reads as False in a table from before that.
    if "worst_class" not in row:
        published["leaks"] |= record.entry["leaks"]
    classes = rows_of(tables["classes"].drop(columns=CELL_KEY)) or record.rows["classes"]
    return replace(record, entry=record.entry | published, rows={**record.rows, "classes": classes})


def _histograms(scores: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for attack, trials in scores[scores.pool == "clean"].groupby("attack", sort=False, observed=True):
        counts = histogram(trials.score.to_numpy(), trials.member.to_numpy(), trials.weight.to_numpy())
        rows.append({"attack": attack} | counts)
    return pd.DataFrame(rows)


def _about(row: Row, package: Mapping[str, Any], attacks: pd.DataFrame) -> dict[str, Any]:
    """Gather what measured one entry from the data package, which described only the board as a whole."""
    run = max(_original_runs(package), key=lambda candidate: _has_entry(candidate, row))
    undescribed_protocol = {
        "version": row.get("protocol_version", 1),
        "protocol": f"{row['protocol']}, which no {PACKAGE} describes",
        "attacks": [],
    }
    protocol = package.get("protocols", {}).get(row["protocol"], undescribed_protocol)

    attack_names = set(protocol["attacks"])
    for setting in map(setting_of, attacks.attack, attacks.params):
        if not any(name.startswith(setting) for name in protocol["attacks"]):
            attack_names.add(setting)

    methods = set()
    for spec in (row["defense"], *attacks.attack):
        methods.update(names_in(spec))
    summaries = _summaries_in_source() | package.get("summaries", {})

    command = run.get("command") or ""
    if not command and run.get("suite", "custom") != "custom":
        command = f"leakboard run {run['suite']}"

    about = {key: run[key] for key in ("suite", "description", "device", "libraries") if key in run}
    about |= {key: package[key] for key in ("titles", "sources") if key in package}
    return about | {
        "command": command,
        "protocol": protocol,
        "attacks": sorted(attack_names),
        "dataset": package.get("datasets", {}).get(row["dataset"], {}),
        "summaries": {name: text for name, text in summaries.items() if name in methods},
    }


def _original_runs(package: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield the description of each run that a board was merged from, or that of the board if it was not merged."""
    if "merged" not in package:
        yield package
    for part in package.get("merged", ()):
        yield from _original_runs(part)


def _has_entry(run: Mapping[str, Any], row: Row) -> bool:
    for cell in run.get("cells", ()):
        same_workload = cell["dataset"] == row["dataset"] and cell["model"] == row["model"]
        if same_workload and row["defense"] in cell["defenses"]:
            return True
    return False


@cache
def _summaries_in_source() -> dict[str, str]:
    """Return the first line of the docstring of each built-in defense and attack, since commit 399499e stored none.

    The files are parsed, because importing them would load torch.
    """
    root = Path(__file__).parents[2]
    summaries = {}
    for path in (*root.glob("defenses/*.py"), *root.glob("bench/attacks/*.py")):
        classes = [node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.ClassDef)]
        for definition in classes:
            for statement in definition.body:
                if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "name":
                    docstring = ast.get_docstring(definition) or ""
                    summaries[ast.literal_eval(statement.value)] = docstring.partition("\n")[0]
    return summaries


def _as_packaged(row: Row, packaged: Row) -> Row:
    """Check a row against the cells that the data package also has, and take their unrounded values from there."""
    exact_row = dict(row)
    for column, true_value in packaged.items():
        written = row.get(column, "" if isinstance(true_value, str) else None)
        if not _agrees(column, written, true_value):
            raise ValueError(f"{column} is {written} in leaderboard.csv, and {true_value} in {PACKAGE}")
        if true_value is not None and column != "flags":
            exact_row[column] = true_value
    if ("epsilon" in exact_row) != ("delta" in exact_row) or exact_row.get("delta", 1) <= 0:
        raise ValueError("a guarantee needs both an epsilon and a delta above 0")
    return exact_row


def _agrees(column: str, written: Any, true_value: Any) -> bool:
    """A spreadsheet may round a cell or change its letter case, and nothing else."""
    if column == "flags":
        return set(true_value.split()) <= set(written.lower().split())
    if isinstance(true_value, str):
        if column == "params":
            return json.loads(written) == json.loads(true_value)
        return written.lower() == true_value.lower()
    if written is None or true_value is None:
        return written == true_value
    if column == "delta":
        rounded_to_zero = written == 0 and true_value < _ROUNDING
        return rounded_to_zero or bool(np.isclose(written, true_value, rtol=1e-2, atol=0))
    return bool(np.isclose(written, true_value, rtol=1e-2, atol=_ROUNDING))


def _require_whole(row: Row, tables: Mapping[str, pd.DataFrame]) -> None:
    """Check that no table has lost rows of this entry, which would lower a mean or a maximum unnoticed."""
    means = tables["runs"].groupby(["pool", "attack"]).auc.agg(["mean", "size"]).reset_index()
    joined = tables["attacks"].merge(means, "outer", on=["pool", "attack"])
    follows = (joined.auc - joined["mean"]).abs() <= 2 * _ROUNDING
    if row["n_models"]:
        follows &= joined["size"] == row["n_models"]
    if not follows.all():
        attack = joined.attack[~follows].iloc[0]
        raise ValueError(f"{attack} in attacks.csv does not follow from its rows in runs.csv")
    if "failed" not in row.get("flags", "") and not (joined.pool == "clean").any():
        raise ValueError("attacks.csv has no rows for it")
    if "worst_class" in row and tables["class_runs"].empty:
        raise ValueError("class_runs.csv has no rows for it, and the leakage of each class rests on them")
