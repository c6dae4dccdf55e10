"""The least leakage that a method offers at each level of utility, and the one number that sums it up.

Points are (utility kept, leakage), where `none` keeps 1 and a constant answer 0. Whoever deploys a model can toss a
coin between two settings, so every point on a line between two can be had on average. Arrays may have leading axes.
"""

import numpy as np

LEAST_KEPT = 0.5


def frontier(kept: np.ndarray, leakage: np.ndarray, undefended: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The least leakage of any mixture that keeps at least `at` [..., levels], of entries [..., entries].

    `none`, which leaks `undefended` [...], and the constant are always on offer. No level may exceed 1.
    """
    one = np.ones((*kept.shape[:-1], 1))
    kept = np.concatenate([0 * one, one, kept], axis=-1)[..., None, :]
    leakage = np.concatenate([0.5 * one, np.asarray(undefended)[..., None] * one, leakage], axis=-1)[..., None, :]
    at = at[..., None]
    enough = kept >= at
    least = np.where(enough, leakage, np.inf).min(-1)
    for i in range(kept.shape[-1]):  # mixed with each that keeps enough, if it does not itself
        poorer, its_leakage = kept[..., i, None], leakage[..., i, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            mixed = its_leakage + (leakage - its_leakage) * (at - poorer) / (kept - poorer)
        least = np.minimum(least, np.where(enough & (poorer < at), mixed, np.inf).min(-1))
    return least


def coin_toss(kept: np.ndarray, undefended: np.ndarray | float) -> np.ndarray:
    """The leakage of tossing a coin between `none` and the constant."""
    return 0.5 + kept * (undefended - 0.5)


def protection(kept: np.ndarray, leakage: np.ndarray, undefended: np.ndarray) -> np.ndarray:
    """The share of the area between the coin toss and 0.5 that the frontier cuts off, from LEAST_KEPT to 1."""
    ends = np.broadcast_to([LEAST_KEPT, 1], (*kept.shape[:-1], 2))
    corners = np.sort(np.concatenate([ends, kept.clip(LEAST_KEPT, 1)], axis=-1))
    left = np.trapezoid(frontier(kept, leakage, undefended, corners) - 0.5, corners)
    whole = (undefended - 0.5) * (1 - LEAST_KEPT**2) / 2
    return np.clip(1 - left / np.maximum(whole, 1e-12), 0, 1)
