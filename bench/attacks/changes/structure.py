"""Changes to the nodes and edges of any graphs. The package's docstring describes the arguments that all changes take.

Where `size` is a number of nodes or edges, a size below 1 is a share of those that the graph has.
"""

import numpy as np

from bench.attacks.changes.randomness import GraphRandom
from bench.attacks.changes.surgery import (
    EdgeFeatures,
    beside_a_donor,
    how_many,
    keep_nodes,
    rebuilt,
    side_by_side,
    with_edges,
    with_leaves,
)
from bench.data.dataset import Dataset
from bench.data.graphs import Graphs


def renumber(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Put each graph's nodes in a random order. The size is not used."""
    order = random.permutation(graphs.sizes)
    new_number = np.argsort(order)
    return rebuilt(graphs, order, new_number[graphs.ends], np.arange(graphs.ends.shape[1]))


def double(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Make each graph two unjoined copies of itself. The size is not used.

    This changes every count and hash of the graph, and no mean or maximum over its nodes.
    """
    doubled, _ = side_by_side(graphs, graphs)
    return doubled


def join(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Join a random node of each graph to a donor graph, which is larger than about a share `size` of the dataset."""
    combined, _ = beside_a_donor(graphs, size, random, data)
    one_each = np.ones_like(graphs.sizes)
    own_nodes = random.below(graphs.sizes, one_each)
    first_donor_nodes = graphs.sizes
    ends = combined.node_ptr[:-1] + np.stack([own_nodes, first_donor_nodes])
    return with_edges(combined, ends, _donated_edge_features(data, random, one_each))


def drop_nodes(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Remove `size` random nodes from each graph, but never its last one."""
    counts = np.minimum(how_many(size, graphs.sizes), graphs.sizes - 1)
    return keep_nodes(graphs, ~random.subset(counts, graphs.sizes))


def add_nodes(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Add `size` nodes to each graph. Each is attached to a random node, and has that node's features."""
    counts = how_many(size, graphs.sizes)
    hosts = _random_nodes(graphs, random, counts)
    grown, _ = with_leaves(graphs, hosts, _donated_edge_features(data, random, counts))
    return grown


def drop_edges(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Remove `size` random edges from each graph, in both directions."""
    nodes = len(graphs.owner)
    pairs, pair_of_edge = np.unique(_pair_numbers(graphs.ends, nodes), return_inverse=True)
    pair_counts = np.bincount(graphs.owner[pairs // nodes], minlength=len(graphs))
    dropped = random.subset(how_many(size, pair_counts), pair_counts)
    edges = np.flatnonzero(~dropped[pair_of_edge])
    return rebuilt(graphs, np.arange(nodes), graphs.ends.take(edges, axis=1), edges)


def add_edges(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Draw `size` pairs of nodes in each graph, and join those that are two nodes and are not yet joined."""
    nodes = len(graphs.owner)
    counts = how_many(size, np.diff(graphs.edge_ptr) // 2)
    sources = _random_nodes(graphs, random, counts)
    targets = _random_nodes(graphs, random, counts)
    attributes, hot = _donated_edge_features(data, random, counts)

    ends = np.stack([sources, targets])
    pairs, first_draws = np.unique(_pair_numbers(ends, nodes), return_index=True)
    is_loop = sources[first_draws] == targets[first_draws]
    exists = np.isin(pairs, _pair_numbers(graphs.ends, nodes))
    new = first_draws[~is_loop & ~exists]
    return with_edges(graphs, ends[:, new], (attributes[new], hot[new]))


def _random_nodes(graphs: Graphs, random: GraphRandom, counts: np.ndarray) -> np.ndarray:
    """Draw counts[g] nodes of each graph g, with replacement. They are numbered across all graphs."""
    return np.repeat(graphs.node_ptr[:-1], counts) + random.below(graphs.sizes, counts)


def _donated_edge_features(data: Dataset, random: GraphRandom, counts: np.ndarray) -> EdgeFeatures:
    """Draw the features of counts[g] new edges for each graph g, from all the edges of the dataset."""
    donors = data.graphs
    if not len(donors.edge_hot):
        return np.empty((counts.sum(), 0), np.float32), np.empty((counts.sum(), 0), np.int32)
    rows = random.below(len(donors.edge_hot), counts)
    return donors.edge_attributes[rows], donors.edge_hot[rows]


def _pair_numbers(ends: np.ndarray, nodes: int) -> np.ndarray:
    """Return a number for each edge of `ends` [2, edges], which only the edges between the same two nodes share."""
    return np.minimum(*ends) * nodes + np.maximum(*ends)
