"""The figures that compare the defenses on one dataset and model."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report.figures.style import GREY, GRID_COLOUR, LEAKAGE_LABEL, Looks, error_bars, wrap_label
from bench.report.glossary import setting_title
from bench.report.sections import Section
from bench.report.tradeoff import MOST_LABELLED, Point, tradeoff_of
from bench.results.frontier import LEAST_KEPT, coin_toss, frontier
from bench.results.names import method_of


def frontiers(section: Section, looks: Looks, most: int) -> Figure | None:
    """Draw the best methods' frontiers. That is the least leakage that a method offers at each level of utility.

    Args:
        section: The dataset and model to draw.
        looks: The colour and the marker of each method.
        most: Not used.

    Returns:
        The figure, or None if no method has several settings or the undefended model was not measured.
    """
    undefended = section.undefended
    if not section.has_several_settings or undefended is None:
        return None
    methods = section.methods[:MOST_LABELLED]
    figure, ax = _narrow_figure(legend_items=len(methods) + 2)
    levels = np.linspace(LEAST_KEPT, 1, 51)
    ax.plot(levels, coin_toss(levels, undefended["leakage"]), ":", color="black", label="coin toss")
    ax.plot(1, undefended["leakage"], linestyle="", label="no defense", zorder=4, **looks["none"])
    for method, title in zip(methods.method, methods.title, strict=True):
        points = section.comparison.points(method)[0].measured()
        ax.plot(
            levels,
            frontier(*points, at=levels),
            markevery=[],  # The marker is for the legend. On the plot, only the measured points have one.
            label=wrap_label(title, 24),
            **looks[method],
        )
        ax.plot(points.kept, points.leakage, linestyle="", **looks[method])
    ax.set_title("better ↘", loc="right")
    ax.set(xlabel="utility kept, from a constant answer's (0) to the undefended (1)", ylabel=LEAKAGE_LABEL)
    right_end = np.clip(ax.get_xlim()[1], 1.02, 1.3)
    ax.set(xlim=(LEAST_KEPT - 0.01, right_end), ylim=(0.5, None))
    _add_legend(figure)
    return figure


def tradeoff(section: Section, looks: Looks, most: int) -> Figure | None:
    """Draw each entry's utility against its leakage. Only the best methods get a line and a name.

    Args:
        section: The dataset and model to draw.
        looks: The colour and the marker of each method.
        most: Not used.

    Returns:
        The figure, or None if no defense was measured.
    """
    points = tradeoff_of(section, "served")
    if points is None:
        return None
    leaders = points.leaders(list(section.methods.method))
    figure, ax = _narrow_figure(legend_items=len(leaders) + 3)
    for method in leaders:
        curve = points.curves[method]
        ax.plot(*_coordinates(points.line_of(method)), color=looks[method]["color"], linewidth=0.9)
        ax.plot(*_coordinates(curve.points), linestyle="", label=wrap_label(curve.title, 24), zorder=3, **looks[method])
    others = points.points_of([method for method in points.curves if method not in leaders])
    if others:
        ax.plot(*_coordinates(others), ".", color="#c0c7cf", label="other methods", zorder=1)
    if points.undefended is not None:
        ax.plot(*_coordinates([points.undefended]), "D", color="black", markersize=6, label="no defense", zorder=4)

    entries = section.measured[section.measured.method.isin([*leaders, "none"])]
    xerr = error_bars(entries, "leakage")
    yerr = error_bars(entries, "utility")
    ax.errorbar(entries.leakage, entries.utility, yerr, xerr, fmt="none", ecolor="#bbbbbb", elinewidth=0.7, zorder=2)
    ax.axhline(points.constant_utility, color=GREY, linestyle=":", label="constant answer")
    ax.set_title("↖ better", loc="left")
    ax.set(xlabel=LEAKAGE_LABEL, ylabel=section.utility_name, xlim=(0.48, None))
    _add_legend(figure)
    return figure


def differences(section: Section, looks: Looks, most: int) -> Figure | None:
    """Draw how far each entry's utility and leakage differ from those of the undefended model.

    Args:
        section: The dataset and model to draw.
        looks: The colour and the marker of each method.
        most: The most entries to show.

    Returns:
        The figure, or None if no entry can be compared with the undefended model.
    """
    entries = section.measured.loc[section.leading_entries(most)]
    entries = entries.drop("none", errors="ignore").dropna(subset="leakage_diff")
    if entries.empty:
        return None
    figure = Figure((8, 0.22 * len(entries) + 1.3), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    rows = np.arange(len(entries))
    labels = {"utility_diff": section.utility_name, "leakage_diff": "leakage"}
    for ax, (column, label) in zip(axes, labels.items(), strict=True):
        ax.errorbar(entries[column], rows, xerr=error_bars(entries, column), fmt="none", ecolor=GREY)
        for row, (spec, difference) in enumerate(entries[column].items()):
            ax.plot(difference, row, **looks[method_of(spec)])
        ax.axvline(0, color="black", linewidth=0.7)
        ax.set_xlabel(f"{label}, less that without a defense")
        ax.grid(axis="y", color=GRID_COLOUR)
    axes[0].set_yticks(rows, [wrap_label(setting_title(spec, section.results), 50) for spec in entries.index])
    axes[0].set_ylim(len(entries) - 0.4, -0.6)
    return figure


def _coordinates(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    return [point.leakage.number for point in points], [point.utility.number for point in points]


def _narrow_figure(legend_items: int) -> tuple[Figure, Axes]:
    """Make a figure that fits a phone or one column of a paper, with room below for a legend of two columns."""
    figure = Figure((4.2, 3.5 + 0.16 * math.ceil(legend_items / 2)), layout="constrained")
    return figure, figure.subplots()


def _add_legend(figure: Figure) -> None:
    """Put the legend into the room that `_narrow_figure` left for it."""
    figure.legend(loc="outside lower center", ncols=2, labelspacing=0.3, columnspacing=1)
