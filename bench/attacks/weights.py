"""Read from a model's weights how likely each graph is to be a member.

The signals need no other model, and nobody's membership. They come from four attacks:

- `gradient_sum` explains the weights of all layers by the graphs' gradients. It suits ordinary training.
- `first_layer` takes its place for an `mlp`, whose first layer also shows which features its members have.
- `exact_fit` solves for the members of a last layer that was fitted exactly.
- `last_layer` scores the graphs by a last layer that is only close to such a fit.
"""

import math
from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
import torch
from scipy.special import logsumexp
from torch import nn

from bench.attacks import first_layer, gradient_sum, last_layer
from bench.attacks.edits import union_of
from bench.attacks.exact_fit import LOSSES, exact_fit
from bench.attacks.gradient_sum import batches_of, gradient_signals
from bench.attacks.matrices import Matrix, readable_parameters, redrawn, used_matrices
from bench.attacks.vector_space import surprises, vector_space
from bench.data.dataset import Dataset
from bench.data.tasks import Tasks
from bench.models.copy_table import CopyTable
from bench.models.embedding import LastLayer, embeddings_at, read_last_layer
from bench.models.fused import without_subnormals
from bench.models.gnn import GNN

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
    models = [_with_gradients(model) for model in models]
    batches = batches_of(data, first_layer.MOLECULES_A_BATCH) if data.shows_vectors else batches_of(data)
    layers = [read_last_layer(model, batches, classes=data.tasks is None) for model in models]
    del batches  # For a large table of vectors they take hundreds of megabytes.
    if all(first_layer.has_first_layer(model, data) for model in models):
        regressions = _mlp_signals(models, layers, data)
        summaries = regressions[:, :, : first_layer.SIGNALS].mean(2)
    else:
        blocks = np.array_split(np.arange(len(data)), math.ceil(len(data) / BLOCK))
        regressions = np.hstack([_block_signals(models, layers, data, block) for block in blocks])
        summaries = regressions[:, :, : gradient_sum.SIGNALS].mean(2)
    readings = [_with_exact_fit(*each, data) for each in zip(summaries, regressions, layers, strict=True)]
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


def _with_exact_fit(
    summary: np.ndarray, regressions: np.ndarray, layer: LastLayer | None, data: Dataset
) -> tuple[np.ndarray, np.ndarray]:
    """Complete one model's signals, given those of its regressions, [graphs, signals], and their summary, [graphs].

    Returns:
        Its joint signals [graphs, signals], and those for each task [graphs, tasks, signals].
    """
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

    return np.column_stack([summary + exact.mean(1), exact, regressions]), by_task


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


def _block_signals(
    models: Sequence[nn.Module], layers: Sequence[LastLayer | None], data: Dataset, positions: np.ndarray
) -> np.ndarray:
    """Return the regressions' signals [models, positions, signals] for one block of the graphs."""
    block = data.take(positions)
    batches = batches_of(block)
    matrices = [used_matrices(model, batches) for model in models]
    teachers = _likely_teachers(models, matrices, layers, block)

    signals = []
    for model, own_matrices, layer in zip(models, matrices, layers, strict=True):
        columns = gradient_signals(model, own_matrices, block)
        if layer is None:
            columns += [np.zeros(len(block))] * last_layer.SIGNALS
        else:
            part = layer.take(positions)
            columns += last_layer.last_layer_signals(part.embeddings, teachers, *_fits(part, data, positions))
        signals.append(np.column_stack(columns))
    return np.stack(signals)


def _mlp_signals(models: Sequence[nn.Module], layers: Sequence[LastLayer | None], data: Dataset) -> np.ndarray:
    """Return the signals [models, molecules, signals] of each `mlp`, with those of its first layer first.

    The regressions whose cost grows with the cube read one block: the molecules that would pull hardest on a model,
    such as those of a rare class. The others get 0 there, and are left to the signals that read all molecules.
    """
    space = vector_space(data)
    pulls = np.linalg.norm(surprises(space, data), axis=1)
    block = np.sort(np.argsort(-pulls, kind="stable")[:BLOCK])

    signals = []
    for model, layer in zip(models, layers, strict=True):
        of_last_layer = np.zeros((len(data), last_layer.OWN_FIT_SIGNALS))
        if layer is not None:
            part = layer.take(block)
            of_last_layer[block] = np.transpose(last_layer.own_fit_signals(part.embeddings, *_fits(part, data, block)))
        signals.append(np.hstack([first_layer.first_layer_signals(model, data, space, block), of_last_layer]))
    return np.stack(signals)


def _fits(part: LastLayer, data: Dataset, positions: np.ndarray) -> tuple[last_layer.Fit, last_layer.Fit]:
    """Return the residuals and weights under both losses, for a last layer with the graphs at these positions."""
    if data.tasks:
        return last_layer.fits_of_tasks(part, data.tasks.take(positions))
    shares = (np.bincount(data.y, minlength=data.classes) + 1) / (len(data) + data.classes)
    return last_layer.fits_of_classes(part, data.y[positions], shares)


def _likely_teachers(
    models: Sequence[nn.Module], matrices: Sequence[list[Matrix]], layers: Sequence[LastLayer | None], data: Dataset
) -> np.ndarray:
    """Return the embeddings of models that could have taught the released ones, side by side, [graphs, columns].

    A teacher is likely to have been drawn as a released model was. The models of an ensemble were all drawn alike, so
    they take turns to be redrawn, and share the teachers.
    """
    readable = [(model, used, layer) for model, used, layer in zip(models, matrices, layers, strict=True) if layer]
    if not readable:
        return np.zeros((len(data), 0))
    batches = batches_of(data)
    table = CopyTable(union_of(data, data.graphs))
    generator = torch.Generator().manual_seed(0)
    teachers = []
    for model, used, layer in islice(cycle(readable), _TEACHERS):
        with redrawn(used, generator):
            if type(model) is GNN and model.is_as_built():
                embeddings = _embeddings_by_kernels(model, table)
            else:
                embeddings = embeddings_at(layer.position, model, batches)
        teachers.append(last_layer.normalised(embeddings))
    return np.hstack(teachers)


def _embeddings_by_kernels(model: GNN, table: CopyTable) -> np.ndarray:
    """Return what `embeddings_at` does for a built-in model's head, in one call of the kernels."""
    numbers = np.arange(table.union.size)
    embeddings = model.packed().embed_copies(table, numbers, reads_edge_attr=bool(model.edge_features))
    return embeddings.double().nan_to_num(0, 0, 0).numpy()
