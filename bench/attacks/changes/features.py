"""Changes to the nodes' features. The package's docstring describes the arguments that all changes take.

A number moves in units of its column's standard deviation over the dataset, `Dataset.spread`. A category is only ever
replaced by another real one. That includes the attributes that the source had made one-hot, whose spread is 0.
"""

from dataclasses import replace

import numpy as np

from bench.attacks.changes.randomness import GraphRandom
from bench.attacks.changes.surgery import how_many
from bench.data.compiling import compiled
from bench.data.dataset import Dataset
from bench.data.graphs import Graphs

_DONOR_NODES = 1024
"""`substitute` looks for similar nodes in a sample of this size."""


def jitter(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Add independent noise of `size` standard deviations to each number of each node."""
    noise = random.centred(graphs.sizes * len(data.spread)).reshape(graphs.attributes.shape)
    return _moved(graphs, noise * (size * data.spread))


def shift(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Add the same noise of `size` standard deviations to all nodes of a graph. A negative size reverses it."""
    columns = len(data.spread)
    noise = random.centred(np.full(len(graphs), columns)).reshape(len(graphs), columns)
    moves = noise * (size * data.spread)
    return _moved(graphs, moves[graphs.owner])


def blend(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Move all nodes of a graph alike, so that its mean goes a share `size` of the way to that of a random graph."""
    donors = random.below(len(data), np.ones_like(graphs.sizes))
    differences = _mean_attributes(data.graphs)[donors] - _mean_attributes(graphs)
    moves = differences * (size * (data.spread > 0))
    return _moved(graphs, moves[graphs.owner])


def shuffle(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Replace each number, with the chance `size`, by that of a random node of its graph. No value is new."""
    shape = graphs.attributes.shape
    counts = graphs.sizes * len(data.spread)
    replaced = (random.uniform(counts).reshape(shape) < size) & (data.spread > 0)
    donors = graphs.node_ptr[graphs.owner, None] + random.below(graphs.sizes, counts).reshape(shape)
    donated = np.take_along_axis(graphs.attributes, donors, 0)
    return replace(graphs, attributes=np.where(replaced, donated, graphs.attributes))


def swap(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Give `size` nodes of each graph the categories of random nodes of the dataset. A size below 1 is a share."""
    counts = np.minimum(how_many(size, graphs.sizes), graphs.sizes)
    nodes = np.flatnonzero(random.subset(counts, graphs.sizes))
    donors = random.below(len(data.graphs.hot), counts)
    attributes = np.where(data.spread > 0, graphs.attributes[nodes], data.graphs.attributes[donors])
    return _with_node_features(graphs, nodes, attributes, data.graphs.hot[donors])


def substitute(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Give `size` nodes of each graph the features of similar nodes of other graphs. A size below 1 is a share.

    The copy is nearly the same graph, though few of its values are the graph's own.
    """
    real = data.graphs
    counts = np.minimum(how_many(size, graphs.sizes), graphs.sizes)
    nodes = np.flatnonzero(random.subset(counts, graphs.sizes))
    candidates = random.common.choice(len(real.hot), min(_DONOR_NODES, len(real.hot)), replace=False)

    wanted = data.node_encoding.matrix(graphs.attributes[nodes], graphs.hot[nodes], codes=False)
    offered = data.node_encoding.matrix(real.attributes[candidates], real.hot[candidates], codes=False)
    chosen = _closest(wanted, graphs.ids[graphs.owner[nodes]], offered.T.copy(), real.ids[real.owner[candidates]])
    donors = candidates[chosen]
    return _with_node_features(graphs, nodes, real.attributes[donors], real.hot[donors])


def _moved(graphs: Graphs, moves: np.ndarray) -> Graphs:
    """Return the graphs with `moves` [nodes, attributes] added to their attributes."""
    return replace(graphs, attributes=graphs.attributes + moves.astype(np.float32))


def _mean_attributes(graphs: Graphs) -> np.ndarray:
    """Return the mean over each graph's nodes, [graphs, attributes]."""
    return np.add.reduceat(graphs.attributes, graphs.node_ptr[:-1]) / graphs.sizes[:, None]


def _with_node_features(graphs: Graphs, nodes: np.ndarray, attributes: np.ndarray, hot: np.ndarray) -> Graphs:
    """Return the graphs with these rows of `attributes` and `hot` for these nodes."""
    changed = replace(graphs, attributes=graphs.attributes.copy(), hot=graphs.hot.copy())
    changed.attributes[nodes] = attributes
    changed.hot[nodes] = hot
    return changed


@compiled
def _closest(wanted: np.ndarray, wanted_ids: np.ndarray, offered: np.ndarray, offered_ids: np.ndarray) -> np.ndarray:
    """Choose a similar candidate for each node, avoiding its own graph's nodes and those that its graph already took.

    What a choice misses is made up for by the next ones, half at a time, so that a graph keeps its mean.

    Args:
        wanted: The features of the nodes to replace, [nodes, features], graph after graph.
        wanted_ids: The id of each one's graph, [nodes].
        offered: The features of the candidates, [features, candidates].
        offered_ids: The id of each one's graph, [candidates].

    Returns:
        The position of each node's candidate, [nodes].
    """
    chosen = np.empty(len(wanted), np.int64)
    missed = np.zeros(len(offered), np.float32)
    penalty = np.zeros(len(offered_ids), np.float32)
    for node in range(len(wanted)):
        if node == 0 or wanted_ids[node] != wanted_ids[node - 1]:
            # These are loops because Numba takes seconds to compile an assignment to a whole array.
            for feature in range(len(offered)):
                missed[feature] = 0
            for candidate in range(len(penalty)):
                penalty[candidate] = 1e30 if offered_ids[candidate] == wanted_ids[node] else 0
        distance = penalty.copy()
        for feature in range(len(offered)):
            aim = wanted[node, feature] + missed[feature] * np.float32(0.5)
            for candidate in range(len(distance)):
                distance[candidate] += (offered[feature, candidate] - aim) ** 2
        best = distance.argmin()
        chosen[node] = best
        penalty[best] += 1e4
        for feature in range(len(offered)):
            missed[feature] += wanted[node, feature] - offered[feature, best]
    return chosen
