"""Train one defended model on all rows of a table."""

import hashlib
import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from torch import nn

from bench.deploying.card import Card, Privacy
from bench.deploying.rehearsal import released_modules
from bench.deploying.release import Release
from bench.deploying.scaling import fold_into_last_layer
from bench.deploying.weights import weights_from_modules
from bench.hashing import derive_seed
from bench.protocol.pipeline import Subject, evaluate_here
from bench.training.fitted import Fitted
from bench.training.fitting import train_defended
from bench.training.recipe import Recipe
from bench.training.seeded import secret_seeds


def train(release: Release, seed: int | None = None) -> tuple[Card, bytes]:
    """Train the model, and return what its folder is to hold.

    Args:
        release: What `plan_release` gave.
        seed: A seed that makes the training repeatable. Without one, and always for a private defense, the seed is a
            secret that is never written: whoever guessed it could take the noise out of the weights.

    Returns:
        The card, and the content of the file of weights.

    Raises:
        InputError: If the weights alone do not give the trained model's answers.
        FloatingPointError: If the training diverges.
    """
    modules, privacy = evaluate_here(_AllRows(release, seed)).models
    card = release.card.model_copy(update={"privacy": privacy})
    if release.scaling_from_table is not None:
        for module in modules:
            fold_into_last_layer(module, release.scaling_from_table)
        card.centre = (0.0,) * len(card.classes)
        card.scale = (1.0,) * len(card.classes)

    weights = weights_from_modules(modules)
    card.weights_sha256 = hashlib.sha256(weights).hexdigest()
    return card, weights


class _Released(NamedTuple):
    """The modules that go in the model's folder, and their guarantee if one holds."""

    modules: list[nn.Module]
    privacy: Privacy | None


@dataclass(frozen=True)
class _AllRows(Subject[Recipe, _Released, None]):
    """The subject of `leakboard train`: one target, whose members are all rows of the table.

    A run, an assessment and this command all go through the steps of `bench.protocol.pipeline`, so that they take them
    in one order. Here that comes to training one model and checking that its weights alone give its answers. The steps
    that attack and measure have nothing to do.
    """

    release: Release
    seed: int | None

    def split(self) -> list[Recipe]:
        return [self.release.recipe]

    def training_job(self, target: Recipe) -> Callable[[], tuple[Fitted, Privacy | None]]:
        return partial(self._train, target)

    def check(self, targets: Sequence[Recipe], trained: Sequence[tuple[Fitted, Privacy | None]]) -> _Released:
        [(fitted, privacy)] = trained
        return _Released(released_modules(fitted, self.release.card, self.release.plugins), privacy)

    def attack_jobs(self, models: _Released) -> list[Callable[[], None]]:
        """Return no jobs, because an attack can be judged only where some rows are held out."""
        return []

    def measured(self, models: _Released, scores: Sequence[None]) -> None:
        return None

    def _train(self, recipe: Recipe) -> tuple[Fitted, Privacy | None]:
        stack = self.release.stack
        is_private = self.release.behaviour.is_private
        if self.seed is not None and not is_private:
            return train_defended(stack, replace(recipe, seed=derive_seed(self.seed, "all rows"))), None
        with secret_seeds():
            fitted = train_defended(stack, replace(recipe, seed=secrets.randbits(32)))
            privacy = _privacy(fitted) if is_private else None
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
    return Privacy(epsilon=math.ceil(epsilon * 1000) / 1000, delta=delta, unit=unit, public=public)
