"""Accuracies, AUCs, ROC curves and histograms, from labels and scores."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from bench.rates import auc, balanced_accuracy

TPR_COLUMNS = {"tpr_at_1pct_fpr": 0.01, "tpr_at_01pct_fpr": 0.001}
"""The columns that hold a true positive rate (TPR), each with its false positive rate (FPR)."""

LEAST_FALSE_POSITIVES = 5
"""A TPR is given only where there are enough non-members for its FPR to allow this many false accusations."""

BINS = 25
"""The number of bins in a histogram of scores."""

_ROC_GRID = np.unique(np.concatenate([[0], np.logspace(-4, -1, 19), np.linspace(0.15, 1, 18)]).round(6))
"""The FPRs at which a ROC curve is kept."""

ScoredGraphs = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The scores, the membership and the weights of some graphs. A graph is there once for each target that scored it."""


def utility(labels: np.ndarray, y: np.ndarray, member: np.ndarray, trials: np.ndarray) -> dict[str, float]:
    """Return a model's accuracies, as the columns `train_acc`, `test_acc` and `test_balanced_acc`.

    Args:
        labels: The predicted classes, [graphs].
        y: The true classes, [graphs].
        member: Whether the model trained on each graph, bool [graphs].
        trials: The positions of some graphs. The non-members among them are the test set.
    """
    correct = labels == y
    test = trials[~member[trials]]
    recalls = pd.Series(correct[test]).groupby(y[test]).mean()
    return {
        "train_acc": pd.Series(correct[member]).mean(),
        "test_acc": pd.Series(correct[test]).mean(),
        "test_balanced_acc": recalls.mean(),
    }


def baselines(y: np.ndarray, sizes: np.ndarray, member: np.ndarray) -> tuple[float, float]:
    """Return the test accuracy of the members' commonest class, and of a logistic regression on the node count."""
    majority = (y[~member] == np.bincount(y[member]).argmax()).mean()
    if len(set(y[member])) < 2:
        return majority, majority
    x = ((sizes - sizes[member].mean()) / (sizes[member].std() or 1))[:, None]
    # With many classes, scikit-learn warns that the labels may be numbers.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        predicted = LogisticRegression().fit(x[member], y[member]).predict(x[~member])
    return majority, (predicted == y[~member]).mean()


def mirrored(auc: Any) -> Any:
    """Return an AUC, or its mirror image if that is higher. A reliably wrong attack is as good as a right one."""
    return np.maximum(auc, 1 - auc)


def effective_size(weight: np.ndarray) -> float:
    """Return the size of a plain sample that is as precise as this weighted one (Kish's formula)."""
    return weight.sum() ** 2 / (weight**2).sum() if len(weight) else 0.0


def separation(score: np.ndarray, member: np.ndarray, weight: np.ndarray) -> dict[str, float]:
    """Measure how well scores tell members from non-members.

    Args:
        score: The scores of each repeat of an attack, [repeats, graphs].
        member: Whether each graph is a member, bool [graphs].
        weight: How many graphs each one stands for, [graphs].

    Returns:
        `auc`, averaged over the repeats, and `chance_sd`, the standard deviation that random scores would give it.
        Both are NaN if all graphs are on one side, as when a model trained on no graph of a class.
    """
    if member.all() or not member.any():
        return {"auc": np.nan, "chance_sd": np.nan}
    members = effective_size(weight[member])
    non_members = effective_size(weight[~member])
    chance_sd = np.sqrt((members + non_members + 1) / (12 * members * non_members))
    uneven_weight = None if np.ptp(weight) == 0 else weight
    mean_auc = np.mean([auc(repeat, member, uneven_weight) for repeat in score])
    return {"auc": float(mean_auc), "chance_sd": chance_sd}


def attack_accuracy(score: np.ndarray, threshold: np.ndarray, member: np.ndarray, weight: np.ndarray) -> float:
    """Return the balanced accuracy of `score > threshold` [repeats, graphs], averaged over the repeats."""
    if member.all() or not member.any():
        return np.nan
    return float(np.mean([balanced_accuracy(decisions, member, weight) for decisions in score > threshold]))


def _roc_on_grid(score: np.ndarray, member: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the FPR and TPR of the last real point at or under each FPR of the grid, [2, grid]."""
    fpr, tpr, _ = roc_curve(member, score, sample_weight=weight, drop_intermediate=False)
    last = np.searchsorted(fpr, _ROC_GRID + 1e-12) - 1
    return np.stack([fpr[last], tpr[last]])


def pooled(repeats: Sequence[ScoredGraphs], mean_auc: float) -> tuple[dict[str, float], pd.DataFrame]:
    """Work out one attack's ROC curve over the scores of all targets together.

    Args:
        repeats: Those scores, for each repeat of the attack. The curves of the repeats are averaged.
        mean_auc: The attack's AUC. Under 0.5 its mirror image is tried too, and the better of the two counts.

    Returns:
        The values of `TPR_COLUMNS`, which are NaN where there are too few non-members, and the attack's rows of
        `roc.csv`.
    """
    curves = []
    for sign in (1, -1) if mean_auc < 0.5 else (1,):
        by_repeat = [_roc_on_grid(sign * score, member, weight) for score, member, weight in repeats]
        curves.append(np.mean(by_repeat, axis=0))

    def tpr_at(curve: np.ndarray, fpr: float) -> float:
        return curve[1, np.argmax(fpr == _ROC_GRID)]

    _, member, weight = repeats[0]
    non_members = effective_size(weight[~member])
    rates = {}
    for column, fpr in TPR_COLUMNS.items():
        has_enough = non_members * fpr > LEAST_FALSE_POSITIVES - 1e-9
        rates[column] = max(tpr_at(curve, fpr) for curve in curves) if has_enough else np.nan

    best = max(curves, key=lambda curve: tpr_at(curve, 0.01))
    return rates, pd.DataFrame({"fpr": best[0], "tpr": best[1]}).drop_duplicates()


def histogram(score: np.ndarray, member: np.ndarray, weight: np.ndarray) -> dict[str, Any]:
    """Return one attack's row of `histograms.csv`. The first and last bins also take the outliers."""
    score = score.clip(*np.quantile(score, [0.005, 0.995]))
    low = float(score.min())
    high = float(score.max())
    if np.isclose(low, high, rtol=1e-9, atol=0):
        low -= max(0.5, abs(low))
        high += max(0.5, abs(high))

    def counts(side: np.ndarray) -> str:
        in_bins, _ = np.histogram(score[side], BINS, (low, high), weights=weight[side])
        return " ".join(f"{count:.0f}" for count in in_bins)

    return {"low": low, "high": high, "members": counts(member), "non_members": counts(~member)}
