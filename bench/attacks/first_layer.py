"""Read the first layer of an `mlp`, which has a column of weights for each feature of a molecule's vector.

Nearly all of the model's weights are there, and each member leaves three kinds of trace in them:

- Its gradient, which is the outer product of its vector and a *slope* for each hidden unit, was added to the weights.
- The columns of its rare features have moved, whereas those of features that no member has are as they were drawn.
- Its vector lies among those that the hidden units respond to. That holds whatever its label was, and so also for a
  student that learnt from changed copies of the members.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import rankdata
from torch import nn

from bench.attacks.explaining import ProductRegression, explain
from bench.attacks.gradient_sum import batches_of, half_whitener, margin_slopes
from bench.attacks.vector_space import VectorSpace, standardised
from bench.data.dataset import Dataset
from bench.models.mlp import MLP
from bench.training.per_graph import mlp_layer_gradients

SIGNALS = 23
"""The number of signals that `first_layer_signals` gives."""

MOLECULES_A_BATCH = 2048
_DAMPINGS = (0.1, 2.0)
_MAIN_DIRECTIONS = 2
_MOST_MOLECULES_OF_A_RARE_FEATURE = 16
"""Of more molecules than this, one is nearly sure to be a member, so a short column says nothing about them."""
_STEP_RULES = ((1.0, 0.1), (0.0, 0.03))
"""Guesses at the power of its usual size by which a feature's gradients were divided, each with a damping that suits
it. Adam's power is 1. Under weight decay the weights settle at a plain sum of the gradients, whose power is 0."""


class FirstLayer(NamedTuple):
    """A first layer, with each hidden unit's weights scaled to length 1, so that rescaling a unit hides nothing.

    Attributes:
        weights: [units, features].
        responses: The weights times each molecule's vector, [molecules, units].
        slopes: The gradient of each molecule's margin with respect to its responses, [molecules, units].
    """

    weights: np.ndarray
    responses: np.ndarray
    slopes: np.ndarray


def has_first_layer(model: nn.Module, data: Dataset) -> bool:
    """Return whether this module can read the model."""
    return data.shows_vectors and type(model) is MLP and model.is_as_built()


def first_layer_signals(model: nn.Module, data: Dataset, space: VectorSpace, block: np.ndarray) -> np.ndarray:
    """Look for each of the three traces.

    Args:
        model: An `mlp`.
        data: The molecules in question.
        space: Their vectors.
        block: The positions of those on whose gradients the weights are regressed. That cost grows with the cube of
            their number, and all other costs only in step with the number of molecules.

    Returns:
        The signals, [molecules, `SIGNALS`].
    """
    layer = read_first_layer(model, data, space)
    of_all = standardised(np.column_stack([*_response_signals(layer, space), *_column_signals(layer, space)]))
    return np.hstack([of_all, _gradient_signals(layer, space, block)])


def read_first_layer(model: nn.Module, data: Dataset, space: VectorSpace) -> FirstLayer:
    """Pass the molecules through an `mlp` and back, and return what its first layer does with them."""
    assert isinstance(model, MLP)
    labels = torch.tensor(data.label_values).split(MOLECULES_A_BATCH)
    slopes = []
    for batch, y in zip(batches_of(data, MOLECULES_A_BATCH), labels, strict=True):
        first = mlp_layer_gradients(model, batch, partial(margin_slopes, y, data.kind))[0]
        slopes.append(first.by_output.nan_to_num(0, 0, 0).numpy())
    weights = first.layer.weight.detach().nan_to_num(0, 0, 0).numpy()

    # Weight decay all but removes some units. They must not be scaled up to count as much as the others.
    all_slopes = np.concatenate(slopes)
    lengths = np.linalg.norm(weights.astype(float), axis=1) + 1e-30
    effects = lengths * np.sqrt(np.square(all_slopes, dtype=float).mean(0))
    shares = effects / (effects + 0.1 * effects.mean() + 1e-300)
    weights = (weights * (shares / lengths)[:, None]).astype(np.float32)
    scaled_slopes = all_slopes * (lengths * shares)
    unit_slopes = scaled_slopes / (np.linalg.norm(scaled_slopes, axis=1, keepdims=True) + 1e-300)
    return FirstLayer(weights, space.vectors @ weights.T, unit_slopes.astype(np.float32))


