"""Tables and boards as the terminal shows them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench.report.display import as_text, sections


def show_table(title: str, headings: Iterable[tuple[str, bool]], rows: Iterable[Sequence[str]]) -> None:
    """Each heading comes with whether its column holds text. Text is folded to fit a terminal, and never cut."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    columns = [Column(h, justify="left" if is_text else "right", overflow="fold") for h, is_text in headings]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    console.print(f"\n{title}", style="bold")
    console.print(table)


def show_board(results, out: Path) -> None:
    board = results.leaderboard
    for section in sections(board):
        show_table(section.title, section.headings, ([as_text(shown) for shown in row] for row in section.rows))
        print(section.caption)
    print(f"\nWrote {out / 'leaderboard.csv'} and {out / 'report.html'}.")
