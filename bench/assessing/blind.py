"""Tell members from non-members with no model at all. If that works, the two differ in more than training."""

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from bench.data.raw import Raw

_BINS, _RADIUS, _MOST_COLUMNS = 512, 2, 256


def describe(raw: Raw) -> np.ndarray:
    """[graphs, numbers]: sizes, statistics of each feature, and counts of the neighbourhoods that occur."""
    count, nodes = len(raw.y), len(raw.graph_of)
    x, rng = np.hstack([raw.attributes, raw.labels]), np.random.default_rng(0)
    owner = sparse.csr_array((np.ones(nodes), (raw.graph_of, np.arange(nodes))), (count, nodes))
    sizes, degree = owner.sum(1), np.bincount(raw.edges[:, 0], minlength=nodes)
    whole = x[:, ~(x % 1).any(0)]
    colour = (np.column_stack([whole, degree]) @ rng.integers(1, 2**20, whole.shape[1] + 1)).astype(np.int64)
    x = np.column_stack(
        [x if x.shape[1] <= _MOST_COLUMNS else x @ rng.normal(size=(x.shape[1], _MOST_COLUMNS)), degree]
    )
    mean, square = (owner @ x**power / sizes.clip(1)[:, None] for power in (1, 2))
    counts = np.zeros((count, _BINS))
    for _ in range(_RADIUS + 1):
        colour = rng.integers(2**20, size=nodes)[np.unique(colour, return_inverse=True)[1]]
        np.add.at(counts, (raw.graph_of, colour % _BINS), 1)
        colour = colour * 7 + np.bincount(raw.edges[:, 0], colour[raw.edges[:, 1]], nodes).astype(np.int64)
    return np.column_stack([sizes, owner @ degree / 2 - sizes, mean, square - mean**2, counts])


def blind_scores(features: np.ndarray, y: np.ndarray, member: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Each graph is scored by a forest that did not see its fold."""
    forest = RandomForestClassifier(100, min_samples_leaf=3, max_samples=min(len(y) // 2, 5000), random_state=0)
    rows = np.column_stack([np.nan_to_num(features.astype(np.float32)).clip(-1e30, 1e30), y])
    return cross_val_predict(forest, rows, member, cv=PredefinedSplit(fold), method="predict_proba")[:, 1]
