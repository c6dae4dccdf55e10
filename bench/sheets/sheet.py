"""A table whose rows stream past, so that only the columns that are asked for take memory."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import pandas as pd

from bench.errors import InputError, suggestion
from bench.sheets.layout import SAMPLE_ROWS, NumberedRows, UncalculatedFormula, cell_text, filled_length
from bench.sheets.names import listed, normalised_name

MOST_CHARACTERS = 2**30


class Sheet:
    """A table in a file, as `read_sheet` opens it.

    Every cell is text without the spaces around it, and "" where it is empty. The index of every column is the line.
    Any method that reads the file raises an InputError if a row is damaged or a limit is passed.

    Attributes:
        path: The file.
        names: The names of the columns, in order.
        notes: What the user should be told about how the file was read.
    """

    def __init__(
        self,
        path: Path,
        names: list[str],
        read_rows: Callable[[], NumberedRows],
        most_rows: int | None,
        notes: tuple[str, ...] = (),
    ) -> None:
        self.path = path
        self.names = names
        self.notes = notes
        self._read_rows = read_rows
        self._most_rows = most_rows
        self._loaded: dict[int, pd.Series] = {}

    def has(self, name: str) -> bool:
        """Return whether a column has this name, in any letter case."""
        return bool(self._places(name))

    def column(self, name: str) -> pd.Series:
        """Return the one column of this name, in any letter case.

        Raises:
            InputError: If no column or several have the name, or if the column holds formulas without results.
        """
        places = self._places(name)
        if not places:
            raise InputError(
                f"{self.path} has no column {name!r}.{suggestion(name, self.names)} "
                f"Its columns are: {listed(self.names)}."
            )
        if len(places) > 1:
            raise InputError(f"{self.path} has {len(places)} columns named {name!r}. Rename all but one.")
        return self.column_at(places[0])

    def column_at(self, place: int) -> pd.Series:
        """Return the column at this position, counted from 0.

        Raises:
            InputError: If the column holds formulas without results.
        """
        cells = self.columns_at([place])[0]
        for line, cell in cells.items():
            if isinstance(cell, UncalculatedFormula):
                raise InputError(
                    f"{self.path}, line {line}: {cells.name!r} is a formula whose result is not stored in the file. "
                    "Open the workbook in a spreadsheet and save it again, or write values in place of the formulas."
                )
        return cells

    def load(self, names: Iterable[str]) -> None:
        """Read the columns of these names in one pass over the file, where `column` would take one pass each."""
        self.columns_at([place for name in names for place in self._places(name)])

    def columns_at(self, places: Sequence[int]) -> list[pd.Series]:
        """Return the columns at these positions. A formula without a result is there as an `UncalculatedFormula`."""
        new_places = sorted(set(places) - set(self._loaded))
        if new_places:
            frame = self._frame(self._read_rows(), new_places)
            for position, place in enumerate(new_places):
                self._loaded[place] = frame.iloc[:, position]
        return [self._loaded[place] for place in places]

    @property
    def lines(self) -> pd.Index:
        """The line of each row."""
        any_place = next(iter(self._loaded), 0)
        return self.columns_at([any_place])[0].index

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Every column, whatever memory that takes."""
        return self._frame(self._read_rows(), range(len(self.names)))

    @cached_property
    def sample(self) -> pd.DataFrame:
        """The first rows of every column."""
        return self._frame(islice(self._read_rows(), SAMPLE_ROWS), range(len(self.names)))

    def _places(self, name: str) -> list[int]:
        """Return the positions of the columns with exactly this name, or else with another spelling of it."""
        exact = [place for place, own in enumerate(self.names) if own == name]
        return exact or [place for place, own in enumerate(self.names) if normalised_name(own) == normalised_name(name)]

    def _frame(self, rows: NumberedRows, places: Sequence[int]) -> pd.DataFrame:
        """Collect the columns at `places`, and stop as soon as a limit is passed."""
        cells_by_line = {}
        characters = 0
        width = len(self.names)
        for line, row in rows:
            if any(map(cell_text, row[width:])):
                raise InputError(
                    f"{self.path}, line {line}: {filled_length(row)} cells, where the header names {width}. "
                    "Name every column, and put quotes around a cell that holds the separator."
                )
            cells = [cell_text(row[place]) if place < len(row) else "" for place in places]
            cells_by_line[line] = cells
            characters += sum(map(len, cells))
            if self._most_rows is not None and len(cells_by_line) > self._most_rows:
                raise InputError(f"Rows in {self.path}: there are more than the limit of {self._most_rows:,}.")
            if characters > MOST_CHARACTERS:
                raise InputError(f"Characters in {self.path}: there are more than the limit of {MOST_CHARACTERS:,}.")
        names = [self.names[place] for place in places]
        return pd.DataFrame(list(cells_by_line.values()), list(cells_by_line), names, dtype=object)
