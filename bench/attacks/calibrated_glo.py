from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy.special import logit

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.neighbours import of_neighbours
from bench.attacks.observer import Perturbation
from bench.attacks.oracle import Access, Oracle
from bench.attacks.references import by_classifier, observe

PILOT_SCALERS = 2.0 ** np.arange(-7, 13)
PILOT_GRAPHS, PILOT_COPIES = 64, 4
LADDER = (1 / 8, 1 / 4, 1 / 2, 1)


def _kept(oracle: Oracle) -> np.ndarray:
    """At each scaler, the share of a few perturbed copies that keep their graph's label."""
    count = min(PILOT_GRAPHS, len(oracle))
    votes = (oracle.votes(Perturbation(s, PILOT_COPIES), np.arange(len(oracle)) < count) for s in PILOT_SCALERS)
    return np.array([each[np.arange(count), oracle.labels()[:count]].mean() / PILOT_COPIES for each in votes])


def _top_scaler(known: Sequence[Known]) -> float:
    """Where reference models have lost half of the labels that the largest scaler takes from them."""
    kept = np.array([np.mean(column) for column in observe(_kept, known).T.tolist()])
    return float(PILOT_SCALERS[np.argmax(kept <= (kept[0] + kept[-1]) / 2)])


@dataclass(frozen=True)
class CalibratedGlo(Attack):
    """Robustness at several scalers, against the same graph's under reference models."""

    name = "calibrated_glo"
    access: ClassVar[Access] = "labels"
    knowledge = "reference"
    costly = True
    #: The copies of each graph, over all four scalers.
    perturbations: Annotated[int, Field(ge=len(LADDER))] = 996

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        scaler, around = _top_scaler(known), of_neighbours(target)

        def with_neighbours(oracle: Oracle) -> np.ndarray:
            details, summaries = self.signals(oracle, scaler)
            return np.column_stack([details, summaries, around(summaries)])

        return replace(by_classifier(with_neighbours, target, known, scaler), scaler=scaler)

    def signals(self, oracle: Oracle, scaler: float) -> tuple[np.ndarray, np.ndarray]:
        """Signals of a graph alone, and those that are also read off its neighbours: [graphs, signals] each."""
        copies, true = self.perturbations // len(LADDER), (np.arange(len(oracle)), oracle.y)
        votes = [oracle.votes(Perturbation(scaler * step, copies, stream=i))[true] for i, step in enumerate(LADDER)]
        robustness = logit((np.column_stack(votes) + 0.5) / (copies + 1))
        return np.column_stack([robustness, oracle.labels() == oracle.y]), robustness.mean(1, keepdims=True)
