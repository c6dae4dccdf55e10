"""Read an output folder back, and refuse one whose files disagree."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.results.assembling import MEASURED, assemble, only
from bench.results.columns import ATTACK_KEY, CELL_KEY
from bench.results.metrics import histogram
from bench.results.parsing import read_table
from bench.results.tables import ALWAYS, FILES, FORMAT, PACKAGE, Results, given, table

_ROUNDING = 6e-4  # a spreadsheet may keep only three decimals


def read_results(folder: Path) -> Results:
    """Only the tables of ALWAYS must be there. An entry deleted from leaderboard.csv is left out."""
    about = _read_about(folder / PACKAGE)
    written = read_table("leaderboard", folder / FILES["leaderboard"])
    if written.empty:
        raise InputError(f"{folder / FILES['leaderboard']} has no rows.")
    # In a folder of the first release, a file with the name of a later table is the user's own.
    optional = ["scores"] if about and "entries" not in about else MEASURED
    names = [name for name in MEASURED if name in ALWAYS or (name in optional and (folder / FILES[name]).exists())]
    tables = {name: only(read_table(name, folder / FILES[name]), written) for name in names}
    cells = _as_recorded(given(written), about.pop("entries", []), folder)
    _require_whole(written, tables["attacks"], tables["runs"], folder)
    if "class_runs" not in tables and (written.worst_class != "").any():
        raise InputError(f"{folder / FILES['class_runs']} does not exist, and the leakage of each class rests on it.")
    results = assemble(cells, about, **tables)
    _require_same_figures(written, results.leaderboard, folder)
    return results if "histograms" in tables else replace(results, histograms=_histograms(results.scores))


def _read_about(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        about = dict(json.loads(path.read_bytes())["leakboard"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a Leakboard data package: {type(error).__name__}: {error}.") from None
    if about.pop("format", None) != FORMAT:
        raise InputError(f"{path} is not in results format {FORMAT}. Upgrade Leakboard to read it.")
    return about


def _histograms(scores: pd.DataFrame) -> pd.DataFrame:
    """For a folder of the first release, which has only the scores."""
    groups = scores[scores.pool == "clean"].groupby([*CELL_KEY, "attack"], sort=False, observed=True)
    rows = [
        dict(zip([*CELL_KEY, "attack"], key, strict=True))
        | histogram(*(own[c].to_numpy() for c in ("score", "member", "weight")))
        for key, own in groups
    ]
    return table("histograms", rows)


def _disagree(folder: Path, row: pd.Series, problem: str) -> InputError:
    return InputError(f"The files in {folder} disagree about {', '.join(row[CELL_KEY])}: {problem}.")


def _as_recorded(cells: pd.DataFrame, entries: list[dict[str, Any]], folder: Path) -> pd.DataFrame:
    """What follows from no other table is also in the data package. A spreadsheet may round it, and not change it."""
    recorded = given(table("leaderboard", entries)).set_index(CELL_KEY)
    cells = cells.set_index(CELL_KEY)
    for key in cells.index.intersection(recorded.index):
        for column, true in recorded.loc[key].items():
            if not _agrees(column, cells.at[key, column], true):
                problem = f"{column} is {cells.at[key, column]} in leaderboard.csv, and {true} in {PACKAGE}"
                raise _disagree(folder, pd.Series(key, CELL_KEY), problem)
            cells.at[key, column] = true
    cells = cells.reset_index()
    if len(wrong := cells[(cells.epsilon.isna() != cells.delta.isna()) | (cells.delta <= 0)]):
        raise _disagree(folder, wrong.iloc[0], "a guarantee needs both an epsilon and a delta above 0")
    return cells


def _agrees(column: str, written: Any, true: Any) -> bool:
    if column == "params":
        return json.loads(written) == json.loads(true)
    if isinstance(true, str):
        return set(written.lower().split()) == set(true.lower().split())
    rounded_away = column == "delta" and written == 0 and true < _ROUNDING
    return bool(rounded_away or np.isclose(written, true, 1e-2, _ROUNDING * (column != "delta"), equal_nan=True))


def _require_whole(board: pd.DataFrame, attacks: pd.DataFrame, runs: pd.DataFrame, folder: Path) -> None:
    """A row lost from one file would otherwise lower a mean or a maximum unnoticed."""
    means = runs.groupby(ATTACK_KEY).auc.agg(["mean", "size"]).reset_index()
    both = attacks.merge(means, "outer", on=ATTACK_KEY).merge(board[[*CELL_KEY, "n_models"]])
    follows = (both.auc - both["mean"]).abs() <= 2 * _ROUNDING
    if len(wrong := both[~follows | ((both["size"] != both.n_models) & (both.n_models > 0))]):
        problem = f"{wrong.attack.iloc[0]} in attacks.csv does not follow from its rows in runs.csv"
        raise _disagree(folder, wrong.iloc[0], problem)
    measured = attacks[attacks.pool == "clean"][CELL_KEY].drop_duplicates()
    bare = board.merge(measured, "left", indicator=True).query("_merge == 'left_only'")
    if len(bare := bare[~bare["flags"].str.contains("failed")]):
        raise _disagree(folder, bare.iloc[0], "attacks.csv has no rows for it")


def _require_same_figures(written: pd.DataFrame, derived: pd.DataFrame, folder: Path) -> None:
    derived = written[CELL_KEY].merge(derived)
    for key in ("test_acc", "leakage", "label_only_leakage", "tpr_at_1pct_fpr", "canary_auc", "worst_class_leakage"):
        differs = ~np.isclose(written[key], derived[key], rtol=0, atol=2 * _ROUNDING, equal_nan=True)
        if key == "worst_class_leakage":  # rounding may change which class is named, but must not lose them all
            differs = written[key].notna() & derived[key].isna()
        if differs.any():
            problem = f"{key} in leaderboard.csv does not follow from runs.csv, class_runs.csv and attacks.csv"
            raise _disagree(folder, written[differs].iloc[0], problem)
