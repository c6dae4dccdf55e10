"""Read one table of an output folder, also after a spreadsheet has saved it again in its own way."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.results.columns import ATTACK_KEY, CELL_KEY, TABLES, Column
from bench.results.tables import table
from bench.sheets import is_missing, read_sheet
from bench.spreadsheet_text import unescape_cell

_TRUE_WORDS = ("true", "1", "yes", "y", "wahr", "vrai", "verdadero")
_FALSE_WORDS = ("false", "0", "no", "n", "falsch", "faux", "falso")
TRUTH = dict.fromkeys(_TRUE_WORDS, True) | dict.fromkeys(_FALSE_WORDS, False)
"""The truth value of each word that spreadsheets write for one, in lower case."""

_UNIQUE_KEYS = {
    "leaderboard": CELL_KEY,
    "attacks": ATTACK_KEY,
    "runs": [*ATTACK_KEY, "round", "quarter"],
    "class_runs": [*CELL_KEY, "class", "attack", "round", "quarter"],
}
_KINDS_OF_NUMBER = {"rate": "a fraction from 0 to 1", "integer": "a whole number"}


def read_table(name: str, path: Path, needed: Collection[str]) -> pd.DataFrame:
    """Read one of a board's tables from its file.

    Args:
        name: A key of `TABLES`.
        path: The file.
        needed: The columns that it must have. Any other may be missing, and is then empty.

    Returns:
        The table, with its declared columns and types.

    Raises:
        InputError: If the file or a needed column is missing, a cell is not of its type, or a row is there twice.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the output folder of a run.")
    columns = TABLES[name]
    sheet = read_sheet(path, expected=columns)
    texts = {key: sheet.column(key) for key in columns if key in needed or sheet.has(key)}
    names_an_entry = (texts["model"] != "") | (texts["defense"] != "")  # A row of totals or remarks does not.
    texts = {key: cells[names_an_entry].astype(str) for key, cells in texts.items()}

    mark = _decimal_mark(texts, columns)
    frame = table(name, {key: _parse(path, key, columns[key], cells, mark) for key, cells in texts.items()})
    if name in _UNIQUE_KEYS:
        repeated = frame.duplicated(_UNIQUE_KEYS[name])
        if repeated.any():
            raise InputError(f"{path}, row {texts['model'].index[repeated.argmax()]}: this row is there twice.")
    return frame


def numbers(text: pd.Series, mark: str, whole: bool) -> pd.Series:
    """Read numbers as spreadsheets write them: in groups of thousands, as percentages, or negative in brackets.

    Args:
        text: The cells.
        mark: The decimal mark of their file, "." or ",".
        whole: Whether the column holds whole numbers, so that 1,000 can only be a thousand.

    Returns:
        The numbers, with NaN where a cell is no number or could be either of two.
    """
    text = text.str.replace("\u2212", "-")
    text = text.str.replace("[\\s\u00a0\u202f']", "", regex=True)
    text = text.str.replace("^\\((.*)\\)$", r"-\1", regex=True)

    # The other mark may group thousands, but an epsilon of 1,000 among decimal points could also be a slip for 1.
    other_mark = "," if mark == "." else "."
    decimals = rf"(\{mark}\d*)?" if whole else rf"(\{mark}\d*)"
    grouped = text.str.fullmatch(rf"-?[1-9]\d{{0,2}}(\{other_mark}\d{{3}})+{decimals}")
    text = text.mask(grouped, text.str.replace(other_mark, ""))
    text = text.str.replace(other_mark, "?")  # Anywhere else, it makes the cell no number.
    text = text.str.replace(",", ".")

    without_percent = text.str.removesuffix("%")
    is_number = pd.to_numeric(without_percent, errors="coerce").notna()
    values = without_percent.where(is_number).astype(float)  # This conversion is exact, and `to_numeric` is not.
    return values.where(without_percent == text, values / 100)


def _decimal_mark(texts: Mapping[str, pd.Series], columns: Mapping[str, Column]) -> str:
    """Return the mark that the file's fractional numbers have most often."""
    written = "".join(cells.str.cat() for key, cells in texts.items() if columns[key].type in ("rate", "number"))
    return "," if written.count(",") > written.count(".") else "."


def _parse(path: Path, key: str, column: Column, text: pd.Series, mark: str) -> pd.Series:
    if column.type == "string":
        values = text.map(unescape_cell)
        valid = text.map(_is_json_object) if key == "params" else text.notna()
        expected = "JSON"
    elif column.type == "boolean":
        values = text.str.lower().map(TRUTH)
        valid = values.notna()
        expected = "TRUE or FALSE"
    elif column.type == "verdict":
        values = text.str.lower().map(TRUTH)
        valid = values.notna() | (text == "")
        expected = "TRUE, FALSE or empty"
    else:
        values = numbers(text, mark, column.type == "integer")
        missing_words = [cell for cell in text[values.isna()].unique() if is_missing(cell)]
        valid = _in_range(values, column) | text.isin(missing_words)
        expected = f"{_KINDS_OF_NUMBER.get(column.type, 'a plain number')} in a file whose decimal mark is {mark!r}"
    if not valid.all():
        row = valid.idxmin()
        raise InputError(f"{path}, row {row}: {key} is {text[row]!r}, which is not {expected}.")
    return values


def _in_range(values: pd.Series, column: Column) -> pd.Series:
    if column.type == "rate":
        return values.between(0, 1)
    finite = values.abs() < np.inf
    if column.type == "integer":
        return finite & (values % 1 == 0)
    return finite


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False
