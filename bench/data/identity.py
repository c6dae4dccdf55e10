"""An order of a graph's nodes that does not depend on the order they came in, and the repeats that it reveals.

Each node gets a colour, a hash of its features, which is mixed with its neighbours' colours until no more nodes are
told apart. While some still tie, one of them is singled out and the mixing goes on. The colours then sort the nodes.
Graphs that are equal in that order are certainly the same. The converse can fail only where nodes tie without being
symmetric, even after one is singled out, as in strongly regular graphs.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numba import njit

from bench.data.graphs import Graphs, SparseRows
from bench.data.splitmix import compiled_with_splitmix, splitmix64

# Every tied node is tried, and the least outcome kept, while ties times edges stay below this.
_MOST_TRIED = 2**16


def in_canonical_order(graphs: Graphs, node_rows: np.ndarray, edge_rows: np.ndarray) -> Graphs:
    """Renumber the nodes of each graph in an order that depends on the graph alone.

    Args:
        graphs: The graphs.
        node_rows: [nodes, columns], whole numbers that describe each node.
        edge_rows: [edges, columns], whole numbers that describe each edge.

    Returns:
        The same graphs, with their nodes in that order and their edges sorted.
    """
    node_order = np.lexsort((_node_colours(graphs, node_rows, edge_rows, break_ties=True), graphs.owner))
    new_number = np.empty(len(node_order), np.int64)
    new_number[node_order] = np.arange(len(node_order))
    first_node = np.repeat(graphs.node_ptr[:-1], np.diff(graphs.edge_ptr))  # [edges], of each edge's graph
    ends = new_number[graphs.edge_index + first_node]  # [2, edges]
    edge_order = np.argsort(ends[0] * len(node_order) + ends[1])
    edge_index = (ends.take(edge_order, axis=1) - first_node).astype(np.int32)
    return replace(graphs.with_rows(node_order, edge_order), edge_index=edge_index)


def first_duplicate(graphs: Graphs, *, edge_features: bool = True) -> np.ndarray:
    """Find the graphs that repeat an earlier one in some node order, whatever their class.

    Args:
        graphs: The graphs.
        edge_features: Whether edge features tell graphs apart.

    Returns:
        [graphs], the position of the first graph that is the same. For a graph that repeats none, it is its own.
    """
    if not edge_features:
        graphs = replace(graphs, edge_attributes=graphs.edge_attributes[:, :0], edge_hot=graphs.edge_hot[:, :0])

    # The sum of a graph's colours is cheap, and leaves few graphs to put in order.
    colours = _node_colours(graphs, *_feature_rows(graphs), break_ties=False)
    running_sum = np.append(np.uint64(0), np.cumsum(colours))
    colour_sums = np.diff(running_sum[graphs.node_ptr])
    _, group, group_sizes = np.unique(colour_sums, return_inverse=True, return_counts=True)
    positions = np.flatnonzero(group_sizes[group] > 1)
    suspects = graphs.take(positions)

    first = np.arange(len(graphs))
    first_with_content: dict[tuple[bytes, ...], int] = {}
    ordered = in_canonical_order(suspects, *_feature_rows(suspects))
    node_rows, edge_rows = _feature_rows(ordered)
    for suspect, position in enumerate(positions.tolist()):
        nodes, edges = ordered.slices(suspect)
        content = (ordered.edge_index[:, edges].tobytes(), node_rows[nodes].tobytes(), edge_rows[edges].tobytes())
        first[position] = first_with_content.setdefault(content, position)
    return first


def first_equal_row(rows: SparseRows) -> np.ndarray:
    """Return the position of the first row that equals each row, [rows]. For a row that repeats none, it is its own."""
    first_with_content: dict[bytes, int] = {}
    first = []
    for position, (start, stop) in enumerate(pairwise(rows.ptr.tolist())):
        content = rows.columns[start:stop].tobytes() + rows.values[start:stop].tobytes()
        first.append(first_with_content.setdefault(content, position))
    return np.array(first, np.int64)


def _feature_rows(graphs: Graphs) -> tuple[np.ndarray, np.ndarray]:
    """Return the features as whole numbers, [nodes, columns] and [edges, columns]. A float stands for its bits."""
    node_rows = np.hstack([graphs.attributes.view(np.int32), graphs.hot])
    edge_rows = np.hstack([graphs.edge_attributes.view(np.int32), graphs.edge_hot])
    return node_rows, edge_rows


def _node_colours(graphs: Graphs, node_rows: np.ndarray, edge_rows: np.ndarray, *, break_ties: bool) -> np.ndarray:
    """Return each node's colour: [nodes]. With `break_ties`, no two nodes of a graph share one."""
    colours = _hashed_rows(np.ascontiguousarray(node_rows, np.int32))
    edge_colours = _hashed_rows(np.ascontiguousarray(edge_rows, np.int32))
    edge_index = np.ascontiguousarray(graphs.edge_index, np.int32)
    _refine_every_graph(colours, edge_colours, edge_index, graphs.node_ptr, graphs.edge_ptr, break_ties)
    return colours


