"""The arrays that the kernels read and write, and the functions that put graphs into them.

The package's docstring explains stages, planes and the matrices A, W and R.
"""

import math
from typing import NamedTuple

import numpy as np

from bench.data.compiling import compiled

# What a stage computes.
GCN, GAT, SAGE, GIN, DENSE, LINEAR, MESSAGES = range(7)
# The readouts.
MEAN, SUM, MAX = range(3)


class Weights(NamedTuple):
    """All of a model's weights but the head's, and its chain of stages.

    Attributes:
        table: The weights, [planes, rows, BLOCK]. Each stage has its W, with a row for each input, and then a row for
            b. After that come SAGE's R, GAT's two attention vectors, or a row whose first number is eps.
        operation: What each stage computes, as one of the constants above, [stages].
        matrix_row: The row at which each stage's W starts, [stages].
        bias_row: The row of each stage's b, [stages].
        ends_layer: Whether each stage is the last of a layer, so that dropout follows it, [stages].
        readout: MEAN, SUM or MAX.
    """

    table: np.ndarray
    operation: np.ndarray
    matrix_row: np.ndarray
    bias_row: np.ndarray
    ends_layer: np.ndarray
    readout: int


class Sparse(NamedTuple):
    """A sparse matrix in the compressed-row form.

    Attributes:
        pointer: Row i has the entries from pointer[i] up to pointer[i + 1], [rows + 1].
        column: Each entry's column, [entries].
        value: Each entry's value, [entries].
    """

    pointer: np.ndarray
    column: np.ndarray
    value: np.ndarray


class Input(NamedTuple):
    """Graphs as the kernels read them, with their nodes numbered end to end.

    Attributes:
        x: The nodes' features, [nodes, features].
        adjacency: A, [target nodes, source nodes]. The first entry of each row is that of the node itself.
        edge_attr: The edges' features, [edges, edge features]. It has no rows unless the model reads them.
        origin: For each entry of A, its edge's row in `edge_attr`, [entries].
    """

    x: Sparse
    adjacency: Sparse
    edge_attr: Sparse
    origin: np.ndarray


class Tape(NamedTuple):
    """What the forward pass leaves for the backward pass. A stage has a node at the row `stage * nodes + node`.

    Attributes:
        projected: The stage's input times W, which only GAT and GIN keep, [planes, stages * nodes, BLOCK].
        output: The stage's output, after any dropout, [planes, stages * nodes, BLOCK].
        score: GAT's attention score for the node as a source and as a target, [stages * nodes, 2].
        adjacency_values: Each stage's values for the entries of A, some of which depend on weights, [stages, entries].
    """

    projected: np.ndarray
    output: np.ndarray
    score: np.ndarray
    adjacency_values: np.ndarray


@compiled
def compress(matrix: np.ndarray) -> Sparse:
    """Return the entries of a dense matrix that are not zero."""
    pointer = np.empty(len(matrix) + 1, np.uint32)
    column = np.empty(matrix.size, np.uint32)
    value = np.empty(matrix.size, np.float32)
    pointer[0] = 0
    entries = np.uint64(0)  # An unsigned index spares Numba's test for a negative one.
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            # A zero is written too, and then overwritten. That is faster than a branch that cannot be predicted.
            column[entries] = j
            value[entries] = matrix[i, j]
            entries += np.uint64(matrix[i, j] != 0)
        pointer[i + 1] = entries
    return Sparse(pointer, column[:entries], value[:entries])


