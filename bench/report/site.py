"""The pages of a board: its ranking, a page for each workload, and a page for each method."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from bench.report import commands, links
from bench.report.drawing import RenderedFigure
from bench.report.entries import MOST_CLASSES, Entry, entries_of
from bench.report.findings import board_findings, findings
from bench.report.glossary import attack_titles
from bench.report.marks import AT_CHANCE, TIED, UNTUNED, Mark, distinct_marks
from bench.report.plots import tradeoff_svg
from bench.report.ranking import TRACKS, Ranking, needs_of, rankings
from bench.report.sections import NO_WEIGHTS_BY_CLASS, Section, sections, warnings_of
from bench.report.templating import render
from bench.report.tradeoff import tradeoff_of
from bench.results.board import Results
from bench.results.names import method_of
from bench.results.tables import Row, rows_of
from bench.results.workload import Track

_ASSETS = ("style.css", "page.js")


class WorkloadView:
    """All that the pages show about one workload.

    Attributes:
        section: The workload's part of the board's tables.
        entries: Its entries, in the order of their rank.
        rankings: Its ranked methods on each track.
        page: The path of the page that has its entries.
        tradeoffs: The points of its plot, for each track that has one.
    """

    def __init__(self, section: Section) -> None:
        self.section = section
        self.page = links.workload_page(section)
        self.entries = entries_of(section)
        self.rankings = rankings(list(section.method_rows.values()), [section])
        tradeoffs = {track: tradeoff_of(section, track) for track in TRACKS}
        self.tradeoffs = {track: tradeoff for track, tradeoff in tradeoffs.items() if tradeoff is not None}

    @property
    def undefended(self) -> Row:
        """The row of the entry `none`, which is empty if that was not measured."""
        rows = [entry.row for entry in self.entries_of("none") if "leakage" in entry.row]
        return rows[0] if rows else {}

    @property
    def findings(self) -> list[str]:
        """What the workload shows, in paragraphs."""
        return findings(self.section)

    @property
    def marks(self) -> list[Mark]:
        """The marks that its entries use."""
        return distinct_marks(mark for entry in self.entries for mark in entry.marks)

    def entries_of(self, method: str) -> list[Entry]:
        """Return a method's entries, the best first."""
        return [entry for entry in self.entries if entry.row["method"] == method]

    def has(self, column: str) -> bool:
        """Return whether any entry has a figure in this column of `leaderboard.csv`."""
        return any(column in entry.row for entry in self.entries)


class GuaranteeRow(NamedTuple):
    """One method at one bound of differential privacy.

    Attributes:
        method: The method.
        title: Its published name.
        budget: The epsilon that its entries stay within.
        public_data: Whether it uses public data.
        entries: Its most useful row of `guarantees.csv` on each workload, by the dataset and the model.
    """

    method: str
    title: str
    budget: float
    public_data: bool
    entries: dict[tuple[str, str], Row]

    @property
    def is_untuned(self) -> bool:
        """Whether all of its entries are untuned, so that one mark does for the row."""
        return all(entry.get("tuned") is False for entry in self.entries.values())


