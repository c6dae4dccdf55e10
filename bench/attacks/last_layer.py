"""What a last layer shows of each graph, if it was fitted to the optimum of a penalised loss or copies one that was.

Such a layer's weights are a sum of the members' errors times their embeddings, less the members' mean embedding.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from scipy.special import softmax
from torch import nn
from torch_geometric.data import Batch

from bench.attacks.edits import union_of
from bench.attacks.explaining import Products, Rows, System, explain
from bench.data.dataset import Dataset
from bench.errors import InputError
from bench.models.embedding import embed

_SIGNALS = 14
_SHORT = 0.3
"""Rows are short if they have fewer entries than this share of the graphs."""

_explain_exactly = partial(explain, damping=0.005, steps=8, least=0.001, first=False)


class _Sum:
    """The regression of `weights` [classes, width] on each graph's errors times its centred embedding."""

    def __init__(self, z: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> None:
        errors = errors / (np.linalg.norm(errors, axis=1, keepdims=True) + 1e-15)
        _, sizes, axes = np.linalg.svd(errors, full_matrices=False)
        self.axes = axes[sizes >= 1e-4 * sizes[0]]  # the errors of classes add up to 0
        self.z, self.errors, self.weights = z, errors @ self.axes.T, self.axes @ weights
        self.short = len(self.axes) == 1 or self.weights.size < _SHORT * len(z)

    @cached_property
    def _alike(self) -> np.ndarray:
        return self.errors @ self.errors.T

    def centred(self, likely: np.ndarray) -> np.ndarray:
        return self.z - likely @ self.z / likely.sum()

    def rows(self, likely: np.ndarray) -> Rows:
        return Rows(
            (self.errors[:, :, None] * self.centred(likely)[:, None]).reshape(len(self.z), -1), self.weights.ravel()
        )

    def products(self, likely: np.ndarray) -> Products:
        gram = (centred := self.centred(likely)) @ centred.T.copy()
        gram *= self._alike
        return Products(gram, (centred @ self.weights.T * self.errors).sum(1))

    def __call__(self, likely: np.ndarray) -> System:
        return self.rows(likely) if self.short else self.products(likely)


def _whitener(z: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(z.T, bias=True)))
    kept = variances > 1e-9 * variances.max()
    return axes[:, kept] / np.sqrt(variances[kept])


