"""Find the labels and the predictions among the columns of a table, and read the predictions."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data import limits
from bench.data.label_types import NUMBERS, LabelType
from bench.data.labels import Labels, read_numbers
from bench.errors import InputError
from bench.results.parsing import numbers
from bench.sheets import Sheet, is_missing, listed, normalised_name
from bench.sheets.layout import NumberedRows
from bench.spreadsheet_text import unescape_cell

_PREDICTION = re.compile(r"(p|prediction)(\.\d+| .+)?")
"""Folded names. pandas numbers a repeated header, as in `p.1`."""


class TablePredictions(NamedTuple):
    """A table's predictions."""

    values: np.ndarray
    """[rows, outputs], with NaN where there is none. Two classes may have one output, that of the second."""
    columns: list[str]
    """The names of the columns that they are from."""
    further_classes: tuple[str, ...] = ()
    """The classes that have a column and no row."""


def unescaped(sheet: Sheet) -> Sheet:
    """Return the table without the apostrophes that `leakboard predict` puts before cells such as a lone dash."""

    def read_rows() -> NumberedRows:
        for line, row in sheet._read_rows():
            yield line, [unescape_cell(cell) for cell in row]

    names = [unescape_cell(name) for name in sheet.names]
    return Sheet(sheet.path, names, read_rows, limits.TABLE_ROWS, sheet.notes)


def label_names(sheet: Sheet, named: Sequence[str], others: Collection[str]) -> list[str]:
    """Return the names of the columns of labels.

    Args:
        sheet: The table.
        named: The names that the user gave. Without any, the label is the column `label`, or those that the columns of
            predictions are named after, or else the only column that is left.
        others: The columns that are known to hold something else.

    Raises:
        InputError: If the user has to name the label.
    """
    if named:
        # `predict` renames a column of the input that has the name of one of its own.
        renamed = [
            name for name in named if _PREDICTION.fullmatch(normalised_name(name)) and sheet.has(f"given_{name}")
        ]
        return [f"given_{name}" if name in renamed else name for name in named]
    if sheet.has("label"):
        return ["label"]
    names = [name for name in sheet.names if name and name not in others]
    tasks = [name for name in names if sheet.has(f"p_{name}") or sheet.has(f"prediction_{name}")]
    tasks += [f"log10({name})" for name in names if sheet.has(f"prediction_log10({name})")]
    remaining = [name for name in names if not _PREDICTION.fullmatch(normalised_name(name))]
    if tasks or len(remaining) == 1:
        return tasks or remaining
    raise InputError(
        f"{sheet.path} has no column 'label'. Name the labels with --label. Its columns are: {listed(sheet.names)}."
    )


