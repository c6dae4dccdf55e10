"""Read one table of an output folder, also after a spreadsheet has saved it again."""

import json
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.results.columns import ATTACK_KEY, CELL_KEY, TABLES, Column
from bench.results.tables import table
from bench.sheets import read_sheet
from bench.spreadsheet_text import unescape_cell

_TRUE, _FALSE = "true 1 yes y wahr vrai verdadero", "false 0 no n falsch faux falso"
TRUTH = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_EMPTY = ("", "na", "n/a", "nan", "null", "#n/a")
_KEYS = {
    "leaderboard": CELL_KEY,
    "attacks": ATTACK_KEY,
    "runs": [*ATTACK_KEY, "round", "quarter"],
    "class_runs": [*CELL_KEY, "class", "attack", "round", "quarter"],
}


def read_table(name: str, path: Path, needed: Collection[str], only: Collection[str] = ()) -> pd.DataFrame:
    """A column that is not `needed` may be missing, and is then empty. So is any but those of `only`, if given."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the output folder of a run.")
    sheet = read_sheet(path, expected=TABLES[name])
    fields = {key: sheet.column(key) for key in only or TABLES[name] if key in needed or sheet.has(key)}
    entries = (fields["model"] != "") | (fields["defense"] != "")  # and not a row of totals or remarks
    fields = {key: text[entries].astype(str) for key, text in fields.items()}
    written = "".join(text.str.cat() for key, text in fields.items() if TABLES[name][key].type in ("rate", "number"))
    mark = max(".,", key=written.count)
    frame = table(name, {key: _parse(path, key, TABLES[name][key], text, mark) for key, text in fields.items()})
    if name in _KEYS and (twice := frame.duplicated(_KEYS[name])).any():
        raise InputError(f"{path}, row {fields['model'].index[twice.argmax()]}: this row is there twice.")
    return frame


def _parse(path: Path, key: str, column: Column, text: pd.Series, mark: str) -> pd.Series:
    if column.type == "string":
        values, expected = text.map(unescape_cell), "JSON"
        good = text.map(_is_json_object) if key == "params" else text.notna()
    elif column.type == "boolean":
        values, expected = text.str.lower().map(TRUTH), "TRUE or FALSE"
        good = values.notna()
    else:
        values = numbers(text, mark, column.type == "integer")
        good = values.between(0, 1) if column.type == "rate" else values.abs() < np.inf
        if column.type == "integer":
            good &= values % 1 == 0
        good |= text.str.lower().isin(_EMPTY)
        kind = {"rate": "a fraction from 0 to 1", "integer": "a whole number"}.get(column.type, "a plain number")
        expected = f"{kind} in a file whose decimal mark is {mark!r}"
    if not good.all():
        row = good.idxmin()
        raise InputError(f"{path}, row {row}: {key} is {text[row]!r}, which is not {expected}.")
    return values


def numbers(text: pd.Series, mark: str, whole: bool) -> pd.Series:
    """NaN where a cell is no number."""
    text = (
        text.str.replace("\u2212", "-")
        .str.replace("[\\s\u00a0\u202f']", "", regex=True)
        .str.replace("^\\((.*)\\)$", r"-\1", regex=True)
    )
    # The other mark may group thousands, but an epsilon of 1,000 among decimal points could also be a slip for 1.
    other = "," if mark == "." else "."
    grouped = text.str.fullmatch(rf"-?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)" + "?" * whole)
    text = text.mask(grouped, text.str.replace(other, "")).str.replace(other, "?").str.replace(",", ".")
    bare = text.str.removesuffix("%")
    values = bare.where(pd.to_numeric(bare, errors="coerce").notna()).astype(float)  # exact, which to_numeric is not
    return values.where(bare == text, values / 100)


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False
