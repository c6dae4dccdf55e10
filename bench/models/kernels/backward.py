"""The backward pass. A helper takes the gradient one step back through stage s of one graph.

`g`, `dz` and `below` are the gradients of the stage's output, of `h W` and of its input: [planes, nodes, BLOCK], with
the graph's nodes `first` to `last` counted from 0. `grad` is that of the weights' table.
"""

from typing import Any

import numpy as np

from bench.models.kernels.arrays import DENSE, GAT, GIN, LINEAR, MAX, MEAN, MESSAGES, SAGE, Input, Sparse, Tape, Weights
from bench.models.kernels.products import (
    ONE,
    SLOPE,
    add,
    add_input_outer,
    add_sparse_outer,
    dense_times,
    helper,
    kernel,
    message,
    node_count,
    sparse_times,
)
from bench.models.kernels.rows import BLOCK, dot, fma, gate, load, store, zeros


@helper
def _through_readout(readout: int, h: Any, first: int, last: int, dout: Any, g: Any) -> None:
    """`first` and `last` are rows of the last stage here. Nodes that tie for a maximum share its gradient."""
    share = ONE / np.float32(last - first) if readout == MEAN else ONE
    for plane in range(len(g)):
        for i in range(last - first):
            store(g[plane], i, fma(share, load(dout, plane), zeros()))
        for k in range(BLOCK if readout == MAX else 0):
            top, ties = np.float32(0), 0
            for i in range(first, last):
                top = max(top, h[plane, i, k])
            for i in range(first, last):
                ties += h[plane, i, k] == top
            for i in range(first, last):
                g[plane, i - first, k] *= (h[plane, i, k] == top) / max(ties, 1)


@helper
def _through_activation(
    w: Weights, h: Any, s: int, base: int, count: int, p: float, g: Any, dz: Any, grad: Any
) -> None:
    """Dropout, ReLU and the bias, in place. `base` is the graph's first row of h. Where A = I, this also gives dz."""
    scale = np.float32(1 / (1 - p)) if w.ends_layer[s] else ONE
    relu, alone = w.kind[s] != LINEAR, w.kind[s] == DENSE or w.kind[s] == LINEAR
    for plane in range(len(g)):
        for i in range(count):
            row = load(g[plane], i)
            if relu:
                row = fma(scale, gate(row, load(h[plane], base + i)), zeros())
            store(g[plane], i, row)
            store(dz[plane], i, row if alone else zeros())
            add(grad[plane], w.bias[s], ONE, row)


@helper
def _through_neighbours(
    w: Weights, graphs: Input, tape: Tape, s: int, first: int, last: int, g: Any, dz: Any, grad: Any
) -> None:
    a, base = graphs.a, s * node_count(graphs)
    for plane in range(len(g)):
        into = dz[plane]
        for i in range(first, last):
            row = load(g[plane], i - first)
            for e in range(a.pointer[i], a.pointer[i + 1]):
                add(into, a.column[e] - first, tape.edge[s, e], row)
            if w.kind[s] == GIN:
                grad[0, w.bias[s] + 1, 0] += dot(row, load(tape.z[plane], base + i))


@helper
def _through_softmax(graphs: Input, tape: Tape, s: int, first: int, last: int, g: Any, dscore: Any) -> None:
    """The gradient of GAT's scores, into the first two columns of dscore: [nodes, BLOCK]."""
    a, base = Sparse(graphs.a.pointer, graphs.a.column, tape.edge[s]), s * node_count(graphs)
    for i in range(last - first):
        store(dscore, i, zeros())
    for plane in range(len(g)):
        z = tape.z[plane]
        for i in range(first, last):
            row = load(g[plane], i - first)
            mean = dot(row, sparse_times(a, i, z, base, zeros()))
            for e in range(a.pointer[i], a.pointer[i + 1]):
                j = a.column[e]
                change = a.value[e] * (dot(row, load(z, base + j)) - mean)
                if tape.score[base + j, 0] + tape.score[base + i, 1] <= 0:
                    change *= SLOPE
                dscore[j - first, 0] += change
                dscore[i - first, 1] += change


