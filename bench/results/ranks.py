"""The columns of the leaderboard that set an entry beside the others: differences, protection, rank and some flags."""

from collections.abc import Sequence

import numpy as np

from bench.results.entry import flag_text
from bench.results.frontier import coin_toss, excess_leak, protection
from bench.results.guarantees import budget_of
from bench.results.intervals import mean_with_interval
from bench.results.metrics import mirrored
from bench.results.names import description_of, method_of
from bench.results.record import Record
from bench.results.tables import Row
from bench.results.workload import Workload

MASKING_MARGIN = 0.03
"""An entry is flagged `masking` if labels gain this much more over probabilities than they do without a defense."""


def ranked_rows(records: Sequence[Record], workload: Workload) -> list[Row]:
    """Return the leaderboard's rows for one workload, the best first.

    Entries that failed come last and have no rank. Nothing is ranked if `none` failed or is missing.
    """
    rows = {record.entry["defense"]: _own_columns(record) for record in records}
    if workload.none is None:
        return list(rows.values())

    for spec in workload.records:
        rows[spec] |= _columns_against_none(rows[spec], workload)
    ranked = [rows[spec] for spec in workload.records]
    sort_keys = [_sort_key(row, workload) for row in ranked]
    for row, sort_key in zip(ranked, sort_keys, strict=True):
        row["rank"] = 1 + sum(other < sort_key for other in sort_keys)
        row["pareto"] = not any(_dominates(other, row) for other in ranked)
    return sorted(rows.values(), key=lambda row: (row.get("rank", np.inf), row["defense"] != "none", row["defense"]))


def _own_columns(record: Record) -> Row:
    flags = [record.entry.get("flags", "")]
    if any(row["adaptive"] for row in record.rows["attacks"]):
        flags.append("adaptive")
    method = method_of(record.entry["defense"])
    return record.entry | {
        "flags": flag_text(*flags),
        "method": method,
        "title": description_of(method, record.about)["title"],
        "public_data": "public_data" in flags[0],
        "guarantee": budget_of(record.entry["epsilon"]) is not None if "epsilon" in record.entry else None,
        "weights_highest_leakage": record.weights_highest_leakage,
        **_canary_intervals(record),
    }


def _canary_intervals(record: Record) -> Row:
    """Return the intervals of the canaries' AUC and TPR, each from the row of the attack that gave the figure.

    As for any best of several attacks, the AUC's interval reaches up to the highest upper end of them all.
    """
    attacks = [row for row in record.rows["attacks"] if row["pool"] == "canary" and "auc_lo" in row]
    if record.failed or not attacks:
        return {}
    best = max(attacks, key=lambda row: mirrored(row["auc"]))
    intervals = {
        "canary_auc_lo": best["auc_lo"] if best["auc"] >= 0.5 else 1 - best["auc_hi"],
        "canary_auc_hi": max(max(row["auc_hi"], 1 - row["auc_lo"]) for row in attacks),
    }
    finds_most = max(attacks, key=lambda row: row.get("tpr_at_1pct_fpr", 0))
    for end in ("tpr_at_1pct_fpr_lo", "tpr_at_1pct_fpr_hi"):
        intervals[f"canary_{end}"] = finds_most.get(end)
    return intervals


def _columns_against_none(row: Row, workload: Workload) -> Row:
    spec = row["defense"]
    record = workload.records[spec]
    none = workload.records["none"]

    columns: Row = {}
    least = -np.inf if record.entry["utility_metric"] == "r2" else -1
    for figure in ("utility", "test_acc", "leakage"):
        difference = mean_with_interval(workload.difference(spec, "none", figure))
        columns |= difference.clipped(least, -least).columns(f"{figure}_diff")
    if not none.collapsed and none.figure("utility") > none.figure("trivial_utility"):
        point = workload.points([spec]).measured()
        columns["utility_kept"] = point.kept[0]
        if workload.meaningful():
            columns["protection"] = round(float(protection(*point)), 6)
            columns["harm"] = excess_leak(*point) / (point.undefended - 0.5)

    flags = [row["flags"]]
    # Where no leak is shown, it is chance which attack comes out ahead.
    if row["leaks"] and _lead_of_labels(record) > np.maximum(_lead_of_labels(none) + MASKING_MARGIN, 0):
        flags.append("masking")
    if record is not none and _has_no_effect(record, none):
        flags.append("no_effect")
    return columns | {"flags": flag_text(*flags)}


def _has_no_effect(record: Record, none: Record) -> bool:
    """Return whether the entry serves its trained model as it is, and that model answers exactly as `none` does.

    The digest covers only the unchanged graphs. An entry that answers otherwise about edited ones is `wrapped`.
    """
    if "wrapped" in (record.entry.get("flags") or ""):
        return False
    return "answers" in record.about and record.about["answers"] == none.about.get("answers")


def _lead_of_labels(record: Record) -> float:
    """Return the best AUC from labels, less the best from the probabilities of the unchanged graphs alone."""
    from_labels = []
    from_confidence = []
    for attack in record.rows["attacks"]:
        if attack["pool"] != "clean" or "auc" not in attack:
            continue
        if attack["access"] == "labels":
            from_labels.append(mirrored(attack["auc"]))
        elif attack["access"] == "probabilities" and attack.get("asks_about") == "unchanged":
            from_confidence.append(mirrored(attack["auc"]))
    return max(from_labels, default=np.nan) - max(from_confidence, default=np.nan)


def _sort_key(row: Row, workload: Workload) -> tuple[float, ...]:
    """Order entries: those that protect, by their protection, then `none`, then the others, then the collapsed.

    The others go by how much more they leak than a coin toss between `none` and a constant answer. Where `none` shows
    no leak, they go by whether they show one.
    """
    excess = float(row["leaks"])
    if workload.meaningful():
        expected = coin_toss(np.minimum(row["utility_kept"], 1), workload.leakage("none", "served"))
        excess = round(float(row["leakage"] - expected), 6)
    is_defense = row["defense"] != "none"
    is_collapsed = is_defense and "collapsed" in row["flags"]
    return is_collapsed, -row.get("protection", 0), is_defense, excess, -row["utility"], row["leakage"]


def _dominates(row: Row, other: Row) -> bool:
    """Tell whether an entry is at least as good as another on utility and on leakage, and better on one."""
    at_least_as_good = row["utility"] >= other["utility"] and row["leakage"] <= other["leakage"]
    return at_least_as_good and (row["utility"], row["leakage"]) != (other["utility"], other["leakage"])
