"""Build a recipe's model so that it starts afresh, and answers for the graphs in front of it; and its step."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import nn
from torch.nn.parameter import is_lazy
from torch_geometric.data import Batch
from torch_geometric.nn import MessagePassing

from bench.models.calling import accept_usual_call, call_model
from bench.training.recipe import Architecture, Recipe, Step
from bench.training.seeded import seeded


def _memory(model: nn.Module) -> set[int]:
    tensors = chain(model.parameters(), model.buffers())
    return {id(t) if is_lazy(t) or t.is_sparse else t.untyped_storage().data_ptr() for t in tensors} - {0}


def _ready(model: nn.Module, recipe: Recipe) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise TypeError(f"a model must be a torch.nn.Module, not {type(model).__name__}")
    for module in model.modules():
        # A layer with `cached=True` would use the first edges that it sees for every later batch.
        if isinstance(module, MessagePassing) and getattr(module, "cached", False):
            module.cached = False
            vars(module).update({name: None for name in vars(module) if name.startswith("_cached")})
    if any(is_lazy(tensor) for tensor in chain(model.parameters(), model.buffers())):
        modes = {module: module.training for module in model.modules()}
        with torch.no_grad():
            call_model(model.eval(), Batch.from_data_list(list(recipe.graphs[:2])))
        for module, training in modes.items():
            module.training = training
    return model


@dataclass(frozen=True, eq=False)
class _UsersModel:
    """A user's function from a recipe to a module, as defenses see it."""

    make: Callable[[Recipe], nn.Module]

    def __call__(self, recipe: Recipe) -> nn.Module:
        with seeded(0):
            other = self.make(recipe)
        model = self.make(recipe)
        # It may hand out one module, or one pretrained part, again and again. Training must not reach that.
        if isinstance(model, nn.Module) and _memory(model) & _memory(other):
            model = copy.deepcopy(model)
        accept_usual_call(_ready(model, recipe))
        return model


def with_safe_model(base: Recipe) -> Recipe:
    """The recipe that defenses start from. A user's model is then new each time, and takes the call that they make."""
    return base if isinstance(base.model, Architecture | _UsersModel) else replace(base, model=_UsersModel(base.model))


def build_model(recipe: Recipe) -> nn.Module:
    """The recipe's model, with its lazy layers sized and its layers' caches off."""
    return _ready(recipe.model(recipe), recipe)


def build_step(recipe: Recipe, model: nn.Module) -> Step:
    with warnings.catch_warnings():
        # Opacus says this of the very small noises that it tries and passes over on its way to an epsilon.
        warnings.filterwarnings("ignore", "Optimal order is the")
        return recipe.step(recipe, model)
