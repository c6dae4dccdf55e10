"""A board as LaTeX tables for a paper, with a row for each method and the datasets side by side."""

from collections.abc import Sequence

import pandas as pd

from bench.report.findings import clear_winner
from bench.report.glossary import method_title
from bench.report.sections import NO_EDITS, NO_REFERENCES, Section, sections, warnings_of
from bench.report.tables import format_cell
from bench.results.board import Results

SIDE_BY_SIDE = 2
"""The number of sections that fit across a page."""

_ESCAPES = {mark: "\\" + mark for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}
_CAPTION = (
    "Utility and leakage (the AUC of the strongest membership inference attack) of each method's best ranked "
    "setting, with 95% intervals. Protection is the share of the leak that a method removes at equal utility. "
    "Bold marks the best only where paired intervals separate it from the rest."
)


def latex(results: Results) -> str:
    """Write a board as LaTeX. Unless all of its sections fit in one table, each model gets tables of its own.

    Args:
        results: The board.

    Returns:
        The text of `leaderboard.tex`.
    """
    board_sections = list(sections(results))
    by_model: dict[str, list[Section]] = {}
    for section in board_sections:
        by_model.setdefault(section.model, []).append(section)
    groups = [board_sections] if len(board_sections) <= SIDE_BY_SIDE else list(by_model.values())

    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for group in groups:
        for start in range(0, len(group), SIDE_BY_SIDE):
            lines += _table_lines(group[start : start + SIDE_BY_SIDE])
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    """Put a text on one line, and keep LaTeX from reading any of it as a command."""
    return " ".join(text.split()).translate(str.maketrans(_ESCAPES))


def _table_lines(table_sections: Sequence[Section]) -> list[str]:
    """Return the lines of one table, in which these sections stand side by side."""
    methods = _methods_in_order(table_sections)
    results = table_sections[0].results
    columns = [["Method", *(_escape(method_title(method, results)) for method in methods)]]
    titles = [""]
    title_rules = ""
    for section in table_sections:
        section_columns = _section_columns(section, methods)
        first_column = len(columns) + 1  # LaTeX counts from 1
        for heading, cells in section_columns.items():
            columns.append([heading, *cells])
        titles.append(rf"\multicolumn{{{len(section_columns)}}}{{c}}{{{_escape(section.title)}}}")
        title_rules += rf"\cmidrule(lr){{{first_column}-{len(columns)}}}"

    headings, *rows = [_row_line(cells) for cells in zip(*columns, strict=True)]
    alignments = "l" + "r" * (len(columns) - 1)
    return [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_escape(_caption(table_sections))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _row_line(titles),
        title_rules,
        headings,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]


def _row_line(cells: Sequence[str]) -> str:
    """Join cells that are already escaped into one row of a table."""
    return " & ".join(cells) + r" \\"


def _methods_in_order(table_sections: Sequence[Section]) -> list[str]:
    """List each method once: the undefended model, and then the others as the first section ranks them."""
    methods = []
    for section in table_sections:
        methods += [*section.methods.method, *section.best_entries.index]
    return sorted(dict.fromkeys(methods), key=lambda method: method != "none")


def _section_columns(section: Section, methods: Sequence[str]) -> dict[str, list[str]]:
    """Return one section's columns by their headings. Each has a cell for each of the methods."""
    entries = section.best_entries
    utility_heading = section.utility_name.removeprefix("test ").replace("accuracy", "Accuracy").replace("²", "$^2$")
    columns = {
        utility_heading: _cells(entries, "utility", methods),
        "Leakage": _cells(entries, "leakage", methods),
    }
    if entries.rare_class_leakage.notna().any():
        columns[f"Rarest {section.group_word}"] = _cells(entries, "rare_class_leakage", methods)
    if len(section.methods):
        winner = clear_winner(section.methods)
        columns["Protection"] = _cells(section.methods.set_index("method"), "protection", methods, bold=winner)
    return columns


def _cells(by_method: pd.DataFrame, column: str, methods: Sequence[str], bold: str | None = None) -> list[str]:
    """Return a column's cell for each method. A method without a row gets a dash, and that named `bold` stands out."""
    cells = []
    for method in methods:
        text = "--"
        if method in by_method.index:
            text = _escape(str(format_cell(by_method.loc[method], column)))
        cells.append(rf"\textbf{{{text}}}" if method == bold else text)
    return cells


def _caption(table_sections: Sequence[Section]) -> str:
    """Return a table's caption, which admits to any of the stronger attacks on answers that did not run."""
    warnings = warnings_of(table_sections)
    sentences = [_CAPTION]
    if NO_REFERENCES in warnings:
        sentences.append("Only attacks with one shadow model were run.")
    if NO_EDITS in warnings:
        sentences.append("No attack on edited graphs was run.")
    return " ".join(sentences)
