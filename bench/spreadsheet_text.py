"""Keep text as text in CSV files that may be opened in a spreadsheet.

A spreadsheet evaluates a cell such as `=1+1` as a formula. Such a cell is written with an apostrophe in front, which
spreadsheets take to mean "this is text", and the apostrophe is taken off again when Leakboard reads the file.
"""

import re
from typing import Any

import pandas as pd

# Apostrophes that the text already starts with are skipped, so that `'=1` and `=1` stay different once escaped.
_FORMULA_START = re.compile(r"'*(?:[=+@\t\r]|-(?!\d+$))")
_NEGATIVE_NUMBER = re.compile(r"-[\d.,]+([eE][-+]?\d+)?")


def escape_cell(cell: Any) -> Any:
    """Put an apostrophe in front of text that a spreadsheet would evaluate.

    Args:
        cell: Any value of a table.

    Returns:
        The escaped text. Other text, negative numbers written as text, and values that are no text are unchanged.
    """
    if isinstance(cell, str) and _FORMULA_START.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def unescape_cell(cell: Any) -> Any:
    """Undo `escape_cell`.

    Args:
        cell: Any value of a table that Leakboard wrote.

    Returns:
        The value as it was before it was escaped.
    """
    if isinstance(cell, str) and cell.startswith("'") and _FORMULA_START.match(cell):
        return cell[1:]
    return cell


def escape_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Escape every cell and every header of a table.

    Args:
        frame: The table, which is not changed. Its headers need not be unique.

    Returns:
        A table of the same shape. Columns with nothing to escape keep their types.
    """
    escaped = frame.rename(columns=escape_cell)
    for position, (_, column) in enumerate(frame.items()):
        if pd.api.types.is_numeric_dtype(column):
            continue
        # A table of scores has millions of rows and few distinct names, so the distinct values are checked first.
        if any(escape_cell(value) is not value for value in column.unique()):
            escaped.isetitem(position, column.astype(object).map(escape_cell))
    return escaped
