"""The entries of one dataset and model, and the random draws from which the intervals of protection come.

Protection has no simple formula for its interval. So the targets are reweighted at random many times, and protection
is worked out anew for each such *draw*. An array of draws starts with the measured value, so its shape is
[1 + DRAWS, ...]. All entries share the same draws, which makes their differences paired.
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
"""Which leakage a protection is about: that of the answers, of the weights, of the answers at 1% false positives, or
of the answers within the class that leaks most without a defense."""

DRAWS = 1000

_MOST_ENTRIES = 24
"""Of a method with more entries, only those nearest to its frontier count."""

_TAIL_SHIFT = 0.5 - 0.01
"""Puts a TPR at 1% FPR on the scale of an AUC. Guessing finds 1% of the members, and a frontier takes it to be 0.5."""


class Points(NamedTuple):
    """Some entries as points of a frontier, in every draw.

    Attributes:
        kept: The share of the lead of `none` over a constant answer that each entry keeps, [draws, entries].
        leakage: Each entry's leakage, [draws, entries].
        undefended: The leakage of `none`, [draws].
    """

    kept: np.ndarray
    leakage: np.ndarray
    undefended: np.ndarray

    def measured(self) -> "Points":
        """Return the measured values alone, without the axis of the draws."""
        return Points(self.kept[0], self.leakage[0], self.undefended[0])


class Workload:
    """The entries that are ranked together.

    Args:
        records: The records of one dataset and model.
        place: The workload's place on its board. Workloads of different places get independent draws.

    Attributes:
        records: The records that did not fail, by their SPECs.
        none: The record of the undefended model, if it is among them.
    """

    def __init__(self, records: Sequence[Record], place: int = 0) -> None:
        self.records = {record.entry["defense"]: record for record in records if not record.failed}
        self.none = self.records.get("none")
        self._place = place
        self._remembered_draws: dict[tuple[str, Track], tuple[np.ndarray, np.ndarray]] = {}

    def meaningful(self, track: Track = "served") -> bool:
        """Tell whether protection has a meaning here: `none` must have utility to keep, and a leak to stop."""
        none = self.none
        if none is None or "collapsed" in none.entry.get("flags", ""):
            return False
        leaks = none.figure("weights_leakage_lo") > 0.5 if track == "weights" else none.figure("leaks")
        is_useful = none.figure("utility") > none.figure("trivial_utility")
        return bool(leaks and is_useful and self._leakage(none, track) > 0.5)

    def entries(self, method: str, track: Track = "served") -> list[str]:
        """Return the SPECs of a method's entries that have a figure on the track. `method` may also be one SPEC."""
        named = [spec for spec in self.records if method in (method_of(spec), spec)]
        return [spec for spec in named if not np.isnan(self._leakage(self.records[spec], track))]

    def by_target(self, spec: str) -> pd.DataFrame:
        """Return an entry's `utility`, `test_acc` and `leakage` for each target, for differences paired by target.

        The leakage is the worst attack's AUC, moved so that its mean is the entry's figure.
        """
        record = self.records[spec]
        runs = record.runs
        targets = targets_of(runs[(runs.pool == "clean") & (runs.attack == record.entry["worst_attack"])])
        auc = targets.auc if targets.auc.mean() >= 0.5 else 1 - targets.auc
        return pd.DataFrame(
            {
                "utility": targets[UTILITY_COLUMN[record.entry["utility_metric"]]],
                "test_acc": targets.test_acc,
                "leakage": auc - auc.mean() + record.entry["leakage"],
            }
        )

    def points(self, specs: Sequence[str], track: Track = "served") -> Points:
        """Return these entries as points of a frontier. Without any entry, the one point is that of `none`."""
        assert self.none
        full_utility, undefended = self._draws("none", track)
        if not specs:
            return Points(np.ones((1 + DRAWS, 1)), undefended[:, None], undefended)
        draws = [self._draws(spec, track) for spec in specs]
        utility = np.column_stack([utility for utility, _ in draws])
        leakage = np.column_stack([leakage for _, leakage in draws])
        trivial = self.none.entry["trivial_utility"]
        kept = (utility - trivial) / np.maximum(full_utility - trivial, 1e-9)[:, None]

        above_frontier = leakage[0] - frontier(kept[0], leakage[0], undefended[0], kept[0].clip(0, 1))
        nearest = np.argsort(above_frontier, kind="stable")[:_MOST_ENTRIES]
        return Points(kept[:, nearest], leakage[:, nearest], undefended)

    @cached_property
    def _worst_class(self) -> str | None:
        """The class that leaks most without a defense, if any class shows a leak."""
        leaking = [row for row in self.none.rows["classes"] if row["leaks"]] if self.none else []
        return max(leaking, key=lambda row: row["leakage"])["class"] if leaking else None

    def _leakage(self, record: Record, track: Track) -> float:
        """Return an entry's measured figure on a track, or NaN if it has none."""
        if track == "worst_class":
            by_class = {row["class"]: row["leakage"] for row in record.rows["classes"]}
            return by_class.get(self._worst_class, np.nan)
        if track == "tail":
            return np.maximum(record.figure("tpr_at_1pct_fpr") + _TAIL_SHIFT, 0.5)
        return record.figure("weights_leakage" if track == "weights" else "leakage")

    @cached_property
    def _target_weights(self) -> np.ndarray:
        """Each draw's weights on the targets, [1 + DRAWS, targets].

        A weight is 1/n + sqrt(2/n) * z / sqrt(c), for n targets. Here z is normal noise that sums to 0 over the
        targets, and c is one chi-squared number for the draw. A mean with such weights has the t-distribution that
        `metrics.interval` assumes. Each workload takes the draws in another order, which makes theirs independent.
        """
        targets = max(record.entry["n_models"] for record in self.records.values())
        rng = np.random.default_rng(0)
        noise = rng.standard_normal((DRAWS, targets))
        noise = (noise - noise.mean(1, keepdims=True)) / np.sqrt(rng.chisquare(targets - 1, (DRAWS, 1)))
        noise = np.vstack([np.zeros(targets), np.roll(noise, self._place, axis=0)])
        return 1 / targets + noise * np.sqrt(2 / targets)

    def _draws(self, spec: str, track: Track) -> tuple[np.ndarray, np.ndarray]:
        """Return the draws of an entry's utility and of its leakage, each [1 + DRAWS]."""
        if (spec, track) not in self._remembered_draws:
            self._remembered_draws[spec, track] = self._draw(self.records[spec], track)
        return self._remembered_draws[spec, track]

    def _draw(self, record: Record, track: Track) -> tuple[np.ndarray, np.ndarray]:
        """Work out an entry's utility and leakage under each draw's weights on the targets."""
        runs = on_track(record.runs, record.attacks, weights=track == "weights")
        targets = targets_of(runs)

        def weighted_means(by_target: pd.DataFrame) -> np.ndarray:
            return self._target_weights @ by_target.reindex(targets.index).fillna(by_target.mean()).to_numpy()

        # Each draw picks the worst attack anew.
        if track == "tail":
            parts = runs.pivot(index=TARGET_KEY, columns="attack", values="tail")
            rates = on_track(record.attacks, record.attacks, weights=False).set_index("attack").tpr_at_1pct_fpr
            worst = weighted_means((parts - parts.mean() + rates)[rates.dropna().index]).max(1)
        else:
            if track == "worst_class":
                runs = on_track(record.table("class_runs"), record.attacks, weights=False)
                runs = runs[runs["class"] == self._worst_class]
            worst = mirrored(weighted_means(runs.pivot(index=TARGET_KEY, columns="attack", values="auc"))).max(1)

        # The draws vary around the entry's own figure, which is free of the luck of picking the worst attack.
        leakage = self._leakage(record, track) + np.concatenate([[0], worst[1:] - worst[0]])
        utility = weighted_means(targets[[UTILITY_COLUMN[record.entry["utility_metric"]]]])[:, 0]
        return utility, np.maximum(leakage, 0.5)
