"""Draw utility against leakage as a small SVG, which a page holds inline and styles for its light or dark theme."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from bench.report.label_placement import Box, Label, LabelPlacer
from bench.report.sections import Section
from bench.report.templating import render
from bench.report.tradeoff import Point, Tradeoff, tradeoff_of

_SMALL_SIZE = (420, 310)
_LARGE_SIZE = (660, 400)
_LONGEST_LABEL = 26
_GUESSING = 0.5
_MOST_BELOW_CONSTANT = 0.4
"""An R² can be far below a constant answer's. The axis goes below that by at most this share of its upper part."""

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
        self._pixels = (start, end)
        values = MaxNLocator(nbins=6, steps=[1, 2, 5, 10]).tick_values(*self.limits)
        digits = max(-int(np.floor(np.log10(values[1] - values[0]) + 1e-9)), 1)
        visible = [value for value in values if self.limits[0] <= value <= min(self.limits[1], 1 + 1e-9)]
        self.ticks = [(self.pixel(value), f"{value:z.{digits}f}") for value in visible]

    def pixel(self, value: float) -> int:
        """Return the place of a value. One beyond the limits is put on the edge."""
        return round(float(np.interp(value, self.limits, self._pixels)))


class Plot:
    """The axes of one workload on one track, on which any choice of its methods can be drawn.

    Args:
        tradeoff: The points.
        title: The workload's name, for readers who cannot see the plot.
        is_large: Whether the plot fills a page's width, and not one card of several.
    """

    def __init__(self, tradeoff: Tradeoff, title: str, *, is_large: bool = False) -> None:
        self.tradeoff = tradeoff
        self.title = title
        self.width, self.height = _LARGE_SIZE if is_large else _SMALL_SIZE
        self.frame = Box(left=52, top=22, right=self.width - 8, bottom=self.height - 42)

        points = [point for curve in tradeoff.curves.values() for point in curve.points]
        if tradeoff.undefended is not None:
            points.append(tradeoff.undefended)
        utilities = [point.utility.number for point in points]
        constant = tradeoff.constant_utility
        top = max(*utilities, constant + 0.05)
        bottom = max(min(*utilities, constant), constant - _MOST_BELOW_CONSTANT * (top - constant))
        most_leakage = max(_GUESSING + 0.05, *(point.leakage.number for point in points))
        self.x = _Axis(_GUESSING, most_leakage, self.frame.left, self.frame.right)
        self.y = _Axis(bottom, top, self.frame.bottom, self.frame.top)
        self.points_below_axis = sum(utility < self.y.limits[0] for utility in utilities)
        self._all_pixels = self._pixels_of(points)

    def svg(
        self, labelled: Sequence[str], *, intervals: bool = False, on_request: bool = False, alone: bool = False
    ) -> Markup:
        """Draw the plot.

        Args:
            labelled: The methods that get a coloured line and a label. The others are grey dots.
            intervals: Whether the labelled methods' points show their 95% intervals.
            on_request: Whether the other methods also get a line and a label, which the page shows when asked.
            alone: Whether the SVG is a file of its own, which needs its own style and background.

        Returns:
            The SVG element.
        """
        tradeoff = self.tradeoff
        placer = self._placer_for(labelled)
        undefended_label = None
        if tradeoff.undefended is not None:
            undefended_label = placer.place("No defense", self._pixels_of([tradeoff.undefended]))
        curves = [self._drawn_curve(method, placer, intervals=intervals, takes_room=True) for method in labelled]

        others = [method for method in tradeoff.curves if method not in labelled]
        hidden_curves = []
        grey_points = []
        for method in others:
            if on_request:
                hidden_curves.append(self._drawn_curve(method, placer, intervals=False, takes_room=False))
            else:
                grey_points += tradeoff.curves[method].points
        return Markup(
            render(
                "plot.svg.jinja",
                plot=self,
                undefended_label=undefended_label,
                curves=curves,
                hidden_curves=hidden_curves,
                grey_dots=_dots_path(self._pixels_of(grey_points)),
                alone=alone,
            )
        )

    def _placer_for(self, labelled: Sequence[str]) -> LabelPlacer:
        """Return a placer that knows of all that is drawn before the labels."""
        placer = LabelPlacer(self.frame._replace(top=self.frame.top - 6, right=self.width))
        constant_y = self.y.pixel(self.tradeoff.constant_utility)
        placer.avoid_box(Box(self.frame.left, 0, self.frame.left + 62, self.frame.top))  # "better"
        placer.avoid_box(Box(self.frame.right - 108, constant_y - 16, self.frame.right, constant_y))  # its own label
        placer.avoid_points(self._all_pixels, _COST_OF_A_GREY_DOT)
        for method in labelled:
            line = self._pixels_of(self.tradeoff.line_of(method))
            placer.avoid_points(line, _COST_OF_A_LABELLED_POINT)
            pieces = np.linspace(line[:-1], line[1:], _PIECES_OF_A_LINE)
            placer.avoid_points(pieces.reshape(-1, 2), _COST_OF_A_PIECE_OF_LINE)
        return placer

    def _drawn_curve(self, method: str, placer: LabelPlacer, *, intervals: bool, takes_room: bool) -> _DrawnCurve:
        curve = self.tradeoff.curves[method]
        pixels = self._pixels_of(curve.points)
        text = curve.title if len(curve.title) <= _LONGEST_LABEL else f"{curve.title[: _LONGEST_LABEL - 1]}…"
        line = " ".join(f"{x} {y}" for x, y in self._pixels_of(self.tradeoff.line_of(method)))
        return _DrawnCurve(
            method=method,
            label=placer.place(text, pixels, takes_room=takes_room),
            line=f"M{line}",
            dots=_dots_path(pixels),
            intervals=self._intervals_path(curve.points) if intervals else "",
        )

    def _intervals_path(self, points: Sequence[Point]) -> str:
        strokes = []
        for point, (x, y) in zip(points, self._pixels_of(points), strict=True):
            if point.leakage.low is not None and point.leakage.high is not None:
                strokes.append(f"M{self.x.pixel(point.leakage.low)} {y}H{self.x.pixel(point.leakage.high)}")
            if point.utility.low is not None and point.utility.high is not None:
                strokes.append(f"M{x} {self.y.pixel(point.utility.low)}V{self.y.pixel(point.utility.high)}")
        return "".join(strokes)

    def _pixels_of(self, points: Sequence[Point]) -> np.ndarray:
        """Return the x and y of each point, [points, 2]."""
        pixels = [(self.x.pixel(point.leakage.number), self.y.pixel(point.utility.number)) for point in points]
        return np.array(pixels, dtype=int).reshape(-1, 2)


def _dots_path(pixels: np.ndarray) -> str:
    """Return a path of strokes without length. Their round ends are dots, in a tenth of the bytes of circles."""
    return "".join(f"M{x} {y}h0" for x, y in pixels)


def tradeoff_picture(section: Section) -> str:
    """Draw the answers' leakage against utility as an SVG file, on a light card that reads on any background.

    Args:
        section: The workload. Its five best methods are labelled.

    Returns:
        The file's text. The same records always give the same text.

    Raises:
        ValueError: If no defense was measured on the workload.
    """
    tradeoff = tradeoff_of(section, "served")
    if tradeoff is None:
        raise ValueError(f"No defense was measured on {section.title}.")
    plot = Plot(tradeoff, section.heading, is_large=True)
    return f"{plot.svg(tradeoff.leaders(list(section.methods.method)), alone=True)}\n"
