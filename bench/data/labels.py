"""A table's column of labels as classes, however they are written."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.sheets import listed

_MISSING = {"", "?", "--", ".", "na", "n/a", "n.a.", "nan", "<na>", "null", "none", "nd", "n.d.", "missing", "unknown"}
_SPREADSHEET_ERROR = re.compile(r"#(n/a|nv|[a-z/0]+[!?])")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_MEASUREMENT = re.compile(rf"[<>=~≤≥ ]*{_NUMBER.pattern} ?(%|[mµμunp]m)?")
_NO = {"0", "false", "no", "n", "f", "negative", "neg", "inactive", "-", "falsch", "faux", "falso"}
_YES = {"1", "true", "yes", "y", "t", "positive", "pos", "active", "+", "wahr", "vrai", "verdadero"}
_NEGATION = re.compile(r"(non|not|no|in|im|un)[-_ ]?(.+)")
_MOST_CLASSES = 100


class Classes(NamedTuple):
    y: np.ndarray  # [rows], and -1 where the label is missing
    names: tuple[str, ...]


def read_classes(cells: pd.Series, where: str) -> Classes:
    """Numbers are in rising order. Of two words the negative one, such as "inactive", is first; else the alphabet."""
    cells = cells.map({text: " ".join(text.replace("\u2212", "-").casefold().split()) for text in cells.unique()})
    texts = [text for text in cells.unique() if text not in _MISSING and not _SPREADSHEET_ERROR.fullmatch(text)]
    if "-" in texts and "+" not in texts:
        texts.remove("-")

    def at(text: str) -> str:
        return f"line {(cells == text).idxmax()} has {text!r}"

    numbers = {text: float(text.replace(",", ".")) for text in texts if _NUMBER.fullmatch(text)}
    measured = [text for text in texts if _MEASUREMENT.fullmatch(text) and not numbers.get(text, 0.5).is_integer()]
    if any(text in numbers for text in measured) or len(measured) > 10:
        raise _continuous(where, at(measured[0]))
    name_of = {text: str(int(numbers[text])) if text in numbers else text for text in texts}
    names = set(name_of.values())
    if len(names) > 2 and names <= _NO | _YES:  # files that were joined, each with its own spelling
        name_of = {text: str(int(name in _YES)) for text, name in name_of.items()}
        names = set(name_of.values())
    elif numbers and len(numbers) < len(texts) and len(names) > 2:
        word, number = next(text for text in texts if text not in numbers), next(iter(numbers))
        raise InputError(f"{where} mixes numbers and words: {at(number)}, and {at(word)}. Leave a missing label empty.")

    if len(names) < 2:
        raise InputError(f"{where} has {f'the single class {listed(names)}' if names else 'no labels'}; it needs two.")
    if len(names) > min(max(cells.isin(texts).sum() / 10, 10), _MOST_CLASSES) or (numbers and len(names) > 20):
        if numbers:
            raise _continuous(where, f"it has {len(names)} different numbers")
        raise InputError(f"{where} has {len(names)} different words, too many for classes.")
    ordered = sorted(names, key=int) if len(numbers) == len(texts) else _in_order(sorted(names))
    y = cells.map({text: ordered.index(name) for text, name in name_of.items()}).fillna(-1)
    return Classes(y.to_numpy(np.int64), tuple(ordered))


def _continuous(where: str, evidence: str) -> InputError:
    return InputError(
        f"{where} is continuous ({evidence}), and Leakboard measures classifiers, not regression. "
        "Cut it at a threshold into classes such as 0 and 1."
    )


def _in_order(words: list[str]) -> list[str]:
    if len(words) != 2:
        return words
    first, second = words
    negated = _NEGATION.fullmatch(second)
    opposite = (negated and negated[2] == first) or (first.endswith("+") and second.endswith("-"))
    return [second, first] if opposite or second in _NO or first in _YES else words
