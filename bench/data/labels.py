"""A table's columns of labels as classes, numbers or yes/no tasks, however they are written."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.tasks import Tasks
from bench.errors import InputError
from bench.sheets import is_missing, is_surely_missing, listed
from bench.sheets.missing import plain_text

MOST_CLASSES = 100
_MISHAP = re.compile(r"\b(fail|error|invalid|retest|ambiguous|borderline|unclear|uncertain|excluded)")
_GRADE = re.compile(r"weak|slight|mild|low|medium|mid|moderate|intermediate|neutral|partial|high|strong|severe|^\++$")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?")
_MEASUREMENT = re.compile(rf"(?P<sign>[<>=~≤≥ ]*)(?P<number>{_NUMBER.pattern}) ?(?P<unit>%|[mμunp]m|)")
_NO = {"0", "false", "no", "n", "f", "negative", "neg", "inactive", "-", "falsch", "faux", "falso"}
_YES = {"1", "true", "yes", "y", "t", "positive", "pos", "active", "probe", "+", "wahr", "vrai", "verdadero"}
_NEGATION = re.compile(r"(non|not|no|in|im|un)[-_ ]?(.+)")


class Classes(NamedTuple):
    y: np.ndarray  # [rows], and -1 where the label is missing or marks no result
    names: tuple[str, ...]
    tasks: Tasks | None = None
    """With them, `y` is only 0 or -1, and `names` are theirs."""
    notes: tuple[str, ...] = ()

    def texts(self) -> np.ndarray:
        """Each row's class. The values of tasks are left out of files that are shared."""
        return np.full(len(self.y), "") if self.tasks else np.array([*self.names, ""])[self.y]


class TwoReadingsError(InputError):
    """The column holds classes, but one of its values may or may not be one."""


class ContinuousError(InputError):
    """The column holds numbers."""


def read_labels(
    columns: Sequence[pd.Series], where: str, *, numbers: bool = False, known: Iterable[str] = ()
) -> Classes:
    """One column of classes, or else tasks. With `numbers`, a few whole numbers are not classes either."""
    names, notes = tuple(str(cells.name) for cells in columns), list[str]()
    if len(set(names)) < len(names):
        raise InputError(f"{where}: the label {max(names, key=names.count)!r} is given twice.")

    def read(cells: pd.Series) -> Classes | np.ndarray:
        with suppress(ContinuousError):
            if not numbers:
                return read_classes(cells, f"{where}: the label {cells.name!r}", known)
        values, censored = read_numbers(cells, f"{where}: the label {cells.name!r}")
        notes.extend([f"{censored} censored values of {cells.name!r} are read as their bound"] * bool(censored))
        return values

    each = list(map(read, columns))
    classes = {name: own for name, own in zip(names, each, strict=True) if isinstance(own, Classes)}
    if not classes:
        tasks = Tasks("numbers", names, np.array(each).T)
    elif len(each) == 1:
        return classes[names[0]]
    elif len(classes) == len(each) and all(len(own.names) == 2 for own in classes.values()):
        y = np.column_stack([own.y for own in classes.values()])
        tasks = Tasks("yes_no", names, np.where(y < 0, np.nan, y), sides=tuple(c.names for c in classes.values()))
    else:
        name = max(classes, key=lambda name: len(classes[name].names))
        raise InputError(
            f"{where}: several labels must be all numbers or all yes/no, and {name!r} has the classes "
            f"{listed(classes[name].names, 6)}. Give it alone, or read every label as numbers with --utility r2."
        )
    return Classes(np.where(tasks.measured.any(1), 0, -1), names, tasks, tuple(notes))


def read_numbers(cells: pd.Series, where: str) -> tuple[np.ndarray, int]:
    """NaN where there is no result, and how many values are censored: `>10` is read as 10."""
    plain = cells.map(plain_text)
    plain = plain[~plain.map(is_missing)]
    parts = plain.astype(object).str.extract(f"^{_MEASUREMENT.pattern}$")
    number, unit = parts["number"].fillna(""), parts["unit"].replace("um", "μm")
    grouped = number.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}")
    commas = number.str.contains(",")
    for wrong, why in (
        (number == "", "is no number. If it is no result, empty those cells"),
        (unit != next(iter(unit.mode()), ""), "is in another unit than most. Write all of them in one"),
        (
            commas & (number.str.contains(".", regex=False).any() or (grouped == commas).all()),
            "could have a decimal comma or one between thousands. Write all of them with a decimal point",
        ),
    ):
        if wrong.any():
            raise TwoReadingsError(f"{where}: line {wrong.idxmax()} has {cells[wrong.idxmax()]!r}, which {why}.")
    if (values := number.str.replace(",", ".").astype(float)).nunique() < 2:
        raise InputError(f"{where} needs two different numbers.")
    return values.reindex(cells.index).to_numpy(), int(parts["sign"].str.contains("[<>≤≥]").sum())


