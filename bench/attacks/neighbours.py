"""The signals of a graph's neighbours, which are the graphs most like it.

A model may answer a graph well only because a similar graph is a member. With the neighbours' signals beside the
graph's own, the classifier can tell that case from membership.
"""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.preprocessing import scale

from bench.attacks.calibration import remember_last
from bench.attacks.calls import in_calls
from bench.attacks.oracle import Oracle, once_per_model

NEIGHBOURS = (1, 3, 10)
"""The numbers of neighbours over which signals are averaged."""

_DISTANCES_AT_ONCE = 2**22
_PROJECTED_DIMENSIONS = 96


def neighbour_means(oracle: Oracle, signals: np.ndarray) -> np.ndarray:
    """Average signals over the graphs whose mean node features are most like each graph's.

    Args:
        oracle: Any oracle of the graphs. Its model is not asked.
        signals: The signals to average, [graphs, signals].

    Returns:
        Their means for each number in `NEIGHBOURS`, [graphs, 3 * signals].
    """
    neighbours = nearest(_mean_features(oracle), oracle.y)
    return np.column_stack([signals[neighbours[:, :count]].mean(1) for count in NEIGHBOURS])


@remember_last
def nearest(points: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Find the closest other points for each point. Those of its own class come first, and ties go to the earlier one.

    Args:
        points: The coordinates, [points, dimensions].
        y: The classes, [points].

    Returns:
        The positions of up to ten neighbours, the closest first, [points, neighbours].
    """
    count = min(max(NEIGHBOURS), max(len(y) - 1, 1))
    beyond_any_distance = 2 * np.linalg.norm(points, axis=1).max() + 1
    blocks = np.array_split(np.arange(len(y)), len(y) ** 2 // _DISTANCES_AT_ONCE + 1)
    neighbours = []
    for block in blocks:
        distance = cdist(points[block], points) + beyond_any_distance * (y[block, None] != y)
        distance[np.arange(len(block)), block] = np.inf
        # Sorting whole rows would be slow. So only the points within each row's cut-off are sorted.
        cut_off = np.partition(distance, count - 1, axis=1)[:, count - 1, None]
        row, column = np.nonzero(distance <= cut_off)
        column = column[np.lexsort((distance[row, column], row))]
        row_starts = np.searchsorted(row, np.arange(len(block)))
        neighbours.append(column[row_starts[:, None] + np.arange(count)])
    return np.concatenate(neighbours)


@once_per_model
def _mean_features(oracle: Oracle) -> np.ndarray:
    """Return each graph's mean node features, standardised over the graphs, [graphs, features]."""
    data = oracle._data()
    if data.shows_vectors:
        # A random projection keeps the distances between molecules, in far fewer dimensions. The columns keep their
        # scales, because standardising would let the rarest substructures decide.
        projection = np.random.default_rng(0).normal(size=(data.features, _PROJECTED_DIMENSIONS)).astype(np.float32)
        return np.concatenate([union.x @ projection for union in in_calls(data, data.graphs)]).astype(float)
    means = []
    for union in in_calls(data, data.graphs):
        sums = np.add.reduceat(union.x, union.node_ptr[:-1], dtype=float)
        means.append(sums / np.diff(union.node_ptr)[:, None])
    return scale(np.concatenate(means))