def _response_signals(layer: FirstLayer, space: VectorSpace) -> list[np.ndarray]:
    """Deconvolve the hidden units' responses, and measure each molecule's part along a few directions."""
    whitener = half_whitener(layer.slopes)
    whitened_slopes = layer.slopes @ whitener @ whitener
    # Training on any vector moves the units along with it, in the direction of their mean response or all alike.
    # The direction in which the labels pull would only add noise to that.
    label_direction = np.linalg.eigh((layer.slopes.T @ layer.slopes).astype(float))[1][:, -1]
    common = np.column_stack([layer.responses.mean(0), np.linalg.norm(layer.weights, axis=1)])
    common = common - np.outer(label_direction, label_direction @ common)

    signals = []
    for damping in _DAMPINGS:
        own_parts = space.deconvolved(layer.responses, damping)
        along_gradient = standardised((own_parts * whitened_slopes).sum(1))
        signals += [np.arcsinh(along_gradient), *(own_parts @ common).T, np.log(np.square(own_parts).sum(1) + 1e-12)]
    return signals


def _column_signals(layer: FirstLayer, space: VectorSpace) -> list[np.ndarray]:
    """Measure how far training has moved the columns of each molecule's features, above all of its rarest ones.

    A column that no member moved is short, and has no part along the few directions that the others share.
    """
    weights = layer.weights.astype(float)
    main_directions = np.linalg.eigh(weights @ weights.T)[1][:, -_MAIN_DIRECTIONS:]
    whole = np.square(weights).sum(0)
    along_main = np.square(main_directions.T @ weights).sum(0)
    across_main = (whole - along_main) * (whole - along_main > 1e-9 * whole)

    presence = space.presence
    rarity = 1 / presence.sum(axis=0).clip(1)
    signals = []
    for sizes in (whole, along_main, across_main):
        ranks = (rankdata(sizes) / len(sizes) - 0.5).astype(np.float32)
        rare_ranks = np.where(rarity >= 1 / _MOST_MOLECULES_OF_A_RARE_FEATURE, ranks, 0.5)
        least_moved = np.minimum.reduceat(rare_ranks[presence.indices], presence.indptr[:-1])
        signals += [presence @ (rarity * ranks), presence @ (rarity**2 * ranks), least_moved]
    return signals


def gradient_regression(layer: FirstLayer, vectors: np.ndarray, block: np.ndarray, power: float) -> ProductRegression:
    """Return the regression of the weights on the gradients of some molecules.

    The inner product of two gradients is that of the vectors times that of the slopes. So no gradient is ever built,
    and every weight is read.

    Args:
        layer: The first layer.
        vectors: The molecules' vectors, [block, features].
        block: Their positions among all molecules in question.
        power: Training is taken to have divided each feature's gradients by their usual size to this power.
    """
    usual_sizes = np.sqrt(np.square(vectors).mean(0))
    scaled = vectors / (usual_sizes + 0.1 * usual_sizes.mean()) ** (power / 2)
    whitener = half_whitener(layer.slopes[block])
    slopes = layer.slopes[block] @ whitener
    with_weights = (slopes * (layer.responses[block] @ whitener)).sum(1)
    return ProductRegression((scaled @ scaled.T) * (slopes @ slopes.T), with_weights)


def _gradient_signals(layer: FirstLayer, space: VectorSpace, block: np.ndarray) -> np.ndarray:
    """Return the three signals of `explain` for each of `_STEP_RULES`, [molecules, 6]. They are 0 outside the block."""
    vectors = space.vectors[block].toarray()
    columns = []
    for power, damping in _STEP_RULES:
        regression = gradient_regression(layer, vectors, block, power)
        columns += explain(lambda _: regression, len(block), damping, steps=3, least_share=0.01)  # noqa: B023
    signals = np.zeros((len(layer.slopes), len(columns)))
    signals[block] = standardised(np.column_stack(columns))
    return signals
