"""Margins: how sure a model is of a graph's true label, as log-odds.

A cross-entropy rounds to 0 for a confident answer, which ties the very graphs that matter. A margin does not.
"""

import numpy as np

from bench.attacks.edits import Edit
from bench.attacks.oracle import Oracle
from bench.odds import log_odds, log_sum


def finite_log_probs(oracle: Oracle, edit: Edit | None = None) -> np.ndarray:
    """Return the oracle's log-probabilities, made `finite`."""
    return finite(oracle.log_probs(edit))


def finite(log_probs: np.ndarray) -> np.ndarray:
    """Raise -inf to just below the smallest finite log-probability. That keeps their order, and makes no outlier."""
    smallest = log_probs[np.isfinite(log_probs)].min()
    return np.maximum(log_probs, smallest - 1)


def centred(log_probs: np.ndarray) -> np.ndarray:
    """Return each graph's `finite` log-probabilities less their mean, [graphs, classes]. They are then like logits."""
    log_probs = finite(log_probs)
    return log_probs - log_probs.mean(1, keepdims=True)


def class_margins(oracle: Oracle) -> np.ndarray:
    """Return the log-odds of every class for the unchanged graphs, [graphs, classes]."""
    return log_odds(finite_log_probs(oracle))


def true_margin(oracle: Oracle, edit: Edit | None = None) -> np.ndarray:
    """Return the log-odds of each graph's true class.

    For tasks it is minus the log of the graph's mean loss, which is about the same thing for a confident answer.

    Args:
        oracle: The model and the graphs.
        edit: Ask about these edited copies instead of the graphs themselves.

    Returns:
        An array [graphs], or with an edit [graphs, copies].
    """
    if oracle.tasks:
        outputs = np.moveaxis(oracle.log_probs(edit), 0, -2)  # [graphs, tasks] or [copies, graphs, tasks]
        return margin_from_fit(oracle.tasks.fit(outputs)).T
    log_probs = finite_log_probs(oracle, edit).T  # [classes, graphs] or [classes, copies, graphs]
    is_true_class = np.arange(oracle.classes)[:, None] == oracle.y
    if edit is not None:
        is_true_class = is_true_class[:, None]
    log_true = (log_probs * is_true_class).sum(0)
    log_rest = log_sum(np.where(is_true_class, -np.inf, log_probs), axis=0)
    return (log_true - log_rest).T


def margin_from_fit(fit: np.ndarray) -> np.ndarray:
    """Return the margin that belongs to `Tasks.fit`, which is minus the mean loss. It is finite for a loss of 0."""
    return -np.log(1e-30 - fit)


def task_margins(oracle: Oracle) -> np.ndarray:
    """Return a margin for each graph and task, [graphs, tasks]. It is 0 where a graph has no value for the task."""
    assert oracle.tasks
    return oracle.tasks.label_type.task_margins(oracle.log_probs(), oracle.tasks.values)