class Site:
    """A board, arranged for its pages.

    Args:
        results: The board.

    Attributes:
        workloads: A view of each workload.
        rankings: The board's ranked methods on each track: over all workloads, or on the only one.
        methods: One row of `methods.csv` or `overall.csv` for each defense, by its method, the best first.
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        self.sections = list(sections(results))
        self.workloads = [WorkloadView(section) for section in self.sections]

        pooled = [view for view in self.workloads if (view.section.dataset, view.section.model) in results.pooled]
        if len(pooled) == 1:
            self.rankings: dict[Track, Ranking] = pooled[0].rankings
        else:
            self.rankings = rankings(rows_of(results.overall), [view.section for view in pooled])
        self.ranked_workloads = pooled

        self.methods = {name: method.row for name, method in self.rankings["served"].methods.items()}
        for section in self.sections:
            for name, row in section.method_rows.items():
                self.methods.setdefault(name, row)
        self.methods.pop("none", None)

    @property
    def name(self) -> str:
        """The name of the board's suite, or "" if it has none."""
        suite = self.results.about["suite"]
        return "" if suite == "custom" else suite

    @cached_property
    def defended_workloads(self) -> list[WorkloadView]:
        """The workloads on which some defense has an entry."""
        return [view for view in self.workloads if len(view.entries) > len(view.entries_of("none"))]

    @property
    def is_about_defenses(self) -> bool:
        """Whether at least half of the workloads have a defense. If not, the undefended models lead the page."""
        return 2 * len(self.defended_workloads) >= len(self.workloads)

    @cached_property
    def findings(self) -> list[str]:
        """What the board shows, in paragraphs."""
        return board_findings(self.sections)

    @property
    def attacks(self) -> list[tuple[str, str, Row]]:
        """The title and the summary of each attack, with one of its rows of `attacks.csv`."""
        rows = rows_of(self.results.attacks.drop_duplicates("attack"))
        row_of_name = {method_of(row["attack"]): row for row in rows}
        titles = attack_titles(row_of_name)
        summaries = self.results.about["summaries"]
        return [(titles[name], summaries.get(name, ""), row) for name, row in row_of_name.items()]

    @cached_property
    def guarantees(self) -> list[GuaranteeRow]:
        """The rows of the table of guarantees, from the strongest bound."""
        table: dict[tuple[float, str], GuaranteeRow] = {}
        for entry in rows_of(self.results.guarantees.sort_values("utility", ascending=False, kind="stable")):
            budget = entry["budget"]
            method = entry["method"]
            empty_row = GuaranteeRow(method, entry["title"], budget, bool(entry.get("public_data")), {})
            table.setdefault((budget, method), empty_row).entries.setdefault((entry["dataset"], entry["model"]), entry)
        return [table[key] for key in sorted(table)]

    def workloads_of(self, method: str) -> list[WorkloadView]:
        """Return the workloads on which a method has an entry."""
        return [view for view in self.workloads if view.entries_of(method)]

    def needs_of(self, method: str) -> list[str]:
        """Say what a method needs besides the training set."""
        return needs_of(method, self.sections)

    def marks_of(self, method: str) -> list[Mark]:
        """Return the marks that a method's page uses."""
        used = []
        all_rankings = list(self.rankings.values())
        for view in self.workloads_of(method):
            all_rankings += view.rankings.values()
            for entry in view.entries_of(method):
                used += entry.marks
        for ranking in all_rankings:
            if method in ranking.methods:
                used += ranking.methods[method].marks
        return distinct_marks(used)

    def warnings(self, board_sections: Sequence[Section]) -> list[tuple[str, list[str], Track | None]]:
        """Return each warning of some workloads, their headings unless it is about all, and its track if it has one."""
        headings = {section.title: section.heading for section in board_sections}
        warnings = []
        for warning, titles in warnings_of(board_sections).items():
            concerned = [headings[title] for title in titles] if len(titles) < len(board_sections) else []
            track: Track | None = "weights" if warning == NO_WEIGHTS_BY_CLASS else None
            warnings.append((warning, concerned, track))
        return warnings

    def pages(
        self,
        table_files: Collection[str],
        overview: RenderedFigure | None,
        figures: Mapping[Section, Sequence[RenderedFigure]],
    ) -> dict[str, bytes]:
        """Write all the pages.

        Args:
            table_files: The names of the tables that lie beside the board's page, which links to them.
            overview: The figure that spans all workloads, if there is one.
            figures: The figures of each workload.

        Returns:
            The content of each file by its path within the board's folder. The board's own page comes last.
        """
        texts = {}
        for name in self.methods:
            command = commands.method_command(name, self.results)
            texts[links.method_page(name)] = self.render("method.html.jinja", root="../", name=name, command=command)
        if len(self.workloads) > 1:
            for view in self.workloads:
                texts[view.page] = self.render(
                    "workload.html.jinja", root="../", view=view, figures=figures[view.section]
                )
        if texts:
            texts |= {f"{links.ASSETS}/{name}": render(name) for name in _ASSETS}

        downloads = sorted(table_files, key=lambda name: (name != "leaderboard.csv", name))
        texts[links.PAGE] = self.render(
            "board.html.jinja",
            root="",
            overview=overview,
            figures=figures[self.sections[0]],
            downloads=[*downloads, "leaderboard.tex", "leaderboard.md"],
            command=commands.board_command(self.results),
        )
        return {path: text.encode() for path, text in texts.items()}

    def render(self, template: str, *, root: str, **values: Any) -> str:
        """Fill in one of the board's templates.

        Args:
            template: The name of its file.
            root: What leads from the page to the board's folder, such as "../".
            **values: The template's other variables.

        Returns:
            The page's HTML.
        """
        marks = {"tied": TIED, "untuned": UNTUNED, "at_chance": AT_CHANCE}
        values |= {"marks": marks, "most_classes": MOST_CLASSES, "tradeoff_svg": tradeoff_svg}
        return render(template, site=self, root=root, **values)
