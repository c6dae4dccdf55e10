"""The figures of one dataset and model. Shape, dash or a printed number says all that colour does."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bench.report.display import Section
from bench.report.sweeps import Sweep, find_sweeps
from bench.results.metrics import interval, mirrored
from bench.results.ranking import names_in
from bench.results.tables import Results

STYLE: dict[Any, Any] = {
    "figure.dpi": 150,
    "figure.constrained_layout.w_pad": 0.08,
    "text.hinting": "none",  # so that text is as wide in the PDF as in the layout
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "text.parse_math": False,  # a $ in a name stays a $
    "pdf.fonttype": 42,
}
MOST_ENTRIES = 40
"""Beyond these, a figure with a row or panel for each entry shows the best ranked."""

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")  # Okabe and Ito's
_MARKERS = "os^DvPX<>p*hd1x"
_DASHES = ("-", "--", "-.", ":")
_GREY = "#777777"

CAPTIONS = {
    "tradeoff": "Accuracy against leakage, with 95% intervals. Up and to the left is better. Lines join a sweep.",
    "differences": "Differences from none, paired by target, with 95% intervals.",
    "attacks": "Mean AUC of each attack on each entry, mirrored at 0.5. The highest in a row is framed.",
    "roc": "Pooled ROC curves of the best attack at 1% false positives; with too few trials, of the worst attack.",
    "scores": "Scores of members and non-members under the worst attack, or under each setting of a swept attack.",
    "defense-sweeps": "Accuracy and leakage along each swept parameter of a defense, with 95% intervals.",
    "attack-sweeps": "Attack accuracy and AUC along each swept parameter of an attack, with 95% intervals.",
}


class Tables(NamedTuple):
    """A section's measured entries, and their rows in the clean pool."""

    section: Section
    board: pd.DataFrame
    attacks: pd.DataFrame
    runs: pd.DataFrame
    scores: pd.DataFrame
    roc: pd.DataFrame


def draw(section: Section, results: Results) -> Iterator[tuple[str, Figure]]:
    """Each figure that has something to show, under its key in CAPTIONS."""
    board = section.board[section.board.leakage.notna()].set_index("defense")
    if board.empty:
        return
    frames = (results.attacks, results.runs, results.scores, results.roc)
    own = [f[(f.dataset == section.dataset) & (f.model == section.model) & (f.pool == "clean")] for f in frames]
    tables = Tables(section, board, *(frame[frame.defense.isin(board.index)] for frame in own))
    for key, make in zip(
        CAPTIONS, (_tradeoff, _differences, _heat_map, _roc, _scores, _defense_sweeps, _attack_sweeps), strict=True
    ):
        if (figure := make(tables)) is not None:
            figure.suptitle(section.title, fontsize=9, fontweight="bold")
            yield key, figure


def _look(i: int) -> dict[str, Any]:
    return {"color": _COLOURS[i % len(_COLOURS)], "marker": _MARKERS[i % len(_MARKERS)]}


def _errors(frame: pd.DataFrame, key: str) -> np.ndarray:
    return np.abs([frame[key] - frame[f"{key}_lo"], frame[f"{key}_hi"] - frame[key]])


def _wrapped(text: str, width: int = 34) -> str:
    """Broken before an opening bracket, if need be, and not within a name."""
    return text if len(text) <= width else textwrap.fill(text.replace("(", " ("), width).replace(" (", "(")


def _panels(count: int, most_columns: int, width: float, height: float, **shared: Any) -> tuple[Figure, Sequence[Axes]]:
    columns = math.ceil(count / math.ceil(count / most_columns))
    rows = math.ceil(count / columns)
    figure = Figure((max(columns * width, 3.6), rows * height + 0.7), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **shared).ravel()
    for unused in axes[count:]:
        unused.remove()
    for ax in axes[max(count - columns, 0) : count]:
        ax.tick_params(labelbottom=True)
    return figure, list(axes[:count])


