from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Recipe


@dataclass(frozen=True)
class RelaxLoss(Defense):
    """Hold the training loss near alpha (Chen, Yu and Fritz, 2022).

    Above alpha a batch takes a normal step. Below it, even epochs ascend the loss, and odd epochs fit soft labels
    that keep the true class's probability and spread the rest evenly.
    """

    name = "relax_loss"
    alpha: PositiveFloat = 0.5

    def configure(self, recipe: Recipe) -> Recipe:
        return replace(recipe, loss=self.loss, reduce=self.reduce)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """Cross-entropy against the label and against the flattened posterior: [graphs, 2]."""
        true = F.one_hot(batch.y, logits.shape[1]).bool()
        kept = logits.detach().softmax(1)[true][:, None]
        flattened = torch.where(true, kept, (1 - kept) / (logits.shape[1] - 1))
        return torch.stack([F.cross_entropy(logits, target, reduction="none") for target in (batch.y, flattened)], 1)

    def reduce(self, losses: Tensor, epoch: int) -> Tensor:
        plain, flattened = losses.mean(0)
        if plain >= self.alpha:
            return plain
        return flattened if epoch % 2 else -plain
