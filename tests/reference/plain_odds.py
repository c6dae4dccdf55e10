"""The plain twin of `bench/odds.py`."""

import numpy as np
from scipy.special import logsumexp


def plain_log_odds(log_probs):
    """Set each class against the sum of all the others, one class at a time."""
    rests = [logsumexp(np.delete(log_probs, label, axis=-1), axis=-1) for label in range(log_probs.shape[-1])]
    return log_probs - np.stack(rests, axis=-1)
