"""The one list of checks. A run, `check` and `assess` each make the checks for which they have the inputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from bench.attacks.observer import Observer
from bench.checks import answer_checks, defense_checks, model_checks, stack_checks
from bench.checks.model_checks import CHECKED_GRAPHS
from bench.data.dataset import Dataset
from bench.errors import InputError
from bench.models.calling import Model, evaluating
from bench.plugins.registry import Stack, label_of
from bench.training.model_builder import build_model, with_safe_model
from bench.training.recipe import Architecture, Recipe
from bench.training.seeded import seeded


class Check(NamedTuple):
    """One fact that should hold of a model, a defense or a run."""

    fact: str
    """The fact, as `leakboard check` prints it."""
    find: Callable[..., str]
    """A function that returns what is wrong, or an empty string. Its parameters are named after `INPUTS`."""
    flag: str = ""
    """The name under which a failure is reported. Without one, a failure is a fault, and no later check is made.

    The flags of served answers appear on a board. Those of a model become notes that are shown before training.
    """


INPUTS = {
    "model": "A module or a function that gives logits.",
    "batch": "A few graphs to call it on.",
    "classes": "The number of its classes or tasks.",
    "recipe": "The recipe that builds and would train the model.",
    "stack": "The defenses.",
    "base": "The undefended recipe that they are given.",
    "setup": "A `CheckSetup`, from which a stack can be trained.",
    "short_run": "A `ShortRun` of a stack.",
    "served": "The `ServedAnswers` of a trained stack.",
    "answers": "Each target's log-probabilities.",
    "members": "A mask of each target's members.",
    "data": "The graphs of those answers.",
}
"""What a check can ask for, by naming a parameter after it."""

CHECKS = (
    Check("returns logits", model_checks.find_invalid_logits),
    Check("can learn", model_checks.find_obstacle_to_learning),
    Check("keeps no state outside its weights", model_checks.find_hidden_state),
    Check("answers the same twice", model_checks.find_random_answers, "random_in_eval"),
    Check("keeps the graphs of a batch apart", model_checks.find_batch_mixing, "mixes_graphs"),
    Check("goes together", stack_checks.find_conflicts),
    Check("trains", defense_checks.find_training_error),
    Check("serves valid outputs", defense_checks.find_serving_error),
    Check("leaves its input unchanged", defense_checks.find_changed_input),
    Check("is reproducible from its seed", defense_checks.find_nondeterminism),
    Check("learns from its members' labels alone", defense_checks.find_outside_labels),
    Check("ignores the order of nodes", answer_checks.find_order_dependence, "order_sensitive"),
    Check("treats a member like its near copies", answer_checks.find_recognised_members, "recognises_members"),
    Check("answers for the features that it is asked about", answer_checks.find_ignored_copies, "ignores_copies"),
    Check("depends on its own members alone", answer_checks.find_dependence_on_other_targets),
)


def findings(**inputs: Any) -> Iterator[tuple[Check, str]]:
    """Make each check whose function's parameters are all among the inputs, up to the first fault.

    Args:
        **inputs: Any of the `INPUTS`, by name.

    Yields:
        The check, and what it found wrong or an empty string.
    """
    for check in CHECKS:
        needed = signature(check.find).parameters.keys()
        if not needed <= inputs.keys():
            continue
        with seeded(0):
            problem = check.find(**{name: inputs[name] for name in needed})
        yield check, problem
        if problem and not check.flag:
            return


def check_trained_model(model: Model, graphs: Sequence[Data], classes: int, name: str = "") -> dict[str, str]:
    """Try a trained model, as it is, on a few graphs.

    Args:
        model: A module or a function that gives logits.
        graphs: Graphs that it can answer about.
        classes: The number of its classes or tasks.
        name: Its name in messages.

    Returns:
        For each flag that applies, a sentence that says why.

    Raises:
        InputError: If the model has a fault.
    """
    batch = Batch.from_data_list(graphs[:CHECKED_GRAPHS])
    with torch.no_grad(), evaluating(model):
        return _flags(f"The model {name}".strip(), model=model, batch=batch, classes=classes)


def check_untrained_model(recipe: Recipe, name: str = "") -> list[str]:
    """Try a user's model before it is trained.

    Args:
        recipe: The recipe that builds and would train the model.
        name: The model's name in messages.

    Returns:
        Notes on what is odd about the model, but does not stop a run.

    Raises:
        InputError: If the model cannot be built, trained or measured.
    """
    if isinstance(recipe.model, Architecture):
        return []
    recipe = with_safe_model(recipe)
    subject = f"The model {name}".strip()
    try:
        with seeded(0):
            model = build_model(recipe).eval()
        batch = Batch.from_data_list(recipe.graphs[:CHECKED_GRAPHS])
        return list(_flags(subject, model=model, batch=batch, classes=recipe.classes, recipe=recipe).values())
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{subject} must build from a Recipe and train: {type(error).__name__}: {error}") from None


def check_stack(stack: Stack, recipe: Recipe) -> None:
    """Rehearse a stack of defenses on the undefended recipe, before it is trained.

    Raises:
        InputError: If the defenses cannot go together or with the model, or need what the run lacks.
    """
    _flags(f"{label_of(stack)}:", stack=stack, base=with_safe_model(recipe))


def check_served_answers(observer: Observer, member: np.ndarray) -> dict[str, str]:
    """Check how a served model answers about renumbered and slightly changed graphs.

    Args:
        observer: The observer of the served model.
        member: A mask that says which of the observer's graphs are members.

    Returns:
        For each flag that applies, a sentence that says why.
    """
    return _flags("", served=answer_checks.ServedAnswers(observer, member))


def check_targets_are_independent(answers: Mapping[str, np.ndarray], members: np.ndarray, data: Dataset) -> str:
    """Check that each target of an entry depends on its own members alone.

    Args:
        answers: For each target's name, its log-probabilities, [graphs, classes].
        members: A mask of each target's members, [targets, graphs].
        data: The graphs.

    Returns:
        A sentence that says what voids the entry, or an empty string.
    """
    return "".join(problem for _, problem in findings(answers=answers, members=members, data=data))


def _flags(subject: str, **inputs: Any) -> dict[str, str]:
    """Return a sentence about the subject for each flag that applies, and raise InputError for a fault."""
    flags = {}
    for check, problem in findings(**inputs):
        if not problem:
            continue
        sentence = f"{subject} {problem}".strip()
        if not check.flag:
            raise InputError(sentence)
        flags[check.flag] = sentence
    return flags
