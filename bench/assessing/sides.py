"""What both ways of assessing require of the members and the non-members."""

import numpy as np

from bench.errors import InputError

LEAST = 10


def on_both_sides(first_alike: np.ndarray, member: np.ndarray) -> np.ndarray:
    """A mask of the graphs to leave out. Refuses sides that are too small without them."""
    both = np.isin(first_alike, np.intersect1d(first_alike[member], first_alike[~member]))
    for name, side in (("members", member), ("non-members", ~member)):
        if (count := len(np.unique(first_alike[side & ~both]))) < LEAST:
            shared = f", once the {(both & side).sum()} that are on both sides are left out" * bool(both.any())
            raise InputError(f"There are {count} distinct {name}{shared}; {LEAST} is the least.")
    return both
