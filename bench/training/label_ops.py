"""What a defense does with labels and answers, written once for each kind of label.

A defense that goes through `label_ops(recipe.kind)` needs no branch for classes, yes/no tasks and numbers:

    kind         outputs                  an expected label                     tasks
    "classes"    a logit for each class   the probability of each class         one
    "yes_no"     the log-odds of yes      the probability of yes, for each      one for each output
    "numbers"    standardised numbers     the numbers themselves                one for each output

`y` is a batch's labels: [graphs] for classes, and otherwise [graphs, tasks] with NaN in a gap, where a graph has no
value for a task. A yes/no task is a choice between two classes, so `ChoiceOps` lets code for classes serve it too.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch, Data

from bench.data.label_types import CLASSES, NUMBERS, YES_NO, Kind, LabelType
from bench.errors import InputError

Loss = Callable[[Tensor, Batch], Tensor]
"""A function from a model's outputs, [graphs, outputs], and their batch to a loss for each graph."""

_LEAST_PROBABILITY = 1e-6
"""A certain yes or no is moved this far from certainty, because an answer must have finite log-odds."""


class LabelOps(ABC):
    """The operations on tensors that have a meaning for every kind of label."""

    _label_type: LabelType

    def answers(self, outputs: Tensor) -> Tensor:
        """Turn a model's outputs, or answers that were changed, into valid answers of the same shape."""
        return self._label_type.answers_from_outputs(outputs)

    def mean_answer(self, answers: Tensor) -> Tensor:
        """Return the answer of an ensemble, [..., outputs], from those of its models, [models, ..., outputs]."""
        return self._label_type.mean_answer(answers)

    def has_value(self, y: Tensor) -> Tensor:
        """Return whether each graph has a value for each task, bool [graphs, tasks]."""
        return y.isfinite().view(len(y), -1)

    def targets(self, y: Tensor, outputs: int) -> Tensor:
        """Return the labels in the form of expected labels, [graphs, outputs]: one-hot for classes, and 0 in a gap."""
        return y.nan_to_num()

    @abstractmethod
    def expected(self, answers: Tensor) -> Tensor:
        """Turn answers [..., outputs] into expected labels of the same shape."""

    @abstractmethod
    def answers_from_expected(self, expected: Tensor) -> Tensor:
        """Turn expected labels [..., outputs] into answers of the same shape."""

    @abstractmethod
    def likeliest(self, expected: Tensor) -> Tensor:
        """Return the label that each expected label [graphs, outputs] comes closest to, in the form of `y`."""

    @abstractmethod
    def votes(self, answers: Tensor) -> Tensor:
        """Return what answers [..., outputs] predict, as expected labels that show nothing of how sure they are."""

    @abstractmethod
    def vote_distance(self, outputs: int, limit: float) -> float:
        """Return the greatest Euclidean distance between two `votes` for one graph, if numbers lie within ±limit."""

    @abstractmethod
    def soft_loss(self, outputs: Tensor, expected: Tensor) -> Tensor:
        """Return each graph's usual loss, [graphs], against expected labels [graphs, outputs] that have no gaps."""

    def confidence(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return one number for each graph and task that says how the model predicts it, [graphs, tasks].

        That is the probability of the true class, the probability of yes, or the predicted number. It is 0 in a gap.
        """
        return self.expected(outputs) * self.has_value(y)


class ChoiceOps(LabelOps):
    """The further operations for labels that are a choice among classes: one class a graph, or yes/no tasks."""

    @abstractmethod
    def class_logits(self, outputs: Tensor) -> Tensor:
        """Turn outputs or answers [..., outputs] into logits for the classes of each task, [..., tasks, classes]."""

    @abstractmethod
    def from_class_logits(self, logits: Tensor) -> Tensor:
        """Undo `class_logits`. The result is a valid answer if the logits are log-probabilities."""

    def class_labels(self, y: Tensor) -> Tensor:
        """Return each graph's class in each task, int64 [graphs, tasks]. It is 0 in a gap."""
        return y.nan_to_num().long().view(len(y), -1)

    def task_losses(self, class_loss: Loss, outputs: Tensor, batch: Batch) -> Tensor:
        """Apply a loss that was written for one class a graph to each task.

        Args:
            class_loss: It may read only `y` of its batch, and must treat each row alone.
            outputs: The model's outputs, [graphs, outputs].
            batch: The graphs, with their labels.

        Returns:
            What `class_loss` gives for each graph and task, [graphs, tasks, ...]. It is 0 in a gap.
        """
        has_value = self.has_value(batch.y)
        rows = Data(y=self.class_labels(batch.y)[has_value])
        measured = class_loss(self.class_logits(outputs)[has_value], rows)
        losses = measured.new_zeros(*has_value.shape, *measured.shape[1:])
        return losses.index_put((has_value,), measured)

    def on_each_task(self, class_loss: Loss) -> Loss:
        """Return the loss that adds up `task_losses` for each graph, as the usual loss adds up its tasks."""

        def loss(outputs: Tensor, batch: Batch) -> Tensor:
            return self.task_losses(class_loss, outputs, batch).sum(dim=1)

        return loss


class _ClassOps(ChoiceOps):
    _label_type = CLASSES

    def targets(self, y: Tensor, outputs: int) -> Tensor:
        return F.one_hot(y, outputs).float()

    def expected(self, answers: Tensor) -> Tensor:
        return answers.exp()

    def answers_from_expected(self, expected: Tensor) -> Tensor:
        return expected.log()

    def likeliest(self, expected: Tensor) -> Tensor:
        return expected.argmax(dim=-1)

    def votes(self, answers: Tensor) -> Tensor:
        return F.one_hot(answers.argmax(dim=-1), answers.shape[-1]).to(answers.dtype)

    def vote_distance(self, outputs: int, limit: float) -> float:
        return math.sqrt(2)

    def soft_loss(self, outputs: Tensor, expected: Tensor) -> Tensor:
        return F.cross_entropy(outputs, expected, reduction="none")

    def confidence(self, outputs: Tensor, y: Tensor) -> Tensor:
        return outputs.softmax(dim=1).gather(1, y[:, None])

    def class_logits(self, outputs: Tensor) -> Tensor:
        return outputs.unsqueeze(-2)

    def from_class_logits(self, logits: Tensor) -> Tensor:
        return logits.squeeze(-2)

    def on_each_task(self, class_loss: Loss) -> Loss:
        return class_loss


class _YesNoOps(ChoiceOps):
    _label_type = YES_NO

    def expected(self, answers: Tensor) -> Tensor:
        return answers.sigmoid()

    def answers_from_expected(self, expected: Tensor) -> Tensor:
        return expected.logit(eps=_LEAST_PROBABILITY)

    def likeliest(self, expected: Tensor) -> Tensor:
        return (expected > 0.5).float()

    def votes(self, answers: Tensor) -> Tensor:
        return (answers > 0).to(answers.dtype)

    def vote_distance(self, outputs: int, limit: float) -> float:
        return math.sqrt(outputs)

    def soft_loss(self, outputs: Tensor, expected: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, expected, reduction="none").sum(dim=1)

    def class_logits(self, outputs: Tensor) -> Tensor:
        return torch.stack([F.logsigmoid(-outputs), F.logsigmoid(outputs)], dim=-1)

    def from_class_logits(self, logits: Tensor) -> Tensor:
        return logits[..., 1] - logits[..., 0]


class _NumberOps(LabelOps):
    _label_type = NUMBERS

    def expected(self, answers: Tensor) -> Tensor:
        return answers

    def answers_from_expected(self, expected: Tensor) -> Tensor:
        return expected

    def likeliest(self, expected: Tensor) -> Tensor:
        return expected.float()

    def votes(self, answers: Tensor) -> Tensor:
        return answers

    def vote_distance(self, outputs: int, limit: float) -> float:
        return 2 * limit * math.sqrt(outputs)

    def soft_loss(self, outputs: Tensor, expected: Tensor) -> Tensor:
        return (outputs - expected).square().sum(dim=1) / 2


_OPS: dict[str, LabelOps] = {"classes": _ClassOps(), "yes_no": _YesNoOps(), "numbers": _NumberOps()}


def label_ops(kind: Kind) -> LabelOps:
    """Return the operations for a kind of label, such as `recipe.kind`."""
    return _OPS[kind]


def choice_ops(kind: Kind) -> ChoiceOps:
    """Return the operations for classes or for yes/no tasks.

    Raises:
        InputError: If the labels are numbers.
    """
    ops = _OPS[kind]
    if not isinstance(ops, ChoiceOps):
        raise InputError("The defense works on the probabilities of classes, and so has no meaning for numbers.")
    return ops
