"""Log-odds from log-probabilities. A cross-entropy rounds to 0 for confident answers; a margin does not."""

import numpy as np
from scipy.special import logsumexp

from bench.attacks.oracle import Oracle


def finite_log_probs(oracle: Oracle) -> np.ndarray:
    """With a probability of zero just below the smallest other one: order is kept, and no outlier is made."""
    log_probs = oracle.log_probs()
    return np.maximum(log_probs, log_probs[np.isfinite(log_probs)].min() - 1)


def margins(oracle: Oracle) -> np.ndarray:
    """log p - log(1 - p) of every class: [graphs, classes]."""
    log_probs = finite_log_probs(oracle)
    others = [logsumexp(np.delete(log_probs, c, axis=1), axis=1) for c in range(oracle.classes)]
    return log_probs - np.column_stack(others)


def true_margin(oracle: Oracle) -> np.ndarray:
    return margins(oracle)[np.arange(len(oracle)), oracle.y]
