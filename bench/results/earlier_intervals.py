"""The interval that protocols 1 and 2 gave a method's protection, so that their boards keep their published figures.

The targets are reweighted at random many times, and protection is worked out anew for each such *draw*. An array of
draws starts with the measured value.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from bench.results.entry import UTILITY_COLUMN, on_track, targets_of
from bench.results.frontier import coin_toss, protection
from bench.results.intervals import Estimate
from bench.results.leakage import TARGET_KEY
from bench.results.metrics import mirrored
from bench.results.workload import Points, Track, Workload

_DRAWS = 1000


def earlier_protection(workloads: Sequence[Workload], method: str, track: Track) -> Estimate:
    """Return a method's protection over workloads on all of which it has entries."""
    by_workload = []
    on_the_coin_toss = []
    for workload in workloads:
        draws = np.array([_draws(workload, spec, track) for spec in ("none", *workload.entries(method, track))])
        points = workload.points_from(utility=draws[:, 0].T, leakage=draws[:, 1].T)
        by_workload.append(points)
        kept = points.kept - np.maximum(points.kept[0] - 1, 0)
        leakage = points.leakage - points.leakage[0] + coin_toss(kept[0], points.undefended[0])
        on_the_coin_toss.append(Points(kept, leakage, points.undefended))

    protections = _pooled(by_workload)
    value = protections[0]
    low, high = np.quantile(protections[1:], [0.025, 0.975])
    by_luck = np.quantile(_pooled(on_the_coin_toss), 0.95)
    return Estimate(value, min(low, 2 * value - high, value - by_luck), max(high, 2 * value - low)).clipped(0)


def _pooled(by_workload: Sequence[Points]) -> np.ndarray:
    """Return the draws of the mean protection, in which each workload counts in proportion to the leak of `none`."""
    leaks = np.maximum([points.undefended - 0.5 for points in by_workload], 1e-12)
    return np.average([protection(*points) for points in by_workload], axis=0, weights=leaks)


@lru_cache(maxsize=2048)
def _draws(workload: Workload, spec: str, track: Track) -> tuple[np.ndarray, np.ndarray]:
    """Return the draws of an entry's utility and of its leakage, each [1 + draws]."""
    record = workload.records[spec]
    runs = on_track(record.runs, record.attacks, weights=track == "weights")
    targets = targets_of(runs)

    # These weights give a mean a t-distribution with twice the variance over the targets.
    count = len(targets)
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((_DRAWS, count))
    noise = (noise - noise.mean(1, keepdims=True)) / np.sqrt(rng.chisquare(count - 1, (_DRAWS, 1)))
    noise = np.vstack([np.zeros(count), np.roll(noise, workload.place, axis=0)])
    weights = 1 / count + noise * np.sqrt(2 / count)

    def weighted_means(by_target: pd.DataFrame) -> np.ndarray:
        return weights @ by_target.reindex(targets.index).fillna(by_target.mean()).to_numpy()

    if track == "worst_class":
        runs = on_track(record.table("class_runs"), record.attacks, weights=False)
        runs = runs[runs["class"] == workload.worst_class_of_none]
    if track == "tail":
        parts = runs.pivot(index=TARGET_KEY, columns="attack", values="tail")
        rates = on_track(record.attacks, record.attacks, weights=False).set_index("attack").tpr_at_1pct_fpr
        worst = weighted_means((parts - parts.mean() + rates)[rates.dropna().index]).max(1)
    else:
        worst = mirrored(weighted_means(runs.pivot(index=TARGET_KEY, columns="attack", values="auc"))).max(1)

    leakage = workload.leakage(spec, track) + np.concatenate([[0], worst[1:] - worst[0]])
    utility = weighted_means(targets[[UTILITY_COLUMN[record.entry["utility_metric"]]]])[:, 0]
    return utility, np.maximum(leakage, 0.5)
