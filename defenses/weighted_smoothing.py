"""Weighted smoothing: noise on the probabilities during training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench import Defense, Recipe, Step, call_model, choice_ops

PLAIN_EPOCHS = 4
"""The first epochs, which have no noise."""
LONGEST_GRADIENT = 10.0
"""A batch's gradient is clipped to this length, because a noisy probability near 0 makes it very long."""


@dataclass(frozen=True)
class WeightedSmoothing(Defense):
    """In training, add noise to the probabilities, most for the members that are fitted best (Tan et al., 2023)."""

    name = "weighted_smoothing"
    title = "Weighted smoothing"
    summary = "Adds noise to the predictions during training, most for the examples that are fitted best."
    source = "Tan et al., 2023"
    version = 1
    ranges = "sigma=log(0.003, 10)"
    takes_yes_no = True

    #: The noise's standard deviation for an average member, as a multiple of its lead over the second class.
    sigma: NonNegativeFloat = 0.2

    def configure(self, recipe: Recipe) -> Recipe:
        """Train with `SmoothingStep`."""
        return replace(recipe, step=partial(SmoothingStep, self.sigma))


def noise_weights(probabilities: Tensor, y: Tensor) -> Tensor:
    """Return one minus each graph's modified entropy (Mentr), standardised within its class.

    Args:
        probabilities: The model's answers, [graphs, classes].
        y: The true classes, [graphs].

    Returns:
        The weight of each graph's noise, [graphs]. It is above 1 for a graph that is fitted better than its class is.
    """
    is_true_class = F.one_hot(y, probabilities.shape[1]).bool()
    errors = torch.where(is_true_class, 1 - probabilities, probabilities)
    mentr = -(errors * (1 - errors).clamp(min=1e-30).log()).sum(1, keepdim=True)
    class_sizes = is_true_class.sum(0).clamp(min=1)
    class_means = (mentr * is_true_class).sum(0) / class_sizes
    centred = mentr - class_means[y, None]
    class_deviations = ((centred.square() * is_true_class).sum(0) / class_sizes).sqrt()
    return 1 - centred[:, 0] / (class_deviations[y] + 1e-9)


class SmoothingStep(Step):
    """A step that weighs the members at the start of each epoch, and adds noise by those weights."""

    def __init__(self, sigma: float, recipe: Recipe, model: nn.Module) -> None:
        super().__init__(recipe, model)
        self.sigma = sigma
        self._ops = choice_ops(recipe.kind)
        self._members = self.in_batches(recipe.graphs)
        self._epochs_begun = 0
        self._coming_weights: list[Tensor] = []
        """The noise weights of each batch that is still to come in this epoch, [graphs, tasks]."""

    @torch.no_grad()
    def batches(self) -> Sequence[Sequence[int]]:
        """Return the usual batches. After the plain epochs, also work out the noise weights of their graphs."""
        batches = super().batches()
        self._epochs_begun += 1
        if self._epochs_begun > PLAIN_EPOCHS:
            self.model.eval()
            logits = torch.cat([call_model(self.model, batch) for batch in self._members])
            self.model.train()
            weights = self._weights_by_task(logits, torch.cat([batch.y for batch in self._members]))
            self._coming_weights = [weights[list(positions)] for positions in batches]
        return batches

    def _weights_by_task(self, logits: Tensor, y: Tensor) -> Tensor:
        """Return the `noise_weights` of each task among the members that have a value for it, [members, tasks]."""
        probabilities = self._ops.class_logits(logits).softmax(-1)  # [members, tasks, classes]
        classes = self._ops.class_labels(y)
        weights = torch.zeros_like(classes, dtype=logits.dtype)
        for task, has_value in enumerate(self._ops.has_value(y).T):
            weights[has_value, task] = noise_weights(probabilities[has_value, task], classes[has_value, task])
        return weights

    def backward(self, batch: Batch | None, epoch: int) -> None:
        """Leave the clipped gradient of the loss of the noisy probabilities."""
        assert batch is not None
        logits = call_model(self.model, batch)
        if self._coming_weights:
            weights = self._coming_weights.pop(0).unsqueeze(-1)
            probabilities = self._ops.class_logits(logits).softmax(-1)  # [graphs, tasks, classes]
            highest, second = probabilities.detach().topk(2).values.split(1, dim=-1)
            lead_over_second = highest - second
            noisy = probabilities + self.sigma * lead_over_second * weights * torch.randn_like(probabilities)
            # Noise can make a value negative, so its size is taken, and each row is scaled to add up to 1 again. The
            # clamp keeps the logarithm finite.
            log_probs = F.normalize(noisy.abs(), p=1, dim=-1).clamp(min=math.exp(-36)).log()
            logits = self._ops.from_class_logits(log_probs)
        self.recipe.reduce(self.recipe.loss(logits, batch), epoch).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), LONGEST_GRADIENT)
