"""Read a PyG dataset or a list of `Data`. These come from users, so every field is checked before it is used.

Several functions take `where`, which names the graph or the field at the start of an error's message.
"""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from bench.data import limits
from bench.data.raw import RawGraphs, check_classes
from bench.errors import InputError

_ALWAYS_READ = {"x", "edge_index", "y", "num_nodes"}
_EDGE_FIELDS = ("edge_attr", "edge_weight")
"""The first of these that any graph has gives the edges' features."""


class _CheckedGraph(NamedTuple):
    """What is taken from one `Data`.

    Attributes:
        id: Its position among the graphs that were given.
        y: Its class.
        x: Its nodes' features, [nodes, features].
        edges: Its edges, with the nodes numbered across the dataset, [edges, 2].
        edge_fields: Those of `_EDGE_FIELDS` that it has, which are not yet checked.
    """

    id: int
    y: int
    x: np.ndarray
    edges: np.ndarray
    edge_fields: dict[str, object]


def read_pyg(graphs: Sequence[Data], name: str) -> RawGraphs:
    """Read PyG graphs that each have one class. Those whose class is missing are left out, with a note.

    Args:
        graphs: The graphs. Their `x`, and their `edge_attr` or else `edge_weight`, become attributes.
        name: The dataset's name.

    Returns:
        The graphs, not yet cleaned.

    Raises:
        InputError: If a graph is malformed, the labels are not classes, or the dataset is empty or too large.
    """
    checked: list[_CheckedGraph] = []
    fields: set[str] = set()
    total_nodes = 0
    unlabelled = 0
    for position, graph in enumerate(graphs):
        where = f"{name}, graph {position}"
        if not isinstance(graph, Data):
            raise InputError(f"{where} is a {type(graph).__name__}, not a torch_geometric.data.Data.")
        y = _read_class(graph, where)
        if y is None:
            unlabelled += 1
            continue
        nodes, edges = _read_structure(graph, where)
        first_node = total_nodes
        total_nodes += nodes
        width = math.prod(getattr(graph.x, "shape", ())[1:])
        limits.require_at_most(total_nodes, limits.NODES, f"Nodes in {name}")
        limits.require_at_most(total_nodes * width, limits.FEATURE_VALUES, f"Feature values in {name}")
        x = np.empty((nodes, 0)) if graph.x is None else _as_matrix(graph.x, nodes, f"{where}: x", "nodes")
        edge_fields = {key: graph[key] for key in _EDGE_FIELDS if key in graph}
        checked.append(_CheckedGraph(position, y, x, edges + first_node, edge_fields))
        fields |= {key for key, value in graph if isinstance(value, torch.Tensor | np.ndarray | list)}

    if unlabelled and not checked:
        raise InputError(f"{name}: the label is missing from every graph. y must be one whole number, the class.")
    if not total_nodes:
        raise InputError(f"{name} has no graph with nodes.")
    return _joined(checked, name, fields, unlabelled)


def _joined(graphs: list[_CheckedGraph], name: str, fields: set[str], unlabelled: int) -> RawGraphs:
    """Lay the graphs end to end. `fields` are all the fields that they had, and `unlabelled` graphs were left out."""
    classes = np.array([graph.y for graph in graphs])
    check_classes(classes, name)

    edge_field = next((key for key in _EDGE_FIELDS if key in fields), None)
    unused = sorted(fields - _ALWAYS_READ - {edge_field})
    notes = []
    if unlabelled:
        notes.append(f"dropped {unlabelled} graphs whose label is missing (y is NaN or absent)")
    if unused:
        notes.append(f"the graphs' {', '.join(unused)} will not be used: put what a model needs into x or edge_attr")

    attributes = _stacked({graph.id: graph.x for graph in graphs if len(graph.x)}, name, "a node")
    raw = RawGraphs(
        name,
        graph_of=np.repeat(np.arange(len(graphs)), [len(graph.x) for graph in graphs]),
        edges=np.concatenate([graph.edges for graph in graphs]),
        y=classes,
        attributes=attributes,
        node_categories=np.empty((len(attributes), 0), np.int64),
        categories_in_attributes=True,
        ids=np.array([graph.id for graph in graphs]),
        notes=tuple(notes),
    )
    if edge_field is None or not len(raw.edges):
        return raw
    edge_attributes = _read_edge_features(graphs, name, edge_field)
    return raw._replace(edge_attributes=edge_attributes, weighted=edge_field == "edge_weight")


