"""A board as LaTeX tables for a paper: one for each dataset and model, with a row for each method."""

from collections.abc import Sequence

from bench.report.findings import clear_winner
from bench.report.sections import NO_EDITS, NO_REFERENCES, Section, sections
from bench.report.tables import entry_table
from bench.report.values import Value, epsilon_text, value_of
from bench.results.board import Results
from bench.results.guarantees import MOST_EPSILON
from bench.results.tables import Row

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
    "²": "$^2$",
    "\N{MINUS SIGN}": "$-$",
}
_CAPTION = (
    "Each method's best ranked setting, and any setting with a guarantee, with 95% intervals. Leakage is the AUC of "
    "the strongest membership inference attack on the model's answers, or on its weights. Protection is the share of "
    "the leak that a method removes at equal utility, over all its settings. Bold marks the best only where paired "
    "intervals separate it from the rest."
)
_PUBLIC_DATA = r"$^\dagger$"
_UNTUNED = r"$^\ddagger$"
_AT_CHANCE = r"$^\circ$"
_NO_GUARANTEE = r"$^\ast$"
_FOOTNOTES = {
    _PUBLIC_DATA: "Uses public data.",
    _UNTUNED: "Its setting was not tuned.",
    _AT_CHANCE: "Not shown to be more useful than a constant answer.",
    _NO_GUARANTEE: rf"An $\varepsilon$ above {MOST_EPSILON} guarantees nothing.",
}


def latex(results: Results) -> str:
    """Write a board as LaTeX.

    Args:
        results: The board.

    Returns:
        The text of `leaderboard.tex`.
    """
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for section in sections(results):
        entries = _entries_to_show(section)
        if entries:
            lines += _table_lines(section, entries)
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    """Put a text on one line, and keep LaTeX from reading any of it as a command."""
    return " ".join(text.split()).translate(str.maketrans(_ESCAPES))


def _entries_to_show(section: Section) -> list[Row]:
    """Choose the undefended model, and then by rank each method's best entry and all entries with a guarantee."""
    best = set(section.best_entries.defense)
    entries = [entry for entry in section.entry_rows if entry["defense"] in best or entry.get("guarantee")]
    return sorted(entries, key=lambda entry: entry["defense"] != "none")


def _table_lines(section: Section, entries: Sequence[Row]) -> list[str]:
    """Return the lines of one section's table."""
    columns = _columns(section, entries)
    headings = _row_line(list(columns))
    rows = [_row_line(cells) for cells in zip(*columns.values(), strict=True)]
    alignments = "l" + "r" * (len(columns) - 1)
    return [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_caption(section, rows)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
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


def _columns(section: Section, entries: Sequence[Row]) -> dict[str, list[str]]:
    """Return the table's columns by their headings. Each has a cell for each of the entries."""
    columns = {"Method": [_name_cell(entry) for entry in entries]}
    if any("epsilon" in entry for entry in entries):
        columns[r"$\varepsilon$"] = [_epsilon_cell(entry) for entry in entries]

    shown = ["utility", "leakage", f"{section.class_to_highlight}_class_leakage", "tpr_at_1pct_fpr", "weights_leakage"]
    if len(section.hidden_weight_leaks):
        shown.append("weights_worst_class_leakage")
    table = entry_table(section, entries, shown)
    for place, heading in enumerate(table.headings):
        columns[_escape(heading)] = [_figure_cell(row.figures[place]) for row in table.rows]

    if len(section.methods):
        columns["Protection"] = _protection_cells(section, entries)
    return columns


def _name_cell(entry: Row) -> str:
    cell = _escape(entry["title"])
    if entry.get("public_data"):
        cell += _PUBLIC_DATA
    if entry.get("tuned") is False:
        cell += _UNTUNED
    if "collapsed" in entry.get("flags", ""):
        cell += _AT_CHANCE
    return cell


def _epsilon_cell(entry: Row) -> str:
    if "epsilon" not in entry:
        return "--"
    cell = epsilon_text(entry["epsilon"])
    return cell if entry.get("guarantee") else cell + _NO_GUARANTEE


def _figure_cell(figure: Value | None) -> str:
    if figure is None:
        return "--"
    if not figure.interval:
        return _escape(figure.text)
    return rf"{_escape(figure.text)} {{\scriptsize ({_escape(figure.interval)})}}"


def _protection_cells(section: Section, entries: Sequence[Row]) -> list[str]:
    """Return the cells of the methods' protection. It stands once for each method, beside its best entry."""
    best = set(section.best_entries.defense) - {"none"}
    winner = clear_winner(list(section.method_rows.values()))
    cells = []
    for entry in entries:
        method = section.method_rows[entry["method"]]
        cell = _figure_cell(value_of(method, "protection") if entry["defense"] in best else None)
        is_bold = entry["defense"] in best and entry["method"] == winner
        cells.append(rf"\textbf{{{cell}}}" if is_bold else cell)
    return cells


def _caption(section: Section, rows: Sequence[str]) -> str:
    """Return a table's caption, which explains the marks in these rows and says which attacks did not run."""
    sentences = [_escape(f"{section.heading}. {_CAPTION}")]
    if NO_REFERENCES in section.warnings:
        sentences.append("Only attacks with one shadow model were run.")
    if NO_EDITS in section.warnings:
        sentences.append("No attack on edited graphs was run.")
    for mark, meaning in _FOOTNOTES.items():
        if any(mark in row for row in rows):
            sentences.append(mark + meaning)
    return " ".join(sentences)
