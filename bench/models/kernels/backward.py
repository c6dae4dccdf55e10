"""The backward pass: from the gradient of the embeddings to that of the weights.

`backward`, at the end, is the entry point. It takes one graph at a time back through the readout and each stage, with
the helpers above it. A helper works on the graph whose nodes are numbered from `first` up to `stop`.

A name that starts with `d_` is the gradient of the loss with respect to the thing named:

    d_output     the stage's output, and after `_through_activation` what went into its ReLU
    d_projected  the stage's input times W
    d_input      the stage's input, which is the output of the stage before it
    d_weights    `Weights.table`, in the same shape; every helper adds to it

The first three are [planes, nodes, BLOCK], and hold only the one graph, whose node `first` is at row 0.
"""

from typing import Any

import numpy as np

from bench.models.kernels.arrays import DENSE, GAT, GIN, LINEAR, MAX, MEAN, MESSAGES, SAGE, Input, Sparse, Tape, Weights
from bench.models.kernels.products import (
    LEAKY_SLOPE,
    ONE,
    add_dense_outers,
    add_sparse_outer,
    add_to_row,
    dense_times,
    helper,
    kernel,
    message,
    sparse_times,
    tape_offset,
)
from bench.models.kernels.rows import BLOCK, dot, gate, load, multiply_add, store, zeros

_LEAST_DENSE_FEATURES = 12
"""With fewer features set in the average node, it is faster to add each node's part of the gradient on its own."""


@helper
def _through_readout(
    readout: int, outputs: Any, first_row: int, stop_row: int, d_embedding: Any, d_output: Any
) -> None:
    """Fill `d_output` of the last stage, whose output lies in these rows of the tape, from `d_embedding`."""
    share = ONE / np.float32(stop_row - first_row) if readout == MEAN else ONE
    for plane in range(len(d_output)):
        for row in range(stop_row - first_row):
            store(d_output[plane], row, multiply_add(share, load(d_embedding, plane), zeros()))
        if readout != MAX:
            continue
        # Only the nodes that attain a maximum get its gradient, in equal shares.
        for column in range(BLOCK):
            largest = np.float32(0)
            ties = 0
            for tape_row in range(first_row, stop_row):
                largest = max(largest, outputs[plane, tape_row, column])
            for tape_row in range(first_row, stop_row):
                ties += outputs[plane, tape_row, column] == largest
            for tape_row in range(first_row, stop_row):
                is_largest = outputs[plane, tape_row, column] == largest
                d_output[plane, tape_row - first_row, column] *= is_largest / max(ties, 1)


@helper
def _through_activation(
    weights: Weights,
    outputs: Any,
    stage: int,
    first_row: int,
    nodes: int,
    dropout: float,
    d_output: Any,
    d_projected: Any,
    d_weights: Any,
) -> None:
    """Take `d_output` back through dropout and the ReLU, in place, and add the gradient of b.

    This also starts `d_projected`. Where A is the identity it is then complete, and otherwise it is set to zero.
    The graph's output starts at `first_row` of the tape.
    """
    scale = np.float32(1 / (1 - dropout)) if weights.ends_layer[stage] else ONE
    has_relu = weights.operation[stage] != LINEAR
    ignores_neighbours = weights.operation[stage] == DENSE or weights.operation[stage] == LINEAR
    for plane in range(len(d_output)):
        for row in range(nodes):
            gradient = load(d_output[plane], row)
            if has_relu:
                # The output is 0 both where the ReLU was shut and where dropout struck, so no mask need be kept.
                gradient = multiply_add(scale, gate(gradient, load(outputs[plane], first_row + row)), zeros())
            store(d_output[plane], row, gradient)
            store(d_projected[plane], row, gradient if ignores_neighbours else zeros())
            add_to_row(d_weights[plane], weights.bias_row[stage], ONE, gradient)


@helper
def _through_adjacency(
    weights: Weights,
    graphs: Input,
    tape: Tape,
    stage: int,
    first: int,
    stop: int,
    d_output: Any,
    d_projected: Any,
    d_weights: Any,
) -> None:
    """Add A transposed times `d_output` to `d_projected`. For GIN, also add the gradient of eps."""
    adjacency = graphs.adjacency
    offset = tape_offset(graphs, stage)
    for plane in range(len(d_output)):
        d_sources = d_projected[plane]
        for node in range(first, stop):
            gradient = load(d_output[plane], node - first)
            for entry in range(adjacency.pointer[node], adjacency.pointer[node + 1]):
                add_to_row(d_sources, adjacency.column[entry] - first, tape.adjacency_values[stage, entry], gradient)
            if weights.operation[stage] == GIN:
                eps_row = weights.bias_row[stage] + 1
                d_weights[0, eps_row, 0] += dot(gradient, load(tape.projected[plane], offset + node))


