"""Methods compared at equal utility, with intervals from one bootstrap that all entries of a board share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.results.frontier import coin_toss, frontier, protection
from bench.results.leakage import TARGET_KEY, watched_class
from bench.results.metrics import mirrored
from bench.results.ranking import UTILITY_COLUMN, method_of, targets_of
from bench.results.tables import table

BASELINES = ("train_less", "subsample")
LEVELS = (100, 90, 75, 50)
DRAWS = 1000
_MOST_ENTRIES = 24  # of one method, beyond which only those nearest its frontier count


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
        return cls(value, min(low, 2 * value - high), max(high, 2 * value - low))


@dataclass(frozen=True)
class Comparison:
    """The entries of one dataset and model. Arrays of draws start with the measured value: [1 + DRAWS, ...]."""

    board: pd.DataFrame
    """Indexed by defense."""
    runs: pd.DataFrame
    """Of the clean pool."""

    @classmethod
    def of(cls, board: pd.DataFrame, runs: pd.DataFrame) -> "Comparison":
        own = (runs.dataset == board.dataset.iloc[0]) & (runs.model == board.model.iloc[0]) & (runs.pool == "clean")
        return cls(board.set_index("defense"), runs[own])

    @property
    def meaningful(self) -> bool:
        """Whether `none` has utility to keep and a leak to stop."""
        if "none" not in self.board.index:
            return False
        none = self.board.loc["none"]
        return bool(none.leaks and none.utility > none.trivial_utility and "collapsed" not in none["flags"])

    def entries(self, method: str) -> list[str]:
        """An entry's own SPEC stands for a method of that one entry."""
        return [spec for spec in self.board.index[self.board.leakage.notna()] if method in (method_of(spec), spec)]

    @cached_property
    def _weights(self) -> np.ndarray:
        """Each draw's weights on the targets. They give a mean the t-distribution of `metrics.interval`."""
        count, rng = len(targets_of(self.runs)), np.random.default_rng(0)
        noise = rng.standard_normal((DRAWS, count))
        noise = (noise - noise.mean(1, keepdims=True)) / np.sqrt(rng.chisquare(count - 1, (DRAWS, 1)))
        return 1 / count + np.vstack([np.zeros(count), noise]) * np.sqrt(2 / count)

    @cached_property
    def _by_entry(self) -> dict[str, pd.DataFrame]:
        return dict(iter(self.runs.groupby("defense")))

    def _means(self, by_target: pd.DataFrame) -> np.ndarray:
        return self._weights @ by_target.sort_index().fillna(by_target.mean()).to_numpy()

    def utility(self, spec: str) -> np.ndarray:
        return self._means(targets_of(self._by_entry[spec])[[UTILITY_COLUMN[self.board.utility_metric[spec]]]])[:, 0]

    def leakage(self, spec: str) -> np.ndarray:
        aucs = self._by_entry[spec].pivot(index=TARGET_KEY, columns="attack", values="auc")
        return mirrored(self._means(aucs)).max(1)

    def kept(self, spec: str) -> np.ndarray:
        trivial = self.board.trivial_utility["none"]
        return (self.utility(spec) - trivial) / np.maximum(self.utility("none") - trivial, 1e-9)

    def points(self, method: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draws of the method's utility kept and leakage, and of the leakage of `none`."""
        specs, undefended = self.entries(method), self.leakage("none")
        kept, leakage = (np.column_stack([draws(spec) for spec in specs]) for draws in (self.kept, self.leakage))
        above = leakage[0] - frontier(kept[0], leakage[0], undefended[0], kept[0].clip(0, 1))
        nearest = np.argsort(above, kind="stable")[:_MOST_ENTRIES]
        return kept[:, nearest], leakage[:, nearest], undefended

    def protection(self, method: str) -> np.ndarray:
        return protection(*self.points(method))

    def luck(self, method: str) -> float:
        """The protection that noise alone would give these entries in 5% of runs, were each only a coin toss."""
        kept, leakage, undefended = self.points(method)
        kept = kept - np.maximum(kept[0] - 1, 0)
        return np.quantile(protection(kept, leakage - leakage[0] + coin_toss(kept[0], undefended[0]), undefended), 0.95)

    def interval(self, method: str) -> Estimate:
        value, low, high = Estimate.of(self.protection(method))
        return Estimate(value, max(min(low, value - self.luck(method)), 0), min(high, 1))

    def difference(self, method: str, other: str) -> Estimate:
        """Of protection, paired by target. A method whose own interval reaches 0 is ahead of no other."""
        value, low, high = Estimate.of(self.protection(method) - self.protection(other))
        low = low if self.interval(method).low > 0 else min(low, 0)
        return Estimate(value, low, high if self.interval(other).low > 0 else max(high, 0))


def methods(board: pd.DataFrame, runs: pd.DataFrame, classes: pd.DataFrame) -> pd.DataFrame:
    frames = []
    for (dataset, model), group in board.groupby(["dataset", "model"], sort=False):
        comparison = Comparison.of(group, runs)
        rows = {name: {"entries": len(comparison.entries(name))} for name in group.defense.map(method_of)}
        if comparison.meaningful:
            own = classes[(classes.dataset == dataset) & (classes.model == model)]
            measured = [name for name in rows if rows[name]["entries"]]
            baselines = [name for name in BASELINES if name in measured]
            baseline = max(baselines, key=lambda name: comparison.protection(name)[0], default=None)
            rows |= {name: rows[name] | _figures(comparison, name, baseline, own) for name in measured}
        frame = table("methods", [row | {"dataset": dataset, "model": model, "method": m} for m, row in rows.items()])
        frames.append(frame.sort_values(["protection", "method"], ascending=[False, True]))
    return table("methods", pd.concat(frames) if frames else [])


def _figures(comparison: Comparison, method: str, baseline: str | None, classes: pd.DataFrame) -> dict[str, Any]:
    row: dict[str, Any] = dict(
        zip(("protection", "protection_lo", "protection_hi"), comparison.interval(method), strict=True)
    )
    kept, leakage, undefended = (draws[0] for draws in comparison.points(method))
    least = frontier(kept, leakage, undefended, np.array(LEVELS) / 100)
    row |= {f"leakage_at_{level}": value for level, value in zip(LEVELS, least, strict=True)}
    if baseline:
        row["beats_baselines"] = comparison.difference(method, baseline).low > 1e-9
    if (worst := watched_class(classes)) is not None:
        within = classes[classes["class"] == worst["class"]].set_index("defense").leakage
        if (specs := comparison.entries(method)) and set(specs) <= set(within.index):
            kept = np.array([comparison.kept(spec)[0] for spec in specs])
            row["worst_class_protection"] = float(protection(kept, within[specs].to_numpy(), worst.leakage))
    return row
