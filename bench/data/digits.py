"""DIGITS: scikit-learn's handwritten digits (Alpaydin and Kaynak, 1998) as graphs. It needs no download."""

import numpy as np
from sklearn.datasets import load_digits

from bench.data.raw import RawGraphs


def read_digits() -> RawGraphs:
    """Turn each image of 8 by 8 pixels into a graph, whose class is the digit.

    Each inked pixel is a node, whose attributes are its intensity, row and column, all from 0 to 1. Pixels that touch,
    if only at a corner, are joined.
    """
    digits = load_digits()
    image, row, column = np.nonzero(digits.images)

    # The node at each pixel, or -1. A blank border gives every pixel eight neighbours.
    node_at = np.full((len(digits.images), 10, 10), -1)
    node_at[image, row + 1, column + 1] = np.arange(len(image))
    edges = []
    for down, right in np.ndindex(3, 3):
        neighbour = node_at[image, row + down, column + right]
        has_neighbour = np.flatnonzero(neighbour >= 0)
        edges.append(np.column_stack([has_neighbour, neighbour[has_neighbour]]))

    return RawGraphs(
        "DIGITS",
        graph_of=image,
        edges=np.concatenate(edges),
        y=digits.target,
        attributes=np.column_stack([digits.images[image, row, column] / 16, row / 7, column / 7]),
        node_categories=np.empty((len(image), 0), np.int64),
    )
