from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from bench import Defense, Recipe


@dataclass(frozen=True)
class TrainLess(Defense):
    """A baseline: train for a share of the suite's epochs, at a share of its learning rate."""

    name = "train_less"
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
        epochs = max(round(self.epochs_share * recipe.epochs**self.power), 1)
        return replace(recipe, epochs=epochs, lr=self.lr_share * recipe.lr)
