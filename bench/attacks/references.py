"""One signal under the reference models, and the two ways to calibrate a target's against it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.attacks.attack import Known, Verdict
from bench.attacks.classifier import classify
from bench.attacks.oracle import Oracle
from bench.attacks.reuse import reused
from bench.rates import best_threshold

Signal = Callable[[Oracle], np.ndarray]
"""[graphs] or [graphs, signals]"""


def observe(signal: Signal, known: Sequence[Known], *settings: Hashable) -> np.ndarray:
    """[models, graphs, ...]. `settings` are all that the signal depends on and that differs between targets."""
    key = (signal.__qualname__, *settings)
    for model in known:
        if key not in model.oracle._signals:
            model.oracle._signals[key] = signal(model.oracle)
    return np.stack([model.oracle._signals[key] for model in known])


@dataclass(frozen=True)
class References:
    """Its statistics are over the models on one side of each graph, with it or without it: [graphs, ...].

    In a rehearsal each model plays the target, with the other rounds as its references: [models, graphs, ...].
    """

    values: np.ndarray  # [models, graphs, ...]
    member: np.ndarray  # [models, graphs]
    round: np.ndarray  # [models]
    rehearsal: bool = False

    @classmethod
    def of(cls, values: np.ndarray, known: Sequence[Known]) -> References:
        return cls(values, np.stack([model.member for model in known]), np.array([model.round for model in known]))

    def without(self, round_: int) -> References:
        other = self.round != round_
        return References(self.values[other], self.member[other], self.round[other])

    def total(self, values: np.ndarray | float, member: bool, add: np.ufunc = np.add) -> np.ndarray:
        side = np.expand_dims(self.member == member, tuple(range(2, self.values.ndim)))
        values = np.where(side, values, add.identity)
        if not self.rehearsal:
            return add.reduce(values)
        # From the rounds before and those after, since taking a round off the total would cancel small values.
        rounds, own = np.unique(self.round, return_inverse=True)
        nothing = np.full_like(values[0], add.identity)
        each = np.stack([nothing, *(add.reduce(values[self.round == round_]) for round_ in rounds), nothing])
        return add(add.accumulate(each)[:-2], add.accumulate(each[::-1])[::-1][2:])[own]

    def count(self, member: bool) -> np.ndarray:
        return self.total(1.0, member)

    def mean(self, member: bool) -> np.ndarray:
        return self.total(self.values, member) / self.count(member)


_threshold = reused(best_threshold)


def by_formula(
    formula: Callable[[np.ndarray, References], np.ndarray], signal: Signal, target: Oracle, known: Sequence[Known]
) -> Verdict:
    references = References.of(observe(signal, known), known)
    rehearsed = formula(references.values, replace(references, rehearsal=True))
    return Verdict(formula(signal(target), references), _threshold(rehearsed.ravel(), references.member.ravel()))


def _calibrated(models: np.ndarray, references: References) -> list[np.ndarray]:
    inside, outside = references.mean(True), references.mean(False)
    return [np.column_stack([v, v - inside, v - outside, v - (inside + outside) / 2, outside]) for v in models]


@reused
def _rehearsed(values: np.ndarray, member: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    references = References(values, member, rounds)
    rows = {r: iter(_calibrated(values[rounds == r], references.without(r))) for r in np.unique(rounds)}
    return np.concatenate([next(rows[round_]) for round_ in rounds])


def by_classifier(signal: Signal, target: Oracle, known: Sequence[Known], *settings: Hashable) -> Verdict:
    references = References.of(observe(signal, known, *settings), known)
    rehearsed = _rehearsed(references.values, references.member, references.round)
    return classify(_calibrated(signal(target)[None], references)[0], rehearsed, references.member.ravel())
