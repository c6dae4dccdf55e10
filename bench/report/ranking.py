"""The ranked table of methods, for one workload or over all workloads of a board."""

from collections.abc import Sequence
from typing import NamedTuple

from bench.report import marks
from bench.report.marks import Mark
from bench.report.sections import Section
from bench.report.values import Value, value_of
from bench.results.methods import BASELINES, PREFIXES
from bench.results.tables import Row
from bench.results.workload import Track

TRACKS: tuple[Track, ...] = ("served", "weights")
"""The tracks between which a reader can switch."""
_NEED_OF_FLAG = {"public_data": "public data", "wrapped": "serving code", "own_model": "its own model"}


class Standing(NamedTuple):
    """A method's place among all methods, or among those of its division.

    Attributes:
        rank: Its place, from 1. The undefended model has none.
        is_tied: Whether it is one of several that the intervals cannot separate from the first.
    """

    rank: int | None
    is_tied: bool


class RankedMethod(NamedTuple):
    """One row of the table.

    Attributes:
        row: The method's row of `methods.csv` or `overall.csv`.
        overall: Its place among all methods.
        in_division: Its place among those that use public data, or among those that do not.
        protection: Its protection on the table's track.
        protects: Whether it ranks above the undefended model.
        harm: By how much it is worse than no defense, if the interval shows that it is.
        leakage_at_90: Its least leakage with 90% of the utility kept, unless it protects nothing or is incomplete.
        labels: The marks beside its name.
        remarks: The marks under its protection.
        workloads: The workloads that it ran on.
        needs: What it needs besides the training set.
    """

    row: Row
    overall: Standing
    in_division: Standing
    protection: Value
    protects: bool
    harm: Value | None
    leakage_at_90: Value | None
    labels: list[Mark]
    remarks: list[Mark]
    workloads: list[Section]
    needs: list[str]

    @property
    def marks(self) -> list[Mark]:
        """All the marks that its row can show."""
        is_tied = self.overall.is_tied or self.in_division.is_tied
        return [*self.labels, *([marks.TIED] if is_tied else []), *self.remarks]


class Ranking:
    """The methods that have a protection on one track, the best first.

    Args:
        methods: Rows of `methods.csv` for one workload, or the rows of `overall.csv`.
        track: What the attacker gets.
        board_sections: The workloads that the rows rest on.

    Attributes:
        sections: Those workloads.
        methods: The table's rows by their methods. The undefended model is among them, unless it would be alone.
    """

    def __init__(self, methods: Sequence[Row], track: Track, board_sections: Sequence[Section]) -> None:
        self.track = track
        self._prefix = PREFIXES[track]
        self.sections = board_sections
        measured = [row for row in methods if f"{self._prefix}protection" in row]
        self._defenses = [row for row in measured if row["method"] != "none"]
        self._defenses.sort(key=lambda row: row[f"{self._prefix}rank"])
        # The undefended model stands below the defenses that protect, and above those that do not.
        protecting = [row for row in self._defenses if self._protects(row)]
        undefended = [row for row in measured if row["method"] == "none"]
        rows = [*protecting, *undefended, *self._defenses[len(protecting) :]]
        self.methods = {row["method"]: self._ranked(row) for row in rows} if self._defenses else {}

    @property
    def has_divisions(self) -> bool:
        """Whether some defenses use public data and others do not."""
        return len({bool(row.get("public_data")) for row in self._defenses}) > 1

    @property
    def has_harm(self) -> bool:
        """Whether any method is shown to be worse than no defense, so that the bars need room on the left."""
        return any(method.harm for method in self.methods.values())

    @property
    def marks(self) -> list[Mark]:
        """The marks that the table uses."""
        return marks.distinct_marks(mark for method in self.methods.values() for mark in method.marks)

    @property
    def _is_about_a_rare_class(self) -> bool:
        """Whether the table is of one workload with a rare class or task, whose leak the overall figure can hide."""
        return self.track == "served" and len(self.sections) == 1 and self.sections[0].class_to_highlight == "rare"

    def _protects(self, row: Row) -> bool:
        """Tell whether a method removes more leak than it adds, with a model that is of use."""
        return row[f"{self._prefix}protection"] > row[f"{self._prefix}harm"] and not row.get("collapsed")

    def _has_harmful_weights(self, method: str) -> bool:
        """Tell whether a method's weights are shown, on any workload, to leak more than no defense at equal utility."""
        return any(section.method_rows.get(method, {}).get("weights_harm_lo", 0) > 0 for section in self.sections)

    def _standing(self, row: Row, rivals: Sequence[Row], rank_column: str, tie_column: str) -> Standing:
        """Return a method's place among its rivals. A tie is worth a mark only if their first is shown to protect."""
        if row["method"] == "none":
            return Standing(None, is_tied=False)
        tied = [rival["method"] for rival in rivals if rival.get(self._prefix + tie_column) and self._protects(rival)]
        is_worth_a_mark = len(tied) > 1 and rivals[0].get(f"{self._prefix}protection_lo", 0) > 0
        return Standing(row[self._prefix + rank_column], is_tied=is_worth_a_mark and row["method"] in tied)

    def _ranked(self, row: Row) -> RankedMethod:
        prefix = self._prefix
        labels = []
        if row["method"] in BASELINES:
            labels.append(marks.BASELINE)
        if row.get("tuned") is False:
            labels.append(marks.UNTUNED)
        remarks = [marks.BEATS_BASELINES] if row.get(f"{prefix}beats_baselines") else []
        remarks += marks.method_caveats(row, self.track, self.sections)
        if self.track == "served" and self._protects(row) and self._has_harmful_weights(row["method"]):
            remarks.append(marks.SECRET_WEIGHTS)
        if self._is_about_a_rare_class and row["method"] != "none" and "worst_class_protection" in row:
            remarks.append(marks.worst_class_protection(row, self.sections[0]))

        division = [other for other in self._defenses if other.get("public_data") == row.get("public_data")]
        protection = value_of(row, f"{prefix}protection")
        assert protection is not None
        # The frontier of a defense that protects nothing is the undefended model's, which would flatter it.
        # And a mean over fewer workloads cannot be set beside those of the other rows.
        has_own_figure = (row["method"] == "none" or self._protects(row)) and not row.get(f"{prefix}incomplete")
        return RankedMethod(
            row=row,
            overall=self._standing(row, self._defenses, "rank", "tied_with_best"),
            in_division=self._standing(row, division, "division_rank", "tied_in_division"),
            protection=protection,
            protects=self._protects(row),
            harm=value_of(row, f"{prefix}harm") if row.get(f"{prefix}harm_lo", 0) > 0 else None,
            leakage_at_90=value_of(row, f"{prefix}leakage_at_90") if has_own_figure else None,
            labels=labels,
            remarks=remarks,
            workloads=[section for section in self.sections if row["method"] in section.method_rows],
            needs=needs_of(row["method"], self.sections),
        )


def needs_of(method: str, board_sections: Sequence[Section]) -> list[str]:
    """Say what a method needs besides the training set, going by the flags of its entries on some workloads."""
    flags = set()
    for section in board_sections:
        for entry in section.entry_rows:
            if entry["method"] == method:
                flags.update(entry.get("flags", "").split())
    return [need for flag, need in _NEED_OF_FLAG.items() if flag in flags]


def rankings(methods: Sequence[Row], board_sections: Sequence[Section]) -> dict[Track, Ranking]:
    """Rank the same methods on both tracks. The arguments are those of `Ranking`."""
    return {track: Ranking(methods, track, board_sections) for track in TRACKS}
