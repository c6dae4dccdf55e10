"""Draw utility against leakage as a small SVG, which a page holds inline and styles for its light or dark theme."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from bench.report.label_placement import Box, Label, LabelPlacer
from bench.report.sections import Section
from bench.report.templating import render
from bench.report.tradeoff import Point, Tradeoff, tradeoff_of

_SIZES = {"card": (420, 310), "page": (500, 350), "file": (660, 400)}
"""The width and height of a plot for each use. A page scales its plots, which must still be legible on a phone."""
_LONGEST_LABEL = 30
_GUESSING = 0.5
_MOST_BELOW_CONSTANT = 0.4
"""An R² can be far below a constant answer's. The axis goes below that by at most this share of its upper part."""
_MOST_BEYOND_UNDEFENDED = 0.3
"""A method that is not labelled may stretch the x axis by at most this share of the undefended model's leak."""

# What a label pays for covering one mark.
_COST_OF_A_LABELLED_POINT = 25
_COST_OF_A_PIECE_OF_LINE = 2
_COST_OF_A_GREY_DOT = 1
_PIECES_OF_A_LINE = 12


class _DrawnCurve(NamedTuple):
    """One method as the template draws it. Each of `line`, `dots` and `intervals` is the data of an SVG path."""

    method: str
    label: Label
    line: str
    dots: str
    intervals: str


class _Axis:
    """One axis, with round ticks, that places the values from `low` to `high` between the pixels `start` and `end`."""

    def __init__(self, low: float, high: float, start: float, end: float) -> None:
        padding = 0.04 * (high - low)
        self.limits = (low - padding, high + 2 * padding)
        self._ends = (start, end)
        values = MaxNLocator(nbins=7, steps=[1, 2, 5, 10]).tick_values(*self.limits)
        digits = max(-int(np.floor(np.log10(values[1] - values[0]) + 1e-9)), 1)
        visible = [value for value in values if self.limits[0] <= value <= min(self.limits[1], 1 + 1e-9)]
        self.ticks = [(self.pixel(value), f"{value:z.{digits}f}") for value in visible]

    def pixel(self, value: float) -> int:
        """Return the place of a value. One beyond the limits is put on the edge."""
        return int(self.pixels([value])[0])

    def pixels(self, values: Sequence[float]) -> np.ndarray:
        """Return the places of several values, int [values]."""
        return np.interp(values, self.limits, self._ends).round().astype(int)


