"""Read an output folder back, also after a spreadsheet has saved its files again."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.results.columns import ATTACK_KEY, CELL_KEY, TABLES, Column
from bench.results.ranking import leaderboard
from bench.results.tables import FILES, FORMAT, FORMULA_START, Results, table

_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_KEYS = {"leaderboard": CELL_KEY, "attacks": ATTACK_KEY, "runs": [*ATTACK_KEY, "round", "quarter"]}
_ROUNDING = 6e-4  # a spreadsheet may keep only three decimals


def read_results(folder: Path) -> Results:
    """scores.csv.gz and datapackage.json may be missing. An entry deleted from leaderboard.csv is left out."""
    about = _read_about(folder / "datapackage.json")
    tables = {
        name: _read_table(name, folder / file) if name != "scores" or (folder / file).exists() else table(name, [])
        for name, file in FILES.items()
    }
    cells = tables["leaderboard"][CELL_KEY]
    if cells.empty:
        raise InputError(f"{folder / FILES['leaderboard']} has no rows.")
    results = Results(**{name: frame.merge(cells) for name, frame in tables.items()}, about=about)
    _require_consistent(results, folder)
    return results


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


def _read_table(name: str, path: Path) -> pd.DataFrame:
    options: dict[str, Any] = {"dtype": str, "keep_default_na": False, "encoding": "utf-8-sig", "header": None}
    try:
        header = pd.read_csv(path, sep="\0", nrows=1, quoting=3, **options).iloc[0, 0]
        text = pd.read_csv(path, sep=max(",;\t|", key=header.count), skipinitialspace=True, **options)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Give the output folder of a run.") from None
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path} as CSV in UTF-8, with its header first: {str(error).strip()}.") from None
    text = text.fillna("").apply(lambda column: column.str.strip())
    text = text[(text != "").any(axis=1)]
    header = [] if text.empty else text.iloc[0].str.lower().tolist()
    if wrong := [key for key in TABLES[name] if header.count(key) != 1]:
        raise InputError(f"{path} must have the column {wrong[0]} once, named in its first row.")
    fields = {key: text.iloc[1:, header.index(key)] for key in TABLES[name]}
    numeric = [key for key, column in TABLES[name].items() if column.type in ("rate", "number")]
    numbers = "".join(fields[key].str.cat() for key in numeric)
    mark = max(".,", key=numbers.count)
    columns = {key: _parse(path, key, column, fields[key], mark) for key, column in TABLES[name].items()}
    frame = table(name, columns)
    if name in _KEYS and (twice := frame.duplicated(_KEYS[name])).any():
        raise InputError(f"{path}, row {text.index[1 + twice.argmax()] + 1}: this row is there twice.")
    return frame


def _parse(path: Path, key: str, column: Column, text: pd.Series, mark: str) -> pd.Series:
    if column.type == "string":
        values, expected = text.str.replace(f"^'({FORMULA_START})", r"\1", regex=True), "JSON"
        good = text.map(_is_json_object) if key == "params" else text.notna()
    elif column.type == "boolean":
        values, expected = text.str.lower().map(_TRUTH), "TRUE or FALSE"
        good = values.notna()
    else:
        # The mark that is not the file's decimal mark may group thousands: an epsilon of 1,000 must not read as 1.
        numeric = text.str.replace("," if mark == "." else ".", "?").str.replace(",", ".")
        good = pd.to_numeric(numeric, errors="coerce").abs() < np.inf
        values = numeric.where(good).astype(float)  # exact, which to_numeric is not
        expected = {"rate": "a fraction from 0 to 1", "integer": "a whole number"}.get(column.type, "a plain number")
        if column.type == "rate":
            good &= values.between(0, 1)
        elif column.type == "integer":
            good &= values % 1 == 0
        good, expected = good | (text == ""), f"{expected} in a file whose decimal mark is {mark!r}"
    if not good.all():
        row = good.idxmin()
        raise InputError(f"{path}, row {row + 1}: {key} is {text[row]!r}, which is not {expected}.")
    return values


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _require_consistent(results: Results, folder: Path) -> None:
    """A row lost from one file would otherwise lower a mean or a maximum unnoticed."""

    def refuse(row: pd.Series, problem: str) -> InputError:
        return InputError(f"The files in {folder} disagree about {', '.join(row[CELL_KEY])}: {problem}.")

    means = results.runs.groupby(ATTACK_KEY).auc.agg(["mean", "size"]).reset_index()
    both = results.attacks.merge(means, "outer", on=ATTACK_KEY).merge(results.leaderboard[[*CELL_KEY, "n_models"]])
    wrong = both[
        ~((both.auc - both["mean"]).abs() <= 2 * _ROUNDING) | ((both["size"] != both.n_models) & (both.n_models > 0))
    ]
    if len(wrong):
        raise refuse(wrong.iloc[0], f"{wrong.attack.iloc[0]} in attacks.csv does not follow from its rows in runs.csv")
    board = results.leaderboard
    measured = results.attacks[results.attacks.pool == "clean"][CELL_KEY].drop_duplicates()
    bare = board.merge(measured, "left", indicator=True).query("_merge == 'left_only'")
    if len(bare := bare[~bare["flags"].str.contains("failed")]):
        raise refuse(bare.iloc[0], "attacks.csv has no rows for it")
    again = board[CELL_KEY].merge(leaderboard(board, results.runs, results.attacks))
    for key in ("test_acc", "leakage", "label_only_leakage", "tpr_at_1pct_fpr", "canary_auc"):
        differs = ~np.isclose(board[key], again[key], rtol=0, atol=2 * _ROUNDING, equal_nan=True)
        if differs.any():
            raise refuse(
                board[differs].iloc[0], f"{key} in leaderboard.csv does not follow from runs.csv and attacks.csv"
            )
