"""The words that people and programs write in a cell that has no value."""

import re
import unicodedata

_SURELY_MISSING = re.compile(
    r"""
    | [?.]+ | n[./]?a\.? | n/[dtr] | [-+]?nan | <na> | null | \\n
    | \#(n/a|nv|[a-z/0]+[!?]) | err:\d+                      # a spreadsheet's errors, such as #DIV/0!
    | missing | unknown | pending | tbd | equivocal | inconclusive.* | indeterminate
    | no[-_ ]?(data|result|value|call|fit)
    | (un|not[-_ ]?)(tested|determined|measured|available|applicable|done|run|evaluated|reported|assayed|specified)
    | not[-_ ]?(calculated|calculable)
    """,
    re.VERBOSE,
)
# These mean "no result" in one lab and the lowest grade in another: not determined or not detected, not tested or
# not toxic.
_MISSING_OR_LOWEST_GRADE = re.compile(r"none|nil|-{1,3}|n\.? ?[dt]\.?")


def plain_text(text: str) -> str:
    """Return a cell in one spelling: lower case, single spaces, ASCII dashes, and no full stop after a word."""
    text = re.sub("[\u2212\u2013\u2014]", "-", unicodedata.normalize("NFKC", text))
    text = " ".join(text.casefold().split())
    return re.sub(r"(?<=[a-z]{2})\.$", "", text)


def is_missing(text: str) -> bool:
    """Return whether a cell that should hold a number says that it has none, as "", "N/A", "ND" and "#DIV/0!" do."""
    return is_surely_missing(text) or bool(_MISSING_OR_LOWEST_GRADE.fullmatch(plain_text(text)))


def is_surely_missing(text: str) -> bool:
    """Return whether a cell has no value even among words, where "none", "ND" or "-" could be the lowest grade."""
    return bool(_SURELY_MISSING.fullmatch(plain_text(text)))