@helper
def _through_scores(w: Weights, z: Any, s: int, base: int, count: int, dscore: Any, dz: Any, grad: Any) -> None:
    """`base` is the graph's first row of z."""
    for plane in range(len(dz)):
        for i in range(count):
            for side in range(2):
                vector = w.bias[s] + 1 + side
                add(grad[plane], vector, dscore[i, side], load(z[plane], base + i))
                add(dz[plane], i, dscore[i, side], load(w.table[plane], vector))


@helper
def _into_matrix(graphs: Input, h: Any, s: int, first: int, last: int, d: Any, grad: Any, start: int) -> None:
    """The gradient of the matrix at row `start`, given that of its product with the stage's input in d."""
    for plane in range(len(d)):
        for i in range(first, last):
            add_input_outer(graphs, h, s, i, load(d[plane], i - first), grad[plane], start)


@helper
def _into_input(w: Weights, transposed: Any, s: int, count: int, g: Any, dz: Any, below: Any) -> None:
    for plane in range(len(g)):
        for i in range(count):
            row = dense_times(dz, i, transposed[plane], w.start[s], zeros())
            if w.kind[s] == SAGE:
                row = dense_times(g, i, transposed[plane], w.bias[s] + 1, row)
            store(below[plane], i, row)


@helper
def _through_messages(
    w: Weights, graphs: Input, tape: Tape, s: int, first: int, last: int, g: Any, below: Any, grad: Any
) -> None:
    a, before, start, bias = graphs.a, (s - 1) * node_count(graphs), w.start[s], w.bias[s]
    for plane in range(len(g)):
        h = tape.h[plane]
        for i in range(last - first):
            store(below[plane], i, fma(ONE + w.table[0, bias + 1, 0], load(g[plane], i), zeros()))
        for i in range(first, last):
            row = load(g[plane], i - first)
            grad[0, bias + 1, 0] += dot(row, load(h, before + i))
            for e in range(a.pointer[i] + 1, a.pointer[i + 1]):
                passed = gate(row, message(graphs, e, h, before, w.table[plane], start, bias))
                add(below[plane], a.column[e] - first, ONE, passed)
                add(grad[plane], bias, ONE, passed)
                add_sparse_outer(graphs.edge_attr, graphs.origin[e], passed, grad[plane], start)


@kernel
def backward(
    w: Weights, transposed: Any, graphs: Input, tape: Tape, ptr: Any, p: float, dout: Any, work: Any, grads: Any
) -> None:
    """Add the gradient of `w.table` to grads: [1, *table] for the sum, or [graphs, *table] for each graph's.

    `dout` is the gradient of `embed_batch`'s output, `transposed` the table with each square matrix transposed, and
    `work` scratch space: [3, planes, nodes of the largest graph, BLOCK].
    """
    g, dz, below = work[0], work[1], work[2]
    nodes, stages = node_count(graphs), len(w.kind)
    for graph in range(len(ptr) - 1):
        first, last, grad = ptr[graph], ptr[graph + 1], grads[graph % len(grads)]
        top = (stages - 1) * nodes
        _through_readout(w.readout, tape.h, top + first, top + last, dout[graph], g)
        for s in range(stages - 1, -1, -1):
            kind, base, count = w.kind[s], s * nodes + first, last - first
            if kind == MESSAGES:
                _through_messages(w, graphs, tape, s, first, last, g, below, grad)
            else:
                _through_activation(w, tape.h, s, base, count, p, g, dz, grad)
                if kind != DENSE and kind != LINEAR:
                    _through_neighbours(w, graphs, tape, s, first, last, g, dz, grad)
                if kind == GAT:
                    _through_softmax(graphs, tape, s, first, last, g, below[0])
                    _through_scores(w, tape.z, s, base, count, below[0], dz, grad)
                _into_matrix(graphs, tape.h, s, first, last, dz, grad, w.start[s])
                if kind == SAGE:
                    _into_matrix(graphs, tape.h, s, first, last, g, grad, w.bias[s] + 1)
                if s > 0:
                    _into_input(w, transposed, s, count, g, dz, below)
            g, below = below, g
