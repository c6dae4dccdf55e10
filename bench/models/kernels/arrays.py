"""What the kernels work on."""

from typing import NamedTuple

import numpy as np

from bench.data.compiling import compiled

GCN, GAT, SAGE, GIN, DENSE, LINEAR, MESSAGES = range(7)
MEAN, SUM, MAX = range(3)


class Weights(NamedTuple):
    """Stage s has W at rows start[s] to bias[s] of `table`, then b, then R, the two attention vectors or eps."""

    table: np.ndarray  # [planes, rows, BLOCK]
    kind: np.ndarray  # [stages]
    start: np.ndarray  # [stages]
    bias: np.ndarray  # [stages]
    ends_layer: np.ndarray  # so that dropout follows it: [stages]
    readout: int


class Sparse(NamedTuple):
    """A matrix in compressed rows."""

    pointer: np.ndarray  # [rows + 1]
    column: np.ndarray  # [entries]
    value: np.ndarray  # [entries]


class Input(NamedTuple):
    """Graphs whose nodes are numbered end to end."""

    x: Sparse
    a: Sparse
    edge_attr: Sparse
    origin: np.ndarray  # for each entry of A, its row of `edge_attr`


class Tape(NamedTuple):
    """What the forward pass leaves for the backward pass. Node i of stage s is at row s * nodes + i."""

    z: np.ndarray  # h W: [planes, stages * nodes, BLOCK]
    h: np.ndarray  # the stage's output: [planes, stages * nodes, BLOCK]
    score: np.ndarray  # GAT's, as source and as target: [stages * nodes, 2]
    edge: np.ndarray  # the entries of A: [stages, entries]


@compiled
def compress(x: np.ndarray) -> Sparse:
    """The non-zero entries of x: [nodes, features]."""
    pointer = np.zeros(len(x) + 1, np.uint32)
    column = np.empty(x.size, np.uint32)
    value = np.empty(x.size, np.float32)
    count = 0
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            if x[i, j] != 0:
                column[count], value[count] = j, x[i, j]
                count += 1
        pointer[i + 1] = count
    return Sparse(pointer, column[:count], value[:count])


@compiled
def adjacency(kind: int, edge_index: np.ndarray, graph_of: np.ndarray) -> tuple[Sparse, np.ndarray]:
    """A by target node, each row starting with the node itself. The entries that depend on weights are left at 1.

    Also, for each entry, its column of `edge_index`.
    """
    nodes = len(graph_of)
    keeps_loops = kind in (SAGE, GIN, MESSAGES)
    degree = np.ones(nodes, np.int64)
    for e in range(edge_index.shape[1]):
        source, target = edge_index[0, e], edge_index[1, e]
        if min(source, target) < 0 or max(source, target) >= nodes or graph_of[source] != graph_of[target]:
            raise IndexError("edge_index names a node that is not in the edge's graph")
        degree[target] += keeps_loops or source != target
    pointer = np.zeros(nodes + 1, np.uint32)
    column = np.empty(degree.sum(), np.uint32)
    value = np.ones(len(column), np.float32)
    origin = np.zeros(len(column), np.uint32)
    free = np.empty(nodes, np.int64)
    for i in range(nodes):
        pointer[i + 1] = pointer[i] + degree[i]
        column[pointer[i]] = i
        free[i] = pointer[i] + 1
    for e in range(edge_index.shape[1]):
        source, target = edge_index[0, e], edge_index[1, e]
        if keeps_loops or source != target:
            column[free[target]], origin[free[target]] = source, e
            free[target] += 1
    scale = 1 / np.sqrt(degree)
    for i in range(nodes):
        for e in range(pointer[i], pointer[i + 1]):
            if kind == GCN:
                value[e] = scale[i] * scale[column[e]]
            elif kind == SAGE:
                value[e] = 0 if e == pointer[i] else 1 / (degree[i] - 1)
    return Sparse(pointer, column, value), origin


@compiled
def gathered(matrix: Sparse, ptr: np.ndarray, chosen: np.ndarray, square: bool) -> tuple[Sparse, np.ndarray]:
    """The rows ptr[g] to ptr[g + 1] for each chosen g, and where each of their entries was.

    If the matrix is `square`, its columns move with its rows.
    """
    rows, entries = 0, 0
    for g in chosen:
        rows += ptr[g + 1] - ptr[g]
        entries += int(matrix.pointer[ptr[g + 1]]) - int(matrix.pointer[ptr[g]])
    pointer, column = np.zeros(rows + 1, np.uint32), np.empty(entries, np.uint32)
    value, was = np.empty(entries, np.float32), np.empty(entries, np.uint32)
    row, at = 0, np.uint64(0)
    for g in chosen:
        moved = row - ptr[g] if square else 0
        for i in range(ptr[g], ptr[g + 1]):
            for e in range(matrix.pointer[i], matrix.pointer[i + 1]):
                column[at], value[at], was[at] = matrix.column[e] + moved, matrix.value[e], e
                at += np.uint64(1)
            row += 1
            pointer[row] = at
    return Sparse(pointer, column, value), was
