"""Which graphs each reference model trains on."""

import math
from collections.abc import Iterator

import numpy as np

WANTED = 16


def subsets(y: np.ndarray, size: int) -> list[tuple[np.ndarray, int]]:
    """Masks of `size` graphs, each with its round. In every round, each graph is in some and out of some."""
    count = len(y)
    each = math.ceil(count / min(size, count - size))
    return [
        (mask, round_) for round_ in range(max(math.ceil(WANTED / each), 2)) for mask in _round(y, size, each, round_)
    ]


def _round(y: np.ndarray, size: int, models: int, seed: int) -> Iterator[np.ndarray]:
    """Evenly spaced stretches of a ring of all graphs, around which each class is spread evenly."""
    rng, place = np.random.default_rng(seed), np.empty(len(y))
    for label in np.unique(y):
        count = (y == label).sum()
        place[y == label] = (rng.permutation(count) + rng.random()) / count
    position = place.argsort().argsort()
    for model in range(models):
        yield (position - model * len(y) // models) % len(y) < size
