"""The one figure that spans all the datasets and models of a board."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bench.report.figures.parameters import set_parameter_axis
from bench.report.figures.style import (
    COLOURS,
    GRID_COLOUR,
    LEAKAGE_LABEL,
    MOST_ENTRIES,
    Looks,
    error_bars,
    nth_look,
    panels,
    wrap_label,
)
from bench.report.glossary import attack_titles, method_title, model_title
from bench.report.sections import Section, hidden_weight_leaks, overall_methods
from bench.report.sweeps import Sweep, find_attack_sweeps
from bench.results.methods import BASELINES
from bench.results.metrics import mirrored
from bench.results.names import method_of

_Signs = dict[str, tuple[str, set[str]]]
"""By the sign of each footnote, what it says and the methods that it is about."""


def overview(board_sections: Sequence[Section], looks: Looks) -> tuple[Figure, str] | None:
    """Draw the figure that best sums up a board. A board without defenses is about its attacks, so it shows those.

    Args:
        board_sections: All the sections of the board.
        looks: The colour and the marker of each method.

    Returns:
        The figure and its caption, or None if fewer than two sections have results.
    """
    sections = [section for section in board_sections if len(section.measured)][:MOST_ENTRIES]
    if len(sections) < 2:
        return None
    has_defenses = any(len(section.measured) > 1 for section in sections)
    return _overview_of_defenses(sections, looks) if has_defenses else _overview_of_attacks(sections)


def _overview_of_attacks(sections: Sequence[Section]) -> tuple[Figure, str]:
    """Draw the swept attacks if there are any, or else the AUC of each attack. Returns the figure and its caption."""
    figure = _sweep_panels(sections)
    if figure is not None:
        return figure, (
            "Accuracy of the attack along its swept parameter, for each model. "
            "The dotted line is the accuracy of the gap attack on that model."
        )
    aucs = [mirrored(section.attacks.set_index("attack").auc) for section in sections]
    looks = {attack: nth_look(number) for number, attack in enumerate(_distinct_names(aucs))}
    figure = _dot_plot(sections, {"AUC of the attack": aucs}, looks, attack_titles(looks))
    return figure, "Mean AUC of each attack on each undefended model."


def _overview_of_defenses(sections: Sequence[Section], looks: Looks) -> tuple[Figure, str]:
    """Draw each method on each workload, or only its overall protection if there are too many to tell by colour."""
    methods = overall_methods(sections[0].results)
    if len(methods) > len(COLOURS):
        methods = methods[:MOST_ENTRIES]
        signs = _signs(methods, set(hidden_weight_leaks(sections)))
        sentences = [
            "Protection over all workloads, with 95% intervals. Baselines have hollow markers.",
            "A cross to the left of 0 shows by how much a method is worse than no defense.",
            *(f"{sign} {meaning}." for sign, (meaning, marked) in signs.items() if marked),
        ]
        return _protection_plot(methods, signs), " ".join(sentences)
    leakages = [section.best_entries.leakage for section in sections]
    utilities = [section.best_entries.utility for section in sections]
    used_looks = {method: looks[method] for method in _distinct_names(leakages)}
    titles = {method: method_title(method, sections[0].results) for method in used_looks}
    figure = _dot_plot(sections, {LEAKAGE_LABEL: leakages, "utility": utilities}, used_looks, titles)
    return figure, "Leakage and utility of each method's best ranked entry, on each dataset and model."


def _distinct_names(values_by_section: Iterable[pd.Series]) -> list[str]:
    """List the names in the indexes of several series, each once, up to as many as a figure can show."""
    names = []
    for values in values_by_section:
        names += list(values.index)
    return list(dict.fromkeys(names))[:MOST_ENTRIES]


def _signs(methods: pd.DataFrame, hiding_leaks: set[str]) -> _Signs:
    """Find the rows of `overall.csv` that need a footnote. `hiding_leaks` are the methods whose weights hide a leak."""
    conditions = {
        "*": ("uses public data", methods.public_data),
        "†": ("has weights that leak one class or task far more than overall", methods.method.isin(hiding_leaks)),
        "‡": ("did not run on every workload", methods.incomplete),
        "§": ("is untuned", ~methods.tuned),
        "¶": ("is at chance on some workload", methods.collapsed_workloads > 0),
    }
    return {sign: (meaning, set(methods.method[holds.fillna(False)])) for sign, (meaning, holds) in conditions.items()}


def _protection_plot(methods: pd.DataFrame, signs: _Signs) -> Figure:
    """Draw rows of `overall.csv`: each method's protection with its interval, in a panel for each track.

    Each method's name is followed by the signs of its footnotes.
    """
    titles = {"protection": "serving answers", "weights_protection": "weights published"}
    columns = [column for column in titles if methods[column].notna().any()]
    rows = np.arange(len(methods))
    fills = ["white" if method in BASELINES else COLOURS[0] for method in methods.method]

    figure = Figure((4.6, 0.16 * len(methods) + 0.9), layout="constrained")
    axes = figure.subplots(1, len(columns), sharex=True, sharey=True, squeeze=False)[0]
    for ax, column in zip(axes, columns, strict=True):
        ax.errorbar(methods[column], rows, xerr=error_bars(methods, column), fmt="none", ecolor=COLOURS[0])
        ax.scatter(methods[column], rows, s=16, c=fills, edgecolors=COLOURS[0], zorder=3)
        harm = column.replace("protection", "harm")
        is_harmful = (methods[f"{harm}_lo"] > 0).to_numpy()
        if is_harmful.any():
            ax.plot(-methods[harm][is_harmful], rows[is_harmful], "x", color=COLOURS[1])
            ax.axvline(0, color="black", linewidth=0.7)
        ax.set(title=titles[column], xlabel="protection", ylim=(len(methods) - 0.5, -0.5), axisbelow=True)
        ax.grid(color=GRID_COLOUR)

    labels = []
    for row in methods.itertuples():
        footnotes = [sign for sign, (_, marked) in signs.items() if row.method in marked]
        labels.append(" ".join([wrap_label(row.title, 34), *footnotes]))
    axes[0].set_yticks(rows, labels)
    return figure


def _dot_plot(
    sections: Sequence[Section], quantities: dict[str, list[pd.Series]], looks: Looks, titles: dict[str, str]
) -> Figure:
    """Draw a panel for each quantity, with a row for each section and a dot for each method or attack.

    Args:
        sections: The sections, from the top row down.
        quantities: By the label of a panel's axis, a series for each section that is indexed by method or attack.
        looks: The methods or attacks to draw, each with its look.
        titles: Their names in the legend.
    """
    height = len(quantities) * (0.2 * len(sections) + 0.6) + 0.16 * math.ceil(len(looks) / 2) + 0.2
    figure = Figure((4.2, height), layout="constrained")
    axes = figure.subplots(len(quantities), squeeze=False)[:, 0]
    rows = np.arange(len(sections))
    for ax, (label, values_by_section) in zip(axes, quantities.items(), strict=True):
        for name, look in looks.items():
            dots = [values.get(name, np.nan) for values in values_by_section]
            ax.plot(dots, rows, linestyle="", label=wrap_label(titles[name], 24), **look)
        ax.set_yticks(rows, [wrap_label(section.heading, 34) for section in sections])
        ax.set(xlabel=label, ylim=(len(sections) - 0.5, -0.5))
        ax.grid(axis="y", color=GRID_COLOUR)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, labelspacing=0.3)
    return figure


def _sweep_panels(sections: Sequence[Section]) -> Figure | None:
    """Draw a panel for each dataset and swept attack, with a line for each model. Returns None without a sweep."""
    lines_by_panel: dict[tuple[str, str, str], list[tuple[Section, Sweep]]] = {}
    for section in sections:
        for sweep in find_attack_sweeps(section.attacks):
            if len(sweep.points) > 2:
                lines_by_panel.setdefault((section.dataset, sweep.name, sweep.parameter), []).append((section, sweep))
    if not lines_by_panel:
        return None

    figure, axes = panels(len(lines_by_panel), most_columns=2, width=2.6, height=2.1)
    models = list(dict.fromkeys(section.model for section in sections))
    line_of_model = {}
    for ax, ((dataset, attack, _), lines) in zip(axes, lines_by_panel.items(), strict=True):
        for section, sweep in lines:
            accuracy = section.attacks.set_index("attack").acc
            look = nth_look(models.index(section.model))
            set_parameter_axis(ax, sweep)
            [line] = ax.plot(sweep.values, accuracy[sweep.specs], **look)
            line_of_model[model_title(section.model)] = line
            gap_accuracies = accuracy[accuracy.index.map(method_of) == "gap"]
            if len(gap_accuracies):
                ax.axhline(gap_accuracies.max(), color=look["color"], linestyle=":", linewidth=0.7)
        ax.set(title=wrap_label(f"{attack_titles([attack])[attack]} on {dataset}"), ylabel="attack accuracy")
    figure.legend(line_of_model.values(), line_of_model.keys(), loc="outside lower center", ncols=4)
    return figure
