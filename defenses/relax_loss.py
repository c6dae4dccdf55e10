from dataclasses import dataclass, replace
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Recipe


@dataclass(frozen=True)
class RelaxLoss(Defense):
    """Hold the training loss near alpha, so that members are fitted no better than that (Chen, Yu and Fritz, 2022).

    Above alpha a batch takes a normal step. Below it, even epochs ascend the loss, and odd epochs flatten: they fit
    soft labels that keep the true class's probability, up to `upper`, and spread the rest evenly. The authors' code
    for tables flattens every graph. Their code for images flattens only the misclassified, and ascends as well.
    """

    name = "relax_loss"
    version = 1
    ranges = "alpha=log(0.02, 3), upper=log(0.1, 1), variant=['images', 'tables']"
    #: The training loss to hold.
    alpha: PositiveFloat = 0.5
    #: The greatest probability of the true class in a flattened label.
    upper: Annotated[float, Field(gt=0, le=1)] = 1.0
    #: Which of the authors' two flattening steps to take.
    variant: Literal["images", "tables"] = "images"

    def configure(self, recipe: Recipe) -> Recipe:
        return replace(recipe, loss=self.loss, reduce=self.reduce)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The cross-entropy, and the loss of a flattening step: [graphs, 2]."""
        log_probs, true = logits.log_softmax(1), F.one_hot(batch.y, logits.shape[1]).bool()
        cross_entropy = -log_probs[true]
        # Not detached, as in the authors' code. With two classes the soft label is the model's own answer.
        kept = log_probs[true].exp().clamp(max=self.upper)[:, None]
        flattening = -(torch.where(true, kept, (1 - kept) / (logits.shape[1] - 1)) * log_probs).sum(1)
        if self.variant == "images":
            flattening = flattening * (logits.argmax(1) != batch.y) - cross_entropy
        return torch.stack([cross_entropy, flattening], 1)

    def reduce(self, losses: Tensor, epoch: int) -> Tensor:
        cross_entropy, flattening = losses.mean(0)
        if cross_entropy > self.alpha:
            return cross_entropy
        return flattening if epoch % 2 else -cross_entropy
