"""What a model's weights show of each graph.

Training adds the members' gradients to the weights, so the weights are regressed on the gradients of all graphs in
question (compare Haim et al., 2022). A graph's signal is how much of the weights only its own gradient accounts for.
"""

import copy
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from scipy.special import logsumexp
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench.attacks.edits import union_of
from bench.attacks.explaining import Products, explain
from bench.attacks.last_layer import last_layer_signals, task_signals
from bench.data.dataset import Dataset
from bench.data.tasks import Kind, errors
from bench.models.calling import call_model
from bench.models.fused import without_subnormals
from bench.models.gnn import GNN
from bench.training.per_graph import _in_one_pass

BLOCK = 2048
"""The graphs of one regression, whose cost grows with their cube. A larger population is cut into blocks."""
MOST_WEIGHTS = 2**15
_GRAPHS_A_PASS = 64
_REDRAWS = 16


def _batches(data: Dataset, size: int) -> Iterator[Batch]:
    union = union_of(data, data.graphs)
    for start in range(0, len(data), size):
        yield union.part(start, min(start + size, len(data))).batch()


def _fit(logits: Tensor, y: Tensor, kind: Kind) -> Tensor:
    """The true class's log-odds. For tasks, the outputs along their errors: the way that training would move them."""
    if kind != "classes":
        along = torch.tensor(errors(kind, logits.detach().double().numpy(), y.numpy()))
        return (logits * nn.functional.normalize(along, eps=1e-300).to(logits.dtype)).sum(1)
    return logits.gather(1, y[:, None])[:, 0] - logits.scatter(1, y[:, None], -torch.inf).logsumexp(1)


def _slopes(y: Tensor, kind: Kind, logits: Tensor, _: Batch) -> Tensor:
    return torch.autograd.grad(_fit(logits, y, kind).sum(), logits)[0]


def _gradients(model: nn.Module, data: Dataset, matrices: Sequence[Tensor]) -> Iterator[Sequence[Tensor]]:
    """Of `_fit`, for a few graphs at a time: [graphs, rows, columns] for each matrix."""
    fused = type(model) is GNN and model.is_as_built()
    size = _GRAPHS_A_PASS if fused else 1
    labels = torch.tensor(data.tasks.values if data.tasks else data.y)
    for batch, y in zip(_batches(data, size), labels.split(size), strict=True):
        if fused:
            found = _in_one_pass(model, batch, partial(_slopes, y, data.kind))  # type: ignore[arg-type]
            yield [found[matrix] for matrix in matrices]
        else:
            odds = _fit(call_model(model, batch), y, data.kind)
            yield [each.to_dense()[None] for each in torch.autograd.grad(odds, matrices, materialize_grads=True)]


def _matrices(model: nn.Module) -> list[Tensor]:
    return [p for p in model.parameters() if p.dim() == 2 and p.is_floating_point()]


