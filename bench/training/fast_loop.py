"""The twin of the LightningModule, for recipes without callbacks.

Lightning's work for a step costs about as much as a small batch does, and without callbacks nothing can observe it.
With `Arithmetic.AUTOGRAD` this loop gives the module's weights exactly, and otherwise but for rounding.
"""

from collections.abc import Iterator

from torch import nn

from bench.models.gnn import GNN
from bench.training.batches import TrainingBatches
from bench.training.fused_step import FusedStep, can_fuse
from bench.training.mlp_step import MlpStep
from bench.training.recipe import Recipe, mean_loss
from bench.training.step import Step, take_step
from bench.training.trajectory import Arithmetic, is_milestone


def fastest_arithmetic(recipe: Recipe, model: nn.Module) -> Arithmetic:
    """Return the fastest way to compute the gradients of this recipe and model."""
    if not can_fuse(recipe, model):
        return Arithmetic.AUTOGRAD
    if recipe.loss is recipe.plain_loss and recipe.reduce is mean_loss and not recipe.augmentations:
        return Arithmetic.FUSED
    return Arithmetic.FUSED_WITH_AUTOGRAD_LOSS


def train_by_milestones(recipe: Recipe, step: Step, arithmetic: Arithmetic) -> Iterator[int]:
    """Train the step's model for the recipe's epochs, pausing after 1, 2, 4, 8 ... of them.

    Args:
        recipe: The run to train. Its callbacks are not called.
        step: The run's step, which holds the model.
        arithmetic: How the gradients are computed. It may be no faster than `fastest_arithmetic` allows.

    Yields:
        The number of the epoch that has just ended. The model then has the weights so far. Training is complete when
        the iterator is exhausted.
    """
    batches = TrainingBatches(step)
    if arithmetic is Arithmetic.AUTOGRAD:
        for epoch in range(recipe.epochs):
            for batch in batches:
                take_step(step, batch if batch.num_graphs else None, epoch)
            if is_milestone(epoch):
                yield epoch
        return

    autograd_loss = arithmetic is Arithmetic.FUSED_WITH_AUTOGRAD_LOSS
    fused: FusedStep | MlpStep
    if isinstance(step.model, GNN):
        fused = FusedStep(recipe, step.model, batches, autograd_loss=autograd_loss)
    else:
        fused = MlpStep(step, batches, autograd_loss=autograd_loss)
    for epoch in range(recipe.epochs):
        for positions in batches.next_epoch():
            fused.learn(positions, epoch)
        if is_milestone(epoch):
            fused.write_back()
            yield epoch
    fused.write_back()
