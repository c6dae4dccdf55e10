"""The tables `methods.csv` and `overall.csv`, which have a row for each method."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bench.results.columns import LEVELS
from bench.results.methods import PREFIXES, Comparison
from bench.results.names import description_of
from bench.results.tables import Row, table
from bench.results.workload import Track, Workload

Workloads = Mapping[tuple[str, str], Workload]
"""Workloads by the names of their dataset and model."""

_RANKED_TRACKS: tuple[Track, ...] = ("served", "weights")


def methods_table(workloads: Workloads, leaderboard: pd.DataFrame, about: Mapping[str, Any]) -> pd.DataFrame:
    """Compare the methods on each workload.

    Args:
        workloads: The board's workloads.
        leaderboard: Its entries, in the order of their rank.
        about: Its `Results.about`, which has the defenses' titles.

    Returns:
        The table `methods.csv`.
    """
    rows = []
    for (dataset, model), workload in workloads.items():
        one_workload = {(dataset, model): workload}
        entries = _entries_on(one_workload, leaderboard)
        served = Comparison([workload])
        for row in _method_rows(one_workload, entries, about):
            method = row["method"]
            finished = entries[(entries.method == method) & entries.leakage.notna()]
            row |= {"dataset": dataset, "model": model, "entries": len(finished)}
            row["designed_here"] = _is_among(dataset, _designed_on(method, [workload]))
            if len(finished):
                best = finished.iloc[0]
                row |= {"best_entry": best.defense, "utility": best.utility, "leakage": best.leakage}
            if served.covers(method):
                row |= {f"leakage_at_{level}": served.leakage_at(level / 100, method).value for level in LEVELS}
            rows.append(row)
    return table("methods", rows)


def overall_table(workloads: Workloads, leaderboard: pd.DataFrame, about: Mapping[str, Any]) -> pd.DataFrame:
    """Compare the methods over several workloads. The arguments are those of `methods_table`.

    Returns:
        The table `overall.csv`. It has no rows unless there are several workloads.
    """
    if len(workloads) < 2:
        return table("overall", [])
    rows = _method_rows(workloads, _entries_on(workloads, leaderboard), about)
    for row in rows:
        row |= _unseen_columns(row["method"], list(workloads.values()))
        if row.get("protection", 0) > row.get("harm", 0):
            row["worse_than_none"] = False
    return table("overall", rows)


def _entries_on(workloads: Workloads, leaderboard: pd.DataFrame) -> pd.DataFrame:
    return leaderboard[pd.MultiIndex.from_frame(leaderboard[["dataset", "model"]]).isin(list(workloads))]


def _method_rows(workloads: Workloads, entries: pd.DataFrame, about: Mapping[str, Any]) -> list[Row]:
    """Return the columns that both tables share, for each method of these entries, the best first."""
    comparisons = {track: Comparison(workloads.values(), track) for track in PREFIXES}
    rows = []
    for method, own_entries in entries.groupby("method"):
        row = {"method": method, "workloads": comparisons["served"].covers(method)} | description_of(method, about)
        row |= _columns_from_entries(own_entries[own_entries.leakage.notna()])
        row["training_cost"] = _training_cost(method, workloads.values())
        for track, comparison in comparisons.items():
            if comparison.covers(method):
                row |= comparison.interval(method).columns(f"{PREFIXES[track]}protection")
        rows.append(row)

    for track in _RANKED_TRACKS:
        comparison = comparisons[track]
        measured = [row for row in rows if comparison.covers(row["method"])]
        for row in measured:
            row |= _track_columns(row, comparison, PREFIXES[track])
        _rank(measured, comparison, PREFIXES[track], "rank", "tied_with_best")
        for uses_public_data in (False, True):
            division = [row for row in measured if row["public_data"] == uses_public_data]
            _rank(division, comparison, PREFIXES[track], "division_rank", "tied_in_division")
    return sorted(rows, key=lambda row: _sort_key(row, PREFIXES["served"]))


def _columns_from_entries(entries: pd.DataFrame) -> Row:
    """Sum up the rows that a method's finished entries have in the leaderboard."""
    if entries.empty:
        return {"public_data": False, "collapsed": False}
    workload = [entries.dataset, entries.model]
    all_collapsed = entries["flags"].str.contains("collapsed").groupby(workload).all()
    best_entries = entries.drop_duplicates(["dataset", "model"])
    return {
        "public_data": bool(entries.public_data.any()),
        "tuned": _true_of_all(entries.tuned),
        "guarantee": _true_of_all(entries.guarantee),
        "epsilon": entries.epsilon.max(),
        "collapsed": bool(all_collapsed.all()),
        "collapsed_workloads": all_collapsed.sum(),
        "worse_than_none": (best_entries.leakage_diff_lo > 0).any(),
    }


