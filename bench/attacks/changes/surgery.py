"""The steps that changes are made of: keeping, adding and joining the nodes and edges of many graphs at once.

Nodes and edges are numbered across all the graphs here, as in `Graphs.ends`. Every step leaves the edges sorted, and
adds or removes the two directions of an edge together, so that a copy looks like a graph of the dataset.
"""

from dataclasses import replace

import numpy as np

from bench.attacks.changes.randomness import GraphRandom
from bench.data.dataset import Dataset
from bench.data.graphs import Graphs, pointers

EdgeFeatures = tuple[np.ndarray, np.ndarray]
"""The rows of `Graphs.edge_attributes` and of `Graphs.edge_hot` for some new edges."""

_DONOR_GRAPHS = 32
"""A donor graph is drawn from this many, which are the closest to the wanted size."""


def how_many(size: float, available: np.ndarray) -> np.ndarray:
    """Turn a change's size into a number of nodes or edges for each graph.

    Args:
        size: A count if it is 1 or more, and otherwise a share.
        available: How many each graph has, [graphs].

    Returns:
        Counts of at least 1, [graphs]. They may exceed `available`.
    """
    if size >= 1:
        return np.full(len(available), int(size))
    return np.maximum(np.rint(size * available), 1).astype(np.int64)


def rebuilt(graphs: Graphs, nodes: np.ndarray, ends: np.ndarray, edges: np.ndarray) -> Graphs:
    """Build new graphs from the rows of old ones.

    Args:
        graphs: The old graphs.
        nodes: For each new node, the old node whose features and graph it has, [new nodes], graph after graph.
        ends: The new edges in any order, by the numbers of the new nodes, [2, new edges].
        edges: For each new edge, the old edge whose features it has, [new edges].
    """
    node_ptr = pointers(np.bincount(graphs.owner[nodes], minlength=len(graphs)))
    sort_keys = ends[0] * len(nodes) + ends[1]
    if (sort_keys[1:] < sort_keys[:-1]).any():
        order = np.argsort(sort_keys)
        ends = ends.take(order, axis=1)
        edges = edges[order]
    edge_ptr = np.searchsorted(ends[0], node_ptr)
    edge_index = (ends - np.repeat(node_ptr[:-1], np.diff(edge_ptr))).astype(np.int32)
    return replace(graphs.with_rows(nodes, edges), node_ptr=node_ptr, edge_ptr=edge_ptr, edge_index=edge_index)


def keep_nodes(graphs: Graphs, kept: np.ndarray) -> Graphs:
    """Return the graphs with only the nodes of the mask `kept`, [nodes], and the edges between those."""
    edges = np.flatnonzero(kept[graphs.ends[0]] & kept[graphs.ends[1]])
    new_number = np.cumsum(kept) - 1
    return rebuilt(graphs, np.flatnonzero(kept), new_number[graphs.ends.take(edges, axis=1)], edges)


def _rebuilt_with_edges(
    graphs: Graphs, nodes: np.ndarray, old_ends: np.ndarray, new_ends: np.ndarray, features: EdgeFeatures
) -> Graphs:
    """Rebuild the graphs with all their edges, which now have `old_ends`, and with `new_ends` in both directions."""
    attributes, hot = features
    # The new edges' features go after the old ones', where `rebuilt` can pick them.
    extended = replace(
        graphs,
        edge_index=np.hstack([graphs.edge_index, np.zeros((2, len(hot)), np.int32)]),
        edge_attributes=np.vstack([graphs.edge_attributes, attributes]),
        edge_hot=np.vstack([graphs.edge_hot, hot]),
    )
    old_rows = np.arange(old_ends.shape[1])
    new_rows = len(old_rows) + np.arange(new_ends.shape[1])
    ends = np.hstack([old_ends, new_ends, new_ends[::-1]])
    return rebuilt(extended, nodes, ends, np.concatenate([old_rows, new_rows, new_rows]))


def with_edges(graphs: Graphs, ends: np.ndarray, features: EdgeFeatures) -> Graphs:
    """Return the graphs with further edges, `ends` [2, new edges], each with its `features` in both directions."""
    return _rebuilt_with_edges(graphs, np.arange(len(graphs.owner)), graphs.ends, ends, features)


def with_leaves(graphs: Graphs, hosts: np.ndarray, features: EdgeFeatures) -> tuple[Graphs, np.ndarray]:
    """Attach a *leaf*, a new node with one edge, to each of some nodes.

    Args:
        graphs: The graphs.
        hosts: The nodes that get a leaf, [leaves]. A leaf has the features of its host.
        features: Those of the edge to each leaf.

    Returns:
        The new graphs, and the numbers that the leaves have in them, [leaves].
    """
    old_nodes = len(graphs.owner)
    nodes = np.concatenate([np.arange(old_nodes), hosts])
    order = np.argsort(graphs.owner[nodes], kind="stable")
    new_number = np.empty_like(order)
    new_number[order] = np.arange(len(order))
    leaves = new_number[old_nodes:]
    new_ends = np.stack([new_number[hosts], leaves])
    return _rebuilt_with_edges(graphs, nodes[order], new_number[graphs.ends], new_ends, features), leaves


def side_by_side(graphs: Graphs, others: Graphs) -> tuple[Graphs, np.ndarray]:
    """Make one graph of each graph and the one at its position in `others`, with no edge between the two.

    Returns:
        The combined graphs, and a mask [nodes] of their nodes that come from `graphs`. Those come first in each.
    """
    node_owners = np.concatenate([graphs.owner, others.owner])
    edge_owners = np.concatenate([graphs.owner[graphs.ends[0]], others.owner[others.ends[0]]])
    node_order = np.argsort(node_owners, kind="stable")
    edge_order = np.argsort(edge_owners, kind="stable")
    renumbered = others.edge_index + np.repeat(graphs.sizes, np.diff(others.edge_ptr)).astype(np.int32)
    combined = replace(
        graphs,
        node_ptr=graphs.node_ptr + others.node_ptr,
        edge_ptr=graphs.edge_ptr + others.edge_ptr,
        edge_index=np.hstack([graphs.edge_index, renumbered]).take(edge_order, axis=1),
        attributes=np.vstack([graphs.attributes, others.attributes])[node_order],
        hot=np.vstack([graphs.hot, others.hot])[node_order],
        edge_attributes=np.vstack([graphs.edge_attributes, others.edge_attributes])[edge_order],
        edge_hot=np.vstack([graphs.edge_hot, others.edge_hot])[edge_order],
    )
    return combined, node_order < len(graphs.owner)


def beside_a_donor(graphs: Graphs, quantile: float, random: GraphRandom, data: Dataset) -> tuple[Graphs, np.ndarray]:
    """Put one and the same graph of the dataset beside each of the graphs.

    Args:
        graphs: The graphs.
        quantile: The donor's number of nodes is close to this quantile of the dataset's.
        random: It chooses the donor.
        data: The dataset.

    Returns:
        The same as `side_by_side`.
    """
    distance = np.abs(data.sizes - np.quantile(data.sizes, min(quantile, 1)))
    donor = random.common.choice(np.argsort(distance, kind="stable")[:_DONOR_GRAPHS])
    return side_by_side(graphs, data.graphs.take(np.full(len(graphs), donor)))
