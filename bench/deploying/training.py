"""Train one defended model on some rows of a table, and turn it into the content of a model's folder."""

import copy
import hashlib
import math
import secrets
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from bench.deploying.card import Card, Privacy
from bench.deploying.features import without_rare_values
from bench.deploying.model import Model
from bench.deploying.rehearsal import released_modules
from bench.deploying.release import Release
from bench.deploying.scaling import Scaling, coarse_scaling, fold_into_last_layer
from bench.deploying.weights import weights_from_modules
from bench.hashing import derive_seed
from bench.training.fitted import Fitted
from bench.training.fitting import train_defended
from bench.training.recipe import Recipe
from bench.training.seeded import secret_seeds

_MEMBERS_CHECKED_IN_A_REFERENCE = 32


class TrainedModel(NamedTuple):
    """What a model's folder is to hold: the card, and the content of the file of weights."""

    card: Card
    weights: bytes

    def load(self, release: Release) -> Model:
        """Return the model that `bench.load` would give for the folder. `release` names the files of its plug-ins."""
        return Model(self.card, self.weights, release.plugins)


def train(
    release: Release, seed: int | None = None, rows: np.ndarray | None = None, *, is_reference: bool = False
) -> TrainedModel:
    """Train a model. No label or structure of the other rows has any effect on it.

    Args:
        release: What `plan_release` gave.
        seed: A seed that makes the training repeatable. Without one, and always for a private defense, the seed is a
            secret that is never written: whoever guessed it could take the noise out of the weights.
        rows: The members, as positions in the release's dataset. By default they are all its molecules.
        is_reference: Whether the model is only for an attack to learn from. It is trained in the same way, but its
            guarantee is not worked out, and only a few of its answers are checked against its weights.

    Returns:
        The card and the weights.

    Raises:
        InputError: If the weights alone do not give the trained model's answers.
        FloatingPointError: If the training diverges.
    """
    if rows is None:
        rows = np.arange(len(release.dataset))
    members, scaling = _members(release, rows)
    recipe = replace(release.recipe, graphs=members, epochs=release.epochs_for(len(members)))
    fitted, privacy = _fit(release, recipe, seed, needs_guarantee=not is_reference)
    if is_reference:
        few_members = fitted.base.graphs[:_MEMBERS_CHECKED_IN_A_REFERENCE]
        fitted = replace(fitted, base=replace(fitted.base, graphs=few_members))
    modules = released_modules(fitted, release.card, release.plugins)

    card = release.card.model_copy(update={"privacy": privacy})
    if scaling is not None:
        for module in modules:
            fold_into_last_layer(module, scaling)
        card.centre = (0.0,) * len(card.classes)
        card.scale = (1.0,) * len(card.classes)
    weights = weights_from_modules(modules)
    card.weights_sha256 = hashlib.sha256(weights).hexdigest()
    return TrainedModel(card, weights)


def _members(release: Release, rows: np.ndarray) -> tuple[list[Data], Scaling | None]:
    """Return the graphs to train on, and the scaling of their labels if that has to come from their own values."""
    members = [release.recipe.graphs[row] for row in rows.tolist()]
    scaling = None
    if release.scaling_from_table is not None:
        assert release.dataset.tasks is not None
        given = release.dataset.tasks.given[rows]
        scaling = coarse_scaling(given)
        labels = torch.tensor((given - scaling.centre) / scaling.scale, dtype=torch.float32)
        members = [copy.copy(graph).update({"y": y}) for graph, y in zip(members, labels.split(1), strict=True)]
    if not release.behaviour.may_have_epsilon:  # A model with a guarantee hides rare values by its noise.
        members = without_rare_values(members, release.card)
    return members, scaling


def _fit(release: Release, recipe: Recipe, seed: int | None, *, needs_guarantee: bool) -> tuple[Fitted, Privacy | None]:
    """Train the release's defenses on a recipe, and return them with their guarantee, if one holds and is needed."""
    is_private = release.behaviour.is_private
    if seed is not None and not is_private:
        return train_defended(release.stack, replace(recipe, seed=derive_seed(seed, "all rows"))), None
    with secret_seeds():
        fitted = train_defended(release.stack, replace(recipe, seed=secrets.randbits(32)))
        privacy = _privacy(fitted) if release.behaviour.may_have_epsilon and needs_guarantee else None
    return fitted, privacy


def _privacy(fitted: Fitted) -> Privacy | None:
    """Return the guarantee for the card, if one holds. It may train again, so the secret seeds must still be in use."""
    guarantee = fitted.guarantee()
    if guarantee is None:
        return None
    epsilon, delta = guarantee
    unit = "one molecule replaced by another, with all rows that repeat it"
    public = "the number of molecules, the kind and names of the labels, any --range, and the settings"
    if fitted.used_public:
        # A public molecule is used only if it is absent from the table, and no noise hides that. The card always says
        # so, because saying it only when some were left out would reveal that the two files overlap.
        unit += ", if neither is some form of a molecule of --public"
        public += "; also the molecules of --public, and which of those are in the table"
    public += ". Any evidence that was measured on the table, and any decision taken by it, is outside the guarantee"
    return Privacy(epsilon=math.ceil(epsilon * 1000) / 1000, delta=delta, unit=unit, public=public)
