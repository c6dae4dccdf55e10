"""One signal under the reference models, and the two ways to calibrate a target's against it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bench.attacks.attack import Known, Verdict
from bench.attacks.classifier import classify
from bench.attacks.oracle import Oracle
from bench.rates import best_threshold

Signal = Callable[[Oracle], np.ndarray]
"""[graphs] or [graphs, signals]"""


@dataclass(frozen=True)
class References:
    """Each graph is a member of exactly one model a round, so all graphs have equally many models on each side."""

    values: np.ndarray  # [models, graphs, ...]
    member: np.ndarray  # [models, graphs]
    round: np.ndarray  # [models]

    @classmethod
    def observe(cls, signal: Signal, known: Sequence[Known]) -> References:
        values = np.stack([signal(model.oracle) for model in known])
        return cls(values, np.stack([model.member for model in known]), np.array([model.round for model in known]))

    def side(self, member: bool) -> np.ndarray:
        """The values under models trained with each graph, or without it: [graphs, models, ...]."""
        by_graph = self.values.swapaxes(0, 1)
        return by_graph[member == self.member.T].reshape(len(by_graph), -1, *by_graph.shape[2:])

    def rehearsals(self) -> Iterator[tuple[np.ndarray, References]]:
        """Each model's values as if it were the target, with the references that it would have: the other rounds."""
        for values, own in zip(self.values, self.round, strict=True):
            other = self.round != own
            yield values, References(self.values[other], self.member[other], self.round[other])


def by_formula(
    formula: Callable[[np.ndarray, References], np.ndarray], signal: Signal, target: Oracle, known: Sequence[Known]
) -> Verdict:
    references = References.observe(signal, known)
    rehearsed = np.concatenate([formula(*rehearsal) for rehearsal in references.rehearsals()])
    return Verdict(formula(signal(target), references), best_threshold(rehearsed, references.member.ravel()))


def _calibrated(values: np.ndarray, references: References) -> np.ndarray:
    inside, outside = references.side(True).mean(1), references.side(False).mean(1)
    return np.column_stack([values, values - inside, values - outside, values - (inside + outside) / 2, outside])


def by_classifier(signal: Signal, target: Oracle, known: Sequence[Known]) -> Verdict:
    references = References.observe(signal, known)
    rehearsed = np.concatenate([_calibrated(*rehearsal) for rehearsal in references.rehearsals()])
    return classify(_calibrated(signal(target), references), rehearsed, references.member.ravel())
