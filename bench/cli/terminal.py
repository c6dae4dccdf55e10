"""Print tables and boards in the terminal."""

import math
import textwrap
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench.report import summary
from bench.report.findings import board_methods, hidden_leak_sentences
from bench.report.sections import Section, sections, warnings_of
from bench.report.tables import FigureTable, divisions, entry_table, method_table, undefended_table
from bench.report.values import Value
from bench.results.board import Results
from bench.results.tables import Row

WIDTH = 100
"""No line is longer than this, unless it holds a longer path."""

_COLUMNS = ("utility", "leakage", "worst_class_leakage", "weights_leakage", "tpr_at_1pct_fpr", "protection")
_HEADING_WIDTH = 10
_LONGEST_WORD = 28
"""The room that is left for a name beside all of `_COLUMNS`."""
_MOST_ENTRIES = 40
"""A board with more entries is shown by its methods alone."""
_MOST_METHODS = 10
"""A longer division of such a board is shown only down to this place."""
_NEIGHBOURS = 2
"""A method that has just joined a board is shown with this many above it, and as many below."""
_TERMS = (
    "Leakage is the AUC of the best attack: 0.5 is guessing, and 1 is certainty. Protection is the share of the leak "
    "removed at equal utility. ± reaches the farther end of a 95% interval."
)
_TPR_TERM = "TPR at 1% FPR is the share of training graphs found while 1% of the other graphs are accused."


def show_table(title: str, headings: Iterable[tuple[str, bool]], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. A cell that is too wide for the terminal is folded, and never cut.

    Args:
        title: The line above the table.
        headings: Each column's heading, and whether it holds text. Text is aligned left, and numbers right.
        rows: The cells of each row. They are printed as they are, and never read as markup.
    """
    console = _console()
    columns = []
    for heading, is_text in headings:
        columns.append(Column(heading, justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text))
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    console.print(f"\n{title}", style="bold")
    console.print(table)


def show_paragraph(*sentences: str) -> None:
    """Print an empty line, and then sentences. Lines break between words only, so that a path can be copied."""
    text = " ".join(sentences)
    print("\n" + textwrap.fill(text, _console().width, break_long_words=False, break_on_hyphens=False))


def show_board(results: Results, out: Path, newcomers: Collection[str] = ()) -> None:
    """Print a board's main figures and its warnings, and end with a few sentences on what they mean.

    Args:
        results: The board.
        out: The folder that it was saved in.
        newcomers: The methods that an update has just added. The output then ends with their places.
    """
    board_sections = list(sections(results))
    methods = board_methods(board_sections)
    joins_others = any(method["method"] not in ("none", *newcomers) for method in methods)
    places = _places(methods, newcomers) if joins_others else []
    has_defenses = any(method["method"] != "none" for method in methods)
    is_small = len(results.leaderboard) <= _MOST_ENTRIES

    terms = [_TERMS]
    if is_small and (has_defenses or len(board_sections) == 1):
        for section in board_sections:
            _show_figures(section.heading, entry_table(section, section.entry_rows, _COLUMNS))
    elif not places:
        _show_figures("Without a defense", undefended_table(board_sections, _COLUMNS))
    if (is_small or not places) and results.leaderboard.tpr_at_1pct_fpr.notna().any():
        terms.append(_TPR_TERM)
    if len(board_sections) > 1 or not is_small:
        _show_methods(methods, board_sections, newcomers if places else ())
    show_paragraph(*terms)

    if is_small or not places:
        _show_warnings(board_sections)
    what_to_open = f"Open {out / 'report.html'} for the plots, or leaderboard.csv beside it for every figure."
    if places:
        show_paragraph(what_to_open, *places)
    else:
        best = summary.best_defense(methods, board_sections)
        show_paragraph(summary.what_leaks(board_sections), *([best] if best else []), what_to_open)


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, WIDTH) if console.is_terminal else WIDTH
    return console


def _places(methods: Sequence[Row], newcomers: Collection[str]) -> list[str]:
    """Return a sentence on the rank of each newcomer that has one."""
    sentences = []
    for name, division in divisions(methods).items():
        sentences += [summary.place_of(method, name, division) for method in division if method["method"] in newcomers]
    return sentences


def _show_methods(methods: Sequence[Row], board_sections: Sequence[Section], newcomers: Collection[str]) -> None:
    """Print the top of each division or, if there are newcomers, those with their neighbours."""
    for name, division in divisions(methods).items():
        shown = _with_neighbours(division, newcomers) if newcomers else division[:_MOST_METHODS]
        if not shown:
            continue
        title = name.capitalize() if len(shown) == len(division) else f"{len(shown)} of the {len(division)} {name}"
        if len(board_sections) > 1:
            title += ", over all datasets and models"
        _show_figures(title, method_table(shown, division, board_sections))


def _with_neighbours(division: Sequence[Row], newcomers: Collection[str]) -> list[Row]:
    new_places = [place for place, method in enumerate(division) if method["method"] in newcomers]
    shown = []
    for place, method in enumerate(division):
        if any(abs(place - new_place) <= _NEIGHBOURS for new_place in new_places):
            shown.append(method)
    return shown


def _show_warnings(board_sections: Sequence[Section]) -> None:
    hidden_leaks = hidden_leak_sentences(board_sections)
    if hidden_leaks:
        show_paragraph("Warning:", *hidden_leaks)
    for warning in warnings_of(board_sections):
        show_paragraph("Warning:", warning)


def _show_figures(title: str, table: FigureTable) -> None:
    """Print a table of figures, with each row's notes under its name."""
    rows = []
    for row in table.rows:
        name = _with_short_words(row.name)
        if row.notes:
            name += f"\n({'; '.join(row.notes)})"
        rows.append(["" if row.rank is None else str(row.rank), name, *map(_short_text, row.figures)])
    headings = [("#", False), (table.name_heading, True)]
    for heading in table.headings:
        lines = textwrap.fill(heading, _HEADING_WIDTH, break_long_words=False, break_on_hyphens=False)
        headings.append((lines, False))
    if not table.is_ranked:
        headings = headings[1:]
        rows = [cells[1:] for cells in rows]
    show_table(title, headings, rows)


def _with_short_words(name: str) -> str:
    """Break each long word of a SPEC after its bracket. The table would otherwise fold it in the middle of a number."""
    words = [word.replace("(", "(\n", 1) if len(word) > _LONGEST_WORD else word for word in name.split(" ")]
    return " ".join(words)


def _short_text(figure: Value | None) -> str:
    """Write a figure as "0.57±0.04". The distance is to the farther end of its interval, and is rounded up."""
    if figure is None:
        return ""
    if figure.low is None or figure.high is None:
        return f"{figure.number:z.2f}"
    distance = max(figure.high - figure.number, figure.number - figure.low)
    return f"{figure.number:z.2f}±{math.ceil(round(distance * 100, 4)) / 100:.2f}"
