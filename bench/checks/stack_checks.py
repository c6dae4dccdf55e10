"""Rehearse a stack of defenses for two steps, to refuse before any training what cannot go together."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch_geometric.data import Batch

from bench.errors import InputError
from bench.models.predictor import ModelPredictor
from bench.plugins.registry import Stack
from bench.training.defense import Defense, configure_all, fit_all
from bench.training.model_builder import build_model
from bench.training.recipe import Recipe
from bench.training.seeded import seeded
from bench.training.step import take_step

_REHEARSAL_GRAPHS = 16


def why_meaningless(stack: Stack, model_name: str, reads_vectors: bool) -> str:
    """Find a defense that declares that it has no meaning for a model.

    Args:
        stack: The defenses.
        model_name: The model's name, for the message.
        reads_vectors: Whether the model takes each molecule as one vector, as `mlp` does.

    Returns:
        A sentence that says which defense and why, or an empty string.
    """
    for choice in stack:
        defense = choice.make()
        if defense.needs_edges and reads_vectors:
            return f"{choice.name} changes only edges, and {model_name} reads a molecule's fingerprint, which has none."
        if defense.needs_vectors and not reads_vectors:
            return f"{choice.name} works on a molecule's fingerprint and descriptors, which {model_name} does not read."
    return ""


def find_conflicts(stack: Stack, base: Recipe) -> str:
    """Find defenses that cannot go together or with the model, or that need what the run lacks.

    Args:
        stack: The defenses.
        base: The undefended recipe.

    Returns:
        A sentence that says what is wrong, or an empty string.
    """
    try:
        return _rehearse(stack, base)
    except InputError as error:
        return str(error)
    except (Exception, SystemExit):
        return ""  # this is a fault in one defense, for which training will fail only this entry


def _rehearse(stack: Stack, base: Recipe) -> str:
    defenses = [choice.make(fresh=True) for choice in stack]
    recipe, owners = configure_all(defenses, base)
    step = recipe.step(recipe, build_model(recipe))
    if recipe.callbacks:
        from bench.training.lightning import require_usable_callbacks  # Lightning is slow to import

        require_usable_callbacks(recipe, step)

    problem = _ignored_by_step(recipe, base, owners)
    if problem:
        return problem

    # Rehearsing `fit` shows whether it needs public graphs. A defense that was given as an object is spared, because
    # it is not made anew for each model and might keep what it is shown here.
    if not base.public and all(choice.plugin for choice in stack):
        fit_all(defenses, recipe, lambda run: ModelPredictor(_after_two_steps(run), kind=run.kind))
    return ""


def _ignored_by_step(recipe: Recipe, base: Recipe, owners: Mapping[str, Defense]) -> str:
    """Find what one defense's step leaves out: a field of the recipe that another has set, or the edge features."""
    step_owner = owners.get("step")
    if step_owner is None:
        return ""
    for field_name, owner in owners.items():
        if owner is not step_owner and not _step_uses(field_name, recipe, base):
            return f"the step of {step_owner.name} ignores `{field_name}`, which {owner.name} sets."
    if base.edge_features and _uses_edge_features(base) and not _uses_edge_features(recipe):
        return f"the step of {step_owner.name} leaves out the edge features. Call the model by bench.call_model."
    return ""


def _step_uses(field_name: str, recipe: Recipe, base: Recipe) -> bool:
    """Return whether the recipe's step makes use of this field of the recipe."""
    if field_name in ("loss", "reduce"):
        return _step_calls(field_name, recipe)
    if field_name == "epochs":
        return not recipe.step(recipe, build_model(recipe)).fits_in_one_go
    if field_name in ("lr", "weight_decay"):
        # The defense's own value is not tried, because a small one can vanish in rounding.
        return _changes_weights(recipe, field_name, getattr(base, field_name), 0.5)
    return True


def _step_calls(field_name: str, recipe: Recipe) -> bool:
    function: Callable[..., Any] = getattr(recipe, field_name)
    was_called = False

    def watched(*arguments: Any) -> Any:
        nonlocal was_called
        was_called = True
        return function(*arguments)

    _after_two_steps(_with(recipe, field_name, watched))
    return was_called


def _uses_edge_features(recipe: Recipe) -> bool:
    zeroed = [graph.clone().update({"edge_attr": graph.edge_attr * 0}) for graph in recipe.graphs]
    return _changes_weights(recipe, "graphs", recipe.graphs, zeroed)


def _changes_weights(recipe: Recipe, field_name: str, one_value: object, other_value: object) -> bool:
    """Return whether two values of one field of the recipe lead to different weights."""
    one = _after_two_steps(_with(recipe, field_name, one_value))
    other = _after_two_steps(_with(recipe, field_name, other_value))
    return not all(map(torch.equal, one.parameters(), other.parameters()))


def _with(recipe: Recipe, field_name: str, value: Any) -> Recipe:
    return replace(recipe, **{field_name: value})


def _after_two_steps(recipe: Recipe) -> nn.Module:
    """Return the recipe's model after two steps on a few graphs, always from the same seed."""
    graphs = list(recipe.graphs[:_REHEARSAL_GRAPHS])
    with seeded(0):
        model = build_model(recipe)
        step = recipe.step(recipe, model)
        if step.fits_in_one_go:
            step.fit(step.in_batches(graphs))
        else:
            for epoch in range(2):
                take_step(step, Batch.from_data_list(graphs), epoch)
    return model
