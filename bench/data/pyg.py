"""Read a PyG dataset or a list of `Data`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch_geometric.data import Data

from bench.data import limits
from bench.data.dataset import Raw, check_classes
from bench.errors import InputError


def _array(values: object) -> np.ndarray:
    return torch.as_tensor(values).detach().to_dense().cpu().double().numpy()


def _parts(graph: Data, where: str) -> tuple[np.ndarray, np.ndarray, int]:
    if not isinstance(graph, Data):
        raise InputError(f"{where} is a {type(graph).__name__}, not a torch_geometric.data.Data.")
    y = np.empty(0) if graph.y is None else _array(graph.y).ravel()
    if len(y) != 1 or not y[0].is_integer():
        raise InputError(f"{where}: y must be one whole number, the class; regression targets are not supported.")
    nodes = graph.num_nodes or 0
    x = np.empty((nodes, 0)) if graph.x is None else _array(graph.x)
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or len(x) != nodes or not (np.abs(x) <= np.finfo(np.float32).max).all():
        raise InputError(f"{where}: x must be [nodes, features], without NaN or infinite values.")
    if graph.edge_index is None and "adj_t" in graph:
        raise InputError(f"{where}: edges must be in edge_index, not adj_t.")
    edges = np.empty((2, 0)) if graph.edge_index is None or not graph.edge_index.numel() else _array(graph.edge_index)
    if edges.ndim != 2 or len(edges) != 2 or not ((edges >= 0) & (edges < nodes)).all():
        raise InputError(f"{where}: edge_index must be [2, edges], with nodes from 0 to {nodes - 1}.")
    return x, edges.T.astype(np.int64), int(y[0])


def read_pyg(graphs: Sequence[Data], name: str) -> Raw:
    """`x` counts as attributes. Its columns of only 0 and 1 are taken for one-hot labels and are not standardised."""
    parts, nodes, width = [], 0, None
    for i, graph in enumerate(graphs):
        if isinstance(graph, Data):
            nodes += graph.num_nodes or 0
            limits.require_at_most(nodes, limits.NODES, f"Nodes in {name}")
            limits.require_at_most(nodes * graph.num_node_features, limits.FEATURE_VALUES, f"Feature values in {name}")
        x, edges, y = _parts(graph, f"{name}, graph {i}")
        if len(x):
            width = x.shape[1] if width is None else width
            if x.shape[1] != width:
                raise InputError(f"{name}, graph {i}: {x.shape[1]} features a node, where earlier graphs have {width}.")
        parts.append((x, edges + nodes - len(x), y, "edge_attr" in graph or "edge_weight" in graph))
    if not nodes:
        raise InputError(f"{name} has no graph with nodes.")
    xs, edge_lists, ys, edge_features = zip(*parts, strict=True)
    check_classes(np.array(ys), name)
    attributes = np.concatenate([x for x in xs if len(x)])
    return Raw(
        name,
        graph_of=np.repeat(np.arange(len(xs)), [len(x) for x in xs]),
        edges=np.concatenate(edge_lists),
        y=np.array(ys),
        attributes=attributes,
        labels=np.empty((nodes, 0), np.int64),
        unscaled=tuple(np.flatnonzero(((attributes == 0) | (attributes == 1)).all(axis=0))),
        has_edge_features=any(edge_features),
    )
