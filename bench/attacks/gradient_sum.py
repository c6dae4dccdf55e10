"""Score graphs by how much of a model's weights only their own gradient accounts for.

Training adds the members' gradients to the weights, so trained weights are close to a sum of those gradients (compare
Haim et al., 2022). This module regresses the weights of all layers on the gradients of all graphs in question. It needs
neither the initial weights nor the training recipe.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench.attacks.edits import union_of
from bench.attacks.explaining import ProductRegression, explain
from bench.attacks.matrices import Matrix, evening_scale
from bench.data.dataset import Dataset
from bench.data.label_types import TASK_TYPES, Kind
from bench.models.calling import call_model
from bench.models.gnn import GNN
from bench.training.per_graph import gradients_in_one_pass

SIGNALS = 9
"""The number of signals that `gradient_signals` gives."""
MOST_WEIGHTS = 2**15
"""Of a model with more weights than this, only evenly spaced rows and columns are read."""
_MOST_ROWS = 256
_GRAPHS_A_BATCH = 64


class _View(NamedTuple):
    """One guess at how training turned gradients into steps.

    Attributes:
        power: Each weight's gradients are divided by their usual size to this power. Adam's power is 1.
        whiten_outputs: Whether each layer's outputs are whitened as well as its inputs.
        dampings: The ridge penalties with which the regression is solved.
    """

    power: float
    whiten_outputs: bool
    dampings: tuple[float, ...]


_VIEWS = (_View(1, True, (0.03, 0.6)), _View(0.5, False, (0.15,)))
"""The second evens out less, which suits noisy training."""


class Layer(NamedTuple):
    """One matrix of `weights` [rows, columns], with each graph's `gradients` [graphs, rows, columns] for it."""

    weights: Tensor
    gradients: Tensor


def gradient_signals(model: nn.Module, matrices: Sequence[Matrix], data: Dataset) -> list[np.ndarray]:
    """Regress the weights on the graphs' gradients. The cost grows with the cube of the number of graphs.

    Args:
        model: The model.
        matrices: The weights to read.
        data: The graphs in question.

    Returns:
        `SIGNALS` signals, each [graphs]: the three that `explain` gives, for each view and damping.
    """
    if not matrices:
        return [np.zeros(len(data))] * SIGNALS
    layers = [_evened(layer) for layer in layers_of(model, matrices, data)]
    # Only a gradient's direction is known: its length changed all through the training.
    lengths = torch.stack([layer.gradients.norm(dim=(1, 2)) for layer in layers]).norm(dim=0).clamp(1e-20)
    for layer in layers:
        layer.gradients.div_(lengths[:, None, None])
    usual_sizes = [_root_mean_square(layer.gradients.numpy()) for layer in layers]

    signals = []
    for view in _VIEWS:
        regression = _regression(layers, usual_sizes, view)
        for damping in view.dampings:
            signals += explain(lambda _: regression, len(data), damping, steps=5, least_share=0.01)  # noqa: B023
    return signals


def batches_of(data: Dataset, size: int = _GRAPHS_A_BATCH) -> list[Batch]:
    """Return the graphs in order, in batches of `size`."""
    union = union_of(data, data.graphs)
    return [union.part(start, min(start + size, len(data))).batch() for start in range(0, len(data), size)]


def layers_of(model: nn.Module, matrices: Sequence[Matrix], data: Dataset) -> list[Layer]:
    """Return each matrix with the graphs' gradients for it, thinned to `MOST_WEIGHTS` weights in all."""
    for side in range(_MOST_ROWS, 0, -1):
        if sum(min(len(matrix.rows), side) * min(len(matrix.columns), side) for matrix in matrices) <= MOST_WEIGHTS:
            break
    matrices = [matrix.thinned(side) for matrix in matrices]

    layers = [Layer(each.weights, torch.empty(len(data), len(each.rows), len(each.columns))) for each in matrices]
    start = 0
    for gradients in _gradients(model, [matrix.parameter for matrix in matrices], data):
        stop = start + len(gradients[0])
        for matrix, layer, gradient in zip(matrices, layers, gradients, strict=True):
            layer.gradients[start:stop] = matrix.part_of(gradient)
        start = stop
    return layers


def _gradients(model: nn.Module, parameters: Sequence[Tensor], data: Dataset) -> Iterator[list[Tensor]]:
    """Yield the gradients of `_margin` for a few graphs at a time: [graphs, *shape] for each parameter."""
    labels = torch.tensor(data.label_values)
    if type(model) is GNN and model.is_as_built():
        for batch, y in zip(batches_of(data), labels.split(_GRAPHS_A_BATCH), strict=True):
            by_parameter = gradients_in_one_pass(model, batch, partial(margin_slopes, y, data.kind))
            yield [by_parameter[parameter] for parameter in parameters]
        return
    for batch, y in zip(batches_of(data, 1), labels.split(1), strict=True):
        margin = _margin(call_model(model, batch), y, data.kind)
        gradients = torch.autograd.grad(margin, parameters, materialize_grads=True)
        yield [gradient.to_dense()[None] for gradient in gradients]


