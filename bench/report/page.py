"""A board's web page, and the whole report around it: the figures, the Markdown and the LaTeX."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from bench.report import tables
from bench.report.drawing import RenderedFigure, overview_figure, section_figures, styled
from bench.report.figures.style import MOST_ENTRIES, looks_of
from bench.report.findings import board_findings, findings
from bench.report.glossary import describe
from bench.report.latex import latex
from bench.report.markdown import markdown
from bench.report.sections import Section, sections, warnings_of
from bench.results.board import Results
from bench.results.columns import FLAGS
from bench.results.methods import BASELINES
from bench.results.names import method_of, names_in

PAGE = "report.html"
MOST_BYTES = 2_900_000
"""The figures that would make the page larger than this are only linked to, and not embedded."""
MOST_WITH_DETAILS = 150
"""At most this many entries of a page can be opened to show their attacks and classes."""

_MARKUP_BYTES_PER_FIGURE = 500
_MOST_MOLECULES = 5


def _format_rate(value: float) -> str:
    """Write a number with three decimals, or nothing if it was not measured."""
    return "" if pd.isna(value) else f"{value:.3f}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["rate"] = _format_rate

_RowPair = tuple[pd.Series, pd.Series | None]
"""An entry's row of a table, and the matching row of the undefended model if it has one."""


class _EntryDetails(NamedTuple):
    """What the page shows when a reader opens an entry.

    Attributes:
        attacks: The rows of `attacks.csv`, the strongest attack first.
        classes: The rows of `classes.csv`.
        has_weights: Whether any of those has a figure for the weights.
        at_risk: The first few rows of `at_risk.csv`, if the graphs came from a table of molecules.
    """

    attacks: list[_RowPair]
    classes: list[_RowPair]
    has_weights: bool
    at_risk: list[dict[str, Any]]


def report_files(
    results: Results, table_files: Collection[str], *, drawn: bool = True, brief: bool = False
) -> dict[str, bytes]:
    """Make the report of a board. Nothing is written to the disk.

    Args:
        results: The board.
        table_files: The names of the tables that lie beside the page, which links to them.
        drawn: Whether to draw the figures, which takes most of the time.
        brief: Whether to leave out the PDF files of the figures.

    Returns:
        The content of each file, by its path within the output folder.
    """
    board_sections = list(sections(results))
    overview = None
    figures: dict[Section, list[RenderedFigure]] = {section: [] for section in board_sections}
    if drawn:
        looks = looks_of(results.leaderboard.defense.map(method_of))
        with styled():
            overview = overview_figure(board_sections, looks, brief)
            for section in board_sections:
                figures[section] += section_figures(section, looks, brief)
    all_figures = _by_importance(overview, figures)

    values = _page_values(results, board_sections, table_files) | {"overview": overview, "figures": figures}
    page = render("board.html.jinja", embedded={figure.path for figure in all_figures}, **values)
    excess_bytes = len(page.encode()) - MOST_BYTES
    if excess_bytes > 0:
        room = sum(len(figure.data_url) for figure in all_figures) - excess_bytes
        page = render("board.html.jinja", embedded=_paths_that_fit(all_figures, room), **values)

    files: dict[str, bytes] = {}
    for figure in all_figures:
        files |= figure.files
    files[PAGE] = page.encode()
    files["leaderboard.md"] = markdown(results).encode()
    files["leaderboard.tex"] = latex(results).encode()
    return files


def render(template: str, **values: Any) -> str:
    """Fill in a template. Every value is escaped, so users' text stays text.

    Args:
        template: The name of a file in the folder `templates`.
        **values: The template's variables.

    Returns:
        The HTML.
    """
    return _TEMPLATES.get_template(template).render(**values)


