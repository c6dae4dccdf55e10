"""The three kinds of label, and everything that depends on which kind a dataset has.

    kind         a graph's label                   a model's outputs                a predictor's answer
    "classes"    one class                         a logit for each class           log-probabilities
    "numbers"    a number for each task            each number, standardised        the outputs as they are
    "yes_no"     0 or 1 for each of several tasks  the log-odds of yes for each     the outputs as they are

A *task* is one label column. A graph may have no value for a task, which is called a *gap* and is stored as NaN.
A *prediction* is what a user reads: a probability, or a number in the units of their table.

Each kind has one `LabelType`, which holds no data. Code that handles labels asks it, and does not compare kinds:

    LABEL_TYPES["numbers"].loss(outputs, batch)
    dataset.label_type.utility(answers, dataset.label_values)

Throughout this file, `labels` is an array of whole numbers [graphs] for classes, and of floats [graphs, tasks]
otherwise. The file can be imported without torch, because boards are read and merged where it is not loaded.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy.special import expit, logit

from bench.odds import log_odds
from bench.rates import auc

if TYPE_CHECKING:
    from torch import Tensor
    from torch_geometric.data import Batch

Kind = Literal["classes", "numbers", "yes_no"]

Scaling = np.ndarray | Sequence[float] | float
"""The centre or the scale by which numbers are standardised: one for each task, or one for all."""


class LabelType(ABC):
    """What one kind of label means for training, answering, splitting and scoring.

    Attributes:
        kind: The name by which recipes and model cards know this kind.
        description: Words for messages, which complete the sentence "The dataset has ...".
        metrics: The measures of utility that have a meaning for this kind. The first is the default.
        dtype: The type of a training graph's `y`.
    """

    kind: Kind
    description: str
    metrics: tuple[str, ...]
    dtype: type[np.generic]

    @staticmethod
    @abstractmethod
    def loss(outputs: Tensor, batch: Batch) -> Tensor:
        """Return the usual training loss of each graph.

        Args:
            outputs: The model's outputs, [graphs, outputs].
            batch: The graphs, with their labels in `batch.y`.

        Returns:
            The losses, [graphs]. A gap adds nothing to its graph's loss.
        """

    @abstractmethod
    def loss_gradient(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the gradient of each graph's `loss` with respect to its outputs, without autograd.

        Args:
            outputs: The model's outputs, [graphs, outputs].
            labels: The labels that the model is trained on.

        Returns:
            An array in the shape of `outputs`.
        """

    @abstractmethod
    def answers_from_outputs(self, outputs: Tensor) -> Tensor:
        """Turn a model's outputs [..., outputs] into a predictor's answers of the same shape."""

    @abstractmethod
    def mean_answer(self, answers: Tensor) -> Tensor:
        """Return the answer of an ensemble, [..., outputs], from those of its models, [models, ..., outputs]."""

    @abstractmethod
    def check_answer(self, answer: Tensor) -> None:
        """Check the values of a predictor's answer, [..., outputs].

        Raises:
            ValueError: If no predictor for this kind of label may answer with these values.
        """

    @abstractmethod
    def predictions_from_answers(self, answers: np.ndarray, centre: Scaling = 0.0, scale: Scaling = 1.0) -> np.ndarray:
        """Turn a predictor's answers into the predictions that a user reads.

        Args:
            answers: The answers, [..., outputs].
            centre: What was subtracted from the labels, if they are numbers.
            scale: What they were then divided by.

        Returns:
            Probabilities, or numbers in the table's units, in the shape of `answers`.
        """

    @abstractmethod
    def prediction_columns(self, names: Sequence[str]) -> dict[str, int]:
        """Name the columns of predictions that `leakboard predict` writes and `leakboard assess` reads.

        Args:
            names: The names of the classes or tasks, in the order of the model's outputs.

        Returns:
            For each column's name, the position of the output that it holds.
        """

    @abstractmethod
    def negative_loss(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return how well each graph is fitted, as minus its loss. Over several tasks, that is the mean loss.

        Args:
            answers: A predictor's answers, [..., graphs, outputs].
            labels: The labels that the model was trained on.

        Returns:
            Values of at most 0, [..., graphs].
        """

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Return each graph's stratum, [graphs]. A split deals out the graphs of each stratum evenly."""

    @abstractmethod
    def groups(
        self, labels: np.ndarray, names: Sequence[str], sides: Sequence[Sequence[str]] = ()
    ) -> dict[str, np.ndarray]:
        """Return the groups of graphs within which leakage is also reported.

        Args:
            labels: The graphs' labels.
            names: The names of the classes or tasks.
            sides: For each yes/no task, what the table calls no and yes.

        Returns:
            For each group's name, a mask [graphs]. The groups of tasks overlap.
        """

    @abstractmethod
    def utility(self, answers: np.ndarray, labels: np.ndarray, metric: str | None = None) -> float:
        """Measure how good a predictor's answers are.

        Args:
            answers: The answers, [graphs, outputs].
            labels: The true labels, in the form that the model was trained on.
            metric: One of `metrics`. By default it is the first.

        Returns:
            The metric's value, or NaN if the labels vary too little for it to have one.
        """


class _Classes(LabelType):
    """Each graph has one class."""

    kind = "classes"
    description = "one class a graph"
    metrics = ("accuracy", "roc_auc")
    dtype = np.int64

    @staticmethod
    def loss(outputs: Tensor, batch: Batch) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, batch.y, reduction="none")

    def loss_gradient(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        odds = np.exp(outputs - outputs.max(1, keepdims=True))
        gradient = odds / odds.sum(1, keepdims=True)
        gradient[np.arange(len(labels)), labels] -= 1
        return gradient

    def answers_from_outputs(self, outputs: Tensor) -> Tensor:
        return outputs.log_softmax(-1)

    def mean_answer(self, answers: Tensor) -> Tensor:
        # It is the probabilities that are averaged, not their logarithms.
        return answers.logsumexp(0) - math.log(len(answers))

    def check_answer(self, answer: Tensor) -> None:
        if not ((answer.exp().sum(-1) - 1).abs() < 1e-4).all():
            problem = "NaN" if answer.isnan().any() else "values whose exponentials do not sum to 1"
            raise ValueError(f"a predictor must return log-probabilities, and this one returned {problem}")

    def predictions_from_answers(self, answers: np.ndarray, centre: Scaling = 0.0, scale: Scaling = 1.0) -> np.ndarray:
        return np.exp(answers)

    def prediction_columns(self, names: Sequence[str]) -> dict[str, int]:
        if len(names) == 2:
            return {"p": 1}
        return {f"p_{name}": output for output, name in enumerate(names)}

    def negative_loss(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return answers[..., np.arange(len(labels)), labels]

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def groups(
        self, labels: np.ndarray, names: Sequence[str], sides: Sequence[Sequence[str]] = ()
    ) -> dict[str, np.ndarray]:
        return {names[label]: labels == label for label in np.unique(labels)}

    def utility(self, answers: np.ndarray, labels: np.ndarray, metric: str | None = None) -> float:
        if metric == "roc_auc":
            return self._roc_auc(np.asarray(answers, float), labels)
        return float((answers.argmax(1) == labels).mean())

    def _roc_auc(self, log_probs: np.ndarray, labels: np.ndarray) -> float:
        """Return the AUC of each class against the rest, averaged over the classes that occur."""
        classes = np.unique(labels)
        if len(classes) < 2:
            return np.nan
        odds = log_odds(log_probs)
        return float(np.mean([auc(odds[:, label], labels == label) for label in classes]))


class TaskType(LabelType):
    """What numbers and yes/no labels share: a model has one output for each task, and a label may have gaps."""

    dtype = np.float32

    @abstractmethod
    def scaling(self, labels: np.ndarray) -> tuple[np.ndarray | float, np.ndarray | float]:
        """Return the centre and the scale that turn labels in the table's units into those that are trained on."""

    @abstractmethod
    def answers_from_predictions(
        self, predictions: np.ndarray, centre: Scaling = 0.0, scale: Scaling = 1.0
    ) -> np.ndarray:
        """Undo `predictions_from_answers`, which describes the arguments."""

    @abstractmethod
    def task_losses(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the loss of each of the outputs [..., graphs, tasks], in the same shape. It is 0 in a gap."""

    @abstractmethod
    def task_margins(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Score one model's outputs [graphs, tasks], in the same shape. A closer fit scores higher, and a gap 0."""

    @abstractmethod
    def _levels(self, labels: np.ndarray) -> np.ndarray:
        """Sort each task's values into at most four levels, numbered from 0: [graphs, tasks]."""

    @abstractmethod
    def _task_utility(self, outputs: np.ndarray, labels: np.ndarray) -> float:
        """Return the utility of one task, from the outputs and labels [graphs] of the graphs that it measures."""

    def errors(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return each label minus its prediction from the outputs [..., graphs, tasks], and 0 in a gap."""
        return np.where(np.isnan(labels), 0, labels - self._expected_labels(outputs))

    def _expected_labels(self, outputs: np.ndarray) -> np.ndarray:
        """Return what the outputs predict, in the units that the model was trained on."""
        return outputs

    def loss_gradient(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return -self.errors(outputs, labels)

    def answers_from_outputs(self, outputs: Tensor) -> Tensor:
        return outputs

    def mean_answer(self, answers: Tensor) -> Tensor:
        return answers.mean(0)

    def check_answer(self, answer: Tensor) -> None:
        if not answer.isfinite().all():
            raise ValueError("a predictor must return a finite output for each task")

    def negative_loss(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        measured = ~np.isnan(labels)
        return -self.task_losses(answers, labels).sum(-1) / measured.sum(1)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        # Each level of each task is a candidate, and a graph joins the rarest candidate that it belongs to.
        measured = ~np.isnan(labels)
        candidates = 4 * np.arange(labels.shape[1]) + self._levels(labels)
        counts = np.bincount(candidates.ravel(), measured.ravel())
        sizes = np.where(measured, counts[candidates], np.inf)
        rarest = candidates[np.arange(len(labels)), sizes.argmin(1)]
        return np.unique(rarest, return_inverse=True)[1]

    def groups(
        self, labels: np.ndarray, names: Sequence[str], sides: Sequence[Sequence[str]] = ()
    ) -> dict[str, np.ndarray]:
        return dict(zip(names, ~np.isnan(labels).T, strict=True))

    def utility(self, answers: np.ndarray, labels: np.ndarray, metric: str | None = None) -> float:
        utilities = []
        for task_labels, task_answers in zip(labels.T, answers.T, strict=True):
            measured = ~np.isnan(task_labels)
            if len(np.unique(task_labels[measured])) > 1:
                utilities.append(self._task_utility(task_answers[measured], task_labels[measured]))
        return float(np.mean(utilities)) if utilities else np.nan


class _Numbers(TaskType):
    """Each graph has one or more numbers. The loss is half the squared error, and the utility is R²."""

    kind = "numbers"
    description = "numbers"
    metrics = ("r2",)

    @staticmethod
    def loss(outputs: Tensor, batch: Batch) -> Tensor:
        losses = (outputs - batch.y.nan_to_num()).square() / 2
        return (losses * batch.y.isfinite()).sum(1)

    def scaling(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.nanmean(labels, 0), np.nanstd(labels, 0)

    def predictions_from_answers(self, answers: np.ndarray, centre: Scaling = 0.0, scale: Scaling = 1.0) -> np.ndarray:
        return answers * scale + centre

    def answers_from_predictions(
        self, predictions: np.ndarray, centre: Scaling = 0.0, scale: Scaling = 1.0
    ) -> np.ndarray:
        return (predictions - centre) / scale

    def prediction_columns(self, names: Sequence[str]) -> dict[str, int]:
        if len(names) == 1:
            return {"prediction": 0}
        return {f"prediction_{name}": output for output, name in enumerate(names)}

    def task_losses(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.errors(outputs, labels) ** 2 / 2

    def task_margins(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        # The model's mean error is taken off first, because models differ in it whoever their members are.
        measured = ~np.isnan(labels)
        errors = self.errors(outputs, labels)
        mean_errors = errors.sum(0) / measured.sum(0).clip(1)
        return -np.abs(errors - mean_errors) * measured

    def _levels(self, labels: np.ndarray) -> np.ndarray:
        quartiles = np.nanquantile(labels, [0.25, 0.5, 0.75], 0)
        return (labels > quartiles[:, None]).sum(0)

    def _task_utility(self, outputs: np.ndarray, labels: np.ndarray) -> float:
        return 1 - np.mean((labels - outputs) ** 2) / labels.var()


class _YesNo(TaskType):
    """Each graph has a yes or a no for several tasks. The loss is binary cross-entropy, and the utility is ROC-AUC."""

    kind = "yes_no"
    description = "several yes/no tasks"
    metrics = ("roc_auc",)

    @staticmethod
    def loss(outputs: Tensor, batch: Batch) -> Tensor:
        wrong_log_odds = outputs * (1 - 2 * batch.y.nan_to_num())
        losses = wrong_log_odds.logaddexp(outputs.new_zeros(()))
        return (losses * batch.y.isfinite()).sum(1)

    def scaling(self, labels: np.ndarray) -> tuple[float, float]:
        return 0.0, 1.0

    def predictions_from_answers(self, answers: np.ndarray, centre: Scaling = 0.0, scale: Scaling = 1.0) -> np.ndarray:
        return expit(answers)

    def answers_from_predictions(
        self, predictions: np.ndarray, centre: Scaling = 0.0, scale: Scaling = 1.0
    ) -> np.ndarray:
        # A probability of 0 or 1 has infinite log-odds. It is put just beyond all the others.
        outputs = logit(predictions)
        limit = np.abs(outputs[np.isfinite(outputs)]).max(initial=0) + 1
        return outputs.clip(-limit, limit)

    def prediction_columns(self, names: Sequence[str]) -> dict[str, int]:
        return {f"p_{name}": output for output, name in enumerate(names)}

    def task_losses(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        wrong_log_odds = outputs * (1 - 2 * np.nan_to_num(labels))
        return np.logaddexp(0, wrong_log_odds) * ~np.isnan(labels)

    def task_margins(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return outputs * np.nan_to_num(2 * labels - 1)

    def groups(
        self, labels: np.ndarray, names: Sequence[str], sides: Sequence[Sequence[str]] = ()
    ) -> dict[str, np.ndarray]:
        # The rarer side of a task gets a group of its own, because its leakage would hide among the other side's.
        groups = super().groups(labels, names)
        for name, side_names, column in zip(names, sides, labels.T, strict=False):
            rarer = int((column == 1).sum() <= (column == 0).sum())
            groups[side_group_name(name, side_names[rarer])] = column == rarer
        return groups

    def _expected_labels(self, outputs: np.ndarray) -> np.ndarray:
        return expit(outputs)

    def _levels(self, labels: np.ndarray) -> np.ndarray:
        return np.nan_to_num(labels).astype(int)

    def _task_utility(self, outputs: np.ndarray, labels: np.ndarray) -> float:
        return auc(outputs, labels == 1)


CLASSES = _Classes()
NUMBERS = _Numbers()
YES_NO = _YesNo()

TASK_TYPES: dict[str, TaskType] = {"numbers": NUMBERS, "yes_no": YES_NO}
LABEL_TYPES: dict[str, LabelType] = {"classes": CLASSES, **TASK_TYPES}


def side_group_name(task: str, side: str) -> str:
    """Return the name of the group of graphs that are on one side of a yes/no task, such as "toxic = 1"."""
    return f"{task} = {side}"


def trivial_utility(metric: str, majority_accuracy: float) -> float:
    """Return the utility of a model that gives every graph the same answer.

    Args:
        metric: One of any label type's `metrics`.
        majority_accuracy: The test accuracy of always answering with the members' most common class. It matters only
            if the metric is accuracy.
    """
    return {"accuracy": majority_accuracy, "roc_auc": 0.5, "r2": 0.0}[metric]
