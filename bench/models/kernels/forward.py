"""The forward pass. A helper works on stage s of one graph, whose nodes are `first` to `last`."""

import math
from typing import Any

import numpy as np

from bench.models.draws import draw
from bench.models.kernels.arrays import DENSE, GAT, GIN, LINEAR, MAX, MEAN, MESSAGES, SAGE, Input, Sparse, Tape, Weights
from bench.models.kernels.products import ONE, SLOPE, helper, input_times, kernel, message, node_count, sparse_times
from bench.models.kernels.rows import BLOCK, dot, fma, gate, larger, load, store, zeros


@helper
def _dense(w: Weights, graphs: Input, tape: Tape, s: int, first: int, last: int) -> None:
    base, start, bias, relu = s * node_count(graphs), w.start[s], w.bias[s], w.kind[s] == DENSE
    for plane in range(len(w.table)):
        table, h = w.table[plane], tape.h[plane]
        for i in range(first, last):
            row = input_times(graphs, tape.h, s, i, table, start, load(table, bias))
            store(h, base + i, gate(row, row) if relu else row)


@helper
def _messages(w: Weights, graphs: Input, tape: Tape, s: int, first: int, last: int) -> None:
    base, before, start, bias = s * node_count(graphs), (s - 1) * node_count(graphs), w.start[s], w.bias[s]
    own = ONE + w.table[0, bias + 1, 0]
    for plane in range(len(w.table)):
        table, h = w.table[plane], tape.h[plane]
        for i in range(first, last):
            total = fma(own, load(h, before + i), zeros())
            for e in range(graphs.a.pointer[i] + 1, graphs.a.pointer[i + 1]):
                row = message(graphs, e, h, before, table, start, bias)
                total = fma(ONE, gate(row, row), total)
            store(h, base + i, total)


@helper
def _attend(a: Sparse, score: Any, base: int, i: int, edge: Any) -> None:
    """Fill row i of GAT's A."""
    largest = np.float32(-np.inf)
    for e in range(a.pointer[i], a.pointer[i + 1]):
        logit = score[base + a.column[e], 0] + score[base + i, 1]
        edge[e] = max(logit, SLOPE * logit)
        largest = max(largest, edge[e])
    total = np.float32(0)
    for e in range(a.pointer[i], a.pointer[i + 1]):
        edge[e] = math.exp(edge[e] - largest)
        total += edge[e]
    inverse = ONE / total
    for e in range(a.pointer[i], a.pointer[i + 1]):
        edge[e] *= inverse


@helper
def _weigh_edges(w: Weights, graphs: Input, tape: Tape, s: int, first: int, last: int) -> None:
    """The entries of A that depend on the weights."""
    base, bias, edge = s * node_count(graphs), w.bias[s], tape.edge[s]
    if w.kind[s] == GIN:
        for i in range(first, last):
            edge[graphs.a.pointer[i]] = ONE + w.table[0, bias + 1, 0]
    elif w.kind[s] == GAT:
        for i in range(base + first, base + last):
            for side in range(2):
                score = np.float32(0)
                for plane in range(len(w.table)):
                    score += dot(load(tape.z[plane], i), load(w.table[plane], bias + 1 + side))
                tape.score[i, side] = score
        for i in range(first, last):
            _attend(graphs.a, tape.score, base, i, edge)


@helper
def _convolve(w: Weights, graphs: Input, tape: Tape, s: int, first: int, last: int) -> None:
    base, start, bias, rooted = s * node_count(graphs), w.start[s], w.bias[s], w.kind[s] == SAGE
    for plane in range(len(w.table)):
        table, z = w.table[plane], tape.z[plane]
        for i in range(first, last):
            store(z, base + i, input_times(graphs, tape.h, s, i, table, start, zeros()))
    _weigh_edges(w, graphs, tape, s, first, last)
    a = Sparse(graphs.a.pointer, graphs.a.column, tape.edge[s])
    for plane in range(len(w.table)):
        table, z, h = w.table[plane], tape.z[plane], tape.h[plane]
        for i in range(first, last):
            row = load(table, bias)
            if rooted:
                row = input_times(graphs, tape.h, s, i, table, bias + 1, row)
            row = sparse_times(a, i, z, base, row)
            store(h, base + i, gate(row, row))


@helper
def _drop(planes: Any, first: int, last: int, p: float, seed: int) -> None:
    limit, scale = np.uint32(p * 2**32), np.float32(1 / (1 - p))
    for plane in range(len(planes)):
        h = planes[plane]
        for i in range(first, last):
            for k in range(BLOCK):
                h[i, k] *= scale if draw(seed, i, plane * BLOCK + k) >= limit else np.float32(0)


@helper
def _read_out(readout: int, planes: Any, first: int, last: int, out: Any) -> None:
    share = ONE / np.float32(max(last - first, 1)) if readout == MEAN else ONE
    for plane in range(len(planes)):
        h, total = planes[plane], zeros()
        for i in range(first, last):
            total = larger(load(h, i), total) if readout == MAX else fma(share, load(h, i), total)
        store(out, plane, total)


@kernel
def _embed(w: Weights, graphs: Input, tape: Tape, first: int, last: int, p: float, seed: int, out: Any) -> None:
    """Run one graph with dropout p, and write its embedding to out: [planes, BLOCK]."""
    base = 0
    for s in range(len(w.kind)):
        base = s * node_count(graphs)
        if w.kind[s] == DENSE or w.kind[s] == LINEAR:
            _dense(w, graphs, tape, s, first, last)
        elif w.kind[s] == MESSAGES:
            _messages(w, graphs, tape, s, first, last)
        else:
            _convolve(w, graphs, tape, s, first, last)
        if p > 0 and w.ends_layer[s]:
            _drop(tape.h, base + first, base + last, p, seed)
    _read_out(w.readout, tape.h, base + first, base + last, out)


@kernel
def embed_batch(w: Weights, graphs: Input, tape: Tape, ptr: Any, p: float, seed: int, out: Any) -> None:
    """The embedding of each graph, whose nodes are ptr[g] to ptr[g + 1], into out: [graphs, planes, BLOCK]."""
    for g in range(len(ptr) - 1):
        _embed(w, graphs, tape, ptr[g], ptr[g + 1], p, seed, out[g])


@kernel
def embed_copies(w: Weights, graph: Input, tape: Tape, values: Any, out: Any) -> None:
    """The embedding of one graph for each row of values: [copies, entries of x], into out: [copies, planes, BLOCK]."""
    for copy in range(len(values)):
        changed = Input(Sparse(graph.x.pointer, graph.x.column, values[copy]), graph.a, graph.edge_attr, graph.origin)
        _embed(w, changed, tape, np.int64(0), node_count(graph), 0.0, np.int64(0), out[copy])
