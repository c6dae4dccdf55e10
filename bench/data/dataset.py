"""A cleaned dataset in compact form. Dense features are built only for the graphs that are asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from bench.errors import InputError
from bench.hashing import digest, fingerprint

# Node labels that span up to this many values get a column each, used or not, as in PyG (DD: 89 for its 82).
_DENSE_SPAN = 1000


class Raw(NamedTuple):
    """Graphs as a source gives them, with nodes numbered across the whole dataset from 0."""

    name: str
    graph_of: np.ndarray  # [nodes]
    edges: np.ndarray  # [edges, 2]
    y: np.ndarray  # [graphs]
    attributes: np.ndarray  # [nodes, attributes]
    labels: np.ndarray  # [nodes, label columns]
    unscaled: tuple[int, ...] = ()  # attribute columns that are never standardised
    has_edge_features: bool = False


class Graph(NamedTuple):
    id: int  # the position in the source, from 0
    y: int
    edge_index: np.ndarray  # [2, edges]
    attributes: np.ndarray  # [nodes, attributes]
    hot: np.ndarray  # the columns that are 1, counted from after the attributes: [nodes, label columns]


@dataclass(frozen=True)
class Dataset:
    name: str
    graphs: tuple[Graph, ...]
    classes: int
    features: int
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.graphs)

    @cached_property
    def y(self) -> np.ndarray:
        return np.array([graph.y for graph in self.graphs])

    @cached_property
    def ids(self) -> np.ndarray:
        return np.array([graph.id for graph in self.graphs])

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(graph.attributes) for graph in self.graphs])

    @cached_property
    def fingerprint(self) -> str:
        """Of the content, so the same for a zip, a folder and a file saved another way."""
        return fingerprint(self.classes, self.features, *(part for graph in self.graphs for part in graph))

    def take(self, positions: np.ndarray) -> Dataset:
        return replace(self, graphs=tuple(self.graphs[i] for i in positions))

    def relabelled(self, y: np.ndarray) -> Dataset:
        return replace(self, graphs=tuple(g._replace(y=int(c)) for g, c in zip(self.graphs, y, strict=True)))

    def data(self, position: int | np.integer, *, labelled: bool = True) -> Data:
        """A new PyG graph, which shares no memory with the dataset."""
        graph = self.graphs[position]
        nodes, attributes = graph.attributes.shape
        x = np.zeros((nodes, self.features), np.float32)
        x[:, :attributes] = graph.attributes
        x[np.arange(nodes)[:, None], attributes + graph.hot] = 1
        data = Data(x=torch.from_numpy(x), edge_index=torch.from_numpy(graph.edge_index.astype(np.int64)))
        if labelled:
            data.y = torch.tensor([graph.y])
        return data


def _one_hot_columns(labels: np.ndarray) -> tuple[np.ndarray, int]:
    hot, width = np.empty(labels.shape, np.int32), 0
    for j, column in enumerate(labels.T):
        dense = int(column.max()) - int(column.min()) < _DENSE_SPAN
        codes = column - column.min() if dense else np.unique(column, return_inverse=True)[1]
        hot[:, j] = width + codes
        width += int(codes.max()) + 1
    return hot, width


def _standardised(raw: Raw, attributes: np.ndarray) -> np.ndarray:
    varies = np.ptp(attributes, axis=0) > 0
    mean = np.where(varies, attributes.mean(axis=0), 0)  # a constant column stays: it may be the only feature
    spread = np.where(varies, attributes.std(axis=0), np.where(attributes[0] == 0, 1, np.abs(attributes[0])))
    mean[list(raw.unscaled)], spread[list(raw.unscaled)] = 0, 1
    return (attributes - mean) / spread


def prepare(raw: Raw, *, standardise: bool) -> Dataset:
    """Featurise, and drop self-loops, repeated edges, graphs without nodes and repeated graphs."""
    nodes = len(raw.graph_of)
    order = np.argsort(raw.graph_of, kind="stable")
    node_ptr = np.searchsorted(raw.graph_of[order], np.arange(len(raw.y) + 1))
    source, target = np.argsort(order)[raw.edges[raw.edges[:, 0] != raw.edges[:, 1]]].T
    pairs = np.sort(source * nodes + target)
    edges = np.stack(np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], nodes))
    edge_ptr = np.searchsorted(edges[0], node_ptr)

    attributes, labels = raw.attributes[order], raw.labels[order]
    if not attributes.shape[1] and not labels.shape[1]:
        labels = np.bincount(edges[0], minlength=nodes)[:, None]
    hot, hot_width = _one_hot_columns(labels)
    attributes = (_standardised(raw, attributes) if standardise else attributes).astype(np.float32) + 0  # no -0.0

    distinct: dict[str, Graph] = {}
    filled = np.flatnonzero(np.diff(node_ptr))
    for i in filled:
        rows = slice(node_ptr[i], node_ptr[i + 1])
        edge_index = (edges[:, edge_ptr[i] : edge_ptr[i + 1]] - node_ptr[i]).astype(np.int32)
        graph = Graph(int(i), int(raw.y[i]), edge_index, attributes[rows], hot[rows])
        distinct.setdefault(digest(graph.edge_index, graph.attributes, graph.hot), graph)

    notes = []
    if len(filled) < len(raw.y):
        notes.append(f"dropped {len(raw.y) - len(filled)} graphs without nodes")
    if len(distinct) < len(filled):
        notes.append(f"dropped {len(filled) - len(distinct)} duplicate graphs")
    if not edges.size:
        notes.append("no graph has an edge")
    if raw.has_edge_features:
        notes.append("edge features are not used")
    classes, y = np.unique([graph.y for graph in distinct.values()], return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"{raw.name} has a single class among its {len(distinct)} distinct graphs; it needs two.")
    features = attributes.shape[1] + hot_width
    return Dataset(raw.name, tuple(distinct.values()), len(classes), features, tuple(notes)).relabelled(y)


def check_classes(y: np.ndarray, where: str) -> None:
    classes = len(np.unique(y))
    if classes < 2:
        raise InputError(f"{where}: every graph has the single class {y[0]}; a classifier needs two.")
    if classes > max(len(y) / 4, 10):
        raise InputError(
            f"{where}: {classes} different values for {len(y)} graphs are regression targets, not classes."
        )
