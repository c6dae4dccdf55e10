"""The baseline that gives a model less time to memorise its members."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from bench import Defense, Recipe


@dataclass(frozen=True)
class TrainLess(Defense):
    """A baseline: train for a share of the suite's epochs, at a share of its learning rate.

    It trains for `epochs_share * epochs ** power` epochs, where `epochs` is the number that the suite sets.
    """

    name = "train_less"
    title = "Train less"
    summary = "Trains for fewer epochs, at a lower learning rate."
    source = "Common baseline"
    version = 1
    ranges = "epochs_share=1.0, lr_share=log(0.03, 1), power=linear(0, 1)"
    dp_safe = True
    any_label = True

    #: The share of the suite's epochs.
    epochs_share: Annotated[float, Field(gt=0, le=1)] = 0.1
    #: The share of the suite's learning rate.
    lr_share: Annotated[float, Field(gt=0, le=1)] = 0.3
    #: The suite's epochs are first raised to this power, so that 0 to 1 spans one epoch to all, however many they are.
    power: Annotated[float, Field(ge=0, le=1)] = 1.0

    def configure(self, recipe: Recipe) -> Recipe:
        """Lower the number of epochs, to no fewer than one, and the learning rate."""
        epochs = round(self.epochs_share * recipe.epochs**self.power)
        return replace(recipe, epochs=max(epochs, 1), lr=self.lr_share * recipe.lr)
