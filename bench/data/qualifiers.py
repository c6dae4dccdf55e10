"""Find the columns that qualify a column of measurements, as ChEMBL's do: its units, its relations and its types."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from bench.data.column_kinds import (
    RELATION_WORDS,
    TYPE_WORDS,
    UNIT_WORDS,
    holds_measurement_types,
    is_mostly_numbers,
    name_in_words,
    results_in,
    why_not_a_label,
)
from bench.data.measurements import MEASUREMENT
from bench.data.units import standard_unit
from bench.errors import InputError
from bench.sheets import Sheet, is_missing, listed
from bench.sheets.missing import plain_text

_RELATION = re.compile(r"[<>=~≈≤≥]*")
_RELATIONS_IN_WORDS = {"eq": "=", "gt": ">", "ge": ">", "lt": "<", "le": "<"}
_YES_OR_NO = {"-1", "0", "1", "-1.0", "0.0", "1.0"}
_LOGARITHM = re.compile(r"(.* )?(p([iealcg][cdi]\d\d|k[a-z]?|chembl|xc50|act\w*)\b|log).*")
# A column such as "units" or "activity type" may qualify any measurement, since it names none.
_GENERAL_STEMS = ("", "standard", "activity", "measurement", "result", "value")


class QualifiedColumn(NamedTuple):
    """A column of labels, with what the table says about it in other columns.

    Attributes:
        cells: The text of each cell, with its relation in front, as in ">10". The index is the line.
        units: The unit of each row, if the table has a column of them.
        notes: What the user should be told.
    """

    cells: pd.Series
    units: pd.Series | None = None
    notes: tuple[str, ...] = ()


def qualified(sheet: Sheet, cells: pd.Series) -> QualifiedColumn:
    """Join a column of labels with its columns of relations and units.

    Args:
        sheet: The table.
        cells: One of its columns.

    Raises:
        InputError: If the column mixes types of measurement, if a relation is unknown, or if a column of mixed units
            may or may not belong to it.
    """
    if not _holds_measurements(cells):
        return QualifiedColumn(cells)
    has_number = cells.map(lambda text: bool(MEASUREMENT.fullmatch(plain_text(text)))).astype(bool)
    notes = _check_types(sheet, cells, has_number)
    units = _units_of(sheet, cells, has_number)
    relations = _own_qualifier(sheet, cells, RELATION_WORDS)
    if relations is None:
        relations = _general_qualifier(sheet, RELATION_WORDS)
        if relations is not None and _nearest_measurement(sheet, relations, is_unit=False) != cells.name:
            relations = None
    if relations is not None:
        cells = _with_relations(sheet, cells, relations[has_number])
    return QualifiedColumn(cells, units, notes)


def _holds_measurements(cells: pd.Series) -> bool:
    """Return whether a column has numbers, and not only those of a yes/no label."""
    return not set(results_in(cells)) <= _YES_OR_NO and is_mostly_numbers(cells)


def _column_named(sheet: Sheet, names: Sequence[str]) -> pd.Series | None:
    """Return the column for the first of these names that the table has. They are as from `name_in_words`."""
    own_names = [name_in_words(name) for name in sheet.names]
    for name in names:
        if name in own_names:
            return sheet.column_at(own_names.index(name))
    return None


def _own_qualifier(sheet: Sheet, cells: pd.Series, words: Sequence[str]) -> pd.Series | None:
    """Return the qualifier that is named for this column: "IC50 unit", or "standard_units" for "standard_value"."""
    name = name_in_words(cells.name)
    stems = [name, name.removesuffix("value").strip(), name_in_words(re.sub(r"[(\[].*", "", str(cells.name)))]
    names = []
    for stem in stems:
        for word in words:
            names += [f"{stem} {word}".strip(), f"{word} {stem}".strip(), f"{stem}{word}"]
    return _column_named(sheet, names)


def _general_qualifier(sheet: Sheet, words: Sequence[str]) -> pd.Series | None:
    """Return a qualifier such as "units" that is named for no column of the table."""
    own_names = {name_in_words(name) for name in sheet.names}
    for stem in _GENERAL_STEMS:
        if stem not in own_names - {""} and f"{stem} value".strip() not in own_names:
            column = _column_named(sheet, [f"{stem} {word}".strip() for word in words])
            if column is not None:
                return column
    return None


def _nearest_measurement(sheet: Sheet, qualifier: pd.Series, *, is_unit: bool) -> str | None:
    """Return the name of the column of measurements that stands nearest to a qualifier.

    A unit usually follows its value, so of two columns that are as near it takes the left one. A relation or a type
    usually comes before its value, and takes the right one. A logarithm has no unit, so a unit passes over it.
    """
    place = sheet.names.index(str(qualifier.name))
    left_to_right = list(range(len(sheet.names)))
    places = left_to_right if is_unit else left_to_right[::-1]
    for other in sorted(places, key=lambda other: abs(other - place)):
        [cells] = sheet.columns_at([other])
        if is_unit and _LOGARITHM.fullmatch(name_in_words(cells.name)):
            continue
        if _holds_measurements(cells) and not why_not_a_label(cells):
            return str(cells.name)
    return None


def _units_of(sheet: Sheet, cells: pd.Series, has_number: pd.Series) -> pd.Series | None:
    """Return the column that gives the units of these cells, if there is one. A logarithm has no general unit."""
    units = _own_qualifier(sheet, cells, UNIT_WORDS)
    if units is not None or _LOGARITHM.fullmatch(name_in_words(cells.name)):
        return units
    units = _general_qualifier(sheet, UNIT_WORDS)
    if units is None or _nearest_measurement(sheet, units, is_unit=True) == cells.name:
        return units
    if len(set(map(standard_unit, results_in(units[has_number])))) > 1:
        raise InputError(
            f"{sheet.path}: the column {units.name!r} has several units, and could belong to {cells.name!r} or to "
            f"another column. Name it for its own column, as in '{cells.name} unit'."
        )
    return None


def _check_types(sheet: Sheet, cells: pd.Series, has_number: pd.Series) -> tuple[str, ...]:
    """Refuse a column that mixes types such as IC50 and Ki. ChEMBL means its pChEMBL to pool them, so that is noted."""
    is_pooled = name_in_words(cells.name).startswith("pchembl")
    types = _column_named(sheet, ["standard type"]) if is_pooled else _own_qualifier(sheet, cells, TYPE_WORDS)
    if types is None:
        types = _general_qualifier(sheet, (*TYPE_WORDS, "endpoint"))
        if types is None or not holds_measurement_types(types):
            return ()
        if _nearest_measurement(sheet, types, is_unit=False) != cells.name:
            return ()
    spelling_of = {plain_text(text): text for text in sorted(types[has_number].unique()) if not is_missing(text)}
    if len(spelling_of) < 2:
        return ()
    mixture = f"{cells.name!r} mixes the types of measurement {listed(spelling_of.values(), 10)} of {types.name!r}"
    if is_pooled:
        return (mixture,)
    raise InputError(f"{sheet.path}: {mixture}. Keep the rows of one type, or give each type a column of its own.")


def _with_relations(sheet: Sheet, cells: pd.Series, relations: pd.Series) -> pd.Series:
    """Return the cells with each relation written in front of its number. ChEMBL's website puts them in quotes."""
    signs = relations.map(lambda text: plain_text(text).strip("'\" ")).astype(object)
    signs = signs.map(lambda text: "" if is_missing(text) else _RELATIONS_IN_WORDS.get(text, text))
    for line, sign in signs.items():
        if not _RELATION.fullmatch(sign):
            raise InputError(
                f"{sheet.path}, line {line}: {relations.name!r} is {relations[line]!r}, which is no relation. "
                "Write =, <, >, <=, >= or ~."
            )
    signs = signs.where(signs != "=", "").reindex(cells.index, fill_value="")
    return (signs.astype(object) + cells).rename(cells.name)
