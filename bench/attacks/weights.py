"""Read from a model's weights how likely each graph is to be a member.

The signals need no other model, and nobody's membership. They come from three attacks:

- `gradient_sum` explains the weights of all layers by the graphs' gradients. It suits ordinary training.
- `exact_fit` solves for the members of a last layer that was fitted exactly.
- `last_layer` scores the graphs by a last layer that is only close to such a fit.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import logsumexp
from torch import nn

from bench.attacks import gradient_sum, last_layer
from bench.attacks.exact_fit import LOSSES, exact_fit
from bench.attacks.gradient_sum import batches_of, gradient_signals
from bench.attacks.matrices import readable_parameters, redrawn, used_matrices
from bench.data.dataset import Dataset
from bench.data.tasks import Tasks
from bench.models.embedding import LastLayer, embeddings_at, read_last_layer
from bench.models.fused import without_subnormals

BLOCK = 2048
"""The most graphs in one regression whose cost grows with their cube. A larger population is cut into blocks."""
MOST_CLASSES_SOLVED = 4
"""With more classes the regressions have so many equations that solving for the members exactly adds only cost."""
_TEACHERS = 16


def weight_signals(models: Sequence[nn.Module], data: Dataset, task: int | None = None) -> np.ndarray:
    """Return the signals of membership that the weights hold.

    Args:
        models: The released models. Their parameters are made to require gradients, so pass copies.
        data: All graphs in question. The weights are explained best if no member is missing.
        task: Read the weights of this task's output alone. To read several tasks, call `read_weights` once.

    Returns:
        The signals [graphs, signals]. Higher means more likely a member, and the first column sums the others up. With
        a `task` that column is a log-odds, and the rows of the graphs without a value for the task are 0.

    Raises:
        ValueError: No gradient leads from a model's outputs to a matrix of weights.
    """
    if task is None:
        return read_weights(models, data)["joint"]
    assert data.tasks is not None, "classes have no tasks"
    batches = batches_of(data)
    layers = [read_last_layer(_with_gradients(model), batches, classes=False) for model in models]
    return _soft_maximum([_task_signals(layer, data.tasks, task) for layer in layers])


@without_subnormals()
@torch.enable_grad()
def read_weights(models: Sequence[nn.Module], data: Dataset) -> np.ndarray:
    """Return what `weight_signals` does, for all outputs together and for each task, from one reading of each model.

    Returns:
        A record for each graph, [graphs]. Its field `joint` is [signals], and its field `by_task` is [tasks, signals].
    """
    readings = [_read_model(_with_gradients(model), data) for model in models]
    joint, by_task = (_soft_maximum(signals) for signals in zip(*readings, strict=True))
    records = np.zeros(len(data), [("joint", float, joint.shape[1:]), ("by_task", float, by_task.shape[1:])])
    records["joint"] = joint
    records["by_task"] = by_task
    return records


def _with_gradients(model: nn.Module) -> nn.Module:
    """Make all weights of the model require gradients. It may have been frozen after its training."""
    for parameter in readable_parameters(model):
        parameter.requires_grad_()
    return model


def _soft_maximum(signals: Sequence[np.ndarray]) -> np.ndarray:
    """Combine several models' signals. Only one of them may have trained on a graph, so the highest counts most."""
    return logsumexp(signals, axis=0) - np.log(len(signals))


def _read_model(model: nn.Module, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return one model's joint signals [graphs, signals], and those for each task [graphs, tasks, signals]."""
    layer = read_last_layer(model, batches_of(data), classes=data.tasks is None)

    # The members' sum is exact only over all of them, so these are never read in blocks.
    if data.tasks:
        each_task = [_task_signals(layer, data.tasks, task) for task in range(data.classes)]
        by_task = np.stack(each_task, axis=1)
        exact = by_task[:, :, 1 : 1 + len(LOSSES[data.kind])].sum(1)
    else:
        by_task = np.zeros((len(data), 0, 0))
        exact = np.zeros((len(data), len(LOSSES["classes"])))
        if layer is not None and data.classes <= MOST_CLASSES_SOLVED:
            exact = exact_fit(layer, data.y, "classes")

    blocks = np.array_split(np.arange(len(data)), math.ceil(len(data) / BLOCK))
    regressions = np.vstack([_block_signals(model, layer, data, block) for block in blocks])
    summary = regressions[:, : gradient_sum.SIGNALS].mean(1) + exact.mean(1)
    return np.column_stack([summary, exact, regressions]), by_task


def _task_signals(layer: LastLayer | None, tasks: Tasks, task: int) -> np.ndarray:
    """Return the signals [graphs, signals] of one task's output.

    The columns are the mean log-odds by `exact_fit`, its log-odds under each loss, and the two of `last_layer_fit`.
    """
    signals = np.zeros((len(tasks.given), 1 + len(LOSSES[tasks.kind]) + 2))
    measured = np.flatnonzero(tasks.measured[:, task])
    if layer is None or len(measured) < 2:
        return signals
    layer = layer.take(measured).of_output(task)
    labels = tasks.take(measured).column(task)
    exact = exact_fit(layer, labels.values[:, 0], tasks.kind)
    _, least_squares = last_layer.fits_of_tasks(layer, labels)
    approximate = last_layer.last_layer_fit(layer.embeddings, *least_squares)
    signals[measured] = np.column_stack([exact.mean(1), exact, *approximate])
    return signals


def _block_signals(model: nn.Module, layer: LastLayer | None, data: Dataset, positions: np.ndarray) -> np.ndarray:
    """Return the regressions' signals [positions, signals] for one block of the graphs."""
    block = data.take(positions)
    batches = batches_of(block)
    matrices = used_matrices(model, batches)
    signals = gradient_signals(model, matrices, block)
    if layer is None:
        return np.column_stack([*signals, np.zeros((len(block), last_layer.SIGNALS))])

    layer = layer.take(positions)
    if block.tasks:
        fits = last_layer.fits_of_tasks(layer, block.tasks)
    else:
        shares = (np.bincount(data.y, minlength=data.classes) + 1) / (len(data) + data.classes)
        fits = last_layer.fits_of_classes(layer, block.y, shares)

    # A teacher is likely to have been drawn as the released model was.
    generator = torch.Generator().manual_seed(0)
    teachers = []
    for _ in range(_TEACHERS):
        with redrawn(matrices, generator):
            teachers.append(embeddings_at(layer.position, model, batches))
    return np.column_stack([*signals, *last_layer.last_layer_signals(layer.embeddings, teachers, *fits)])
