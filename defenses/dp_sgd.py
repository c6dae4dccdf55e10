import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt
from torch import nn
from torch_geometric.data import Batch

from bench import RDP_ORDERS, Defense, Recipe, Step, per_graph_gradients, require_separate_graphs

DEFAULT_EPSILON = 8.0


@dataclass(frozen=True)
class DPSGD(Defense):
    """Clip each graph's gradient and add Gaussian noise (Abadi et al., 2016). Set epsilon (8) or noise_multiplier."""

    name = "dp_sgd"
    version = 1
    ranges = "epsilon=log(2, 1e6), lr=log(0.001, 0.1), epochs=log(10, 300)"
    dp_safe = True
    any_label = True
    #: The privacy budget, which sets the noise. It is 8 if neither it nor `noise_multiplier` is given.
    epsilon: Annotated[float, Field(ge=0.05, le=1e6)] | None = None
    #: The noise's standard deviation, as a multiple of `clip`.
    noise_multiplier: PositiveFloat | None = None
    #: The delta at which epsilon is stated.
    delta: Annotated[float, Field(gt=0, lt=1)] = 1e-5
    #: The greatest length of one graph's gradient.
    clip: PositiveFloat = 1.0
    #: In place of the suite's.
    epochs: PositiveInt = 100
    #: The learning rate, in place of the suite's.
    lr: PositiveFloat = 0.015
    #: The expected size of a batch, in place of the suite's.
    batch_size: PositiveInt = 64

    def __post_init__(self) -> None:
        if self.epsilon is not None and self.noise_multiplier is not None:
            raise ValueError("give epsilon or noise_multiplier, not both")
        if self.epsilon is None and self.noise_multiplier is None:
            object.__setattr__(self, "epsilon", DEFAULT_EPSILON)

    def configure(self, recipe: Recipe) -> Recipe:
        step = partial(PrivateStep, self)
        return replace(recipe, step=step, epochs=self.epochs, lr=self.lr, batch_size=self.batch_size)


@cache
def noise_for(epsilon: float, delta: float, rate: float, steps: int) -> float:
    """The noise multiplier that spends at most epsilon, and at least 99.9% of it."""
    from opacus.accountants.utils import get_noise_multiplier

    with warnings.catch_warnings(action="ignore"):  # about the very small noises that the search passes over
        return get_noise_multiplier(
            target_epsilon=epsilon,
            target_delta=delta,
            sample_rate=rate,
            steps=steps,
            accountant="rdp",  # PRV is a little tighter, but runs out of memory near epsilon 100
            epsilon_tolerance=epsilon / 1000,
            alphas=RDP_ORDERS,
        )


class PrivateStep(Step):
    """Sampling, clipping, noise and accounting in one place, so that they cannot disagree.

    Opacus is imported here, not at the top: that takes seconds, and every run reads this file.
    """

    def __init__(self, settings: DPSGD, recipe: Recipe, model: nn.Module) -> None:
        from opacus.accountants import RDPAccountant
        from opacus.optimizers import DPOptimizer
        from opacus.utils.uniform_sampler import UniformWithReplacementSampler

        super().__init__(recipe, model)
        require_separate_graphs(recipe, model)
        count = len(recipe.graphs)
        expected = min(recipe.batch_size, count)
        rate, steps = expected / count, math.ceil(count / expected)
        self.sampler = UniformWithReplacementSampler(
            num_samples=count, sample_rate=rate, steps=steps, generator=self.generator
        )
        self.delta, self.accountant = settings.delta, RDPAccountant()
        noise = settings.noise_multiplier or noise_for(settings.epsilon, self.delta, rate, steps * recipe.epochs)
        private = DPOptimizer(
            self.optimizer, noise_multiplier=noise, max_grad_norm=settings.clip, expected_batch_size=expected
        )
        private.attach_step_hook(self.accountant.get_optimizer_hook_fn(sample_rate=rate))
        self.optimizer = private

    def batches(self) -> Sequence[Sequence[int]]:
        return list(self.sampler)

    def backward(self, batch: Batch | None, epoch: int) -> None:
        for parameter, gradients in per_graph_gradients(self.model, batch, self.recipe.loss).items():
            parameter.grad_sample = gradients  # type: ignore[attr-defined]
