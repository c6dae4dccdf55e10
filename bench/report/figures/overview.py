"""One figure across all datasets and models of a board."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bench.report.figures.parameters import parameter_axis
from bench.report.figures.style import COLOURS, MOST_ENTRIES, Looks, errors, nth_look, panels, wrapped
from bench.report.sections import Section, overall_methods
from bench.report.sweeps import Sweep, find_sweeps
from bench.results.methods import BASELINES
from bench.results.metrics import mirrored


def overview(every: Sequence[Section], looks: Looks) -> tuple[Figure, str] | None:
    """With its caption. A board that sweeps an attack is about that, and one without defenses is about its attacks."""
    every = [section for section in every if len(section.measured)][:MOST_ENTRIES]
    if len(every) < 2:
        return None
    if all(len(section.measured) == 1 for section in every):
        if figure := _sweeps(every):
            return (
                figure,
                "Accuracy of the attack along its swept parameter, for each model. Dotted: gap on that model.",
            )
        aucs = [mirrored(section.attacks.set_index("attack").auc) for section in every]
        names = list(dict.fromkeys(name for auc in aucs for name in auc.index))[:MOST_ENTRIES]
        figure = _dots(every, {"AUC of the attack": aucs}, {name: nth_look(i) for i, name in enumerate(names)})
        return figure, "Mean AUC of each attack on each undefended model."
    if len(methods := overall_methods(every[0].results)) > len(COLOURS):  # too many to tell apart by colour
        caption = "Protection over all datasets and models, with 95% intervals. Baselines are open. * uses public data."
        return _protections(methods[:MOST_ENTRIES]), caption
    best = [section.best_entries for section in every]
    names = list(dict.fromkeys(method for entries in best for method in entries.index))[:MOST_ENTRIES]
    values = {"leakage: AUC of the worst attack": [b.leakage for b in best], "utility": [b.utility for b in best]}
    figure = _dots(every, values, {name: looks[name] for name in names})
    return figure, "Leakage and utility of each method's best ranked entry, on each dataset and model."


def _protections(methods: pd.DataFrame) -> Figure:
    tracks = {"protection": "serving answers", "weights_protection": "weights published"}
    keys, rows = [key for key in tracks if methods[key].notna().any()], np.arange(len(methods))
    figure = Figure((4.6, 0.16 * len(methods) + 0.9), layout="constrained")
    axes = figure.subplots(1, len(keys), sharex=True, sharey=True, squeeze=False)[0]
    fills = ["white" if method in BASELINES else COLOURS[0] for method in methods.method]
    for ax, key in zip(axes, keys, strict=True):
        ax.errorbar(methods[key], rows, xerr=errors(methods, key), fmt="none", ecolor=COLOURS[0])
        ax.scatter(methods[key], rows, 16, fills, edgecolors=COLOURS[0], zorder=3)
        ax.set(title=tracks[key], xlabel="protection", ylim=(len(methods) - 0.5, -0.5), axisbelow=True)
        ax.grid(color="#eeeeee")
    axes[0].set_yticks(rows, [wrapped(row.method, 24) + " *" * bool(row.public_data) for row in methods.itertuples()])
    return figure


def _dots(every: Sequence[Section], values: dict[str, list[pd.Series]], looks: Looks) -> Figure:
    height = len(values) * (0.2 * len(every) + 0.6) + 0.16 * math.ceil(len(looks) / 2) + 0.2
    figure, rows = Figure((4.2, height), layout="constrained"), np.arange(len(every))
    axes = figure.subplots(len(values), squeeze=False)[:, 0]
    for ax, (label, by_section) in zip(axes, values.items(), strict=True):
        for name, look in looks.items():
            ax.plot([own.get(name, np.nan) for own in by_section], rows, linestyle="", label=wrapped(name, 24), **look)
        ax.set_yticks(rows, [wrapped(section.title, 28) for section in every])
        ax.set(xlabel=label, ylim=(len(every) - 0.5, -0.5))
        ax.grid(axis="y", color="#eeeeee")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, labelspacing=0.3)
    return figure


def _sweeps(every: Sequence[Section]) -> Figure | None:
    lines: dict[tuple[str, str, str], list[tuple[Section, Sweep]]] = {}
    for section in every:
        for sweep in find_sweeps(zip(section.attacks.attack, section.attacks.params, strict=True)):
            if len(sweep.points) > 2:
                lines.setdefault((section.dataset, sweep.name, sweep.parameter), []).append((section, sweep))
    if not lines:
        return None
    figure, axes = panels(len(lines), 2, 2.6, 2.1)
    models = list(dict.fromkeys(section.model for section in every))
    for ax, ((dataset, attack, _), own) in zip(axes, lines.items(), strict=True):
        for section, sweep in own:
            accuracy, look = section.attacks.set_index("attack").acc, nth_look(models.index(section.model))
            ax.plot(
                parameter_axis(ax, sweep), accuracy[[spec for _, spec in sweep.points]], label=section.model, **look
            )
            if "gap" in accuracy.index:
                ax.axhline(accuracy["gap"], color=look["color"], linestyle=":", linewidth=0.7)
        ax.set(title=wrapped(f"{attack} on {dataset}"), ylabel="attack accuracy")
    named = {label: line for ax in axes for line, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    figure.legend(named.values(), named.keys(), loc="outside lower center", ncols=4)
    return figure
