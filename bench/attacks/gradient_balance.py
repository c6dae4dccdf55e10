"""The gradient balance: a signal against models that hardly memorise any one graph.

Training stops where the members' gradients cancel. So the gradients of all graphs add up to those of the non-members
alone, and a member's gradient tends to point against that sum. The attacker has no weights, so it takes the gradients
of a linear stand-in for the model, whose inputs it derives from the answers of the reference models.
"""

from collections.abc import Sequence

import numpy as np

from bench.attacks.attack import Known
from bench.attacks.calibration import Signal, remember_last
from bench.attacks.margins import finite_log_probs
from bench.attacks.oracle import Oracle, once_per_model

MOST_DIRECTIONS = 20
"""The most inputs that the stand-in has, apart from a constant."""

MOST_GRADIENT_LENGTH = 512
"""A gradient has one number for each input and class. So with many classes the stand-in has fewer inputs."""

FITTED_SPREAD = 0.3
"""Roughly the standard deviation of a regression's predictions of one-hot labels."""


def gradient_balance(known: Sequence[Known]) -> Signal:
    """Make the signal from the reference models. It has a graph's margin, and how far its gradient opposes the rest."""
    features = stand_in_features(np.stack([_standardised_logits(model.oracle) for model in known]))
    return lambda oracle: _balance(oracle, features)


@remember_last
def stand_in_features(logits: np.ndarray) -> np.ndarray:
    """Return the stand-in's inputs: the main directions in which the reference models' logits vary, and a constant.

    Args:
        logits: The reference models' standardised logits, [models, graphs, classes].

    Returns:
        An array [graphs, directions + 1].
    """
    directions, strengths, _ = np.linalg.svd(np.hstack(list(logits)), full_matrices=False)
    rank = int((strengths > 1e-6 * strengths[0]).sum())
    affordable = max(MOST_GRADIENT_LENGTH // logits.shape[2], 1)
    count = min(MOST_DIRECTIONS, affordable, rank)
    graphs = len(directions)
    return np.column_stack([directions[:, :count] * np.sqrt(graphs), np.ones(graphs)])


def against_the_rest(gradients: np.ndarray) -> np.ndarray:
    """Return how far each row of [graphs, length] points against the mean row, in the metric of their covariance."""
    mean = gradients.mean(0)
    centred = gradients - mean
    covariance = centred.T @ centred / len(centred)
    damping = (0.1 * covariance.diagonal().mean() + 1e-12) * np.eye(len(mean))
    return -centred @ np.linalg.solve(covariance + damping, mean)


def _unit_spread(values: np.ndarray) -> np.ndarray:
    return values / (values.std() + 1e-12)


@once_per_model
def _standardised_logits(oracle: Oracle) -> np.ndarray:
    """Return the logits without their offsets and scale, in which models differ whoever their members are."""
    logits = finite_log_probs(oracle)
    logits = logits - logits.mean(1, keepdims=True)
    return _unit_spread((logits - logits.mean(0)).round(9))


@once_per_model
def _balance(oracle: Oracle, features: np.ndarray) -> np.ndarray:
    return _balance_of_logits(_standardised_logits(oracle), oracle.y, features)


@remember_last
def _balance_of_logits(logits: np.ndarray, y: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Work the signal out. Several attacks read it from the same answers, and with many classes it is costly."""
    one_hot = np.eye(logits.shape[1])[y]
    true_logit = (logits * one_hot).sum(1)
    margin = true_logit - np.where(one_hot > 0, -np.inf, logits).max(1)

    errors = one_hot - one_hot.mean(0) - FITTED_SPREAD * logits
    gradients = (features[:, :, None] * errors[:, None]).reshape(len(errors), -1)

    # Training may count all graphs alike, or mostly those near the boundary. The signal has a column for each guess.
    leverage = np.square(features).sum(1)
    distance_from_boundary = _unit_spread(margin / np.sqrt(leverage))
    weightings = [np.ones(len(margin))]
    for narrowness in (1, 2):
        weightings.append(np.exp(-narrowness * distance_from_boundary**2) / leverage)
    balances = [_unit_spread(against_the_rest(weights[:, None] * gradients)) for weights in weightings]
    return np.column_stack([margin, true_logit, *balances]).round(6)
