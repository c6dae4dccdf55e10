"""A section's tables as text, for the terminal, the page and Markdown."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.report.findings import ends, findings, overall_findings
from bench.report.sections import Section, overall_methods, sections
from bench.results.board import Results
from bench.results.columns import TABLES, Column

_TEXT = ("string", "verdict")


class Shown(NamedTuple):
    text: str
    value: float | str
    """To sort by."""
    note: str = ""
    """The interval, or whose figure it is."""

    def __str__(self) -> str:
        return f"{self.text} {self.note}".strip()


class Table(NamedTuple):
    terms: dict[str, Column]
    rows: list[dict[str, Shown]]

    @property
    def headings(self) -> list[tuple[str, bool]]:
        """Each with whether its column holds text."""
        return [(term.heading, term.type in _TEXT) for term in self.terms.values()]

    @property
    def texts(self) -> list[list[str]]:
        return [[str(cell) for cell in row.values()] for row in self.rows]


def shown(row: pd.Series, key: str) -> Shown:
    value = row[key]
    if isinstance(value, str | bool | np.bool_) or pd.isna(value):
        text = "" if pd.isna(value) else value if isinstance(value, str) else "yes" if value else "no"
        return Shown(text, text)
    if key in ("rank", "entries", "workloads", "epsilon"):
        return Shown(f"{value:.3g}" if value < 1000 else f"{value:.0f}", value)
    low, high = row.get(f"{key}_lo", pd.NA), row.get(f"{key}_hi", pd.NA)
    text = f"{value:.2f}" if key.endswith("protection") else f"{value:.3f}"
    if pd.isna(low) or pd.isna(high):
        return Shown(text, value)
    # These intervals are not symmetric, and whether they reach 0.5 or 0 is what a reader looks for.
    if key.endswith(("protection", "leakage")):
        whose = f", class {row[key.removesuffix('_leakage')]}" if key.endswith("class_leakage") else ""
        return Shown(text, value, f"({ends(low, high, 0.5 * key.endswith('leakage'))}{whose})")
    return Shown(text, value, f"± {max(high - value, value - low):.3f}")


def _table(name: str, frame: pd.DataFrame) -> Table:
    """The columns that have a heading, without those that are empty in every row."""
    filled = (frame.notna() & (frame.astype(str) != "")).any()
    keys = [key for key, column in TABLES[name].items() if column.heading and filled[key]]
    if name == "leaderboard" and frame.worst_class_leakage.equals(frame.rare_class_leakage):
        keys = [key for key in keys if key != "worst_class_leakage"]
    if name == "leaderboard" and frame.majority_acc.isna().all() and frame.rare_class_leakage.equals(frame.leakage):
        keys = [key for key in keys if key != "rare_class_leakage"]  # there is one task
    if name == "leaderboard" and frame.weights_worst_class_leakage.equals(frame.weights_leakage):
        keys = [key for key in keys if key != "weights_worst_class_leakage"]
    keys.sort(key=lambda key: key != "rank")
    rows = [{key: shown(row, key) for key in keys} for _, row in frame.iterrows()]
    for row, public in zip(rows, frame.get("public_data", ()), strict=False):
        row["method"] = row["method"]._replace(note="(uses public data)" * bool(public))
    return Table({key: TABLES[name][key] for key in keys}, rows)


def overall_table(results: Results) -> Table:
    return _table("overall", overall_methods(results))


def method_table(section: Section) -> Table:
    return _table("methods", section.methods)


def entry_table(section: Section) -> Table:
    table, name = _table("leaderboard", section.board), section.utility_name
    if "utility" in table.terms:
        table.terms["utility"] = table.terms["utility"]._replace(heading=name[0].upper() + name[1:])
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
    if (overall := overall_table(results)).rows:
        parts += ["## Over all workloads", _markdown_table(overall), *map(_markdown_text, overall_findings(results))]
    for section in sections(results):
        parts += [f"## {_markdown_text(section.title)}", *map(_markdown_table, tables(section))]
        parts += map(_markdown_text, [*findings(section), " ".join([section.caption, *section.warnings])])
    return "\n\n".join(parts) + "\n"
