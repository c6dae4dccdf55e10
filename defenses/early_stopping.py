import copy
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from pytorch_lightning import Callback, LightningModule, Trainer

from bench import Defense, Recipe


@dataclass(frozen=True)
class EarlyStopping(Defense):
    """Hold out a share of the members, stop when their loss stops falling, and restore the best weights."""

    name = "early_stopping"
    version = 1
    ranges = "holdout=linear(0.05, 0.7), patience=log(1, 100)"
    any_label = True
    #: The share of the members that is held out.
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2
    #: The epochs without a better loss after which training stops.
    patience: PositiveInt = 50

    def configure(self, recipe: Recipe) -> Recipe:
        graphs = [recipe.graphs[i] for i in torch.randperm(len(recipe.graphs))]
        held = min(max(round(self.holdout * len(graphs)), 1), len(graphs) - 1)
        keep = partial(KeepBest, self.patience)
        return replace(recipe, graphs=graphs[held:], validation=graphs[:held], callbacks=(*recipe.callbacks, keep))


class KeepBest(Callback):
    """Lightning's own EarlyStopping keeps the last weights, which are `patience` epochs past the best."""

    def __init__(self, patience: int) -> None:
        self.patience, self.loss, self.epoch = patience, math.inf, 0

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        loss = float(trainer.callback_metrics["val_loss"])
        if not math.isfinite(loss):
            raise FloatingPointError("training diverged: the validation loss is NaN or infinite")
        if loss < self.loss:
            self.loss, self.epoch, self.weights = loss, trainer.current_epoch, copy.deepcopy(module.state_dict())
        trainer.should_stop |= trainer.current_epoch - self.epoch >= self.patience

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        module.load_state_dict(self.weights)
