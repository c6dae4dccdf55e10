"""SplitMix64 (Steele, Lea and Flood, 2014), for compiled code. It serves both as a hash and as a random generator.

The generator's stream from a seed is `splitmix64(seed)`, `splitmix64(seed + INCREMENT)`, and so on.
"""

from pathlib import Path

import numpy as np
from numba import njit

from bench.data.compiling import compiler

INCREMENT = np.uint64(0x9E3779B97F4A7C15)

compiled_with_splitmix = compiler(calls_into=[Path(__file__)])
"""The decorator for a function that calls `splitmix64`, so that an edit to this file has it compiled anew."""


@njit(inline="always")
def splitmix64(state: np.uint64) -> np.uint64:
    """Return the 64 well-mixed bits that the generator gives next when it is in this state."""
    bits = state + INCREMENT
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