def _read_class(graph: Data, where: str) -> int | None:
    """Return the graph's class, or None if its `y` is absent, empty or NaN."""
    y = np.empty(0) if graph.y is None else _as_array(graph.y, f"{where}: y")
    if y.size > 1:
        raise InputError(
            f"{where}: y has the shape {list(y.shape)}, and must be one whole number, the class. Of several tasks, "
            "keep one; of a one-hot class, take the argmax. Labels of nodes are not supported."
        )
    if not y.size or np.isnan(y.item()):
        return None
    if not y.item().is_integer():
        raise InputError(f"{where}: y must be one whole number, the class; regression needs a table of molecules.")
    return int(y.item())


def _read_structure(graph: Data, where: str) -> tuple[int, np.ndarray]:
    """Return the graph's number of nodes, and its edges as [edges, 2]."""
    if graph.edge_index is None and ("adj_t" in graph or "adj" in graph):
        raise InputError(f"{where}: edges must be in edge_index, not adj_t or adj.")
    ends = np.empty(0) if graph.edge_index is None else _as_array(graph.edge_index, f"{where}: edge_index")
    if not ends.size:
        ends = np.empty((2, 0))
    all_whole = np.isfinite(ends).all() and (ends % 1 == 0).all()
    if ends.ndim != 2 or len(ends) != 2 or not all_whole:
        raise InputError(f"{where}: edge_index must be whole numbers in the shape [2, edges], not {list(ends.shape)}.")
    nodes = _count_nodes(graph, ends.astype(np.int64), where)
    if not ((ends >= 0) & (ends < nodes)).all():
        raise InputError(f"{where}: edge_index must be [2, edges], with nodes from 0 to {nodes - 1}.")
    return nodes, ends.T.astype(np.int64)


def _count_nodes(graph: Data, edge_index: np.ndarray, where: str) -> int:
    """Count the graph's nodes. PyG's own count works only if `x` and `edge_index` are tensors."""
    if "num_nodes" not in graph and graph.x is not None:
        if not hasattr(graph.x, "__len__") or getattr(graph.x, "ndim", 1) == 0:
            raise InputError(f"{where}: x must be a tensor of [nodes, features].")
        return len(graph.x)
    with_tensor = copy(graph).update({"edge_index": torch.from_numpy(edge_index)})
    return with_tensor.num_nodes or 0


def _read_edge_features(graphs: list[_CheckedGraph], name: str, field: str) -> np.ndarray:
    """Return one of `_EDGE_FIELDS` for all edges, [edges, features]. Every graph that has edges must have it."""
    matrices = {}
    for graph in graphs:
        if len(graph.edges):
            where = f"{name}, graph {graph.id}: {field}"
            matrices[graph.id] = _as_matrix(graph.edge_fields.get(field, ()), len(graph.edges), where, "edges")
    return _stacked(matrices, name, "an edge")


def _as_array(values: object, where: str) -> np.ndarray:
    """Convert a tensor, an array or a list to an array of float64."""
    try:
        if isinstance(values, torch.Tensor):
            return values.detach().to_dense().cpu().double().numpy()
        return np.asarray(values, float)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{where} must be a tensor of numbers, or an array or list that makes one.") from None


def _as_matrix(values: object, rows: int, where: str, unit: str) -> np.ndarray:
    """Convert features to a finite array [rows, features]. `unit` is what the message calls the rows."""
    array = _as_array(values, where)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or len(array) != rows or not (np.abs(array) <= np.finfo(np.float32).max).all():
        raise InputError(f"{where} must be [{unit}, features] for its {rows} {unit}, without NaN or infinite values.")
    return array


def _stacked(matrices: dict[int, np.ndarray], name: str, unit: str) -> np.ndarray:
    """Join the graphs' matrices, which are keyed by the graph's position, if all have the same width."""
    width = next(iter(matrices.values())).shape[1]
    for position, matrix in matrices.items():
        if matrix.shape[1] != width:
            raise InputError(
                f"{name}, graph {position}: {matrix.shape[1]} features {unit}, where earlier graphs have {width}."
            )
    return np.concatenate(list(matrices.values()))