def _true_of_all(verdicts: pd.Series) -> bool | None:
    """Tell whether all verdicts that are not empty are true. Returns None if all are empty."""
    return bool(verdicts.dropna().all()) if verdicts.notna().any() else None


def _training_cost(method: str, workloads: Iterable[Workload]) -> float:
    """Return the median, over a method's entries, of their training time as a multiple of that of `none`."""
    multiples = []
    for workload in workloads:
        if workload.none and workload.none.training_seconds > 0:
            seconds = [workload.records[spec].training_seconds for spec in workload.entries(method)]
            multiples += [each / workload.none.training_seconds for each in seconds]
    return float(np.median(multiples)) if multiples else np.nan


def _track_columns(row: Row, comparison: Comparison, prefix: str) -> Row:
    """Return the further columns of a method that has a protection on the served or the released track."""
    method = row["method"]
    return {
        f"{prefix}incomplete": comparison.covers(method) < len(comparison.workloads),
        f"{prefix}beats_baselines": comparison.beats_baselines(method, uses_public_data=row["public_data"]),
        **comparison.harm(method).columns(f"{prefix}harm"),
        **comparison.leakage_at(0.9, method).clipped(0.5).columns(f"{prefix}leakage_at_90"),
    }


def _sort_key(row: Row, prefix: str) -> tuple[float, ...]:
    """Order methods on one track: those that protect, then `none`, then the others by their harm, then the collapsed.

    Over several workloads, a method protects if it removes more leak than it adds. Among those that do, the
    incomplete come last, so that leaving out a hard workload cannot win a place.
    """
    if f"{prefix}protection" not in row:
        return (np.inf,)
    protection = round(row[f"{prefix}protection"], 6)
    harm = round(row[f"{prefix}harm"], 6)
    if protection > harm:
        return row["collapsed"], 0, row[f"{prefix}incomplete"], -protection
    return row["collapsed"], 1, row["method"] != "none", harm - protection


def _rank(rows: Sequence[Row], comparison: Comparison, prefix: str, rank_column: str, tie_column: str) -> None:
    """Write into each row its rank among these rows, and whether the intervals fail to separate it from the first."""
    if not rows:
        return
    defenses = [row for row in rows if row["method"] != "none"]
    sort_keys = [_sort_key(row, prefix) for row in defenses]
    for row, sort_key in zip(defenses, sort_keys, strict=True):
        row[prefix + rank_column] = 1 + sum(other < sort_key for other in sort_keys)

    best = min(rows, key=lambda row: _sort_key(row, prefix))
    for row in rows:
        # Methods that share no workload have no interval, and so are not called tied.
        lead = comparison.difference(best["method"], row["method"])
        # A protection stops at 0, so the lead does not show how far a harmful method is behind.
        is_harmful = row is not best and row[f"{prefix}harm_lo"] > row[f"{prefix}protection"] + 1e-9
        row[prefix + tie_column] = not (row["collapsed"] or is_harmful or lead.positive or np.isnan(lead.value))


def _designed_on(method: str, workloads: Iterable[Workload]) -> list[str]:
    """Return the datasets on which the method's defenses declare that they were designed."""
    datasets: set[str] = set()
    for workload in workloads:
        for spec in workload.entries(method):
            datasets.update(workload.records[spec].about.get("designed_on", ()))
    return sorted(datasets)


def _is_among(dataset: str, names: Iterable[str]) -> bool:
    return dataset.casefold() in {name.casefold() for name in names}


def _unseen_columns(method: str, workloads: Sequence[Workload]) -> Row:
    """Return a method's protection on the workloads that it was not designed on, if it names any that it was."""
    designed_on = _designed_on(method, workloads)
    if not designed_on:
        return {}
    unseen = [workload for workload in workloads if not _is_among(workload.dataset, designed_on)]
    row: Row = {"designed_on": ", ".join(designed_on), "unseen_workloads": Comparison(unseen).covers(method)}
    for track in _RANKED_TRACKS:
        comparison = Comparison(unseen, track)
        if comparison.covers(method):
            row |= comparison.interval(method).columns(f"unseen_{PREFIXES[track]}protection")
    return row
