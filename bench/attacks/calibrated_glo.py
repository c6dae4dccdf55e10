from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import logit

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.observer import Perturbation
from bench.attacks.oracle import Oracle
from bench.attacks.references import by_classifier

PILOT_SCALERS = 2.0 ** np.arange(-7, 13)
PILOT_GRAPHS, PILOT_COPIES = 64, 4
LADDER = (0.25, 0.5, 1, 2)


def _kept(oracle: Oracle, scaler: float) -> float:
    """The share of a few perturbed copies that keep their graph's label."""
    count = min(PILOT_GRAPHS, len(oracle))
    votes = oracle.votes(Perturbation(scaler, PILOT_COPIES), np.arange(len(oracle)) < count)
    return votes[np.arange(count), oracle.labels()[:count]].mean() / PILOT_COPIES


def middle_scaler(known: Sequence[Known]) -> float:
    """Where reference models have lost half of the labels that the largest scaler takes from them."""
    kept = np.array([np.mean([_kept(model.oracle, scaler) for model in known]) for scaler in PILOT_SCALERS])
    return float(PILOT_SCALERS[np.argmax(kept <= (kept[0] + kept[-1]) / 2)])


@dataclass(frozen=True)
class CalibratedGlo(Attack):
    """Robustness at several scalers, against the same graph's under reference models."""

    name = "calibrated_glo"
    access = "labels"
    knowledge = "reference"
    perturbations: Annotated[int, Field(ge=len(LADDER))] = 996

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        scaler = middle_scaler(known)
        return replace(by_classifier(partial(self.signals, scaler), target, known), scaler=scaler)

    def signals(self, scaler: float, oracle: Oracle) -> np.ndarray:
        """[graphs, signals]"""
        copies, true = self.perturbations // len(LADDER), (np.arange(len(oracle)), oracle.y)
        votes = np.column_stack([oracle.votes(Perturbation(scaler * step, copies))[true] for step in LADDER])
        robustness = logit((votes + 0.5) / (copies + 1))
        return np.column_stack([robustness, robustness.mean(1), oracle.labels() == oracle.y])
