"""Reference models, from the user's own training loop."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.stats import rankdata

from bench.assessing.observers import ModelObserver
from bench.assessing.population import Population
from bench.attacks.margins import true_margin
from bench.attacks.oracle import Oracle
from bench.errors import InputError
from bench.training.seeded import seeded

DEFAULT_COUNT = 16
"""The default number of reference models, which is then rounded up to whole rounds."""
_LEAST_ROUNDS = 2
"""The attacker needs two rounds, so that it can try its attack on one against the other."""
_CLEAR = 3
"""In standard errors."""
_IGNORED = "`train` seems to ignore its argument: {}. It must train a new model on what it is given, and nothing else."


class Reference(NamedTuple):
    """A model that was trained on a known part of the population."""

    observer: ModelObserver
    member: np.ndarray
    """The mask [graphs] of the graphs that it was trained on."""
    round: int


class Subset(NamedTuple):
    """The mask [graphs] of the graphs that one reference model is to train on, and that model's round."""

    member: np.ndarray
    round: int


def subsets(y: np.ndarray, size: int, count: int | None = None) -> list[Subset]:
    """Choose the training sets of the reference models. In every round, each graph is in some sets and out of some.

    Args:
        y: Each graph's class or stratum, [graphs].
        size: The number of graphs in each set.
        count: The number of sets. By default it is `DEFAULT_COUNT` or a few more.

    Raises:
        InputError: If `count` is too small for two rounds.
    """
    least_a_round = math.ceil(len(y) / min(size, len(y) - size))
    if count is None:
        count = least_a_round * max(math.ceil(DEFAULT_COUNT / least_a_round), _LEAST_ROUNDS)
    if count < _LEAST_ROUNDS * least_a_round:
        raise InputError(
            f"references={count} is too few. With {size} members among {len(y)} graphs it takes "
            f"{_LEAST_ROUNDS * least_a_round} models for each graph to be in two of them and out of two."
        )
    chosen = []
    for round_, models in enumerate(np.array_split(np.arange(count), count // least_a_round)):
        chosen += [Subset(mask, round_) for mask in _round(y, size, len(models), round_)]
    return chosen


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


class ReferenceTrainer:
    """Runs the user's training loop, and checks that it makes a new model each time.

    Args:
        train: Trains a new model on the graphs at some positions.
        observe: Returns a trained model's observer. Its second argument is the observer of a model that was trained in
            the same way, if there is one.
        target: The model under attack.
    """

    def __init__(
        self,
        train: Callable[[np.ndarray], Any],
        observe: Callable[[Any, ModelObserver | None], ModelObserver],
        target: ModelObserver,
    ) -> None:
        self._train = train
        self._observe = observe
        self._target = target
        self._trained: list[ModelObserver] = []

    def train(self, number: int, member: np.ndarray) -> ModelObserver:
        """Train the reference model of this number, from 1, on the graphs of a mask, and return its observer.

        Raises:
            InputError: If the loop does not return a new model that was trained on its argument.
        """
        # The first two share a seed, so that only their graphs can make them differ.
        with seeded(max(number, 2)), torch.enable_grad():
            model = self._train(np.flatnonzero(member))
        if not callable(model):
            raise InputError(f"`train` must return the trained model, not {type(model).__name__}.")

        # A faulty loop shows in its first two models, so the later ones are spared these checks.
        earlier = [self._target, *self._trained] if number <= 2 else []
        if earlier and earlier[-1].has_changed():
            raise InputError("`train` changed a model that was there before. It must build a new one each time.")
        observer = self._observe(model, self._trained[0] if self._trained else None)
        if any(np.array_equal(observer.log_probs, other.log_probs) for other in earlier):
            raise InputError(_IGNORED.format("it returned a model that answers exactly as an earlier one"))
        self._trained.append(observer)
        return observer


def are_of_use(references: Sequence[Reference], population: Population, target: ModelObserver) -> bool:
    """Return whether the reference models show a trace of their members. Otherwise no attack can learn from them.

    Raises:
        InputError: If they show none while the target does, so that the training loop seems to ignore its argument.
    """
    ranks = np.stack([_ranks(reference.observer) for reference in references])
    members = np.stack([reference.member for reference in references])
    if _evidence(ranks - ranks.mean(0), members) > _CLEAR:
        return True
    if _evidence(_ranks(target), population.member) > _CLEAR:
        raise InputError(_IGNORED.format("the model favours its members, and those that `train` returns do not"))
    return False


def _ranks(observer: ModelObserver) -> np.ndarray:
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
