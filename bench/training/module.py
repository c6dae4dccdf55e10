"""The LightningModule that defines what a training run does."""

from collections.abc import Sequence
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench.models.calling import call_model
from bench.training.recipe import Recipe
from bench.training.step_adapters import StepAdapter
from bench.training.trajectory import Trajectory, is_milestone


class GraphClassifier(pl.LightningModule):
    """Trains a model by a recipe, under Lightning's automatic optimisation. Callbacks get it as `pl_module`.

    Args:
        recipe: The run to train.
        adapter: The run's step, in the form that Lightning's loop needs.
        trajectory: Where the weights are recorded as training goes.
        unwatched_validation: Validation batches that the module goes through itself, in place of Lightning's
            validation loop. That loop costs about as much as a small epoch, so it is spared if no callback watches it.

    Attributes:
        model: The module that is trained.
        recipe: The run's recipe.
        step: The run's `Step`.
    """

    def __init__(
        self, recipe: Recipe, adapter: StepAdapter, trajectory: Trajectory, unwatched_validation: Sequence[Batch] = ()
    ) -> None:
        super().__init__()
        self.model: nn.Module = adapter.step.model
        self.recipe = recipe
        self.step = adapter.step
        self.adapter = adapter
        self._trajectory = trajectory
        self._unwatched_validation = unwatched_validation
        self._validation_losses: list[Tensor] = []

    def __getstate__(self) -> dict[str, Any]:
        # Callbacks that average weights copy the module. The copy needs the model, but not the graphs or the step.
        return super().__getstate__() | {"recipe": None, "step": None, "adapter": None, "_unwatched_validation": ()}

    def forward(self, batch: Batch) -> Tensor:
        """Return the model's logits, [graphs, classes]."""
        return call_model(self.model, batch)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Return the scalar loss of a batch. Backpropagating it leaves the step's gradient on the parameters."""
        self.adapter.accumulated_batches = self.trainer.accumulate_grad_batches
        return self.adapter.loss(batch, self.current_epoch)

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Return the mean plain loss of a batch. After the last batch, log that of all graphs as `val_loss`."""
        if batch_idx == 0:
            self._validation_losses = []
        losses = self.recipe.plain_loss(self(batch), batch)
        self._validation_losses.append(losses)
        if batch_idx + 1 == self.trainer.num_val_batches[0]:
            self.log("val_loss", torch.cat(self._validation_losses).mean(), batch_size=1)
        return losses.mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Return the step's optimiser."""
        return self.step.optimizer

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: torch.optim.Optimizer) -> None:
        """Clear the gradients of the previous step."""
        self.adapter.zero_grad(optimizer)

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        """Move a batch to the device, and show it to the adapter before any callback can change it."""
        if device.type != "cpu":
            batch = batch.to(device)
        self.adapter.note_batch(batch)
        return batch

    def on_train_batch_end(self, outputs: object, batch: Batch, batch_idx: int) -> None:
        """Log `val_loss` at the end of an epoch, if Lightning's validation loop is spared."""
        if self._unwatched_validation and (self.trainer.is_last_batch or self.trainer.should_stop):
            self.model.eval()
            with torch.no_grad():
                losses = [self.recipe.plain_loss(self(graphs), graphs) for graphs in self._unwatched_validation]
            self.model.train()
            self.log("val_loss", torch.cat(losses).mean())

    def on_train_epoch_end(self) -> None:
        """Record the weights at each milestone."""
        if is_milestone(self.current_epoch):
            self._trajectory.record(self.model)
