"""The figures that follow a defense or an attack along a swept parameter."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bench.report.figures.style import GREY, Looks, error_bars, nth_look, panels, wrap_label
from bench.report.glossary import attack_titles, setting_title
from bench.report.sections import Section
from bench.report.sweeps import Sweep, find_attack_sweeps, find_sweeps
from bench.results.names import method_of

_LEAST_RATIO_FOR_LOG_AXIS = 20
_MOST_TICKS = 7


def set_parameter_axis(ax: Axes, sweep: Sweep) -> None:
    """Label a panel's x axis with a swept parameter, and make it logarithmic if the values span a wide range.

    Args:
        ax: The panel.
        sweep: The sweep that it shows.
    """
    values = sweep.values
    positive = [value for value in values if value > 0]
    if values[0] >= 0 and positive[-1] >= _LEAST_RATIO_FOR_LOG_AXIS * positive[0]:
        if values[0] == 0:
            ax.set_xscale("symlog", linthresh=positive[0])
        else:
            ax.set_xscale("log")
        ticks = values[:: math.ceil(len(values) / _MOST_TICKS)]
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel(sweep.parameter)


def defense_sweeps(section: Section, looks: Looks, most: int) -> Figure | None:
    """Draw utility and leakage along each swept parameter of a defense, in a panel for each sweep.

    Args:
        section: The dataset and model to draw.
        looks: Not used.
        most: The most entries to show.

    Returns:
        The figure, or None if no defense was swept.
    """
    sweeps = find_sweeps(section.measured.params.items())[:most]
    if not sweeps:
        return None
    glo_mia = section.attacks[section.attacks.attack.map(method_of) == "glo_mia"]
    most_accurate = glo_mia.sort_values("acc").drop_duplicates("defense", keep="last").set_index("defense")
    figure, axes = panels(len(sweeps), most_columns=3, width=3.1, height=2.4, sharey=True)
    for ax, sweep in zip(axes, sweeps, strict=True):
        set_parameter_axis(ax, sweep)
        values = sweep.values
        entries = section.measured.loc[sweep.specs]
        ax.errorbar(values, entries.leakage, error_bars(entries, "leakage"), label="leakage", **nth_look(1))
        ax.errorbar(values, entries.utility, error_bars(entries, "utility"), label=section.utility_name, **nth_look(0))
        if entries.train_acc.notna().any():
            ax.plot(values, entries.train_acc, linestyle=":", label="training accuracy", **nth_look(2))
        if len(glo_mia):
            swept = most_accurate.reindex(sweep.specs)
            bars = error_bars(swept, "acc")
            ax.errorbar(values, swept.acc, bars, linestyle="--", label="GLO-MIA's accuracy", **nth_look(3))
        ax.set_title(wrap_label(setting_title(sweep.name, section.results)))
    # The panels share their y axis. It goes below 0 only where a value does, as an R² can.
    bottom = axes[0].get_ylim()[0] if min(ax.dataLim.ymin for ax in axes) < 0 else 0
    axes[0].set_ylim(bottom, 1.03)
    legend_columns = 2 if len(sweeps) == 1 else 4
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=legend_columns)
    return figure


def attack_sweeps(section: Section, looks: Looks, most: int) -> Figure | None:
    """Draw accuracy and AUC along each swept parameter of an attack, in a panel for each entry and sweep.

    Args:
        section: The dataset and model to draw.
        looks: Not used.
        most: The most entries to show.

    Returns:
        The figure, or None if no attack was swept.
    """
    defenses_and_sweeps = []
    for defense in section.measured.index:
        for sweep in find_attack_sweeps(section.attacks[section.attacks.defense == defense]):
            defenses_and_sweeps.append((defense, sweep))
    defenses_and_sweeps = defenses_and_sweeps[:most]
    if not defenses_and_sweeps:
        return None

    figure, axes = panels(len(defenses_and_sweeps), most_columns=3, width=3.1, height=2.4, sharey=True)
    sweep_names = {sweep.name for _, sweep in defenses_and_sweeps}
    lines = [("acc", "accuracy", "-", nth_look(0)), ("auc", "AUC", "--", nth_look(1))]
    for ax, (defense, sweep) in zip(axes, defenses_and_sweeps, strict=True):
        set_parameter_axis(ax, sweep)
        attacks = section.attacks[section.attacks.defense == defense].set_index("attack")
        swept = attacks.loc[sweep.specs]
        for column, label, dashes, look in lines:
            bars = error_bars(swept, column)
            ax.errorbar(sweep.values, swept[column], bars, label=label, linestyle=dashes, elinewidth=0.6, **look)
        gap_accuracies = attacks.acc[attacks.index.map(method_of) == "gap"]
        if len(gap_accuracies):
            ax.axhline(gap_accuracies.max(), color=GREY, linestyle=":", label="gap attack")
        attack_title = attack_titles(sweep_names)[sweep.name]
        ax.set_title(wrap_label(f"{attack_title} against: {setting_title(defense, section.results)}"))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
