"""The Lightning module and its trainer."""

import logging
import signal
import tempfile
import warnings
from collections.abc import Iterator, Sequence

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import nn
from torch_geometric.data import Batch

from bench.models.calling import call_model
from bench.models.edges import working_on
from bench.training.building import build_model
from bench.training.collate import Collator, augmented
from bench.training.recipe import Recipe, Step, cross_entropy

logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
logging.getLogger("lightning_fabric").setLevel(logging.ERROR)


class _Epochs:
    """Each pass gives one epoch's batches of positions, wrapped so that Lightning neither skips nor walks them."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._first = [step.batches()]
        self._length = len(self._first[0])

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[torch.Tensor]:
        batches = self._first.pop() if self._first else self._step.batches()
        if len(batches) != self._length:
            raise ValueError(f"every epoch must have {self._length} batches like the first, not {len(batches)}")
        for positions in batches:
            yield torch.as_tensor(positions, dtype=torch.int64)


class GraphClassifier(pl.LightningModule):
    """Trains `model` by a recipe. Optimisation is manual, because Lightning's own clears per-graph gradients."""

    def __init__(self, recipe: Recipe, model: nn.Module, step: Step) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.recipe, self.model, self.step = recipe, model, step
        self._collate = Collator(recipe.graphs)
        self._validation: Sequence[Batch] = ()
        if recipe.validation:
            collate = Collator(recipe.validation)
            self._validation = [
                collate(b.tolist()) for b in torch.arange(len(recipe.validation)).split(recipe.batch_size)
            ]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.step.optimizer

    def transfer_batch_to_device(self, batch: torch.Tensor, device: torch.device, dataloader_idx: int) -> torch.Tensor:
        return batch  # positions, which are needed on the CPU

    def _batch(self, positions: torch.Tensor) -> Batch | None:
        if not len(positions):
            return None
        batch = self._collate(positions.tolist())
        if self.device.type != "cpu":
            batch = batch.to(self.device)
        return augmented(batch, self.recipe.augmentations)

    def training_step(self, positions: torch.Tensor) -> None:
        self.step.optimizer.zero_grad()
        with working_on(batch := self._batch(positions)):
            self.step.backward(batch, self.current_epoch)
            self.optimizers().step()  # type: ignore[union-attr]

    @torch.no_grad()
    def on_train_batch_end(self, outputs: object, batch: object, batch_idx: int) -> None:
        # Here and not in Lightning's validation loop, whose set-up each epoch costs more than a small epoch does.
        if self._validation and self.trainer.is_last_batch:
            self.model.eval()
            batches = [batch.to(self.device) for batch in self._validation]
            losses = [cross_entropy(call_model(self.model, b), b) for b in batches]
            self.log("val_loss", torch.cat(losses).mean())
            self.model.train()


def fit_model(recipe: Recipe, device: str) -> tuple[nn.Module, Step]:
    """Build the recipe's model and train it. Randomness comes from the global generators, which the caller seeds."""
    model = build_model(recipe).to(device)
    step = recipe.step(recipe, model)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as empty:
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        trainer = pl.Trainer(
            accelerator=device,
            devices=1,
            max_epochs=recipe.epochs,
            callbacks=[make() for make in recipe.callbacks],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            # Under SLURM, Lightning would otherwise expect one process a task, and resume any checkpoint lying about.
            plugins=[LightningEnvironment()],
            default_root_dir=empty,
        )
        try:
            trainer.fit(GraphClassifier(recipe, model.train(), step), _Epochs(step))
        except SystemExit as stop:
            # Lightning turns Ctrl-C into exit status 1 and SIGTERM into 0, and may leave its handlers in place.
            for number, handler in handlers.items():
                if signal.getsignal(number) is not handler:
                    signal.signal(number, handler)
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise stop.__context__ from None
            if trainer.received_sigterm:
                signal.raise_signal(signal.SIGTERM)
            raise
    if not all(value.isfinite().all() for value in model.parameters()):
        raise FloatingPointError("training diverged: the weights are NaN or infinite")
    return model, step
