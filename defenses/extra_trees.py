"""A forest in place of the graph neural network, to show what a plain model achieves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import PositiveInt
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from torch import Tensor

from bench import Defense, Predictor, Queries, Recipe, Train, label_ops

Forest = Callable[[np.ndarray], np.ndarray]
"""A fitted forest: a function from `graph_features` to probabilities or numbers, [rows, outputs]."""


@dataclass(frozen=True)
class ExtraTrees(Defense):
    """Train no GNN, and serve extra trees on each graph's mean features and size (Geurts, Ernst and Wehenkel, 2006)."""

    name = "extra_trees"
    title = "Extra trees"
    summary = "Replaces the neural network by a forest of randomised decision trees."
    source = "Geurts, Ernst and Wehenkel, 2006"
    version = 1
    ranges = "leaf=log(1, 40)"
    any_label = True

    #: The fewest members in a leaf. At 1, every tree fits every member.
    leaf: PositiveInt = 1
    #: The number of trees.
    trees: PositiveInt = 100

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Fit one forest to the members' classes, or one to each task, and return a predictor of their answers."""
        ops = label_ops(recipe.kind)
        features = graph_features(Queries(recipe.graphs))
        labels = torch.cat([graph.y for graph in recipe.graphs]).numpy()
        settings = {"n_estimators": self.trees, "min_samples_leaf": self.leaf, "random_state": recipe.seed % 2**32}
        if recipe.kind == "classes":
            forests = [_class_forest(ExtraTreesClassifier(**settings), features, labels, recipe.classes)]
        else:
            forests = [_task_forest(ExtraTreesRegressor(**settings), features, values) for values in labels.T]

        def predict(queries: Queries) -> Tensor:
            rows = graph_features(queries)
            expected = torch.from_numpy(np.hstack([forest(rows) for forest in forests]))
            return ops.answers_from_expected(expected).view(len(queries), queries.copies, -1)

        return predict


def _class_forest(forest: ExtraTreesClassifier, features: np.ndarray, labels: np.ndarray, classes: int) -> Forest:
    """Fit a forest to the members' classes, [members]."""
    forest.fit(features, labels)

    def probabilities(rows: np.ndarray) -> np.ndarray:
        # The forest has no column for a class that no member has.
        probs = np.zeros((len(rows), classes))
        # The forest's own `predict_proba` gives the same, but spends more on checks than on the trees.
        total = sum(tree.predict_proba(rows, check_input=False) for tree in forest.estimators_)
        probs[:, forest.classes_] = total / len(forest.estimators_)
        return probs

    return probabilities


def _task_forest(forest: ExtraTreesRegressor, features: np.ndarray, values: np.ndarray) -> Forest:
    """Fit a forest to the members that have a value for one task. The mean of 0s and 1s is a probability of yes."""
    has_value = np.isfinite(values)
    if not has_value.any():
        return lambda rows: np.zeros((len(rows), 1))
    # A split tries as few features as for classes. The default of all of them is slow on a fingerprint.
    forest.set_params(max_features="sqrt").fit(features[has_value], values[has_value])
    return lambda rows: forest.predict(rows)[:, None]


def graph_features(queries: Queries) -> np.ndarray:
    """Describe each copy of each graph by the mean of its node features and by its number of nodes.

    Args:
        queries: The graphs.

    Returns:
        The forest's input, as float32 [graphs * copies, features + 1].
    """
    node_counts = queries.node_counts().repeat_interleave(queries.copies)
    return np.column_stack([queries.mean_features().flatten(end_dim=1), node_counts]).astype(np.float32)
