"""From labels and scores to rates, and from rates to intervals."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from bench.rates import auc, balanced_accuracy

FPR = 0.01
LEAST_NON_MEMBERS = round(5 / FPR)
_ROC_GRID = np.unique(np.concatenate([[0, FPR], np.logspace(-4, -1, 19), np.linspace(0.15, 1, 18)]).round(6))


def interval(values: np.ndarray | pd.Series) -> tuple[float, float, float]:
    """The mean and its 95% t-interval, widened by √2 because models share graphs. NaN values are left out."""
    values = np.asarray(values, float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return values[0] if len(values) else np.nan, np.nan, np.nan
    half = stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) * np.sqrt(2 / len(values))
    return values.mean(), values.mean() - half, values.mean() + half


def with_interval(name: str, values: np.ndarray | pd.Series, least: float = 0) -> dict[str, float]:
    return dict(zip((name, f"{name}_lo", f"{name}_hi"), np.clip(interval(values), least, 1), strict=True))


def utility(labels: np.ndarray, y: np.ndarray, member: np.ndarray, trials: np.ndarray) -> dict[str, float]:
    correct, test = labels == y, trials[~member[trials]]
    recalls = pd.Series(correct[test]).groupby(y[test]).mean()
    return {
        "train_acc": pd.Series(correct[member]).mean(),
        "test_acc": pd.Series(correct[test]).mean(),
        "test_balanced_acc": recalls.mean(),
    }


def baselines(y: np.ndarray, sizes: np.ndarray, member: np.ndarray) -> tuple[float, float]:
    """The test accuracy of the members' majority class, and of logistic regression on the node count."""
    majority = (y[~member] == np.bincount(y[member]).argmax()).mean()
    if len(set(y[member])) < 2:
        return majority, majority
    x = ((sizes - sizes[member].mean()) / (sizes[member].std() or 1))[:, None]
    return majority, (LogisticRegression().fit(x[member], y[member]).predict(x[~member]) == y[~member]).mean()


def attack_quality(score: np.ndarray, threshold: np.ndarray, member: np.ndarray) -> dict[str, float]:
    """Averaged over the repeats of score and threshold: [repeats, graphs]."""
    if member.all() or not member.any():  # a model may have trained on no canary
        return {"acc": np.nan, "auc": np.nan}
    return {
        "acc": float(np.mean([balanced_accuracy(decision, member) for decision in score > threshold])),
        "auc": float(np.mean([auc(row, member) for row in score])),
    }


def summary(runs: pd.DataFrame) -> dict[str, float]:
    """One attack's rows of `runs`, over the targets."""
    return (
        with_interval("acc", runs.acc)
        | with_interval("auc", runs.auc)
        | {"queries_per_graph": runs.queries_per_graph.mean()}
    )


def _rates_at(score: pd.Series, member: pd.Series) -> np.ndarray:
    """For each FPR of the grid, the last real point that does not exceed it: [2, grid]."""
    fpr, tpr, _ = roc_curve(member, score, drop_intermediate=False)
    last = np.searchsorted(fpr, _ROC_GRID + 1e-12) - 1
    return np.stack([fpr[last], tpr[last]])


def pooled(scores: pd.DataFrame, mean_auc: float) -> tuple[float, pd.DataFrame]:
    """The TPR at 1% FPR over all targets' trials, and the thinned curve. Both average over repeats.

    An attack whose AUC is below 0.5 counts as its mirror image too, and gets the better of the two.
    """
    repeats, at = [frame for _, frame in scores.groupby("repeat")], np.flatnonzero(_ROC_GRID == FPR)[0]
    curves = [
        np.mean([_rates_at(sign * frame.score, frame.member) for frame in repeats], axis=0)
        for sign in ((1, -1) if mean_auc < 0.5 else (1,))
    ]
    fpr, tpr = max(curves, key=lambda curve: curve[1, at])
    enough = (~repeats[0].member).sum() >= LEAST_NON_MEMBERS
    return tpr[at] if enough else np.nan, pd.DataFrame({"fpr": fpr, "tpr": tpr}).drop_duplicates()
