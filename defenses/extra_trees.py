"""A forest in place of the graph neural network, to show what a plain model achieves."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import PositiveInt
from sklearn.ensemble import ExtraTreesClassifier
from torch import Tensor

from bench import Defense, Predictor, Queries, Recipe, Train


@dataclass(frozen=True)
class ExtraTrees(Defense):
    """Train no GNN, and serve extra trees on each graph's mean features and size (Geurts, Ernst and Wehenkel, 2006)."""

    name = "extra_trees"
    title = "Extra trees"
    summary = "Replaces the network by a forest on each graph's mean features and size."
    source = "Geurts, Ernst and Wehenkel, 2006"
    version = 1
    ranges = "leaf=log(1, 40)"

    #: The fewest members in a leaf. At 1, every tree fits every member.
    leaf: PositiveInt = 1
    #: The number of trees.
    trees: PositiveInt = 100

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Fit the forest to the members, and return a predictor that answers with the forest's probabilities."""
        forest = ExtraTreesClassifier(self.trees, min_samples_leaf=self.leaf, random_state=recipe.seed % 2**32)
        labels = [int(graph.y) for graph in recipe.graphs]
        forest.fit(graph_features(Queries(recipe.graphs)), labels)

        def predict(queries: Queries) -> Tensor:
            # The forest has no column for a class that no member has.
            probs = np.zeros((len(queries) * queries.copies, recipe.classes))
            probs[:, forest.classes_] = forest.predict_proba(graph_features(queries))
            return torch.tensor(probs).log().view(len(queries), queries.copies, -1)

        return predict


def graph_features(queries: Queries) -> np.ndarray:
    """Describe each copy of each graph by the mean of its node features and by its number of nodes.

    Args:
        queries: The graphs.

    Returns:
        The forest's input, [graphs * copies, features + 1].
    """
    rows = []
    for node_features in queries.x:
        copies, nodes, _ = node_features.shape
        means = node_features.double().mean(dim=1).numpy()
        rows.append(np.column_stack([means, np.full(copies, nodes)]))
    return np.vstack(rows)
