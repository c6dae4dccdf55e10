"""The columns of the leaderboard that set an entry beside the others: differences, protection, rank and some flags."""

from collections.abc import Sequence

import numpy as np

from bench.results.entry import flag_text, on_track
from bench.results.frontier import coin_toss, protection
from bench.results.metrics import mirrored, with_interval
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
    return record.entry | {"flags": flag_text(*flags)}


def _columns_against_none(row: Row, workload: Workload) -> Row:
    spec = row["defense"]
    record = workload.records[spec]
    none = workload.records["none"]

    columns: Row = {}
    least = -np.inf if record.entry["utility_metric"] == "r2" else -1
    for name, differences in (workload.by_target(spec) - workload.by_target("none")).items():
        columns |= with_interval(f"{name}_diff", differences, least)
    if workload.meaningful():
        columns["protection"] = round(float(protection(*workload.points([spec]))[0]), 6)

    flags = [row["flags"]]
    if _lead_of_labels(record) > np.maximum(_lead_of_labels(none) + MASKING_MARGIN, 0):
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
    attacks = on_track(record.attacks, record.attacks, weights=False)
    strength = mirrored(attacks.auc)
    reads_confidence = (attacks.access == "probabilities") & (attacks.asks_about == "unchanged")
    return strength[attacks.access == "labels"].max() - strength[reads_confidence].max()


def _sort_key(row: Row, workload: Workload) -> tuple[float, ...]:
    """Order entries by protection. Among equals the collapsed come last, and the others go by their excess leak.

    That excess is over a coin toss between `none` and a constant answer. Where `none` shows no leak, it is only
    whether the entry shows one.
    """
    excess_leak = float(row["leaks"])
    if workload.meaningful():
        point = workload.points([row["defense"]]).measured()
        expected = coin_toss(point.kept[0].clip(max=1), point.undefended)
        excess_leak = round(float(point.leakage[0] - expected), 6)
    return -row.get("protection", 0), "collapsed" in row["flags"], excess_leak, -row["utility"], row["leakage"]


def _dominates(row: Row, other: Row) -> bool:
    """Tell whether an entry is at least as good as another on utility and on leakage, and better on one."""
    at_least_as_good = row["utility"] >= other["utility"] and row["leakage"] <= other["leakage"]
    return at_least_as_good and (row["utility"], row["leakage"]) != (other["utility"], other["leakage"])
