"""How the pages write numbers. A figure and the ends of its interval always have the same number of digits."""

import math
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

from bench.results.tables import Row

_GUESSING = 0.5


class Value(NamedTuple):
    """A measured figure.

    Attributes:
        number: The figure.
        low: The lower end of its 95% interval, or None if it has no interval.
        high: The upper end.
        digits: How many decimals to write.
    """

    number: float
    low: float | None
    high: float | None
    digits: int

    @property
    def text(self) -> str:
        """The figure alone, such as "0.57"."""
        return self._written(self.number)

    @property
    def interval(self) -> str:
        """The interval, such as "0.52 to 0.61", or "" if there is none."""
        if self.low is None or self.high is None:
            return ""
        return f"{self._written(self.low)} to {self._written(self.high)}"

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text

    def _written(self, number: float) -> str:
        return f"{number:z.{self.digits}f}".replace("-", "\N{MINUS SIGN}")


def value_of(row: Row, column: str) -> Value | None:
    """Read one figure of a table, with its interval.

    Args:
        row: A row of one of the board's tables, without its empty cells.
        column: The figure's column.

    Returns:
        The figure, or None if it was not measured.
    """
    if column not in row:
        return None
    digits = 2 if column.endswith(("protection", "harm")) else 3
    number = row[column]
    low = row.get(f"{column}_lo")
    high = row.get(f"{column}_hi")
    if "leakage" in column and low is not None and high is not None and low > _GUESSING:
        # A reader looks for whether the interval lies above guessing, and rounding must not hide that it does.
        least_above = _GUESSING + 10**-digits
        return Value(max(number, least_above), max(low, least_above), max(high, least_above), digits)
    return Value(number, low, high, digits)


def epsilon_text(epsilon: float) -> str:
    """Write epsilon with three digits, or as a whole number. It is rounded up, since a lower one would claim more."""
    if 100 <= epsilon < math.inf:
        return str(math.ceil(epsilon))
    rounded_up = Context(prec=3, rounding=ROUND_CEILING).create_decimal(str(epsilon))
    return f"{float(rounded_up):g}"


def count_of(count: int, noun: str) -> str:
    """Write a count with its noun, such as "1 workload" or "180 entries"."""
    if count == 1:
        return f"1 {noun}"
    if noun.endswith("y"):
        return f"{count:,} {noun[:-1]}ies"
    if noun.endswith("s"):
        return f"{count:,} {noun}es"
    return f"{count:,} {noun}s"
