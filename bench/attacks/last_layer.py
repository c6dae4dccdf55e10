"""Score graphs by a last layer that is near the optimum of a penalised loss, or that copies one which is.

A graph's *embedding* is what reaches the last layer, and its *residuals* are its labels minus the layer's predictions.
At the optimum, the layer's weights are a sum over the members of their residuals times their centred embeddings.

`exact_fit` solves for that sum on the assumption that each member counts exactly once. The regressions here assume
less. They let each graph count by any positive amount, so they still work if the members were weighted, if the layer's
inputs were rescaled afterwards, or if the layer only imitates the one that was fitted.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bench.attacks.exact_fit import linearised_fit
from bench.attacks.explaining import ProductRegression, Regression, RowRegression, explain
from bench.data.label_types import YES_NO
from bench.data.tasks import Tasks
from bench.models.embedding import LastLayer

SIGNALS = 14
"""The number of signals that `last_layer_signals` gives."""
OWN_FIT_SIGNALS = 8
"""The number of signals that `own_fit_signals` gives."""

_SHORT = 0.3
"""Rows with fewer entries than this share of the graphs count as short, and are solved by `RowRegression`."""

Fit = tuple[np.ndarray, np.ndarray]
"""The residuals [graphs, outputs] under some loss, and the weights [outputs, width] that they would add up to."""


def last_layer_signals(
    embeddings: np.ndarray, teacher_embeddings: np.ndarray, cross_entropy: Fit, least_squares: Fit
) -> list[np.ndarray]:
    """Look for the members' sum in each way that this module knows.

    Args:
        embeddings: The graphs' embeddings, [graphs, width].
        teacher_embeddings: Their `normalised` embeddings in several models that might have taught this one, side by
            side, [graphs, teachers * width].
        cross_entropy: The residuals and weights if the layer was fitted by the usual loss of its labels.
        least_squares: The same if it was fitted by least squares.

    Returns:
        `SIGNALS` signals, each [graphs].
    """
    own_signals = own_fit_signals(embeddings, cross_entropy, least_squares)
    return own_signals + teacher_fit(embeddings, teacher_embeddings, *least_squares)


def own_fit_signals(embeddings: np.ndarray, cross_entropy: Fit, least_squares: Fit) -> list[np.ndarray]:
    """Return the first `OWN_FIT_SIGNALS` of `last_layer_signals`, which are those that need no teacher."""
    signals = []
    for look_for_sum in (rescaled_fit, last_layer_fit):
        for residuals, weights in (cross_entropy, least_squares):
            signals += look_for_sum(embeddings, residuals, weights)
    return signals


def fits_of_classes(layer: LastLayer, y: np.ndarray, shares: np.ndarray) -> tuple[Fit, Fit]:
    """Return the residuals and weights of a layer whose outputs are the logits of classes.

    Args:
        layer: The last layer.
        y: Each graph's class, [graphs].
        shares: Each class's share of the graphs, [classes].

    Returns:
        Those of a fit by cross-entropy, and those of a fit by least squares.
    """
    one_hot = np.eye(len(shares))[y]
    cross_entropy = (one_hot - softmax(layer.outputs, axis=1), layer.weights - layer.weights.mean(0))
    predictions, weights = linearised_fit(layer, shares)
    return cross_entropy, (one_hot - predictions, weights)


def fits_of_tasks(layer: LastLayer, tasks: Tasks) -> tuple[Fit, Fit]:
    """Return the residuals and weights of a layer with one output for each task. A gap has the residual 0.

    Args:
        layer: The last layer.
        tasks: The graphs' labels.

    Returns:
        Those of a fit by the tasks' own loss, and those of a fit by least squares.
    """
    values = np.ma.masked_invalid(tasks.values)
    # Near a task's share of yes, a probability changes with the log-odds at the rate share * (1 - share).
    slopes = values.var(0).filled(0) if tasks.label_type is YES_NO else np.ones(len(layer.weights))
    centred_residuals = (values - slopes * layer.outputs).anom(0).filled(0)
    return (tasks.errors(layer.outputs), layer.weights), (centred_residuals, slopes[:, None] * layer.weights)


def last_layer_fit(embeddings: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Look for the members' sum in the weights as they are.

    The sum is exact, so the embeddings are whitened fully: even their faintest directions tell.

    Args:
        embeddings: [graphs, width].
        residuals: [graphs, outputs].
        weights: [outputs, width].

    Returns:
        Two signals, each [graphs]: the z-scores and the log of the shares that `explain` gives.
    """
    whitener = _whitener(embeddings)
    members_sum = _MembersSum(embeddings @ whitener, residuals, weights @ whitener)
    return _explain_closely(members_sum.regression, len(embeddings))