@helper
def _through_attention(
    graphs: Input, tape: Tape, stage: int, first: int, stop: int, d_output: Any, d_score: Any
) -> None:
    """Write the gradient of GAT's `Tape.score` to the first two columns of `d_score`, [nodes, BLOCK]."""
    attention = Sparse(graphs.adjacency.pointer, graphs.adjacency.column, tape.adjacency_values[stage])
    offset = tape_offset(graphs, stage)
    for row in range(stop - first):
        store(d_score, row, zeros())
    for plane in range(len(d_output)):
        projected = tape.projected[plane]
        for node in range(first, stop):
            # Through a softmax, a logit's gradient is its share times how far that share's gradient is from the mean.
            gradient = load(d_output[plane], node - first)
            mean = dot(gradient, sparse_times(attention, node, projected, offset, zeros()))
            for entry in range(attention.pointer[node], attention.pointer[node + 1]):
                source = attention.column[entry]
                d_logit = attention.value[entry] * (dot(gradient, load(projected, offset + source)) - mean)
                if tape.score[offset + source, 0] + tape.score[offset + node, 1] <= 0:
                    d_logit *= LEAKY_SLOPE
                d_score[source - first, 0] += d_logit
                d_score[node - first, 1] += d_logit


@helper
def _through_scores(
    weights: Weights,
    projected: Any,
    stage: int,
    first_row: int,
    nodes: int,
    d_score: Any,
    d_projected: Any,
    d_weights: Any,
) -> None:
    """Take `d_score` back to GAT's attention vectors and to `d_projected`. The graph is at `first_row` of the tape."""
    for plane in range(len(d_projected)):
        for row in range(nodes):
            for end in range(2):
                vector_row = weights.bias_row[stage] + 1 + end
                add_to_row(d_weights[plane], vector_row, d_score[row, end], load(projected[plane], first_row + row))
                add_to_row(d_projected[plane], row, d_score[row, end], load(weights.table[plane], vector_row))


@helper
def _has_dense_features(weights: Weights, graphs: Input, first: int, stop: int) -> bool:
    """Return whether the graph's features fit in one row for each node, and so many are set that such rows pay."""
    features = weights.bias_row[0] - weights.matrix_row[0]
    entries = graphs.x.pointer[stop] - graphs.x.pointer[first]
    return features <= BLOCK and entries >= _LEAST_DENSE_FEATURES * (stop - first)


@helper
def _spread_features(x: Sparse, first: int, stop: int, table: Any) -> None:
    """Write the graph's features to a table, with one row for each node."""
    for node in range(first, stop):
        store(table, node - first, zeros())
        row = table[node - first]
        for entry in range(x.pointer[node], x.pointer[node + 1]):
            row[x.column[entry]] = x.value[entry]


@helper
def _add_matrix_gradient(
    weights: Weights,
    graphs: Input,
    outputs: Any,
    stage: int,
    first: int,
    stop: int,
    d_product: Any,
    d_weights: Any,
    start: int,
    spare: Any,
    masks: Any,
) -> None:
    """Add the gradient of the matrix at row `start`, given `d_product`, that of the stage's input times the matrix.

    `spare` is working space in the shape of `d_product`, and `masks` is that of `add_dense_outers`.
    """
    if stage > 0:
        inputs = outputs
        first_row = tape_offset(graphs, stage - 1) + first
    elif _has_dense_features(weights, graphs, first, stop):
        inputs = spare[:1]
        first_row = 0
        _spread_features(graphs.x, first, stop, inputs[0])
    else:
        for plane in range(len(d_product)):
            for node in range(first, stop):
                add_sparse_outer(graphs.x, node, load(d_product[plane], node - first), d_weights[plane], start)
        return

    for plane in range(len(d_product)):
        rows = d_product[plane]
        for input_plane in range(len(inputs)):
            plane_start = start + input_plane * BLOCK
            add_dense_outers(inputs[input_plane], first_row, stop - first, rows, d_weights[plane], plane_start, masks)


@helper
def _fill_input_gradient(
    weights: Weights, transposed: Any, stage: int, nodes: int, d_output: Any, d_projected: Any, d_input: Any
) -> None:
    """Set `d_input` to `d_projected` times W transposed. SAGE adds `d_output` times R transposed."""
    for plane in range(len(d_output)):
        for row in range(nodes):
            gradient = dense_times(d_projected, row, transposed[plane], weights.matrix_row[stage], zeros())
            if weights.operation[stage] == SAGE:
                gradient = dense_times(d_output, row, transposed[plane], weights.bias_row[stage] + 1, gradient)
            store(d_input[plane], row, gradient)


