"""Keep edge features in line with edges that a defense has changed, or refuse the graphs if that cannot be done.

As in PyG, row i of a graph's `edge_attr` belongs to edge i of its `edge_index`.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

_LEFT_BEHIND = (
    "the model reads edge features, and a defense made or changed a graph's edges without them. "
    "Give `edge_attr` a row for each edge, in the order of `edge_index`."
)


def require_edge_features(graphs: Sequence[Data], given: Sequence[Data]) -> None:
    """Refuse graphs that a defense made without edge features, or with those of the edges that it replaced.

    The second mistake shows in a graph that has exactly the rows of a given one, though an edge and its reverse had
    the same features there and no longer do.

    Args:
        graphs: The graphs that the defense wants to train on or ask about.
        given: The graphs that the defense was given.

    Raises:
        ValueError: If a graph's edge features do not belong to its edges.
    """
    given_ids = {id(graph) for graph in given}
    made = [graph for graph in graphs if id(graph) not in given_ids]
    if not all(_has_row_for_each_edge(graph) for graph in made):
        raise ValueError(_LEFT_BEHIND)
    suspect_rows = {_row_bytes(graph) for graph in made if not _is_symmetric(graph)}
    if suspect_rows and any(_row_bytes(graph) in suspect_rows and _is_symmetric(graph) for graph in given):
        raise ValueError(_LEFT_BEHIND)


def have_symmetric_edge_features(graphs: Sequence[Data]) -> bool:
    """Return whether every edge has features, the same as its reverse. `require_edge_features` accepts such graphs."""
    return all(_has_row_for_each_edge(graph) and _is_symmetric(graph) for graph in graphs)


def keep_edge_features(batch: Data, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> None:
    """Mend the edge features of an augmented batch, in place.

    If only the edges were changed, those that stay keep their features, and new ones get zeros.

    Args:
        batch: The batch after the augmentation.
        x: Its node features before, [nodes, features].
        edge_index: Its edges before, [2, edges].
        edge_attr: Its edge features before, [edges, edge features].

    Raises:
        ValueError: If the nodes were changed too, so that the edges cannot be recognised.
    """
    if batch.edge_attr is edge_attr and not torch.equal(batch.edge_index, edge_index):
        if torch.equal(batch.x, x):
            # A new edge is found at position -1, which is this last row of zeros.
            padded = torch.cat([edge_attr, edge_attr.new_zeros(1, *edge_attr.shape[1:])])
            batch.edge_attr = padded[torch.from_numpy(_find_edges(batch.edge_index, edge_index))]
        elif not torch.equal(batch.x[batch.edge_index], x[edge_index]):  # these are equal if nodes were only renumbered
            raise ValueError(_LEFT_BEHIND)
    if not _has_row_for_each_edge(batch):
        raise ValueError(_LEFT_BEHIND)


def _has_row_for_each_edge(graph: Data) -> bool:
    return graph.edge_attr is not None and len(graph.edge_attr) == graph.edge_index.shape[1]


def _row_bytes(graph: Data) -> bytes:
    return graph.edge_attr.numpy(force=True).tobytes()


def _is_symmetric(graph: Data) -> bool:
    """Return whether every edge that has a reverse has the same features as its reverse."""
    reverse = _find_edges(graph.edge_index.flip(0), graph.edge_index)
    has_reverse = reverse >= 0
    rows = graph.edge_attr.numpy(force=True)
    return np.array_equal(rows[has_reverse], rows[reverse[has_reverse]])


def _find_edges(wanted: Tensor, edge_index: Tensor) -> np.ndarray:
    """Return the position of each wanted edge in `edge_index`, or -1 where it is not there."""
    wanted_keys = _edge_keys(wanted)
    keys = _edge_keys(edge_index)
    order = keys.argsort()
    # A key beyond all the others is sorted to one place past the end, where these arrays have a -1.
    candidates = np.append(order, -1)[keys.searchsorted(wanted_keys, sorter=order)]
    return np.where(np.append(keys, -1)[candidates] == wanted_keys, candidates, -1)


def _edge_keys(edge_index: Tensor) -> np.ndarray:
    """Return one integer for each edge, which holds both of its nodes."""
    source, target = edge_index.numpy(force=True)
    return source << 32 | target
