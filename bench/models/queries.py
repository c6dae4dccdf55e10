"""What a predictor is asked, and what it must answer.

A *predictor* is a served model: a function from `Queries` to answers. Attacks ask it, and defenses may wrap it.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from bench.data.label_types import LABEL_TYPES, Kind
from bench.hashing import digest
from bench.models.copy_table import CopyTable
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
    # So queries may be held in a compact form, from which `graphs` and `x` are built only if a defense reads them.
    # `_table` is that form. After `select`, `_selected` has the numbers of those of its copies that are asked about.
    _table: CopyTable | None = None
    _selected: np.ndarray | None = None

    def __init__(self, graphs: Sequence[Data], x: Sequence[Tensor] | None = None) -> None:
        self._graphs = tuple(graphs)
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
    def _of_table(cls, table: CopyTable, selected: np.ndarray | None = None) -> Queries:
        """Make queries in the compact form, about all copies of the table or about those with the selected numbers."""
        queries = cls.__new__(cls)
        queries._table = table
        queries._selected = selected
        queries._x = None
        queries.copies = table.copies if selected is None else 1
        if not len(queries):
            raise ValueError("Queries needs at least one graph")
        return queries

    @classmethod
    def _of_union(cls, union: Union) -> Queries:
        """Make queries in the compact form that ask about each graph as it is."""
        return cls._of_table(CopyTable(union))

    def __len__(self) -> int:
        if self._table is None:
            return len(self._graphs)
        return self._table.union.size if self._selected is None else len(self._selected)

    @property
    def graphs(self) -> tuple[Data, ...]:
        """The graphs, without their labels."""
        if self._table is not None:
            table = self._whole_table()
            self._graphs = tuple(table.union.graphs())
            if table.changed is not None:
                by_graph = np.split(table.dense_features, table.union.node_ptr[1:-1], axis=1)
                self._x = tuple(torch.from_numpy(x.copy()) for x in by_graph)
            # Whoever reads the graphs may change them, and the table would then be out of date.
            self._table = None
            self._selected = None
        return self._graphs

    @property
    def x(self) -> tuple[Tensor, ...]:
        """For each graph, its features in every copy, [copies, nodes, features]."""
        graphs = self.graphs
        if self._x is None:
            self._x = tuple(graph.x[None].clone() for graph in graphs)
        return self._x

    @property
    def features(self) -> int:
        """The number of features of a node. Reading it is much cheaper than reading `graphs`."""
        return self._graphs[0].num_node_features if self._table is None else self._table.union.x.shape[1]

    @property
    def edge_features(self) -> int:
        """The number of features of an edge, or 0 if the graphs have no `edge_attr`."""
        edge_attr = self._graphs[0].edge_attr if self._table is None else self._table.union.edge_attr
        return 0 if edge_attr is None else math.prod(edge_attr.shape[1:])

    @property
    def has_single_nodes(self) -> bool:
        """Whether every graph is one node, as a molecule is for `mlp`. Reading it is much cheaper than `graphs`."""
        if self._table is None:
            return all(graph.num_nodes == 1 for graph in self._graphs)
        return len(self._table.union.x) == self._table.union.size

    def node_counts(self) -> Tensor:
        """Return each graph's number of nodes, as int64 [graphs]. This is much cheaper than reading `graphs`."""
        table, numbers = self._compact()
        return torch.from_numpy(np.diff(table.union.node_ptr)[numbers[:: self.copies] // table.copies])

    def mean_features(self) -> Tensor:
        """Return the mean features of each copy's nodes, as float64 [graphs, copies, features]."""
        table = self._whole_table()
        node_ptr = table.union.node_ptr
        sums = np.add.reduceat(table.dense_features, node_ptr[:-1], axis=1, dtype=np.float64)
        return torch.from_numpy(sums / np.diff(node_ptr)[:, None]).transpose(0, 1)

    def with_features(self, change: Callable[[Tensor], Tensor]) -> Queries:
        """Return the same queries with every node's features changed. This is faster than a loop over the graphs.

        Args:
            change: A function that takes the rows [..., features] of any number of nodes, and returns new rows of
                the same shape.

        Raises:
            ValueError: If `change` returns another shape.
        """
        if self._table is None:
            return Queries(self.graphs, [change(x) for x in self.x])
        table = self._whole_table()
        rows = table.union.x if table.changed is None else table.dense_features
        changed = change(torch.from_numpy(rows.copy())).float().numpy(force=True)
        if changed.shape != rows.shape:
            raise ValueError(f"with_features needs rows of the shape that it gave, {rows.shape}, not {changed.shape}")
        if table.changed is None:
            return Queries._of_table(replace(table, union=table.union._replace(x=changed)))
        return Queries._of_table(table.with_features(changed))

    def select(self, wanted: Tensor) -> Queries:
        """Return only some of the copies, each as a graph with one copy. An ensemble shares out a call in this way.

        For any model, `predict(queries.select(wanted))[:, 0]` is `predict(queries)[wanted]`.

        Args:
            wanted: Which copies to keep, bool [graphs, copies].

        Raises:
            ValueError: If `wanted` has another shape or type, or keeps no copy.
        """
        shape = (len(self), self.copies)
        if wanted.dtype != torch.bool or wanted.shape != shape:
            raise ValueError(f"select takes bool [graphs, copies] = {shape}, not {wanted.dtype} {tuple(wanted.shape)}")
        if self._table is not None:
            table, numbers = self._compact()
            return Queries._of_table(table, numbers[wanted.numpy().ravel()])
        x = self.x
        pairs = wanted.nonzero().tolist()
        graphs = [self._graphs[graph] for graph, _ in pairs]
        return Queries(graphs, [x[graph][number][None] for graph, number in pairs])

    def hashes(self) -> Tensor:
        """Return a 64-bit hash of each copy, as int64 [graphs, copies], by which a known graph can be recognised.

        Two copies share a hash if they have the same node features, edges and edge features, in the same order.
        """
        table, numbers = self._compact()
        return torch.from_numpy(table.hashes().ravel()[numbers]).view(len(self), self.copies)

    def digest(self) -> str:
        """Return a cheap key for remembering answers. Queries share it only if they ask the same, in the same order."""
        table = self._whole_table()
        return digest(*table.union, *(table.changed or ()))

    @property
    def _union(self) -> Union | None:
        """What `graphs` would hold, if the queries are still in the compact form. Otherwise None."""
        return None if self._table is None else self._whole_table().union

    def _compact(self) -> tuple[CopyTable, np.ndarray]:
        """Return a table, and the rising numbers of those of its copies that are asked about."""
        table = self._table
        if table is None:
            table = CopyTable(Union.of(self._graphs))
            if self._x is not None:
                x = torch.cat(self._x, dim=1).float().numpy(force=True)
                table = table.with_features(x) if self.copies > 1 else CopyTable(table.union._replace(x=x[0]))
        return table, np.arange(len(self) * self.copies) if self._selected is None else self._selected

    def _whole_table(self) -> CopyTable:
        """Return a table that holds what is asked about and nothing else."""
        table, numbers = self._compact()
        return table if self._selected is None else CopyTable(table.union_of(numbers))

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
