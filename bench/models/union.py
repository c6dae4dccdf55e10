"""Many graphs as a model reads them, in one set of NumPy arrays.

This is PyG's way of batching, the disjoint union, but it is far cheaper to make and to read than a `Data` for each
graph. It differs from `bench.data.graphs.Graphs` in that its feature matrices are built and it has no labels.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from bench.data.graphs import pointers

_BATCH_CLASS = type(Batch(_base_cls=Data))
"""PyG makes the class of a batch at run time, from that of its graphs."""


class Union(NamedTuple):
    """The disjoint union of some graphs.

    Attributes:
        x: The nodes' features as float32, [nodes, features].
        edge_index: The edges as int64, with the nodes numbered across the union, [2, edges].
        node_ptr: Graph g has the nodes from node_ptr[g] up to node_ptr[g + 1], [graphs + 1].
        edge_ptr: The same for its edges, [graphs + 1].
        edge_attr: The edges' features as float32, [edges, edge features], if they have any.
    """

    x: np.ndarray
    edge_index: np.ndarray
    node_ptr: np.ndarray
    edge_ptr: np.ndarray
    edge_attr: np.ndarray | None = None

    @classmethod
    def of(cls, graphs: Sequence[Data]) -> Union:
        """Join PyG graphs. Only their `x`, `edge_index` and `edge_attr` are read.

        Raises:
            ValueError: If any graph has `edge_attr`, and not every graph has a row of it for each edge.
        """
        features = [graph.x.numpy(force=True) for graph in graphs]
        edges = [graph.edge_index.numpy(force=True) for graph in graphs]
        edge_counts = [ends.shape[1] for ends in edges]
        node_ptr = pointers([len(x) for x in features])
        edge_ptr = pointers(edge_counts)
        edge_index = np.concatenate(edges, axis=1, dtype=np.int64) + np.repeat(node_ptr[:-1], np.diff(edge_ptr))

        edge_features = [graph.edge_attr for graph in graphs]
        edge_attr = None
        if any(rows is not None for rows in edge_features):
            if [None if rows is None else len(rows) for rows in edge_features] != edge_counts:
                raise ValueError("edge_attr must have a row for each edge of every graph")
            edge_attr = np.concatenate([rows.numpy(force=True) for rows in edge_features], dtype=np.float32)
        return cls(np.concatenate(features, dtype=np.float32), edge_index, node_ptr, edge_ptr, edge_attr)

    @classmethod
    def of_single_nodes(cls, x: np.ndarray) -> Union:
        """Make each row of `x` [graphs, features] a graph of one node."""
        return cls(x, np.empty((2, 0), np.int64), np.arange(len(x) + 1), np.zeros(len(x) + 1, np.int64))

    @property
    def size(self) -> int:
        """The number of graphs."""
        return len(self.node_ptr) - 1

    def part(self, start: int, stop: int) -> Union:
        """Return the graphs from `start` up to `stop`. Their features share their memory with this union."""
        node_ptr = self.node_ptr[start : stop + 1]
        edge_ptr = self.edge_ptr[start : stop + 1]
        edges = slice(edge_ptr[0], edge_ptr[-1])
        return Union(
            self.x[node_ptr[0] : node_ptr[-1]],
            self.edge_index[:, edges] - node_ptr[0],
            node_ptr - node_ptr[0],
            edge_ptr - edge_ptr[0],
            None if self.edge_attr is None else self.edge_attr[edges],
        )

    def apart(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
        """Yield each graph's `x`, `edge_index` and `edge_attr`. The features share their memory with this union."""
        local_edge_index = self.edge_index - np.repeat(self.node_ptr[:-1], np.diff(self.edge_ptr))
        node_ranges = pairwise(self.node_ptr.tolist())
        edge_ranges = pairwise(self.edge_ptr.tolist())
        for node_range, edge_range in zip(node_ranges, edge_ranges, strict=True):
            edges = slice(*edge_range)
            edge_attr = None if self.edge_attr is None else self.edge_attr[edges]
            yield self.x[slice(*node_range)], local_edge_index[:, edges], edge_attr

    def graphs(self) -> list[Data]:
        """Return each graph as a PyG `Data` with memory of its own."""
        graphs = []
        for x, edge_index, edge_attr in self.apart():
            edge_features = None if edge_attr is None else torch.from_numpy(edge_attr.copy())
            graphs.append(Data(torch.from_numpy(x.copy()), torch.from_numpy(edge_index.copy()), edge_features))
        return graphs

    def batch(self) -> Batch:
        """Return the same as `Batch.from_data_list(self.graphs())`, but faster. It has memory of its own."""
        fields = {"x": self.x.copy(), "edge_index": self.edge_index.copy()}
        field_ptrs = {"x": self.node_ptr, "edge_index": self.edge_ptr}
        if self.edge_attr is not None:
            fields["edge_attr"] = self.edge_attr.copy()
            field_ptrs["edge_attr"] = self.edge_ptr
        return as_batch(fields, field_ptrs)


def ranges_within(node_ptr: np.ndarray, most_nodes: int) -> Iterator[tuple[int, int]]:
    """Cut some graphs into consecutive parts, each of which has at most `most_nodes` nodes or else one graph.

    Args:
        node_ptr: Graph g has the nodes from node_ptr[g] up to node_ptr[g + 1], [graphs + 1].
        most_nodes: The limit.

    Yields:
        The position of each part's first graph, and that after its last.
    """
    start = 0
    while start < len(node_ptr) - 1:
        last_fitting = int(np.searchsorted(node_ptr, node_ptr[start] + most_nodes, side="right")) - 1
        stop = max(last_fitting, start + 1)
        yield start, stop
        start = stop


def as_batch(fields: dict[str, np.ndarray], field_ptrs: dict[str, np.ndarray]) -> Batch:
    """Make a PyG batch from arrays that are already joined.

    Args:
        fields: The batch's arrays by name, among them "x" and "edge_index". The batch shares their memory.
        field_ptrs: For each of them, where each graph's rows (or edges) start and the last one's end, [graphs + 1].

    Returns:
        A batch that `to_data_list` can take apart again.
    """
    node_ptr = field_ptrs["x"]
    graphs = len(node_ptr) - 1
    membership = {"batch": np.arange(graphs).repeat(node_ptr[1:] - node_ptr[:-1]), "ptr": node_ptr.copy()}

    # `Batch()` inspects signatures, which costs more than all the rest of this function.
    batch = object.__new__(_BATCH_CLASS)
    Data.__init__(batch)
    batch._store._mapping.update({name: torch.from_numpy(array) for name, array in (fields | membership).items()})

    # `to_data_list` needs to know where each graph lies, and what was added to its node numbers.
    batch._num_graphs = graphs
    batch._slice_dict = {name: torch.from_numpy(ptr) for name, ptr in field_ptrs.items()}
    first_nodes = batch._slice_dict["x"][:-1]
    batch._inc_dict = dict.fromkeys(field_ptrs, torch.zeros_like(first_nodes)) | {"edge_index": first_nodes}
    return batch
