"""The file of weights in a model's folder.

A defense may answer with the mean of several modules. So each tensor's name is its module's number, a dot, and its name
within that module, as in `0.head.weight`.
"""

from collections.abc import Sequence

import safetensors.torch
from torch import Tensor, nn

from bench.deploying.card import Card
from bench.deploying.features import valid_graphs
from bench.plugins.models import parse_models
from bench.training.recipe import Recipe
from bench.training.seeded import seeded

# What every built-in model calls the parameters of its last layer.
LAST_WEIGHT = "head.weight"
LAST_BIAS = "head.bias"


def weights_from_modules(modules: Sequence[nn.Module]) -> bytes:
    """Return the content of the file that holds these modules' weights."""
    tensors = {}
    for number, module in enumerate(modules):
        for name, tensor in module.state_dict().items():
            tensors[f"{number}.{name}"] = tensor
    return safetensors.torch.save(tensors)


def modules_from_weights(weights: bytes, card: Card) -> list[nn.Module]:
    """Build the modules that a file of weights holds.

    Args:
        weights: The content of the file.
        card: The card that names their architecture.

    Returns:
        The modules, in eval mode.

    Raises:
        ValueError: If the file holds no weights.
        RuntimeError: If the weights do not fit the architecture.
    """
    states: dict[str, dict[str, Tensor]] = {}
    for key, tensor in sorted(safetensors.torch.load(weights).items()):
        number, name = key.split(".", 1)
        states.setdefault(number, {})[name] = tensor
    if not states:
        raise ValueError("there are no weights")

    [architecture] = parse_models(card.model)
    # An architecture takes the sizes of its inputs from a recipe's graphs, so any molecule with a bond will do.
    recipe = Recipe(graphs=valid_graphs(["CC"], card), classes=len(card.classes))
    modules = []
    for state in states.values():
        with seeded(0):  # leaves the caller's random generators as they were
            module = architecture(recipe)
        module.load_state_dict(state)
        modules.append(module.eval())
    return modules
