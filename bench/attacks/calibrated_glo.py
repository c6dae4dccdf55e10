from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy.spatial.distance import cdist
from scipy.special import logit
from sklearn.preprocessing import scale

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.observer import Perturbation
from bench.attacks.oracle import Access, Oracle
from bench.attacks.references import by_classifier

PILOT_SCALERS = 2.0 ** np.arange(-7, 13)
PILOT_GRAPHS, PILOT_COPIES = 64, 4
LADDER = (1 / 8, 1 / 4, 1 / 2, 1)
NEIGHBOURS = (1, 3, 10)


def _kept(oracle: Oracle, scaler: float) -> float:
    """The share of a few perturbed copies that keep their graph's label."""
    count = min(PILOT_GRAPHS, len(oracle))
    votes = oracle.votes(Perturbation(scaler, PILOT_COPIES), np.arange(len(oracle)) < count)
    return votes[np.arange(count), oracle.labels()[:count]].mean() / PILOT_COPIES


def _top_scaler(known: Sequence[Known]) -> float:
    """Where reference models have lost half of the labels that the largest scaler takes from them."""
    kept = np.array([np.mean([_kept(model.oracle, scaler) for model in known]) for scaler in PILOT_SCALERS])
    return float(PILOT_SCALERS[np.argmax(kept <= (kept[0] + kept[-1]) / 2)])


def _nearest(oracle: Oracle) -> np.ndarray:
    """For each graph, the others by the distance of their mean features, those of its own class first."""
    means = scale(np.array([graph.x.mean(0).numpy() for graph in oracle.graphs], float))
    distance = cdist(means, means)
    distance += (distance.max() + 1) * (oracle.y[:, None] != oracle.y)
    np.fill_diagonal(distance, np.inf)
    return distance.argsort(axis=1, kind="stable")[:, : max(NEIGHBOURS)]


@dataclass(frozen=True)
class CalibratedGlo(Attack):
    """Robustness at several scalers, against the same graph's under reference models."""

    name = "calibrated_glo"
    access: ClassVar[Access] = "labels"
    knowledge = "reference"
    costly = True
    perturbations: Annotated[int, Field(ge=len(LADDER))] = 996

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        scaler, nearest = _top_scaler(known), _nearest(target)

        def with_neighbours(oracle: Oracle) -> np.ndarray:
            # A graph that is robust only because a similar one is a member should not pass for a member itself.
            details, summaries = self.signals(oracle, scaler)
            return np.column_stack([details, summaries, *(summaries[nearest[:, :k]].mean(1) for k in NEIGHBOURS)])

        return replace(by_classifier(with_neighbours, target, known), scaler=scaler)

    def signals(self, oracle: Oracle, scaler: float) -> tuple[np.ndarray, np.ndarray]:
        """Signals of a graph alone, and those that are also read off its neighbours: [graphs, signals] each."""
        copies, true = self.perturbations // len(LADDER), (np.arange(len(oracle)), oracle.y)
        votes = [oracle.votes(Perturbation(scaler * step, copies, stream=i))[true] for i, step in enumerate(LADDER)]
        robustness = logit((np.column_stack(votes) + 0.5) / (copies + 1))
        return np.column_stack([robustness, oracle.labels() == oracle.y]), robustness.mean(1, keepdims=True)
