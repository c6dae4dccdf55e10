"""Add a model's predictions to a table of molecules."""

from pathlib import Path

import numpy as np
import pandas as pd

from bench.data.molecules import read_smiles
from bench.deploying.model import Model
from bench.deploying.model_folder import require_outside_models
from bench.errors import InputError
from bench.files import require_lockable
from bench.report.folder import Folder
from bench.spreadsheet_text import escape_frame


def predict_table(model: Model, table: Path, out: Path, smiles_column: str | None) -> list[str]:
    """Write every row of a table in order, with the model's predictions in new columns.

    Args:
        model: The loaded model.
        table: The file of molecules.
        out: The CSV file to write.
        smiles_column: The name of the column of SMILES, or None to find it.

    Returns:
        Sentences that tell the user what was written.

    Raises:
        InputError: If the table cannot be read, or `out` is the table itself, lies in a model's folder or cannot be
            a CSV file.
    """
    if out.suffix.lower() != ".csv" or (out.exists() and not out.is_file()):
        raise InputError(f"--out must name a .csv file, not {out}.")
    require_outside_models(out)
    sheet, smiles = read_smiles(table, smiles_column, keep_empty_rows=True)
    if out.exists() and out.samefile(table):
        raise InputError(f"--out is the input, {table}. Name another file.")
    require_lockable(out.parent, "the folder")

    predictions = model.predict_with_counts(smiles.tolist())
    rows = sheet.cells
    for name, output in model.card.columns.items():
        rows = _with_new_column(rows, name, predictions.values[:, output])
    content = escape_frame(rows).to_csv(index=False, lineterminator="\r\n").encode()
    notes = Folder(out.parent).write({out.name: content})

    notes.append(f"Wrote {len(rows):,} rows to {out}.")
    empty_lines = rows.index[np.isnan(predictions.values).any(axis=1)]
    if len(empty_lines):
        notes.append(f"{len(empty_lines):,} of them are left empty, for a SMILES that is missing or not valid.")
        notes.append(f"The first is on line {empty_lines[0]} of {table}.")
    if predictions.unfamiliar:
        notes.append(
            f"{predictions.unfamiliar:,} have a kind of atom or bond that the model has no column for, "
            "so trust those less."
        )
    return notes


def _with_new_column(rows: pd.DataFrame, name: str, values: np.ndarray) -> pd.DataFrame:
    """Return the table with this column last. A column that already has the name is renamed `given_NAME`."""
    free_name = name
    while free_name in rows:
        free_name = f"given_{free_name}"
    extended = rows.rename(columns={name: free_name})
    extended[name] = values
    return extended
