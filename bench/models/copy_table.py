"""Copies of some graphs that differ only in their node features, in one set of arrays.

This is the compact form of `Queries`. The copies of a graph share its edges, and hold only those features that are
not zero in all of them. Copies are numbered graph after graph: copy c of graph g has the number `g * copies + c`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bench.data.graphs import pointers, rows_of_runs
from bench.data.splitmix import INCREMENT, compiled_with_splitmix, splitmix64
from bench.models.kernels.arrays import Sparse, compress
from bench.models.union import Union, ranges_within


@dataclass(frozen=True, eq=False)
class CopyTable:
    """The same number of copies of each of some graphs. Nobody may change its arrays.

    Attributes:
        union: The graphs.
        changed: The features that stand in for `union.x`. Their `value` has a row for each copy, [copies, entries].
            If this is None, the only copy of each graph is the graph itself.
        prepared_edges: What models have worked out from the edges, kept for the next model that is asked.
    """

    union: Union
    changed: Sparse | None = None
    prepared_edges: dict[Any, Any] = field(default_factory=dict)

    @property
    def copies(self) -> int:
        """The number of copies of each graph."""
        return 1 if self.changed is None else len(self.changed.value)

    @cached_property
    def sparse_features(self) -> Sparse:
        """The features of all copies, in the form of `changed`."""
        return _as_one_copy(self.union.x) if self.changed is None else self.changed

    @cached_property
    def dense_features(self) -> np.ndarray:
        """The features of all copies, [copies, nodes, features]."""
        if self.changed is None:
            return self.union.x[None]
        pointer, column, values = self.changed
        nodes, features = self.union.x.shape
        places = np.repeat(np.arange(nodes) * features, np.diff(pointer)) + column
        dense = np.zeros((self.copies, nodes * features), np.float32)
        for row, own_values in zip(dense, values, strict=True):
            row[places] = own_values
        return dense.reshape(self.copies, nodes, features)

    def with_features(self, x: np.ndarray) -> CopyTable:
        """Return copies of the same graphs that have the float32 features `x`, [copies, nodes, features]."""
        is_used = (x != 0).any(axis=0)
        pointer, column, _ = compress(is_used.astype(np.float32))
        values = x.reshape(len(x), is_used.size)
        if len(column) < is_used.size:
            values = values.take(np.flatnonzero(is_used), axis=1)
        return replace(self, changed=Sparse(pointer, column, np.ascontiguousarray(values)))

    def union_of(self, numbers: np.ndarray) -> Union:
        """Return the copies with these numbers, each as a graph of its own."""
        union = self.union
        graph_of, copy_of = np.divmod(numbers, self.copies)
        nodes, node_ptr = rows_of_runs(union.node_ptr, graph_of)
        edges, edge_ptr = rows_of_runs(union.edge_ptr, graph_of)
        node_shifts = node_ptr[:-1] - union.node_ptr[graph_of]
        return Union(
            self.dense_features[np.repeat(copy_of, np.diff(node_ptr)), nodes],
            union.edge_index.take(edges, axis=1) + np.repeat(node_shifts, np.diff(edge_ptr)),
            node_ptr,
            edge_ptr,
            None if union.edge_attr is None else union.edge_attr[edges],
        )

    def pieces(self, numbers: np.ndarray, most_nodes: int) -> Iterator[Union]:
        """Yield the copies with these rising numbers, in unions of at most `most_nodes` nodes or else of one graph."""
        is_whole_union = self.changed is None and len(numbers) == self.union.size
        sizes = np.diff(self.union.node_ptr)[numbers // self.copies]
        for start, stop in ranges_within(pointers(sizes), most_nodes):
            yield self.union.part(start, stop) if is_whole_union else self.union_of(numbers[start:stop])

    def hashes(self) -> np.ndarray:
        """Return a 64-bit hash of each copy's features, edges and edge features, as int64 [graphs, copies]."""
        union = self.union
        local_edges = union.edge_index - np.repeat(union.node_ptr[:-1], np.diff(union.edge_ptr))
        hashes = _hash_each_graph(self.sparse_features, union.node_ptr)
        for rows in (local_edges.T, union.edge_attr):
            if rows is not None:
                matrix = _as_one_copy(rows[:, None] if rows.ndim == 1 else rows)
                hashes = hashes * INCREMENT + _hash_each_graph(matrix, union.edge_ptr)
        return hashes.view(np.int64)


def _as_one_copy(matrix: np.ndarray) -> Sparse:
    """Return a dense matrix in the form of `CopyTable.changed`."""
    pointer, column, value = compress(np.ascontiguousarray(matrix, np.float32))
    return Sparse(pointer, column, value[None])


@compiled_with_splitmix
def _hash_each_graph(matrix: Sparse, row_ptr: np.ndarray) -> np.ndarray:
    """Hash each graph's rows of a matrix. A zero counts the same whether it is stored or left out.

    Args:
        matrix: The rows of all graphs, in the form of `CopyTable.changed`.
        row_ptr: Graph g has the rows from row_ptr[g] up to row_ptr[g + 1], [graphs + 1].

    Returns:
        The hashes as uint64, [graphs, copies].
    """
    hashes = np.empty((len(row_ptr) - 1, len(matrix.value)), np.uint64)
    for graph in range(len(hashes)):
        first = row_ptr[graph]
        rows = row_ptr[graph + 1] - first
        for copy in range(len(matrix.value)):
            values = matrix.value[copy]
            total = splitmix64(np.uint64(rows))
            for row in range(first, first + rows):
                row_key = splitmix64(np.uint64(row - first))
                for entry in range(matrix.pointer[row], matrix.pointer[row + 1]):
                    if values[entry] != 0:
                        bits = np.uint64(np.float32(values[entry]).view(np.uint32))
                        total += splitmix64(row_key + (np.uint64(matrix.column[entry]) << np.uint64(32)) + bits)
            hashes[graph, copy] = total
    return hashes