@helper
def _through_messages(
    weights: Weights,
    graphs: Input,
    tape: Tape,
    stage: int,
    first: int,
    stop: int,
    d_output: Any,
    d_input: Any,
    d_weights: Any,
) -> None:
    """Go back through a whole MESSAGES stage: fill `d_input`, and add the gradients of W, b and eps."""
    adjacency = graphs.adjacency
    input_offset = tape_offset(graphs, stage - 1)
    matrix_row = weights.matrix_row[stage]
    bias_row = weights.bias_row[stage]
    one_plus_eps = ONE + weights.table[0, bias_row + 1, 0]
    for plane in range(len(d_output)):
        inputs = tape.output[plane]
        for row in range(stop - first):
            store(d_input[plane], row, multiply_add(one_plus_eps, load(d_output[plane], row), zeros()))
        for node in range(first, stop):
            gradient = load(d_output[plane], node - first)
            d_weights[0, bias_row + 1, 0] += dot(gradient, load(inputs, input_offset + node))
            for entry in range(adjacency.pointer[node] + 1, adjacency.pointer[node + 1]):
                # The tape does not keep the messages, so each is computed again to see where its ReLU was open.
                sent = message(graphs, entry, inputs, input_offset, weights.table[plane], matrix_row, bias_row)
                d_message = gate(gradient, sent)
                add_to_row(d_input[plane], adjacency.column[entry] - first, ONE, d_message)
                add_to_row(d_weights[plane], bias_row, ONE, d_message)
                add_sparse_outer(graphs.edge_attr, graphs.origin[entry], d_message, d_weights[plane], matrix_row)


@kernel
def backward(
    weights: Weights,
    transposed: Any,
    graphs: Input,
    tape: Tape,
    node_ptr: Any,
    dropout: float,
    d_embeddings: Any,
    workspace: Any,
    masks: Any,
    gradients: Any,
) -> None:
    """Compute the gradient of the weights, after `embed_batch` has run with the same arguments.

    Args:
        weights: The model.
        transposed: A table like `weights.table`, with each square matrix transposed.
        graphs: The batch.
        tape: What `embed_batch` left.
        node_ptr: Graph g has the nodes from node_ptr[g] up to node_ptr[g + 1], [graphs + 1].
        dropout: The chance of dropout in the forward pass.
        d_embeddings: The gradient of the embeddings, [graphs, planes, BLOCK].
        workspace: Working space, [3, planes, nodes of the largest graph, BLOCK].
        masks: Further working space, int64 [BLOCK].
        gradients: The result is added to it. It is [1, planes, rows, BLOCK] for the sum over the graphs, or
            [graphs, planes, rows, BLOCK] for each graph's own gradient.
    """
    d_output = workspace[0]
    d_projected = workspace[1]
    d_input = workspace[2]
    last_stage = len(weights.operation) - 1
    last_offset = tape_offset(graphs, last_stage)
    outputs = tape.output
    for graph in range(len(node_ptr) - 1):
        first = node_ptr[graph]
        stop = node_ptr[graph + 1]
        nodes = stop - first
        d_weights = gradients[graph % len(gradients)]
        d_embedding = d_embeddings[graph]
        _through_readout(weights.readout, outputs, last_offset + first, last_offset + stop, d_embedding, d_output)
        for stage in range(last_stage, -1, -1):
            operation = weights.operation[stage]
            first_row = tape_offset(graphs, stage) + first
            if operation == MESSAGES:
                _through_messages(weights, graphs, tape, stage, first, stop, d_output, d_input, d_weights)
            else:
                _through_activation(
                    weights, outputs, stage, first_row, nodes, dropout, d_output, d_projected, d_weights
                )
                if operation != DENSE and operation != LINEAR:
                    _through_adjacency(weights, graphs, tape, stage, first, stop, d_output, d_projected, d_weights)
                if operation == GAT:
                    d_score = d_input[0]  # This space is free until `d_input` is filled below.
                    _through_attention(graphs, tape, stage, first, stop, d_output, d_score)
                    _through_scores(weights, tape.projected, stage, first_row, nodes, d_score, d_projected, d_weights)
                matrix_row = weights.matrix_row[stage]
                _add_matrix_gradient(
                    weights, graphs, outputs, stage, first, stop, d_projected, d_weights, matrix_row, d_input, masks
                )
                if operation == SAGE:
                    own_matrix_row = weights.bias_row[stage] + 1
                    _add_matrix_gradient(
                        weights,
                        graphs,
                        outputs,
                        stage,
                        first,
                        stop,
                        d_output,
                        d_weights,
                        own_matrix_row,
                        d_input,
                        masks,
                    )
                if stage > 0:
                    _fill_input_gradient(weights, transposed, stage, nodes, d_output, d_projected, d_input)
            # This stage's input is the output of the one before it, so the two arrays swap their parts.
            d_output, d_input = d_input, d_output
