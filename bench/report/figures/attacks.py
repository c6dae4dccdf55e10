"""The figures that show how well the attacks did, and what they saw."""

import itertools

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bench.report.figures.style import GREY, MOST_ENTRIES, Looks, panels, wrap_label
from bench.report.glossary import attack_titles, setting_title
from bench.report.sections import Section
from bench.report.sweeps import find_attack_sweeps
from bench.results.metrics import mirrored
from bench.results.names import method_of

_ROC_TICKS = [0.001, 0.01, 0.1, 1]
_LEAST_RATE = 1e-5
"""A rate of 0 has no place on a logarithmic axis, so it is drawn at this value, outside the panel."""


def heat_map(section: Section, looks: Looks, most: int) -> Figure:
    """Draw the AUC of every attack on every entry as a grid, and frame the highest of each row.

    Args:
        section: The dataset and model to draw.
        looks: Not used.
        most: The most entries to show.

    Returns:
        The figure.
    """
    entries = section.leading_entries(most)
    attacks = section.attacks.attack.unique()[:MOST_ENTRIES]
    grid = section.attacks.pivot(index="defense", columns="attack", values="auc")
    aucs = mirrored(grid.reindex(index=entries, columns=attacks)).to_numpy()

    figure = Figure((0.36 * len(attacks) + 3.4, 0.22 * len(entries) + 2), layout="constrained")
    ax = figure.subplots()
    ax.pcolormesh(np.ma.masked_invalid(aucs), cmap="Blues", vmin=0.5, vmax=1)
    for (row, column), auc in np.ndenumerate(aucs):
        if np.isnan(auc):
            continue
        colour = "white" if auc > 0.8 else "black"
        text = ax.text(column + 0.5, row + 0.5, f"{auc:.2f}", ha="center", va="center", fontsize=7, color=colour)
        text.set_in_layout(False)
    for row, column in enumerate(np.nan_to_num(aucs).argmax(axis=1)):
        ax.bar(column + 0.5, height=1, width=1, bottom=row, fill=False, edgecolor="black", clip_on=False)

    labels = [wrap_label(title) for title in attack_titles(attacks).values()]
    ax.set_xticks(np.arange(len(attacks)) + 0.5, labels, rotation=45, ha="right", rotation_mode="anchor")
    titles = [wrap_label(setting_title(spec, section.results), 50) for spec in entries]
    ax.set_yticks(np.arange(len(entries)) + 0.5, titles)
    ax.set(xlim=(0, len(attacks)), ylim=(len(entries), 0), frame_on=False)
    return figure


def roc(section: Section, looks: Looks, most: int) -> Figure | None:
    """Draw each entry's ROC curve beside that of the undefended model, on logarithmic axes.

    Each entry has a panel of its own, because thirty curves in one panel cannot be told apart.

    Args:
        section: The dataset and model to draw.
        looks: The colour of each method.
        most: The most entries to show.

    Returns:
        The figure, or None if the board has no curves.
    """
    points = section.rows_of("roc")
    if points.empty:
        return None
    curves = dict(iter(points.sort_values(["fpr", "tpr"]).groupby(["defense", "attack"])))
    specs = section.leading_entries(most)
    attack_on = section.best_attacks_at_1pct_fpr

    height = 1.9 if len(specs) > 1 else 2.8
    figure, axes = panels(len(specs), most_columns=5, width=1.9, height=height, sharex=True, sharey=True)
    for ax, spec in zip(axes, specs, strict=True):
        ax.plot(_ROC_TICKS, _ROC_TICKS, ":", color=GREY, label="chance")
        lines = [("none", GREY, "--", "no defense"), (spec, looks[method_of(spec)]["color"], "-", "the entry")]
        for entry, colour, dashes, label in lines:
            curve = curves.get((entry, attack_on.get(entry)))
            if curve is not None:
                fpr = curve.fpr.clip(lower=_LEAST_RATE)
                tpr = curve.tpr.clip(lower=_LEAST_RATE)
                ax.plot(fpr, tpr, dashes, color=colour, drawstyle="steps-post", label=label)
        title = _panel_title(section, spec, attack_on[spec])
        ax.set(xscale="log", yscale="log", xlim=(1e-3, 1), ylim=(1e-3, 1), title=title)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(_ROC_TICKS, [f"{tick:g}" for tick in _ROC_TICKS])
            axis.set_minor_locator(NullLocator())
    axes[0].legend(loc="lower right", fontsize=7)
    figure.supxlabel("false positive rate (FPR): non-members accused", fontsize=8)
    figure.supylabel("true positive rate (TPR): members found", fontsize=8)
    return figure


def scores(section: Section, looks: Looks, most: int) -> Figure | None:
    """Draw histograms of the scores that an attack gave to members and to non-members.

    Args:
        section: The dataset and model to draw.
        looks: Not used.
        most: The most entries to show.

    Returns:
        The figure, or None if the board has no histograms.
    """
    stored = {(row.defense, row.attack): row for row in section.rows_of("histograms").itertuples()}
    histograms = [stored[pair] for pair in _wanted_histograms(section, most) if pair in stored][:MOST_ENTRIES]
    if not histograms:
        return None

    height = 1.6 if len(histograms) > 1 else 2.4
    figure, axes = panels(len(histograms), most_columns=5, width=1.9, height=height)
    for ax, histogram in zip(axes, histograms, strict=True):
        member_shares = _shares(histogram.members)
        edges = np.linspace(histogram.low, histogram.high, len(member_shares) + 1)
        ax.stairs(member_shares, edges, label="members", fill=True, color="#9ecae1")
        ax.stairs(_shares(histogram.non_members), edges, label="non-members", color="black")
        ax.set_title(_panel_title(section, histogram.defense, histogram.attack))
        ax.locator_params(nbins=4)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, title="score")
    figure.supylabel("share of trials", fontsize=8)
    return figure


def _panel_title(section: Section, spec: str, attack: str) -> str:
    attack_title = attack_titles(section.attacks.attack.unique())[attack]
    return f"{wrap_label(setting_title(spec, section.results), 26)}\n{wrap_label(f'by {attack_title}', 26)}"


def _wanted_histograms(section: Section, most: int) -> list[tuple[str, str]]:
    """List pairs of an entry and an attack: each entry with its worst attack, and then with each swept attack."""
    entries = section.measured.loc[section.leading_entries(most)]
    swept_attacks = []
    for sweep in find_attack_sweeps(section.attacks):
        swept_attacks += sweep.specs
    pairs = list(itertools.product(entries.index, swept_attacks))
    is_only_about_sweep = len(entries) == 1 and len(pairs) > 0
    if not is_only_about_sweep:
        pairs = [*entries.worst_attack.items(), *pairs]
    return list(dict.fromkeys(pairs))


def _shares(counts_text: str) -> np.ndarray:
    """Turn the counts of a histogram's bins, which are separated by spaces, into shares that sum to 1."""
    counts = np.array(counts_text.split(), dtype=float)
    return counts / max(counts.sum(), 1)
