import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench import Defense, Recipe, Step, call_model

PLAIN_EPOCHS = 4
LONGEST_GRADIENT = 10.0


@dataclass(frozen=True)
class WeightedSmoothing(Defense):
    """In training, add noise to the probabilities, most for the members that are fitted best (Tan et al., 2023)."""

    name = "weighted_smoothing"
    version = 1
    ranges = "sigma=log(0.003, 10)"

    #: The noise's standard deviation for an average member, as a multiple of its lead over the second class.
    sigma: NonNegativeFloat = 0.2

    def configure(self, recipe: Recipe) -> Recipe:
        return replace(recipe, step=partial(SmoothingStep, self.sigma))


def noise_weights(probabilities: Tensor, y: Tensor) -> Tensor:
    """One minus each graph's modified entropy (Mentr), standardised within its class."""
    true = F.one_hot(y, probabilities.shape[1]).bool()
    wrong = torch.where(true, 1 - probabilities, probabilities)
    mentr = -(wrong * (1 - wrong).clamp(min=1e-30).log()).sum(1, keepdim=True)
    counts = true.sum(0).clamp(min=1)
    centred = mentr - ((mentr * true).sum(0) / counts)[y, None]
    return 1 - centred[:, 0] / (((centred.square() * true).sum(0) / counts).sqrt()[y] + 1e-9)


class SmoothingStep(Step):
    def __init__(self, sigma: float, recipe: Recipe, model: nn.Module) -> None:
        super().__init__(recipe, model)
        self.sigma, self.epoch, self.weights = sigma, 0, list[Tensor]()
        self.members = self.in_batches(recipe.graphs)

    @torch.no_grad()
    def batches(self) -> Sequence[Sequence[int]]:
        batches, self.epoch = super().batches(), self.epoch + 1
        if self.epoch > PLAIN_EPOCHS:
            logits = torch.cat([call_model(self.model.eval(), batch) for batch in self.members])
            weights = noise_weights(logits.softmax(1), torch.cat([batch.y for batch in self.members]))
            self.weights = [weights[list(positions)] for positions in batches]
            self.model.train()
        return batches

    def backward(self, batch: Batch | None, epoch: int) -> None:
        assert batch is not None
        logits = call_model(self.model, batch)
        if self.weights:
            probabilities = logits.softmax(1)
            lead = -probabilities.detach().topk(2).values.diff()
            noisy = probabilities + self.sigma * lead * self.weights.pop(0)[:, None] * torch.randn_like(logits)
            logits = F.normalize(noisy.abs(), p=1).clamp(min=math.exp(-36)).log()
        self.recipe.reduce(self.recipe.loss(logits, batch), epoch).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), LONGEST_GRADIENT)
