"""Train one model by one recipe: with Lightning's trainer, or with its fast twin if the recipe has no callbacks."""

import logging
import signal
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint, ModelPruning, ProgressBar
from pytorch_lightning.loggers.logger import DummyLogger
from pytorch_lightning.plugins import Precision
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch import nn

from bench.errors import InputError
from bench.training.batches import TrainingBatches, fit_in_one_go
from bench.training.collate import BatchesInOrder
from bench.training.fast_loop import fastest_arithmetic, train_by_milestones
from bench.training.model_builder import build_model
from bench.training.module import GraphClassifier
from bench.training.recipe import Recipe
from bench.training.step import Step
from bench.training.step_adapters import adapter_for, defined_hooks
from bench.training.trajectory import Trajectory

logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
logging.getLogger("lightning_fabric").setLevel(logging.ERROR)

_VALIDATION_HOOKS = [name for name in vars(pl.Callback) if name.startswith("on_validation")]


@torch.enable_grad()
def fit_model(recipe: Recipe, device: str, trajectory: Trajectory | None = None) -> tuple[nn.Module, Step]:
    """Build the recipe's model and train it. Randomness comes from the global generators, which the caller seeds.

    Args:
        recipe: The run to train.
        device: "cpu" or "cuda".
        trajectory: An empty record that is filled as training goes, if the caller wants one.

    Returns:
        The trained model on the CPU, and the step that trained it. A private step has lost its accountant if the
        callbacks did something that its epsilon does not cover.

    Raises:
        InputError: If a callback cannot work with the recipe's step.
        FloatingPointError: If training ends with weights that are not finite.
    """
    trajectory = trajectory or Trajectory()
    model = build_model(recipe).to(device)
    step = recipe.step(recipe, model)
    model.train()

    if recipe.callbacks:
        _fit_with_lightning(recipe, step, device, trajectory)
    elif step.fits_in_one_go:
        fit_in_one_go(step, recipe.graphs)
    else:
        trajectory.arithmetic = fastest_arithmetic(recipe, model)
        for _ in train_by_milestones(recipe, step, trajectory.arithmetic):
            trajectory.record(model)

    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise FloatingPointError("training diverged: the weights are NaN or infinite")
    return model.cpu(), step


def require_usable_callbacks(recipe: Recipe, step: Step) -> None:
    """Refuse, without training, the callbacks that `fit_model` would refuse.

    Raises:
        InputError: If the recipe's functions do not build callbacks, or a callback cannot work with the step.
    """
    adapter_for(step, _build_callbacks(recipe))


def _build_callbacks(recipe: Recipe) -> list[pl.Callback]:
    callbacks = []
    for build in recipe.callbacks:
        callback = build() if callable(build) else None
        if not isinstance(callback, pl.Callback):
            raise InputError(
                "`Recipe.callbacks` must hold functions that each build a `pytorch_lightning.Callback`, such as "
                f"`lambda: EarlyStopping('val_loss')`, so that every run gets its own. It holds {build!r}."
            )
        callbacks.append(callback)
    return callbacks


def _fit_with_lightning(recipe: Recipe, step: Step, device: str, trajectory: Trajectory) -> None:
    callbacks = _build_callbacks(recipe)
    adapter = adapter_for(step, callbacks)
    training = BatchesInOrder(recipe.graphs, len(recipe.graphs)) if step.fits_in_one_go else TrainingBatches(step)
    validation = None
    unwatched_validation = []
    if recipe.validation and any(defined_hooks(callback, _VALIDATION_HOOKS) for callback in callbacks):
        validation = BatchesInOrder(recipe.validation, recipe.batch_size)
    elif recipe.validation:
        unwatched_validation = step.in_batches(recipe.validation)
    module = GraphClassifier(recipe, adapter, trajectory, unwatched_validation)

    # Checkpoints hold weights that were trained on secret graphs, so they go to a folder that is removed.
    with _usual_signals(), warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric|torch.optim.lr_scheduler")
        trainer = pl.Trainer(
            accelerator=device,
            devices=1,
            max_epochs=1 if step.fits_in_one_go else recipe.epochs,
            callbacks=callbacks,
            logger=DummyLogger(),  # it writes nothing, but callbacks that log refuse to run without a logger
            enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
            enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in callbacks),
            enable_model_summary=False,
            num_sanity_val_steps=0,
            limit_val_batches=None if validation else 0,
            # Under SLURM, Lightning would otherwise expect one process a task, and resume any checkpoint lying about.
            plugins=[LightningEnvironment(), _UpdateByAdapter()],
            default_root_dir=folder,
        )
        trainer.fit(module, training, validation)

    for callback in callbacks:
        if isinstance(callback, ModelPruning):
            callback.make_pruning_permanent(module)  # stored weights must fit a model that has no masks

    unaccounted = "callbacks saw the loss of validation graphs" if recipe.validation else adapter.unaccounted
    if unaccounted and step.accountant is not None:
        warnings.warn(f"This run has no epsilon, because {unaccounted}.", stacklevel=2)
        step.accountant = None


class _UpdateByAdapter(Precision):
    """Computes the gradients before the optimiser is stepped, and not inside its `step`.

    Lightning hands the optimiser a closure that computes the gradients. A `Step` is promised that `optimizer.step()`
    is called after `backward` and without arguments.
    """

    def optimizer_step(  # type: ignore[override]
        self, optimizer: Any, model: Any, closure: Callable[[], Any], **kwargs: Any
    ) -> Any:
        loss = self._wrap_closure(model, optimizer, closure)  # this also calls `on_before_optimizer_step`
        model.adapter.update_weights(optimizer)
        return loss


@contextmanager
def _usual_signals() -> Iterator[None]:
    """Let Ctrl-C and SIGTERM act as they do outside Lightning, which turns them into the exit statuses 1 and 0."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except SystemExit as stop:
        for number, handler in handlers.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        if isinstance(stop, SIGTERMException):
            signal.raise_signal(signal.SIGTERM)
        raise
