"""An entry's own figures, from those of its targets. None of them depends on another entry."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bench.results.columns import FLAGS
from bench.results.leakage import TARGET_KEY, Leakage, leakage_of
from bench.results.metrics import TPR_COLUMNS, interval, mirrored, with_interval
from bench.results.names import method_of
from bench.results.tables import Row, table

UTILITY_COLUMN = {"accuracy": "test_acc", "roc_auc": "test_roc_auc", "r2": "test_r2"}
COLLAPSE_MARGIN = 0.02 + 2e-6  # rates are rounded to six decimals
USEFUL_ROC_AUC = 0.65
"""Where one class is rare, a model that ranks this well is of use, though its accuracy is the majority's."""


def on_track(rows: pd.DataFrame, attacks: pd.DataFrame, *, weights: bool) -> pd.DataFrame:
    """Of a table with a pool and an attack: the clean pool's rows of the attacks on weights, or on answers."""
    return rows[(rows.pool == "clean") & (rows.attack.isin(attacks.attack[attacks.access == "weights"]) == weights)]


def targets_of(runs: pd.DataFrame) -> pd.DataFrame:
    """One row for each target, of an entry's on one track. Its accuracy and ROC-AUC are the same in all of them."""
    return runs.drop_duplicates(TARGET_KEY).set_index(TARGET_KEY).sort_index()


def has_rare_class(members: pd.Series) -> bool:
    """Given the members of each class. Only then does a summary call one rare."""
    return bool(members.min() <= members.max() / 2)


def flag_text(*flags: str) -> str:
    given = " ".join(flags).split()
    return " ".join(flag for flag in FLAGS if flag in given)


def figures(
    entry: Row, runs: pd.DataFrame, attacks: pd.DataFrame, class_runs: pd.DataFrame
) -> tuple[Row, pd.DataFrame]:
    """The entry's row with its figures, and its rows of `classes`."""
    served, released = (on_track(runs, attacks, weights=weights) for weights in (False, True))
    row = entry | _utility(entry, targets_of(served if len(served) else released))
    if "failed" in row["flags"]:
        return row, table("classes", [])
    extra, canary = set(attacks.attack[attacks.adaptive]), attacks[attacks.pool == "canary"]
    row |= {"canary_auc": mirrored(canary.auc).max(), "canary_tpr_at_1pct_fpr": canary.tpr_at_1pct_fpr.max()}
    if len(released):
        row |= _leakage(released, released.attack.nunique(), extra).columns("weights_leakage")
        row["weights_utility"] = targets_of(released)[UTILITY_COLUMN[row["utility_metric"]]].mean()
        row["weights_tpr_at_1pct_fpr"] = on_track(attacks, attacks, weights=True).tpr_at_1pct_fpr.max()
    row |= _served(served, on_track(attacks, attacks, weights=False).set_index("attack"), extra)
    if len(released) and "wrapped" not in row["flags"]:  # whoever has the weights has the answers too
        for key in ("leakage", "leakage_lo", "leakage_hi", "tpr_at_1pct_fpr"):
            row[f"weights_{key}"] = np.fmax(row[f"weights_{key}"], row[key])
    of_classes, classes = _classes(class_runs, served.attack.nunique() * class_runs["class"].nunique(), extra)
    return row | of_classes | {"leaks": row["leaks"] or classes.leaks.any()}, classes


def _utility(entry: Row, targets: pd.DataFrame) -> Row:
    row, r2 = with_interval("test_acc", targets.test_acc), entry["utility_metric"] == "r2"
    row |= with_interval("utility", targets[UTILITY_COLUMN[entry["utility_metric"]]], -np.inf if r2 else 0)
    row |= dict(targets[["test_balanced_acc", "train_acc", "test_roc_auc"]].mean())
    trivial = entry["majority_acc"] if entry["utility_metric"] == "accuracy" else 0.0 if r2 else 0.5
    ranks_well = row["test_roc_auc"] >= USEFUL_ROC_AUC and interval(targets.test_roc_auc)[1] > 0.5
    collapsed = row["utility"] <= trivial + COLLAPSE_MARGIN and not ranks_well
    flags = flag_text(entry.get("flags", ""), "collapsed" * bool(collapsed))
    return row | {"n_models": len(targets), "trivial_utility": trivial, "flags": flags}


def _leakage(runs: pd.DataFrame, tries: int, extra: set[str], by: Sequence[str] = ("attack",)) -> Leakage:
    """Also without the `extra` attacks: else useless ones, chosen now and then by luck, would lower the figure."""
    found, usual = leakage_of(runs, tries, by), runs[~runs.attack.isin(extra)]
    if 0 < len(usual) < len(runs) and (value := leakage_of(usual, tries, by).value) > found.value:
        return found._replace(value=value, high=max(found.high, value))
    return found


def _served(runs: pd.DataFrame, attacks: pd.DataFrame, extra: set[str]) -> Row:
    overall, names = _leakage(runs, len(attacks), extra), attacks.index.map(method_of)
    row: Row = overall.columns("leakage") | {key: attacks[key].max() for key in TPR_COLUMNS}
    if len(on_labels := runs[runs.attack.isin(attacks.index[attacks.access == "labels"])]):
        row["label_only_leakage"] = _leakage(on_labels, len(attacks), extra).value
        if row["label_only_leakage"] > overall.value:  # whoever sees probabilities sees labels
            row |= {"leakage": row["label_only_leakage"], "leakage_hi": max(overall.high, row["label_only_leakage"])}
    if attacks.tpr_at_1pct_fpr.notna().any():
        row["tpr_attack"] = attacks.tpr_at_1pct_fpr.idxmax()
    row |= {f"{name}_auc": attacks.auc[names == name].max() for name in ("gap", "glo_mia", "loss", "mentr")}
    glo_mia = attacks.acc[names == "glo_mia"].max()
    return row | {"worst_attack": overall.candidate, "leaks": overall.leaks, "glo_mia_acc": glo_mia}


def _classes(class_runs: pd.DataFrame, tries: int, extra: set[str]) -> tuple[Row, pd.DataFrame]:
    """The worst class is also chosen on other folds, and never reads below the rare one or one that shows a leak."""
    if class_runs.empty:
        return {}, table("classes", [])
    each = {name: _leakage(runs, tries, extra) for name, runs in class_runs.groupby("class", sort=False)}
    members = class_runs.groupby("class", sort=False).members.mean()
    rare, chosen = members.idxmin(), _leakage(class_runs, tries, extra, ("class", "attack"))
    counted = [(name, found) for name, found in each.items() if found.leaks or name == rare]
    name, worst = max([*counted, (chosen.candidate[0], chosen)], key=lambda pair: round(pair[1].value, 6))
    worst = worst._replace(low=np.nanmax([worst.low, *(found.low for _, found in counted), 0]))
    row = {"rare_class": rare, "worst_class": name} | each[rare].columns("rare_class_leakage")
    rows = [
        {"class": name, "members": members[name], "worst_attack": own.candidate, "leaks": own.leaks}
        | own.columns("leakage")
        for name, own in each.items()
    ]
    return row | worst.columns("worst_class_leakage"), table("classes", rows)
