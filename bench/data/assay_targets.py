"""Keep a molecule's values on different targets apart.

Here a *target* is what a molecule was tested on, such as a protein. An export from ChEMBL or BindingDB can hold many.
A molecule's potencies on two of them are no replicates, and their median would mean nothing.
"""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.column_kinds import NO_WORDS, YES_WORDS, is_mostly_numbers, name_in_words, results_in
from bench.errors import InputError
from bench.sheets import Sheet, is_missing
from bench.sheets.missing import plain_text

_TARGET_COLUMN = re.compile(
    r"target ?(chembl ?id|id|(pref |preferred )?name( .*)?|accession|organism|tax id|gene( ?id| name| symbol)?)?"
    r"|tid|(target )?uniprot( id| accession)?|gene symbol"
)


class AssayTargets(NamedTuple):
    """What a table says about the target of each of its rows.

    Attributes:
        path: The table, for messages.
        columns: The columns that name targets, as text. The index is the line.
    """

    path: Path
    columns: list[pd.Series]

    def take(self, positions: np.ndarray) -> "AssayTargets":
        """Return the targets of the rows at these positions."""
        return self._replace(columns=[cells.iloc[positions] for cells in self.columns])

    def require_one_for_each_molecule(self, molecule: np.ndarray, is_measured: np.ndarray) -> None:
        """Check that all values that would be combined into one label are from the same target.

        Args:
            molecule: [rows], a number that the rows of one molecule share.
            is_measured: [rows, tasks], whether each row has a value for each task.

        Raises:
            InputError: If two rows of a molecule have values for the same task, and name different targets.
        """
        for cells in self.columns:
            target = cells.map(plain_text)
            is_named = ~target.map(is_missing).to_numpy(bool)
            for has_value in is_measured.T:
                rows = pd.DataFrame({"molecule": molecule, "target": target})[has_value & is_named]
                pairs = rows.drop_duplicates()
                shared = pairs[pairs.duplicated("molecule", keep=False)]
                if shared.empty:
                    continue
                first, second = shared.index[shared.molecule == shared.molecule.iloc[0]][:2]
                raise InputError(
                    f"{self.path}: lines {first} and {second} are the same molecule, but the column {cells.name!r} "
                    f"gives them the targets {cells[first]!r} and {cells[second]!r}. Values on different targets are "
                    "not replicates. Keep the rows of one target, or give each target a label column of its own."
                )


def find_assay_targets(sheet: Sheet, labels: Collection[str]) -> AssayTargets | None:
    """Find the columns that say which target each row was measured on.

    Args:
        sheet: The table.
        labels: The names of its columns of labels, which are passed over.

    Returns:
        The columns, or None if the table has none.
    """
    places = []
    for place, name in enumerate(sheet.names):
        if name not in labels and _TARGET_COLUMN.fullmatch(name_in_words(name)):
            places.append(place)
    columns = [cells for cells in sheet.columns_at(places) if not _is_another_label(cells)]
    return AssayTargets(sheet.path, columns) if columns else None


def _is_another_label(cells: pd.Series) -> bool:
    """Return whether a column is called "target" as in machine learning, and holds numbers or yes and no."""
    if name_in_words(cells.name) != "target":
        return False
    return is_mostly_numbers(cells) or set(results_in(cells)) <= NO_WORDS | YES_WORDS