def _page_values(results: Results, board_sections: Sequence[Section], table_files: Collection[str]) -> dict[str, Any]:
    """Return the variables of the board's template, but for its figures."""
    about = results.about
    leaderboard = results.leaderboard

    defense_names = set()
    for spec in leaderboard.defense:
        defense_names.update(names_in(spec))
    row_of_attack = {method_of(row.attack): row for row in results.attacks.itertuples()}

    methods = []
    for section in board_sections:
        methods += list(section.best_entries.index)
    details = {}
    for section in board_sections[:MOST_WITH_DETAILS]:
        details[section] = _entry_details(section, count=max(MOST_WITH_DETAILS // len(board_sections), 1))

    used_flags = " ".join(leaderboard["flags"]).split()
    downloads = sorted(table_files, key=lambda name: (name != "leaderboard.csv", name))
    return {
        "about": about,
        "sections": board_sections,
        "board_findings": board_findings(board_sections),
        "section_findings": findings,
        "warnings": warnings_of(board_sections),
        "tables": tables,
        "overall": tables.overall_table(results),
        "details": details,
        "methods": list(dict.fromkeys(methods))[:MOST_ENTRIES],
        "baselines": BASELINES,
        "defenses": {name: describe(name, results) for name in defense_names},
        "attacks": {name: (describe(name, results).summary, row) for name, row in row_of_attack.items()},
        "flags": {flag: meaning for flag, meaning in FLAGS.items() if flag in used_flags},
        "downloads": [*downloads, "leaderboard.tex", "leaderboard.md"],
        "command": _command_to_reproduce(about["commands"]),
        "versions": sorted(set(leaderboard.version) - {""}),
    }


def _command_to_reproduce(commands: Sequence[str]) -> str:
    """Join the runs that a board came from into one shell command, in which each adds its entries to one folder."""
    if len(commands) == 1:
        return commands[0]
    shell_steps = []
    python_steps = []
    for command in commands:
        if command.startswith("bench."):
            call = f"{command.removesuffix(')')}, update=True, out='board')"
            python_steps.append(shlex.join(["python", "-c", f"import bench; {call}"]))
        else:
            shell_steps.append(f"{command} --update --out board")
    return " &&\n".join(shell_steps + python_steps)


def _entry_details(section: Section, count: int) -> dict[str, _EntryDetails]:
    """Return the details of a section's `count` best ranked entries, by their SPECs."""
    strength = (section.attacks.auc - 0.5).abs()
    attacks = section.attacks.loc[strength.sort_values(ascending=False, kind="stable").index]
    classes = section.rows_of("classes")
    molecules = section.rows_of("at_risk").dropna(subset="line")
    details = {}
    for spec in section.measured.index[:count]:
        details[spec] = _EntryDetails(
            attacks=_pair_with_undefended(attacks, spec, on="attack")[:MOST_ENTRIES],
            classes=_pair_with_undefended(classes, spec, on="class")[:MOST_ENTRIES],
            has_weights=classes.weights_leakage[classes.defense == spec].notna().any(),
            at_risk=molecules[molecules.defense == spec][:_MOST_MOLECULES].to_dict("records"),
        )
    return details


def _pair_with_undefended(table: pd.DataFrame, spec: str, on: str) -> list[_RowPair]:
    """Pair each of an entry's rows with the undefended model's row that has the same value in the column `on`."""
    undefended_rows = {row[on]: row for _, row in table[table.defense == "none"].iterrows()}
    return [(row, undefended_rows.get(row[on])) for _, row in table[table.defense == spec].iterrows()]


def _by_importance(
    overview: RenderedFigure | None, figures: Mapping[Section, Sequence[RenderedFigure]]
) -> list[RenderedFigure]:
    """Order a board's figures: the overview, then the first of each section, then the second of each, and so on."""
    places_and_figures: list[tuple[int, RenderedFigure]] = []
    for figures_of_section in figures.values():
        places_and_figures += enumerate(figures_of_section)
    places_and_figures.sort(key=lambda pair: pair[0])
    ordered = [figure for _, figure in places_and_figures]
    return ordered if overview is None else [overview, *ordered]


def _paths_that_fit(figures: Sequence[RenderedFigure], room: int) -> set[str]:
    """Go through the figures in order, and return the paths of those that still fit into `room` bytes of a page."""
    paths = set()
    for figure in figures:
        size = len(figure.data_url) + _MARKUP_BYTES_PER_FIGURE
        if size < room:
            room -= size
            paths.add(figure.path)
    return paths
