"""Weight decay, which keeps the weights small."""

from dataclasses import dataclass, replace

from pydantic import NonNegativeFloat

from bench import Defense, Recipe


@dataclass(frozen=True)
class WeightDecay(Defense):
    """Penalise large weights, by Adam's L2 term."""

    name = "weight_decay"
    title = "Weight decay"
    summary = "Penalises large weights during training."
    source = "Krogh and Hertz, 1991"
    version = 1
    ranges = "strength=log(1e-5, 0.3)"
    dp_safe = True
    any_label = True

    #: The factor of the L2 term.
    strength: NonNegativeFloat = 1e-3

    def configure(self, recipe: Recipe) -> Recipe:
        """Set the optimiser's weight decay."""
        return replace(recipe, weight_decay=self.strength)
