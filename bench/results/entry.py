"""An entry's own figures, worked out from those of its targets. None of them depends on another entry."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.label_types import trivial_utility
from bench.results.blocks import highest_stored_table
from bench.results.columns import FLAGS
from bench.results.intervals import mean_with_interval, standard_error
from bench.results.leakage import TARGET_KEY, Leakage, leakage_of
from bench.results.metrics import TPR_COLUMNS, mirrored
from bench.results.names import method_of
from bench.results.tables import Row, table

UTILITY_COLUMN = {"accuracy": "test_acc", "roc_auc": "test_roc_auc", "r2": "test_r2"}
"""For each measure of utility, the column of `runs.csv` that holds it."""

COLLAPSE_MARGIN = 0.02 + 2e-6
"""A utility this close to a constant answer's counts as collapsed. The small part allows for rounding."""

USEFUL_ROC_AUC = 0.65
"""Where one class is rare, a model that ranks this well is of use, though its accuracy is that of the majority."""


def on_track(rows: pd.DataFrame, attacks: pd.DataFrame, *, weights: bool) -> pd.DataFrame:
    """Select the rows of the attacks on weights, or of those on answers, for the models trained without canaries.

    Args:
        rows: Any of an entry's tables that has the column `attack`.
        attacks: The entry's rows of `attacks.csv`.
        weights: True for the attacks on weights, and False for those on answers.
    """
    is_on_weights = rows.attack.isin(attacks.attack[attacks.access == "weights"])
    is_clean = rows.pool == "clean" if "pool" in rows else True
    return rows[is_clean & (is_on_weights == weights)]


def targets_of(runs: pd.DataFrame) -> pd.DataFrame:
    """Reduce an entry's runs on one track to one row for each target. Its utility is the same in all of its rows."""
    return runs.drop_duplicates(TARGET_KEY).set_index(TARGET_KEY).sort_index()


def has_rare_class(members: pd.Series) -> bool:
    """Tell from each class's number of members whether a summary should call one of them rare."""
    return bool(members.min() <= members.max() / 2)


def flag_text(*flags: str) -> str:
    """Join flags, or texts of several flags, into one text that has each once, in the order of `FLAGS`."""
    given = " ".join(flags).split()
    return " ".join(flag for flag in FLAGS if flag in given)


def is_collapsed(entry: Row, runs: pd.DataFrame) -> bool:
    """Tell whether an entry's utility cannot be told from that of a constant answer.

    Args:
        entry: The entry's row, with its utility.
        runs: Its clean runs on one track.
    """
    trivial = entry["trivial_utility"]
    is_close = entry.get("utility", np.nan) <= trivial + COLLAPSE_MARGIN
    is_within_interval = entry.get("utility_lo", np.nan) <= trivial
    if not (is_close or is_within_interval):
        return False
    roc_auc, roc_auc_low, _ = mean_with_interval(targets_of(runs)[["test_roc_auc"]].to_numpy())
    return not (roc_auc >= USEFUL_ROC_AUC and roc_auc_low > 0.5)


def figures(entry: Row, tables: Mapping[str, pd.DataFrame]) -> tuple[Row, pd.DataFrame]:
    """Work out an entry's utility and its leakage on both tracks, overall and within each class or task.

    Args:
        entry: The columns of its row that follow from no score.
        tables: Its rows of the tables "runs", "attacks", "class_runs" and "blocks".

    Returns:
        Its row of `leaderboard.csv`, and its rows of `classes.csv`. An entry that failed gets no leakage.
    """
    runs = tables["runs"]
    attacks = tables["attacks"]
    class_runs = tables["class_runs"]
    served = on_track(runs, attacks, weights=False)
    released = on_track(runs, attacks, weights=True)
    row = entry | _utility_columns(entry, served if len(served) else released, tables["blocks"])
    if "failed" in row["flags"]:
        return row, table("classes", [])

    canary = attacks[attacks.pool == "canary"]
    row["canary_auc"] = mirrored(canary.auc).max()
    row["canary_tpr_at_1pct_fpr"] = canary.tpr_at_1pct_fpr.max()

    adaptive = set(attacks.attack[attacks.adaptive])
    row |= _served_columns(served, on_track(attacks, attacks, weights=False).set_index("attack"), adaptive)
    by_answers = _within_classes(on_track(class_runs, attacks, weights=False), served.attack.nunique(), adaptive)
    if by_answers:
        row["leaks"] = row["leaks"] or any(leakage.leaks for leakage in by_answers.each.values())
        row["rare_class"] = by_answers.rare
        row["worst_class"] = by_answers.worst
        row |= by_answers.each[by_answers.rare].columns("rare_class_leakage")
        row |= by_answers.worst_leakage.columns("worst_class_leakage")

    by_weights = None
    if len(released):
        row |= _leakage(released, released.attack.nunique(), adaptive).columns("weights_leakage")
        row["weights_utility"] = targets_of(released)[UTILITY_COLUMN[row["utility_metric"]]].mean()
        row["weights_tpr_at_1pct_fpr"] = on_track(attacks, attacks, weights=True).tpr_at_1pct_fpr.max()
        by_weights = _within_classes(on_track(class_runs, attacks, weights=True), released.attack.nunique(), adaptive)
        if "wrapped" not in row["flags"]:
            # Whoever has the weights can work out the answers, so the weights never leak less than those do.
            for key in ("leakage", "leakage_lo", "leakage_hi", "tpr_at_1pct_fpr"):
                row[f"weights_{key}"] = np.fmax(row[f"weights_{key}"], row[key])
            if by_weights and by_answers:
                by_weights = by_weights.at_least(by_answers)
    if by_weights:
        row["weights_worst_class"] = by_weights.worst
        row |= by_weights.worst_leakage.columns("weights_worst_class_leakage")
    return row, _class_table(by_answers, by_weights)


