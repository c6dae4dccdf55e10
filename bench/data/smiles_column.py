"""Find the column of SMILES in a table."""

from collections.abc import Iterable

import pandas as pd

from bench.data.chemistry import Parser, parsing
from bench.errors import InputError
from bench.sheets import Sheet, listed, normalised_name
from bench.sheets.smiles_text import looks_like_smiles_column

_SAMPLE_ROWS = 200


def smiles_column(table: Sheet | pd.DataFrame) -> pd.Series:
    """Return the column that `find_smiles_column` finds, for a table that must have one.

    Raises:
        InputError: If no column or several could be meant.
    """
    column = find_smiles_column(table)
    if column is not None:
        return column
    names = table.names if isinstance(table, Sheet) else [str(name) for name in table.columns]
    raise _refusal(table, f"no column of mostly valid SMILES among {listed(names)}")


def find_smiles_column(table: Sheet | pd.DataFrame) -> pd.Series | None:
    """Return the one column that holds mostly valid SMILES. Of several, the one named "smiles" is taken.

    Args:
        table: A table from `read_sheet`, or a DataFrame.

    Returns:
        The column with its name and the table's index, or None if the table has no SMILES. Its cells are text, and
        "" where they are empty.

    Raises:
        InputError: If several columns could be meant.
    """
    sample = table.sample if isinstance(table, Sheet) else table.head(_SAMPLE_ROWS)
    names = [str(name) for name in sample.columns]
    with parsing() as parser:
        valid = [place for place in range(len(names)) if holds_smiles(_as_text(sample.iloc[:, place]), parser)]
    named = [place for place, name in enumerate(names) if normalised_name(name) == "smiles"]
    valid_and_named = [place for place in valid if place in named]
    places = valid_and_named or valid or named

    if not places:
        return None
    if len(places) > 1:
        raise _refusal(table, f"several columns of SMILES: {listed([names[place] for place in places])}")
    if isinstance(table, Sheet):
        return table.column_at(places[0])
    return _as_text(table.iloc[:, places[0]])


def holds_smiles(cells: Iterable[str], parser: Parser) -> bool:
    """Return whether RDKit can read most of the different cells as SMILES."""
    return looks_like_smiles_column(cells, lambda text: parser.parse_unchecked(text) is not None)


def _as_text(cells: pd.Series) -> pd.Series:
    """Return the cells as a `Sheet` holds them: text without spaces around it, and "" where there is no value."""
    texts = ["" if missing else str(cell).strip() for cell, missing in zip(cells, cells.isna(), strict=True)]
    return pd.Series(texts, index=cells.index, name=cells.name, dtype=object)


def _refusal(table: Sheet | pd.DataFrame, problem: str) -> InputError:
    """Return the error for a table whose column of SMILES the user has to name."""
    if isinstance(table, Sheet):
        return InputError(f"{table.path} has {problem}. Name the column with --smiles.")
    return InputError(f"The DataFrame has {problem}. Pass the column of SMILES alone.")
