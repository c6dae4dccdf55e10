"""Leakage is the best of many attacks, so it reads above 0.5 by luck. This finds it, and tells it from luck."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bench.results.columns import CELL_KEY
from bench.results.metrics import mirrored, with_interval
from bench.results.tables import table

TARGET_KEY = ["round", "quarter"]


class Leakage(NamedTuple):
    attack: str
    by_target: pd.Series
    """Its AUC on each target, mirrored if the mean is under 0.5."""


def strongest(runs: pd.DataFrame, attack: str | None = None) -> Leakage:
    """Of one entry's rows of `runs` or `class_runs`: the attack with the highest mean AUC, unless one is named."""
    attack = attack or mirrored(runs.groupby("attack", sort=False).auc.mean()).round(6).idxmax()
    aucs = runs[runs.attack == attack].set_index(TARGET_KEY).auc.sort_index()
    return Leakage(attack, aucs if aucs.mean() >= 0.5 else 1 - aucs)


def surprise(runs: pd.DataFrame) -> pd.Series:
    """For each attack, by how many standard errors of a random attack its mean AUC misses 0.5.

    The variance is doubled, as in the intervals, since two targets are judged on the same graphs.
    """
    by_attack = runs.assign(variance=runs.chance_sd**2).groupby("attack", sort=False)
    return (by_attack.auc.mean() - 0.5).abs() / np.sqrt(2 * by_attack.variance.mean() / by_attack.auc.count())


def beats_luck(runs: pd.DataFrame, tries: int) -> bool:
    """Whether an attack does what the best of `tries` random ones would do in under 5% of runs (Bonferroni)."""
    if runs.chance_sd.notna().any():
        return bool(surprise(runs).max() > stats.norm.isf(0.025 / tries))
    # The first release did not record the sizes. These limits hold for its usual 150 to 250 members.
    return bool(strongest(runs).by_target.mean() >= (0.53 if runs["round"].nunique() >= 3 else 0.55))


def telling(class_runs: pd.DataFrame) -> pd.DataFrame:
    """The rows that `classes` rests on: for each class of each entry, its strongest attack and its surest."""
    kept = [
        runs[runs.attack.isin([strongest(runs).attack, surprise(runs).idxmax()])]
        for _, runs in class_runs.groupby([*CELL_KEY, "class"], sort=False)
        if runs.auc.notna().any()
    ]
    return table("class_runs", pd.concat(kept) if kept else [])


def classes(class_runs: pd.DataFrame, attacks: pd.DataFrame) -> pd.DataFrame:
    tried = attacks[attacks.pool == "clean"].groupby(CELL_KEY).size()
    rows = []
    for key, entry in class_runs.groupby(CELL_KEY, sort=False):
        for name, runs in entry.groupby("class", sort=False):
            attack, aucs = strongest(runs)
            leaks = beats_luck(runs, tried[key] * entry["class"].nunique())
            row: dict[str, Any] = dict(zip(CELL_KEY, key, strict=True)) | with_interval("leakage", aucs)
            if not leaks:  # the t-interval does not know that the attack was picked for its high figure
                row["leakage_lo"] = np.fmin(row["leakage_lo"], 0.5)
            rows.append(row | {"class": name, "members": runs.members.mean(), "worst_attack": attack, "leaks": leaks})
    return table("classes", rows)


def worst_class(classes: pd.DataFrame, watched: str | None = None) -> pd.Series:
    """Of one entry's classes, the one that leaks most. If none shows a leak, the largest, where luck adds least.

    The `watched` class counts whether it shows a leak or not. A rare class needs a high figure to show one, and just
    below that it would give way to a class with a lower figure.
    """
    counted = classes.leaks if classes.leaks.any() else classes.index == classes.members.idxmax()
    return classes.loc[classes.leakage[counted | (classes["class"] == watched)].idxmax()]


def watched_class(classes: pd.DataFrame) -> pd.Series | None:
    """Of one dataset and model: the class that leaks most under `none`, if any shows a leak."""
    of_none = classes[classes.defense == "none"]
    return worst_class(of_none) if of_none.leaks.any() else None
