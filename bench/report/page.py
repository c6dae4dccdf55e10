"""The whole report of a board: its pages, its figures, and its tables in Markdown and LaTeX."""

from collections.abc import Collection

from bench.report.drawing import RenderedFigure, overview_figure, section_figures, styled
from bench.report.figures.style import looks_of
from bench.report.latex import latex
from bench.report.markdown import markdown
from bench.report.sections import Section
from bench.report.site import Site
from bench.results.board import Results


def report_files(
    results: Results, table_files: Collection[str], *, drawn: bool = True, brief: bool = False
) -> dict[str, bytes]:
    """Make the report of a board. Nothing is written to the disk.

    Args:
        results: The board.
        table_files: The names of the tables that lie beside the page, which links to them.
        drawn: Whether to draw the figures that are files of their own, which takes most of the time.
        brief: Whether to keep those figures few and small, and leave out their PDF files.

    Returns:
        The content of each file, by its path within the output folder.
    """
    site = Site(results)
    files: dict[str, bytes] = {}
    overview = None
    figures: dict[Section, list[RenderedFigure]] = {section: [] for section in site.sections}
    if drawn:
        looks = looks_of(results.leaderboard.method)
        with styled():
            overview = overview_figure(site.sections, looks, brief)
            if overview is not None:
                files |= overview.files
            for section in site.sections:
                for figure in section_figures(section, looks, brief):
                    figures[section].append(figure)
                    files |= figure.files

    files |= site.pages(table_files, overview, figures)
    files["leaderboard.md"] = markdown(results).encode()
    files["leaderboard.tex"] = latex(results).encode()
    return files
