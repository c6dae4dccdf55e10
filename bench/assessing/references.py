"""Reference models, from the user's own training loop."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.stats import rankdata

from bench.assessing.asking import Given
from bench.assessing.population import Population
from bench.attacks.margins import true_margin
from bench.attacks.oracle import Oracle
from bench.errors import InputError
from bench.training.seeded import seeded

WANTED = 16
"""About how many reference models are trained."""
_CLEAR = 3
"""In standard errors."""
_IGNORED = "`train` seems to ignore its argument: {}. It must train a new model on what it is given, and nothing else."


class Reference(NamedTuple):
    """A model that was trained on a known part of the population."""

    observer: Given
    member: np.ndarray
    """The mask [graphs] of the graphs that it was trained on."""
    round: int


def subsets(y: np.ndarray, size: int) -> list[tuple[np.ndarray, int]]:
    """Choose the training sets of the reference models.

    Args:
        y: Each graph's class or stratum, [graphs].
        size: The number of graphs in each set.

    Returns:
        Each set as a mask [graphs], with its round. In every round, each graph is in some sets and out of some.
    """
    models_a_round = math.ceil(len(y) / min(size, len(y) - size))
    rounds = max(math.ceil(WANTED / models_a_round), 2)
    return [(mask, round_) for round_ in range(rounds) for mask in _round(y, size, models_a_round, round_)]


def _round(y: np.ndarray, size: int, models: int, seed: int) -> Iterator[np.ndarray]:
    """Yield the masks of evenly spaced stretches of a ring of all graphs, around which each class is spread evenly."""
    random = np.random.default_rng(seed)
    angle = np.empty(len(y))
    for label in np.unique(y):
        count = (y == label).sum()
        angle[y == label] = (random.permutation(count) + random.random()) / count
    place_on_ring = angle.argsort().argsort()
    for model in range(models):
        start = model * len(y) // models
        yield (place_on_ring - start) % len(y) < size


def train_references(
    train: Callable[[np.ndarray], Any],
    observe: Callable[[Any], Given],
    population: Population,
    target: Given,
    say: Callable[[str], None],
) -> list[Reference]:
    """Train the reference models, each on as many graphs as the target has members.

    Args:
        train: Trains a new model on the graphs at some positions.
        observe: Returns a trained model's observer.
        population: The graphs in question.
        target: The model under attack.
        say: Reports progress.

    Returns:
        The models. If they show no trace of their members they are of no use, and none is returned.

    Raises:
        InputError: If `train` does not return a new model that was trained on its argument.
    """
    size = population.member.sum()
    plan = subsets(population.data.y, size)
    say(f"This takes {len(plan)} trainings, each on {size} graphs.")
    references: list[Reference] = []
    for number, (mask, round_) in enumerate(plan, 1):
        say(f"Training {number} of {len(plan)}.")
        # The first two share a seed, so that only their graphs can make them differ.
        with seeded(max(number, 2)), torch.enable_grad():
            trained = train(np.flatnonzero(mask))
        if not callable(trained):
            raise InputError(f"`train` must return the trained model, not {type(trained).__name__}.")
        earlier = [target, *(reference.observer for reference in references)] if number <= 2 else []
        if any(other.has_changed() for other in earlier):
            raise InputError("`train` changed a model that was there before. It must build a new one each time.")
        observer = observe(trained)
        if any(np.array_equal(observer.log_probs, other.log_probs) for other in earlier):
            raise InputError(_IGNORED.format("it returned a model that answers exactly as an earlier one"))
        references.append(Reference(observer, mask, round_))

    ranks = np.stack([_ranks(reference.observer) for reference in references])
    members = np.stack([reference.member for reference in references])
    if _evidence(ranks - ranks.mean(0), members) > _CLEAR:
        return references
    if _evidence(_ranks(target), population.member) > _CLEAR:
        raise InputError(_IGNORED.format("the model favours its members, and those that `train` returns do not"))
    return []


def _ranks(observer: Given) -> np.ndarray:
    """Return the ranks [graphs] of the model's margins, from -0.5 to 0.5 within each class."""
    y = observer.graphs.y
    margins = true_margin(Oracle(observer, np.arange(len(y)), "probabilities", 1, ""))
    ranks = np.zeros(len(y))
    for label in np.unique(y):
        in_class = y == label
        ranks[in_class] = (rankdata(margins[in_class]) - 0.5) / in_class.sum() - 0.5
    return ranks


def _evidence(values: np.ndarray, member: np.ndarray) -> float:
    """Return by how many standard errors the members' values differ from the others'. The values must be centred."""
    return abs(values[member].sum()) / (np.sqrt((values**2).sum() * member.var()) + 1e-12)
