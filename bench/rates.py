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


def outscored(score: np.ndarray, member: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each graph, the share of the non-members' weight that has a lower score, a tie counting half."""
    level = np.unique(score, return_inverse=True)[1]
    at_level = np.bincount(level, weight * ~member)
    return (np.cumsum(at_level) - at_level / 2)[level] / at_level.sum()


def auc(score: np.ndarray, member: np.ndarray, weight: np.ndarray | None = None) -> float:
    """The chance that a member outscores a non-member, a tie counting half."""
    if weight is not None:
        return float(np.average(outscored(score, member, weight)[member], weights=weight[member]))
    members = member.sum()
    return float((rankdata(score)[member].mean() - (members + 1) / 2) / (len(member) - members))


def balanced_accuracy(decision: np.ndarray, member: np.ndarray, weight: np.ndarray | None = None) -> float:
    recalls = [
        np.average((decision == member)[side], weights=None if weight is None else weight[side])
        for side in (member, ~member)
    ]
    return float(sum(recalls)) / 2
