"""A graph that is answered well only because a similar one is a member should not pass for a member itself."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.preprocessing import scale

from bench.attacks.calibration import reused
from bench.attacks.oracle import Oracle, shared

NEIGHBOURS = (1, 3, 10)
_DISTANCES_AT_ONCE = 2**22


@reused
def nearest(points: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each point the closest others, those of its own class first. Of two equally close, the earlier."""
    count, found = min(max(NEIGHBOURS), len(y)), []
    far = 2 * np.linalg.norm(points, axis=1).max() + 1
    for rows in np.array_split(np.arange(len(y)), len(y) ** 2 // _DISTANCES_AT_ONCE + 1):
        distance = cdist(points[rows], points) + far * (y[rows, None] != y)
        distance[np.arange(len(rows)), rows] = np.inf
        row, column = np.nonzero(distance <= np.partition(distance, count - 1, axis=1)[:, count - 1, None])
        column = column[np.lexsort((distance[row, column], row))]
        found.append(column[np.searchsorted(row, np.arange(len(rows)))[:, None] + np.arange(count)])
    return np.concatenate(found)


@shared
def _mean_features(oracle: Oracle) -> np.ndarray:
    return scale(np.array([graph.x.float().mean(0).numpy() for graph in oracle.graphs], float))


def of_neighbours(oracle: Oracle) -> Callable[[np.ndarray], np.ndarray]:
    """From signals [graphs, signals] to their means over the graphs with the most similar mean features."""
    order = nearest(_mean_features(oracle), oracle.y)
    return lambda signals: np.column_stack([signals[order[:, :k]].mean(1) for k in NEIGHBOURS])