def _utility_columns(entry: Row, runs: pd.DataFrame, blocks: pd.DataFrame) -> Row:
    targets = targets_of(runs)
    metric = entry["utility_metric"]
    row: Row = {}
    for figure, column in {"test_acc": "test_acc", "utility": UTILITY_COLUMN[metric]}.items():
        cells = highest_stored_table(blocks.to_dict("records"), figure)
        error = standard_error(targets[[column]].to_numpy() if cells is None else cells)
        least = -np.inf if column == "test_r2" else 0
        row |= error.around(targets[column].mean()).clipped(least).columns(figure)
    row |= dict(targets[["test_balanced_acc", "train_acc", "test_roc_auc"]].mean())
    row["trivial_utility"] = trivial_utility(metric, entry.get("majority_acc", np.nan))
    flags = flag_text(entry.get("flags", ""), "collapsed" if is_collapsed(row, runs) else "")
    return row | {"n_models": len(targets), "flags": flags}


def _leakage(runs: pd.DataFrame, tries: int, adaptive: set[str], by: Sequence[str] = ("attack",)) -> Leakage:
    """Return `leakage_of` these runs, and never less than it is without the `adaptive` attacks.

    Otherwise a user could lower a figure by adding useless attacks, which are chosen now and then by luck.
    """
    leakage = leakage_of(runs, tries, by)
    usual_runs = runs[~runs.attack.isin(adaptive)]
    if 0 < len(usual_runs) < len(runs):
        usual_value = leakage_of(usual_runs, tries, by).value
        if usual_value > leakage.value:
            return leakage._replace(value=usual_value, high=max(leakage.high, usual_value))
    return leakage


def _served_columns(runs: pd.DataFrame, attacks: pd.DataFrame, adaptive: set[str]) -> Row:
    """Return the overall figures of the attacks on answers. `attacks` is indexed by the attack's SPEC."""
    overall = _leakage(runs, len(attacks), adaptive)
    row: Row = {**overall.columns("leakage"), "worst_attack": overall.candidate, "leaks": overall.leaks}

    label_runs = runs[runs.attack.isin(attacks.index[attacks.access == "labels"])]
    if len(label_runs):
        by_labels = _leakage(label_runs, len(attacks), adaptive).value
        row["label_only_leakage"] = by_labels
        if by_labels > overall.value:  # whoever sees the probabilities sees the labels too
            row["leakage"] = by_labels
            row["leakage_hi"] = max(overall.high, by_labels)

    for column in TPR_COLUMNS:
        row[column] = attacks[column].max()
    if attacks.tpr_at_1pct_fpr.notna().any():
        row["tpr_attack"] = attacks.tpr_at_1pct_fpr.idxmax()
        for end in ("tpr_at_1pct_fpr_lo", "tpr_at_1pct_fpr_hi"):
            row[end] = attacks[end][row["tpr_attack"]]

    names = attacks.index.map(method_of)
    for name in ("gap", "glo_mia", "loss", "mentr"):
        row[f"{name}_auc"] = attacks.auc[names == name].max()
    row["glo_mia_acc"] = attacks.acc[names == "glo_mia"].max()
    return row


class _ClassLeakages(NamedTuple):
    """The leakage within each class or task, on one track."""

    each: dict[str, Leakage]
    members: pd.Series
    rare: str
    worst: str
    worst_leakage: Leakage

    def at_least(self, other: "_ClassLeakages") -> "_ClassLeakages":
        """Raise each figure to that of the other track, where that is higher."""
        each = {name: leakage.at_least(other.each.get(name, leakage)) for name, leakage in self.each.items()}
        worst = other.worst if other.worst_leakage.value > self.worst_leakage.value else self.worst
        worst_leakage = self.worst_leakage.at_least(other.worst_leakage)
        return self._replace(each=other.each | each, worst=worst, worst_leakage=worst_leakage)


def _within_classes(class_runs: pd.DataFrame, attack_count: int, adaptive: set[str]) -> _ClassLeakages | None:
    """Work out the leakage of each class on one track, and pick the worst class. Returns None if there are no rows."""
    if class_runs.empty:
        return None
    tries = attack_count * class_runs["class"].nunique()
    by_class = class_runs.groupby("class", sort=False)
    each = {name: _leakage(runs, tries, adaptive) for name, runs in by_class}
    members = by_class.members.mean()
    rare = members.idxmin()

    # The highest of many classes would read high by luck. So the worst class is chosen on the other folds, like the
    # attack. It still never reads below the rare class, or below a class that shows a leak.
    chosen = _leakage(class_runs, tries, adaptive, by=("class", "attack"))
    floors = [(name, leakage) for name, leakage in each.items() if leakage.leaks or name == rare]
    worst, worst_leakage = max([*floors, (chosen.candidate[0], chosen)], key=lambda pair: round(pair[1].value, 6))
    interval = chosen._replace(value=worst_leakage.value, high=np.fmax(chosen.high, worst_leakage.high))
    return _ClassLeakages(each, members, rare, worst, interval)


def _class_table(by_answers: _ClassLeakages | None, by_weights: _ClassLeakages | None) -> pd.DataFrame:
    if by_answers is None:
        return table("classes", [])
    rows = []
    for name, leakage in by_answers.each.items():
        row = {"class": name, "members": by_answers.members[name], "worst_attack": leakage.candidate}
        row |= {"leaks": leakage.leaks, **leakage.columns("leakage")}
        if by_weights and name in by_weights.each:
            row |= by_weights.each[name].columns("weights_leakage")
        rows.append(row)
    return table("classes", rows)
