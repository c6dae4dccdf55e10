"""The products of a vector and a matrix that both passes are made of, and the decorators that compile the passes.

A matrix is given as `table` and `start`: it has one row for each of the vector's numbers, and these lie in one plane of
the weights or of their gradient, from the row `start` on. A stage's *input* is `x` for the first stage, and for any
other the output of the stage before it. `outputs` is `Tape.output`, with all its planes.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from bench.data.compiling import compiler
from bench.models import draws
from bench.models.kernels.arrays import Input, Sparse
from bench.models.kernels.rows import BLOCK, load, load_number, lowest_bit, multiply_add, nonzero_bits, store

ONE = np.float32(1)
"""A plain 1 would make Numba compute in float64."""
LEAKY_SLOPE = np.float32(0.2)
"""The slope below 0 of the LeakyReLU in PyG's GATConv."""

_BITS_IN_A_MASK = 64

_KERNEL_FILES = [*Path(__file__).parent.glob("*.py"), Path(draws.__file__)]

# Both decorators switch off Numba's reference counting (`_nrt`). Handing an array to a helper then costs nothing, but
# these functions cannot allocate, so their callers pass in every array that they write to.
kernel = compiler(_KERNEL_FILES, error_model="numpy", _nrt=False)
"""The decorator for a function that is compiled on its own, and cached."""
helper = njit(  # type: ignore[call-overload]
    error_model="numpy", _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
"""The decorator for a function that is compiled into each kernel that calls it. Python cannot call it."""


@helper
def tape_offset(graphs: Input, stage: int) -> int:
    """Return the row at which a stage's nodes start on the tape."""
    return stage * node_count(graphs)


@helper
def node_count(graphs: Input) -> int:
    """Return the number of nodes in all the graphs together."""
    return len(graphs.x.pointer) - 1


@helper
def sparse_times(vectors: Sparse, index: int, table: Any, start: int, total: Any) -> Any:
    """Return the row `total + vectors[index] @ table[start:]`."""
    for entry in range(vectors.pointer[index], vectors.pointer[index + 1]):
        total = multiply_add(vectors.value[entry], load(table, start + vectors.column[entry]), total)
    return total


@helper
def dense_times(planes: Any, index: int, table: Any, start: int, total: Any) -> Any:
    """Return the row `total + vector @ table[start:]`, where the vector is row `index` of all planes, side by side."""
    for plane in range(len(planes)):
        vectors = planes[plane]
        plane_start = start + plane * BLOCK
        remaining = nonzero_bits(load(vectors, index))
        while remaining:
            column = lowest_bit(remaining)
            total = multiply_add(load_number(vectors, index, column), load(table, plane_start + column), total)
            remaining &= remaining - 1  # This clears the lowest bit.
    return total


@helper
def input_times(graphs: Input, outputs: Any, stage: int, node: int, table: Any, start: int, total: Any) -> Any:
    """Return the row `total + vector @ table[start:]`, where the vector is the node's input to the stage."""
    if stage == 0:
        return sparse_times(graphs.x, node, table, start, total)
    return dense_times(outputs, tape_offset(graphs, stage - 1) + node, table, start, total)


@helper
def message(graphs: Input, entry: int, inputs: Any, offset: int, table: Any, start: int, bias_row: int) -> Any:
    """Return one plane of GINE's message `h + e W + b` along an edge, before its ReLU.

    Args:
        graphs: The graphs.
        entry: The edge, as an entry of A.
        inputs: The plane of `Tape.output` that holds the stage's input h.
        offset: The row of `inputs` at which that input starts.
        table: The same plane of the weights.
        start: The row at which the stage's W starts.
        bias_row: The row of its b.
    """
    edge_term = sparse_times(graphs.edge_attr, graphs.origin[entry], table, start, load(table, bias_row))
    return multiply_add(ONE, load(inputs, offset + graphs.adjacency.column[entry]), edge_term)


@helper
def add_to_row(table: Any, index: int, factor: float, row: Any) -> None:
    """Add `factor * row` to `table[index]`."""
    store(table, index, multiply_add(factor, row, load(table, index)))


@helper
def add_sparse_outer(vectors: Sparse, index: int, row: Any, table: Any, start: int) -> None:
    """Add the outer product of `vectors[index]` and the row to `table[start:]`."""
    for entry in range(vectors.pointer[index], vectors.pointer[index + 1]):
        add_to_row(table, start + vectors.column[entry], vectors.value[entry], row)


@helper
def add_dense_outers(vectors: Any, first: int, count: int, rows: Any, table: Any, start: int, masks: Any) -> None:
    """Add the outer products of `vectors[first + i]` and `rows[i]`, for all i below `count`, to `table[start:]`.

    Each row of the table stays in the processor's registers while many products are added to it, which is faster than
    adding one outer product after another. `masks` is working space, int64 [BLOCK].
    """
    for done in range(0, count, _BITS_IN_A_MASK):
        # Bit i of `masks[column]` says that vector `done + i` is not zero in that column.
        for column in range(BLOCK):
            masks[column] = 0
        for i in range(min(_BITS_IN_A_MASK, count - done)):
            for column in range(BLOCK):
                masks[column] |= np.int64(load_number(vectors, first + done + i, column) != 0) << i

        for column in range(BLOCK):
            remaining = masks[column]
            if not remaining:
                continue
            total = load(table, start + column)
            while remaining:
                i = done + lowest_bit(remaining)
                total = multiply_add(load_number(vectors, first + i, column), load(rows, i), total)
                remaining &= remaining - 1
            store(table, start + column, total)
