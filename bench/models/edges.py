"""Edge features for plug-ins that know only x and edge_index.

Such a plug-in calls a model without them, drops or adds edges and leaves `edge_attr` as it was, or builds graphs anew.
So the harness says which graphs are at hand, and the features are found again among those.
"""

from __future__ import annotations

import copy
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

_UNMATCHED = (
    "A plug-in made a graph without edge_attr, and its nodes are not numbered as in a graph that it was given. Each "
    "edge gets the features of a given edge between equal nodes, or zeros. Set edge_attr to choose them."
)


class Edges(NamedTuple):
    """A graph or a batch as it was before a plug-in had it."""

    x: Tensor
    edge_index: Tensor
    edge_attr: Tensor

    @classmethod
    def of(cls, graph: Data) -> Edges:
        return cls(graph.x, graph.edge_index, graph.edge_attr)

    def find(self, edge_index: Tensor) -> np.ndarray:
        """For each of these edges, the position of the same edge here, else of its reverse, else -1."""
        source, target = self.edge_index.numpy(force=True)
        own = source << 32 | target
        order = np.append(own.argsort(kind="stable"), -1)
        ordered = np.append(own[order[:-1]], np.iinfo(np.int64).max)
        source, target = edge_index.numpy(force=True)
        found = np.full(len(source), -1)
        for keys in (target << 32 | source, source << 32 | target):
            at = ordered.searchsorted(keys)
            found = np.where(ordered[at] == keys, order[at], found)
        return found

    def numbers_nodes_as(self, x: Tensor, edge_index: Tensor) -> bool:
        """Whether node i there is node i here, as far as the features and the edges show."""
        if len(x) < len(self.x):
            return False
        if torch.equal(x[: len(self.x)], self.x):
            return True
        if len(x) > len(self.x) or torch.equal(x.sort(0).values, self.x.sort(0).values):
            return False
        return 2 * (self.find(edge_index) >= 0).sum() >= min(edge_index.shape[1], self.edge_index.shape[1])

    def only_renumbered(self, x: Tensor, edge_index: Tensor) -> bool:
        """Whether the edges are these, in this order, between nodes that have changed places."""
        same_size = x.shape == self.x.shape and edge_index.shape == self.edge_index.shape
        return same_size and not torch.equal(x, self.x) and torch.equal(x[edge_index], self.x[self.edge_index])

    def features_of(self, x: Tensor, edge_index: Tensor) -> Tensor | None:
        """Those of a changed copy, with zeros for new edges; None if its nodes cannot be told by their numbers."""
        same_edges = len(x) == len(self.x) and torch.equal(edge_index, self.edge_index)
        if same_edges or self.only_renumbered(x, edge_index):
            return self.edge_attr
        if not self.numbers_nodes_as(x, edge_index):
            return None
        padded = torch.cat([self.edge_attr, self.edge_attr.new_zeros(1, *self.edge_attr.shape[1:])])
        return padded[torch.from_numpy(self.find(edge_index))]


def _key(values: Tensor) -> bytes:
    return values.numpy(force=True).tobytes()


def _ends(x: Tensor, edge_index: Tensor) -> list[bytes]:
    """For each edge, the features of its two nodes."""
    return [pair.tobytes() for pair in x.numpy(force=True)[edge_index.numpy(force=True).T]]


