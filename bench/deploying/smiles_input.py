"""Get the SMILES out of whatever container a loaded model is called with."""

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from bench.data.smiles_column import smiles_column
from bench.errors import InputError

_WHAT_TO_PASS = "Pass a SMILES string, a list of them, or a DataFrame with a column of them."


def smiles_in(molecules: Any) -> pd.Series:
    """Return the SMILES that a container holds, one for each of its rows.

    Args:
        molecules: One SMILES, any iterable of them, or a table. A table is a DataFrame, something with a `to_pandas`
            method, a dictionary of columns, or a list or array of rows. If it has several columns, that of the SMILES
            is found as `leakboard train` finds it.

    Returns:
        The SMILES as text, with "" where one is missing. A DataFrame or a Series keeps its index.

    Raises:
        InputError: If the container holds something other than text, or no single column holds the SMILES.
    """
    table = _as_table(molecules)
    if table.shape[1] > 1:
        return smiles_column(table.map(_decoded))
    cells = table.iloc[:, 0] if table.shape[1] else [None] * len(table)
    return pd.Series([_as_text(cell) for cell in cells], index=table.index, dtype=object)


def _as_table(molecules: Any) -> pd.DataFrame:
    """Return the container as a table with a row for each molecule."""
    if hasattr(molecules, "to_pandas"):
        molecules = molecules.to_pandas()
    if isinstance(molecules, np.ndarray) and molecules.dtype.names is None:
        molecules = molecules.tolist()
    if isinstance(molecules, str | bytes):
        molecules = [molecules]
    if not isinstance(molecules, Iterable):
        raise InputError(f"The model cannot read SMILES from a {type(molecules).__name__}. {_WHAT_TO_PASS}")

    try:
        if isinstance(molecules, pd.DataFrame | pd.Series | np.ndarray | Mapping):
            return pd.DataFrame(molecules)
        rows = list(molecules)
        if all(isinstance(row, list | tuple | np.ndarray | dict | pd.Series) for row in rows):
            return pd.DataFrame(rows).reset_index(drop=True)
        return pd.Series(rows, dtype=object).to_frame()
    except ValueError:
        raise InputError(f"The model cannot read this {type(molecules).__name__} as a table. {_WHAT_TO_PASS}") from None


def _decoded(cell: Any) -> Any:
    """Return bytes as text, and anything else as it is."""
    return cell.decode(errors="replace") if isinstance(cell, bytes) else cell


def _as_text(cell: Any) -> str:
    """Return one cell's SMILES, or "" for an empty cell or a stray number."""
    if isinstance(cell, list | tuple | np.ndarray) and np.shape(np.array(cell, dtype=object)) == (1,):
        return _as_text(cell[0])
    if isinstance(cell, str | bytes):
        return str(_decoded(cell))
    if cell is None or cell is pd.NA or isinstance(cell, Number):
        return ""
    raise InputError(f"The model was given a {type(cell).__name__} in place of a SMILES. {_WHAT_TO_PASS}")