def read_classes(cells: pd.Series, where: str, known: Iterable[str] = ()) -> Classes:
    """Numbers are in rising order. Of two words the negative one, such as "inactive", is first; else the alphabet.

    The `known` values are classes, whatever they look like.
    """
    spelt, sure = cells.map({text: _spelt(text) for text in cells.unique()}), set(map(_spelt, known))
    texts = [text for text in spelt.unique() if text in sure or not is_surely_missing(text)]
    if any(set(text) == {"+"} for text in texts):
        sure.add("-")
    doubtful = [text for text in texts if is_missing(text) and text not in sure]
    names = [text for text in texts if text not in doubtful]

    def at(text: str) -> str:
        line = (spelt == text).idxmax()
        return f"line {line} has {cells[line]!r}"

    numbers = [name for name in names if _is_whole(name)]
    measured = [name for name in names if _MEASUREMENT.fullmatch(name) and not _is_whole(name)]
    if any(map(_NUMBER.fullmatch, measured)) or len(measured) > 10:
        raise ContinuousError(f"{where} is continuous: {at(measured[0])}.")
    if len(names) > min(max(spelt.isin(names).sum() / 10, 10), MOST_CLASSES) or (numbers and len(names) > 20):
        if numbers and len(names) > 20:
            raise ContinuousError(f"{where} is continuous: it has {len(names)} different numbers.")
        if numbers:
            raise InputError(
                f"{where} has {len(names)} different whole numbers, with too few rows each for classes. "
                "If they are measurements, say --utility r2."
            )
        raise InputError(f"{where} has {len(names)} different words, too many for classes.")

    name_of = {name: name for name in names}
    if len(names) > 2 and set(names) <= _NO | _YES:  # files that were joined, each with its own spelling
        name_of = {name: str(int(name in _YES)) for name in names}
    classes = set(name_of.values())
    if doubts := [text for text in _doubts(classes, doubtful) if text not in sure]:
        raise TwoReadingsError(
            f"{where}: {at(doubts[0])}, which beside {listed(sorted(classes - {doubts[0]}), 6)} could be a class or a "
            "mark for no result. If it is no result, empty those cells. If it is a class, write all the classes as "
            "numbers from 0."
            + " If they are measurements, say --utility r2."
            * any(map(_MEASUREMENT.fullmatch, classes))
        )
    if len(classes) < 2:
        has = f"the single class {listed(classes)}" if classes else "no labels"
        raise InputError(f"{where} has {has}; it needs two.")
    ordered = sorted(classes, key=int) if all(map(_is_whole, classes)) else _in_order(sorted(classes))
    y = spelt.map({text: ordered.index(name) for text, name in name_of.items()}).fillna(-1)
    return Classes(y.to_numpy(np.int64), tuple(ordered))


def _spelt(text: str) -> str:
    text = plain_text(text)
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else 0.5
    return str(int(number)) if number.is_integer() else text


def _is_whole(name: str) -> bool:
    return name.removeprefix("-").isdecimal()


def _doubts(classes: set[str], doubtful: list[str]) -> Iterable[str]:
    """The values that have two readings. Where the negative class has a name, a doubtful mark is no result."""
    pair = _opposites(classes)
    if classes:
        yield from (text for text in doubtful if not (pair or "0" in classes) or (text == "--" and "++" in classes))
    if len(classes) < 3:
        return
    numbers, words = sorted(map(int, filter(_is_whole, classes))), sorted(c for c in classes if not _is_whole(c))
    if numbers and words:
        yield from words if len(numbers) > 1 else map(str, numbers)
    elif numbers:
        if numbers[0] < 0 <= numbers[1]:
            yield str(numbers[0])
        if set(str(numbers[-1])) == {"9"} and numbers[-1] > numbers[-2] + 1:
            yield str(numbers[-1])
    elif len(words) <= 6:
        yield from (w for w in words if _MISHAP.search(w) or (pair and w not in pair and not _GRADE.search(w)))


def _opposites(words: Collection[str]) -> tuple[str, ...]:
    """A negative word and its positive, if there are such."""
    return next(((no, yes) for no in sorted(words) for yes in sorted(words) if _negates(no, yes)), ())


def _negates(no: str, yes: str) -> bool:
    negation = _NEGATION.fullmatch(no)
    signed = no.endswith("-") and yes.endswith("+")
    return (no in _NO and yes in _YES) or signed or bool(negation and negation[2] == yes)


def _in_order(words: list[str]) -> list[str]:
    if len(words) != 2:
        return words
    first, second = words
    return [second, first] if _negates(second, first) or second in _NO or first in _YES else words