def _tradeoff(tables: Tables) -> Figure | None:
    board, first = tables.board, tables.board.iloc[0]
    if len(board) < 2:
        return None
    named = board[:MOST_ENTRIES]
    figure = Figure((9, max(4.2, 0.17 * len(named) + 1.5)), layout="constrained")
    ax = figure.subplots()
    families = list(dict.fromkeys(tuple(names_in(spec)) for spec in board.index))
    look = {spec: _look(families.index(tuple(names_in(spec)))) for spec in board.index}
    ax.errorbar(
        board.leakage,
        board.test_acc,
        _errors(board, "test_acc"),
        _errors(board, "leakage"),
        "none",
        ecolor="#cccccc",
        elinewidth=0.7,
        zorder=1,
    )
    for sweep in find_sweeps(board.params.items()):
        line = board.loc[[spec for _, spec in sweep.points]]
        ax.plot(line.leakage, line.test_acc, color=look[line.index[0]]["color"], linewidth=0.9)
    for number, (spec, row) in enumerate(board.iterrows(), 1):
        label = _wrapped(f"{number}  {spec}", 46) if spec in named.index else None
        ax.plot(row.leakage, row.test_acc, linestyle="", markersize=6, label=label, zorder=3, **look[spec])
    front = board[board.pareto].sort_values("leakage")
    ax.step(front.leakage, front.test_acc, "k--", where="post", linewidth=0.9, label="Pareto front")
    ax.axhline(first.majority_acc, color=_GREY, linestyle=":", label="majority class")
    ax.axhline(first.size_acc, color=_GREY, linestyle="-.", label="node count alone")
    if "none" in board.index:
        ax.axhline(board.test_acc["none"] - tables.section.limit, color=_GREY, linewidth=0.6, label="ranking limit")
    ax.set(xlabel="leakage: AUC of the worst attack", ylabel="test accuracy", xlim=(0.48, None))
    figure.legend(loc="outside right center", labelspacing=0.35)
    _number(ax, named[["leakage", "test_acc"]].to_numpy())
    return figure


def _number(ax: Axes, points: np.ndarray) -> None:
    """Put each point's number on the nearest spot that is clear of all points and earlier numbers."""
    size = np.array(ax.figure.bbox.size) / ax.figure.dpi * 72 * (0.6, 0.85)  # roughly that of the axes, in points
    ax.autoscale_view()
    taken = list(ax.transLimits.transform(points) * size)
    turns = np.pi / 4 + np.arange(12) * np.pi / 6
    offsets = np.array([(r * np.cos(turn), r * np.sin(turn)) for r in (10, 19, 28, 37) for turn in turns])
    for number, point in enumerate(points, 1):
        room = np.linalg.norm(taken[number - 1] + offsets[:, None] - np.array(taken), axis=2).min(1)
        offset = offsets[np.minimum(room, 9.9).argmax()]
        taken.append(taken[number - 1] + offset)
        leader = {"arrowstyle": "-", "linewidth": 0.4, "shrinkA": 5, "patchA": None, "color": _GREY}
        ax.annotate(
            str(number),
            point,
            offset,
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=7,
            arrowprops=leader,
        )


def _differences(tables: Tables) -> Figure | None:
    board = tables.board.drop("none", errors="ignore").dropna(subset="leakage_diff")[:MOST_ENTRIES]
    if board.empty:
        return None
    figure = Figure((8, 0.22 * len(board) + 1.3), layout="constrained")
    axes, rows = figure.subplots(1, 2, sharey=True), np.arange(len(board))
    for ax, key, label in zip(axes, ("test_acc_diff", "leakage_diff"), ("test accuracy", "leakage"), strict=True):
        ax.errorbar(board[key], rows, xerr=_errors(board, key), fmt="o", color=_COLOURS[0])
        ax.axvline(0, color="k", linewidth=0.7)
        ax.set_xlabel(f"{label}, less that of none")
        ax.grid(axis="y", color="#eeeeee")
    axes[0].axvline(-tables.section.limit, color=_GREY, linestyle=":", label="ranking limit")
    axes[0].set_yticks(rows, [_wrapped(spec, 50) for spec in board.index])
    axes[0].set_ylim(len(board) - 0.4, -0.6)
    figure.legend(loc="outside lower center")
    return figure


