import copy
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench import Defense, Recipe, Step, call_model
from defenses.mixup import mixed


@dataclass(frozen=True)
class Mist(Defense):
    """Pull models of separate parts towards those that did not see the part, and average (Li, Li and Ribeiro, 2024).

    Each epoch deals the members into `parts` anew. A local model first learns its part, then moves its confidence on
    that part towards the mean of the others', weighed by `strength`.
    """

    name = "mist"
    version = 1
    ranges = "strength=log(0.3, 300), parts=log(2, 8), mixup=log(0.03, 30)"

    #: The weight of the pull towards the other local models.
    strength: NonNegativeFloat = 4.0
    #: The number of local models.
    parts: Annotated[int, Field(ge=2, le=64)] = 2
    #: The `alpha` of the mixup with which a local model learns its part, or 0 for none.
    mixup: NonNegativeFloat = 1.0

    def configure(self, recipe: Recipe) -> Recipe:
        return replace(recipe, step=partial(SubspaceStep, self))


def confidence(model: nn.Module, batch: Batch) -> Tensor:
    return call_model(model, batch).softmax(1).gather(1, batch.y[:, None])


class SubspaceStep(Step):
    def __init__(self, settings: Mist, recipe: Recipe, model: nn.Module) -> None:
        super().__init__(recipe, model)
        self.strength = settings.strength
        self.loss = partial(mixed, recipe.loss, settings.mixup) if settings.mixup else recipe.loss
        self.local = [
            model,
            *(copy.deepcopy(model) for _ in range(min(settings.parts, max(len(recipe.graphs), 2)) - 1)),
        ]
        self.learnt = [copy.deepcopy(model).eval() for _ in self.local]
        """The local models as the first phase left them."""
        self.states = [list(each.state_dict().values()) for each in (*self.local, *self.learnt)]
        for other in self.local[1:]:  # a parameter without a gradient takes no step
            self.optimizer.add_param_group({"params": other.parameters()})
        self.optimizer.register_step_post_hook(lambda *_: self.after_step())
        self.plan: deque[tuple[int, bool]] = deque()
        """For each batch still to come in the epoch: its local model, and whether it is in the second phase."""
        self.pulling = False

    def batches(self) -> Sequence[Sequence[int]]:
        parts = torch.randperm(len(self.recipe.graphs), generator=self.generator).tensor_split(len(self.local))
        one_phase = [
            (i, batch.tolist()) for i, part in enumerate(parts) for batch in part.split(self.recipe.batch_size)
        ]
        self.plan = deque((i, pulling) for pulling in (False, True) for i, _ in one_phase)
        return [batch for _, batch in one_phase] * 2

    def backward(self, batch: Batch | None, epoch: int) -> None:
        i, self.pulling = self.plan.popleft() if self.plan else (0, False)
        if batch is not None and not self.pulling:
            self.recipe.reduce(self.loss(call_model(self.local[i], batch), batch), epoch).backward()
        elif batch is not None and self.strength:
            with torch.no_grad():
                others = torch.stack([confidence(m, batch) for m in self.learnt if m is not self.learnt[i]]).mean(0)
            (self.strength * (confidence(self.local[i], batch) - others).abs().mean()).backward()

    @torch.no_grad()
    def after_step(self) -> None:
        if self.pulling and not self.plan:
            for same in zip(*self.states[: len(self.local)], strict=True):
                mean = torch.stack(same).mean(0) if same[0].is_floating_point() else same[0]
                for tensor in same:
                    tensor.copy_(mean)
        elif not self.pulling and self.plan and self.plan[0][1]:
            for state, frozen in zip(self.states, self.states[len(self.local) :], strict=False):
                for tensor, kept in zip(state, frozen, strict=True):
                    kept.copy_(tensor)
