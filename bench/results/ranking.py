"""The leaderboard, from each target's figures. A run and `merge` both come through here."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bench.results.columns import CELL_KEY, FLAGS
from bench.results.metrics import with_interval
from bench.results.tables import table

MOST_ACCURACY_LOST = 0.05
COLLAPSE_MARGIN = 0.02
MASKING_MARGIN = 0.03
_TOLERANCE = 2e-6  # of rates that were rounded to six decimals

GIVEN = [*CELL_KEY, "majority_acc", "size_acc", "epsilon", "delta", "flags", "params", "defense_hash", "protocol"]
"""The columns that do not follow from the other tables. Of the flags, that is `own_model` and `failed`."""

Row = dict[str, Any]


def names_in(spec: str) -> list[str]:
    """Of a SPEC as the tables write it."""
    return [term.partition("(")[0] for term in re.sub(r"'[^']*'|\"[^\"]*\"", "", spec).split(" + ")]


def mirrored(auc: Any) -> Any:
    return np.maximum(auc, 1 - auc)


def accuracy_limit(baseline: float, majority: float) -> float:
    """How much of `none`'s test accuracy an entry may lose, and still be ranked by its leakage."""
    return max(min(MOST_ACCURACY_LOST, (baseline - majority) / 2), 0)


def leaderboard(cells: pd.DataFrame, runs: pd.DataFrame, attacks: pd.DataFrame) -> pd.DataFrame:
    runs_of, attacks_of = dict(iter(runs.groupby(CELL_KEY))), dict(iter(attacks.groupby(CELL_KEY)))
    board = []
    for _, group in cells[GIVEN].groupby(["dataset", "model"], sort=False):
        rows = []
        for cell in group.to_dict("records"):
            key = tuple(cell[name] for name in CELL_KEY)
            rows.append(_measured(cell, runs_of.get(key, runs[:0]), attacks_of.get(key, attacks[:0])))
        board += _ranked(rows)
    return table("leaderboard", [row | {"flags": " ".join(f for f in FLAGS if f in row["flags"])} for row in board])


def _measured(cell: Row, runs: pd.DataFrame, attacks: pd.DataFrame) -> Row:
    """The cell's own figures. Keys that start with an underscore are for comparing it with `none`."""
    flags = set(cell["flags"].split()) & {"own_model", "failed"} | ({"adaptive"} if attacks.adaptive.any() else set())
    clean = runs[runs.pool == "clean"].set_index(["round", "quarter"]).sort_index(kind="stable")
    targets = clean[~clean.index.duplicated()]
    row: Row = cell | {"flags": flags, "pareto": False, "n_models": len(targets), "_accuracy": targets.test_acc}
    row |= with_interval("test_acc", targets.test_acc) | dict(targets[["test_balanced_acc", "train_acc"]].mean())
    if row["test_acc"] <= row["majority_acc"] + COLLAPSE_MARGIN + _TOLERANCE:
        flags.add("collapsed")
    if "failed" in flags:
        return row

    canary, attacks = attacks[attacks.pool == "canary"], attacks[attacks.pool == "clean"].set_index("attack")
    strength, names = mirrored(attacks.auc).round(6), attacks.index.map(lambda spec: names_in(spec)[0])
    row["worst_attack"] = worst = strength.idxmax()
    aucs = clean.auc[clean.attack == worst]
    row["_leakage"] = aucs if attacks.auc[worst] >= 0.5 else 1 - aucs
    row |= with_interval("leakage", row["_leakage"]) | {"leakage": strength[worst]}
    row["label_only_leakage"] = strength[attacks.access == "labels"].max()
    row["_masking"] = row["label_only_leakage"] - strength[(attacks.access != "labels") & (names != "combined")].max()
    if attacks.tpr_at_1pct_fpr.notna().any():
        row |= {"tpr_at_1pct_fpr": attacks.tpr_at_1pct_fpr.max(), "tpr_attack": attacks.tpr_at_1pct_fpr.idxmax()}
    row |= {"canary_auc": mirrored(canary.auc).max(), "canary_tpr_at_1pct_fpr": canary.tpr_at_1pct_fpr.max()}
    row |= {f"{name}_auc": attacks.auc[names == name].max() for name in ("gap", "glo_mia", "loss", "mentr")}
    return row | {"glo_mia_acc": attacks.acc[names == "glo_mia"].max()}


def _ranked(rows: list[Row]) -> list[Row]:
    """One dataset and model. Without the accuracy of `none` there is no limit to rank by."""
    none = next((row for row in rows if row["defense"] == "none" and row["n_models"]), None)
    if none is None:
        return rows
    limit = accuracy_limit(none["test_acc"], none["majority_acc"])
    whole = [row for row in rows if "failed" not in row["flags"]]
    for row in whole:
        row |= with_interval("test_acc_diff", row["_accuracy"] - none["_accuracy"], -1)
        if row["test_acc_diff_lo"] < -limit < row["test_acc_diff_hi"]:
            row["flags"].add("borderline")
        if "_leakage" in none:
            row |= with_interval("leakage_diff", row["_leakage"] - none["_leakage"], -1)
            if row["_masking"] > max(none["_masking"] + MASKING_MARGIN, 0):
                row["flags"].add("masking")

    def merit(row: Row) -> tuple[float, float]:
        return round(row["test_acc"], 6), -row["leakage"]

    def order(row: Row) -> tuple[float, ...]:
        accuracy, privacy = merit(row)
        if "collapsed" in row["flags"]:
            return 2, -accuracy, -privacy
        return (0, -privacy, -accuracy) if row["test_acc_diff"] >= -limit - _TOLERANCE else (1, -accuracy, -privacy)

    for row in whole:
        row["rank"] = 1 + sum(order(other) < order(row) for other in whole)
        own = merit(row)
        row["pareto"] = not any(m != own and m[0] >= own[0] and m[1] >= own[1] for m in map(merit, whole))
    return sorted(rows, key=lambda row: (row.get("rank", np.inf), row["defense"] != "none", row["defense"]))
