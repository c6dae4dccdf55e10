"""Choose, from a method's trials, the settings that go on the board."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.protocol.tunings import SETTINGS_CHOSEN, TrialResult
from bench.results.frontier import coin_toss, protection

APART = 0.1
"""Two settings are distinct points of a curve if they differ by this share of the undefended utility and leak."""

_SMALLEST_LEAK = 0.1
"""Distances count a smaller leak of `none` as this large, since differences within it are mostly noise."""

_TRACKS = (("utility", "leakage"), ("weights_utility", "weights_leakage"))
"""A trial's two figures for an attacker who has only the answers, and for one who has the weights too."""


class _Point(NamedTuple):
    """A trial on one track: the share of the undefended model's lead over a constant that it keeps, and its leakage."""

    kept: float
    leakage: float


class _Merit(NamedTuple):
    """How good a trial is as the next choice. Trials are compared field by field, and more is better.

    Attributes:
        has_not_collapsed: Whether its models are better than one that ignores its input.
        distance: How far it is from `none` and from the earlier choices, up to `APART`.
        protection: The share of the leak that it and the earlier choices remove, summed over the tracks.
        lead: How much less it leaks than a coin toss of the same utility, summed over the tracks.
    """

    has_not_collapsed: bool
    distance: float
    protection: float
    lead: float


def best_settings(trials: Sequence[TrialResult], undefended: TrialResult) -> list[str]:
    """Choose the settings that protect most, spread out so that they draw a curve.

    The first is the one that protects most. Each further one adds most protection among those that lie apart from
    `none` and from the earlier choices. If none does, it is the one that lies farthest from them.

    Args:
        trials: The method's trials. Those that failed are passed over.
        undefended: The trial of `none` under the same attacks.

    Returns:
        The SPECs of up to three settings, the best first.
    """
    candidates = [trial for trial in trials if not trial.failed]
    chosen: list[TrialResult] = []
    while candidates and len(chosen) < SETTINGS_CHOSEN:
        best = max(candidates, key=lambda trial: _merit(trial, chosen, undefended))
        candidates.remove(best)
        chosen.append(best)
    return [trial.defense for trial in chosen]


def most_useful_setting(trials: Sequence[TrialResult]) -> list[str]:
    """Return a list with the SPEC of the trial that has most utility, or an empty list if every trial failed."""
    utilities = {trial.defense: trial.utility for trial in trials if trial.utility is not None}
    return [max(utilities, key=lambda spec: utilities[spec])] if utilities else []


def _merit(trial: TrialResult, chosen: Sequence[TrialResult], undefended: TrialResult) -> _Merit:
    """Judge one trial as the next choice after some others.

    A *coin toss* decides at random between the undefended model's answer and a constant one.
    """
    removed = 0.0
    lead = 0.0
    for track in _TRACKS:
        none = _point(undefended, undefended, track)
        if none is None:
            continue
        points = [_point(each, undefended, track) for each in (*chosen, trial)]
        measured = np.array([point for point in points if point is not None]).reshape(-1, 2)
        if none.leakage > 0.5:
            removed += float(protection(measured[:, 0], measured[:, 1], np.array(none.leakage)))
        own = points[-1]
        if own is not None:
            lead += float(coin_toss(np.array(own.kept), none.leakage)) - own.leakage

    distance = APART
    if chosen:
        distance = min(APART, *(_distance(trial, other, undefended) for other in (undefended, *chosen)))
    return _Merit(not trial.collapsed, distance, round(removed, 6), lead)


def _distance(first: TrialResult, second: TrialResult, undefended: TrialResult) -> float:
    """Return how far apart two trials are, on the track on which they differ most."""
    distances = [0.0]
    for track in _TRACKS:
        none = _point(undefended, undefended, track)
        first_point = _point(first, undefended, track)
        second_point = _point(second, undefended, track)
        if none is None or first_point is None or second_point is None:
            continue
        leak = max(none.leakage - 0.5, _SMALLEST_LEAK)
        leak_difference = (first_point.leakage - second_point.leakage) / leak
        distances.append(math.hypot(first_point.kept - second_point.kept, leak_difference))
    return max(distances)


def _point(trial: TrialResult, undefended: TrialResult, track: tuple[str, str]) -> _Point | None:
    """Return a trial's point on a track, or None if it or the undefended model has no figures there."""
    utility_name, leakage_name = track
    utility = getattr(trial, utility_name)
    leakage = getattr(trial, leakage_name)
    full_utility = getattr(undefended, utility_name)
    if utility is None or leakage is None or full_utility is None:
        return None
    trivial = undefended.trivial_utility or 0
    return _Point((utility - trivial) / max(full_utility - trivial, 1e-9), leakage)
