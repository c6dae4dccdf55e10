from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat
from scipy.special import log_softmax

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.margins import finite_log_probs
from bench.attacks.oracle import Oracle
from bench.attacks.references import References, by_formula


@dataclass(frozen=True)
class Rmia(Attack):
    """The share of the population whose likelihood ratio the graph's exceeds by gamma (Zarifzadeh et al., 2024)."""

    name = "rmia"
    access = "probabilities"
    knowledge = "reference"
    #: The factor by which a graph's likelihood ratio must exceed another's.
    gamma: PositiveFloat = 1.0
    #: It divides the logits before the softmax.
    temperature: PositiveFloat = 1.0

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return by_formula(self._score, self._log_likelihood, target, known)

    def _log_likelihood(self, oracle: Oracle) -> np.ndarray:
        log_probs = finite_log_probs(oracle)
        if self.temperature != 1:
            log_probs = log_softmax(log_probs / self.temperature, axis=1)
        return log_probs[np.arange(len(oracle)), oracle.y]

    def _score(self, log_likelihood: np.ndarray, references: References) -> np.ndarray:
        inside, outside = (
            references.total(references.values, side, np.logaddexp) - np.log(2 * references.count(side))
            for side in (True, False)
        )
        log_ratio = log_likelihood - np.logaddexp(inside, outside)
        beaten = [np.searchsorted(np.sort(row), row - np.log(self.gamma)) for row in np.atleast_2d(log_ratio)]
        return np.reshape(beaten, log_ratio.shape) / log_ratio.shape[-1]
