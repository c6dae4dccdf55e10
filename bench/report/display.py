"""A section's tables as text, for the terminal, the page and Markdown."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from bench.report.findings import findings
from bench.report.glossary import TERMS, Term
from bench.report.sections import Section, sections
from bench.results.tables import Results

_TEXT = ("method", "defense", "worst_attack", "flags", "beats_baselines")
_OF_METHODS = list(TERMS)[: list(TERMS).index("rank")]
_OF_ENTRIES = list(TERMS)[list(TERMS).index("rank") :]


class Shown(NamedTuple):
    text: str
    value: float | str
    """To sort by."""
    note: str = ""
    """The interval, or whose figure it is."""

    def __str__(self) -> str:
        return f"{self.text} {self.note}".strip()


class Table(NamedTuple):
    terms: dict[str, Term]
    rows: list[dict[str, Shown]]

    @property
    def headings(self) -> list[tuple[str, bool]]:
        """Each with whether its column holds text."""
        return [(term.heading, key in _TEXT) for key, term in self.terms.items()]

    @property
    def texts(self) -> list[list[str]]:
        return [[str(cell) for cell in row.values()] for row in self.rows]


def shown(row: pd.Series, key: str) -> Shown:
    value = row[key]
    if key in _TEXT or pd.isna(value):
        text = "" if pd.isna(value) else value if isinstance(value, str) else "yes" if value else "no"
        return Shown(text, text)
    if key in ("rank", "entries", "epsilon"):
        return Shown(f"{value:.3g}" if value < 1000 else f"{value:.0f}", value)
    low, high = row.get(f"{key}_lo", pd.NA), row.get(f"{key}_hi", pd.NA)
    if key == "worst_class_leakage":
        return Shown(f"{value:.3f}", value, f"({row.worst_class})")
    if pd.isna(low) or pd.isna(high):
        return Shown(f"{value:.3f}", value)
    if key == "protection":
        return Shown(f"{value:.2f}", value, f"({low:.2f} to {high:.2f})")
    return Shown(f"{value:.3f}", value, f"± {max(high - value, value - low):.3f}")


def _table(frame: pd.DataFrame, keys: Sequence[str]) -> Table:
    """Without the columns that are empty in every row."""
    filled = (frame.notna() & (frame.astype(str) != "")).any()
    keys = [key for key in keys if filled[key] or key in ("rank", "utility", "leakage")]
    return Table(
        {key: TERMS[key] for key in keys}, [{key: shown(row, key) for key in keys} for _, row in frame.iterrows()]
    )


def method_table(section: Section) -> Table:
    return _table(section.methods, _OF_METHODS)


def entry_table(section: Section) -> Table:
    table, name = _table(section.board, _OF_ENTRIES), section.utility_name
    table.terms["utility"] = TERMS["utility"]._replace(heading=name[0].upper() + name[1:])
    for row in table.rows:
        if (rate := row.get("tpr_at_1pct_fpr")) and rate.text:
            attack = section.tail_attacks[row["defense"].text]
            row["tpr_at_1pct_fpr"] = rate._replace(note="" if attack == row["worst_attack"].text else f"({attack})")
    return table


def tables(section: Section) -> list[Table]:
    """Methods come first, unless each has only one entry."""
    return [method_table(section)] * section.by_methods + [entry_table(section)]


def _markdown_text(text: str) -> str:
    """An underscore within a word means nothing to Markdown, and is left as it is."""
    return re.sub(r"[\\`*\[\]<>|~&#$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _markdown_table(table: Table) -> str:
    rows = [
        [heading for heading, _ in table.headings],
        [":--" if is_text else "--:" for _, is_text in table.headings],
        *(map(_markdown_text, row) for row in table.texts),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown(results: Results) -> str:
    parts = []
    for section in sections(results):
        parts += [f"## {_markdown_text(section.title)}", *map(_markdown_table, tables(section))]
        parts.append(_markdown_text(" ".join([*findings(section), section.caption, *section.warnings])))
    return "\n\n".join(parts) + "\n"