class PredictionColumns:
    """The columns of a table that may hold predictions: `p` and `prediction`, alone or followed by a name."""

    def __init__(self, sheet: Sheet, others: Collection[str]) -> None:
        """Find them, among all but the `others`, which are known to hold something else."""
        self._sheet = sheet
        self._places: dict[tuple[str, str], list[int]] = {}
        for place, name in enumerate(sheet.names):
            # pandas saves a repeated header with a number after it, as in `p.1`.
            unnumbered = re.sub(r"\.[1-9]$", "", name)
            prefix, _, subject = normalised_name(unnumbered if unnumbered in sheet.names else name).partition(" ")
            if prefix in ("p", "prediction") and name not in others:
                self._places.setdefault((prefix, _spelt(subject)), []).append(place)
        sheet.columns_at([place for places in self._places.values() for place in places])  # One pass reads them all.

    @property
    def classes(self) -> dict[str, str]:
        """What follows `p_` in each column that has it, by its plain spelling."""
        return {
            subject: self._sheet.names[places[0]][2:]
            for (prefix, subject), places in self._places.items()
            if prefix == "p" and subject
        }

    def are_numbers(self, labels: Sequence[pd.Series]) -> bool:
        """Return whether the columns show that labels such as 1 to 5 were predicted as numbers, not as classes."""
        has_numbers = bool(self._find("prediction", "", *(str(cells.name) for cells in labels)))
        has_many = any(cells[~cells.map(is_missing)].nunique() > 2 for cells in labels)
        return has_numbers and has_many and not self.classes and not self._find("p", "")

    def read(self, labels: Labels, label: str) -> TablePredictions:
        """Return the predictions for these labels.

        Args:
            labels: The table's labels.
            label: The name of their column, if there is only one.

        Raises:
            InputError: If a column is missing, holds something else, or has a rival that holds other values.
        """
        if labels.tasks:
            return self._of_tasks(labels.tasks.label_type, labels.tasks.names)
        has_all = all(self._find("p", name) for name in labels.names)
        if len(labels.names) == 2:
            second = self._find("p", "", label, labels.names[1])
            first = self._find("p", labels.names[0])
            if not has_all and (second or first):
                return self._of_two_classes(labels, second, first)
        if not has_all:
            raise self._lacking(labels)

        each = [self._find("p", name) for name in labels.names]
        if len(each) == 2:
            each[1] = self._find("p", labels.names[1], "", label)
        values = np.column_stack([self._agreed(places) for places in each])
        columns = self._names([place for places in each for place in places])
        # A class that no row has may still have a column. So may something else, such as p_value.
        further = []
        total = 100 if np.nanmax(values, initial=0) > 1.5 else 1
        if (values.sum(axis=1) < 0.98 * total).any() and not (values < 0).any():
            wanted = {_spelt(name) for name in (*labels.names, label)}
            further = [name for subject, name in sorted(self.classes.items()) if subject not in wanted]
        for name in further:
            values = np.column_stack([values, self._agreed(self._find("p", name))])
            columns += self._names(self._find("p", name))
        return TablePredictions(values, columns, tuple(further))

    def _of_tasks(self, label_type: LabelType, names: Sequence[str]) -> TablePredictions:
        """Return a column for each task. The lone task of numbers may have the plain `prediction`."""
        prefix = "prediction" if label_type is NUMBERS else "p"
        each = [self._find(prefix, name) for name in names]
        if len(names) == 1:
            each[0] = self._find(prefix, "", names[0])
        for name, places in zip(names, each, strict=True):
            if not places:
                wanted = prefix if len(names) == 1 else f"{prefix}_{name}"
                raise InputError(
                    f"{self._sheet.path} has no column {wanted!r}. Its columns are: {listed(self._sheet.names)}."
                )
        values = np.column_stack([self._agreed(places, measurements=label_type is NUMBERS) for places in each])
        return TablePredictions(values, self._names([place for places in each for place in places]))

    def _of_two_classes(self, labels: Labels, second: list[int], first: list[int]) -> TablePredictions:
        """Return the one output of two classes, from the columns of the second class or else of the first."""
        if second and first:
            values = np.column_stack([self._agreed(first), self._agreed(second)])
            if not np.allclose(np.nan_to_num(values.sum(axis=1), nan=1), 1, atol=1e-3):
                raise self._rivals([*second, *first])
            return TablePredictions(values, self._names([*first, *second]))
        values = self._agreed(second or first)
        if first:
            other = -values if np.nanmin(values, initial=0) < 0 else (100 if (values > 1.5).any() else 1) - values
            return TablePredictions(np.column_stack([values, other]), self._names(first))
        return TablePredictions(values[:, None], self._names(second))

    def _find(self, prefix: str, *subjects: str) -> list[int]:
        """Return the positions of the columns with this prefix and any of these names after it."""
        places = [place for subject in subjects for place in self._places.get((prefix, _spelt(subject)), [])]
        return list(dict.fromkeys(places))

    def _names(self, places: Sequence[int]) -> list[str]:
        return [self._sheet.names[place] for place in places]

    def _agreed(self, places: Sequence[int], *, measurements: bool = False) -> np.ndarray:
        """Return the values [rows] of these columns, which must all hold the same."""
        columns = self._sheet.columns_at(places)
        if measurements:
            each = [read_numbers(cells, f"{self._sheet.path}: {cells.name}")[0] for cells in columns]
        else:
            each = [self._probabilities(cells) for cells in columns]
        if not all(np.allclose(values, each[0], rtol=1e-6, atol=0, equal_nan=True) for values in each):
            raise self._rivals(places)
        return each[0]

    def _probabilities(self, cells: pd.Series) -> np.ndarray:
        cells = cells.astype(str)
        values = numbers(cells.str.replace(",", "."), ".", whole=False)  # Below 1,000 neither mark groups digits.
        unreadable = cells[values.isna()]
        unreadable = unreadable[~unreadable.map(is_missing).astype(bool)]
        if len(unreadable):
            raise InputError(
                f"{self._sheet.path}, line {unreadable.index[0]}: {cells.name} is {unreadable.iloc[0]!r}, which is not "
                "a probability. Where the model gave no answer, leave the cell empty."
            )
        return values.to_numpy()

    def _rivals(self, places: Sequence[int]) -> InputError:
        return InputError(
            f"{self._sheet.path} has two sets of predictions that differ, in {listed(self._names(places))}. "
            "Remove or rename those that are not from the model to assess."
        )

    def _lacking(self, labels: Labels) -> InputError:
        wanted = listed([f"p_{name}" for name in labels.names])
        if len(labels.names) == 2:
            wanted += ", or the one column 'p'"
        message = f"{self._sheet.path} needs the columns {wanted}. Its columns are: {listed(self._sheet.names)}."
        counts = np.bincount(labels.y[labels.y >= 0], minlength=len(labels.names))
        if (counts == 1).any():
            lone = (counts == 1).argmax()
            message += (
                f" Only line {self._sheet.lines[(labels.y == lone).argmax()]} has the label {labels.names[lone]!r}."
            )
        if self._find("prediction", ""):
            message += " If the labels were predicted as numbers, say --utility r2."
        return InputError(message)


def _spelt(name: str) -> str:
    """Return what the spellings of a class share, such as 1 and 1.0."""
    return re.sub(r"^([-+]?\d+)[.,]0*$", r"\1", normalised_name(name))
