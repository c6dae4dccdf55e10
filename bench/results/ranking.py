"""The leaderboard, from each target's figures."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bench.results.columns import CELL_KEY, FLAGS
from bench.results.leakage import TARGET_KEY, beats_luck, strongest, watched_class, worst_class
from bench.results.metrics import TPR_COLUMNS, interval, mirrored, with_interval
from bench.results.tables import given, table

MOST_UTILITY_LOST = 0.05
COLLAPSE_MARGIN = 0.02
USEFUL_ROC_AUC = 0.65
"""Where one class is rare, a model that ranks this well is of use, though its accuracy is the majority's."""
MASKING_MARGIN = 0.03
BEYOND_CONFIDENCE = ("combined", "contrast", "calibrated_contrast")
"""Probability attacks that also change the graph. Hiding confidence need not weaken them, so `masking` ignores them."""
UTILITY_COLUMN = {"accuracy": "test_acc", "roc_auc": "test_roc_auc"}
_TOLERANCE = 2e-6  # of rates that were rounded to six decimals

Row = dict[str, Any]


def names_in(spec: str) -> list[str]:
    """Of a SPEC as the tables write it."""
    return [term.partition("(")[0] for term in re.sub(r"'[^']*'|\"[^\"]*\"", "", spec).split(" + ")]


def method_of(spec: str) -> str:
    return " + ".join(names_in(spec))


def utility_limit(baseline: float, trivial: float) -> float:
    """How much of the utility of `none` an entry may lose, and still be ranked by its leakage."""
    return max(min(MOST_UTILITY_LOST, (baseline - trivial) / 2), 0)


def within_limit(utility_diff: Any, limit: float) -> Any:
    return utility_diff >= -limit - _TOLERANCE


def targets_of(runs: pd.DataFrame) -> pd.DataFrame:
    """One of an entry's rows of `runs` for each target. Its accuracy and ROC-AUC are the same in all of them."""
    return runs.drop_duplicates(TARGET_KEY).set_index(TARGET_KEY).sort_index()


@dataclass
class _Entry:
    """A row in the making, with what it takes to compare it with `none`."""

    row: Row
    flags: set[str]
    by_target: dict[str, pd.Series] = field(default_factory=dict)
    """test_acc, utility and leakage."""
    labels_ahead: float = np.nan
    """The best AUC from labels, less the best from confidence."""


def leaderboard(cells: pd.DataFrame, runs: pd.DataFrame, attacks: pd.DataFrame, classes: pd.DataFrame) -> pd.DataFrame:
    """Of `cells`, only the columns that are `given` count."""
    frames = (runs[runs.pool == "clean"], attacks)
    by_cell = [dict(iter(frame.groupby(CELL_KEY))) for frame in frames]
    rows = []
    for (dataset, model), group in given(cells).groupby(["dataset", "model"], sort=False):
        entries = []
        for cell in group.to_dict("records"):
            key = tuple(cell[name] for name in CELL_KEY)
            entries.append(_entry(cell, *(own.get(key, frame[:0]) for own, frame in zip(by_cell, frames, strict=True))))
        _add_worst_classes(entries, classes[(classes.dataset == dataset) & (classes.model == model)])
        _rank(entries)
        entries.sort(key=lambda e: (e.row.get("rank", np.inf), e.row["defense"] != "none", e.row["defense"]))
        rows += [e.row | {"flags": " ".join(flag for flag in FLAGS if flag in e.flags)} for e in entries]
    return table("leaderboard", rows)


def _entry(cell: Row, runs: pd.DataFrame, attacks: pd.DataFrame) -> _Entry:
    entry = _Entry(dict(cell), set(cell["flags"].split()))
    _add_utility(entry, targets_of(runs))
    if attacks.adaptive.any():
        entry.flags.add("adaptive")
    if "failed" not in entry.flags:
        _add_leakage(entry, runs, attacks[attacks.pool == "clean"].set_index("attack"))
        canary = attacks[attacks.pool == "canary"]
        entry.row |= {"canary_auc": mirrored(canary.auc).max(), "canary_tpr_at_1pct_fpr": canary.tpr_at_1pct_fpr.max()}
    return entry


