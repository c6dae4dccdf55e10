"""Build a recipe's model so that it starts afresh and is ready to train, whatever habits a user's model has."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch_geometric.data import Batch

from bench.models.calling import cache_overrides, call_model, evaluating, reads_edges
from bench.training.recipe import Architecture, Recipe
from bench.training.seeded import seeded


def build_model(recipe: Recipe) -> nn.Module:
    """Return the recipe's model in training mode and at its `start`, with lazy layers sized and layers' caches off.

    Raises:
        TypeError: If `recipe.model` does not return a module.
        ValueError: If `recipe.start` has weights that the model lacks.
    """
    model = _prepare(recipe.model(recipe), recipe)
    if isinstance(recipe.start, Mapping):
        unknown = model.load_state_dict(recipe.start, strict=False).unexpected_keys
        if unknown:
            raise ValueError(f"`start` has weights that the model lacks: {', '.join(unknown)}")
    return model


def with_safe_model(base: Recipe) -> Recipe:
    """Return the recipe that defenses start from, in which a user's function gives a new, prepared model each time."""
    if isinstance(base.model, Architecture | _UsersModel):
        return base
    return replace(base, model=_UsersModel(base.model))


def model_reads_edges(recipe: Recipe) -> bool:
    """Return whether the recipe's model should be given edge features. Its graphs must have any that the data has."""
    if isinstance(recipe.model, Architecture):
        return recipe.model.reads_edges
    try:
        with seeded(0):
            return reads_edges(recipe.model(recipe))
    except Exception:
        return False  # the checks of the model will say what is wrong


@dataclass(frozen=True, eq=False)
class _UsersModel:
    """Wraps a user's function from a recipe to a module."""

    make: Callable[[Recipe], nn.Module]

    def __call__(self, recipe: Recipe) -> nn.Module:
        # The function may hand out one module, or one pretrained part, again and again. Training must not change
        # that one, so two models are built to see whether they share memory.
        with seeded(0):
            other = self.make(recipe)
        model = self.make(recipe)
        if isinstance(model, nn.Module) and _memory_addresses(model) & _memory_addresses(other):
            model = copy.deepcopy(model)
        return _prepare(model, recipe)


def _prepare(model: nn.Module, recipe: Recipe) -> nn.Module:
    """Turn off the layers' caches, keep frozen parts frozen, size lazy layers, and put the model in training mode."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"a model must be a torch.nn.Module, not {type(model).__name__}")
    for module in model.modules():
        vars(module).update(cache_overrides(module))
    for module in _frozen_parts(model):
        # The module's own `train` is replaced, so that it also stays frozen when a defense's step calls `train`.
        vars(module)["train"] = partial(_train_children_only, module)
    if any(is_lazy(tensor) for tensor in _tensors(model)):
        with torch.no_grad(), evaluating(model):
            call_model(model, Batch.from_data_list(list(recipe.graphs[:2])))
    model.train()
    return model


def _frozen_parts(model: nn.Module) -> list[nn.Module]:
    """Return the parts that were put in eval mode. If the whole model was, only those with fixed weights count."""
    if model.training:
        return [part for part in model.modules() if not part.training]
    frozen: list[nn.Module] = []
    for part in model.modules():
        parameters = list(part.parameters())
        if parameters and not any(parameter.requires_grad for parameter in parameters):
            frozen += part.modules()
    return frozen


def _train_children_only(module: nn.Module, mode: bool = True) -> nn.Module:
    type(module).train(module, mode)
    module.training = False
    return module


def _tensors(model: nn.Module) -> Iterator[Tensor]:
    return chain(model.parameters(), model.buffers())


def _memory_addresses(model: nn.Module) -> set[int]:
    addresses = set()
    for tensor in _tensors(model):
        has_no_storage = is_lazy(tensor) or tensor.is_sparse
        addresses.add(id(tensor) if has_no_storage else tensor.untyped_storage().data_ptr())
    return addresses - {0}  # all empty tensors have the address 0
