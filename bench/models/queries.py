"""What a predictor is asked, and what it must answer.

A *predictor* is a served model: a function from `Queries` to answers. Attacks ask it, and defenses may wrap it.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from bench.data.label_types import LABEL_TYPES, Kind
from bench.hashing import digest
from bench.models.union import Union


class Queries:
    """Some graphs, each with the same number of copies that differ only in their node features.

    `Queries(graphs)` asks about each graph as it is. A predictor answers with [graphs, copies, classes].

    Args:
        graphs: The graphs, without their labels.
        x: For each graph, the features [copies, nodes, features] that stand in for its own `x`.

    Attributes:
        copies: The number of copies of each graph.

    Raises:
        ValueError: If there is no graph, or `x` does not have the shapes of the graphs.
    """

    # Leakboard's own attacks ask about millions of graphs, and a `Data` for each would cost more than the answers.
    # So queries may be held in a compact form, from which `graphs` and `x` are built only if a defense reads them:
    # `_union` has the graphs, and `_nonzero_values` what each copy has in place of its graph's non-zero features.
    _union: Union | None = None
    _nonzero_values: Sequence[np.ndarray] | None = None

    def __init__(self, graphs: Sequence[Data], x: Sequence[Tensor] | None = None) -> None:
        self.graphs = tuple(graphs)
        self._x = None if x is None else tuple(x)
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
    def _of_union(cls, union: Union, nonzero_values: Sequence[np.ndarray] | None = None) -> Queries:
        """Make queries in the compact form.

        Args:
            union: The graphs.
            nonzero_values: For each graph, what its copies have where its `x` is not zero, [copies, non-zeros].
                Without these, each graph is asked about as it is.
        """
        if not union.size:
            raise ValueError("Queries needs at least one graph")
        queries = cls.__new__(cls)
        queries._union = union
        queries._nonzero_values = nonzero_values
        queries._x = None
        queries.copies = len(nonzero_values[0]) if nonzero_values else 1
        return queries

    @property
    def _as_union(self) -> Union | None:
        """The union, if it holds all that is asked. Otherwise None."""
        return None if self._nonzero_values else self._union

    def __len__(self) -> int:
        return len(self.graphs) if self._union is None else self._union.size

    @cached_property
    def graphs(self) -> tuple[Data, ...]:
        """The graphs, without their labels."""
        assert self._union is not None
        graphs = tuple(self._union.graphs())
        self._union = None  # Whoever reads the graphs may change them, and the union would then be out of date.
        return graphs

    @property
    def x(self) -> tuple[Tensor, ...]:
        """For each graph, its features in every copy, [copies, nodes, features]."""
        if self._x is None:
            self._x = tuple(_repeated(graph.x, self.copies) for graph in self.graphs)
            for graph, x, values in zip(self.graphs, self._x, self._nonzero_values or (), strict=False):
                flat_copies = x.view(self.copies, -1).numpy()
                flat_copies[:, np.flatnonzero(graph.x.numpy())] = values
        return self._x

    def with_features(self, change: Callable[[Tensor], Tensor]) -> Queries:
        """Return the same queries with every node's features changed. This is faster than a loop over the graphs.

        Args:
            change: A function that takes the rows [..., features] of any number of nodes, and returns new rows of
                the same shape.
        """
        union = self._as_union
        if union is None:
            return Queries(self.graphs, [change(x) for x in self.x])
        changed = change(torch.tensor(union.x)).float().numpy()
        return Queries._of_union(union._replace(x=changed))

    def digest(self) -> str:
        """Return a cheap key for remembering answers. Queries share it only if they ask the same, in the same order."""
        union = self._as_union
        if union is not None:
            return digest(*union)
        return digest(*Union.of(self.graphs), torch.cat(self.x, 1).numpy(force=True))

    def _with_codes(self, columns: Sequence[tuple[int, Sequence[int]]]) -> Queries:
        """Move every value in the columns of codes to the nearest valid code, since an attack may not know of codes.

        Args:
            columns: Each column that holds codes, with its codes in rising order, as in `Columns.codes`.
        """
        if not columns:
            return self

        def rounded_to_codes(x: Tensor) -> Tensor:
            x = x.clone()
            for column, codes in columns:
                allowed = torch.tensor(codes, dtype=x.dtype)
                midpoints = (allowed[1:] + allowed[:-1]) / 2
                x[..., column] = allowed[torch.bucketize(x[..., column].contiguous(), midpoints)]
            return x

        graphs = [copy.copy(graph).update({"x": rounded_to_codes(graph.x)}) for graph in self.graphs]
        return Queries(graphs, [rounded_to_codes(x) for x in self.x])

    def _sparse_copies(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]]:
        """Describe each graph's copies for the kernels, which skip the features that are zero in all of them.

        Yields:
            A pattern [nodes, features] that is zero where all copies are, the graph's `edge_index`, its `edge_attr`,
            and what the copies have where the pattern is not zero, [copies, non-zeros].
        """
        if self._union is not None and self._nonzero_values:
            for arrays, values in zip(self._union.apart(), self._nonzero_values, strict=True):
                yield *arrays, values
            return
        for position, graph in enumerate(self.graphs):
            if self._x is None and self._nonzero_values:
                pattern = graph.x.detach().float()
                values = self._nonzero_values[position]
            else:
                x = self.x[position].detach().float()
                pattern = x.abs().amax(0)
                values = x.flatten(1).numpy()
                if not pattern.all():
                    values = values.take(np.flatnonzero(pattern.numpy()), axis=1)
            edge_attr = None if graph.edge_attr is None else graph.edge_attr.numpy(force=True)
            yield pattern.numpy(), graph.edge_index.numpy(), edge_attr, values


def _repeated(x: Tensor, copies: int) -> Tensor:
    """Return new copies of one graph's features, [copies, nodes, features]."""
    if copies == 1:
        return x[None].clone()  # This takes a third of the time of `repeat`.
    return x.repeat(copies, 1, 1)


Predictor = Callable[[Queries], Tensor]
"""A served model. It answers in float64, [graphs, copies, classes], with log-probabilities or each task's output."""


def check_answer(answer: object, queries: Queries, classes: int, kind: Kind = "classes") -> np.ndarray:
    """Check what a predictor returned. An invalid answer would otherwise read as low leakage.

    Args:
        answer: What the predictor returned.
        queries: What it was asked.
        classes: The number of classes or tasks.
        kind: The kind of label.

    Returns:
        The answer as an array, [graphs, copies, classes].

    Raises:
        ValueError: If the answer has the wrong shape or type, or values that the kind of label does not allow.
    """
    shape = (len(queries), queries.copies, classes)
    if not isinstance(answer, Tensor) or answer.shape != shape:
        got = tuple(answer.shape) if isinstance(answer, Tensor) else type(answer).__name__
        raise ValueError(f"a predictor must return a tensor [graphs, copies, classes] = {shape}, not {got}")
    if answer.dtype != torch.float64:
        raise ValueError(f"a predictor must return float64, not {answer.dtype}, in which confident answers tie")
    answer = answer.detach().cpu()
    LABEL_TYPES[kind].check_answer(answer)
    return answer.numpy()