class Originals:
    """The graphs that a plug-in was given. `read` is called only if features have to be found."""

    def __init__(self, read: Callable[[], Sequence[Edges]]) -> None:
        self._read = read

    @classmethod
    def of(cls, graphs: Sequence[Data]) -> Originals:
        before = [Edges.of(graph) for graph in graphs if graph.edge_attr is not None]
        return cls(lambda: before)

    @cached_property
    def _graphs(self) -> Sequence[Edges]:
        return self._read()

    @cached_property
    def _index(self) -> dict[object, list[Edges]]:
        index = defaultdict(list)
        for graph in self._graphs:
            for key in self._keys(graph.x, graph.edge_index):
                index[key].append(graph)
        return index

    @cached_property
    def _by_ends(self) -> dict[bytes, Tensor]:
        return {
            ends: row for g in self._graphs for ends, row in zip(_ends(g.x, g.edge_index), g.edge_attr, strict=True)
        }

    @staticmethod
    def _keys(x: Tensor, edge_index: Tensor) -> list[object]:
        """What a changed copy may still share with its original, the most telling first."""
        return [("x", hash(_key(x))), ("edges", len(x), hash(_key(edge_index))), ("nodes", len(x))]

    def features_of(self, x: Tensor, edge_index: Tensor, likely: Edges | None = None) -> Tensor | None:
        """The edge features of one graph that was made from an original, perhaps from `likely`."""
        if not self._graphs:
            return None
        first = self._graphs[0].edge_attr
        x, edge_index = x.detach().to(first.device), edge_index.to(first.device)

        def likeness(graph: Edges) -> tuple[int, float]:
            distance = float((graph.x - x).abs().sum()) if graph.x.shape == x.shape else np.inf
            return int((graph.find(edge_index) >= 0).sum()), -distance

        equal_x, equal_edges, equal_size = (self._index.get(key, []) for key in self._keys(x, edge_index))
        sure = equal_x or equal_edges
        if likely is not None and not sure and (found := likely.features_of(x, edge_index)) is not None:
            return found
        if candidates := sure or equal_size:
            found = max(candidates, key=likeness).features_of(x, edge_index)
            if found is not None:
                return found
        warnings.warn(_UNMATCHED, stacklevel=1)
        near = {} if likely is None else Originals(lambda: [likely])._by_ends
        zeros = first.new_zeros(first.shape[1:])
        rows = [near.get(ends, self._by_ends.get(ends, zeros)) for ends in _ends(x, edge_index)]
        return torch.stack(rows) if rows else first[:0]

    def completed(self, graphs: Sequence[Data]) -> Sequence[Data]:
        """The graphs, or copies of them, each with the right features for its edges."""
        paired = self._graphs if len(graphs) == len(self._graphs) else [None] * len(graphs)
        done = list(graphs)
        for i, (graph, likely) in enumerate(zip(graphs, paired, strict=True)):
            if self._graphs and _is_stale(graph, likely):
                done[i] = copy.copy(graph)
                done[i].edge_attr = self.features_of(graph.x, graph.edge_index, likely)
        return done


def _is_stale(graph: Data, before: Edges | None) -> bool:
    """Whether the graph lacks edge features, or has those of edges that it had before."""
    edge_index, edge_attr = graph.edge_index, graph.edge_attr
    if edge_attr is None or len(edge_attr) != edge_index.shape[1]:
        return True
    if before is None or edge_index is before.edge_index:
        return False
    return torch.equal(edge_attr, before.edge_attr) and not torch.equal(edge_index, before.edge_index)


def realign(batch: Data, before: Edges) -> None:
    """Give the batch the features of the edges that an augmentation left it with."""
    if _is_stale(batch, before):
        found = before.features_of(batch.x, batch.edge_index)
        batch.edge_attr = _graph_by_graph(batch.x, batch.edge_index, batch.batch) if found is None else found


_originals: ContextVar[Originals] = ContextVar("originals", default=Originals(list))  # noqa: B039
_batch: ContextVar[Edges | None] = ContextVar("batch", default=None)


@contextmanager
def given(originals: Originals) -> Iterator[None]:
    """Meanwhile, graphs that lack edge features get them from these."""
    token = _originals.set(originals)
    try:
        yield
    finally:
        _originals.reset(token)


@contextmanager
def working_on(batch: Data | None) -> Iterator[None]:
    """Meanwhile, a model that is called on this batch's edge_index gets its edge_attr."""
    token = _batch.set(None if batch is None or batch.edge_attr is None else Edges.of(batch))
    try:
        yield
    finally:
        _batch.reset(token)


def completed(graphs: Sequence[Data]) -> Sequence[Data]:
    return _originals.get().completed(graphs)


def features_for(x: Tensor, edge_index: Tensor, batch: Tensor | None) -> Tensor | None:
    """The edge features that a caller left out. None if no graphs at hand have any."""
    current = _batch.get()
    if current is not None and edge_index is current.edge_index:
        return current.edge_attr
    return _graph_by_graph(x, edge_index, batch)


def _graph_by_graph(x: Tensor, edge_index: Tensor, batch: Tensor | None) -> Tensor | None:
    owner = edge_index.new_zeros(len(x)) if batch is None else batch
    number, features = torch.empty_like(owner), None
    for graph in owner.unique():
        nodes, edges = (owner == graph).nonzero()[:, 0], owner[edge_index[0]] == graph
        number[nodes] = torch.arange(len(nodes), device=nodes.device)
        found = _originals.get().features_of(x[nodes], number[edge_index[:, edges]])
        if found is None:
            return None
        if features is None:
            features = found.new_empty(len(edges), *found.shape[1:], device=x.device)
        features[edges] = found.to(x.device)
    return features
