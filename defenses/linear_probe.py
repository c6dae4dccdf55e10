from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from bench import Defense, InputError, Recipe, Step, embed


@dataclass(frozen=True)
class LinearProbe(Defense):
    """A baseline: fit only the last layer, by ridge regression on layers that keep their random weights.

    The first layer is scaled to whiten the features. Pretrained layers are left as they are.
    """

    name = "linear_probe"
    version = 1
    ranges = "ridge=log(0.003, 100), lift=linear(0, 2)"
    any_label = True

    #: The penalty on the last layer's weights. More of it leaks less, and costs utility.
    ridge: PositiveFloat = 0.3
    #: What is added to every bias. More of it keeps more ReLUs active, so the model is nearer to a linear one.
    lift: NonNegativeFloat = 0.5
    #: Directions of the features whose variance is below this share of the mean are damped, not whitened.
    floor: PositiveFloat = 1e-6

    def configure(self, recipe: Recipe) -> Recipe:
        return replace(recipe, step=partial(LastLayerStep, self.coefficients, self.lift, self.floor))

    def coefficients(self, z: Tensor, labels: Tensor) -> Tensor:
        """[columns, classes], from centred rows and one-hot labels or a task's values."""
        return torch.linalg.solve(z.T @ z + self.ridge * torch.eye(z.shape[1], dtype=z.dtype), z.T @ labels)


def whitener(graphs: Sequence[Data], floor: float) -> Tensor:
    """[features, features]. It evens out the graphs' mean features, and drops the directions in which none varies."""
    means = torch.stack([graph.x.double().mean(0) for graph in graphs])
    variances, axes = torch.linalg.eigh(means.T @ means / len(means))
    variances = variances.clamp(min=0)
    matrix = axes * variances.sqrt() / (variances + floor * variances.mean() + 1e-30) @ axes.T
    spread = torch.cat([(graph.x.double() @ matrix).square().mean(1) for graph in graphs]).mean().sqrt()
    return matrix / spread.clamp(min=1e-30)


class LastLayerStep(Step):
    def __init__(
        self, solve: Callable[[Tensor, Tensor], Tensor], lift: float, floor: float, recipe: Recipe, model: nn.Module
    ) -> None:
        super().__init__(recipe, model)
        self.solve, matrix = solve, whitener(recipe.graphs, floor)
        for name, parameter in model.named_parameters() if recipe.start is None else ():
            if parameter.requires_grad and parameter.dim() == 2 and parameter.shape[1] == recipe.features:
                parameter.data.copy_(parameter.data.cpu().double() @ matrix)
            elif parameter.requires_grad and name.endswith("bias"):
                parameter.data.add_(lift)

    @torch.no_grad()
    def fit(self, batches: Iterable[Batch]) -> None:
        parts, heads, y = zip(*((*embed(self.model.eval(), batch), batch.y) for batch in batches), strict=True)
        if (head := heads[0]).bias is None:
            raise InputError("Fitting the last layer alone needs a model whose last layer has a bias.")
        fits = self.lines(torch.cat(parts).cpu().double(), torch.cat(y).cpu())
        for parameter, values in zip((head.weight, head.bias), zip(*fits, strict=True), strict=True):
            parameter.copy_(torch.cat(values).nan_to_num())  # a task that no member has is answered with 0

    def lines(self, embeddings: Tensor, y: Tensor) -> list[tuple[Tensor, Tensor]]:
        """The last layer's weights and biases, in one part or in one for each output."""
        if self.recipe.kind != "classes":
            return [self._of_task(embeddings[task.isfinite()], task[task.isfinite(), None]) for task in y.double().T]
        labels = F.one_hot(y, self.recipe.classes).double()
        shares = (labels.sum(0) + 1) / (len(labels) + self.recipe.classes)
        # To first order, log(share + d) is log(share) + d / share.
        return [self.line(embeddings, labels, shares.log(), shares)]

    def _of_task(self, embeddings: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        if self.recipe.kind == "numbers":
            return self.line(embeddings, values, values.mean(0), torch.ones(1))
        share = (values.sum(0) + 1) / (len(values) + 2)
        return self.line(embeddings, values, share.logit(), share * (1 - share))

    def line(self, embeddings: Tensor, labels: Tensor, usual: Tensor, slope: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias that give the mean embedding the `usual` outputs, around which labels have this slope."""
        centre = embeddings.mean(0)
        scale = (embeddings - centre).square().sum(1).mean().sqrt().clamp(min=1e-6)
        weight = self.solve((embeddings - centre) / scale, labels).T / scale / slope[:, None]
        return weight, usual - weight @ centre
