"""A method's frontier, which is the least leakage that it offers at each level of utility, and its protection.

An entry is a point (utility kept, leakage). The undefended model keeps 1, and a constant answer keeps 0 and leaks 0.5.
Whoever deploys a model can toss a coin between two settings. So every point on the line between two entries can be had
on average. All arrays may have leading axes, such as one for the draws of an interval.
"""

import numpy as np

LEAST_KEPT = 0.5
"""Protection counts only the levels at which a model keeps at least this share of the utility."""


def frontier(kept: np.ndarray, leakage: np.ndarray, undefended: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return the least leakage of any mixture of entries that keeps enough utility.

    The undefended model and the constant answer are always on offer.

    Args:
        kept: The share of the utility that each entry keeps, [..., entries].
        leakage: Each entry's leakage, [..., entries].
        undefended: The leakage of `none`, [...].
        at: The levels of utility to keep, none of them above 1, [..., levels].

    Returns:
        The least leakage at each level, [..., levels].
    """
    one = np.ones((*kept.shape[:-1], 1))
    kept = np.concatenate([0 * one, one, kept], axis=-1)[..., None, :]
    leakage = np.concatenate([0.5 * one, np.asarray(undefended)[..., None] * one, leakage], axis=-1)[..., None, :]
    at = at[..., None]

    keeps_enough = kept >= at
    least = np.where(keeps_enough, leakage, np.inf).min(-1)
    # An entry that keeps too little can still be mixed with any that keeps enough.
    for entry in range(kept.shape[-1]):
        entry_kept = kept[..., entry, None]
        entry_leakage = leakage[..., entry, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            mixed = entry_leakage + (leakage - entry_leakage) * (at - entry_kept) / (kept - entry_kept)
        least = np.minimum(least, np.where(keeps_enough & (entry_kept < at), mixed, np.inf).min(-1))
    return least


def coin_toss(kept: np.ndarray, undefended: np.ndarray | float) -> np.ndarray:
    """Return the leakage of a coin toss between `none` and a constant answer that keeps this share of the utility."""
    return 0.5 + kept * (undefended - 0.5)


def protection(kept: np.ndarray, leakage: np.ndarray, undefended: np.ndarray) -> np.ndarray:
    """Return the share of the leak that some entries remove at equal utility. The arguments are those of `frontier`.

    The whole leak is the area between the coin toss and 0.5, from `LEAST_KEPT` to 1. What is left of it is the area
    between the frontier and 0.5.
    """
    ends = np.broadcast_to([LEAST_KEPT, 1], (*kept.shape[:-1], 2))
    corners = np.sort(np.concatenate([ends, kept.clip(LEAST_KEPT, 1)], axis=-1))
    area_left = np.trapezoid(frontier(kept, leakage, undefended, corners) - 0.5, corners)
    whole_area = (undefended - 0.5) * (1 - LEAST_KEPT**2) / 2
    return np.clip(1 - area_left / np.maximum(whole_area, 1e-12), 0, 1)


def excess_leak(kept: np.ndarray, leakage: np.ndarray, undefended: np.ndarray) -> np.ndarray:
    """Return how much more than the coin toss even the best of some entries leaks, or 0 if any of them leaks less.

    The arguments are those of `frontier`. Entries that have an excess leak have no protection, and the reverse.
    """
    excess = leakage - coin_toss(kept.clip(min=0), np.asarray(undefended)[..., None])
    return excess.min(-1).clip(min=0)
