"""The graphs that are judged, their folds, and the weights that give both sides the same mix of classes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bench.assessing.units import Units
from bench.data.cleaning import unprocessed_dataset
from bench.data.dataset import Dataset
from bench.data.labels import Labels
from bench.data.raw import RawGraphs
from bench.data.splits import judged_sample
from bench.errors import InputError

FOLDS = 5
LEAST_A_SIDE = 10
MOST_JUDGED = 1000
"""The number of graphs that costly attacks are judged on."""


def distinct(first_alike: np.ndarray, member: np.ndarray, usable: np.ndarray | bool = True) -> tuple[np.ndarray, bool]:
    """Choose the graphs to judge: the first copy of each graph that is on one side only.

    Args:
        first_alike: For each graph, the position of the first that is the same.
        member: For each graph, whether it was given as a member.
        usable: A mask of the graphs that may be chosen.

    Returns:
        Their positions, and whether any graph is on both sides. The positions are in a random order, so that nothing
        which depends on a graph's place tells the sides apart.

    Raises:
        InputError: If too few are left on one side.
    """
    on_both_sides = np.isin(first_alike, np.intersect1d(first_alike[member], first_alike[~member]))
    kept = usable & ~on_both_sides & (first_alike == np.arange(len(member)))
    for name, side in (("members", member), ("non-members", ~member)):
        count = (side & kept).sum()
        if count < LEAST_A_SIDE:
            shared = (on_both_sides & side).sum()
            why = f", once the {shared} that are on both sides are left out" if shared else ""
            raise InputError(f"There are {count} distinct {name}{why}; {LEAST_A_SIDE} is the least.")
    return np.random.default_rng(0).permutation(np.flatnonzero(kept)), bool(on_both_sides.any())


def dots(y: np.ndarray, classes: int) -> Dataset:
    """Return a dataset that has for each label of `y` a graph of one node, whose feature is its position."""
    positions = np.arange(len(y))
    no_edges = np.empty((0, 2), int)
    no_node_labels = np.empty((len(y), 0), int)
    # The half keeps the feature from being read as the code of a category.
    return unprocessed_dataset(
        RawGraphs("dots", positions, no_edges, y, positions[:, None] + 0.5, no_node_labels), classes
    )


def labelled(data: Dataset, labels: Labels, rows: np.ndarray) -> Dataset:
    """Return the dataset with the labels of these rows. For tasks, their strata then play the part of classes."""
    if labels.tasks is None:
        return replace(data, class_names=labels.names, tasks=None).relabelled(labels.y[rows])
    tasks = labels.tasks.take(rows).standardised()
    return replace(data, class_names=labels.names, tasks=tasks).relabelled(tasks.strata())


@dataclass(frozen=True)
class Population:
    """The members and non-members that an assessment judges.

    Attributes:
        rows: One row for each graph given, with its `member`, its `label` and what names it.
        kept: The places in `rows` of the graphs of `data`.
        overlap: Whether some graphs were given on both sides.
        data: The graphs that are judged, with their labels. Numbers are on the scale that `units` gives them.
        features: What can be seen of each graph with no model: [graphs, numbers], perhaps with no column.
        units: For labels that are numbers, how each task's labels and predictions are brought to one scale.
        given_numbers: For labels that are numbers, the labels as the user gave them, [graphs, tasks].
    """

    rows: pd.DataFrame
    kept: np.ndarray
    overlap: bool
    data: Dataset
    features: np.ndarray
    units: tuple[Units, ...] = ()
    given_numbers: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not len(self.weighed(self.everyone)[0]):
            raise InputError("No class has both members and non-members, so the class alone tells them apart.")

    @cached_property
    def member(self) -> np.ndarray:
        """The mask [graphs] of the members."""
        return self.rows.member.to_numpy(bool)[self.kept]

    @property
    def notes(self) -> list[str]:
        """What to tell the user about the graphs that are not judged."""
        left_out = len(self.rows) - len(self.kept)
        if not left_out:
            return []
        why = "repeats, those on both sides, and any without a label or a valid SMILES"
        return [f"Left out {left_out} of the {len(self.rows)} given: {why}."]

    @property
    def everyone(self) -> np.ndarray:
        """The positions of all graphs."""
        return np.arange(len(self.kept))

    @cached_property
    def _strata(self) -> np.ndarray:
        """Each graph's class and side as one number, whose last bit is the side."""
        return 2 * self.data.y + self.member

    @cached_property
    def sample(self) -> np.ndarray:
        """The positions of the graphs that costly attacks are shown."""
        return judged_sample(self._strata, MOST_JUDGED, seed=0)[0]

    @cached_property
    def fold(self) -> np.ndarray:
        """Each graph's fold, dealt in turn within each class and side, and first to the graphs of `sample`.

        Both sides of a class start at the same fold, so that even a small class has both in one fold.
        """
        order = np.argsort(~np.isin(self.everyone, self.sample), kind="stable")
        turn = pd.Series(order, order).groupby(self._strata[order]).cumcount().sort_index().to_numpy()
        return (turn + self.data.y) % FOLDS

    def weighed(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weigh some graphs so that a score which depends on the class alone has an AUC of exactly 0.5.

        Returns:
            Those of the positions whose class is on both sides among them, and a weight for each that gives its side
            the members' mix of classes.
        """
        members_by_class = np.bincount(self.data.y, self.member)
        counts = np.bincount(self._strata[positions], minlength=2 * len(members_by_class))
        other_side = self._strata[positions] ^ 1
        positions = positions[counts[other_side] > 0]
        return positions, members_by_class[self.data.y[positions]] / counts[self._strata[positions]]
