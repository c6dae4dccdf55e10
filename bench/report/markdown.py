"""A board as Markdown: its tables, its findings and its warnings."""

import re
from collections.abc import Sequence

from bench.report.findings import findings, overall_findings
from bench.report.sections import Section, sections
from bench.report.tables import FigureTable, divisions, entry_table, method_table
from bench.results.board import Results
from bench.results.tables import Row, rows_of

_COLUMNS = (
    "utility",
    "leakage",
    "rare_class_leakage",
    "worst_class_leakage",
    "weights_leakage",
    "weights_worst_class_leakage",
    "tpr_at_1pct_fpr",
    "canary_auc",
    "protection",
)
_TERMS = (
    "Leakage is the AUC with which the best attack tells a model's training graphs from other graphs: 0.5 is guessing, "
    "and 1 is certainty. TPR at 1% FPR is the share of the training graphs that an attack finds while it accuses 1% of "
    "the others. Protection is the share of the leak that a defense removes at equal utility. Brackets hold 95% "
    "intervals."
)
# An underscore within a word means nothing to Markdown, so only one at the start or the end of a word is matched.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#$!]|(?<![^\W_])_|_(?![^\W_])")


def markdown(results: Results) -> str:
    """Write a board as Markdown.

    Args:
        results: The board.

    Returns:
        The text of `leaderboard.md`.
    """
    board_sections = list(sections(results))
    blocks = [_TERMS]
    overall = _method_tables(rows_of(results.overall), board_sections)
    if overall:
        blocks += ["## Over all workloads", *overall]
        blocks += [_escape(paragraph) for paragraph in overall_findings(results)]
    for section in board_sections:
        blocks.append(f"## {_escape(section.heading)}")
        if section.has_several_settings:
            blocks += _method_tables(list(section.method_rows.values()), [section])
        blocks.append(markdown_table(_entry_table(section)))
        blocks += [_escape(paragraph) for paragraph in findings(section)]
        blocks.append(_escape(" ".join([section.caption, *section.warnings])))
    return "\n\n".join(blocks) + "\n"


def markdown_table(table: FigureTable) -> str:
    """Return the lines of one table as a single text."""
    headings = ["Rank", table.name_heading, *table.headings, "Notes"]
    alignments = ["--:", ":--", *["--:" for _ in table.headings], ":--"]
    lines = [headings, alignments]
    for row in table.rows:
        rank = "" if row.rank is None else str(row.rank)
        figures = ["" if figure is None else str(figure) for figure in row.figures]
        lines.append([rank, _escape(row.name), *figures, _escape("; ".join(row.notes))])
    if not any(row.notes for row in table.rows):
        lines = [cells[:-1] for cells in lines]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _entry_table(section: Section) -> FigureTable:
    """Make the table of all entries. Its notes also name the class or task that leaks most."""
    table = entry_table(section, section.entry_rows, _COLUMNS)
    if section.group_count > 1:
        for row, entry in zip(table.rows, section.entry_rows, strict=True):
            for column, label in (("worst_class", "worst"), ("weights_worst_class", "worst for the weights")):
                if column in entry:
                    row.notes.append(f"{label}: {section.describe_class(entry[column])}")
    return table


def _method_tables(methods: Sequence[Row], board_sections: Sequence[Section]) -> list[str]:
    """Return a heading and a table for each division of these methods."""
    blocks = []
    for name, division in divisions(methods).items():
        blocks.append(f"**{name.capitalize()}**")
        blocks.append(markdown_table(method_table(division, division, board_sections)))
    return blocks


def _escape(text: str) -> str:
    """Put a text on one line, and keep Markdown from reading any of it as markup."""
    one_line = " ".join(text.split())
    return _MARKUP.sub(r"\\\g<0>", one_line)
