"""Dropout, the usual remedy for overfitting."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from bench import Defense, Recipe


@dataclass(frozen=True)
class Dropout(Defense):
    """Zero each hidden unit of each node with probability p during training (Srivastava et al., 2014)."""

    name = "dropout"
    title = "Dropout"
    summary = "Switches off random parts of the network at every training step."
    source = "Srivastava et al., 2014"
    version = 1
    ranges = "p=linear(0.1, 0.99)"
    dp_safe = True
    any_label = True

    #: The chance that a unit is zeroed.
    p: Annotated[float, Field(ge=0, lt=1)] = 0.5

    def configure(self, recipe: Recipe) -> Recipe:
        """Set the model's dropout rate."""
        return replace(recipe, dropout=self.p)
