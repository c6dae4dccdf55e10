"""The front page of a folder that holds several boards."""

from collections.abc import Mapping

from bench.report.findings import board_findings, winner_on_other_boards
from bench.report.page import PAGE, render
from bench.report.sections import sections, warnings_of
from bench.results.board import Results

INDEX = "index.html"


def index(boards: Mapping[str, Results]) -> str:
    """Make a page that gives each board's findings and links to it. The board with the most methods comes first.

    Args:
        boards: The boards, by the names of their folders.

    Returns:
        The page's HTML.
    """
    names = sorted(boards, key=lambda name: (-boards[name].methods.method.nunique(), name))
    sections_by_board = {name: list(sections(boards[name])) for name in names}
    summaries = []
    for name, board_sections in sections_by_board.items():
        other_sections = []
        for other_name in names:
            if other_name != name:
                other_sections += sections_by_board[other_name]
        summaries.append(
            {
                "name": name,
                "page": f"{name}/{PAGE}",
                "results": boards[name],
                "sections": board_sections,
                "findings": board_findings(board_sections) + winner_on_other_boards(board_sections, other_sections),
                "warnings": warnings_of(board_sections),
            }
        )
    return render("index.html.jinja", boards=summaries)