class _Plot:
    """The axes of one plot, and what is drawn on them. The arguments are those of `tradeoff_svg`."""

    def __init__(self, tradeoff: Tradeoff, labelled: Sequence[str], use: str) -> None:
        self.tradeoff = tradeoff
        self.width, self.height = _SIZES[use]
        self.frame = Box(left=52, top=22, right=self.width - 8, bottom=self.height - 42)

        points = tradeoff.points_of(list(tradeoff.curves))
        if tradeoff.undefended is not None:
            points.append(tradeoff.undefended)
        utilities = [point.utility.number for point in points]
        constant = tradeoff.constant_utility
        top = max(*utilities, constant + 0.05)
        bottom = max(min(*utilities, constant), constant - _MOST_BELOW_CONSTANT * (top - constant))
        self.y = _Axis(bottom, top, self.frame.bottom, self.frame.top)
        self.points_below = sum(utility < self.y.limits[0] for utility in utilities)

        leakages = [point.leakage.number for point in points]
        self.most_leakage = max(leakages)
        right = self.most_leakage
        if tradeoff.undefended is not None:
            leak = tradeoff.undefended.leakage.number - _GUESSING
            right = min(right, _GUESSING + (1 + _MOST_BEYOND_UNDEFENDED) * leak)
        labelled_ends = [point.leakage.high or point.leakage.number for point in tradeoff.points_of(labelled)]
        right = max(right, _GUESSING + 0.05, *labelled_ends)
        self.x = _Axis(_GUESSING, right, self.frame.left, self.frame.right)
        self.points_beyond = sum(leakage > self.x.limits[1] for leakage in leakages)

        self._placer = LabelPlacer(self.frame._replace(right=self.width))
        self._keep_labels_clear(points, labelled)

    def label(self, text: str, points: Sequence[Point], *, takes_room: bool = True) -> Label:
        """Place a label beside one of these points. Unless it `takes_room`, later labels may cover it."""
        if len(text) > _LONGEST_LABEL:
            text = f"{text[: _LONGEST_LABEL - 1]}…"
        return self._placer.place(text, self.pixels_of(points), takes_room=takes_room)

    def curve(self, method: str, *, intervals: bool = False, takes_room: bool = True) -> _DrawnCurve:
        """Lay out one method's line, dots and label, and its intervals if they are asked for."""
        curve = self.tradeoff.curves[method]
        line = " ".join(f"{x} {y}" for x, y in self.pixels_of(self.tradeoff.line_of(method)))
        return _DrawnCurve(
            method=method,
            label=self.label(curve.title, curve.points, takes_room=takes_room),
            line=f"M{line}",
            dots=_dots_path(self.pixels_of(curve.points)),
            intervals=self._intervals_path(curve.points) if intervals else "",
        )

    def pixels_of(self, points: Sequence[Point]) -> np.ndarray:
        """Return the x and y of each point, int [points, 2]."""
        x = self.x.pixels([point.leakage.number for point in points])
        y = self.y.pixels([point.utility.number for point in points])
        return np.column_stack([x, y])

    def _keep_labels_clear(self, points: Sequence[Point], labelled: Sequence[str]) -> None:
        """Tell the placer of all that is drawn before the labels."""
        constant_y = self.y.pixel(self.tradeoff.constant_utility)
        words_on_constant_line = Box(self.frame.right - 108, constant_y - 16, self.frame.right, constant_y)
        self._placer.avoid_box(words_on_constant_line)
        self._placer.avoid_points(self.pixels_of(points), _COST_OF_A_GREY_DOT)
        for method in labelled:
            line = self.pixels_of(self.tradeoff.line_of(method))
            self._placer.avoid_points(line, _COST_OF_A_LABELLED_POINT)
            pieces = np.linspace(line[:-1], line[1:], _PIECES_OF_A_LINE)
            self._placer.avoid_points(pieces.reshape(-1, 2), _COST_OF_A_PIECE_OF_LINE)

    def _intervals_path(self, points: Sequence[Point]) -> str:
        strokes = []
        for point, (x, y) in zip(points, self.pixels_of(points), strict=True):
            if point.leakage.low is not None and point.leakage.high is not None:
                strokes.append(f"M{self.x.pixel(point.leakage.low)} {y}H{self.x.pixel(point.leakage.high)}")
            if point.utility.low is not None and point.utility.high is not None:
                strokes.append(f"M{x} {self.y.pixel(point.utility.low)}V{self.y.pixel(point.utility.high)}")
        return "".join(strokes)


def tradeoff_svg(
    tradeoff: Tradeoff, labelled: Sequence[str], use: Literal["card", "page", "file"], *, intervals: bool = False
) -> Markup:
    """Draw utility against leakage.

    Args:
        tradeoff: The points.
        labelled: The methods that get a coloured line and a label. The others are grey dots.
        use: Where the plot will stand. On a "page" of its own, the other methods also get a line and a label, which
            show when a reader asks for them. A "file" has its own style and background.
        intervals: Whether the labelled methods' points show their 95% intervals.

    Returns:
        The SVG element.
    """
    plot = _Plot(tradeoff, labelled, use)
    undefended_label = None if tradeoff.undefended is None else plot.label("No defense", [tradeoff.undefended])
    curves = [plot.curve(method, intervals=intervals) for method in labelled]

    others = [method for method in tradeoff.curves if method not in labelled]
    hidden_curves = []
    grey_dots = ""
    if use == "page":
        hidden_curves = [plot.curve(method, takes_room=False) for method in others]
    else:
        grey_dots = _dots_path(plot.pixels_of(tradeoff.points_of(others)))
    svg = render(
        "plot.svg.jinja",
        plot=plot,
        undefended_label=undefended_label,
        curves=curves,
        hidden_curves=hidden_curves,
        grey_dots=grey_dots,
        alone=use == "file",
    )
    return Markup(svg)


def _dots_path(pixels: np.ndarray) -> str:
    """Return a path of strokes without length. Their round ends are dots, in a tenth of the bytes of circles."""
    return "".join(f"M{x} {y}h0" for x, y in pixels.tolist())


def tradeoff_picture(section: Section) -> str:
    """Draw the answers' leakage against utility as an SVG file, on a light card that reads on any background.

    Args:
        section: The workload. Five of its leading methods are labelled.

    Returns:
        The file's text. The same records always give the same text.

    Raises:
        ValueError: If no defense was measured on the workload.
    """
    tradeoff = tradeoff_of(section, "served")
    if tradeoff is None:
        raise ValueError(f"No defense was measured on {section.title}.")
    leaders = tradeoff.leaders(list(section.methods.method))
    return f"{tradeoff_svg(tradeoff, leaders, 'file')}\n"
