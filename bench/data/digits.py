"""DIGITS: scikit-learn's handwritten digits (Alpaydin and Kaynak, 1998) as graphs. It needs no download."""

import numpy as np
from sklearn.datasets import load_digits

from bench.data.raw import Raw


def read_digits() -> Raw:
    """Inked pixels are nodes, with intensity, row and column. Pixels that touch, also at a corner, are joined."""
    digits = load_digits()
    image, row, column = np.nonzero(digits.images)
    node_at = np.full((len(digits.images), 10, 10), -1)  # with a blank border
    node_at[image, row + 1, column + 1] = np.arange(len(image))
    edges = []
    for down, right in np.ndindex(3, 3):
        neighbour = node_at[image, row + down, column + right]
        inked = np.flatnonzero(neighbour >= 0)
        edges.append(np.column_stack([inked, neighbour[inked]]))
    attributes = np.column_stack([digits.images[image, row, column] / 16, row / 7, column / 7])
    return Raw("DIGITS", image, np.concatenate(edges), digits.target, attributes, np.empty((len(image), 0), np.int64))
