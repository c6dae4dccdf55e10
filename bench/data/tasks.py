"""The labels of a dataset that has numbers or several yes/no labels, and not one class a graph.

A *task* is one label column, and a *gap* is a graph's missing value for a task. `Tasks` holds the values. The formulas
that apply to them are in `label_types.py`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bench.data.label_types import TASK_TYPES, Kind, TaskType, side_group_name
from bench.errors import InputError


@dataclass(frozen=True, eq=False)
class Tasks:
    """The value of each task for some graphs.

    Wherever a method takes `outputs`, they are a model's outputs for these graphs, [..., graphs, tasks].

    Attributes:
        kind: "numbers" or "yes_no".
        names: The name of each task.
        given: The labels as the table has them, or as 0 and 1, [graphs, tasks]. A gap is NaN.
        centre: What is subtracted from each task's labels for training.
        scale: What they are then divided by.
        sides: For each yes/no task, what the table calls no and yes.
    """

    kind: Kind
    names: tuple[str, ...]
    given: np.ndarray
    centre: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0
    sides: tuple[tuple[str, ...], ...] = ()

    @property
    def label_type(self) -> TaskType:
        """The formulas for this kind of label."""
        return TASK_TYPES[self.kind]

    @cached_property
    def values(self) -> np.ndarray:
        """The labels that a model is trained on, [graphs, tasks]. A gap is NaN."""
        return (self.given - self.centre) / self.scale

    @cached_property
    def measured(self) -> np.ndarray:
        """A mask [graphs, tasks] that is False in the gaps."""
        return ~np.isnan(self.given)

    def take(self, positions: np.ndarray) -> Tasks:
        """Return the labels of the graphs at these positions, with the same centre and scale."""
        return replace(self, given=self.given[positions])

    def column(self, task: int) -> Tasks:
        """Return the labels of the task at this position alone, for the same graphs."""
        only = [task]
        return replace(
            self,
            names=(self.names[task],),
            given=self.given[:, only],
            centre=self.centre[only] if isinstance(self.centre, np.ndarray) else self.centre,
            scale=self.scale[only] if isinstance(self.scale, np.ndarray) else self.scale,
            sides=(self.sides[task],) if self.sides else (),
        )

    def task_of(self, group: str) -> int:
        """Return the position of the task that a key of `groups` belongs to.

        Raises:
            KeyError: If `group` names neither a task nor a side of one.
        """
        if group in self.names:
            return self.names.index(group)
        for task, sides in enumerate(self.sides):
            if group in [side_group_name(self.names[task], side) for side in sides]:
                return task
        raise KeyError(group)

    def standardised(self) -> Tasks:
        """Return the same labels with the centre and scale that suit them. Yes/no labels stay 0 and 1.

        Raises:
            InputError: If a task has fewer than two different values.
        """
        for name, column, measured in zip(self.names, self.given.T, self.measured.T, strict=True):
            if len(np.unique(column[measured])) < 2:
                raise InputError(f"The label {name!r} needs two different values among the usable molecules.")
        centre, scale = self.label_type.scaling(self.given)
        return replace(self, centre=centre, scale=scale)

    def outputs(self, predictions: np.ndarray) -> np.ndarray:
        """Turn numbers in the table's units, or probabilities of yes, into a model's outputs of the same shape."""
        return self.label_type.answers_from_predictions(predictions, self.centre, self.scale)

    def errors(self, outputs: np.ndarray) -> np.ndarray:
        """Return each of `values` minus its prediction, and 0 in a gap, [..., graphs, tasks]."""
        return self.label_type.errors(outputs, self.values)

    def losses(self, outputs: np.ndarray) -> np.ndarray:
        """Return the loss of each output, and 0 in a gap, [..., graphs, tasks]."""
        return self.label_type.task_losses(outputs, self.values)

    def fit(self, outputs: np.ndarray) -> np.ndarray:
        """Return minus each graph's mean loss over the tasks that measure it, [..., graphs]."""
        return self.label_type.negative_loss(outputs, self.values)

    def strata(self) -> np.ndarray:
        """Return each graph's stratum, [graphs]: the rarest that it is in, of each task's quartiles or two sides."""
        return self.label_type.strata(self.given)

    def groups(self) -> dict[str, np.ndarray]:
        """Return, by name, a mask [graphs] for each task and for the rarer side of each yes/no task."""
        return self.label_type.groups(self.given, self.names, self.sides)

    @property
    def metric(self) -> str:
        """The name of what `utility` measures."""
        return self.label_type.metrics[0]

    def utility(self, outputs: np.ndarray) -> float:
        """Return the mean R² or ROC-AUC of the tasks whose values vary among these graphs, or NaN if none do."""
        return self.label_type.utility(outputs, self.values)
