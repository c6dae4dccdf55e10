"""Read a column of measurements, such as "2.5", "2,5", ">10" or "30 nM"."""

import re
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.units import NO_UNIT, common_unit, power_of_ten, standard_unit
from bench.errors import InputError
from bench.sheets import is_missing, listed
from bench.sheets.missing import plain_text

_EXPONENT = r"(?:e[-+]?\d{1,3})?"
NUMBER = re.compile(rf"[-+]?(?:\d+[.,]?\d*|[.,]\d+){_EXPONENT}")
_GROUPED_NUMBER = r"[-+]?[1-9]\d{0,2}(?:(?:,\d{3})+(?:\.\d*)?|(?:\.\d{3})+(?:,\d*)?|(?:[ '\u2019]\d{3})+(?:[.,]\d*)?)"
MEASUREMENT = re.compile(
    rf"(?P<relation>[<>=~≈≤≥ ]*)(?P<number>{NUMBER.pattern}|{_GROUPED_NUMBER})"
    r"(?: ?(?:±|\+/-) ?[\d.,]+)?"  # the error of a mean
    r" ?(?P<unit>%|[fpnμum]?(?:m|mol/l|g/m?l)|)"
)
# In "1,200" and "1.200" the mark may group thousands. In any other number with one mark, it is the decimal mark.
_MAY_GROUP = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_INFINITY = re.compile(r"[-+]?(inf|infinity|∞|1\.#inf\d*)")


class TwoReadingsError(InputError):
    """A column can be a label, but one of its cells could mean two things."""


class Measurements(NamedTuple):
    """A column of numbers.

    Attributes:
        values: [rows], and NaN where there is no result. A censored value, such as ">10", is its bound.
        censoring: [rows], 1 where the true value is above the given one, -1 where it is below, and otherwise 0.
        converted_to: The unit that the values were brought to if they had several, and otherwise "".
    """

    values: np.ndarray
    censoring: np.ndarray
    converted_to: str = ""


def read_numbers(cells: pd.Series, where: str) -> tuple[np.ndarray, int]:
    """Read a column of finite numbers, such as a model's predictions.

    Args:
        cells: The text of each cell. The index is the line.
        where: The start of an error's message, which names the file and the column.

    Returns:
        The values [rows], with NaN where there is no result, and how many of them are censored.

    Raises:
        InputError: If a cell is no finite number or could be read in two ways, or if all numbers are the same.
    """
    column = read_measurements(cells, where)
    _refuse_any(pd.Series(np.isinf(column.values), cells.index), cells, where, "is no finite number")
    require_two_values(column.values, where)
    return column.values, int(np.count_nonzero(column.censoring))


def read_measurements(
    cells: pd.Series, where: str, units: pd.Series | None = None, *, convert: bool = True
) -> Measurements:
    """Read a column of numbers and bring them to one unit. Infinite values are kept.

    Args:
        cells: The text of each cell. The index is the line.
        where: The start of an error's message, which names the file and the column.
        units: The unit of each row, if the table has them in a column of their own.
        convert: Whether units are read. If not, each number is returned as it is written.

    Raises:
        TwoReadingsError: If a cell is no number or could be read in two ways, or if the units cannot be converted.
    """
    texts = cells.map(plain_text).astype(object)
    texts = texts[~texts.map(is_missing).astype(bool)]
    is_infinite = texts.str.fullmatch(_INFINITY).astype(bool)
    infinities = texts[is_infinite].map(lambda text: -np.inf if text.startswith("-") else np.inf)
    parts = texts[~is_infinite].str.extract(f"^{MEASUREMENT.pattern}$")
    _refuse_any(parts["number"].isna(), cells, where, "is no number. If it is no result, empty those cells")

    numbers = _with_decimal_points(parts["number"], cells, where)
    unit_of_row = _unit_of_each(parts["unit"], units, cells, where) if convert else pd.Series(NO_UNIT, numbers.index)
    unit = _require_common_unit(unit_of_row, cells, where)
    values = pd.Series(np.nan, cells.index)
    # Decimal arithmetic makes 0.007 μM exactly the number that 7 nM is.
    values.loc[numbers.index] = [
        float(Decimal(number).scaleb(power_of_ten(own_unit, unit)))
        for number, own_unit in zip(numbers, unit_of_row, strict=True)
    ]
    values.loc[infinities.index] = infinities.to_numpy(float)
    is_above = parts["relation"].str.contains("[>≥]").astype(int)
    is_below = parts["relation"].str.contains("[<≤]").astype(int)
    censoring = (is_above - is_below).reindex(cells.index, fill_value=0).to_numpy()
    return Measurements(values.to_numpy(copy=True), censoring, unit if unit_of_row.nunique() > 1 else "")


