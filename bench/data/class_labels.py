"""Read a column of classes, however they are written."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.assay_targets import AssayTargets
from bench.data.column_kinds import NO_WORDS, YES_WORDS
from bench.data.measurements import MEASUREMENT, NUMBER, TwoReadingsError
from bench.data.sentinels import is_nines
from bench.data.tasks import Tasks
from bench.errors import InputError
from bench.sheets import is_missing, is_surely_missing, listed
from bench.sheets.missing import plain_text

MOST_CLASSES = 100
_MOST_WHOLE_NUMBERS = 20  # more different whole numbers are measurements
_MISHAP = re.compile(r"\b(fail|error|invalid|retest|ambiguous|borderline|unclear|uncertain|excluded)")
_GRADE = re.compile(r"weak|slight|mild|low|medium|mid|moderate|intermediate|neutral|partial|high|strong|severe|^\++$")
_NEGATION = re.compile(r"(non|not|no|in|im|un)[-_ ]?(.+)")


class Labels(NamedTuple):
    """The labels of a table's rows: one class for each row, or else tasks.

    Attributes:
        y: [rows], the number of each row's class, or -1 where it has no label. With tasks it is only 0 or -1.
        names: The names of the classes, or of the tasks.
        tasks: The values, if the labels are numbers or several yes/no tasks.
        notes: What the user should be told about how the labels were read.
        censoring: [rows, tasks] for numbers: 1 where the true value is above the given one, -1 where it is below,
            and otherwise 0.
        assay_targets: What each row was measured on, if the table says so.
    """

    y: np.ndarray
    names: tuple[str, ...]
    tasks: Tasks | None = None
    notes: tuple[str, ...] = ()
    censoring: np.ndarray | None = None
    assay_targets: AssayTargets | None = None

    def take(self, positions: np.ndarray) -> "Labels":
        """Return the labels of the rows at these positions."""
        tasks = self.tasks.take(positions) if self.tasks else None
        censoring = None if self.censoring is None else self.censoring[positions]
        assay_targets = self.assay_targets.take(positions) if self.assay_targets else None
        return self._replace(y=self.y[positions], tasks=tasks, censoring=censoring, assay_targets=assay_targets)

    def texts(self) -> np.ndarray:
        """Return the name of each row's class. For tasks it is "", because their values stay out of shared files."""
        if self.tasks:
            return np.full(len(self.y), "")
        return np.array([*self.names, ""])[self.y]


class ContinuousError(InputError):
    """A column holds measurements, not classes."""


def read_classes(cells: pd.Series, where: str, known: Iterable[str] = ()) -> Labels:
    """Read one column of classes.

    Numbers are put in rising order. Of two words the negative one, such as "inactive", comes first. Other words are
    in alphabetical order.

    Args:
        cells: The text of each cell. The index is the line.
        where: The start of an error's message, which names the file and the column.
        known: Values that are classes, whatever they look like.

    Raises:
        ContinuousError: If the column holds measurements.
        TwoReadingsError: If a value could be a class or a mark for no result.
        InputError: If there are too many classes, or fewer than two.
    """
    spellings = cells.map({text: _standard_spelling(text) for text in cells.unique()})
    sure_classes = set(map(_standard_spelling, known))
    if any(set(text) == {"+"} for text in spellings.unique()):
        sure_classes.add("-")
    texts = [text for text in spellings.unique() if text in sure_classes or not is_surely_missing(text)]
    # "none" or "ND" is no result in one lab and the lowest grade in another.
    marks = [text for text in texts if is_missing(text) and text not in sure_classes]
    names = [text for text in texts if text not in marks]
    _refuse_measurements(names, spellings, cells, where)
    sentinels = [name for name in _sentinels(names) if name not in sure_classes]
    names = [name for name in names if name not in sentinels]
    _refuse_too_many(names, int(spellings.isin(names).sum()), where)

    class_of = {name: name for name in names}
    if len(names) > 2 and set(names) <= NO_WORDS | YES_WORDS:  # files that were joined, each with its own spelling
        class_of = {name: "1" if name in YES_WORDS else "0" for name in names}
    classes = set(class_of.values())
    for text in _ambiguous_values(classes, marks):
        if text not in sure_classes:
            raise _two_readings(f"{where}: {_first_cell(text, spellings, cells)}", classes, text)
    if len(classes) < 2:
        found = f"the single class {listed(classes)}" if classes else "no labels"
        raise InputError(f"{where} has {found}; it needs two.")

    ordered = _in_order(classes)
    y = spellings.map({text: ordered.index(name) for text, name in class_of.items()}).fillna(-1)
    notes = tuple(
        f"{(spellings == code).sum()} values of {cells.name!r} are {code}, which is read as a code for no result"
        for code in sentinels
    )
    return Labels(y.to_numpy(np.int64), tuple(ordered), notes=notes)


def _standard_spelling(text: str) -> str:
    """Return one spelling for each class: "1.0" and "1,0" become "1", and "Active." becomes "active"."""
    text = plain_text(text)
    if NUMBER.fullmatch(text):
        number = float(text.replace(",", "."))
        if number.is_integer():
            return str(int(number))
    return text


