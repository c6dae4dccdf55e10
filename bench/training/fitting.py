"""Train a stack of defenses on one set of members. Every command trains through `train_defended`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Protocol

import numpy as np
import torch
from torch_geometric.data import Data

from bench.hashing import derive_seed
from bench.memo import Memo, no_memo
from bench.training.defense import Defense, configure_all, fit_all, overrides
from bench.training.epoch_limit import EpochLimit
from bench.training.fitted import Fitted
from bench.training.guarantee import composed
from bench.training.recipe import Recipe
from bench.training.runs import Runs
from bench.training.seeded import seeded


class DefenseChoice(Protocol):
    """A defense as a user chose it, with its parameters. `bench.plugins` provides these."""

    def make(self, *, fresh: bool = False) -> Defense:
        """Return the defense. With `fresh`, its plug-in is loaded anew."""
        ...


def train_defended(
    choices: Sequence[DefenseChoice],
    recipe: Recipe,
    *,
    epoch_limit: EpochLimit | None = None,
    device: str = "cpu",
    memo: Memo = no_memo,
    shared: Memo | None = None,
    outside: Callable[[], Iterable[Data]] = tuple,
) -> Fitted:
    """Train a model under the chosen defenses.

    Their plug-ins are loaded anew, so that nothing which they kept from another model reaches this one.

    Args:
        choices: The defenses, in the order of their stack.
        recipe: The undefended recipe, whose graphs are the members.
        epoch_limit: If given, it limits the epochs of every run.
        device: "cpu" or "cuda".
        memo: The cache of each run's weights. Its keys leave out the code of the model and of the defenses, so use a
            separate cache for each recipe and stack. By default nothing is cached.
        shared: The cache of those runs that hold no code of a defense, such as an ordinary run on half of the members.
            All stacks with the same recipe can use the same one.
        outside: A function that gives the non-members, on which no defense may train.

    Returns:
        The trained stack.

    Raises:
        InputError: If the defenses cannot go together, or need what the recipe lacks.
    """
    stack = [choice.make(fresh=True) for choice in choices]
    if epoch_limit is not None:
        stack.insert(0, epoch_limit)
    return fit_stack(stack, recipe, memo, device, outside, shared)


def fit_stack(
    stack: Sequence[Defense],
    base: Recipe,
    memo: Memo,
    device: str = "cpu",
    outside: Callable[[], Iterable[Data]] = tuple,
    shared: Memo | None = None,
) -> Fitted:
    """Do the work of `train_defended`, for defenses that are already made.

    Args:
        stack: The defenses.
        base: The undefended recipe, whose graphs are the members.
        memo: As for `train_defended`.
        device: "cpu" or "cuda".
        outside: As for `train_defended`.
        shared: As for `train_defended`.

    Returns:
        The trained stack.
    """
    if device == "cuda":
        torch.cuda.init()  # this comes before any seeding, which passes over a GPU that is not yet in use
    runs = Runs(base, memo, shared, device, outside)
    with seeded(derive_seed(base.seed, "defense")), runs.provenance.running_defenses():
        recipe, owners = configure_all(stack, runs.base)
        predict = fit_all(stack, recipe, runs.train)

    keeps_guarantee = _keeps_guarantee(stack, owners)
    accounted_runs = runs.finished if keeps_guarantee else []
    return Fitted(
        stack=stack,
        seed=base.seed,
        predict=predict,
        own_model=runs.own_model,
        guarantee=partial(composed, accounted_runs, partial(_fit_without_members, stack, runs, device)),
        keeps_guarantee=keeps_guarantee,
        provenance=runs.provenance,
        public=runs.public,
        base=replace(runs.base, dropout=recipe.dropout),  # a user's model may number its layers by its dropout
        saved_seconds=runs.saved_seconds,
    )


def _keeps_guarantee(stack: Sequence[Defense], owners: Mapping[str, Defense]) -> bool:
    """Return whether an epsilon can hold: every defense must be `dp_safe`, except the one that adds the noise.

    That one is taken to be the defense that replaced the step in `configure`, as DP-SGD does. If none did, it is the
    only defense that has its own `fit` and is not `dp_safe`, as PATE is.
    """
    private_defense = owners.get("step")
    fitters = [defense for defense in stack if overrides(defense, "fit") and not defense.dp_safe]
    if private_defense is None and len(fitters) == 1:
        private_defense = fitters[0]
    return all(defense.dp_safe or defense is private_defense for defense in stack)


def _fit_without_members(stack: Sequence[Defense], runs: Runs, device: str, memo: Memo) -> None:
    """Fit the stack again, with public graphs under random labels in place of the members."""
    base = runs.base
    labels = np.random.default_rng(0).integers(base.classes, size=(len(base.graphs), 1))
    stand_ins = []
    for graph, label in zip(cycle(runs.public_graphs), labels):
        stand_ins.append(graph.clone().update({"y": torch.tensor(label)}))
    fit_stack(stack, replace(base, graphs=stand_ins), memo, device)
