"""Choose, from a method's trials, the three settings that go on the board."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.plugins.spec import Range
from bench.results.frontier import coin_toss, protection
from bench.tuning.space import Space

SETTINGS_CHOSEN = 3

_TRACKS = (("utility", "leakage"), ("weights_utility", "weights_leakage"))
"""The leaderboard's two columns for an attacker who has only the answers, and for one who has the weights too."""


class _Merit(NamedTuple):
    """How good a trial is as the next choice. Trials are compared field by field, and more is better.

    Attributes:
        protection: The share of the leak that it and the earlier choices remove, summed over the tracks.
        has_not_collapsed: Whether its models are better than one that ignores its input.
        lead: How much less it leaks than a coin toss of the same utility, summed over the tracks.
    """

    protection: float
    has_not_collapsed: bool
    lead: float


def best_settings(trials: pd.DataFrame, undefended: pd.Series) -> list[str]:
    """Choose a method's best settings. Each is the one that adds most protection to those before it.

    Args:
        trials: The method's rows of a leaderboard, indexed by their SPECs. Those that failed are passed over.
        undefended: The row of `none` on the same leaderboard.

    Returns:
        The SPECs of up to three settings, the best first.
    """
    trials = trials[trials.leakage.notna()]
    chosen: list[str] = []
    while len(chosen) < min(SETTINGS_CHOSEN, len(trials)):
        candidates = [spec for spec in trials.index if spec not in chosen]
        chosen.append(max(candidates, key=lambda spec: _merit(spec, trials.loc[[*chosen, spec]], undefended)))
    return chosen


def _merit(spec: str, rows: pd.DataFrame, undefended: pd.Series) -> _Merit:
    """Judge one trial, given the rows of itself and of the earlier choices.

    A *coin toss* decides at random between the undefended model's answer and a constant one.
    """
    removed = 0.0
    lead = 0.0
    for utility, leakage in _TRACKS:
        if pd.isna(undefended[leakage]):
            continue
        measured = rows.dropna(subset=leakage)
        undefended_gain = max(undefended[utility] - undefended.trivial_utility, 1e-9)
        utility_kept = (measured[utility] - undefended.trivial_utility) / undefended_gain
        if undefended[leakage] > 0.5:
            removed += float(
                protection(utility_kept.to_numpy(), measured[leakage].to_numpy(), np.array(undefended[leakage]))
            )
        leads = coin_toss(utility_kept, undefended[leakage]) - measured[leakage]
        lead += leads.get(spec, 0)
    return _Merit(round(removed, 6), "collapsed" not in rows["flags"][spec], lead)


def edge_warnings(space: Space, settings: Mapping[str, Sequence[Any]], best: str) -> list[str]:
    """Warn of each range in which the best setting has the lowest or the highest value that was tried.

    Args:
        space: The method's ranges.
        settings: What `space.draw` returned.
        best: The SPEC of the best setting.
    """
    warnings = []
    for index, axis in enumerate(space.axes):
        if not isinstance(axis.values, Range):
            continue
        tried = [values[index] for values in settings.values()]
        value = settings[best][index]
        if value in (min(tried), max(tried)):
            end = "lower" if value == min(tried) else "upper"
            warnings.append(
                f"{best} is the best, and is at the {end} edge of {axis}. A wider range or more trials may do better."
            )
    return warnings