def _layers(model: nn.Module, data: Dataset) -> list[tuple[Tensor, Tensor]]:
    """Each matrix of weights with its gradients. Of a large model, only evenly spaced rows and columns."""
    matrices = [matrix.requires_grad_() for matrix in _matrices(model)]
    if not matrices:
        raise ValueError("the model has no matrix of weights")
    side = next(s for s in range(256, 0, -1) if sum(p[:s, :s].numel() for p in matrices) <= MOST_WEIGHTS)

    def thinned(values: Tensor) -> Tensor:
        rows, columns = (-(-size // side) for size in values.shape[-2:])
        return values.detach()[..., ::rows, ::columns].float().nan_to_num(0, 0, 0)

    parts = zip(*(list(map(thinned, each)) for each in _gradients(model, data, matrices)), strict=True)
    return [(thinned(matrix), torch.cat(own)) for matrix, own in zip(matrices, parts, strict=True)]


def _scale(weights: Tensor) -> Tensor:
    """What evens out the rows and columns. Rescaling a hidden unit changes no answer, and must hide nothing."""
    scale = torch.ones_like(weights, dtype=torch.float64)
    for dim in (0, 1) * 8:
        scale = scale * (weights / scale).square().mean(dim, keepdim=True).sqrt().clamp(1e-12)
    return scale


def _evened(weights: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
    return (weights / (scale := _scale(weights))).float(), gradients * scale.float()


def _redrawn(model: nn.Module) -> Iterator[nn.Module]:
    """Models that could have been drawn as this one was: each row of a matrix is a random mix of its rows."""
    other, generator = copy.deepcopy(model).requires_grad_(False), torch.Generator().manual_seed(0)
    scales = {matrix: _scale(matrix) for matrix in _matrices(other)}
    matrices = [(p, scale, (p / scale)[:: -(-len(p) // 256)]) for p, scale in scales.items()]
    for _ in range(_REDRAWS):
        for matrix, scale, rows in matrices:
            mix = torch.randn(len(matrix), len(rows), generator=generator).to(rows) / len(rows) ** 0.5
            matrix.copy_(mix @ rows * scale)
        yield other


def _whitener(rows: Tensor) -> Tensor:
    """It goes half of the way to equal variances, since the rarest directions hold little but the initial weights."""
    variances, axes = torch.linalg.eigh((rows.T @ rows).double())
    return (axes * (variances.clamp(0) / variances.mean().clamp(1e-300) + 0.1) ** -0.25 @ axes.T).float()


def _systems(layers: Sequence[tuple[Tensor, Tensor]], *kinds: tuple[float, bool]) -> Iterator[Products]:
    """Of the graphs' steps and the weights, for each `power` and whether to whiten both sides. Adam's power is 1."""
    length = torch.stack([each.norm(dim=(1, 2)) for _, each in layers]).norm(dim=0).clamp(1e-20)
    usual = [gradients.div_(length[:, None, None]).square().mean(0).sqrt() for _, gradients in layers]
    mean = torch.cat([each.flatten() for each in usual]).mean().clamp(1e-20)
    for power, both_sides in kinds:
        gram, pull = np.zeros((len(length), len(length)), np.float32), torch.zeros(len(length))
        for (weights, gradients), size in zip(layers, usual, strict=True):
            moved = size / (size + 0.3 * mean)  # a weight that no graph moves is as it was drawn
            steps, weights = gradients * (moved / (size / mean + 1e-3) ** power), weights * moved
            inputs = _whitener(steps.flatten(0, 1))
            steps, weights = steps @ inputs, weights @ inputs
            if both_sides:
                steps = steps.mT.contiguous()
                outputs = _whitener(steps.flatten(0, 1))
                steps, weights = steps @ outputs, weights.T @ outputs
            rows = steps.flatten(1).numpy()
            gram += rows @ rows.T  # which NumPy works out by half, and torch whole
            pull += steps.flatten(1) @ weights.flatten()
        yield Products(gram, pull.numpy())


def _of_all_layers(model: nn.Module, data: Dataset) -> Iterator[np.ndarray]:
    layers = [_evened(*layer) for layer in _layers(model, data)]
    for system, dampings in zip(_systems(layers, (1, True), (0.5, False)), ((0.03, 0.6), (0.15,)), strict=True):
        for damping in dampings:
            yield from explain(lambda _, fixed=system: fixed, len(data), damping, steps=5, least=0.01)  # type: ignore[misc]


@without_subnormals()
def weight_signals(models: Sequence[nn.Module], data: Dataset, task: int | None = None) -> np.ndarray:
    """[graphs, signals], from the weights alone: it needs no other model, and nobody's membership.

    Of several models it takes a soft maximum, since only one of them may have trained on a graph. With a `task`, it reads
    that task's output alone, and the rows of the graphs without a value for it are 0.
    """
    if task is not None:
        return logsumexp([task_signals(model, data, task) for model in models], axis=0) - np.log(len(models))
    shares, signals = (np.bincount(data.y, minlength=data.classes) + 1) / (len(data) + data.classes), []
    for block in map(data.take, np.array_split(np.arange(len(data)), -(-len(data) // BLOCK))):
        batches = list(_batches(block, _GRAPHS_A_PASS))
        each = [
            np.column_stack([*_of_all_layers(m, block), *last_layer_signals(m, _redrawn(m), batches, block, shares)])
            for m in models
        ]
        signals.append(logsumexp(each, axis=0) - np.log(len(each)))
    return np.vstack(signals)
