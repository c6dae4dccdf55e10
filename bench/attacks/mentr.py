from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, logsumexp

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.margins import margins
from bench.attacks.oracle import Oracle
from bench.rates import best_threshold


def _score(oracle: Oracle) -> np.ndarray:
    """Minus the log of the modified entropy.

    Each class adds -q log(1 - q), where q is the probability of erring on it: p for a wrong class, 1 - p for the true.
    """
    erring = margins(oracle) * np.where(np.arange(oracle.classes) == oracle.y[:, None], -1, 1)
    log_surprise = np.where(erring < -40, erring, np.log(-log_expit(-np.maximum(erring, -40))))
    return -logsumexp(log_expit(erring) + log_surprise, axis=1)


@dataclass(frozen=True)
class Mentr(Attack):
    """Low modified prediction entropy, with a threshold for each class (Song and Mittal, 2021)."""

    name = "mentr"
    access = "probabilities"

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        score, member, y = _score(known[0].oracle), known[0].member, known[0].oracle.y
        thresholds = np.full(target.classes, best_threshold(score, member))
        for c in np.intersect1d(y[member], y[~member]):
            thresholds[c] = best_threshold(score[y == c], member[y == c])
        return Verdict(_score(target), thresholds[target.y])
