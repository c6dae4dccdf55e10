"""The bridge between PyG's parameters and the kernels."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from bench.models import kernels
from bench.models.kernels import Sparse, Tape, Weights
from bench.models.rows import WIDTH

Stages = Sequence[Sequence[Tensor]]
"""For each stage its W, its b and any further parameters, in the order of `kernels.Weights`."""


def _empty(*shape: int) -> np.ndarray:
    # torch aligns to 64 bytes and NumPy does not; a row that straddles cache lines is loaded at half the rate.
    return torch.empty(shape, dtype=torch.float32).numpy()


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """Count numbers below 1e-38 as zero. Weight decay makes many, and Intel processors are very slow on them.

    Only around the kernels: elsewhere the setting would also take the smallest float64 probabilities.
    """
    before = sys.float_info.min / 2 == 0  # torch cannot be asked
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)


def _tape(weights: Weights, a: Sparse) -> Tape:
    stages = len(weights.start)
    rows = stages * (len(a.pointer) - 1)
    return Tape(_empty(rows, WIDTH), _empty(rows, WIDTH), _empty(rows, 2), np.tile(a.value, (stages, 1)))


class Packed:
    """A snapshot of a model's message-passing parameters, as one table of rows."""

    def __init__(self, kind: int, stages: Stages) -> None:
        self.parameters = [parameter for stage in stages for parameter in stage]
        ends = np.cumsum([0] + [p.shape[1] if p.dim() == 2 else 1 for p in self.parameters])
        self._rows = [slice(*ends[i : i + 2]) for i in range(len(self.parameters))]
        table = _empty(ends[-1], WIDTH)
        for parameter, rows in zip(self.parameters, self._rows, strict=True):
            values = parameter.detach().numpy()
            table[rows] = values.T if values.ndim == 2 else values.ravel()
        firsts = np.cumsum([0] + [len(stage) for stage in stages[:-1]])
        self.weights = Weights(kind, table, ends[firsts], ends[firsts + 1])

    def features(self, x: Tensor) -> Sparse:
        if x.shape[1] != self.weights.bias[0]:
            raise ValueError(f"the model takes {self.weights.bias[0]} features a node, not {x.shape[1]}")
        return kernels.compress(x.detach().contiguous().numpy())

    def transposed(self) -> np.ndarray:
        table = _empty(*self.weights.table.shape)
        for parameter, rows in zip(self.parameters, self._rows, strict=True):
            if parameter.shape == (WIDTH, WIDTH):
                table[rows] = parameter.detach().numpy()
        return table

    def unpack(self, tables: np.ndarray) -> list[Tensor]:
        """Split tables: [n, rows, WIDTH] into one tensor [n, *shape] for each parameter."""
        parts = []
        for parameter, rows in zip(self.parameters, self._rows, strict=True):
            block = tables[:, rows].swapaxes(1, 2)[:, : parameter.numel()]
            parts.append(torch.from_numpy(np.ascontiguousarray(block).reshape(-1, *parameter.shape)))
        return parts

    def embed_copies(self, x: Tensor, edge_index: Tensor, values: np.ndarray) -> Tensor:
        """Mean embeddings [copies, WIDTH] of a graph with each row of `values` in place of the non-zeros of x."""
        features = self.features(x)
        if values.shape[1] != len(features.column):
            raise ValueError("the copies do not match the graph's non-zero features")
        a = kernels.adjacency(self.weights.kind, edge_index.contiguous().numpy(), np.zeros(len(x), np.int64))
        out = _empty(len(values), WIDTH)
        with _without_subnormals():
            kernels.embed_copies(self.weights, features, a, _tape(self.weights, a), np.ascontiguousarray(values), out)
        return torch.from_numpy(out)


class Pass:
    """One forward pass over a batch whose nodes are in graph order, and the gradients that follow from it."""

    def __init__(self, packed: Packed, x: Tensor, edge_index: Tensor, batch: Tensor, dropout: float) -> None:
        self.packed, self._dropout = packed, float(dropout)
        weights, graph_of = packed.weights, batch.contiguous().numpy()
        if len(graph_of) != len(x):
            raise ValueError(f"x has {len(x)} nodes and batch has {len(graph_of)}")
        self._ptr = np.searchsorted(graph_of, np.arange(graph_of[-1] + 2))
        self._x = packed.features(x)
        self._a = kernels.adjacency(weights.kind, edge_index.contiguous().numpy(), graph_of)
        self._tape = _tape(weights, self._a)
        self.embeddings = _empty(len(self._ptr) - 1, WIDTH)
        seed = int(torch.randint(2**32, ())) if dropout else 0
        with _without_subnormals():
            kernels.embed_batch(weights, self._x, self._a, self._tape, self._ptr, self._dropout, seed, self.embeddings)

    def gradients(self, dout: Tensor, *, per_graph: bool) -> list[Tensor]:
        """Given the embeddings' gradient, each parameter's: [graphs, *shape] if `per_graph`, else [1, *shape]."""
        weights = self.packed.weights
        grads = torch.zeros(len(dout) if per_graph else 1, *weights.table.shape, dtype=torch.float32).numpy()
        work = _empty(3, np.diff(self._ptr).max(), WIDTH)
        forward = (self._x, self._a, self._tape, self._ptr, self._dropout)
        with _without_subnormals():
            kernels.backward(weights, self.packed.transposed(), *forward, dout.contiguous().numpy(), work, grads)
        return self.packed.unpack(grads)

    def differentiable(self) -> Tensor:
        """The embeddings [graphs, WIDTH], joined to autograd."""
        return _Embed.apply(self, *self.packed.parameters)


class _Embed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, done: Pass, *parameters: Tensor) -> Tensor:
        ctx.done = done
        return torch.from_numpy(done.embeddings)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(grad[0] for grad in ctx.done.gradients(dout, per_graph=False))
