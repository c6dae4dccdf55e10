"""Counter-based random numbers: a draw is a hash of its seed and position.

So the first 100 of 1000 perturbed copies are the 100 copies, at every scaler, in chunks of any size and on any device.
"""

from typing import Any

import numpy as np
from numba import njit, uint32

from bench.data.compiling import compiled


@njit(inline="always")
def _mix(value: Any) -> Any:
    # The finaliser of MurmurHash3. Numba widens to 64 bits after each operation; the casts let LLVM stay in 32.
    value = uint32(value)
    value = uint32(uint32(value ^ (value >> 16)) * uint32(0x85EBCA6B))
    value = uint32(uint32(value ^ (value >> 13)) * uint32(0xC2B2AE35))
    return uint32(value ^ (value >> 16))


@njit(inline="always")
def draw(seed: int, row: int, column: int) -> int:
    """32 random bits."""
    key = _mix(_mix(seed) + row)
    return _mix(_mix(key + column) ^ key)


@compiled
def perturb(values: np.ndarray, seed: int, first: int, copies: int, low: float, high: float) -> np.ndarray:
    """Copies number `first` onwards of `values`, each entry moved up or down by U(low, high): [copies, values]."""
    out = np.empty((copies, len(values)), np.float32)
    base, step = np.float32(low), np.float32((high - low) / 2**24)
    for copy in range(copies):
        for j in range(len(values)):
            bits = draw(seed, first + copy, j)
            size = base + step * np.float32(np.int32(bits >> 8))
            out[copy, j] = values[j] + (size if bits & 1 else -size)
    return out


@compiled
def recode(own: np.ndarray, codes: np.ndarray, seed: int, first: int, copies: int, chance: float) -> np.ndarray:
    """Like `perturb` for a column of codes, each of which is drawn anew from `codes` with this chance."""
    out = np.empty((copies, len(own)), np.float32)
    for copy in range(copies):
        for j in range(len(own)):
            bits = draw(seed, first + copy, j)
            out[copy, j] = codes[(bits & 0xFFFF) % len(codes)] if bits >> 16 < chance * 2**16 else own[j]
    return out
