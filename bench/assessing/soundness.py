"""The signs that an assessment's input is unsound, so that a low leakage would show no safety."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import log_expit
from scipy.stats import rankdata
from sklearn.metrics import r2_score

from bench.assessing.blind_forest import blind_scores
from bench.assessing.observers import ModelObserver
from bench.assessing.population import Population
from bench.data.label_types import CLASSES, YES_NO
from bench.data.tasks import Tasks
from bench.results import metrics

CLEAR = 3
"""In standard errors."""
LEAST_SHIFT = 0.55
MOST_TIES = 0.1
"""Of a class's pairs of a member and a non-member. So many ties could hide 0.05 of AUC."""


def is_misfit(population: Population, target: ModelObserver) -> bool:
    """Return whether the members' predictions fit their labels so badly that they seem to belong to other rows."""
    tasks = population.data.tasks
    fitted = target.answered & population.member[:, None]
    if not fitted.any():
        return True
    if tasks is None:
        log_probs = target.log_probs[fitted[:, 0]]
        y = population.data.y[fitted[:, 0]]
        return _classes_misfit(log_probs, y) or _columns_swapped(log_probs, np.eye(log_probs.shape[1])[y])
    outputs = np.where(fitted, target.log_probs, np.nan)
    return _tasks_misfit(outputs, tasks) or _columns_swapped(outputs, tasks.values)


def is_rounded(population: Population, target: ModelObserver) -> bool:
    """Return whether the predictions, in any class or task, have so few digits that ties could hide a leak."""
    tasks = population.data.tasks
    if tasks is None:
        answered = target.answered[:, 0]
        return _ties_often(target.log_probs[answered], population.data.y[answered], population.member[answered])
    for task, answered in enumerate(target.answered.T):
        labels = tasks.given[answered, task]
        member = population.member[answered]
        if tasks.label_type is YES_NO:
            log_probs = log_expit(target.log_probs[answered, task, None] * [-1, 1])
            rounded = _ties_often(log_probs, labels.astype(int), member)
        else:
            assert target.predictions is not None
            rounded = _is_coarse(target.predictions[answered, task], target.conversions[task].undo(labels), member)
        if rounded:
            return True
    return False


def blind_baseline(population: Population) -> tuple[float, bool]:
    """Return the AUC of telling members from non-members with no model, and whether it shows a shifted split."""
    if not population.features.size:
        return np.nan, False
    positions, weight = population.weighed(population.everyone)
    found = metrics.separation(blind_scores(population)[None, positions], population.member[positions], weight)
    # Scores that learn from each other have twice the variance of random scores.
    return found["auc"], found["auc"] > max(LEAST_SHIFT, 0.5 + CLEAR * np.sqrt(2) * found["chance_sd"])


def _classes_misfit(log_probs: np.ndarray, y: np.ndarray) -> bool:
    """Return whether the ROC-AUC is within luck of 0.5. Each class's varies as the AUC of random scores does."""
    chance = [metrics.separation(y[None], y == label, np.ones(len(y)))["chance_sd"] for label in np.unique(y)]
    standard_error = np.mean(chance) / np.sqrt(max(len(chance) - 1, 1))
    return not CLASSES.utility(log_probs, y, "roc_auc") > 0.5 + CLEAR * standard_error


def _tasks_misfit(outputs: np.ndarray, tasks: Tasks) -> bool:
    """Return whether the tasks together are fitted no better than by luck, or any one no better than by a constant.

    `outputs` is [graphs, tasks], with NaN in the cells that do not count.
    """
    leads = []  # In standard errors.
    for output, labels in zip(outputs.T, tasks.values.T, strict=True):
        known = ~np.isnan(output)
        if len(np.unique(labels[known])) < 2:
            continue
        if tasks.label_type is YES_NO:
            found = metrics.separation(output[None, known], labels[known] == 1, np.ones(known.sum()))
            leads.append((found["auc"] - 0.5) / found["chance_sd"])
        else:
            leads.append(np.sqrt(known.sum() * max(r2_score(labels[known], output[known]), 0)))
    return not (sum(leads) > CLEAR * np.sqrt(len(leads)) and min(leads) > 0)


def _columns_swapped(outputs: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether the columns of outputs would clearly fit the columns of labels better in another order.

    Tasks are often correlated, so a column fits the wrong task a little, and more so once it is rescaled. Both arrays
    are [graphs, classes or tasks], and `outputs` is NaN in the cells that do not count.
    """
    counted = (~np.isnan(outputs)).astype(float)

    def centred_ranks(values: np.ndarray) -> np.ndarray:
        ranks = rankdata(np.where(counted, values, np.nan), axis=0, nan_policy="omit")
        return np.nan_to_num(ranks - (counted.sum(axis=0) + 1) / 2)

    label_ranks = centred_ranks(labels)
    output_ranks = centred_ranks(outputs)
    # These are [labels, outputs], each over the graphs that count in both columns.
    spreads = np.sqrt(((label_ranks**2).T @ counted) * (counted.T @ output_ranks**2))
    fits = np.arctanh(0.999 * np.abs(label_ranks.T @ output_ranks) / (spreads + 1e-12))  # Fisher's transformation
    gains = (fits - fits.diagonal()[:, None]) * np.sqrt((counted.T @ counted - 3).clip(0) / 2)  # in standard errors

    # Every label that changes its column must clearly gain by it.
    allowed = np.eye(len(gains), dtype=bool) | (gains > CLEAR)
    _, best_order = linear_sum_assignment(np.where(allowed, gains, -np.inf), maximize=True)
    return bool((best_order != np.arange(len(gains))).any())


def _ties_often(log_probs: np.ndarray, y: np.ndarray, member: np.ndarray) -> bool:
    """Return whether members and non-members of some class often have the same answer of four decimals or fewer.

    Two sure answers with logits of their own round to the same probability, but do not tie.
    """
    probabilities = np.exp(log_probs)
    level = np.unique(log_probs, axis=0, return_inverse=True)[1]
    is_short = (np.abs(probabilities - probabilities.round(4)) < 1e-7).all(axis=1)

    def shares_by_level(side: np.ndarray) -> np.ndarray:
        return np.bincount(level[side], is_short[side], len(y)) / side.sum()

    for label in np.intersect1d(y[member], y[~member]):
        in_class = y == label
        if shares_by_level(in_class & member) @ shares_by_level(in_class & ~member) > MOST_TIES:
            return True
    return False


def _is_coarse(predictions: np.ndarray, labels: np.ndarray, member: np.ndarray) -> bool:
    """Return whether numbers are rounded to a decimal that is worth half of a non-member's median error or more."""
    if member.all():
        return False
    usual_error = np.median(np.abs(labels - predictions)[~member])
    if usual_error == 0:  # Most non-members are predicted exactly, as with a few whole numbers.
        usual_error = np.mean(np.abs(labels - predictions)[~member])
    steps = predictions / 10 ** np.ceil(np.log10(usual_error / 2 + 1e-300))
    return bool(np.allclose(steps, steps.round(), rtol=0, atol=1e-6))
