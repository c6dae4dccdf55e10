"""An experiment: a target, and the models that the attacker knows. Boards and assessments both attack through this."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.observer import Observer
from bench.attacks.oracle import Oracle


@dataclass(frozen=True, eq=False)
class Subject:
    """A model of the attacker's own. Experiments that share one also share what an attack works out from it."""

    observer: Observer
    shown: np.ndarray
    """The positions, among the observer's graphs, of those that the attack is shown."""
    member: np.ndarray  # bool [shown]
    round: int = 0
    signals: dict[str, dict[Any, np.ndarray]] = field(default_factory=dict, init=False)


@dataclass(frozen=True, eq=False)
class Experiment:
    """It does not hold the target's members, so that no attack can depend on them.

    For a shadow attack `known` is one model, with other graphs than the target's. For a reference attack all are shown
    the target's graphs. They come in two or more rounds, and in each round every graph is in some and out of some.
    """

    target: Observer
    shown: np.ndarray
    known: Sequence[Subject]


def run_attack(attack: Attack, experiment: Experiment, purpose: str = "") -> tuple[list[Verdict], float]:
    """Verdicts with a score and a threshold for each graph shown, and the queries a graph that each took."""

    def oracle(observer: Observer, shown: np.ndarray) -> Oracle:
        return Oracle(observer, shown, attack.access, attack.queries, purpose)

    target = oracle(experiment.target, experiment.shown)
    known = [Known(oracle(own.observer, own.shown), own.member.copy(), own.round) for own in experiment.known]
    for model, own in zip(known, experiment.known, strict=True):
        model.oracle._signals = own.signals.setdefault(repr(attack), {})
    result = attack.run(target, known)
    verdicts = [result] if isinstance(result, Verdict) else result
    if not isinstance(verdicts, Sequence) or not verdicts or not all(isinstance(v, Verdict) for v in verdicts):
        raise TypeError(f"{attack.name}.run must return a Verdict or a list of them")
    return [_checked(verdict, len(target)) for verdict in verdicts], target.count / len(target) / len(verdicts)


def _checked(verdict: Verdict, graphs: int) -> Verdict:
    score = np.asarray(verdict.score, np.float64)
    if score.shape != (graphs,):
        raise ValueError(f"an attack must score each of the target's {graphs} graphs, not return shape {score.shape}")
    threshold = np.broadcast_to(np.asarray(verdict.threshold, np.float64), graphs)
    if not np.isfinite(score).all() or np.isnan(threshold).any():
        raise ValueError("the attack's scores are NaN or infinite")
    return replace(verdict, score=score, threshold=threshold)
