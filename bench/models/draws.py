"""Random numbers for dropout and for perturbed copies, each of which is a hash of a seed and a position.

Such a generator has no state, so a number does not depend on which others were drawn before it. The first 100 of 1000
perturbed copies are therefore the same as 100 copies, in chunks of any size and for moves of any size. The hash works
on 32 bits, so that a processor can compute many at once.
"""

from typing import Any

import numpy as np
from numba import uint32

from bench.data.compiling import compiled
from bench.models.kernels.rows import intrinsic


def _mix(builder: Any, value: Any) -> Any:
    """Emit the finaliser of MurmurHash3, which scrambles 32 bits."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        value = builder.xor(value, builder.lshr(value, value.type(shift)))
        value = builder.mul(value, value.type(factor))
    return builder.xor(value, builder.lshr(value, value.type(16)))


@intrinsic
def random_bits(typing: Any, seed: Any, row: Any, column: Any) -> Any:
    """Return the 32 random bits at one position of the endless table that belongs to the seed.

    Numba would widen each step to 64 bits, which is several times slower. So this is written as LLVM instructions, in
    the way that `kernels/rows.py` explains, and only compiled code can call it.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        seed, row, column = args
        row_key = _mix(builder, builder.add(_mix(builder, seed), row))
        return _mix(builder, builder.xor(_mix(builder, builder.add(row_key, column)), row_key))

    return uint32(uint32, uint32, uint32), emit


@compiled
def perturb(
    values: np.ndarray, value_ptr: np.ndarray, seeds: np.ndarray, first: int, copies: int, low: float, high: float
) -> np.ndarray:
    """Make copies of some graphs' values, in which each is moved up or down by a uniform random amount.

    Args:
        values: The numbers to move, graph after graph, [values].
        value_ptr: Graph g has the values from value_ptr[g] up to value_ptr[g + 1], [graphs + 1].
        seeds: Each graph's seed, of 32 bits, [graphs].
        first: The number of the first copy to make.
        copies: How many to make.
        low: The smallest move.
        high: The largest move.

    Returns:
        The copies as float32, [copies, values].
    """
    moved = np.empty((copies, len(values)), np.float32)
    smallest = np.float32(low)
    step = np.float32((high - low) / 2**24)
    for copy in range(copies):
        for graph in range(len(seeds)):
            seed = seeds[graph]
            old = values[value_ptr[graph] : value_ptr[graph + 1]]
            new = moved[copy][value_ptr[graph] : value_ptr[graph + 1]]
            for position in range(len(old)):
                # The upper 24 bits give the size of the move, and the lowest bit its direction.
                bits = random_bits(seed, first + copy, position)
                size = smallest + step * np.float32(np.int32(bits >> 8))
                new[position] = old[position] + (size if bits & 1 else -size)
    return moved


@compiled
def recode(column: np.ndarray, codes: np.ndarray, seed: int, first: int, copies: int, chance: float) -> np.ndarray:
    """Make copies of a column of codes, in which some of the codes are drawn anew.

    Args:
        column: Each node's code, [nodes].
        codes: The valid codes, which are all equally likely to be drawn.
        seed: The seed, of 32 bits.
        first: The number of the first copy to make.
        copies: How many to make.
        chance: The chance that a node's code is drawn anew.

    Returns:
        The copies as float32, [copies, nodes].
    """
    recoded = np.empty((copies, len(column)), np.float32)
    for copy in range(copies):
        for node in range(len(column)):
            # The upper 16 bits decide whether to draw, and the lower 16 what is drawn.
            bits = random_bits(seed, first + copy, node)
            is_drawn = bits >> 16 < chance * 2**16
            recoded[copy, node] = codes[(bits & 0xFFFF) % len(codes)] if is_drawn else column[node]
    return recoded
