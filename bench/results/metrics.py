"""Rates from labels and scores, and intervals from rates."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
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


def interval(values: np.ndarray | pd.Series) -> tuple[float, float, float]:
    """Return the mean of one figure over the targets, and the ends of its 95% interval.

    It is a t-interval, widened by √2 because models share graphs. NaN values are left out. With fewer than two values
    the ends are NaN.
    """
    values = np.asarray(values, float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return (values[0] if len(values) else np.nan), np.nan, np.nan
    half = stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) * np.sqrt(2 / len(values))
    return values.mean(), values.mean() - half, values.mean() + half


def with_interval(name: str, values: np.ndarray | pd.Series, least: float = 0) -> dict[str, float]:
    """Return `interval(values)` as the columns `name`, `name_lo` and `name_hi`, each held between `least` and 1."""
    mean, low, high = np.clip(interval(values), least, 1)
    return {name: mean, f"{name}_lo": low, f"{name}_hi": high}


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


def _effective_size(weight: np.ndarray) -> float:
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
    members = _effective_size(weight[member])
    non_members = _effective_size(weight[~member])
    chance_sd = np.sqrt((members + non_members + 1) / (12 * members * non_members))
    uneven_weight = None if np.ptp(weight) == 0 else weight
    mean_auc = np.mean([auc(repeat, member, uneven_weight) for repeat in score])
    return {"auc": float(mean_auc), "chance_sd": chance_sd}


def attack_accuracy(score: np.ndarray, threshold: np.ndarray, member: np.ndarray, weight: np.ndarray) -> float:
    """Return the balanced accuracy of `score > threshold` [repeats, graphs], averaged over the repeats."""
    if member.all() or not member.any():
        return np.nan
    return float(np.mean([balanced_accuracy(decisions, member, weight) for decisions in score > threshold]))


def summary(runs: pd.DataFrame) -> dict[str, float]:
    """Sum up one attack's rows of `runs.csv`: its accuracy and AUC with their intervals, and its queries."""
    queries = {"queries_per_graph": runs.queries_per_graph.mean()}
    return with_interval("acc", runs.acc) | with_interval("auc", runs.auc) | queries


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
    non_members = _effective_size(weight[~member])
    rates = {}
    for column, fpr in TPR_COLUMNS.items():
        has_enough = non_members * fpr > LEAST_FALSE_POSITIVES - 1e-9
        rates[column] = max(tpr_at(curve, fpr) for curve in curves) if has_enough else np.nan

    best = max(curves, key=lambda curve: tpr_at(curve, 0.01))
    return rates, pd.DataFrame({"fpr": best[0], "tpr": best[1]}).drop_duplicates()


def tail_parts(targets: Sequence[ScoredGraphs]) -> list[float]:
    """Return each target's part in the pooled TPR at 1% FPR. The interval of that TPR comes from how they vary.

    A target's part is the share of its members found at the common threshold, less a charge for its excess of false
    accusations. That excess raises the threshold for all targets, which costs them members at the slope of the ROC
    curve between 0.5% and 2%.
    """
    all_scores, all_members, all_weights = (np.concatenate(parts) for parts in zip(*targets, strict=True))
    if all_members.all() or not all_members.any():
        return [np.nan] * len(targets)
    fpr, tpr, thresholds = roc_curve(all_members, all_scores, sample_weight=all_weights, drop_intermediate=False)
    below, at, above = np.searchsorted(fpr, np.array([0.005, 0.01, 0.02]) + 1e-12) - 1
    slope = (tpr[above] - tpr[below]) / 0.015

    def share_accused(score: np.ndarray, weight: np.ndarray) -> float:
        return np.average(score >= thresholds[at], weights=weight) if len(score) else np.nan

    parts = []
    for score, member, weight in targets:
        found = share_accused(score[member], weight[member])
        falsely_accused = share_accused(score[~member], weight[~member])
        parts.append(found - slope * (falsely_accused - fpr[at]))
    return parts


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
