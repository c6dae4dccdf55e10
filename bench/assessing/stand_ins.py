"""Stand-ins for reference models: simple models that tell how hard each graph is for one that has not seen it.

They are a random forest and a linear model, and they use nobody's membership.
"""

from functools import cached_property

import numpy as np
from scipy import sparse, special
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale

from bench.assessing.blind_forest import MOST_ROWS_A_TREE, small_forest
from bench.assessing.population import FOLDS, Population
from bench.attacks.margins import margin_from_fit
from bench.data.label_types import YES_NO
from bench.data.tasks import Tasks

_PROBABILITY_RANGE = (0.003, 0.997)
"""A forest's probabilities can be 0 or 1, whose log-odds are infinite."""


class StandIns:
    """The stand-ins of one population. They are fitted when they are first needed."""

    def __init__(self, population: Population) -> None:
        self._data = population.data
        self._features = population.features

    def margins(self, task: int | None) -> np.ndarray:
        """Return each graph's margin under the stand-ins, as `true_margin` gives it for the real model.

        Args:
            task: The one task to judge by, or None for all. The rows of graphs that have no value for it are 0.

        Returns:
            An array [graphs, stand-ins]. It has no column if there is too little to fit a stand-in on.
        """
        tasks = self._data.tasks
        if not self._features.size:
            return np.empty((len(self._data), 0))
        if tasks is None:
            return self._class_margins
        if task is None:
            return margin_from_fit(tasks.fit(self._task_outputs)).T
        rows = np.flatnonzero(tasks.measured[:, task])
        margins = np.zeros((len(self._data), len(self._task_outputs)))
        fit = tasks.column(task).take(rows).fit(self._task_outputs[:, rows, task, None])
        margins[rows] = margin_from_fit(fit).T
        return margins

    @cached_property
    def _sparse_features(self) -> sparse.csr_matrix:
        return sparse.csr_matrix(self._features, dtype=np.float32)

    @cached_property
    def _class_margins(self) -> np.ndarray:
        y = np.unique(self._data.y, return_inverse=True)[1]
        if len(y) - np.bincount(y).max() < FOLDS:
            return np.empty((len(y), 0))
        forest = small_forest(300, len(y), oob_score=True)
        by_forest = forest.fit(self._sparse_features, y).oob_decision_function_

        is_fingerprint = self._features.dtype == bool
        inputs = self._sparse_features if is_fingerprint else scale(self._features.astype(float)) / 5
        folds = PredefinedSplit(np.argsort(y, kind="stable").argsort() % FOLDS)
        regression = LogisticRegression(C=0.3, max_iter=1000)
        by_regression = cross_val_predict(regression, inputs, y, cv=folds, method="predict_proba")

        graphs = np.arange(len(y))
        true_class = np.column_stack([by_forest[graphs, y], by_regression[graphs, y]])
        return special.logit(true_class.clip(*_PROBABILITY_RANGE))

    @cached_property
    def _task_outputs(self) -> np.ndarray:
        """The stand-ins' outputs, [stand-ins, graphs, tasks]. A task with few values is answered with its mean."""
        tasks: Tasks | None = self._data.tasks
        assert tasks is not None
        predictions = np.tile(np.nanmean(tasks.given, 0), (2, len(tasks.given), 1))
        trees = max(200 // len(tasks.names), 40)
        for task in np.flatnonzero(tasks.measured.sum(0) >= 2 * FOLDS):
            rows = tasks.measured[:, task]
            inputs = self._sparse_features[rows]
            y = tasks.given[rows, task]
            forest = RandomForestRegressor(
                trees, max_features=0.1, max_samples=min(len(y), MOST_ROWS_A_TREE), oob_score=True, random_state=0
            )
            predictions[0, rows, task] = forest.fit(inputs, y).oob_prediction_
            predictions[1, rows, task] = cross_val_predict(Ridge(10), inputs, y, cv=FOLDS)
        if tasks.label_type is YES_NO:
            predictions = predictions.clip(*_PROBABILITY_RANGE)
        return tasks.outputs(predictions)