def last_layer_fit(z: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Look for that sum in `weights` [classes, width]. It is exact, so even the faintest directions tell."""
    whiten = _whitener(z)
    return _explain_exactly(_Sum(z @ whiten, errors, weights @ whiten), len(z))


def rescaled_fit(z: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Look for that sum in a layer whose inputs may have been rescaled since, which changes no answer.

    Only the direction of each column of `weights` is then known. Their lengths are left free, with a mean of 1.
    """
    spreads, lengths = z.std(0), np.linalg.norm(weights, axis=0)
    live = (spreads > 1e-4 * np.abs(z).max(0)) & (lengths > 0)
    if not live.any():
        return [np.zeros(len(z))] * 2
    z, weights = z[:, live] / spreads[live], weights[:, live] / lengths[live]
    whiten, same = _whitener(z), np.eye(z.shape[1])
    whole, mean_kept = _Sum(z @ whiten, errors, weights @ whiten), same - 1 / len(same)
    weights = whole.axes @ weights
    columns = weights.T @ weights * (whiten @ whiten.T)
    # Without slack, free lengths would account for everything if there is one output.
    slack = (1e-4 * np.median(columns.diagonal()) + 1e-30) * same
    free = mean_kept @ np.linalg.solve(mean_kept @ columns @ mean_kept + slack, mean_kept)
    if whole.short:
        each = (weights[:, None] * whiten.T).reshape(-1, len(same))  # what each column adds to the vector
        sizes, axes = np.linalg.eigh(np.eye(len(each)) - each @ free @ each.T)
        left = axes * np.sqrt(sizes.clip(0))
        return _explain_exactly(lambda likely: Rows(*(part @ left for part in whole.rows(likely))), len(z))

    def system(likely: np.ndarray) -> Products:
        """That of `last_layer_fit`, less what other lengths of the columns can account for."""
        (gram, pull), along = whole.products(likely), whole.centred(likely) @ whiten.T * (whole.errors @ weights)
        gram -= along @ free @ along.T
        return Products(gram, pull - along @ free @ columns.sum(1))

    return _explain_exactly(system, len(z))


def teacher_fit(z: np.ndarray, others: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Look for that sum in a teacher whose outputs the layer copies, and whose embeddings are like the `others`.

    The teacher's own are unknown, so each direction is weighed by how much a random teacher would vary along it.
    """
    basis, sizes, _ = np.linalg.svd(z := z - z.mean(0), full_matrices=False)
    seen = basis[:, sizes >= 1e-5 * sizes[0]]
    half = others.T @ seen
    variances, axes = np.linalg.eigh(half.T @ half)
    whiten = axes / np.sqrt(variances + 1e-6 * variances.max() + 1e-30)
    system = _Sum(others @ half @ whiten, errors, weights @ z.T @ seen @ whiten)
    return [signal for damping in (0.02, 0.2) for signal in explain(system, len(z), damping, steps=5, least=0.01)]


def _embedded(model: nn.Module, batches: Sequence[Batch]) -> tuple[np.ndarray, nn.Linear]:
    parts, heads = zip(*(embed(model, batch) for batch in batches), strict=True)
    return torch.cat(parts).double().numpy(), heads[0]


def _normalised(z: np.ndarray) -> np.ndarray:
    z = np.nan_to_num(z, posinf=0, neginf=0)
    return (z - z.mean(0)) / (np.sqrt(z.var(0).sum()) + 1e-30)


@torch.no_grad()
def last_layer_signals(
    model: nn.Module, teachers: Iterable[nn.Module], batches: Sequence[Batch], data: Dataset, shares: np.ndarray
) -> list[np.ndarray]:
    """As if fitted by cross-entropy, and as if by least squares, which is that to first order around the `shares`."""
    try:
        z, head = _embedded(model, batches)
    except InputError:
        return [np.zeros(len(data))] * _SIGNALS
    others = np.hstack([_normalised(_embedded(teacher, batches)[0]) for teacher in teachers])
    logits, weights = head(torch.tensor(z).to(head.weight)).double().numpy(), head.weight.double().numpy()
    if tasks := data.tasks:
        values = np.ma.masked_invalid(tasks.values)
        slope = values.var(0).filled(0) if tasks.kind == "yes_no" else np.ones(data.classes)
        entropy = tasks.errors(logits), weights
        squares = (values - slope * logits).anom(0).filled(0), slope[:, None] * weights
    else:
        labels, lift = np.eye(data.classes)[data.y], logits - np.log(shares)
        linear = shares * (1 + lift - (lift @ shares)[:, None])
        entropy = labels - softmax(logits, axis=1), weights - weights.mean(0)
        squares = labels - linear, shares[:, None] * (weights - shares @ weights)
    own = [signal for fit in (rescaled_fit, last_layer_fit) for loss in (entropy, squares) for signal in fit(z, *loss)]
    return [*own, *teacher_fit(z, others, *squares)]


@torch.no_grad()
def task_signals(model: nn.Module, data: Dataset, task: int) -> np.ndarray:
    """Return the signals [graphs, 2] of one task's row of the last layer."""
    assert data.tasks is not None
    signals = np.zeros((len(data), 2))
    measured = np.flatnonzero(data.tasks.measured[:, task])
    try:
        z, head = _embedded(model, [union_of(data, data.take(measured).graphs).batch()])
    except InputError:
        return signals
    errors = data.tasks.take(measured).errors(head(torch.tensor(z).to(head.weight)).double().numpy())
    signals[measured] = np.column_stack(last_layer_fit(z, errors[:, [task]], head.weight.double().numpy()[[task]]))
    return signals
