"""Recognise the columns of a table that are no label: identifiers, dates, splits, and what describes a measurement."""

import re

import numpy as np
import pandas as pd

from bench.data.measurements import MEASUREMENT
from bench.sheets import is_missing, normalised_name
from bench.sheets.missing import plain_text
from bench.sheets.smiles_text import looks_like_smiles_column

NO_WORDS = {"0", "false", "no", "n", "f", "negative", "neg", "inactive", "-", "falsch", "faux", "falso"}
YES_WORDS = {"1", "true", "yes", "y", "t", "positive", "pos", "active", "probe", "+", "wahr", "vrai", "verdadero"}
UNIT_WORDS = ("units", "unit", "uom")
RELATION_WORDS = ("relation", "qualifier", "operator", "modifier", "relations", "prefix")
TYPE_WORDS = ("type",)
_MEASUREMENT_TYPE = re.compile(r"p?([iealcg][cdi]\d\d|k[idbm])|potency|inhibition")

_SPLIT_NAME = re.compile(r"(.* )?(splits?|folds?|subset|partition)( .*)?|set|(is )?(member|train|training|test)")
_SPLIT_VALUE = re.compile(r"(train(ing)?|test(ing)?|val(id(ation)?)?|dev|hold[-_ ]?out)([-_ ]?set)?")
_IDENTIFIER_NAME = re.compile(
    r"(.*[ .-])?(id|cid|sid|aid|idx|no\.?|nr\.?|name|title|(mol)?regno|cas|barcode)|.*(chembl|mol|compound|cpd)id"
    r"|((row|line|serial|entry|compound|cpd|sample|registry|cas) ?)?(num|number|index|#)"
    r"|row|line|entry|rep|replicate|serial|compound|cpd|molecule|identifier|unnamed: \d+|index level \d+"
)
_LABEL_NAME = re.compile(r"class|label|category|activ|outcome|yes")
_REMARK_NAME = re.compile(r"(comment|note|remark)s?")
_DATE_NAME = re.compile(r"(.* )?(date|timestamp|year)|date .*|(tested|measured|run|created|registered) (on|at)")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d|\d{4})|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d|(19|20)\d\d-\d\d"
    rf"|(\d\d?[-. ]*)?{_MONTH}[-., ]*\d[\d, ]*|\d\d?[- ]{_MONTH})([ t]\d\d?:\d\d.*)?|\d\d?:\d\d(:\d\d)?"
)


def name_in_words(name: object) -> str:
    """Return a column's name as words in lower case, without punctuation."""
    return " ".join(re.findall(r"[^\W_]+", str(name).casefold()))


def results_in(cells: pd.Series) -> list[str]:
    """Return the different values of a column as plain text, without the marks for no result."""
    texts = dict.fromkeys(map(plain_text, cells.unique()))
    return [text for text in texts if not is_missing(text)]


def is_mostly_numbers(cells: pd.Series) -> bool:
    """Return whether most of a column's different values are numbers, perhaps with a unit or as a bound."""
    return _most_match(MEASUREMENT, results_in(cells))


def holds_measurement_types(cells: pd.Series) -> bool:
    """Return whether a column says what was measured, as with "IC50" and "Ki"."""
    return any(map(_MEASUREMENT_TYPE.fullmatch, results_in(cells)))


def is_whole_numbers(cells: pd.Series) -> bool:
    """Return whether every value of a column is written with digits alone."""
    return all(map(str.isdecimal, results_in(cells)))


def why_not_a_label(cells: pd.Series) -> str | None:
    """Return what a column is instead of a label, as in "holds dates", or None if it may be a label."""
    name = normalised_name(str(cells.name))
    values = results_in(cells)
    has_fractions = is_mostly_numbers(cells) and not is_whole_numbers(cells)
    words = re.findall(r"\w+", name)
    first_and_last_word = set(words[:1] + words[-1:])
    split_values = [text for text in values if _SPLIT_VALUE.fullmatch(text)]  # such as "train" and "test"
    if (_SPLIT_NAME.fullmatch(name) and not has_fractions) or len(split_values) > 1:
        return "says how the rows are split"
    if _most_match(_DATE, values) or _DATE_NAME.fullmatch(name):
        return "holds dates"
    if _IDENTIFIER_NAME.fullmatch(name) and not _LABEL_NAME.search(name) and not has_fractions:
        return "holds identifiers"
    if _counts_the_rows(cells):
        return "numbers the rows"
    if first_and_last_word.intersection(UNIT_WORDS + RELATION_WORDS) and not is_mostly_numbers(cells):
        return "describes a measurement"
    if holds_measurement_types(cells):
        return "says what was measured"
    if _REMARK_NAME.fullmatch(name):
        return "holds remarks"
    if looks_like_smiles_column(cells):
        return "holds structures"
    return None


def _most_match(pattern: re.Pattern[str], values: list[str]) -> bool:
    """Return whether more than half of the values match the pattern."""
    return 2 * sum(bool(pattern.fullmatch(text)) for text in values) > len(values)


def _counts_the_rows(cells: pd.Series) -> bool:
    """Return whether a column's whole numbers all differ and mostly follow each other, in any order of the rows."""
    if len(cells) < 5 or not cells.is_unique or not all(text.isdecimal() and len(text) < 16 for text in cells):
        return False
    steps = np.diff(np.sort(cells.to_numpy().astype(np.int64)))
    return bool((steps == 1).mean() > 0.75)
