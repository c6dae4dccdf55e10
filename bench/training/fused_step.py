"""The default `Step` of a built-in model, taken directly on the fused kernels' table of weights.

Through `Step`, most of a small batch's time goes into checking the model's layers, packing their weights for the
kernels, and autograd. Here the weights stay packed for the whole run. The result is the same but for rounding.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Batch

from bench.data.compiling import compiler
from bench.data.graphs import pointers
from bench.data.label_types import CLASSES, LABEL_TYPES
from bench.models.fused import Pass, without_subnormals
from bench.models.gnn import GNN
from bench.models.kernels.arrays import Input, gathered
from bench.models.mlp import MLP
from bench.models.union import Union
from bench.training.batches import TrainingBatches
from bench.training.recipe import Architecture, Recipe
from bench.training.step import Step


def can_fuse(recipe: Recipe, model: nn.Module) -> bool:
    """Return whether `FusedStep`, or `MlpStep` for an `mlp`, can train this model by this recipe."""
    if recipe.step is not Step or recipe.callbacks or type(recipe.model) is not Architecture:
        return False
    if not isinstance(model, GNN | MLP) or not model.is_as_built():
        return False
    if LABEL_TYPES[recipe.kind] is CLASSES:
        usual_label: tuple[tuple[int, ...], torch.dtype] = ((1,), torch.int64)
    else:
        usual_label = ((1, recipe.classes), torch.float32)
    for graph in recipe.graphs:
        x = graph.x
        y = graph.y
        if y is None or (y.shape, y.dtype) != usual_label:
            return False
        if x.dtype != torch.float32 or x.shape[0] == 0:
            return False
    return True


def loss_gradient_by_autograd(recipe: Recipe, logits: np.ndarray, batch: Batch, epoch: int) -> np.ndarray:
    """Return the gradient of the recipe's loss on a batch with respect to its logits, [graphs, classes]."""
    leaf = torch.from_numpy(logits).requires_grad_()
    losses = recipe.loss(leaf.clone(), batch)  # a copy, because a loss may change its logits in place
    recipe.reduce(losses, epoch).backward()
    return np.asarray(leaf.grad)


class _ArrayAdam:
    """The twin of `torch.optim.Adam` with its default betas and epsilon, which changes one NumPy array in place.

    It spares each step the bookkeeping of torch's optimiser, which is slow beside the kernels.
    """

    def __init__(self, weights: np.ndarray, lr: float, weight_decay: float) -> None:
        self._weights = weights.reshape(-1, copy=False)
        self._lr = lr
        self._weight_decay = weight_decay
        self._steps = 0
        self._mean = np.zeros(weights.size, np.float32)
        self._mean_square = np.zeros(weights.size, np.float32)

    def step(self, gradient: np.ndarray) -> None:
        self._steps += 1
        step_size = self._lr / (1 - 0.9**self._steps)
        bias_of_spread = math.sqrt(1 - 0.999**self._steps)
        settings = np.array([self._weight_decay, step_size, bias_of_spread], np.float32)
        _move_by_adam(self._weights, gradient.ravel(), self._mean, self._mean_square, settings)


@compiler(error_model="numpy")
def _move_by_adam(
    weights: np.ndarray, gradient: np.ndarray, mean: np.ndarray, mean_square: np.ndarray, settings: np.ndarray
) -> None:
    """Update Adam's running means and the weights in place. All arrays are flat, and `_ArrayAdam` gives `settings`."""
    weight_decay, step_size, bias_of_spread = settings
    for i in range(len(weights)):
        slope = gradient[i] + weight_decay * weights[i]
        mean[i] += np.float32(0.1) * (slope - mean[i])
        mean_square[i] += np.float32(0.001) * (slope * slope - mean_square[i])
        spread = np.sqrt(mean_square[i]) / bias_of_spread + np.float32(1e-8)
        weights[i] -= step_size * mean[i] / spread


class FusedStep:
    """Takes the steps of one run. The model has the new weights only after `write_back`.

    Args:
        recipe: A recipe that `can_fuse` accepts.
        model: The model to train.
        batches: The source of augmented batches.
        autograd_loss: Whether autograd differentiates the recipe's loss. Otherwise the recipe must have the plain
            loss and no augmentations, and a formula gives the gradient without any PyG batch being made.
    """

    def __init__(self, recipe: Recipe, model: GNN, batches: TrainingBatches, *, autograd_loss: bool) -> None:
        self._recipe = recipe
        self._model = model
        self._batches = batches
        self._autograd_loss = autograd_loss
        self._packed = model.packed()

        union = Union.of(recipe.graphs)
        self._node_offsets = union.node_ptr
        self._node_counts = np.diff(union.node_ptr)
        graph_of_node = np.repeat(np.arange(union.size), self._node_counts)
        self._all_graphs = self._packed.input(union.x, union.edge_index, graph_of_node, union.edge_attr)
        self._labels = torch.cat([graph.y for graph in recipe.graphs]).numpy()

        # These arrays share their memory with the head's parameters.
        self._head_weight = model.head.weight.detach().numpy()
        self._head_bias = model.head.bias.detach().numpy()
        arrays = (self._packed.weights.table, self._head_weight, self._head_bias)
        self._optimizers = [_ArrayAdam(array, recipe.lr, recipe.weight_decay) for array in arrays]

    def learn(self, positions: Sequence[int], epoch: int) -> None:
        """Take one step of Adam on the graphs at these positions of the recipe."""
        index = np.asarray(positions)
        batch = self._batches.batch_at(positions) if self._autograd_loss else None
        forward = self._forward(index, batch)
        embeddings = forward.embeddings.numpy()  # [graphs, width]
        logits = embeddings @ self._head_weight.T + self._head_bias

        if batch is None:
            logit_gradient = LABEL_TYPES[self._recipe.kind].loss_gradient(logits, self._labels[index]) / len(index)
        else:
            logit_gradient = loss_gradient_by_autograd(self._recipe, logits, batch, epoch)
        gradients = (
            forward.table_gradient(logit_gradient @ self._head_weight)[0],
            logit_gradient.T @ embeddings,
            logit_gradient.sum(0),
        )
        with without_subnormals():
            for optimizer, gradient in zip(self._optimizers, gradients, strict=True):
                optimizer.step(gradient)

    def write_back(self) -> None:
        """Copy the weights from the kernels' table into the model's parameters."""
        trained = self._packed.unpack(self._packed.weights.table[None])
        for parameter, values in zip(self._packed.parameters, trained, strict=True):
            parameter.data.copy_(values[0])

    def _forward(self, index: np.ndarray, batch: Batch | None) -> Pass:
        """Run the message passing on the augmented batch, or else on graphs cut from the arrays of all of them."""
        if batch is not None and self._recipe.augmentations:
            return self._model.fused_pass(batch.x, batch.edge_index, batch.batch, batch.edge_attr, self._packed)
        everything = self._all_graphs
        features, _ = gathered(everything.x, self._node_offsets, index, False)
        adjacency, edge_positions = gathered(everything.adjacency, self._node_offsets, index, True)
        graphs = Input(features, adjacency, everything.edge_attr, everything.origin[edge_positions])
        return Pass(self._packed, graphs, pointers(self._node_counts[index]), self._model.dropout)
