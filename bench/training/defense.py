"""The class that defenses extend, and how several of them combine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch

from bench.errors import InputError
from bench.models.queries import Predictor
from bench.training.recipe import Recipe

Train = Callable[[Recipe], Any]
"""Runs one recipe, with a seed of its own. It gives a predictor, whose `model` is the trained module."""

# Graphs, augmentations and callbacks are left out: a defense builds on those that it is given.
_OBJECTS = ("model", "start", "loss", "reduce", "step", "validation")
NUMBERS = ("dropout", "lr", "weight_decay", "epochs", "batch_size")


@dataclass(frozen=True)
class Defense:
    """Subclass as a frozen dataclass whose fields are the parameters, and override any of the three methods."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """A built-in defense raises this whenever its results change. Your own plug-in is known by its code instead."""
    needs_public: ClassVar[bool] = False
    """True if it reads `Recipe.public`. A run without public graphs is then refused before any training."""
    ranges: ClassVar[str] = ""
    """Where `tune` draws its parameters, as the arguments of a SPEC: "p=linear(0.1, 0.9), rate=log(1e-4, 1)"."""
    dp_safe: ClassVar[bool] = False
    """True if it keeps DP-SGD's guarantee in a stack: it treats each graph alone, or only post-processes answers."""
    any_label: ClassVar[bool] = False
    """True if it also has a meaning for numbers and for yes/no tasks. A subclass must say so again."""

    def configure(self, recipe: Recipe) -> Recipe:
        """What one training run does."""
        return recipe

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Which runs happen. It is replayed to restore a stored predictor, so it must depend on the seed alone."""
        return train(recipe)

    def serve(self, predict: Predictor, generator: torch.Generator) -> Predictor:
        """What a query gets back."""
        return predict


def overrides(defense: Defense, method: str) -> bool:
    return getattr(type(defense), method) is not getattr(Defense, method)


def affects_training(defense: Defense) -> bool:
    return overrides(defense, "configure") or overrides(defense, "fit")


def _differs(before: object, after: object) -> bool:
    return before != after if isinstance(before, int | float) else before is not after


def configure_all(stack: Sequence[Defense], recipe: Recipe) -> tuple[Recipe, dict[str, Defense]]:
    """The recipe after each `configure` in order, and which defense replaced each part."""
    owners: dict[str, Defense] = {}
    for defense in stack:
        changed = defense.configure(recipe)
        if not isinstance(changed, Recipe):
            raise TypeError(f"{defense.name}.configure must return a Recipe, not {type(changed).__name__}")
        for part in _OBJECTS + NUMBERS:
            if _differs(getattr(recipe, part), getattr(changed, part)):
                if part in owners:
                    raise InputError(
                        f"{owners[part].name} and {defense.name} both replace `{part}`, so they cannot stack."
                    )
                owners[part] = defense
        recipe = changed
    return recipe, owners


def _require_predictor(defense: Defense, method: str, predict: Predictor) -> Predictor:
    if not callable(predict):
        raise TypeError(f"{defense.name}.{method} must return a predictor, not {type(predict).__name__}")
    return predict


def _fit_one(defense: Defense, train: Train, recipe: Recipe) -> Predictor:
    if len(recipe.graphs) and recipe.graphs[0].y is None:
        return train(recipe)  # an outer defense's run on unlabelled graphs, which this one was not written for
    return _require_predictor(defense, "fit", defense.fit(recipe, train))


def fit_all(stack: Sequence[Defense], recipe: Recipe, train: Train) -> Predictor:
    """Nest the `fit`s, the first innermost: each defense wraps those before it, as with `serve`."""
    for defense in stack:
        train = partial(_fit_one, defense, train)
    return train(recipe)


def serve_all(stack: Sequence[Defense], predict: Predictor, generator: torch.Generator) -> Predictor:
    for defense in stack:
        predict = _require_predictor(defense, "serve", defense.serve(predict, generator))
    return predict
