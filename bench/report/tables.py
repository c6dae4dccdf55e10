"""A board's tables with every cell as text. The terminal, the page, Markdown and LaTeX all start from these."""

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.report.findings import interval_text, null_value
from bench.report.sections import Section, hidden_weight_leaks, overall_methods, sections
from bench.results.board import Results
from bench.results.columns import TABLES, Column
from bench.results.names import group_word

_TEXT_TYPES = ("string", "verdict")
_WHOLE_NUMBER_COLUMNS = ("rank", "entries", "workloads")


class TextCell(NamedTuple):
    """One cell of a table.

    Attributes:
        text: The value as a reader sees it. It is empty if the value was not measured.
        value: What the page sorts by.
        note: What follows in smaller type, such as an interval or the attack that gave the figure.
    """

    text: str
    value: float | str
    note: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.note}".strip()


class TextTable(NamedTuple):
    """A table that is ready to be shown.

    Attributes:
        columns: The heading and the meaning of each column, by its name in the CSV file.
        rows: The cells of each row, by the same names and in the same order.
    """

    columns: dict[str, Column]
    rows: list[dict[str, TextCell]]

    @property
    def headings(self) -> list[tuple[str, bool]]:
        """Each column's heading, and whether it holds text. Text is aligned to the left, and numbers to the right."""
        return [(column.heading, column.type in _TEXT_TYPES) for column in self.columns.values()]

    @property
    def texts(self) -> list[list[str]]:
        """The rows as plain strings, with each cell's note after its value."""
        return [list(map(str, row.values())) for row in self.rows]


def format_cell(row: pd.Series, column: str) -> TextCell:
    """Turn one value into text, with its 95% interval if the row has one.

    Args:
        row: A row of one of the board's tables.
        column: The name of the value's column.

    Returns:
        The cell.
    """
    value = row[column]
    if pd.isna(value):
        return TextCell("", "")
    if isinstance(value, str):
        return TextCell(value, value)
    if isinstance(value, bool | np.bool_):
        answer = "yes" if value else "no"
        return TextCell(answer, answer)
    if column in _WHOLE_NUMBER_COLUMNS:
        return TextCell(f"{value:.0f}", value)
    if column == "epsilon":
        return TextCell(_epsilon_text(value), value)
    text = f"{value:.2f}" if column.endswith("protection") else f"{value:.3f}"
    return TextCell(text, value, _interval_note(row, column))


def _epsilon_text(epsilon: float) -> str:
    """Write epsilon with three digits, or as a whole number. It is rounded up, since a lower one would claim more."""
    if 100 <= epsilon < math.inf:
        return str(math.ceil(epsilon))
    rounded_up = Context(prec=3, rounding=ROUND_CEILING).create_decimal(str(epsilon))
    return f"{float(rounded_up):g}"


def _interval_note(row: pd.Series, column: str) -> str:
    """Return the interval of a value as text, or "" if it has none."""
    low = row.get(f"{column}_lo", pd.NA)
    high = row.get(f"{column}_hi", pd.NA)
    if pd.isna(low) or pd.isna(high):
        return ""
    if not column.endswith(("protection", "leakage")):
        return f"± {max(high - row[column], row[column] - low):.3f}"

    # These intervals are not symmetric, and a reader looks for whether they reach 0.5 or 0. So both ends are given.
    note = interval_text(low, high, null_value(column))
    if column.endswith("class_leakage"):
        class_name = row[column.removesuffix("_leakage")]
        note += f", {group_word(row)} {class_name}"
    return f"({note})"


def overall_table(results: Results) -> TextTable:
    """Make the table of each method's protection over all datasets and models.

    Args:
        results: The board.

    Returns:
        The table. It has no rows if the board has only one dataset and model.
    """
    return _protection_table("overall", overall_methods(results), sections(results))


def method_table(section: Section) -> TextTable:
    """Make the table of each method's protection on one dataset and model.

    Args:
        section: That part of the board.

    Returns:
        The table, with the best method first.
    """
    return _protection_table("methods", section.methods, [section])


def entry_table(section: Section) -> TextTable:
    """Make the table of each entry's utility and leakage on one dataset and model.

    Args:
        section: That part of the board.

    Returns:
        The table, in the order of rank.
    """
    table = _text_table("leaderboard", section.entries, omit=_repeated_columns(section))
    if "utility" in table.columns:
        name = section.utility_name
        table.columns["utility"] = table.columns["utility"]._replace(heading=name[0].upper() + name[1:])
    for key, column in table.columns.items():
        if key.endswith("class_leakage"):
            table.columns[key] = column._replace(heading=column.heading.replace("class", section.group_word))

    # The attack that finds the most members at 1% is named only where it is not the row's worst attack.
    for row in table.rows:
        rate = row.get("tpr_at_1pct_fpr")
        if rate is None or not rate.text:
            continue
        attack = section.best_attacks_at_1pct_fpr[row["defense"].text]
        if attack != row["worst_attack"].text:
            row["tpr_at_1pct_fpr"] = rate._replace(note=f"({attack})")
    return table


def section_tables(section: Section) -> list[TextTable]:
    """Make the tables that the terminal and Markdown show for one dataset and model.

    Args:
        section: That part of the board.

    Returns:
        The table of methods and then that of entries. If each method has one entry, the first is left out.
    """
    if section.has_several_settings:
        return [method_table(section), entry_table(section)]
    return [entry_table(section)]


def _repeated_columns(section: Section) -> tuple[str, ...]:
    """Name the columns of the leaderboard that would only repeat another column in this section."""
    entries = section.entries
    repeated = []
    if entries.worst_class_leakage.equals(entries.rare_class_leakage):
        repeated.append("worst_class_leakage")
    has_one_task = section.group_word == "task" and entries.rare_class_leakage.equals(entries.leakage)
    if has_one_task:
        repeated.append("rare_class_leakage")
    if entries.weights_worst_class_leakage.equals(entries.weights_leakage):
        repeated.append("weights_worst_class_leakage")
    return tuple(repeated)


def _protection_table(table_name: str, methods: pd.DataFrame, board_sections: Iterable[Section]) -> TextTable:
    """Format rows of `methods.csv` or `overall.csv`, which rest on these sections, with what a reader must not miss.

    That is the help of public data, and a leak of one class or task that the protection of the weights does not show.
    """
    table = _text_table(table_name, methods)
    hidden_leaks = hidden_weight_leaks(board_sections)
    for row, uses_public_data in zip(table.rows, methods.public_data, strict=True):
        if uses_public_data:
            row["method"] = row["method"]._replace(note="(uses public data)")
        entry = hidden_leaks.get(row["method"].text)
        protection = row.get("weights_protection")
        if entry is not None and protection is not None and protection.text:
            caveat = f"but one {group_word(entry)} leaks {entry.weights_worst_class_leakage:.2f}"
            row["weights_protection"] = protection._replace(note=f"{protection.note}, {caveat}")
    return table


def _text_table(table_name: str, frame: pd.DataFrame, omit: tuple[str, ...] = ()) -> TextTable:
    """Format the columns that have a heading, but for those in `omit` and those that are empty in every row."""
    declared = TABLES[table_name]
    is_filled = (frame.notna() & (frame.astype(str) != "")).any()
    names = [name for name, column in declared.items() if column.heading and is_filled[name] and name not in omit]
    names.sort(key=lambda name: name != "rank")
    rows = []
    for _, row in frame.iterrows():
        rows.append({name: format_cell(row, name) for name in names})
    return TextTable({name: declared[name] for name in names}, rows)
