"""Measures of how well scores tell members from non-members. Attacks and results share them, and they need no torch."""

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import roc_curve


def best_threshold(score: np.ndarray, member: np.ndarray) -> float:
    """Find the threshold above which calling a graph a member has the highest balanced accuracy.

    Args:
        score: Each graph's score, [graphs]. A higher one speaks for membership.
        member: Whether each graph is a member, [graphs].

    Returns:
        A value midway between two scores, so that > and >= agree. If all scores are equal, it is that score.
    """
    # The first point of the curve calls no graph a member, and the last calls all of them members.
    false_rates, true_rates, thresholds = roc_curve(member, score, drop_intermediate=False)
    if len(thresholds) < 3:
        return float(thresholds[1])
    advantage = np.round(true_rates - false_rates, 12)
    best = 1 + np.argmax(advantage[1:-1])
    return float(thresholds[best] / 2 + thresholds[best + 1] / 2)


def outscored(score: np.ndarray, member: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return, for each graph, the share of the non-members that have a lower score. A tie counts half.

    Args:
        score: Each graph's score, [graphs].
        member: Whether each graph is a member, [graphs].
        weight: How much each graph counts, [graphs].
    """
    _, level = np.unique(score, return_inverse=True)
    weight_at_level = np.bincount(level, weight * ~member)
    weight_below = np.cumsum(weight_at_level) - weight_at_level / 2
    return weight_below[level] / weight_at_level.sum()


def auc(score: np.ndarray, member: np.ndarray, weight: np.ndarray | None = None) -> float:
    """Return the area under the ROC curve: the chance that a member outscores a non-member. A tie counts half.

    Args:
        score: Each graph's score, [graphs].
        member: Whether each graph is a member, [graphs].
        weight: How much each graph counts, [graphs]. By default all count alike.
    """
    if weight is not None:
        return float(np.average(outscored(score, member, weight)[member], weights=weight[member]))
    members = member.sum()
    mean_rank = rankdata(score)[member].mean()
    return float((mean_rank - (members + 1) / 2) / (len(member) - members))


def balanced_accuracy(decision: np.ndarray, member: np.ndarray, weight: np.ndarray | None = None) -> float:
    """Return the mean of the accuracy on members and the accuracy on non-members.

    Args:
        decision: Whether the attack calls each graph a member, [graphs].
        member: Whether each graph is one, [graphs].
        weight: How much each graph counts, [graphs]. By default all count alike.
    """
    correct = decision == member
    accuracies = []
    for side in (member, ~member):
        side_weight = None if weight is None else weight[side]
        accuracies.append(np.average(correct[side], weights=side_weight))
    return float(sum(accuracies)) / 2
