"""A board's tables for the terminal, Markdown and LaTeX. Each of those chooses its columns, and writes the cells."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bench.report import marks
from bench.report.ranking import RankedMethod, Ranking
from bench.report.sections import Section
from bench.report.values import Value, value_of
from bench.results.tables import Row

_METHOD_HEADINGS = {
    "protection": "Protection, serving answers",
    "weights_protection": "Protection, publishing weights",
    "leakage_at_90": "Leakage at 90% of the utility",
}


class TableRow(NamedTuple):
    """One row of a table.

    Attributes:
        rank: Its place, from 1, or None if it is not ranked.
        name: What the row is about: an entry, a method or a workload.
        figures: One for each of the table's headings. A figure that was not measured is None.
        notes: A few words for each thing that a reader must not miss about the figures.
    """

    rank: int | None
    name: str
    figures: list[Value | None]
    notes: list[str]


class FigureTable(NamedTuple):
    """A table of figures. A column in which nothing was measured is left out.

    Attributes:
        name_heading: The heading above the rows' names.
        headings: The headings above their figures.
        rows: The rows.
    """

    name_heading: str
    headings: list[str]
    rows: list[TableRow]

    @property
    def is_ranked(self) -> bool:
        """Whether any row has a rank."""
        return any(row.rank is not None for row in self.rows)


def entry_table(section: Section, entries: Sequence[Row], columns: Sequence[str]) -> FigureTable:
    """Make the table of some entries on one dataset and model. They are named by their SPECs.

    Args:
        section: That part of the board.
        entries: Rows of `leaderboard.csv`.
        columns: The names of the figures to show.
    """
    headings = _entry_headings(section.utility_name, section.group_word)
    shown = _measured(entries, [column for column in columns if not _repeats_another(column, section)])
    rows = []
    for entry in entries:
        figures = [value_of(entry, column) for column in shown]
        notes = [mark.text for mark in marks.entry_marks(entry)]
        rows.append(TableRow(entry.get("rank"), entry["defense"], figures, notes))
    return FigureTable("Defense", [headings[column] for column in shown], rows)


def undefended_table(board_sections: Sequence[Section], columns: Sequence[str]) -> FigureTable:
    """Make the table of the model without a defense, with a row for each dataset and model.

    Args:
        board_sections: The parts of the board.
        columns: The names of the figures to show.
    """
    entries = {}
    for section in board_sections:
        for entry in section.entry_rows:
            if entry["defense"] == "none":
                entries[section.heading] = entry
    group_words = sorted({section.group_word for section in board_sections})
    headings = _entry_headings("utility", " or ".join(group_words))
    shown = _measured(list(entries.values()), [column for column in columns if column != "protection"])
    rows = []
    for name, entry in entries.items():
        figures = [value_of(entry, column) for column in shown]
        rows.append(TableRow(None, name, figures, [mark.text for mark in marks.entry_marks(entry)]))
    return FigureTable("Dataset and model", [headings[column] for column in shown], rows)


def method_table(shown: Sequence[Row], division: Sequence[Row], board_sections: Sequence[Section]) -> FigureTable:
    """Make the table of some methods of one division. They are named by their titles.

    Args:
        shown: The methods that the table lists, as rows of `methods.csv` or `overall.csv`.
        division: All methods of their division.
        board_sections: The workloads that those rows rest on.
    """
    columns = _measured(shown, list(_METHOD_HEADINGS))
    ranking = Ranking(division, "served", board_sections)
    rows = []
    for method in shown:
        figures = [value_of(method, column) for column in columns]
        notes = _method_notes(ranking.methods[method["method"]], board_sections)
        rows.append(TableRow(method["division_rank"], method["title"], figures, notes))
    return FigureTable("Method", [_METHOD_HEADINGS[column] for column in columns], rows)


def divisions(methods: Sequence[Row]) -> dict[str, list[Row]]:
    """Separate the methods that use public data from those that do not, since each kind is ranked among its own.

    Args:
        methods: Rows of `methods.csv` or `overall.csv`.

    Returns:
        The ranked methods of each division that has some, under a name such as "methods with public data".
    """
    ranked = [method for method in methods if "division_rank" in method]
    with_public_data = [method for method in ranked if method.get("public_data")]
    without = [method for method in ranked if not method.get("public_data")]
    if not with_public_data:
        return {"methods": without} if without else {}
    named = {"methods without public data": without, "methods with public data": with_public_data}
    return {name: rows for name, rows in named.items() if rows}


def _entry_headings(utility_name: str, group_word: str) -> Mapping[str, str]:
    return {
        "utility": utility_name[0].upper() + utility_name[1:],
        "leakage": "Leakage",
        "rare_class_leakage": f"Leakage, rarest {group_word}",
        "worst_class_leakage": f"Leakage, worst {group_word}",
        "weights_leakage": "Leakage of weights",
        "weights_worst_class_leakage": f"Leakage of weights, worst {group_word}",
        "tpr_at_1pct_fpr": "TPR at 1% FPR",
        "canary_auc": "Leakage of canaries",
        "protection": "Protection",
    }


def _measured(rows: Sequence[Row], columns: Sequence[str]) -> list[str]:
    """Keep the columns in which some row has a figure."""
    return [column for column in columns if any(column in row for row in rows)]


def _repeats_another(column: str, section: Section) -> bool:
    """Tell whether a column about one class or task would only repeat the overall figure, as with a single task."""
    if "class_leakage" not in column:
        return False
    overall = "weights_leakage" if column.startswith("weights") else "leakage"
    return section.entries[column].equals(section.entries[overall])


def _method_notes(ranked: RankedMethod, board_sections: Sequence[Section]) -> list[str]:
    """Return what qualifies a method's figures. What holds only when the weights are published says so."""
    method = ranked.row
    notes = [mark.text for mark in ranked.labels]
    if ranked.in_division.is_tied:
        notes.append(marks.TIED.text)
    served = marks.method_caveats(method, "served", board_sections)
    notes += [mark.text for mark in served]
    for mark in marks.method_caveats(method, "weights", board_sections):
        if mark.term == marks.HIDDEN_LEAK.term:
            notes.append(mark.text)
        elif mark.term not in [other.term for other in served]:
            notes.append(f"weights: {mark.text}")
    return notes
