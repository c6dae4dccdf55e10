"""Compare methods at equal utility, on one workload or over several. A method is a defense with all of its settings."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.results.columns import LEVELS
from bench.results.frontier import coin_toss, frontier, protection
from bench.results.names import method_of
from bench.results.tables import Row, table
from bench.results.workload import Points, Track, Workload

BASELINES = ("train_less", "subsample", "linear_probe")
"""The plain methods that a new defense should beat."""

PREFIXES: dict[Track, str] = {"served": "", "weights": "weights_", "tail": "tail_", "worst_class": "worst_class_"}
"""What the names of each track's columns start with."""


class Estimate(NamedTuple):
    """A figure, and the ends of its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_draws(cls, draws: np.ndarray) -> "Estimate":
        """Make an estimate from the measured value followed by its draws.

        The best of several entries is biased, and a bounded figure is skewed. So each end is the wider of the draws'
        percentile and the reflection of the other percentile about the value.
        """
        value = draws[0]
        low, high = np.quantile(draws[1:], [0.025, 0.975])
        return cls(value, np.minimum(low, 2 * value - high), np.maximum(high, 2 * value - low))

    @property
    def positive(self) -> bool:
        """Whether the whole interval lies above 0."""
        return bool(self.low > 1e-9)


class Comparison:
    """The protection of methods on one track, over one or more workloads.

    A method gains nothing on a workload where it has no entry, so leaving a workload out cannot help it.

    Attributes:
        workloads: Those of the given workloads on which protection has a meaning.
    """

    def __init__(self, workloads: Iterable[Workload], track: Track = "served") -> None:
        self.workloads = [workload for workload in workloads if workload.meaningful(track)]
        self._track = track
        self._remembered: dict[str, tuple[np.ndarray, Estimate]] = {}

    def covers(self, method: str) -> int:
        """Return the number of workloads on which the method has an entry."""
        return sum(bool(workload.entries(method, self._track)) for workload in self.workloads)

    def points(self, method: str) -> list[Points]:
        """Return the method's entries as points of a frontier, for each workload."""
        return [workload.points(workload.entries(method, self._track), self._track) for workload in self.workloads]

    def interval(self, method: str) -> Estimate:
        """Return the method's protection."""
        return self._protection(method)[1]

    def difference(self, method: str, other: str) -> Estimate:
        """Return one method's protection less another's, paired by target.

        A method whose own interval reaches 0 is never shown to be ahead.
        """
        draws, estimate = self._protection(method)
        other_draws, other_estimate = self._protection(other)
        value, low, high = Estimate.from_draws(draws - other_draws)
        if not estimate.low > 0:
            low = min(low, 0)
        if not other_estimate.low > 0:
            high = max(high, 0)
        return Estimate(value, low, high)

    @property
    def baseline(self) -> str | None:
        """The baseline with the highest protection, or None if no baseline was run."""
        return max(filter(self.covers, BASELINES), key=lambda name: self.interval(name).value, default=None)

    def figures(self, method: str) -> Row:
        """Return the method's columns for this track: its protection, and whether it beats the baselines."""
        if not self.covers(method):
            return {}
        prefix = PREFIXES[self._track]
        value, low, high = self.interval(method)
        row: Row = {f"{prefix}protection": value, f"{prefix}protection_lo": low, f"{prefix}protection_hi": high}
        if baseline := self.baseline:
            row[f"{prefix}beats_baselines"] = self.difference(method, baseline).positive
        return row

    def _protection(self, method: str) -> tuple[np.ndarray, Estimate]:
        """Return the draws of a method's protection, and the estimate that follows from them."""
        if method not in self._remembered:
            points = self.points(method)
            draws = _pooled_protection(points)
            value, low, high = Estimate.from_draws(draws)
            # Noise alone gives useless entries some protection. The lower end allows for what it gives in 5% of runs.
            by_luck = np.quantile(_pooled_protection([_as_coin_tosses(each) for each in points]), 0.95)
            low, high = np.clip([np.minimum(low, value - by_luck), high], 0, 1)
            self._remembered[method] = (draws, Estimate(value, low, high))
        return self._remembered[method]


def _pooled_protection(by_workload: Sequence[Points]) -> np.ndarray:
    """Return the draws of the mean protection, in which each workload counts in proportion to the leak of `none`."""
    leaks = np.maximum([points.undefended - 0.5 for points in by_workload], 1e-12)
    protections = [protection(*points) for points in by_workload]
    return (leaks * protections).sum(0) / leaks.sum(0)


def _as_coin_tosses(points: Points) -> Points:
    """Move each entry onto the line of the coin toss, where it protects nothing. Its draws keep their spread."""
    kept = points.kept - np.maximum(points.kept[0] - 1, 0)
    leakage = points.leakage - points.leakage[0] + coin_toss(kept[0], points.undefended[0])
    return Points(kept, leakage, points.undefended)


def methods(workloads: dict[tuple[str, str], Workload], board: pd.DataFrame) -> pd.DataFrame:
    """Return the table `methods.csv`, from a board's workloads and its leaderboard in the order of rank."""
    rows = []
    for (dataset, model), workload in workloads.items():
        entries = board[(board.dataset == dataset) & (board.model == model)]
        for row in _method_rows([workload], entries.defense):
            specs = workload.entries(row["method"])
            row |= {"dataset": dataset, "model": model, "entries": len(specs)}
            if specs:
                best = entries[entries.defense.isin(specs)].iloc[0]
                row |= {"best_entry": best.defense, "utility": best.utility, "leakage": best.leakage}
                row["worse_than_none"] = best.leakage_diff_lo > 0
            if "protection" in row:
                least = frontier(*workload.points(specs).measured(), at=np.array(LEVELS) / 100)
                row |= {f"leakage_at_{level}": leakage for level, leakage in zip(LEVELS, least, strict=True)}
            rows.append(row)
    return table("methods", rows)


def overall(workloads: Sequence[Workload]) -> pd.DataFrame:
    """Return the table `overall.csv`. It has no rows unless there are several workloads."""
    specs = [spec for workload in workloads for spec in workload.records]
    return table("overall", _method_rows(workloads, specs) if len(workloads) > 1 else [])


def _method_rows(workloads: Sequence[Workload], specs: Iterable[str]) -> list[Row]:
    """Return the columns that both tables share, for the methods of these SPECs, the best first."""
    comparisons = {track: Comparison(workloads, track) for track in PREFIXES}
    rows = []
    for method in sorted({method_of(spec) for spec in specs}):
        records = [workload.records[spec] for workload in workloads for spec in workload.entries(method)]
        row: Row = {
            "method": method,
            "workloads": comparisons["served"].covers(method),
            "public_data": any("public_data" in record.entry.get("flags", "") for record in records),
        }
        for comparison in comparisons.values():
            row |= comparison.figures(method)
        rows.append(row)
    rows.sort(key=lambda row: -round(row.get("protection", -1), 6))

    _mark_ties(rows, comparisons["served"], PREFIXES["served"])
    _mark_ties(rows, comparisons["weights"], PREFIXES["weights"])
    return rows


def _mark_ties(rows: Sequence[Row], comparison: Comparison, prefix: str) -> None:
    """Say in each row whether the intervals fail to show that the best method on this track protects more."""
    column = f"{prefix}protection"
    measured = [row for row in rows if column in row]
    if measured:
        best = max(measured, key=lambda row: round(row[column], 6))["method"]
        for row in measured:
            row[f"{prefix}tied_with_best"] = not comparison.difference(best, row["method"]).positive
