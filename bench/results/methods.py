"""Methods compared at equal utility, on one workload or over several."""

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
PREFIXES: dict[Track, str] = {"served": "", "weights": "weights_", "tail": "tail_", "worst_class": "worst_class_"}


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: np.ndarray) -> "Estimate":
        """From the measured value followed by its draws.

        A best-of-several is biased, and a bounded figure skewed, so it takes the wider of the percentile interval and
        its reflection on each side.
        """
        value, (low, high) = draws[0], np.quantile(draws[1:], [0.025, 0.975])
        return cls(value, np.minimum(low, 2 * value - high), np.maximum(high, 2 * value - low))

    @property
    def positive(self) -> bool:
        return bool(self.low > 1e-9)


def _pooled(each: Sequence[Points]) -> np.ndarray:
    """The areas gained over those that could be gained. The latter are in proportion to the leak of `none`."""
    room = np.maximum([points.undefended - 0.5 for points in each], 1e-12)
    return (room * [protection(*points) for points in each]).sum(0) / room.sum(0)


def _as_coin_tosses(points: Points) -> Points:
    kept, leakage, undefended = points
    kept = kept - np.maximum(kept[0] - 1, 0)
    return Points(kept, leakage - leakage[0] + coin_toss(kept[0], undefended[0]), undefended)


class Comparison:
    """On one track. A method gains nothing on a workload where it has no entry, so leaving one out cannot help."""

    def __init__(self, workloads: Iterable[Workload], track: Track = "served") -> None:
        self.workloads, self._track = [each for each in workloads if each.meaningful(track)], track
        self._known: dict[str, tuple[np.ndarray, Estimate]] = {}

    def covers(self, method: str) -> int:
        return sum(bool(each.entries(method, self._track)) for each in self.workloads)

    def points(self, method: str) -> list[Points]:
        return [each.points(each.entries(method, self._track), self._track) for each in self.workloads]

    def _protection(self, method: str) -> tuple[np.ndarray, Estimate]:
        """The lower end also allows for what noise gives these entries in 5% of runs, were each only a coin toss."""
        if method not in self._known:
            value, low, high = Estimate.of(draws := _pooled(points := self.points(method)))
            luck = np.quantile(_pooled([_as_coin_tosses(own) for own in points]), 0.95)
            self._known[method] = draws, Estimate(value, *np.clip([np.minimum(low, value - luck), high], 0, 1))
        return self._known[method]

    def interval(self, method: str) -> Estimate:
        return self._protection(method)[1]

    def difference(self, method: str, other: str) -> Estimate:
        """Of protection, paired by target. A method whose own interval reaches 0 is ahead of no other."""
        (draws, own), (other_draws, others) = self._protection(method), self._protection(other)
        value, low, high = Estimate.of(draws - other_draws)
        return Estimate(value, low if own.low > 0 else min(low, 0), high if others.low > 0 else max(high, 0))

    @property
    def baseline(self) -> str | None:
        """The one with the highest protection."""
        return max(filter(self.covers, BASELINES), key=lambda name: self.interval(name).value, default=None)

    def figures(self, method: str) -> Row:
        if not self.covers(method):
            return {}
        name = f"{PREFIXES[self._track]}protection"
        row: Row = dict(zip((name, f"{name}_lo", f"{name}_hi"), self.interval(method), strict=True))
        if baseline := self.baseline:
            row[f"{PREFIXES[self._track]}beats_baselines"] = self.difference(method, baseline).positive
        return row


def _rows(workloads: Sequence[Workload], specs: Iterable[str]) -> list[Row]:
    """The best first."""
    comparisons, rows = [Comparison(workloads, track) for track in PREFIXES], list[Row]()
    for method in sorted(set(map(method_of, specs))):
        flags = [each.records[spec].entry.get("flags", "") for each in workloads for spec in each.entries(method)]
        public = any("public_data" in text for text in flags)
        rows.append({"method": method, "workloads": comparisons[0].covers(method), "public_data": public})
        for comparison in comparisons:
            rows[-1] |= comparison.figures(method)
    rows.sort(key=lambda row: -round(row.get("protection", -1), 6))
    for prefix, comparison in zip(("", "weights_"), comparisons, strict=False):
        figures = {row["method"]: round(row[key], 6) for row in rows if (key := f"{prefix}protection") in row}
        best = max(figures, key=figures.__getitem__, default="")
        for row in (row for row in rows if row["method"] in figures):
            row[f"{prefix}tied_with_best"] = not comparison.difference(best, row["method"]).positive
    return rows


def methods(workloads: dict[tuple[str, str], Workload], board: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (dataset, model), workload in workloads.items():
        ranked = board[(board.dataset == dataset) & (board.model == model)]
        for row in _rows([workload], ranked.defense):
            if specs := workload.entries(row["method"]):
                best = ranked[ranked.defense.isin(specs)].iloc[0]
                row |= {"best_entry": best.defense, "worse_than_none": best.leakage_diff_lo > 0}
                row |= dict(best[["utility", "leakage"]])
            if "protection" in row:
                kept, leakage, undefended = (draws[0] for draws in workload.points(specs))
                least = frontier(kept, leakage, undefended, np.array(LEVELS) / 100)
                row |= {f"leakage_at_{level}": value for level, value in zip(LEVELS, least, strict=True)}
            rows.append(row | {"dataset": dataset, "model": model, "entries": len(specs)})
    return table("methods", rows)


def overall(workloads: Sequence[Workload]) -> pd.DataFrame:
    specs = [spec for workload in workloads for spec in workload.records]
    return table("overall", _rows(workloads, specs) if len(workloads) > 1 else [])
