"""Notice whether a module has been altered since it was built.

The kernels compute what a built-in model computes as it comes. A defense may swap one of its layers, add a hook or
change a setting, and the kernels would then silently compute something else. This check runs before every forward pass,
so it compares a cheap summary of each module.
"""

from operator import itemgetter
from typing import Any

import torch
from torch import nn


class AsBuilt:
    """A summary of one module as it is now: its class, settings, hooks, children and the shapes of its parameters.

    Args:
        module: The module. Its children are only counted, so each needs a summary of its own.
        may_change: The attributes, besides `training`, whose values are free to change.
    """

    def __init__(self, module: nn.Module, may_change: tuple[str, ...] = ()) -> None:
        free = ("training", *may_change)
        attributes = {name: value for name, value in vars(module).items() if name not in free}
        settings = [name for name, value in attributes.items() if _is_setting(value)]
        # torch keeps a module's hooks, children, parameters and buffers in dictionaries.
        dictionaries = [name for name, value in attributes.items() if isinstance(value, dict)]
        self._known_names = {*attributes, *free}
        self._get_settings = itemgetter("_is_full_backward_hook", *settings)
        self._get_dictionaries = itemgetter(*dictionaries)
        self._summary = self._summarise(module)

    def holds_for(self, module: nn.Module) -> bool:
        """Return whether the module still has this summary. The values of its parameters do not count."""
        try:
            return self._summarise(module) == self._summary
        except KeyError:  # An attribute is gone, or this is another kind of module.
            return False

    def _summarise(self, module: nn.Module) -> tuple[Any, ...]:
        attributes = vars(module)
        lengths = list(map(len, self._get_dictionaries(attributes)))
        shapes = [None if p is None else (p.shape, p.dtype, p.is_cpu) for p in module._parameters.values()]
        replaced_methods = [name for name in attributes.keys() - self._known_names if hasattr(type(module), name)]
        return type(module), self._get_settings(attributes), lengths, shapes, replaced_methods


def summaries_of(model: nn.Module) -> list[AsBuilt]:
    """Summarise each module of a built-in model that has just been built. Only its dropout is free to change."""
    return [AsBuilt(module, ("dropout",) if module is model else ()) for module in model.modules()]


def is_unaltered(model: nn.Module, summaries: list[AsBuilt]) -> bool:
    """Return whether a model still has what `summaries_of` gave for it, and its weights are float32 on the CPU."""
    modules = list(model.modules())
    weight = next(model.parameters())
    if not (weight.is_cpu and weight.dtype == torch.float32 and len(modules) == len(summaries)):
        return False
    return all(summary.holds_for(module) for summary, module in zip(summaries, modules, strict=True))


def _is_setting(value: object) -> bool:
    return value is None or isinstance(value, bool | int | float | str)
