"""Cut every training run of a stack of defenses short, to try the stack out or to estimate its cost."""

import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bench.models.queries import Predictor
from bench.training.defense import Defense, Train
from bench.training.recipe import Recipe


class LimitedRun(NamedTuple):
    """One run that passed through an `EpochLimit`."""

    planned_epochs: int
    """The epochs that its recipe asked for."""
    epochs: int
    """The epochs that it was given."""
    seconds: float
    """The processor time that it took."""


@dataclass(frozen=True)
class EpochLimit(Defense):
    """Limits the epochs of every run. It is placed first in a stack, so that all the stack's runs pass through it.

    Attributes:
        epochs: The most epochs that a run is given.
        runs: The runs so far.
    """

    name = "epoch_limit"
    epochs: int
    runs: list[LimitedRun] = field(default_factory=list)

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Train the recipe for at most `epochs`, and note what it cost."""
        epochs = min(recipe.epochs, self.epochs)
        start = time.process_time()
        predict = train(replace(recipe, epochs=epochs))
        self.runs.append(LimitedRun(recipe.epochs, epochs, time.process_time() - start))
        return predict
