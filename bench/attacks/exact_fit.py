"""Recover the members of a last layer that was fitted exactly, as `linear_probe` fits it.

A graph's *embedding* is what reaches the last layer, and its *residual* is its label minus the layer's prediction. At
the optimum of a loss with a ridge penalty, the gradient is zero. That says two things:

1. The members' residuals times their embeddings add up to a multiple of the layer's weights.
2. If the layer has a bias, the members' residuals add up to zero.

The attacker knows every candidate's embedding and residual, so these are linear equations in who is a member. The
multiple is the strength of the penalty, which the attacker does not know, so one equation is given up to be rid of it.
This module writes the equations down, and `subset_sum` solves them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import softmax

from bench.attacks.subset_sum import find_members
from bench.data.label_types import Kind
from bench.models.embedding import LastLayer

MOST_EQUATIONS = 256
"""Any of the equations are true without the others, and the cost grows with the square of their number."""

Loss = Literal["squares", "linearised", "cross_entropy"]
"""What the layer may have been fitted by. `linearised` is least squares on the classes, read as log-odds."""

LOSSES: dict[Kind, tuple[Loss, ...]] = {
    "numbers": ("squares",),
    "yes_no": ("linearised", "cross_entropy"),
    "classes": ("linearised", "cross_entropy"),
}


def exact_fit(layer: LastLayer, labels: np.ndarray, kind: Kind) -> np.ndarray:
    """Solve for the members among the candidates, under each loss by which the layer may have been fitted.

    Args:
        layer: The last layer with all candidates' embeddings. Unless the labels are classes, it has one output.
        labels: Each candidate's class, or its value for the one task, [graphs].
        kind: The kind of the labels.

    Returns:
        Each candidate's log-odds of membership under each of the kind's `LOSSES`, [graphs, losses].
    """
    if kind == "yes_no":
        layer = layer.as_two_classes()
    targets = labels[:, None] if kind == "numbers" else np.eye(len(layer.weights))[labels.astype(int)]
    return find_members([_Optimum(layer, targets, loss).equations for loss in LOSSES[kind]], len(labels))


def linearised_fit(layer: LastLayer, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Undo the step by which a least-squares fit to one-hot labels is turned into logits.

    Near a class's share of the labels, log(share + change) is log(share) + change / share. A layer that is fitted by
    least squares therefore gives its changes, divided by the shares, as logits.

    Args:
        layer: The last layer, with an output for each class.
        shares: Each class's share of the members, [classes].

    Returns:
        The fit's predictions [graphs, classes], and its weights [classes, width].
    """
    lift = layer.outputs - np.log(shares)
    predictions = shares * (1 + lift - (lift @ shares)[:, None])
    return predictions, shares[:, None] * (layer.weights - shares @ layer.weights)


@dataclass(frozen=True, eq=False)
class _Optimum:
    """The hypothesis that `layer` minimises `loss` on some of the `labels` [graphs, outputs], with a ridge penalty."""

    layer: LastLayer
    labels: np.ndarray
    loss: Loss

    @property
    def _outputs(self) -> int:
        """The number of outputs that give equations. The last class's residual follows from the others."""
        return max(self.labels.shape[1] - 1, 1)

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, np.ndarray]:
        """The embeddings in orthonormal coordinates [graphs, directions], and the map to them [width, directions]."""
        embeddings = self.layer.embeddings
        width = embeddings.shape[1]
        # A fit by cross-entropy is often made by gradient descent, whose weight decay acts on the bias too. Then the
        # residuals do not add up to zero.
        if self.layer.has_bias and self.loss != "cross_entropy":
            embeddings = np.column_stack([embeddings, np.ones(len(embeddings))])
        lengths = np.linalg.norm(embeddings, axis=0)
        scale = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        coordinates, sizes, directions = np.linalg.svd(embeddings * scale, full_matrices=False)
        # Dead and duplicate columns leave directions that hold nothing but rounding errors.
        kept = min((sizes > 30 * self.layer.rounding).sum(), MOST_EQUATIONS // self._outputs)
        to_coordinates = scale[:, None] * directions[:kept].T / sizes[:kept]
        return coordinates[:, :kept], to_coordinates[:width]

    def _residuals_and_weights(self, membership: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals [graphs, outputs], and the weights [outputs, width] that the penalty acted on."""
        layer = self.layer
        if self.loss == "squares":
            return self.labels - layer.outputs, layer.weights
        if self.loss == "cross_entropy":
            return self.labels - softmax(layer.outputs, axis=1), layer.weights - layer.weights.mean(0)
        # The classes' shares among the members are unknown, so they come from the solver's current guess. Adding 1 to
        # each count keeps a share above zero. The fit itself is centred on the plain shares.
        counts = membership @ self.labels
        shares = (counts + 1) / (counts + 1).sum()
        predictions, weights = linearised_fit(layer, shares)
        return self.labels - predictions - (counts / counts.sum() - shares), weights

    def equations(self, membership: np.ndarray) -> np.ndarray:
        """Return rows [graphs, equations] that add up to zero over the members, given a guess at them [graphs]."""
        coordinates, to_coordinates = self._whitened
        residuals, weights = self._residuals_and_weights(membership)
        rows = (residuals[:, : self._outputs, None] * coordinates[:, None]).reshape(len(residuals), -1)
        total = (weights[: self._outputs] @ to_coordinates).ravel()

        # The rows add up to an unknown multiple of `total`, so what is left of them across it adds up to zero.
        total /= np.linalg.norm(total) + 1e-300
        rows -= np.outer(rows @ total, total)
        variances, axes = np.linalg.eigh(rows.T @ rows)
        kept = variances > 1e-12 * variances.max(initial=0)
        return rows @ (axes[:, kept] / np.sqrt(variances[kept]))
