"""Find the column of labels in a table whose user has not named one."""

from enum import Enum, auto

import pandas as pd

from bench.data.class_labels import MOST_CLASSES, ContinuousError, read_classes
from bench.data.column_kinds import is_mostly_numbers, is_whole_numbers, results_in, why_not_a_label
from bench.data.measurements import TwoReadingsError
from bench.errors import InputError
from bench.sheets import Sheet, listed
from bench.sheets.layout import UncalculatedFormula

PUBCHEM_LABEL = "PUBCHEM_ACTIVITY_OUTCOME"
_COLUMNS_AT_ONCE = 32
_MOST_REASONS = 20


class _Candidate(Enum):
    """What a column that could be the label holds."""

    CLASSES = auto()
    NUMBERS = auto()
    NUMBERS_OR_IDENTIFIERS = auto()


def find_label_columns(sheet: Sheet, smiles: str, all_labels: bool) -> list[str]:
    """Find the one column that can be the label.

    Args:
        sheet: The table.
        smiles: The name of its column of SMILES.
        all_labels: Whether to take all columns of classes, or all columns of numbers if there are none.

    Returns:
        The names of the columns.

    Raises:
        InputError: If no column can be the label, or if several can and `all_labels` is false.
    """
    if sheet.has(PUBCHEM_LABEL):
        return [PUBCHEM_LABEL]
    places = [place for place, name in enumerate(sheet.names) if name not in (smiles, "")]
    candidates: list[tuple[str, _Candidate]] = []
    reasons: list[str] = []
    for start in range(0, len(places), _COLUMNS_AT_ONCE):
        for cells in _enough_to_judge(sheet, places[start : start + _COLUMNS_AT_ONCE]):
            verdict = _judge(cells)
            if isinstance(verdict, _Candidate):
                candidates.append((str(cells.name), verdict))
            else:
                reasons.append(verdict)
        if len(candidates) > 1 and not all_labels:
            raise InputError(
                f"{sheet.path} has several columns that could be the label, such as "
                f"{listed([name for name, _ in candidates])}. "
                "Name one with --label, or give that flag once for each task."
            )

    for wanted in (_Candidate.CLASSES, _Candidate.NUMBERS):
        names = [name for name, kind in candidates if kind is wanted]
        if names:
            return names
    reasons = [f"{name!r} may only identify the rows." for name, _ in candidates] + reasons
    problem = f"{sheet.path} has no column of classes or numbers to use as --label."
    raise InputError("\n".join([problem, *reasons[:_MOST_REASONS]]))


def _enough_to_judge(sheet: Sheet, places: list[int]) -> list[pd.Series]:
    """Return these columns. Of names and measurements, which would take the most memory, the first rows are enough."""
    columns = {place: sheet.sample.iloc[:, place] for place in places}
    few_valued = [place for place, cells in columns.items() if cells.nunique() <= MOST_CLASSES + 20]
    columns.update(zip(few_valued, sheet.columns_at(few_valued), strict=True))
    return list(columns.values())


def _judge(cells: pd.Series) -> _Candidate | str:
    """Return what kind of label a column could be, or a sentence that says why it is none."""
    reason = why_not_a_label(cells)
    if reason:
        return f"{cells.name!r} {reason}."
    if any(isinstance(cell, UncalculatedFormula) for cell in cells):
        return _Candidate.NUMBERS
    try:
        y = read_classes(cells, repr(cells.name)).y
    except TwoReadingsError:
        return _Candidate.CLASSES
    except InputError as error:
        holds_numbers = isinstance(error, ContinuousError) or is_mostly_numbers(cells)
        if not holds_numbers or len(results_in(cells)) < 2:
            return str(error)
        return _Candidate.NUMBERS_OR_IDENTIFIERS if cells.is_unique and is_whole_numbers(cells) else _Candidate.NUMBERS
    has_a_class_twice = y.max() + 1 < (y >= 0).sum()
    return _Candidate.CLASSES if has_a_class_twice else f"{cells.name!r} names the rows."
