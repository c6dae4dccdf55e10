"""The products that both passes are made of. `table` is one plane, and `planes` are all of them."""

from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from bench.data.compiling import compiler
from bench.models import draws
from bench.models.kernels.arrays import Input, Sparse
from bench.models.kernels.rows import BLOCK, entry, fma, load, lowest_bit, nonzero_bits, store

ONE = np.float32(1)
SLOPE = np.float32(0.2)  # of GATConv's LeakyReLU

# Without reference counting, handing arrays to a helper costs nothing; in return these functions cannot allocate.
kernel = compiler([*Path(__file__).parent.glob("*.py"), Path(draws.__file__)], error_model="numpy", _nrt=False)
helper = njit(error_model="numpy", _nrt=False, forceinline=True)  # type: ignore[call-overload]


@helper
def node_count(graphs: Input) -> int:
    return len(graphs.x.pointer) - 1


@helper
def sparse_times(matrix: Sparse, i: int, table: Any, start: int, total: Any) -> Any:
    """total + matrix[i] @ table[start:]"""
    for e in range(matrix.pointer[i], matrix.pointer[i + 1]):
        total = fma(matrix.value[e], load(table, start + matrix.column[e]), total)
    return total


@helper
def dense_times(planes: Any, i: int, table: Any, start: int, total: Any) -> Any:
    """total + (row i of the planes, side by side) @ table[start:]"""
    for plane in range(len(planes)):
        rows, first = planes[plane], start + plane * BLOCK
        bits = nonzero_bits(load(rows, i))
        while bits:
            k = lowest_bit(bits)
            total = fma(entry(rows, i, k), load(table, first + k), total)
            bits &= bits - 1
    return total


@helper
def input_times(graphs: Input, h: Any, s: int, i: int, table: Any, start: int, total: Any) -> Any:
    """total + (node i's input to stage s) @ table[start:]"""
    if s == 0:
        return sparse_times(graphs.x, i, table, start, total)
    return dense_times(h, (s - 1) * node_count(graphs) + i, table, start, total)


@helper
def message(graphs: Input, e: int, h: Any, base: int, table: Any, start: int, bias: int) -> Any:
    """GINE's message along entry e of A, before its ReLU. The stage's input starts at row `base` of the plane h."""
    edge = sparse_times(graphs.edge_attr, graphs.origin[e], table, start, load(table, bias))
    return fma(ONE, load(h, base + graphs.a.column[e]), edge)


@helper
def add(table: Any, i: int, factor: float, row: Any) -> None:
    """table[i] += factor * row"""
    store(table, i, fma(factor, row, load(table, i)))


@helper
def add_sparse_outer(matrix: Sparse, i: int, row: Any, table: Any, start: int) -> None:
    """table[start:] += outer(matrix[i], row)"""
    for e in range(matrix.pointer[i], matrix.pointer[i + 1]):
        add(table, start + matrix.column[e], matrix.value[e], row)


@helper
def add_input_outer(graphs: Input, h: Any, s: int, i: int, row: Any, table: Any, start: int) -> None:
    """table[start:] += outer(node i's input to stage s, row)"""
    if s == 0:
        add_sparse_outer(graphs.x, i, row, table, start)
        return
    at = (s - 1) * node_count(graphs) + i
    for plane in range(len(h)):
        rows, first = h[plane], start + plane * BLOCK
        bits = nonzero_bits(load(rows, at))
        while bits:
            k = lowest_bit(bits)
            add(table, first + k, entry(rows, at, k), row)
            bits &= bits - 1