def _heat_map(tables: Tables) -> Figure:
    entries, attacks = tables.board.index[:MOST_ENTRIES], tables.attacks.attack.unique()[:MOST_ENTRIES]
    auc = mirrored(
        tables.attacks.pivot(index="defense", columns="attack", values="auc").reindex(index=entries, columns=attacks)
    )
    figure = Figure((0.36 * len(attacks) + 3.4, 0.22 * len(entries) + 2), layout="constrained")
    ax = figure.subplots()
    ax.pcolormesh(np.ma.masked_invalid(auc.to_numpy()), cmap="Blues", vmin=0.5, vmax=1)
    for (row, column), value in np.ndenumerate(auc.to_numpy()):
        if not np.isnan(value):
            text = ax.text(
                column + 0.5,
                row + 0.5,
                f"{value:.2f}",
                ha="center",
                va="center",
                fontsize=7,
                color="w" if value > 0.8 else "k",
            )
            text.set_in_layout(False)
    for row, column in enumerate(np.nan_to_num(auc.to_numpy()).argmax(1)):
        ax.bar(column + 0.5, 1, 1, row, fill=False, edgecolor="k", clip_on=False)
    ax.set_xticks(np.arange(len(attacks)) + 0.5, attacks, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(np.arange(len(entries)) + 0.5, [_wrapped(spec, 50) for spec in entries])
    ax.set(xlim=(0, len(attacks)), ylim=(len(entries), 0), frame_on=False)
    return figure


def _roc(tables: Tables) -> Figure | None:
    """One panel an entry, since thirty curves in one cannot be told apart."""
    if tables.roc.empty:
        return None
    board, curves = (
        tables.board[:MOST_ENTRIES],
        dict(iter(tables.roc.sort_values(["fpr", "tpr"]).groupby(["defense", "attack"]))),
    )
    attack = board.tpr_attack.where(board.tpr_attack != "", board.worst_attack)
    figure, axes = _panels(len(board), 5, 1.9, 1.9 if len(board) > 1 else 2.8, sharex=True, sharey=True)
    ticks = [0.001, 0.01, 0.1, 1]
    for ax, spec in zip(axes, board.index, strict=True):
        ax.plot(ticks, ticks, ":", color=_GREY, label="chance")
        for entry, colour, dashes, label in (("none", _GREY, "--", "none"), (spec, _COLOURS[0], "-", "the entry")):
            if (curve := curves.get((entry, attack.get(entry)))) is not None:
                ax.plot(curve.fpr.clip(1e-5), curve.tpr.clip(1e-5), dashes, color=colour, ds="steps-post", label=label)
        ax.set(
            xscale="log", yscale="log", xlim=(1e-3, 1), ylim=(1e-3, 1), title=f"{_wrapped(spec, 26)}\nby {attack[spec]}"
        )
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
            axis.set_minor_locator(NullLocator())
    axes[0].legend(loc="lower right", fontsize=7)
    figure.supxlabel("false positive rate", fontsize=8)
    figure.supylabel("true positive rate", fontsize=8)
    return figure


def _scores(tables: Tables) -> Figure | None:
    sweeps = find_sweeps(zip(tables.attacks.attack, tables.attacks.params, strict=True))
    swept = list(itertools.product(tables.board.index, [spec for sweep in sweeps for _, spec in sweep.points]))
    wanted = swept if swept and len(tables.board) == 1 else [*tables.board.worst_attack.items(), *swept]
    groups = dict(iter(tables.scores.groupby(["defense", "attack"])))
    shown = [key for key in dict.fromkeys(wanted) if key in groups][:MOST_ENTRIES]
    if not shown:
        return None
    figure, axes = _panels(len(shown), 5, 1.9, 1.6 if len(shown) > 1 else 2.4)
    for ax, (defense, attack) in zip(axes, shown, strict=True):
        scores = groups[defense, attack]
        score = scores.score.clip(*scores.score.quantile([0.005, 0.995]))  # the end bins take the outliers
        edges = np.histogram_bin_edges(score, 25)
        for member, look in ((True, {"fill": True, "color": "#9ecae1"}), (False, {"color": "k"})):
            counts = np.histogram(score[scores.member == member], edges)[0]
            ax.stairs(counts / counts.sum(), edges, label="members" if member else "non-members", **look)
        ax.set_title(f"{_wrapped(defense, 26)}\n{_wrapped(f'by {attack}', 26)}")
        ax.locator_params(nbins=4)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, title="score")
    figure.supylabel("share of trials", fontsize=8)
    return figure


