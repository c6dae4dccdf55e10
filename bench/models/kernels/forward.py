"""The forward pass: from graphs to their embeddings, with a tape for the backward pass.

`embed_batch` and `embed_copies`, at the end, are the entry points. Both call `_embed_graph` for one graph at a time,
which takes it through each stage with the helpers above it. A helper works on the graph whose nodes are numbered from
`first` up to `stop`, reads the stage's input, and writes the stage's output to the tape.
"""

import math
from typing import Any

import numpy as np

from bench.models.draws import random_bits
from bench.models.kernels.arrays import DENSE, GAT, GIN, LINEAR, MAX, MEAN, MESSAGES, SAGE, Input, Sparse, Tape, Weights
from bench.models.kernels.products import (
    LEAKY_SLOPE,
    ONE,
    helper,
    input_times,
    kernel,
    message,
    sparse_times,
    tape_offset,
)
from bench.models.kernels.rows import BLOCK, dot, gate, load, maximum, multiply_add, store, zeros


@helper
def _dense_stage(weights: Weights, graphs: Input, tape: Tape, stage: int, first: int, stop: int) -> None:
    """Compute `h W + b`, with a ReLU for a DENSE stage and without for a LINEAR one."""
    offset = tape_offset(graphs, stage)
    matrix_row = weights.matrix_row[stage]
    bias_row = weights.bias_row[stage]
    has_relu = weights.operation[stage] == DENSE
    for plane in range(len(weights.table)):
        table = weights.table[plane]
        output = tape.output[plane]
        for node in range(first, stop):
            row = input_times(graphs, tape.output, stage, node, table, matrix_row, load(table, bias_row))
            store(output, offset + node, gate(row, row) if has_relu else row)


@helper
def _messages_stage(weights: Weights, graphs: Input, tape: Tape, stage: int, first: int, stop: int) -> None:
    """Compute GINE's sum: (1 + eps) times the node's input, plus the ReLU of each incoming message."""
    offset = tape_offset(graphs, stage)
    input_offset = tape_offset(graphs, stage - 1)
    matrix_row = weights.matrix_row[stage]
    bias_row = weights.bias_row[stage]
    one_plus_eps = ONE + weights.table[0, bias_row + 1, 0]
    for plane in range(len(weights.table)):
        table = weights.table[plane]
        output = tape.output[plane]
        for node in range(first, stop):
            total = multiply_add(one_plus_eps, load(output, input_offset + node), zeros())
            # The row's first entry is the node itself, and the others are its incoming edges.
            for entry in range(graphs.adjacency.pointer[node] + 1, graphs.adjacency.pointer[node + 1]):
                row = message(graphs, entry, output, input_offset, table, matrix_row, bias_row)
                total = multiply_add(ONE, gate(row, row), total)
            store(output, offset + node, total)


@helper
def _fill_attention(adjacency: Sparse, score: Any, offset: int, node: int, values: Any) -> None:
    """Write one node's row of GAT's A to `values`: the softmax of LeakyReLU(source's score + target's score)."""
    largest = np.float32(-np.inf)
    for entry in range(adjacency.pointer[node], adjacency.pointer[node + 1]):
        logit = score[offset + adjacency.column[entry], 0] + score[offset + node, 1]
        values[entry] = max(logit, LEAKY_SLOPE * logit)
        largest = max(largest, values[entry])
    total = np.float32(0)
    for entry in range(adjacency.pointer[node], adjacency.pointer[node + 1]):
        values[entry] = math.exp(values[entry] - largest)
        total += values[entry]
    inverse = ONE / total
    for entry in range(adjacency.pointer[node], adjacency.pointer[node + 1]):
        values[entry] *= inverse


@helper
def _fill_adjacency(weights: Weights, graphs: Input, tape: Tape, stage: int, first: int, stop: int) -> None:
    """Write to the tape those values of A that depend on the weights: GIN's 1 + eps, and GAT's attention."""
    offset = tape_offset(graphs, stage)
    bias_row = weights.bias_row[stage]
    values = tape.adjacency_values[stage]
    if weights.operation[stage] == GIN:
        for node in range(first, stop):
            values[graphs.adjacency.pointer[node]] = ONE + weights.table[0, bias_row + 1, 0]
    elif weights.operation[stage] == GAT:
        for tape_row in range(offset + first, offset + stop):
            for end in range(2):  # The node as an edge's source, and then as its target.
                score = np.float32(0)
                for plane in range(len(weights.table)):
                    score += dot(load(tape.projected[plane], tape_row), load(weights.table[plane], bias_row + 1 + end))
                tape.score[tape_row, end] = score
        for node in range(first, stop):
            _fill_attention(graphs.adjacency, tape.score, offset, node, values)


