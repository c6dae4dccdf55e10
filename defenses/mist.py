"""MIST: membership-invariant subspace training."""

import copy
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench import Defense, Recipe, Step, call_model, label_ops
from defenses.mixup import Mixup


@dataclass(frozen=True)
class Mist(Defense):
    """Train a model on each part of the members, pull them together, and average (Li, Li and Ribeiro, 2024).

    Each epoch deals the members into `parts` anew, and each part has a *local model*. That model first learns its part.
    Then its confidence on the part is moved towards that of the other local models, which did not just learn it.
    Lastly the weights of all local models are averaged.
    """

    name = "mist"
    title = "MIST"
    summary = "Trains copies of the model on separate parts of the data, makes them agree, and averages them."
    source = "Li, Li and Ribeiro, 2024"
    version = 1
    ranges = "strength=log(0.03, 100), parts=log(2, 8), mixup=log(0.03, 30)"
    any_label = True

    #: The weight of the pull towards the other local models.
    strength: NonNegativeFloat = 4.0
    #: The number of local models.
    parts: Annotated[int, Field(ge=2, le=64)] = 2
    #: The `alpha` of the mixup with which a local model learns its part, or 0 for none.
    mixup: NonNegativeFloat = 1.0

    def configure(self, recipe: Recipe) -> Recipe:
        """Train with `SubspaceStep`."""
        return replace(recipe, step=partial(SubspaceStep, self))


class Turn(NamedTuple):
    """What one batch of an epoch is for."""

    part: int
    """The number of the local model that it trains."""
    pulling: bool
    """False in the first phase, which learns the labels. True in the second, which pulls the models together."""


class SubspaceStep(Step):
    """A step whose epoch goes over the members twice, once in each phase, and then averages the local models.

    Attributes:
        local: The local models. The first is the model that the run returns.
        learnt: Copies of the local models, as the last first phase left them.
    """

    def __init__(self, settings: Mist, recipe: Recipe, model: nn.Module) -> None:
        super().__init__(recipe, model)
        self.strength = settings.strength
        # A batch arrives with the recipe's augmentations applied, so `_learning` has only those of mixup.
        self._learning = replace(recipe, augmentations=())
        if settings.mixup:
            self._learning = Mixup(settings.mixup).configure(self._learning)
        self._ops = label_ops(recipe.kind)
        parts = min(settings.parts, max(len(recipe.graphs), 2))
        self.local = [model] + [copy.deepcopy(model) for _ in range(parts - 1)]
        self.learnt = [copy.deepcopy(model).eval() for _ in range(parts)]
        self._local_weights = [list(each.state_dict().values()) for each in self.local]
        self._learnt_weights = [list(each.state_dict().values()) for each in self.learnt]
        # One optimiser serves all the local models, because a parameter without a gradient takes no step.
        for other in self.local[1:]:
            self.optimizer.add_param_group({"params": other.parameters()})
        self.optimizer.register_step_post_hook(lambda *_: self._after_step())
        self._turn = Turn(0, pulling=False)
        self._coming_turns: deque[Turn] = deque()

    def batches(self) -> Sequence[Sequence[int]]:
        """Deal the members into parts, and return the batches of every part, once for each phase."""
        order = torch.randperm(len(self.recipe.graphs), generator=self.generator)
        batches = []
        part_of_batch = []
        for part, positions in enumerate(order.tensor_split(len(self.local))):
            for batch in positions.split(self.recipe.batch_size):
                batches.append(batch.tolist())
                part_of_batch.append(part)
        self._coming_turns = deque(Turn(part, pulling=False) for part in part_of_batch)
        self._coming_turns.extend(Turn(part, pulling=True) for part in part_of_batch)
        # The same batches come twice: first to learn their labels, and then to be pulled together.
        return batches + batches

    def backward(self, batch: Batch | None, epoch: int) -> None:
        """Leave the gradient of the local model whose turn it is."""
        was_pulling = self._turn.pulling
        self._turn = self._coming_turns.popleft() if self._coming_turns else Turn(0, pulling=False)
        if self._turn.pulling and not was_pulling:
            self._remember_local_models()
        if batch is None:
            return
        model = self.local[self._turn.part]
        if not self._turn.pulling:
            for augment in self._learning.augmentations:
                batch = augment(batch)
            self._learning.batch_loss(model, batch, epoch).backward()
        elif self.strength:
            others = [each for part, each in enumerate(self.learnt) if part != self._turn.part]
            with torch.no_grad():
                target = torch.stack([self._confidence(other, batch) for other in others]).mean(0)
            distances = (self._confidence(model, batch) - target).abs().sum(dim=1)
            (self.strength * distances.mean()).backward()

    def _confidence(self, model: nn.Module, batch: Batch) -> Tensor:
        """Return the probability of each graph's true class, or the prediction in each task: [graphs, tasks]."""
        return self._ops.confidence(call_model(model, batch), batch.y)

    @torch.no_grad()
    def _after_step(self) -> None:
        if self._turn.pulling and not self._coming_turns:
            self._average_local_models()

    def _average_local_models(self) -> None:
        for versions in zip(*self._local_weights, strict=True):
            mean = torch.stack(versions).mean(0) if versions[0].is_floating_point() else versions[0]
            for tensor in versions:
                tensor.copy_(mean)

    def _remember_local_models(self) -> None:
        for local_weights, learnt_weights in zip(self._local_weights, self._learnt_weights, strict=True):
            for local, learnt in zip(local_weights, learnt_weights, strict=True):
                learnt.copy_(local)