def _parameter_axis(ax: Axes, sweep: Sweep) -> list[float]:
    values = [value for value, _ in sweep.points]
    positive = [value for value in values if value > 0]
    if values[0] >= 0 and positive[-1] >= 20 * positive[0]:
        ax.set_xscale("log") if values[0] else ax.set_xscale("symlog", linthresh=positive[0])
        ticks = values if len(values) <= 7 else values[:: math.ceil(len(values) / 7)]
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel(sweep.parameter)
    return values


def _defense_sweeps(tables: Tables) -> Figure | None:
    sweeps = find_sweeps(tables.board.params.items())[:MOST_ENTRIES]
    if not sweeps:
        return None
    figure, axes = _panels(len(sweeps), 3, 3.1, 2.4, sharey=True)
    for ax, sweep in zip(axes, sweeps, strict=True):
        values, specs = _parameter_axis(ax, sweep), [spec for _, spec in sweep.points]
        board, runs = tables.board.loc[specs], tables.runs[tables.runs.attack == "glo_mia"]
        ax.errorbar(values, board.leakage, _errors(board, "leakage"), label="leakage", **_look(1))
        ax.errorbar(values, board.test_acc, _errors(board, "test_acc"), label="test accuracy", **_look(0))
        ax.plot(values, board.train_acc, linestyle=":", label="training accuracy", **_look(2))
        if len(runs):
            mean, low, high = np.transpose([interval(runs.acc[runs.defense == spec]) for spec in specs])
            ax.errorbar(values, mean, [mean - low, high - mean], linestyle="--", label="glo_mia accuracy", **_look(3))
        ax.set(title=_wrapped(sweep.name), ylim=(0, 1.03))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2 if len(sweeps) == 1 else 4)
    return figure


def _attack_sweeps(tables: Tables) -> Figure | None:
    panels = [
        (defense, attacks.set_index("attack"), sweep)
        for defense in tables.board.index
        for attacks in [tables.attacks[tables.attacks.defense == defense]]
        for sweep in find_sweeps(zip(attacks.attack, attacks.params, strict=True))
    ][:MOST_ENTRIES]
    if not panels:
        return None
    figure, axes = _panels(len(panels), 3, 3.1, 2.4, sharey=True)
    for ax, (defense, attacks, sweep) in zip(axes, panels, strict=True):
        values, line = _parameter_axis(ax, sweep), attacks.loc[[spec for _, spec in sweep.points]]
        for i, (key, label) in enumerate((("acc", "accuracy"), ("auc", "AUC"))):
            ax.errorbar(
                values, line[key], _errors(line, key), label=label, linestyle=_DASHES[i], elinewidth=0.6, **_look(i)
            )
        if "gap" in attacks.index:
            ax.axhline(attacks.acc["gap"], color=_GREY, linestyle=":", label="gap attack")
        ax.set_title(_wrapped(f"{sweep.name} against {defense}"))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
