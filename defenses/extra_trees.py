from dataclasses import dataclass

import numpy as np
import torch
from pydantic import PositiveInt
from sklearn.ensemble import ExtraTreesClassifier
from torch import Tensor

from bench import Defense, Predictor, Queries, Recipe, Train


def summaries(queries: Queries) -> np.ndarray:
    """A row for each copy of each graph: its mean features, and its number of nodes."""
    return np.vstack([np.c_[x.double().mean(1).numpy(), np.full(len(x), x.shape[1])] for x in queries.x])


@dataclass(frozen=True)
class ExtraTrees(Defense):
    """Train no GNN, and serve extra trees on each graph's mean features and size (Geurts, Ernst and Wehenkel, 2006)."""

    name = "extra_trees"
    version = 1
    ranges = "leaf=log(1, 40)"

    #: The fewest members in a leaf. At 1, every tree fits every member.
    leaf: PositiveInt = 1
    #: The number of trees.
    trees: PositiveInt = 100

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        forest = ExtraTreesClassifier(self.trees, min_samples_leaf=self.leaf, random_state=recipe.seed % 2**32)
        forest.fit(summaries(Queries(recipe.graphs)), [int(graph.y) for graph in recipe.graphs])

        def predict(queries: Queries) -> Tensor:
            shares = np.zeros((len(queries) * queries.copies, recipe.classes))
            shares[:, forest.classes_] = forest.predict_proba(summaries(queries))
            return torch.tensor(shares).log().view(len(queries), queries.copies, -1)

        return predict
