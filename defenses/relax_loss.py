"""RelaxLoss, which keeps the members' loss about as high as that of unseen graphs."""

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
    title = "RelaxLoss"
    summary = "Stops the training loss from falling below a target."
    source = "Chen, Yu and Fritz, 2022"
    version = 1
    ranges = "alpha=log(0.02, 3), upper=log(0.1, 1), variant=['images', 'tables']"

    #: The training loss to hold.
    alpha: PositiveFloat = 0.5
    #: The greatest probability of the true class in a flattened label.
    upper: Annotated[float, Field(gt=0, le=1)] = 1.0
    #: Which of the authors' two flattening steps to take.
    variant: Literal["images", "tables"] = "images"

    def configure(self, recipe: Recipe) -> Recipe:
        """Replace the loss, and the way in which a batch's losses become one number."""
        return replace(recipe, loss=self.loss, reduce=self.reduce)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """Compute both losses between which `reduce` chooses.

        Args:
            logits: The model's outputs, [graphs, classes].
            batch: The graphs, with their labels.

        Returns:
            For each graph, its cross-entropy and its loss in a flattening step, [graphs, 2].
        """
        classes = logits.shape[1]
        log_probs = logits.log_softmax(dim=1)
        is_true_class = F.one_hot(batch.y, classes).bool()
        cross_entropy = -log_probs[is_true_class]

        # As in the authors' code, the soft labels are not detached. With two classes they are the model's own answer.
        true_prob = log_probs[is_true_class].exp().clamp(max=self.upper).unsqueeze(1)
        soft_labels = torch.where(is_true_class, true_prob, (1 - true_prob) / (classes - 1))
        flattening = -(soft_labels * log_probs).sum(dim=1)
        if self.variant == "images":
            is_misclassified = logits.argmax(dim=1) != batch.y
            flattening = flattening * is_misclassified - cross_entropy
        return torch.stack([cross_entropy, flattening], dim=1)

    def reduce(self, losses: Tensor, epoch: int) -> Tensor:
        """Choose a batch's step: descent, ascent or flattening.

        Args:
            losses: What `loss` returned, [graphs, 2]. If another defense has put its own loss in that one's place,
                they are [graphs], and their mean is taken.
            epoch: The number of the epoch, from 0.

        Returns:
            The scalar to minimise.
        """
        if losses.dim() == 1:
            return losses.mean()
        cross_entropy, flattening = losses.mean(dim=0)
        if cross_entropy > self.alpha:
            return cross_entropy
        if epoch % 2 == 0:
            return -cross_entropy
        return flattening