@compiled_with_splitmix
def _hashed_rows(rows: np.ndarray) -> np.ndarray:
    """Return a hash of each row of whole numbers: [rows]."""
    hashes = np.zeros(len(rows), np.uint64)
    for row in range(len(rows)):
        for value in rows[row]:
            hashes[row] = splitmix64(hashes[row] + np.uint64(value))
    return hashes


@njit
def _find_ties(colours: np.ndarray, hash_table: np.ndarray) -> tuple[int, int]:
    """Return how many nodes repeat an earlier node's colour, and a node of the least such colour, or -1.

    `hash_table` is scratch space whose length is a power of two.
    """
    mask = len(hash_table) - 1
    repeats = 0
    least_tied = -1
    hash_table.fill(-1)
    for node in range(len(colours)):
        slot = np.int64(colours[node] & np.uint64(mask))
        while hash_table[slot] >= 0 and colours[hash_table[slot]] != colours[node]:
            slot = (slot + 1) & mask
        if hash_table[slot] >= 0:
            repeats += 1
            if least_tied < 0 or colours[node] < colours[least_tied]:
                least_tied = node
        hash_table[slot] = node
    return repeats, least_tied


@njit
def _refine(
    colours: np.ndarray, source: np.ndarray, target: np.ndarray, edge_colours: np.ndarray, hash_table: np.ndarray
) -> int:
    """Mix one graph's colours in place until they are stable. Return a node of the least colour that ties, or -1."""
    received = np.zeros(len(colours), np.uint64)
    earlier_repeats = len(colours)
    while True:
        for edge in range(len(edge_colours)):
            message = splitmix64(colours[source[edge]] * np.uint64(3) + colours[target[edge]] + edge_colours[edge])
            received[source[edge]] += message
            received[target[edge]] += message >> np.uint64(1)
        for node in range(len(colours)):
            colours[node] = splitmix64(colours[node] + received[node])
        repeats, least_tied = _find_ties(colours, hash_table)
        if repeats == 0 or repeats >= earlier_repeats:
            return least_tied
        earlier_repeats = repeats


@njit
def _break_tie(
    colours: np.ndarray,
    tied_node: int,
    source: np.ndarray,
    target: np.ndarray,
    edge_colours: np.ndarray,
    hash_table: np.ndarray,
) -> int:
    """Single out one of the nodes that share the colour of `tied_node`, in place. Return a node that still ties, or -1.

    The node whose outcome has the least sum of colours is taken, so the choice does not depend on the nodes' order.
    """
    start = colours.copy()
    shared_colour = start[tied_node]
    tied_count = 0
    for colour in start:
        tied_count += colour == shared_colour
    most_tries = tied_count if tied_count * len(edge_colours) < _MOST_TRIED else 1
    tries = 0
    least_sum = np.uint64(0)
    still_tied = -1
    for node in range(len(start)):
        if start[node] != shared_colour or tries == most_tries:
            continue
        trial = start.copy()
        trial[node] = splitmix64(shared_colour)
        tied_in_trial = _refine(trial, source, target, edge_colours, hash_table)
        colour_sum = np.uint64(0)
        for colour in trial:
            colour_sum += colour
        if tries == 0 or colour_sum < least_sum:
            least_sum = colour_sum
            still_tied = tied_in_trial
            for other in range(len(trial)):
                colours[other] = trial[other]
        tries += 1
    return still_tied


@compiled_with_splitmix
def _refine_every_graph(
    colours: np.ndarray,
    edge_colours: np.ndarray,
    edge_index: np.ndarray,
    node_ptr: np.ndarray,
    edge_ptr: np.ndarray,
    break_ties: bool,
) -> None:
    """Refine the colours of each graph in place. With `break_ties`, go on until no two of its nodes share one."""
    for graph in range(len(node_ptr) - 1):
        own_colours = colours[node_ptr[graph] : node_ptr[graph + 1]]
        first_edge = edge_ptr[graph]
        end_edge = edge_ptr[graph + 1]
        source = edge_index[0][first_edge:end_edge]
        target = edge_index[1][first_edge:end_edge]
        own_edge_colours = edge_colours[first_edge:end_edge]
        slots = 4
        while slots < 2 * len(own_colours):
            slots *= 2
        hash_table = np.empty(slots, np.int64)
        tied_node = _refine(own_colours, source, target, own_edge_colours, hash_table)
        while break_ties and tied_node >= 0:
            tied_node = _break_tie(own_colours, tied_node, source, target, own_edge_colours, hash_table)
