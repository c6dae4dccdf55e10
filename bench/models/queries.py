"""What a predictor is asked, and what it must answer."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from bench.data.tasks import Kind
from bench.hashing import digest
from bench.models.union import Union


def _repeated(x: Tensor, copies: int) -> Tensor:
    return x[None].clone() if copies == 1 else x.repeat(copies, 1, 1)  # the first takes a third of the time


class Queries:
    """Graphs, and for each the same number of copies of its node features.

    `Queries(graphs)` asks about each graph as it is. In `Queries(graphs, x)`, x[i] is [copies, nodes, features] and
    stands in for graphs[i].x. A predictor answers with [graphs, copies, classes].
    """

    _union: Union | None = None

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
    def _of_union(cls, union: Union, values: Sequence[np.ndarray] | None = None) -> Queries:
        """The graphs of the union, whose `Data` and `x` are built only if a defense reads them.

        With `values`, the copies differ where a graph's x is not zero: values[i] is [copies, non-zeros].
        """
        if not union.size:
            raise ValueError("Queries needs at least one graph")
        queries = cls.__new__(cls)
        queries._union, queries._x, queries._values = union, None, values
        queries.copies = len(values[0]) if values else 1
        return queries

    @property
    def _as_union(self) -> Union | None:
        """The union, if it is all that is asked."""
        return None if self._values else self._union

    @cached_property
    def graphs(self) -> tuple[Data, ...]:
        """The graphs, without their labels."""
        assert self._union is not None
        graphs, self._union = tuple(self._union.graphs()), None  # whoever reads them may change them
        return graphs

    def __len__(self) -> int:
        return len(self.graphs) if self._union is None else self._union.size

    @property
    def x(self) -> tuple[Tensor, ...]:
        """For each graph, its features in every copy: [copies, nodes, features]."""
        if self._x is None:
            self._x = tuple(_repeated(graph.x, self.copies) for graph in self.graphs)
            for graph, x, values in zip(self.graphs, self._x, self._values or (), strict=False):
                x.view(self.copies, -1).numpy()[:, np.flatnonzero(graph.x.numpy())] = values
        return self._x

    def with_features(self, change: Callable[[Tensor], Tensor]) -> Queries:
        """The same queries with each node's features changed, without a loop over the graphs where it can be spared.

        `change` is given the rows [..., features] of any number of nodes, and returns new rows of that shape.
        """
        if (union := self._as_union) is None:
            return Queries(self.graphs, list(map(change, self.x)))
        return Queries._of_union(union._replace(x=change(torch.tensor(union.x)).float().numpy()))

    def digest(self) -> str:
        """A cheap key for remembered answers. Two calls share it only if they ask the same, in the same order."""
        if (union := self._as_union) is not None:
            return digest(*union)
        return digest(*Union.of(self.graphs), torch.cat(self.x, 1).numpy(force=True))

    def _with_codes(self, columns: Sequence[tuple[int, Sequence[int]]]) -> Queries:
        """With every value of these columns moved to the nearest of its codes. An attack may know nothing of codes."""
        if not columns:
            return self

        def snapped(x: Tensor) -> Tensor:
            x = x.clone()
            for column, codes in columns:
                allowed = torch.tensor(codes, dtype=x.dtype)
                x[..., column] = allowed[torch.bucketize(x[..., column].contiguous(), (allowed[1:] + allowed[:-1]) / 2)]
            return x

        graphs = [copy.copy(graph).update({"x": snapped(graph.x)}) for graph in self.graphs]
        return Queries(graphs, list(map(snapped, self.x)))

    def _sparse(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]]:
        """Each graph's x, zero where all copies are, its edge_index and edge_attr, and the copies' other values."""
        if self._union is not None and self._values:
            yield from ((*arrays, values) for arrays, values in zip(self._union.apart(), self._values, strict=True))
            return
        for i, graph in enumerate(self.graphs):
            if self._x is None and self._values:
                pattern, values = graph.x.detach().float(), self._values[i]
            else:
                x = self.x[i].detach().float()
                pattern, values = x.abs().amax(0), x.flatten(1).numpy()
                values = values if pattern.all() else values.take(np.flatnonzero(pattern.numpy()), axis=1)
            edge_attr = None if graph.edge_attr is None else graph.edge_attr.numpy(force=True)
            yield pattern.numpy(), graph.edge_index.numpy(), edge_attr, values


Predictor = Callable[[Queries], Tensor]
"""Answers with float64 log-probabilities: [graphs, copies, classes]. For tasks, with the output for each."""


def check_answer(answer: object, queries: Queries, classes: int, kind: Kind = "classes") -> np.ndarray:
    """The answer as an array, if it is valid: a bad one would otherwise read as low leakage."""
    shape = (len(queries), queries.copies, classes)
    if not isinstance(answer, Tensor) or answer.shape != shape:
        got = tuple(answer.shape) if isinstance(answer, Tensor) else type(answer).__name__
        raise ValueError(f"a predictor must return a tensor [graphs, copies, classes] = {shape}, not {got}")
    if answer.dtype != torch.float64:
        raise ValueError(f"a predictor must return float64, not {answer.dtype}, in which confident answers tie")
    answer = answer.detach().cpu()
    if kind != "classes" and not answer.isfinite().all():
        raise ValueError("a predictor must return a finite output for each task")
    if kind == "classes" and not ((answer.exp().sum(-1) - 1).abs() < 1e-4).all():
        problem = "NaN" if answer.isnan().any() else "values whose exponentials do not sum to 1"
        raise ValueError(f"a predictor must return log-probabilities, and this one returned {problem}")
    return answer.numpy()