def rescaled_fit(embeddings: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Look for the members' sum in a layer whose inputs may have been rescaled since it was fitted.

    Multiplying a hidden unit by a number and dividing its weights by the same changes no answer, but spoils the sum.
    Only the direction of each column of the weights is then known. So the regression may also change the columns'
    lengths, as long as their mean stays 1.

    It takes and returns what `last_layer_fit` does.
    """
    spreads = embeddings.std(0)
    lengths = np.linalg.norm(weights, axis=0)
    live = (spreads > 1e-4 * np.abs(embeddings).max(0)) & (lengths > 0)
    if not live.any():
        return [np.zeros(len(embeddings))] * 2
    embeddings = embeddings[:, live] / spreads[live]
    weights = weights[:, live] / lengths[live]
    whitener = _whitener(embeddings)
    members_sum = _MembersSum(embeddings @ whitener, residuals, weights @ whitener)
    weights = members_sum.output_axes @ weights

    # Each column of the weights adds one part to the vector that is explained. These are the parts' inner products.
    column_products = weights.T @ weights * (whitener @ whitener.T)
    identity = np.eye(len(column_products))
    keep_mean = identity - 1 / len(identity)
    # Without a small penalty on them, the free lengths would account for everything if there is one output.
    penalty = (1e-4 * np.median(column_products.diagonal()) + 1e-30) * identity
    # From a vector's inner products with the parts to the changes of length that explain it best.
    best_changes = keep_mean @ np.linalg.solve(keep_mean @ column_products @ keep_mean + penalty, keep_mean)

    if members_sum.has_short_rows:
        parts = (weights[:, None] * whitener.T).reshape(-1, len(identity))
        sizes, axes = np.linalg.eigh(np.eye(len(parts)) - parts @ best_changes @ parts.T)
        to_remainder = axes * np.sqrt(sizes.clip(0))

        def remaining_rows(likely_member: np.ndarray) -> RowRegression:
            """Return the rows and the vector, less what other lengths of the columns can account for."""
            rows, vector = members_sum.rows(likely_member)
            return RowRegression(rows @ to_remainder, vector @ to_remainder)

        return _explain_closely(remaining_rows, len(embeddings))

    def remaining_products(likely_member: np.ndarray) -> ProductRegression:
        """Return the same as inner products."""
        of_rows, with_vector = members_sum.products(likely_member)
        with_parts = members_sum.centred(likely_member) @ whitener.T * (members_sum.residuals @ weights)
        of_rows -= with_parts @ best_changes @ with_parts.T
        return ProductRegression(of_rows, with_vector - with_parts @ best_changes @ column_products.sum(1))

    return _explain_closely(remaining_products, len(embeddings))


def teacher_fit(
    embeddings: np.ndarray, teacher_embeddings: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """Look for the members' sum in a teacher whose outputs the layer was trained to copy.

    The teacher's own embeddings are unknown, so those of many likely teachers stand in for them. Each direction of the
    layer's outputs is weighed by how much a random teacher would vary along it.

    Args:
        embeddings: The released model's embeddings, [graphs, width].
        teacher_embeddings: Those of the likely teachers side by side, [graphs, teachers * width].
        residuals: [graphs, outputs].
        weights: The released layer's weights, [outputs, width].

    Returns:
        Six signals, each [graphs]: the three that `explain` gives, at each of two dampings.
    """
    embeddings = embeddings - embeddings.mean(0)
    basis, sizes, _ = np.linalg.svd(embeddings, full_matrices=False)
    expressible = basis[:, sizes >= 1e-5 * sizes[0]]  # The patterns over the graphs that the layer can copy.
    overlap = teacher_embeddings.T @ expressible
    variances, axes = np.linalg.eigh(overlap.T @ overlap)
    whitener = axes / np.sqrt(variances + 1e-6 * variances.max() + 1e-30)
    copied_outputs = weights @ embeddings.T @ expressible @ whitener
    members_sum = _MembersSum(teacher_embeddings @ overlap @ whitener, residuals, copied_outputs)
    signals = []
    for damping in (0.02, 0.2):
        signals += explain(members_sum.regression, len(embeddings), damping, steps=5, least_share=0.01)
    return signals


class _MembersSum:
    """The regression of a layer's weights on each graph's residuals times its centred embedding.

    The centre is the members' mean embedding. It is unknown, so each method takes `likely_member`, [graphs], and weighs
    the graphs by it.

    Args:
        embeddings: [graphs, width].
        residuals: [graphs, outputs].
        weights: [outputs, width].
    """

    def __init__(self, embeddings: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> None:
        residuals = residuals / (np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-15)
        # The residuals of classes add up to 0, so they need one axis fewer than there are outputs.
        _, sizes, axes = np.linalg.svd(residuals, full_matrices=False)
        self.output_axes = axes[sizes >= 1e-4 * sizes[0]]
        self.embeddings = embeddings
        self.residuals = residuals @ self.output_axes.T
        self.weights = self.output_axes @ weights
        self.has_short_rows = len(self.output_axes) == 1 or self.weights.size < _SHORT * len(embeddings)

    @cached_property
    def _residual_products(self) -> np.ndarray:
        return self.residuals @ self.residuals.T

    def centred(self, likely_member: np.ndarray) -> np.ndarray:
        """Return the embeddings minus the likely members' mean, [graphs, width]."""
        return self.embeddings - likely_member @ self.embeddings / likely_member.sum()

    def rows(self, likely_member: np.ndarray) -> RowRegression:
        """Return the regression as rows."""
        rows = self.residuals[:, :, None] * self.centred(likely_member)[:, None]
        return RowRegression(rows.reshape(len(rows), -1), self.weights.ravel())

    def products(self, likely_member: np.ndarray) -> ProductRegression:
        """Return the regression as inner products."""
        centred = self.centred(likely_member)
        of_rows = centred @ centred.T.copy()
        of_rows *= self._residual_products
        return ProductRegression(of_rows, (centred @ self.weights.T * self.residuals).sum(1))

    def regression(self, likely_member: np.ndarray) -> Regression:
        """Return the regression in the form that is cheaper to solve."""
        return self.rows(likely_member) if self.has_short_rows else self.products(likely_member)


def _explain_closely(regression_for: Callable[[np.ndarray], Regression], graphs: int) -> list[np.ndarray]:
    """Run `explain` with the little damping that suits a sum without noise."""
    return explain(regression_for, graphs, damping=0.005, steps=8, least_share=0.001, score_first_step=False)


def _whitener(embeddings: np.ndarray) -> np.ndarray:
    """Return the map [width, directions] that gives the embeddings equal variance in each direction that has any."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(embeddings.T, bias=True)))
    kept = variances > 1e-9 * variances.max()
    return axes[:, kept] / np.sqrt(variances[kept])


def normalised(embeddings: np.ndarray) -> np.ndarray:
    """Return the embeddings centred, and scaled to a total variance of 1."""
    return (embeddings - embeddings.mean(0)) / (np.sqrt(embeddings.var(0).sum()) + 1e-30)