def _is_whole(name: str) -> bool:
    """Return whether a standard spelling is a whole number."""
    return name.removeprefix("-").isdecimal()


def _first_cell(text: str, spellings: pd.Series, cells: pd.Series) -> str:
    """Return words that point to the first cell with this standard spelling."""
    line = (spellings == text).idxmax()
    return f"line {line} has {cells[line]!r}"


def _refuse_measurements(names: list[str], spellings: pd.Series, cells: pd.Series, where: str) -> None:
    """Raise a ContinuousError for a fraction, for values with units, or for many bounds or whole numbers."""
    measured = [name for name in names if MEASUREMENT.fullmatch(name) and not _is_whole(name)]
    exact = [name for name in measured if not re.search("[<>≤≥]", name)]
    if any(map(NUMBER.fullmatch, measured)) or len(exact) > 2 or len(measured) > 10:
        raise ContinuousError(f"{where} is continuous: {_first_cell(measured[0], spellings, cells)}.")
    if any(map(_is_whole, names)) and len(names) > _MOST_WHOLE_NUMBERS:
        raise ContinuousError(f"{where} is continuous: it has {len(names)} different numbers.")


def _sentinels(names: list[str]) -> list[str]:
    """Return the codes such as -999 or 9999 that lie far beyond every class."""
    codes = [name for name in names if _is_whole(name) and is_nines(int(name)) and name != "99"]
    largest = max((abs(int(name)) for name in names if _is_whole(name) and name not in codes), default=0)
    return [code for code in codes if abs(int(code)) > 10 * largest]


def _refuse_too_many(names: list[str], rows: int, where: str) -> None:
    """Raise an InputError if there are more than 10 classes with under 10 rows for each, or more than the limit."""
    if len(names) <= min(max(rows / 10, 10), MOST_CLASSES):
        return
    if any(map(_is_whole, names)):
        raise InputError(
            f"{where} has {len(names)} different whole numbers, with too few rows each for classes. "
            "If they are measurements, say --utility r2."
        )
    raise InputError(f"{where} has {len(names)} different words, too many for classes.")


def _two_readings(found: str, classes: set[str], text: str) -> TwoReadingsError:
    """Return the error for a value that could be a class or no result. `found` says where it is."""
    message = (
        f"{found}, which beside {listed(sorted(classes - {text}), 6)} could be a class or a mark for no result. "
        "If it is no result, empty those cells. If it is a class, write all the classes as numbers from 0."
    )
    if any(map(MEASUREMENT.fullmatch, classes)):
        message += " If they are measurements, say --utility r2."
    return TwoReadingsError(message)


def _ambiguous_values(classes: set[str], marks: list[str]) -> Iterator[str]:
    """Yield the values that could be a class or no result. `marks` are those like "none" and "ND"."""
    opposites = _opposites(classes)
    has_negative_class = bool(opposites) or "0" in classes
    for mark in marks:
        # "none" beside "mild" and "severe" may be the lowest grade, and so may "--" beside "++". Where the negative
        # class has a name of its own, such as "inactive", the mark can only be no result.
        if (classes and not has_negative_class) or (mark == "--" and "++" in classes):
            yield mark
    if len(classes) < 3:
        return

    numbers = sorted(int(name) for name in classes if _is_whole(name))
    words = sorted(name for name in classes if not _is_whole(name))
    if numbers and words:
        # This is "retest" beside 0 and 1, or 0 beside "active" and "inactive".
        yield from words if len(numbers) > 1 else [str(numbers[0])]
    elif numbers:
        # This is -1 beside 0 and 1, or -9 beside -1 and 1.
        if numbers[0] < 0 <= numbers[1] or (numbers[0] == -9 and numbers[1] > -8):
            yield str(numbers[0])
        # This is 9 beside 0 to 3, or 99 beside 1 to 12.
        if set(str(numbers[-1])) == {"9"} and numbers[-1] > numbers[-2] + 1:
            yield str(numbers[-1])
    elif len(words) <= 6:
        # This is "other" beside "active" and "inactive", or "failed" beside any words. "weak" is a grade.
        for word in words:
            is_third_word = bool(opposites) and word not in opposites and not _GRADE.search(word)
            if is_third_word or _MISHAP.search(word):
                yield word


def _opposites(words: Collection[str]) -> tuple[str, ...]:
    """Return a negative word and its positive, such as "inactive" and "active", or nothing if there are none."""
    for negative in sorted(words):
        for positive in sorted(words):
            if _negates(negative, positive):
                return negative, positive
    return ()


def _negates(negative: str, positive: str) -> bool:
    """Return whether the first word is the negation of the second, as with "no" and "yes" or "BBB-" and "BBB+"."""
    if negative in NO_WORDS and positive in YES_WORDS:
        return True
    if negative.endswith("-") and positive.endswith("+"):
        return True
    negation = _NEGATION.fullmatch(negative)
    return negation is not None and negation[2] == positive


def _in_order(classes: set[str]) -> list[str]:
    """Return the classes in the order in which they are numbered."""
    if all(map(_is_whole, classes)):
        return sorted(classes, key=int)
    words = sorted(classes)
    if len(words) != 2:
        return words
    first, second = words
    return [second, first] if _negates(second, first) or second in NO_WORDS or first in YES_WORDS else words
