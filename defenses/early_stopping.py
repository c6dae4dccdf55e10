"""Early stopping on a share of the members that is held out."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from bench import Defense, Recipe


@dataclass(frozen=True)
class EarlyStopping(Defense):
    """Hold out a share of the members, stop when their loss stops falling, and restore the best weights."""

    name = "early_stopping"
    title = "Early stopping"
    summary = "Stops training once the model stops improving on examples that were set aside."
    source = "Prechelt, 1998"
    version = 1
    ranges = "holdout=linear(0.05, 0.7), patience=log(1, 100)"
    any_label = True
    #: The share of the members that is held out.
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2
    #: The epochs without a better loss after which training stops.
    patience: PositiveInt = 50

    def configure(self, recipe: Recipe) -> Recipe:
        """Move some of the members to the validation graphs, and add the callback that watches their loss."""
        keep_best = partial(KeepBest, self.patience)
        return replace(hold_out(recipe, self.holdout), callbacks=(*recipe.callbacks, keep_best))


def hold_out(recipe: Recipe, share: float) -> Recipe:
    """Return the recipe with a random share of its graphs as its validation graphs. Each side gets at least one."""
    graphs = [recipe.graphs[i] for i in torch.randperm(len(recipe.graphs))]
    count = min(max(round(share * len(graphs)), 1), len(graphs) - 1)
    return replace(recipe, graphs=graphs[count:], validation=graphs[:count])


class KeepBest(Callback):
    """Stops training when `val_loss` has not fallen for `patience` epochs, and restores the weights of its lowest.

    Lightning's own `EarlyStopping` keeps the last weights, which are `patience` epochs past the best.
    """

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.best_loss = math.inf
        self.best_epoch = 0
        self.best_weights: dict[str, Tensor] = {}

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        """Keep the weights if they are the best so far, and stop if patience has run out."""
        loss = float(trainer.callback_metrics["val_loss"])
        if not math.isfinite(loss):
            raise FloatingPointError("training diverged: the validation loss is NaN or infinite")
        if loss < self.best_loss:
            self.best_loss = loss
            self.best_epoch = trainer.current_epoch
            self.best_weights = {name: value.clone() for name, value in module.state_dict().items()}
        if trainer.current_epoch - self.best_epoch >= self.patience:
            trainer.should_stop = True

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        """Put the best weights back."""
        module.load_state_dict(self.best_weights)
