"""Random numbers for dropout and for perturbed copies, each of which is a hash of a seed and a position.

Such a generator has no state, so a number does not depend on which others were drawn before it. The first 100 of 1000
perturbed copies are therefore the same as 100 copies, in chunks of any size and for moves of any size. The hash works
on 32 bits, so that a processor can compute many at once.
"""

from typing import Any

import numpy as np
from numba import njit, uint32

from bench.data.compiling import compiled


@njit(inline="always")
def _mix(value: Any) -> Any:
    """Scramble 32 bits with the finaliser of MurmurHash3."""
    # Numba widens to 64 bits after each operation. The casts let LLVM stay in 32.
    value = uint32(value)
    value = uint32(uint32(value ^ (value >> 16)) * uint32(0x85EBCA6B))
    value = uint32(uint32(value ^ (value >> 13)) * uint32(0xC2B2AE35))
    return uint32(value ^ (value >> 16))


@njit(inline="always")
def random_bits(seed: int, row: int, column: int) -> int:
    """Return the 32 random bits at one position of the endless table that belongs to the seed."""
    row_key = _mix(_mix(seed) + row)
    return _mix(_mix(row_key + column) ^ row_key)


@compiled
def perturb(values: np.ndarray, seed: int, first: int, copies: int, low: float, high: float) -> np.ndarray:
    """Make copies of some values, in which each is moved up or down by a uniform random amount.

    Args:
        values: The numbers to move, [values].
        seed: The seed, of 32 bits.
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
        for position in range(len(values)):
            # The upper 24 bits give the size of the move, and the lowest bit its direction.
            bits = random_bits(seed, first + copy, position)
            size = smallest + step * np.float32(np.int32(bits >> 8))
            moved[copy, position] = values[position] + (size if bits & 1 else -size)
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
