"""Measure how good a trained model is on molecules that it did not train on."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.assessing.loaded import answers_for
from bench.data.dataset import Dataset
from bench.data.label_types import CLASSES, NUMBERS
from bench.deploying.holdout import Split
from bench.deploying.release import Release
from bench.deploying.training import TrainedModel

LEAST_MOLECULES = 20
LEAST_OF_THE_RARER_ANSWER = 5
"""With fewer molecules, or fewer outside the largest class, no utility is given."""

_RESAMPLES = 400
_TAIL = 0.025
"""The chance that the true utility lies beyond one end of the interval."""


class Utility(NamedTuple):
    """A ROC-AUC or an R², as the mean over the tasks, with the ends of its 95% interval.

    The three figures are NaN if the `molecules` that they would rest on are too few.
    """

    value: float
    low: float
    high: float
    molecules: int


def metric_of(dataset: Dataset) -> str:
    """Return the name of the utility that is measured for this table: "roc_auc" or "r2"."""
    return dataset.tasks.metric if dataset.tasks else "roc_auc"


def utility_on(release: Release, model: TrainedModel, rows: np.ndarray, groups: np.ndarray | None = None) -> Utility:
    """Measure a model's utility, as it would answer once it is loaded from its folder.

    Args:
        release: The plan that the model was trained by.
        model: The model.
        rows: The molecules to measure on, as positions in the release's dataset.
        groups: A key for each of the rows, [rows]. Molecules with one key are drawn together when the interval is
            worked out by resampling, because a model tends to be right or wrong about them together.

    Returns:
        The utility and its interval.
    """
    dataset = release.dataset
    labels = dataset.tasks.given[rows] if dataset.tasks else dataset.y[rows]
    too_few = Utility(np.nan, np.nan, np.nan, len(rows))
    if len(rows) < LEAST_MOLECULES:
        return too_few
    rarer = _count_of_the_rarer_answer(dataset, labels)
    if rarer < LEAST_OF_THE_RARER_ANSWER:
        return too_few

    loaded = model.load(release)
    answers = answers_for(loaded, [release.recipe.graphs[row] for row in rows.tolist()])
    if dataset.label_type is NUMBERS:
        answers = loaded.card.predictions(answers)

    def utility(among: np.ndarray) -> float:
        return dataset.label_type.utility(answers[among], labels[among], metric_of(dataset))

    everyone = np.arange(len(rows))
    value = utility(everyone)
    group_of_row = everyone if groups is None else pd.factorize(groups)[0]
    group_count = group_of_row.max() + 1
    if np.isnan(value) or group_count < LEAST_OF_THE_RARER_ANSWER:
        return too_few

    random = np.random.default_rng(0)
    resampled = []
    for _ in range(_RESAMPLES):
        times_drawn = np.bincount(random.integers(group_count, size=group_count), minlength=group_count)
        resampled.append(utility(np.repeat(everyone, times_drawn[group_of_row])))
    low, high = np.nanquantile(resampled, [_TAIL, 1 - _TAIL])
    if dataset.label_type is not NUMBERS:
        # If a few molecules are all ranked rightly, so is every resample of them. Yet a model that is right about only
        # this share of such molecules would do the same in one test of forty.
        low = min(low, _TAIL ** (1 / rarer))
    return Utility(value, float(min(low, value)), float(max(high, value)), len(rows))


def utility_on_unseen_scaffolds(release: Release, model: TrainedModel, split: Split) -> Utility:
    """Measure a model's utility on the held-out molecules whose scaffold none of its members has."""
    if not len(split.held_out):
        return utility_on(release, model, split.held_out)
    scaffolds = split.structures.scaffolds
    seen = set(scaffolds[split.training])
    rows = np.array([row for row in split.held_out if scaffolds[row] not in seen], int)
    return utility_on(release, model, rows, scaffolds[rows])


def _count_of_the_rarer_answer(dataset: Dataset, labels: np.ndarray) -> int:
    """Count the labels that are not their task's most common value. For numbers, that is nearly all."""
    columns = [labels] if dataset.label_type is CLASSES else labels.T
    count = 0
    for column in columns:
        _, sizes = np.unique(column[~np.isnan(column)], return_counts=True)
        count += sizes.sum() - sizes.max(initial=0)
    return int(count)
