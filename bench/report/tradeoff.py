"""What a plot of utility against leakage shows. The pages' plots and the figure for papers both draw from this."""

from collections.abc import Sequence
from typing import NamedTuple

from bench.report.sections import Section
from bench.report.values import Value, value_of
from bench.results.names import names_in
from bench.results.tables import Row
from bench.results.workload import Track

MOST_LABELLED = 5
"""A plot names this many methods. The others are grey dots."""
_MOST_LABELLED_WITH_PUBLIC_DATA = 3

_LEAKAGE_LABELS = {
    "served": "Leakage of the answers (best attack's AUC)",
    "weights": "Leakage of the weights (best attack's AUC)",
}


class Point(NamedTuple):
    """One entry's place on the plot."""

    leakage: Value
    utility: Value


class Curve(NamedTuple):
    """One method on the plot.

    Attributes:
        title: The method's published name.
        uses_public_data: Whether it is of the division with public data.
        points: Its entries, from the one that leaks least.
    """

    title: str
    uses_public_data: bool
    points: list[Point]


class Tradeoff(NamedTuple):
    """The entries of one workload on one track.

    Attributes:
        title: The workload's name.
        leakage_label: The title of the x axis.
        utility_label: The title of the y axis.
        undefended: The entry `none`, if it was measured.
        constant_utility: The utility of a model that always gives the same answer.
        curves: The defenses, by their methods.
    """

    title: str
    leakage_label: str
    utility_label: str
    undefended: Point | None
    constant_utility: float
    curves: dict[str, Curve]

    def points_of(self, methods: Sequence[str]) -> list[Point]:
        """Return the points of some methods."""
        return [point for method in methods for point in self.curves[method].points]

    def line_of(self, method: str) -> list[Point]:
        """Return the points that a method's line joins: its own and the undefended model's, by their leakage."""
        points = list(self.curves[method].points)
        if self.undefended is not None:
            points.append(self.undefended)
        return sorted(points, key=_place)

    def leaders(self, ranked_methods: Sequence[str], ranked_on_board: Sequence[str] = ()) -> list[str]:
        """Choose the methods to label, in the order of their colours.

        Args:
            ranked_methods: The methods, the best first. The first few that are on the plot and differ in kind are
                labelled.
            ranked_on_board: The ranking of the whole board, if `ranked_methods` is another.

        Returns:
            The chosen methods. One that leads the board has its place there, and the others fill the gaps. So a method
            keeps its colour from plot to plot.
        """
        chosen = [method for method in self._varied_first(ranked_methods) if method in self.curves][:MOST_LABELLED]
        board_leaders = self._varied_first(ranked_on_board or ranked_methods)[:MOST_LABELLED]
        substitutes = [method for method in chosen if method not in board_leaders]
        leaders = []
        for method in board_leaders:
            if method in chosen:
                leaders.append(method)
            elif substitutes:
                leaders.append(substitutes.pop(0))
        return leaders

    def _varied_first(self, ranked_methods: Sequence[str]) -> list[str]:
        """Return the ranked defenses and then the plot's others, with those of a repeated kind moved to the end.

        Those are the stacks on a defense that came earlier, and all but the first few with public data. They lie almost
        on top of each other, and would crowd out the best of another kind.
        """
        methods = [method for method in dict.fromkeys([*ranked_methods, *self.curves]) if method != "none"]
        varied: list[str] = []
        first_defenses = set()
        public_count = 0
        for method in methods:
            first_defense = names_in(method)[0]
            uses_public_data = method in self.curves and self.curves[method].uses_public_data
            is_one_too_many = uses_public_data and public_count == _MOST_LABELLED_WITH_PUBLIC_DATA
            if first_defense in first_defenses or is_one_too_many:
                continue
            varied.append(method)
            first_defenses.add(first_defense)
            public_count += uses_public_data
        return varied + [method for method in methods if method not in varied]


def tradeoff_of(section: Section, track: Track) -> Tradeoff | None:
    """Gather the points of one workload.

    Args:
        section: The workload.
        track: Whether the attacker gets the answers ("served") or the weights ("weights").

    Returns:
        The points, or None if no defense has a figure on that track.
    """
    undefended = None
    curves: dict[str, Curve] = {}
    for entry in section.entry_rows:
        point = _point_of(entry, track)
        if point is None:
            continue
        if entry["method"] == "none":
            undefended = point
        else:
            empty_curve = Curve(entry["title"], bool(entry.get("public_data")), [])
            curves.setdefault(entry["method"], empty_curve).points.append(point)
    if not curves:
        return None
    for curve in curves.values():
        curve.points.sort(key=_place)
    constant_utility = section.measured.trivial_utility.iloc[0]
    utility_label = f"Utility ({section.utility_name})"
    return Tradeoff(section.heading, _LEAKAGE_LABELS[track], utility_label, undefended, constant_utility, curves)


def _point_of(entry: Row, track: Track) -> Point | None:
    if track == "served":
        leakage = value_of(entry, "leakage")
        utility = value_of(entry, "utility")
    else:
        # The protection of the weights rests on the higher of their overall leakage and that of their worst class.
        has_higher_class = entry.get("weights_worst_class_leakage", 0) > entry.get("weights_leakage", 0)
        leakage = value_of(entry, "weights_worst_class_leakage" if has_higher_class else "weights_leakage")
        utility = value_of(entry, "weights_utility")
    if leakage is None or utility is None:
        return None
    return Point(leakage, utility)


def _place(point: Point) -> tuple[float, float]:
    return point.leakage.number, point.utility.number
