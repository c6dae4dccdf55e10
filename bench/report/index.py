"""The front page of a folder of boards."""

from collections.abc import Mapping

from bench.report.findings import board_findings, elsewhere
from bench.report.page import PAGE, render
from bench.report.sections import sections, warnings_of
from bench.results.board import Results

INDEX = "index.html"


def index(boards: Mapping[str, Results]) -> str:
    """By the names of their folders. The board that compares the most methods leads."""
    ordered = sorted(boards.items(), key=lambda board: (-board[1].methods.method.nunique(), board[0]))
    every = [section for _, results in ordered for section in sections(results)]
    shown = [
        {
            "name": name,
            "page": f"{name}/{PAGE}",
            "results": results,
            "sections": (own := [section for section in every if section.results is results]),
            "findings": board_findings(own) + elsewhere(own, [section for section in every if section not in own]),
            "warnings": warnings_of(own),
        }
        for name, results in ordered
    ]
    return render("index.html.jinja", boards=shown)
