"""Recognise a defense whose training changed nothing but the rounding.

The undefended model, `none`, trains by the fastest arithmetic. A callback, a step or a loss of a defense's own needs a
slower one, which rounds differently, and over many epochs that alone leads to other weights. So comparing the two
models would miss a defense that does nothing. Instead, the undefended recipe is trained by the defense's arithmetic.
"""

from torch import nn

from bench.training.digests import values_digest
from bench.training.fast_loop import fastest_arithmetic, train_by_milestones
from bench.training.model_builder import build_model
from bench.training.recipe import Architecture, Recipe
from bench.training.seeded import seeded
from bench.training.step import Step
from bench.training.trajectory import Arithmetic, Trajectory


def differs_only_in_rounding(trained: nn.Module, trajectory: Trajectory, undefended: Recipe) -> bool:
    """Return whether a run on the CPU gave the undefended model, computed by a slower arithmetic than its own.

    The comparison ends at the first milestone at which the weights differ, so for most defenses it costs one epoch.

    Args:
        trained: The model that the defense's run gave.
        trajectory: The record of that run.
        undefended: The recipe of `none`, with that run's seed.
    """
    if trajectory.arithmetic is Arithmetic.FUSED or not isinstance(undefended.model, Architecture):
        return False
    with seeded(undefended.seed):
        model = build_model(undefended)
        if fastest_arithmetic(undefended, model) is not Arithmetic.FUSED:
            return False  # both runs took the same arithmetic, so their weights can be compared as they are
        recorded = iter(trajectory.digests)
        for _ in train_by_milestones(undefended, Step(undefended, model), trajectory.arithmetic):
            if values_digest(model.state_dict()) != next(recorded, None):
                return False
    return values_digest(model.state_dict()) == values_digest(trained.state_dict())
