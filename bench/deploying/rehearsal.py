"""Try a stack of defenses for one epoch, to learn what it does and to meet every refusal before the real training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from bench.checks.checklist import check_stack
from bench.deploying.card import Card
from bench.deploying.features import MOLECULES_AT_ONCE, valid_graphs
from bench.deploying.model import DefendedPredictor, Model
from bench.deploying.weights import LAST_BIAS, LAST_WEIGHT, weights_from_modules
from bench.errors import InputError
from bench.models.queries import Predictor, Queries
from bench.plugins.registry import Stack
from bench.training.defense import Train
from bench.training.epoch_limit import EpochLimit
from bench.training.fitted import Fitted
from bench.training.fitting import train_defended
from bench.training.recipe import Recipe
from bench.training.seeded import seeded
from bench.training.step import Step

_MADE_UP_SMILES = [
    f"{ring}{'C' * length}{end}" for ring in ("c1ccsc1", "C1CC1N") for length in range(8) for end in ("F", "C#N")
]
"""These stand in for public molecules and for non-members."""

_LAST_LAYER = frozenset({LAST_WEIGHT, LAST_BIAS})
_COARSE_UNIT = 2.0**-10

State = Mapping[str, Tensor]


class Behaviour(NamedTuple):
    """What a stack of defenses was seen to do."""

    is_private: bool
    """Whether some training run accounts for its privacy."""
    may_have_epsilon: bool
    """Whether it is private, and none of its defenses voids the guarantee."""
    uses_public: bool
    """Whether it reads public molecules."""
    fits_last_layer_alone: bool
    """Whether the last layer of a model that it releases was fitted while the other layers stood still."""


class _Run(NamedTuple):
    """What was seen of one training run."""

    is_private: bool
    fits_in_one_go: bool
    first_weights: State
    last_weights: State


@dataclass(frozen=True)
class _Recorder(EpochLimit):
    """Cuts every training run of a stack short, and records what its step did to the weights."""

    dp_safe = True

    recorded: list[_Run] = field(default_factory=list)

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Train the recipe briefly, with a copy of the weights taken before and after."""
        started = []

        def recorded_step(run_recipe: Recipe, model: nn.Module) -> Step:
            step = recipe.step(run_recipe, model)
            started.append((step, _copy_of_weights(model)))
            return step

        predict: Any = super().fit(replace(recipe, step=recorded_step), train)
        step, first_weights = started[-1]
        last_weights = _copy_of_weights(predict.model)
        is_private = step.accountant is not None and len(step.accountant.history) > 0
        self.recorded.append(_Run(is_private, step.fits_in_one_go, first_weights, last_weights))
        return predict


def rehearse(stack: Stack, recipe: Recipe, card: Card, plugins: Sequence[Path]) -> Behaviour:
    """Train for one epoch, with made-up public molecules, and throw the result away.

    Args:
        stack: The defenses.
        recipe: The real training's recipe.
        card: The card that the model will have.
        plugins: The files of the user's own defenses.

    Returns:
        What the defenses did.

    Raises:
        InputError: If the defenses do not go together, or their model cannot be kept in a folder.
    """
    trial = replace(recipe, public=valid_graphs(_MADE_UP_SMILES, card))
    check_stack(stack, trial)
    recorder = _Recorder(epochs=1)
    fitted = train_defended(stack, trial, epoch_limit=recorder)
    modules = released_modules(fitted, card, plugins)
    is_private = any(run.is_private for run in recorder.recorded)
    return Behaviour(
        is_private=is_private,
        may_have_epsilon=is_private and fitted.keeps_guarantee,
        uses_public=fitted.used_public,
        fits_last_layer_alone=any(_last_layer_was_fitted_alone(module, recorder.recorded) for module in modules),
    )


def released_modules(fitted: Fitted, card: Card, plugins: Sequence[Path]) -> list[nn.Module]:
    """Return the modules that go in the folder, having checked that they answer as the trained model does.

    The check loads them as `bench.load` would, and compares the answers for every member and some other molecules.

    Args:
        fitted: The trained stack.
        card: The card that the model will have.
        plugins: The files of the user's own defenses.

    Raises:
        InputError: If the answers differ, as they do for a defense that keeps its members.
    """
    members = [graph.clone().update({"y": None}) for graph in fitted.base.graphs]
    graphs = members + valid_graphs(_MADE_UP_SMILES, card)
    modules = fitted.released(Queries([graph.clone() for graph in graphs[-MOLECULES_AT_ONCE:]]))
    if modules:
        trained = DefendedPredictor(fitted.stack, fitted.predict, card)
        loaded = Model(card, weights_from_modules(modules), plugins).defended
        if np.allclose(_seeded_answers(trained, graphs), _seeded_answers(loaded, graphs), rtol=1e-5, atol=1e-5):
            return modules
    defenses = " + ".join(defense.spec for defense in card.defenses)
    raise InputError(
        f"{defenses} needs its members to answer, or something else that it kept from training: the weights of "
        f"{card.model} and `serve` alone do not give its answers. A model's folder holds nothing else, so that "
        "it holds no training molecule. Choose another defense."
    )


def _seeded_answers(predictor: DefendedPredictor, graphs: Sequence[Data]) -> np.ndarray:
    """Return the answers [graphs, outputs], with the same random draws whichever predictor is asked."""
    predictor.generator.manual_seed(0)
    answers = []
    with seeded(0):
        for start in range(0, len(graphs), MOLECULES_AT_ONCE):
            answers.append(predictor([graph.clone() for graph in graphs[start : start + MOLECULES_AT_ONCE]]))
    return np.concatenate(answers)


def _last_layer_was_fitted_alone(module: nn.Module, runs: Sequence[_Run]) -> bool:
    """Return whether a step solved for this module in one go, or only its last layer moved during a run or after it."""
    weights = module.state_dict()
    for run in runs:
        changed_after_run = _differing(weights, run.last_weights)
        if changed_after_run - _LAST_LAYER:
            continue  # the module does not come from this run
        changed_in_run = _differing(run.last_weights, run.first_weights)
        only_last_layer_moved = bool(changed_in_run) and changed_in_run <= _LAST_LAYER
        # Solving for the members takes the many digits of an exact fit, which coarsely rounded weights lack.
        is_exact_fit = run.fits_in_one_go and not _are_coarse(run.last_weights)
        # A bias that is merely shifted afterwards, as for a threshold, is no fit to each member.
        if is_exact_fit or only_last_layer_moved or LAST_WEIGHT in changed_after_run:
            return True
    return False


def _are_coarse(weights: State) -> bool:
    """Return whether the weights of all layers are multiples of `_COARSE_UNIT`, as those of `few_features` are."""
    return not any(tensor.remainder(_COARSE_UNIT).any() for tensor in weights.values())


def _differing(weights: State, others: State) -> set[str]:
    """Return the names of the tensors in `weights` that `others` lacks or holds other values for."""
    return {name for name, tensor in weights.items() if name not in others or not torch.equal(tensor, others[name])}


def _copy_of_weights(module: nn.Module) -> State:
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}
