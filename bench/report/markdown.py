"""A board as Markdown: its tables, its findings and its warnings."""

import re

from bench.report.findings import findings, overall_findings
from bench.report.sections import sections
from bench.report.tables import TextTable, overall_table, section_tables
from bench.results.board import Results

# An underscore within a word means nothing to Markdown, so only one at the start or the end of a word is matched.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#$!]|(?<![^\W_])_|_(?![^\W_])")


def markdown(results: Results) -> str:
    """Write a board as Markdown.

    Args:
        results: The board.

    Returns:
        The text of `leaderboard.md`.
    """
    blocks = []
    overall = overall_table(results)
    if overall.rows:
        blocks.append("## Over all workloads")
        blocks.append(_table(overall))
        blocks += [_escape(paragraph) for paragraph in overall_findings(results)]
    for section in sections(results):
        blocks.append(f"## {_escape(section.title)}")
        blocks += [_table(table) for table in section_tables(section)]
        blocks += [_escape(paragraph) for paragraph in findings(section)]
        blocks.append(_escape(" ".join([section.caption, *section.warnings])))
    return "\n\n".join(blocks) + "\n"


def _escape(text: str) -> str:
    """Put a text on one line, and keep Markdown from reading any of it as markup."""
    one_line = " ".join(text.split())
    return _MARKUP.sub(r"\\\g<0>", one_line)


def _table(table: TextTable) -> str:
    """Return the lines of one table as a single text."""
    headings = [heading for heading, _ in table.headings]
    alignments = [":--" if is_text else "--:" for _, is_text in table.headings]
    rows = [headings, alignments]
    for cells in table.texts:
        rows.append([_escape(cell) for cell in cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
