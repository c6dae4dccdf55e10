"""What a predictor is asked, and the predictor that a trained model makes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from bench.models.fused import Packed
from bench.models.gnn import GNN


def nonzeros(x: Tensor) -> np.ndarray:
    """The non-zero entries of x, row by row."""
    values = x.numpy()
    return values[values != 0]


class Queries:
    """Graphs, and for each the same number of copies of its node features.

    `Queries(graphs)` asks about each graph as it is. In `Queries(graphs, x)`, x[i] is [copies, nodes, features] and
    stands in for graphs[i].x. A predictor answers with [graphs, copies, classes].
    """

    def __init__(self, graphs: Sequence[Data], x: Sequence[Tensor] | None = None) -> None:
        self.graphs = tuple(graphs)
        self._x = None if x is None else tuple(x)
        self._values: Sequence[np.ndarray] | None = None
        self.copies = len(self._x[0]) if self._x else 1
        if not self.graphs:
            raise ValueError("Queries needs at least one graph")
        if self._x is not None:
            given = [tuple(features.shape) for features in self._x]
            expected = [(self.copies, *graph.x.shape) for graph in self.graphs]
            if given != expected:
                raise ValueError(
                    f"x must hold [copies, nodes, features] for each graph: {expected[:3]}, not {given[:3]}"
                )

    @classmethod
    def _of_nonzeros(cls, graphs: Sequence[Data], values: Sequence[np.ndarray]) -> Queries:
        """Copies that differ only where a graph's x is not zero: values[i] is [copies, non-zeros].

        On one-hot features that is a small part of x, which is then built only if a defense reads it.
        """
        queries = cls(graphs)
        queries._values, queries.copies = values, len(values[0])
        return queries

    def __len__(self) -> int:
        return len(self.graphs)

    @property
    def x(self) -> tuple[Tensor, ...]:
        """For each graph, its features in every copy: [copies, nodes, features]."""
        if self._x is None:
            self._x = tuple(graph.x.repeat(self.copies, 1, 1) for graph in self.graphs)
            for graph, x, values in zip(self.graphs, self._x, self._values or (), strict=False):
                x.view(self.copies, -1).numpy()[:, np.flatnonzero(graph.x.numpy())] = values
        return self._x

    def _sparse(self, i: int) -> tuple[Tensor, np.ndarray]:
        """A [nodes, features] pattern that is zero where all copies of graph i are, and the copies' other values."""
        if self._x is None:
            x = self.graphs[i].x.detach().float()
            return x, nonzeros(x)[None] if self._values is None else self._values[i]
        x = self._x[i].detach().float()
        pattern, values = x.abs().amax(0), x.flatten(1).numpy()
        return pattern, values if pattern.all() else values.take(np.flatnonzero(pattern.numpy()), axis=1)


Predictor = Callable[[Queries], Tensor]
"""Answers with float64 log-probabilities: [graphs, copies, classes]."""


class ModelPredictor:
    """Serves a trained module. Queries and answers are on the CPU, wherever the module is."""

    def __init__(self, model: nn.Module, device: str = "cpu") -> None:
        self._model, self._device = model.to(device).eval(), device
        self._packed = model.packed() if type(model) is GNN and model.is_as_built() else None

    @torch.no_grad()
    def __call__(self, queries: Queries) -> Tensor:
        if self._packed is not None:
            logits = self._fused(self._packed, queries)
        else:
            logits = torch.cat([self._model(*batch).cpu() for batch in self._batches(queries)])
        return logits.double().view(len(queries), queries.copies, -1).log_softmax(-1)

    def _fused(self, packed: Packed, queries: Queries) -> Tensor:
        embeddings = []
        for i, graph in enumerate(queries.graphs):
            pattern, values = queries._sparse(i)
            embeddings.append(packed.embed_copies(pattern, graph.edge_index, values))
        return self._model.get_submodule("head")(torch.cat(embeddings))

    def _batches(self, queries: Queries) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Copies of a graph as one disconnected graph, in pieces that fit a CPU's cache."""
        most_nodes = 2048 if self._device == "cpu" else 2**20
        for graph, x in zip(queries.graphs, queries.x, strict=True):
            nodes, edges = x.shape[1], graph.edge_index.to(self._device)
            for piece in x.to(self._device, torch.float32).split(max(most_nodes // nodes, 1)):
                copy = torch.arange(len(piece), device=self._device)
                edge_index = (edges[:, None] + nodes * copy[:, None]).flatten(1)
                yield piece.flatten(0, 1), edge_index, copy.repeat_interleave(nodes)


def check_answer(answer: object, queries: Queries, classes: int) -> np.ndarray:
    """The answer as an array, if it is valid: a bad one would otherwise read as low leakage."""
    shape = (len(queries), queries.copies, classes)
    if not isinstance(answer, Tensor) or answer.shape != shape:
        got = tuple(answer.shape) if isinstance(answer, Tensor) else type(answer).__name__
        raise ValueError(f"a predictor must return a tensor [graphs, copies, classes] = {shape}, not {got}")
    if answer.dtype != torch.float64:
        raise ValueError(f"a predictor must return float64, not {answer.dtype}, in which confident answers tie")
    answer = answer.detach().cpu()
    if not ((answer.exp().sum(-1) - 1).abs() < 1e-4).all():
        problem = "NaN" if answer.isnan().any() else "values whose exponentials do not sum to 1"
        raise ValueError(f"a predictor must return log-probabilities, and this one returned {problem}")
    return answer.numpy()
