"""The four models' message passing, one graph at a time so that it stays in cache.

Every model is a chain of stages `h' = relu(A (h W) + b)`, and differs in A:

    GCN   symmetric normalisation with self-loops
    GAT   attention over the neighbours and the node itself
    SAGE  the neighbours' mean; `h R` is added
    GIN   the neighbours' sum and (1 + eps) of the node; every second stage has A = I, which completes its MLP

Products skip zeros, which most of a one-hot input and of a ReLU's output are. Working graph by graph also makes
per-graph gradients free: they are the same sums, kept apart.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from bench.models.draws import draw
from bench.models.rows import WIDTH, dot, fma, gate, load, lowest_bit, nonzero_bits, store, zeros

GCN, GAT, SAGE, GIN = range(4)
_SLOPE = np.float32(0.2)  # of GATConv's LeakyReLU
_ONE = np.float32(1)

# Without reference counting, handing arrays to a helper costs nothing; in return these functions cannot allocate.
_kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]
_helper = njit(error_model="numpy", _nrt=False, forceinline=True)  # type: ignore[call-overload]


class Weights(NamedTuple):
    """Stage s has W at rows start[s] to bias[s] of `table`, then b, then R, the two attention vectors or eps."""

    kind: int
    table: np.ndarray  # [rows, WIDTH]
    start: np.ndarray  # [stages]
    bias: np.ndarray  # [stages]


class Sparse(NamedTuple):
    """A matrix in compressed rows."""

    pointer: np.ndarray  # [rows + 1]
    column: np.ndarray  # [entries]
    value: np.ndarray  # [entries]


class Tape(NamedTuple):
    """What the forward pass leaves for the backward pass. Node i of stage s is at row s * nodes + i."""

    z: np.ndarray  # h W: [stages * nodes, WIDTH]
    h: np.ndarray  # the stage's output: [stages * nodes, WIDTH]
    score: np.ndarray  # GAT's, as source and as target: [stages * nodes, 2]
    edge: np.ndarray  # the entries of A: [stages, entries]


@njit(cache=True, nogil=True)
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


@njit(cache=True, nogil=True)
def adjacency(kind: int, edge_index: np.ndarray, graph_of: np.ndarray) -> Sparse:
    """A by target node, each row starting with the node itself. The entries that depend on weights are left at 1."""
    nodes = len(graph_of)
    keeps_loops = kind in (SAGE, GIN)
    degree = np.ones(nodes, np.int64)
    for e in range(edge_index.shape[1]):
        source, target = edge_index[0, e], edge_index[1, e]
        if min(source, target) < 0 or max(source, target) >= nodes or graph_of[source] != graph_of[target]:
            raise IndexError("edge_index names a node that is not in the edge's graph")
        degree[target] += keeps_loops or source != target
    pointer = np.zeros(nodes + 1, np.uint32)
    column = np.empty(degree.sum(), np.uint32)
    value = np.ones(len(column), np.float32)
    free = np.empty(nodes, np.int64)
    for i in range(nodes):
        pointer[i + 1] = pointer[i] + degree[i]
        column[pointer[i]] = i
        free[i] = pointer[i] + 1
    for e in range(edge_index.shape[1]):
        source, target = edge_index[0, e], edge_index[1, e]
        if keeps_loops or source != target:
            column[free[target]] = source
            free[target] += 1
    scale = 1 / np.sqrt(degree)
    for i in range(nodes):
        for e in range(pointer[i], pointer[i + 1]):
            if kind == GCN:
                value[e] = scale[i] * scale[column[e]]
            elif kind == SAGE:
                value[e] = 0 if e == pointer[i] else 1 / (degree[i] - 1)
    return Sparse(pointer, column, value)


@_helper
def _sparse_times(pointer: Any, column: Any, value: Any, i: int, table: Any, start: int, total: Any) -> Any:
    """total + (row i of a sparse matrix) @ table[start:]"""
    for e in range(pointer[i], pointer[i + 1]):
        total = fma(value[e], load(table, start + column[e]), total)
    return total


@_helper
def _dense_times(rows: Any, i: int, table: Any, start: int, total: Any) -> Any:
    """total + rows[i] @ table[start:]"""
    bits = nonzero_bits(load(rows, i))
    while bits:
        k = lowest_bit(bits)
        total = fma(rows[i, k], load(table, start + k), total)
        bits &= bits - 1
    return total


@_helper
def _input_times(x: Sparse, h: Any, s: int, i: int, table: Any, start: int, total: Any) -> Any:
    """total + (node i's input to stage s) @ table[start:]"""
    if s == 0:
        return _sparse_times(x.pointer, x.column, x.value, i, table, start, total)
    return _dense_times(h, (s - 1) * (len(x.pointer) - 1) + i, table, start, total)


@_helper
def _add(table: Any, i: int, factor: float, row: Any) -> None:
    store(table, i, fma(factor, row, load(table, i)))


@_helper
def _add_outer(x: Sparse, h: Any, s: int, i: int, row: Any, table: Any, start: int) -> None:
    """table[start:] += outer(node i's input to stage s, row)"""
    if s == 0:
        for e in range(x.pointer[i], x.pointer[i + 1]):
            _add(table, start + x.column[e], x.value[e], row)
    else:
        at = (s - 1) * (len(x.pointer) - 1) + i
        bits = nonzero_bits(load(h, at))
        while bits:
            k = lowest_bit(bits)
            _add(table, start + k, h[at, k], row)
            bits &= bits - 1


@_helper
def _attend(a: Sparse, score: Any, base: int, i: int, edge: Any) -> None:
    """Fill row i of GAT's A."""
    largest = np.float32(-np.inf)
    for e in range(a.pointer[i], a.pointer[i + 1]):
        logit = score[base + a.column[e], 0] + score[base + i, 1]
        edge[e] = max(logit, _SLOPE * logit)
        largest = max(largest, edge[e])
    total = np.float32(0)
    for e in range(a.pointer[i], a.pointer[i + 1]):
        edge[e] = math.exp(edge[e] - largest)
        total += edge[e]
    inverse = _ONE / total
    for e in range(a.pointer[i], a.pointer[i + 1]):
        edge[e] *= inverse


@_kernel
def _embed(w: Weights, x: Sparse, a: Sparse, tape: Tape, first: int, last: int, p: float, seed: int, out: Any) -> None:
    """Run the graph of nodes `first` to `last` with dropout p, and write its mean embedding to out: [1, WIDTH]."""
    table, z, h, nodes = w.table, tape.z, tape.h, len(x.pointer) - 1
    for s in range(len(w.start)):
        base, start, bias = s * nodes, w.start[s], w.bias[s]
        if w.kind == GIN and s % 2:
            for i in range(first, last):
                row = _input_times(x, h, s, i, table, start, load(table, bias))
                store(h, base + i, gate(row, row))
        else:
            edge = tape.edge[s]
            for i in range(first, last):
                row = _input_times(x, h, s, i, table, start, zeros())
                store(z, base + i, row)
                if w.kind == GAT:
                    tape.score[base + i, 0] = dot(row, load(table, bias + 1))
                    tape.score[base + i, 1] = dot(row, load(table, bias + 2))
            for i in range(first, last):
                row = load(table, bias)
                if w.kind == GAT:
                    _attend(a, tape.score, base, i, edge)
                elif w.kind == GIN:
                    edge[a.pointer[i]] = _ONE + table[bias + 1, 0]
                elif w.kind == SAGE:
                    row = _input_times(x, h, s, i, table, bias + 1, row)
                row = _sparse_times(a.pointer, a.column, edge, i, z, base, row)
                store(h, base + i, gate(row, row))
        if p > 0 and (w.kind != GIN or s % 2):
            limit, scale = np.uint32(p * 2**32), np.float32(1 / (1 - p))
            for i in range(base + first, base + last):
                for k in range(WIDTH):
                    h[i, k] *= scale if draw(seed, i, k) >= limit else np.float32(0)
    total, share = zeros(), _ONE / np.float32(max(last - first, 1))
    for i in range(first, last):
        total = fma(share, load(h, (len(w.start) - 1) * nodes + i), total)
    store(out, 0, total)


@_kernel
def embed_batch(w: Weights, x: Sparse, a: Sparse, tape: Tape, ptr: Any, p: float, seed: int, out: Any) -> None:
    """The mean embedding of each graph, whose nodes are ptr[g] to ptr[g + 1], into out: [graphs, WIDTH]."""
    for g in range(len(ptr) - 1):
        _embed(w, x, a, tape, ptr[g], ptr[g + 1], p, seed, out[g : g + 1])


@_kernel
def embed_copies(w: Weights, x: Sparse, a: Sparse, tape: Tape, values: Any, out: Any) -> None:
    """The mean embedding of one graph for each row of values: [copies, entries of x], into out: [copies, WIDTH]."""
    for copy in range(len(values)):
        features = Sparse(x.pointer, x.column, values[copy])
        _embed(w, features, a, tape, np.int64(0), len(x.pointer) - 1, 0.0, np.int64(0), out[copy : copy + 1])


@_helper
def _attention_backward(a: Sparse, tape: Tape, s: int, first: int, last: int, g: Any, dscore: Any) -> None:
    """The gradient of GAT's scores into dscore, given that of the stage's pre-activation in g."""
    base, edge = s * (len(a.pointer) - 1), tape.edge[s]
    for i in range(last - first):
        dscore[i, 0] = dscore[i, 1] = 0
    for i in range(first, last):
        row = load(g, i - first)
        mean = dot(row, _sparse_times(a.pointer, a.column, edge, i, tape.z, base, zeros()))
        for e in range(a.pointer[i], a.pointer[i + 1]):
            j = a.column[e]
            change = edge[e] * (dot(row, load(tape.z, base + j)) - mean)
            if tape.score[base + j, 0] + tape.score[base + i, 1] <= 0:
                change *= _SLOPE
            dscore[j - first, 0] += change
            dscore[i - first, 1] += change


@_kernel
def backward(
    w: Weights, transposed: Any, x: Sparse, a: Sparse, tape: Tape, ptr: Any, p: float, dout: Any, work: Any, grads: Any
) -> None:
    """Add the gradient of `w.table` to grads: [1, rows, WIDTH] for the sum, or [graphs, rows, WIDTH] for each graph's.

    `dout` is the gradient of `embed_batch`'s output, `transposed` the table with each square matrix transposed, and
    `work` scratch space: [3, nodes of the largest graph, WIDTH].
    """
    g, dz, dscore = work[0], work[1], work[2]
    table, h, nodes, stages = w.table, tape.h, len(x.pointer) - 1, len(w.start)
    for graph in range(len(ptr) - 1):
        first, last, grad = ptr[graph], ptr[graph + 1], grads[graph % len(grads)]
        for i in range(last - first):
            store(g, i, fma(_ONE / np.float32(last - first), load(dout, graph), zeros()))
        for s in range(stages - 1, -1, -1):
            base, start, bias = s * nodes, w.start[s], w.bias[s]
            plain = w.kind == GIN and s % 2 == 1
            scale = np.float32(1 / (1 - p)) if w.kind != GIN or plain else _ONE
            for i in range(first, last):
                row = fma(scale, gate(load(g, i - first), load(h, base + i)), zeros())
                store(g, i - first, row)
                store(dz, i - first, row if plain else zeros())
                _add(grad, bias, _ONE, row)
            if not plain:
                for i in range(first, last):
                    row = load(g, i - first)
                    for e in range(a.pointer[i], a.pointer[i + 1]):
                        _add(dz, a.column[e] - first, tape.edge[s, e], row)
                    if w.kind == GIN:
                        grad[bias + 1, 0] += dot(row, load(tape.z, base + i))
            if w.kind == GAT:
                _attention_backward(a, tape, s, first, last, g, dscore)
                for i in range(first, last):
                    for side in range(2):
                        _add(grad, bias + 1 + side, dscore[i - first, side], load(tape.z, base + i))
                        _add(dz, i - first, dscore[i - first, side], load(table, bias + 1 + side))
            for i in range(first, last):
                _add_outer(x, h, s, i, load(dz, i - first), grad, start)
                if w.kind == SAGE:
                    _add_outer(x, h, s, i, load(g, i - first), grad, bias + 1)
                if s > 0:
                    row = _dense_times(dz, i - first, transposed, start, zeros())
                    if w.kind == SAGE:
                        row = _dense_times(g, i - first, transposed, bias + 1, row)
                    store(g, i - first, row)
