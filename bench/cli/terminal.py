"""Print tables and boards in the terminal."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench.report.findings import findings, overall_findings
from bench.report.sections import sections, warnings_of
from bench.report.tables import overall_table, section_tables
from bench.results.board import Results

_WIDTH_WHEN_REDIRECTED = 200


def show_table(title: str, headings: Iterable[tuple[str, bool]], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. A cell that is too wide for the terminal is folded, and never cut.

    Args:
        title: The line above the table.
        headings: Each column's heading, and whether it holds text. Text is aligned left, and numbers right.
        rows: The cells of each row. They are printed as they are, and never read as markup.
    """
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _WIDTH_WHEN_REDIRECTED
    columns = []
    for heading, is_text in headings:
        columns.append(Column(heading, justify="left" if is_text else "right", overflow="fold"))
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    console.print(f"\n{title}", style="bold")
    console.print(table)


def show_board(results: Results, out: Path) -> None:
    """Print a board's tables, findings and warnings, and say where its files are.

    Args:
        results: The board.
        out: The folder that it was saved in.
    """
    board_sections = list(sections(results))
    for section in board_sections:
        for table in section_tables(section):
            title = f"{section.title}: methods" if "method" in table.columns else section.title
            show_table(title, table.headings, table.texts)
        print(section.caption, *findings(section), sep="\n")
    overall = overall_table(results)
    if overall.rows:
        show_table("Over all workloads", overall.headings, overall.texts)
        print(*overall_findings(results), sep="\n")
    for warning in warnings_of(board_sections):
        print(f"\nWarning: {warning}")
    print(f"\nWrote {out / 'leaderboard.csv'} and {out / 'report.html'}.")
