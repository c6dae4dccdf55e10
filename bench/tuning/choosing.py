"""From a method's trials to the few that go on the board."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bench.plugins.spec import Range
from bench.results.frontier import coin_toss, protection
from bench.tuning.space import Space

MOST_CHOSEN = 4


def choose(trials: pd.DataFrame, none: pd.Series) -> list[str]:
    """The best first. Each is the one that adds most protection or, where none adds any, lies furthest from the rest.

    `trials` are rows of a leaderboard, indexed by defense. One that another beats on both counts is never chosen.
    """
    trials = trials[trials.leakage.notna()]
    if not (collapsed := trials["flags"].str.contains("collapsed")).all():
        trials = trials[~collapsed]
    trials = trials.sort_values(["utility", "leakage"], ascending=[False, True], kind="stable")
    front = trials[trials.leakage < trials.leakage.cummin().shift(fill_value=np.inf)]
    kept = (front.utility.to_numpy() - none.trivial_utility) / max(none.utility - none.trivial_utility, 1e-9)
    leakage, chosen = front.leakage.to_numpy(), list[int]()

    def worth(i: int) -> tuple[float, float]:
        area = protection(kept[[*chosen, i]], leakage[[*chosen, i]], none.leakage)
        ahead = coin_toss(kept[i], none.leakage) - leakage[i]
        return round(float(area), 6), min((abs(kept[i] - kept[other]) for other in chosen), default=ahead)

    while len(chosen) < min(MOST_CHOSEN, len(front)):
        chosen.append(max((i for i in range(len(front)) if i not in chosen), key=worth))
    return front.index[chosen].tolist()


def edges(space: Space, drawn: Mapping[str, Sequence[Any]], best: str) -> Iterator[str]:
    """A warning for each range of which the best setting has the lowest or the highest value that was tried."""
    for axis, own, tried in zip(space.axes, drawn[best], zip(*drawn.values(), strict=True), strict=True):
        if isinstance(axis.values, Range) and own in (min(tried), max(tried)):
            end = "lower" if own == min(tried) else "upper"
            yield f"{best} is the best, and is at the {end} edge of {axis}. A wider range or more trials may do better."