def require_two_values(values: np.ndarray, where: str) -> None:
    """Raise an InputError unless `values` holds two different numbers besides NaN."""
    if len(np.unique(values[~np.isnan(values)])) < 2:
        raise InputError(f"{where} needs two different numbers.")


def _refuse_any(is_wrong: pd.Series, cells: pd.Series, where: str, problem: str) -> None:
    """Raise for the first line at which `is_wrong` is true."""
    if is_wrong.any():
        line = is_wrong.idxmax()
        raise TwoReadingsError(f"{where}: line {line} has {cells[line]!r}, which {problem}.")


def _decimal_mark(number: str) -> str | None:
    """Return the decimal mark that this number proves its column to have, or None if it proves nothing."""
    marks = re.findall("[.,]", number)
    if not marks or _MAY_GROUP.fullmatch(number):
        return None
    if marks.count(marks[-1]) == 1:
        return marks[-1]
    return "," if marks[-1] == "." else "."  # a mark that is repeated groups thousands


def _with_decimal_points(numbers: pd.Series, cells: pd.Series, where: str) -> pd.Series:
    """Return the numbers as Python writes them, with a decimal point and nothing between thousands."""
    has_comma = numbers.str.contains(",", regex=False)
    has_point = numbers.str.contains(".", regex=False)
    decimal_mark = "."
    if has_comma.any():
        proven_marks = set(numbers.map(_decimal_mark).dropna())
        # Among decimal points, "1,200" could still be a slip for 1.2, unless another number surely groups thousands.
        groups_thousands = (numbers.str.count("[.,]") > 1).any()
        is_clear = len(proven_marks) == 1 and (groups_thousands or not has_point.any())
        problem = "could have a decimal comma or one between thousands. Write all of them with a decimal point"
        _refuse_any(has_comma & (not is_clear), cells, where, problem)
        decimal_mark = proven_marks.pop()
    elif (numbers.str.count(r"\.") > 1).any():
        _refuse_any(numbers.str.count(r"\.") > 1, cells, where, "has points between thousands. Remove them")
    grouping_mark = "," if decimal_mark == "." else "."
    ungrouped = numbers.str.replace(f"[{grouping_mark} '\u2019]", "", regex=True)
    return ungrouped.str.replace(",", ".")


def _unit_of_each(in_cells: pd.Series, in_column: pd.Series | None, cells: pd.Series, where: str) -> pd.Series:
    """Return the standard unit of each number, from its own cell or else from the column of units."""
    units = in_cells.map(standard_unit).astype(object)
    if in_column is None:
        return units
    stated = in_column[units.index].map(lambda text: NO_UNIT if is_missing(text) else standard_unit(text))
    disagrees = (units != NO_UNIT) & (stated != NO_UNIT) & (units != stated)
    _refuse_any(disagrees, cells, where, f"is in another unit than {in_column.name!r} says")
    return units.where(units != NO_UNIT, stated)


def _require_common_unit(units: pd.Series, cells: pd.Series, where: str) -> str:
    """Return the unit that all numbers are brought to, or raise for the first that cannot be converted."""
    if units.empty:
        return NO_UNIT
    unit = common_unit(set(units))
    if unit is None:
        most_common = units.mode()[0]
        is_odd = units.map(lambda own: common_unit({own, most_common}) is None)
        names = listed(sorted(own or "no unit" for own in set(units)), 10)
        problem = f"is in another unit than most. The units {names} cannot be converted. Keep the rows of one kind"
        _refuse_any(is_odd, cells, where, problem)
    assert unit is not None
    return unit
