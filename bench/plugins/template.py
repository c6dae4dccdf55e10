"""The defense that `leakboard new` writes."""

import keyword
from pathlib import Path

from bench.errors import InputError
from bench.plugins.built_in import DEFENSES_FOLDER

_TEMPLATE = '''\
from dataclasses import dataclass, replace

from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Recipe


@dataclass(frozen=True)
class {class_name}(Defense):
    """Penalise large logits. Replace this with your idea."""

    name = "{name}"  # how --defense names it
    title = "{title}"  # how a report names it
    summary = "Penalises large logits."  # one plain line for a report
    source = ""  # its paper, as in "Abadi et al., 2016"
    needs_public = False  # True if it reads `recipe.public`
    ranges = "strength=log(0.01, 10)"  # what `leakboard tune` draws from

    strength: float = 0.1  # each field is a parameter: '{name}(strength=[0.01, 0.1])'

    def configure(self, recipe: Recipe) -> Recipe:
        def loss(logits: Tensor, batch: Batch) -> Tensor:  # one value for each graph
            return recipe.loss(logits, batch) + self.strength * logits.square().mean(1)

        return replace(recipe, loss=loss)

    # `configure` decides what one training run does. Two more methods can be overridden:
    #   fit(self, recipe, train)          which runs happen; train(recipe) is one, and returns a predictor
    #   serve(self, predict, generator)   what a query gets back
'''


def write_template(name: str) -> Path:
    """Write a working defense into a new file in the current folder.

    Args:
        name: The defense's name, with or without ".py".

    Returns:
        The path of the file.

    Raises:
        InputError: If the name cannot be used, or the file exists already or cannot be written.
    """
    name = name.removesuffix(".py")
    if not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(f"{name!r} cannot name a defense: use letters, digits and underscores, as in my_idea.")
    if (DEFENSES_FOLDER / f"{name.lower()}.py").exists():
        raise InputError(f"There is a built-in defense named {name}; choose another name.")

    class_name = name.title().replace("_", "").lstrip("0123456789") + "Defense"
    title = name.replace("_", " ").strip().capitalize()
    path = Path(f"{name}.py")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEMPLATE.format(name=name, title=title, class_name=class_name))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return path
