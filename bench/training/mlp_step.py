"""The default `Step` of `mlp`, taken on one matrix of all the molecules and without autograd.

Through `Step`, about half of a batch's time goes into making the PyG batch and into autograd. The result here is the
same but for rounding.
"""

from collections.abc import Sequence

import torch

from bench.data.label_types import LABEL_TYPES
from bench.models.fused import without_subnormals
from bench.models.mlp import MLP, one_row_each
from bench.training.batches import TrainingBatches
from bench.training.fused_step import loss_gradient_by_autograd
from bench.training.step import Step


class MlpStep:
    """Takes the steps of one run, directly on the model's parameters.

    Args:
        step: The run's plain step, which has the recipe, the model and the optimiser. `can_fuse` must accept them.
        batches: The source of augmented batches.
        autograd_loss: Whether autograd differentiates the recipe's loss. Otherwise the recipe must have the plain
            loss and no augmentations, and a formula gives the gradient without any PyG batch being made.
    """

    def __init__(self, step: Step, batches: TrainingBatches, *, autograd_loss: bool) -> None:
        assert isinstance(step.model, MLP)
        self._recipe = step.recipe
        self._model = step.model
        self._optimizer = step.optimizer
        self._batches = batches
        self._autograd_loss = autograd_loss
        if not autograd_loss:
            features = [graph.x for graph in step.recipe.graphs]
            graph_of_row = torch.repeat_interleave(torch.tensor([x.shape[0] for x in features]))
            self._vectors = one_row_each(torch.cat(features), graph_of_row).detach().numpy()
            self._labels = torch.cat([graph.y for graph in step.recipe.graphs]).numpy()

    def learn(self, positions: Sequence[int], epoch: int) -> None:
        """Take one step of Adam on the molecules at these positions of the recipe."""
        batch = self._batches.batch_at(positions) if self._autograd_loss else None
        x = torch.from_numpy(self._vectors[positions]) if batch is None else one_row_each(batch.x, batch.batch)
        with torch.no_grad(), without_subnormals():
            inputs = self._model.layer_inputs(x)
            logits = self._model.head(inputs[-1]).numpy()

        if batch is None:
            by_logit = LABEL_TYPES[self._recipe.kind].loss_gradient(logits, self._labels[positions]) / len(positions)
        else:
            by_logit = loss_gradient_by_autograd(self._recipe, logits, batch, epoch)

        with without_subnormals():
            gradients = self._model.layer_gradients(inputs, torch.from_numpy(by_logit).float())
            for layer, layer_inputs, by_output in gradients:
                layer.weight.grad = by_output.T @ layer_inputs
                layer.bias.grad = by_output.sum(0)
            self._optimizer.step()

    def write_back(self) -> None:
        """Do nothing, because unlike `FusedStep` this step changes the model's own parameters."""
