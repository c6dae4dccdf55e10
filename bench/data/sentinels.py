"""Find sentinels: numbers such as -999 that a database or an instrument writes where it has no value.

A number that can only be a sentinel becomes a gap. One that could as well be a measurement is refused if it is
frequent, and is otherwise kept. The user is told in each case.
"""

import re

import numpy as np
import pandas as pd

from bench.data.measurements import TwoReadingsError

_NINES = re.compile(r"-?(99|9{3,}(\.9+)?)")
_ROUND_CODES = (-1e3, -1e4, -1e5, -1e6)
_HUGE = 1e30  # such as the largest number that a program can store
_FAR = 10  # a sentinel is further from the other values than this many times their range
_FEWEST_FOR_A_RANGE = 10  # fewer different values say too little about where a measurement can lie


def is_nines(value: float) -> bool:
    """Return whether a number is written with two or more nines alone, as -99 and 9999.9 are."""
    return bool(_NINES.fullmatch(f"{value:.15g}"))


def find_sentinels(
    written: np.ndarray, has_relation: np.ndarray, cells: pd.Series, where: str
) -> tuple[np.ndarray, list[str]]:
    """Find the rows of a column of numbers that hold a sentinel or an infinity.

    Args:
        written: [rows], the numbers as they are written, with NaN in a gap.
        has_relation: [rows], whether a value has a sign in front. ">9999" and "~9999" are never sentinels.
        cells: The column's text, with its name. The index is the line.
        where: The start of an error's message, which names the file and the column.

    Returns:
        A mask [rows] of the sentinels, and notes for the user.

    Raises:
        TwoReadingsError: If a frequent number could be a sentinel or a measurement.
    """
    is_sentinel = np.isinf(written)
    notes = []
    if is_sentinel.any():
        notes.append(f"{is_sentinel.sum()} infinite values of {cells.name!r} are read as no result")
    exact = np.unique(written[np.isfinite(written) & ~has_relation])
    large_codes = [value for value in exact if is_nines(value) or value in _ROUND_CODES or abs(value) >= _HUGE]
    ordinary = written[np.isfinite(written) & (has_relation | ~np.isin(written, large_codes))]
    if len(np.unique(ordinary)) < 2:
        return is_sentinel, notes

    for value in [*large_codes, *_small_codes(exact, ordinary)]:
        rows = (written == value) & ~has_relation
        count = int(rows.sum())
        line = cells.index[rows.argmax()]
        others = ordinary[ordinary != value]
        distance = max(others.min() - value, value - others.max())  # negative among the other values
        spread = others.max() - others.min()
        is_impossible = (value <= -999 and others.min() >= 0) or distance > _FAR * spread
        if value in large_codes and is_impossible:
            is_sentinel |= rows
            notes.append(f"{count} values of {cells.name!r} are {value:g}, which is read as a code for no result")
        elif abs(value) == 99 and distance < spread:
            continue  # an ordinary percentage
        elif count >= 3 and count > 0.01 * len(ordinary):
            bound = ">" if value > np.median(others) else "<"
            raise TwoReadingsError(
                f"{where}: {count} cells have {value:g}, the first on line {line}. It could be a measurement or a code "
                "for no result. If it is no result, empty those cells. If it is a limit of the assay, write it as a "
                f"bound, such as {bound}{value:g}. If it is a measurement, write ~{value:g}."
            )
        elif distance > 0:  # notes are shared, so this one does not quote what may be a measurement
            notes.append(
                f"{cells.name!r} on line {line} looks like a code for no result, but is read as a measurement; "
                "if it is none, empty those cells"
            )
    return is_sentinel, notes


def _small_codes(exact: np.ndarray, ordinary: np.ndarray) -> list[float]:
    """Return -1 and -9 if no other value is negative, and 0 if all others are far above it, as pIC50 values are."""
    others = ordinary[~np.isin(ordinary, (-9, -1, 0))]
    if len(np.unique(others)) < _FEWEST_FOR_A_RANGE or others.min() < 0:
        return []
    codes = [-9.0, -1.0, 0.0] if others.min() > 2 * others.std() else [-9.0, -1.0]
    return [value for value in codes if value in exact]
