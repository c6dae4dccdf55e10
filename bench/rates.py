"""How well scores tell two groups apart. Attacks and results share these, so they need no torch."""

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import roc_curve


def best_threshold(score: np.ndarray, member: np.ndarray) -> float:
    """The threshold of highest balanced accuracy. It lies midway between two scores, so that > and >= agree."""
    false, true, scores = roc_curve(member, score, drop_intermediate=False)
    if len(scores) < 3:
        return float(scores[1])
    best = 1 + np.argmax(np.round(true - false, 12)[1:-1])
    return float(scores[best] / 2 + scores[best + 1] / 2)


def auc(score: np.ndarray, member: np.ndarray) -> float:
    """The chance that a member outscores a non-member, a tie counting half."""
    members = member.sum()
    return float((rankdata(score)[member].mean() - (members + 1) / 2) / (len(member) - members))


def balanced_accuracy(decision: np.ndarray, member: np.ndarray) -> float:
    return float(decision[member].mean() + (~decision[~member]).mean()) / 2
