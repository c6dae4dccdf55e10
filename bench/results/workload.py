"""The entries of one dataset and model, with the draws from which the intervals of protection come.

Arrays of draws start with the measured value: [1 + DRAWS, ...]. All entries share the draws, so differences are paired.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bench.results.entry import UTILITY_COLUMN, on_track, targets_of
from bench.results.frontier import frontier
from bench.results.leakage import TARGET_KEY
from bench.results.metrics import mirrored
from bench.results.names import method_of
from bench.results.record import Record

Track = Literal["served", "weights", "tail", "worst_class"]
DRAWS = 1000
_MOST_ENTRIES = 24  # of one method, beyond which only those nearest its frontier count
_TAIL_SHIFT = 0.5 - 0.01  # guessing finds 1% of the members, and a frontier takes guessing to be 0.5


class Points(NamedTuple):
    kept: np.ndarray
    """The share of the lead of `none` over a constant answer that each entry keeps: [draws, entries]."""
    leakage: np.ndarray  # [draws, entries]
    undefended: np.ndarray
    """The leakage of `none`: [draws]."""


class Workload:
    def __init__(self, records: Sequence[Record], place: int = 0) -> None:
        """Workloads of different `place` take the draws in another order, so that theirs are independent."""
        self.records = {record.entry["defense"]: record for record in records if not record.failed}
        self.none, self._place = self.records.get("none"), place
        self._draws: dict[tuple[str, Track], tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def _worst_class(self) -> str | None:
        leaking = [row for row in (self.none.rows["classes"] if self.none else ()) if row["leaks"]]
        return max(leaking, key=lambda row: row["leakage"])["class"] if leaking else None

    def _figure(self, record: Record, track: Track) -> float:
        if track == "worst_class":
            return next((r["leakage"] for r in record.rows["classes"] if r["class"] == self._worst_class), np.nan)
        if track == "tail":
            return np.maximum(record.figure("tpr_at_1pct_fpr") + _TAIL_SHIFT, 0.5)
        return record.figure("weights_leakage" if track == "weights" else "leakage")

    def meaningful(self, track: Track = "served") -> bool:
        """Whether `none` has utility to keep and a leak to stop."""
        if self.none is None or "collapsed" in self.none.entry.get("flags", ""):
            return False
        none = self.none.figure
        leaks = none("weights_leakage_lo") > 0.5 if track == "weights" else none("leaks")
        return bool(leaks and none("utility") > none("trivial_utility") and self._figure(self.none, track) > 0.5)

    def entries(self, method: str, track: Track = "served") -> list[str]:
        """Those that have a figure on the track. An entry's own SPEC stands for a method of that one entry."""
        named = (spec for spec in self.records if method in (method_of(spec), spec))
        return [spec for spec in named if not np.isnan(self._figure(self.records[spec], track))]

    def by_target(self, spec: str) -> pd.DataFrame:
        """utility, test_acc and leakage. That is the worst attack's, moved so that its mean is the entry's figure."""
        record, runs = self.records[spec], self.records[spec].runs
        targets = targets_of(runs[(runs.pool == "clean") & (runs.attack == record.entry["worst_attack"])])
        auc = targets.auc if targets.auc.mean() >= 0.5 else 1 - targets.auc
        utility = targets[UTILITY_COLUMN[record.entry["utility_metric"]]]
        leakage = auc - auc.mean() + record.entry["leakage"]
        return pd.DataFrame({"utility": utility, "test_acc": targets.test_acc, "leakage": leakage})

    @cached_property
    def _weights(self) -> np.ndarray:
        """Each draw's weights on the targets. They give a mean the t-distribution of `metrics.interval`."""
        count, rng = max(r.entry["n_models"] for r in self.records.values()), np.random.default_rng(0)
        noise = rng.standard_normal((DRAWS, count))
        noise = (noise - noise.mean(1, keepdims=True)) / np.sqrt(rng.chisquare(count - 1, (DRAWS, 1)))
        return 1 / count + np.vstack([np.zeros(count), np.roll(noise, self._place, axis=0)]) * np.sqrt(2 / count)

    def _drawn(self, spec: str, track: Track) -> tuple[np.ndarray, np.ndarray]:
        """Utility and leakage. Each draw picks the worst attack anew."""
        if (spec, track) not in self._draws:
            record = self.records[spec]
            runs = on_track(record.runs, record.attacks, weights=track == "weights")
            targets = targets_of(runs)

            def means(by_target: pd.DataFrame) -> np.ndarray:
                return self._weights @ by_target.reindex(targets.index).fillna(by_target.mean()).to_numpy()

            if track == "worst_class":
                runs = on_track(record.table("class_runs"), record.attacks, weights=False)
                runs = runs[runs["class"] == self._worst_class]
            each = runs.pivot(index=TARGET_KEY, columns="attack", values="tail" if track == "tail" else "auc")
            if track == "tail":
                found = on_track(record.attacks, record.attacks, weights=False).set_index("attack").tpr_at_1pct_fpr
                each = (each - each.mean() + found)[found.dropna().index]
            worst = means(each).max(1) if track == "tail" else mirrored(means(each)).max(1)
            leakage = self._figure(record, track) + np.r_[0, worst[1:] - worst[0]]
            utility = means(targets[[UTILITY_COLUMN[record.entry["utility_metric"]]]])[:, 0]
            self._draws[spec, track] = utility, np.maximum(leakage, 0.5)
        return self._draws[spec, track]

    def points(self, specs: Sequence[str], track: Track = "served") -> Points:
        assert self.none
        (whole, undefended), trivial = self._drawn("none", track), self.none.entry["trivial_utility"]
        if not specs:
            return Points(np.ones((1 + DRAWS, 1)), undefended[:, None], undefended)
        utility, leakage = map(np.column_stack, zip(*(self._drawn(spec, track) for spec in specs), strict=True))
        kept = (utility - trivial) / np.maximum(whole - trivial, 1e-9)[:, None]
        above = leakage[0] - frontier(kept[0], leakage[0], undefended[0], kept[0].clip(0, 1))
        nearest = np.argsort(above, kind="stable")[:_MOST_ENTRIES]
        return Points(kept[:, nearest], leakage[:, nearest], undefended)
