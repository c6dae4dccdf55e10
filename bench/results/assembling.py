"""Work out the tables that follow from the measured ones. Runs, merges and folders read back all come through here."""

from typing import Any

import pandas as pd

from bench.results.columns import CELL_KEY, TABLES
from bench.results.leakage import classes
from bench.results.methods import methods
from bench.results.ranking import leaderboard
from bench.results.tables import Results, table

DERIVED = ("leaderboard", "classes", "methods")
MEASURED = tuple(name for name in TABLES if name not in DERIVED)


def assemble(cells: pd.DataFrame, about: dict[str, Any], **measured: pd.DataFrame) -> Results:
    """`cells` has the leaderboard's columns that are `given`. A MEASURED table that is not named is empty."""
    tables = {name: measured[name] if name in measured else table(name, []) for name in MEASURED}
    whole = cells[~cells["flags"].str.contains("failed")][CELL_KEY]
    by_class = classes(tables["class_runs"].merge(whole), tables["attacks"])
    board = leaderboard(cells, tables["runs"], tables["attacks"], by_class)
    by_method = methods(board, tables["runs"], by_class)
    return Results(leaderboard=board, classes=by_class, methods=by_method, about=about, **tables)


def only(frame: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """The rows of these entries."""
    wanted = pd.MultiIndex.from_frame(frame[CELL_KEY]).isin(list(cells[CELL_KEY].itertuples(index=False, name=None)))
    return frame[wanted].reset_index(drop=True)


def keeping(results: Results, cells: pd.DataFrame) -> Results:
    """With only the entries of `cells`, rows of its leaderboard."""
    return assemble(cells, results.about, **{name: only(getattr(results, name), cells) for name in MEASURED})
