"""One text file of a TU dataset as a table of numbers, with errors that name the line."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from bench.data import limits
from bench.errors import InputError
from bench.sheets.unpacking import LONGEST_LINE

_BLANK = " \t\r\n,;"


@dataclass(frozen=True)
class TableFile:
    """A file of numbers in a folder or a zip. Its rows are counted from 0, without the blank lines."""

    path: Path | zipfile.Path

    @property
    def name(self) -> str:
        """The name of the file, for messages."""
        return self.path.name

    def numbers(self, most_rows: int | None = None) -> np.ndarray:
        """Read the table. The first line decides between commas, semicolons and white space.

        Args:
            most_rows: The most rows that the file may have. The default is the limit on nodes.

        Returns:
            [rows, columns] of float64.

        Raises:
            InputError: If the file is too large, or is not a table of finite numbers.
        """
        _, first_row = next(self._rows(), (0, ""))
        if not first_row:
            return np.empty((0, 0))
        separator = next((mark for mark in ";," if mark in first_row), None)
        columns = len(first_row.split(separator))
        self._check_size(columns, limits.NODES if most_rows is None else most_rows)
        try:
            table = np.loadtxt((text for _, text in self._rows()), delimiter=separator, comments=None, ndmin=2)
        except ValueError:
            raise self._first_fault(separator, columns) from None
        self.require(np.abs(table) <= np.finfo(np.float32).max, "NaN, infinite or too large for float32")
        return table

    def integers(
        self, columns: int | None, problem: str = "expected whole numbers", most_rows: int | None = None
    ) -> np.ndarray:
        """Read a table of whole numbers.

        Args:
            columns: How many numbers each row must have, or None for any.
            problem: What the error says about a fraction.
            most_rows: As for `numbers`.

        Returns:
            [rows, columns] of int64.

        Raises:
            InputError: As `numbers` does, and for a fraction or another number of columns.
        """
        table = self.numbers(most_rows)
        if not len(table):
            return np.empty((0, columns or 0), np.int64)
        if columns is not None and table.shape[1] != columns:
            raise self.error(0, f"{table.shape[1]} values, where this file takes {columns} a line")
        self.require((table == np.round(table)) & (np.abs(table) < 2**53), problem)
        return table.astype(np.int64)

    def error(self, row: int, problem: str) -> InputError:
        """Return an error that quotes this row and gives its line."""
        line, text = next(islice(self._rows(), int(row), None))
        return InputError(f"{self.name}, line {line} ({text.strip()[:60]!r}): {problem}.")

    def require(self, is_good: np.ndarray, problem: str) -> None:
        """Raise an InputError for the first row of `is_good`, [rows] or [rows, columns], that holds a False."""
        if not is_good.all():
            raise self.error(np.argwhere(~is_good)[0, 0], problem)

    def widths(self) -> set[int]:
        """Return the different numbers of values that the rows have."""
        return {len(text.replace(",", " ").replace(";", " ").split()) for _, text in self._rows()}

    def _rows(self) -> Iterator[tuple[int, str]]:
        """Yield each line that is not blank, with its number."""
        with self.path.open("r", encoding="utf-8-sig", errors="replace") as file:
            line = 0
            while text := file.readline(LONGEST_LINE):
                line += 1
                if len(text) == LONGEST_LINE:
                    raise InputError(f"{self.name}, line {line} is over the limit of {LONGEST_LINE:,} characters.")
                row = text.rstrip(_BLANK)
                if row:
                    yield line, row

    def _check_size(self, columns: int, most_rows: int) -> None:
        """Raise an InputError if the file has too many rows or numbers, without holding it in memory."""
        # Counting every line end is quick and can only overstate the rows. They are counted exactly if it matters.
        rows = 1
        with self.path.open("rb") as file:
            while block := file.read(2**20):
                rows += block.count(b"\n") + block.count(b"\r")
        if rows > most_rows or rows * columns > limits.NUMBERS_IN_A_FILE:
            rows = sum(1 for _ in islice(self._rows(), most_rows + 1))
        limits.require_at_most(rows, most_rows, f"Lines in {self.name}")
        limits.require_at_most(rows * columns, limits.NUMBERS_IN_A_FILE, f"Numbers in {self.name}")

    def _first_fault(self, separator: str | None, columns: int) -> InputError:
        """Return the error for the first row that NumPy cannot have read."""
        for row, (_, text) in enumerate(self._rows()):
            fields = text.split(separator)
            try:
                for field in fields:
                    float(field.replace("_", "?").encode("ascii"))  # NumPy takes neither "1_0" nor other scripts
            except ValueError:
                return self.error(row, "expected only numbers, in UTF-8, with decimal points and one kind of separator")
            if len(fields) != columns:
                return self.error(row, f"{len(fields)} values, where the first line has {columns}")
        return InputError(f"{self.name} is not a table of numbers.")
