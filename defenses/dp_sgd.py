"""Differentially private training: DP-SGD, with Adam as the optimiser."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt
from torch import nn
from torch_geometric.data import Batch

from bench import Defense, Recipe, Step, noise_for, require_separate_graphs, set_private_gradients

DEFAULT_EPSILON = 8.0


@dataclass(frozen=True)
class DPSGD(Defense):
    """Clip each graph's gradient and add Gaussian noise (Abadi et al., 2016).

    Give either `epsilon`, which is 8 by default, or `noise_multiplier`.
    """

    name = "dp_sgd"
    title = "DP-SGD"
    summary = "Limits each example's influence on training and adds noise, for a formal privacy guarantee."
    source = "Abadi et al., 2016"
    version = 2
    ranges = "epsilon=log(2, 1e6), lr=log(0.001, 0.1), epochs=log(10, 300)"
    dp_safe = True
    any_label = True
    #: The privacy budget for one graph replaced by another. It is 8 if neither it nor `noise_multiplier` is given.
    epsilon: Annotated[float, Field(ge=0.05, le=1e6)] | None = None
    #: The noise's standard deviation, as a multiple of `clip`.
    noise_multiplier: PositiveFloat | None = None
    #: The delta at which epsilon is stated.
    delta: Annotated[float, Field(gt=0, lt=1)] = 1e-5
    #: The greatest length of one graph's gradient.
    clip: PositiveFloat = 1.0
    #: The number of epochs, in place of the suite's.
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
        """Train with `PrivateStep`, and with this defense's own epochs, learning rate and batch size."""
        step = partial(PrivateStep, self)
        return replace(recipe, step=step, epochs=self.epochs, lr=self.lr, batch_size=self.batch_size)


class PrivateStep(Step):
    """A training step that samples, clips, adds noise and accounts in one place, so that these cannot disagree.

    The sampling rate, the number of steps and the divisor of the gradient all follow the number of graphs. So the
    guarantee takes that number to be public, and is for one graph replaced by another.

    Args:
        settings: The defense's parameters.
        recipe: The run that this step trains.
        model: The module that it trains.

    Raises:
        InputError: If one graph can change another's gradient, or no noise reaches the epsilon that is asked for.
    """

    def __init__(self, settings: DPSGD, recipe: Recipe, model: nn.Module) -> None:
        # Opacus takes seconds to import, and every run reads this file.
        from opacus.accountants import RDPAccountant
        from opacus.optimizers import DPOptimizer
        from opacus.utils.uniform_sampler import UniformWithReplacementSampler

        super().__init__(recipe, model)
        require_separate_graphs(recipe, model)

        graph_count = len(recipe.graphs)
        expected_batch_size = min(recipe.batch_size, graph_count)
        rate = expected_batch_size / graph_count
        steps_per_epoch = math.ceil(graph_count / expected_batch_size)
        self.sampler = UniformWithReplacementSampler(
            num_samples=graph_count, sample_rate=rate, steps=steps_per_epoch, generator=self.generator
        )

        noise = settings.noise_multiplier
        if noise is None:
            assert settings.epsilon is not None
            noise = noise_for(settings.epsilon, settings.delta, rate, steps_per_epoch * recipe.epochs)
        optimizer = DPOptimizer(
            self.optimizer, noise_multiplier=noise, max_grad_norm=settings.clip, expected_batch_size=expected_batch_size
        )
        self.clip = settings.clip
        self.delta = settings.delta
        self.accountant = RDPAccountant()
        optimizer.attach_step_hook(self.accountant.get_optimizer_hook_fn(sample_rate=rate))
        self.optimizer = optimizer

    def batches(self) -> Sequence[Sequence[int]]:
        """Return one epoch's batches. Each graph is in each batch by a draw of its own, so a batch may be empty."""
        return list(self.sampler)

    def backward(self, batch: Batch | None, epoch: int) -> None:
        """Leave each graph's own gradient on the parameters, for the optimiser to clip and add noise to."""
        set_private_gradients(self.recipe, self.model, batch, self.clip)