@compiled
def build_adjacency(operation: int, edge_index: np.ndarray, graph_of: np.ndarray) -> tuple[Sparse, np.ndarray]:
    """Build A. The values that depend on weights are left at 1, for the forward pass to fill in.

    Args:
        operation: That of the model's stages which pass messages.
        edge_index: The source and the target of each edge, [2, edges].
        graph_of: The position of each node's graph, [nodes].

    Returns:
        The fields `adjacency` and `origin` of an `Input`.

    Raises:
        IndexError: If an edge names a node that does not exist, or joins two graphs.
    """
    nodes = len(graph_of)
    # GCN and GAT replace any self-loops by one of their own. To the others, a self-loop is an edge like any other.
    keeps_loops = operation != GCN and operation != GAT

    # Count each row's entries: the node itself, and its incoming edges. Plain loops compile much sooner than NumPy's
    # functions on whole arrays do.
    degree = np.empty(nodes, np.uint32)
    for node in range(nodes):
        degree[node] = 1
    for edge in range(edge_index.shape[1]):
        source = edge_index[0, edge]
        target = edge_index[1, edge]
        if not (0 <= source < nodes and 0 <= target < nodes and graph_of[source] == graph_of[target]):
            raise IndexError("edge_index names a node that is not in the edge's graph")
        degree[target] += keeps_loops or source != target
    pointer = np.empty(nodes + 1, np.uint32)
    pointer[0] = 0
    for node in range(nodes):
        pointer[node + 1] = pointer[node] + degree[node]

    # Put each node first in its row, and then its edges in the order in which they were given.
    entries = np.int64(pointer[nodes])
    column = np.empty(entries, np.uint32)
    origin = np.empty(entries, np.uint32)
    next_free = np.empty(nodes, np.uint32)
    for node in range(nodes):
        column[pointer[node]] = node
        origin[pointer[node]] = 0
        next_free[node] = pointer[node] + 1
    for edge in range(edge_index.shape[1]):
        source = edge_index[0, edge]
        target = edge_index[1, edge]
        if keeps_loops or source != target:
            column[next_free[target]] = source
            origin[next_free[target]] = edge
            next_free[target] += 1

    scale = np.empty(nodes, np.float64)
    for node in range(nodes):
        scale[node] = 1 / math.sqrt(degree[node])
    value = np.empty(entries, np.float32)
    for node in range(nodes):
        for entry in range(pointer[node], pointer[node + 1]):
            if operation == GCN:
                value[entry] = scale[node] * scale[column[entry]]
            elif operation == SAGE:
                value[entry] = 0 if entry == pointer[node] else 1 / (degree[node] - 1)
            else:
                value[entry] = 1
    return Sparse(pointer, column, value), origin


@compiled
def gathered(matrix: Sparse, node_ptr: np.ndarray, chosen: np.ndarray, square: bool) -> tuple[Sparse, np.ndarray]:
    """Select the rows of some graphs from a matrix that has a row for each node.

    Args:
        matrix: The matrix of all graphs.
        node_ptr: Graph g has the rows from node_ptr[g] up to node_ptr[g + 1], [graphs + 1].
        chosen: The positions of the graphs to select, in the order wanted.
        square: Whether the columns are nodes too, as in A, and so must be renumbered along with the rows.

    Returns:
        The matrix of the chosen graphs, and the position that each of its entries had in `matrix`.
    """
    rows = 0
    entries = 0
    for graph in chosen:
        rows += node_ptr[graph + 1] - node_ptr[graph]
        entries += int(matrix.pointer[node_ptr[graph + 1]]) - int(matrix.pointer[node_ptr[graph]])

    pointer = np.empty(rows + 1, np.uint32)
    pointer[0] = 0
    column = np.empty(entries, np.uint32)
    value = np.empty(entries, np.float32)
    old_entries = np.empty(entries, np.int64)
    row = 0
    for graph in chosen:
        # All entries of one graph lie side by side, so a single plain loop copies them, which is fast.
        old_pointer = matrix.pointer[node_ptr[graph] : node_ptr[graph + 1] + 1]
        old_first = np.int64(old_pointer[0])
        first = np.int64(pointer[row])
        new_pointer = pointer[row:]
        for offset in range(len(old_pointer)):
            new_pointer[offset] = old_pointer[offset] + first - old_first

        column_shift = row - node_ptr[graph] if square else 0
        for offset in range(np.int64(old_pointer[-1]) - old_first):
            # An unsigned index spares Numba's test for a negative one.
            entry = np.uint64(first + offset)
            old_entry = np.uint64(old_first + offset)
            column[entry] = matrix.column[old_entry] + column_shift
            value[entry] = matrix.value[old_entry]
            old_entries[entry] = old_entry
        row += len(old_pointer) - 1
    return Sparse(pointer, column, value), old_entries