def _margin(outputs: Tensor, y: Tensor, kind: Kind) -> Tensor:
    """Return what training raises for each graph, [graphs]. Unlike the loss's, its gradient does not fade.

    For classes it is the log-odds of the true class. For tasks it is the outputs' part in the direction of the labels.
    """
    outputs = outputs.float()
    if kind != "classes":
        residuals = torch.tensor(TASK_TYPES[kind].errors(outputs.detach().double().numpy(), y.numpy()))
        return (outputs * nn.functional.normalize(residuals, eps=1e-300).float()).sum(1)
    if outputs.shape[1] == 1:  # A single logit is that of the second class.
        outputs = nn.functional.pad(outputs, (1, 0))
    other_classes = outputs.scatter(1, y[:, None], -torch.inf)
    return outputs.gather(1, y[:, None])[:, 0] - other_classes.logsumexp(1)


def margin_slopes(y: Tensor, kind: Kind, outputs: Tensor, _batch: Batch) -> Tensor:
    """Return the gradient of each graph's margin with respect to its outputs, [graphs, outputs]."""
    return torch.autograd.grad(_margin(outputs, y, kind).sum(), outputs)[0]


def _evened(layer: Layer) -> Layer:
    """Return the layer in units in which all its rows and columns are equally long. Its gradients change in place."""
    scale = evening_scale(layer.weights)
    return Layer((layer.weights / scale).float(), layer.gradients.mul_(scale.float()))


def _root_mean_square(gradients: np.ndarray) -> np.ndarray:
    """Return the usual size [rows, columns] of each weight's gradients [graphs, rows, columns]."""
    return np.sqrt(np.einsum("gij,gij->ij", gradients, gradients) / len(gradients))


def _regression(layers: Sequence[Layer], usual_sizes: Sequence[np.ndarray], view: _View) -> ProductRegression:
    """Return the regression of the weights on the steps that the graphs' gradients would cause in this view.

    Args:
        layers: The weights and the gradients.
        usual_sizes: For each layer, the root mean square of each weight's gradients, [rows, columns].
        view: How gradients are turned into steps.
    """
    graphs = len(layers[0].gradients)
    mean_size = max(float(np.concatenate([size.ravel() for size in usual_sizes]).mean()), 1e-20)
    of_rows = np.zeros((graphs, graphs), np.float32)
    with_vector = np.zeros(graphs, np.float32)
    # Fresh memory costs as much as the arithmetic here, so all layers work in the same two arrays.
    workspace = np.empty((2, graphs * max(size.size for size in usual_sizes)), np.float32)
    for layer, size in zip(layers, usual_sizes, strict=True):
        rows, columns = size.shape
        steps, spare = workspace[:, : graphs * size.size]

        # A weight that the graphs hardly move is still as it was drawn, so it counts for less.
        importance = size / (size + 0.3 * mean_size)
        step_sizes = importance / (size / mean_size + 1e-3) ** view.power
        unwhitened = np.multiply(layer.gradients.numpy(), step_sizes, out=spare.reshape(graphs, rows, columns))
        weights = layer.weights.numpy() * importance

        # Whitening the inputs also transposes each graph's step, so that the outputs can be treated in the same way.
        input_whitener = half_whitener(unwhitened.reshape(-1, columns))
        np.matmul(input_whitener, unwhitened.swapaxes(1, 2), out=steps.reshape(graphs, columns, rows))
        weights = input_whitener @ weights.T
        if view.whiten_outputs:
            output_whitener = half_whitener(steps.reshape(-1, rows))
            steps = np.matmul(steps.reshape(-1, rows), output_whitener, out=spare.reshape(-1, rows))
            weights = weights @ output_whitener

        steps = steps.reshape(graphs, -1)
        of_rows += steps @ steps.T  # NumPy works out only half of this symmetric product, and torch all of it.
        with_vector += steps @ weights.ravel()
    return ProductRegression(of_rows, with_vector)


def half_whitener(rows: np.ndarray) -> np.ndarray:
    """Return the symmetric map [columns, columns] that takes `rows` half of the way to equal variance everywhere.

    It goes no further because the rarest directions hold little but the initial weights.
    """
    variances, axes = np.linalg.eigh((rows.T @ rows).astype(float))
    relative_variances = variances.clip(0) / max(variances.mean(), 1e-300)
    return (axes * (relative_variances + 0.1) ** -0.25 @ axes.T).astype(np.float32)