@helper
def _convolution_stage(weights: Weights, graphs: Input, tape: Tape, stage: int, first: int, stop: int) -> None:
    """Compute `relu(A (h W) + b)` for a GCN, GAT, SAGE or GIN stage. SAGE adds `h R` before the ReLU."""
    offset = tape_offset(graphs, stage)
    matrix_row = weights.matrix_row[stage]
    bias_row = weights.bias_row[stage]
    adds_own_input = weights.operation[stage] == SAGE
    # Only GAT and GIN read `projected` again in the backward pass. The others write every graph to the same rows, which
    # then stay in the processor's cache.
    is_read_again = weights.operation[stage] == GAT or weights.operation[stage] == GIN
    projected_offset = offset if is_read_again else -first
    for plane in range(len(weights.table)):
        table = weights.table[plane]
        projected = tape.projected[plane]
        for node in range(first, stop):
            row = input_times(graphs, tape.output, stage, node, table, matrix_row, zeros())
            store(projected, projected_offset + node, row)

    _fill_adjacency(weights, graphs, tape, stage, first, stop)
    adjacency = Sparse(graphs.adjacency.pointer, graphs.adjacency.column, tape.adjacency_values[stage])

    for plane in range(len(weights.table)):
        table = weights.table[plane]
        projected = tape.projected[plane]
        output = tape.output[plane]
        for node in range(first, stop):
            row = load(table, bias_row)
            if adds_own_input:
                row = input_times(graphs, tape.output, stage, node, table, bias_row + 1, row)
            row = sparse_times(adjacency, node, projected, projected_offset, row)
            store(output, offset + node, gate(row, row))


@helper
def _apply_dropout(outputs: Any, first_row: int, stop_row: int, dropout: float, seed: int) -> None:
    """Set each number in these rows of the tape to 0 with the chance `dropout`, and scale up the others."""
    threshold = np.uint32(dropout * 2**32)
    scale = np.float32(1 / (1 - dropout))
    for plane in range(len(outputs)):
        output = outputs[plane]
        for tape_row in range(first_row, stop_row):
            for column in range(BLOCK):
                is_kept = random_bits(seed, tape_row, plane * BLOCK + column) >= threshold
                output[tape_row, column] *= scale if is_kept else np.float32(0)


@helper
def _read_out(readout: int, outputs: Any, first_row: int, stop_row: int, embedding: Any) -> None:
    """Write the mean, sum or maximum of these rows of the tape to `embedding`, [planes, BLOCK]."""
    share = ONE / np.float32(max(stop_row - first_row, 1)) if readout == MEAN else ONE
    for plane in range(len(outputs)):
        output = outputs[plane]
        total = zeros()  # The rows have been through a ReLU, so 0 also serves as the start of a maximum.
        for tape_row in range(first_row, stop_row):
            row = load(output, tape_row)
            total = maximum(row, total) if readout == MAX else multiply_add(share, row, total)
        store(embedding, plane, total)


@helper
def _embed_graph(
    weights: Weights, graphs: Input, tape: Tape, first: int, stop: int, dropout: float, seed: int, embedding: Any
) -> None:
    """Take one graph through all stages and the readout, and write the result to `embedding`, [planes, BLOCK]."""
    offset = 0
    for stage in range(len(weights.operation)):
        offset = tape_offset(graphs, stage)
        if weights.operation[stage] == DENSE or weights.operation[stage] == LINEAR:
            _dense_stage(weights, graphs, tape, stage, first, stop)
        elif weights.operation[stage] == MESSAGES:
            _messages_stage(weights, graphs, tape, stage, first, stop)
        else:
            _convolution_stage(weights, graphs, tape, stage, first, stop)
        if dropout > 0 and weights.ends_layer[stage]:
            _apply_dropout(tape.output, offset + first, offset + stop, dropout, seed)
    _read_out(weights.readout, tape.output, offset + first, offset + stop, embedding)


@kernel
def embed_batch(
    weights: Weights, graphs: Input, tape: Tape, node_ptr: Any, dropout: float, seed: int, embeddings: Any
) -> None:
    """Compute the embedding of each graph of a batch.

    Args:
        weights: The model.
        graphs: The batch.
        tape: It is filled with what the backward pass needs.
        node_ptr: Graph g has the nodes from node_ptr[g] up to node_ptr[g + 1], [graphs + 1].
        dropout: The chance with which a number is dropped after each layer.
        seed: The seed of the dropout.
        embeddings: It is filled with the result, [graphs, planes, BLOCK].
    """
    for graph in range(len(node_ptr) - 1):
        _embed_graph(weights, graphs, tape, node_ptr[graph], node_ptr[graph + 1], dropout, seed, embeddings[graph])


@kernel
def embed_copies(
    weights: Weights, graphs: Input, tape: Tape, node_ptr: Any, values: Any, numbers: Any, embeddings: Any
) -> None:
    """Compute, without dropout, the embeddings of copies of graphs that differ only in the values of their features.

    Args:
        weights: The model.
        graphs: The graphs. Here the columns of A number each graph's nodes from 0.
        tape: Working space for the largest graph. Every copy overwrites it, so it stays in the processor's cache.
        node_ptr: Graph g has the nodes from node_ptr[g] up to node_ptr[g + 1], [graphs + 1].
        values: What each copy has in place of `graphs.x.value`, [copies, entries of x].
        numbers: The copies to embed. Copy c of graph g has the number `g * copies + c`.
        embeddings: It is filled with the result, [numbers, planes, BLOCK].
    """
    zero = np.int64(0)  # Numba would compile `_embed_graph` a second time for a literal 0.
    for position in range(len(numbers)):
        graph = numbers[position] // len(values)
        copy = numbers[position] % len(values)
        first = node_ptr[graph]
        stop = node_ptr[graph + 1]
        x = Sparse(graphs.x.pointer[first : stop + 1], graphs.x.column, values[copy])
        adjacency = Sparse(graphs.adjacency.pointer[first : stop + 1], graphs.adjacency.column, graphs.adjacency.value)
        alone = Input(x, adjacency, graphs.edge_attr, graphs.origin)
        _embed_graph(weights, alone, tape, zero, stop - first, 0.0, zero, embeddings[position])
