"""The blind baseline: how well the graphs alone, with no model of the user's, tell members from non-members."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

from bench.assessing.population import Population
from bench.data.raw import RawGraphs

MOST_ROWS_A_TREE = 5000
"""The most rows that one tree of a forest is grown on."""

_BLIND_TREES = 64
"""About 40 of them have not seen a given graph."""

_NEIGHBOURHOOD_BINS = 512
_NEIGHBOURHOOD_RADIUS = 2
_MOST_FEATURE_COLUMNS = 256
"""Wider node features are projected at random to this width."""


def describe(raw: RawGraphs) -> np.ndarray:
    """Describe each graph by a vector, as a fingerprint describes a molecule.

    Returns:
        An array [graphs, numbers] with each graph's size, its edges less its nodes, the mean and variance of each node
        feature and of the degree, and counts of the neighbourhoods that occur in it.
    """
    rng = np.random.default_rng(0)
    nodes = len(raw.graph_of)
    sum_by_graph = sparse.csr_array((np.ones(nodes), (raw.graph_of, np.arange(nodes))), (len(raw.y), nodes))
    sizes = sum_by_graph.sum(1)
    degree = np.bincount(raw.edges[:, 0], minlength=nodes)
    features = np.hstack([raw.attributes, raw.node_categories])

    # A node's first colour is a random hash of its degree and of its features that are whole numbers.
    whole_numbers = np.column_stack([features[:, ~(features % 1).any(0)], degree])
    colour = (whole_numbers @ rng.integers(1, 2**20, whole_numbers.shape[1])).astype(np.int64)

    if features.shape[1] > _MOST_FEATURE_COLUMNS:
        features = features @ rng.normal(size=(features.shape[1], _MOST_FEATURE_COLUMNS))
    features = np.column_stack([features, degree])
    mean = sum_by_graph @ features / sizes.clip(1)[:, None]
    mean_square = sum_by_graph @ features**2 / sizes.clip(1)[:, None]

    excess_edges = sum_by_graph @ degree / 2 - sizes
    counts = _neighbourhood_counts(raw, colour, rng)
    description = np.column_stack([sizes, excess_edges, mean, mean_square - mean**2, counts])
    return description.clip(-1e30, 1e30).astype(np.float32)


def _neighbourhood_counts(raw: RawGraphs, colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Count the nodes' colours in each graph, as each colour in turn takes in its neighbours' (Weisfeiler-Lehman)."""
    nodes = len(colour)
    counts = np.zeros((len(raw.y), _NEIGHBOURHOOD_BINS))
    for _ in range(_NEIGHBOURHOOD_RADIUS + 1):
        colour = rng.integers(2**20, size=nodes)[np.unique(colour, return_inverse=True)[1]]
        np.add.at(counts, (raw.graph_of, colour % _NEIGHBOURHOOD_BINS), 1)
        of_neighbours = np.bincount(raw.edges[:, 0], colour[raw.edges[:, 1]], nodes).astype(np.int64)
        colour = colour * 7 + of_neighbours
    return counts


def small_forest(trees: int, rows: int, **settings: Any) -> RandomForestClassifier:
    """Return a seeded random forest for a table of this many rows. Each tree is grown on at most half of them."""
    return RandomForestClassifier(trees, max_samples=min(rows // 2, MOST_ROWS_A_TREE), random_state=0, **settings)


def blind_scores(population: Population) -> np.ndarray:
    """Score each graph by those trees of a forest that learnt membership from the other graphs alone.

    If these scores tell members from non-members, the two sides differ in more than what the model trained on.
    """
    forest = small_forest(_BLIND_TREES, len(population.kept), min_samples_leaf=3, oob_score=True)
    features = sparse.csr_matrix(population.features, dtype=np.float32)
    return forest.fit(features, population.member).oob_decision_function_[:, 1]
