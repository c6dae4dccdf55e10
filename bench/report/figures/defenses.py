"""The figures that compare the defenses on one dataset and model."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report.figures.style import GREY, GRID_COLOUR, LEAKAGE_LABEL, MOST_ENTRIES, Looks, error_bars, wrap_label
from bench.report.sections import Section
from bench.report.sweeps import find_sweeps
from bench.results.frontier import LEAST_KEPT, coin_toss, frontier
from bench.results.methods import BASELINES
from bench.results.names import method_of


def frontiers(section: Section, looks: Looks) -> Figure | None:
    """Draw each method's frontier, which is the least leakage that it offers at each level of utility.

    Args:
        section: The dataset and model to draw.
        looks: The colour and the marker of each method.

    Returns:
        The figure, or None if no method has several settings or the undefended model was not measured.
    """
    undefended = section.undefended
    if not section.has_several_settings or undefended is None:
        return None
    methods = section.methods[:MOST_ENTRIES]
    figure, ax = _narrow_figure(legend_items=len(methods) + 2)
    levels = np.linspace(LEAST_KEPT, 1, 51)
    ax.plot(levels, coin_toss(levels, undefended.leakage), ":", color="black", label="coin toss")
    ax.plot(1, undefended.leakage, linestyle="", label="none", zorder=4, **looks["none"])
    for method, protection in zip(methods.method, methods.protection, strict=True):
        points = section.comparison.points(method)[0].measured()
        ax.plot(
            levels,
            frontier(*points, at=levels),
            linestyle=_frontier_dashes(method, protection),
            markevery=[],  # The marker is for the legend. On the plot, only the measured points have one.
            label=wrap_label(method, 24),
            **looks[method],
        )
        ax.plot(points.kept, points.leakage, linestyle="", **looks[method])
    ax.set(xlabel=f"share kept of the lead in {section.utility_name}", ylabel=LEAKAGE_LABEL)
    right_end = np.clip(ax.get_xlim()[1], 1.02, 1.3)
    ax.set(xlim=(LEAST_KEPT - 0.01, right_end), ylim=(0.5, None))
    _add_legend(figure)
    return figure


def tradeoff(section: Section, looks: Looks) -> Figure | None:
    """Draw each entry's utility against its leakage, and join the entries of a sweep by a line.

    Args:
        section: The dataset and model to draw.
        looks: The colour and the marker of each method.

    Returns:
        The figure, or None if there are fewer than two entries.
    """
    entries = section.measured
    if len(entries) < 2:
        return None
    by_method = list(entries.groupby(entries.index.map(method_of), sort=False))
    figure, ax = _narrow_figure(legend_items=min(len(by_method), MOST_ENTRIES) + 2)
    ax.errorbar(
        entries.leakage,
        entries.utility,
        xerr=error_bars(entries, "leakage"),
        yerr=error_bars(entries, "utility"),
        fmt="none",
        ecolor="#cccccc",
        elinewidth=0.7,
        zorder=1,
    )
    for sweep in find_sweeps(entries.params.items()):
        swept = entries.loc[sweep.specs]
        ax.plot(swept.leakage, swept.utility, color=looks[method_of(sweep.specs[0])]["color"], linewidth=0.9)
    for place, (method, settings) in enumerate(by_method):
        label = wrap_label(method, 24) if place < MOST_ENTRIES else None
        ax.plot(settings.leakage, settings.utility, linestyle="", markersize=5, label=label, zorder=3, **looks[method])

    first = entries.iloc[0]
    ax.axhline(first.trivial_utility, color=GREY, linestyle=":", label="constant answer")
    if first.utility_metric == "accuracy":
        ax.axhline(first.size_acc, color=GREY, linestyle="-.", label="node count alone")
    ax.set(xlabel=LEAKAGE_LABEL, ylabel=section.utility_name, xlim=(0.48, None))
    _add_legend(figure)
    return figure


def differences(section: Section, looks: Looks) -> Figure | None:
    """Draw how far each entry's utility and leakage differ from those of the undefended model.

    Args:
        section: The dataset and model to draw.
        looks: The colour and the marker of each method.

    Returns:
        The figure, or None if no entry can be compared with the undefended model.
    """
    entries = section.measured.drop("none", errors="ignore").dropna(subset="leakage_diff")[:MOST_ENTRIES]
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
        ax.set_xlabel(f"{label}, less that of none")
        ax.grid(axis="y", color=GRID_COLOUR)
    axes[0].set_yticks(rows, [wrap_label(spec, 50) for spec in entries.index])
    axes[0].set_ylim(len(entries) - 0.4, -0.6)
    return figure


def _frontier_dashes(method: str, protection: float) -> str:
    """Return a frontier's line style. A method that protects nothing gets no line, which would hide the coin toss."""
    if method in BASELINES:
        return "--"
    return "-" if protection > 0.005 else ""


def _narrow_figure(legend_items: int) -> tuple[Figure, Axes]:
    """Make a figure that fits a phone or one column of a paper, with room below for a legend of two columns."""
    figure = Figure((4.2, 3.5 + 0.16 * math.ceil(legend_items / 2)), layout="constrained")
    return figure, figure.subplots()


def _add_legend(figure: Figure) -> None:
    """Put the legend into the room that `_narrow_figure` left for it."""
    figure.legend(loc="outside lower center", ncols=2, labelspacing=0.3, columnspacing=1)