def _add_worst_classes(entries: list[_Entry], classes: pd.DataFrame) -> None:
    watched = watched_class(classes)
    for entry in entries:
        if "failed" not in entry.flags and len(own := classes[classes.defense == entry.row["defense"]]):
            worst = worst_class(own, None if watched is None else watched["class"])
            entry.row |= {f"worst_class_{key}": worst[key] for key in ("leakage", "leakage_lo", "leakage_hi")}
            entry.row |= {"worst_class": worst["class"], "leaks": entry.row["leaks"] or own.leaks.any()}


def _add_utility(entry: _Entry, targets: pd.DataFrame) -> None:
    row, by_accuracy = entry.row, entry.row["utility_metric"] == "accuracy"
    entry.by_target |= {"test_acc": targets.test_acc, "utility": targets[UTILITY_COLUMN[row["utility_metric"]]]}
    for name, values in entry.by_target.items():
        row |= with_interval(name, values)
    row |= dict(targets[["test_balanced_acc", "train_acc", "test_roc_auc"]].mean())
    row |= {"n_models": len(targets), "trivial_utility": row["majority_acc"] if by_accuracy else 0.5}
    ranks_well = row["test_roc_auc"] >= USEFUL_ROC_AUC and interval(targets.test_roc_auc)[1] > 0.5
    if row["utility"] <= row["trivial_utility"] + COLLAPSE_MARGIN + _TOLERANCE and not ranks_well:
        entry.flags.add("collapsed")


def _add_leakage(entry: _Entry, runs: pd.DataFrame, attacks: pd.DataFrame) -> None:
    row, strength = entry.row, mirrored(attacks.auc).round(6)
    names, labels = attacks.index.map(method_of), attacks.access == "labels"
    worst, entry.by_target["leakage"] = strongest(runs, strength.idxmax())
    row |= with_interval("leakage", entry.by_target["leakage"])
    row |= {"leakage": strength[worst], "worst_attack": worst, "leaks": beats_luck(runs, len(attacks))}
    row["label_only_leakage"] = strength[labels].max()
    entry.labels_ahead = strength[labels].max() - strength[~labels & ~names.isin(BEYOND_CONFIDENCE)].max()
    row |= {key: attacks[key].max() for key in TPR_COLUMNS}
    if attacks.tpr_at_1pct_fpr.notna().any():
        row["tpr_attack"] = attacks.tpr_at_1pct_fpr.idxmax()
    row |= {f"{name}_auc": attacks.auc[names == name].max() for name in ("gap", "glo_mia", "loss", "mentr")}
    row["glo_mia_acc"] = attacks.acc[names == "glo_mia"].max()


def _rank(entries: list[_Entry]) -> None:
    """One dataset and model. Without the utility of `none` there is no limit to rank by."""
    measured = [entry for entry in entries if not np.isnan(entry.row["utility"])]
    none = next((entry for entry in measured if entry.row["defense"] == "none"), None)
    if none is None:
        return
    limit = utility_limit(none.row["utility"], none.row["trivial_utility"])
    whole = [entry for entry in measured if "failed" not in entry.flags]
    for entry in whole:
        _compare(entry, none, limit)
    places, merits = [_place(entry, limit) for entry in whole], [_merit(entry) for entry in whole]
    for entry, place, own in zip(whole, places, merits, strict=True):
        entry.row["rank"] = 1 + sum(other < place for other in places)
        entry.row["pareto"] = not any(m != own and m[0] >= own[0] and m[1] >= own[1] for m in merits)


def _compare(entry: _Entry, none: _Entry, limit: float) -> None:
    for name, values in none.by_target.items():
        entry.row |= with_interval(f"{name}_diff", entry.by_target[name] - values, -1)
    if entry.row["utility_diff_lo"] < -limit < entry.row["utility_diff_hi"]:
        entry.flags.add("borderline")
    if entry.labels_ahead > np.maximum(none.labels_ahead + MASKING_MARGIN, 0):
        entry.flags.add("masking")


def _merit(entry: _Entry) -> tuple[float, float]:
    """Utility and privacy. More is better."""
    return round(entry.row["utility"], 6), -entry.row["leakage"]


def _place(entry: _Entry, limit: float) -> tuple[int, float, float]:
    """Sorts those within the limit first, by privacy, then the rest and then the collapsed, by utility."""
    utility, privacy = _merit(entry)
    if "collapsed" in entry.flags:
        return 2, -utility, -privacy
    return (0, -privacy, -utility) if within_limit(entry.row["utility_diff"], limit) else (1, -utility, -privacy)
