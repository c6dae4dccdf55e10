"""The population, its quarters and its canaries. None of them depends on the defense."""

import numpy as np

from bench.data import limits
from bench.data.dataset import Dataset
from bench.errors import InputError
from bench.hashing import derive_seed

LARGEST_DEFAULT_TRAIN_SIZE = 250
SMALLEST_TRAIN_SIZE = 2


def draw_population(dataset: Dataset, train_size: int | None, seed: int) -> Dataset:
    """4 * train_size graphs, in a random order."""
    fits = len(dataset) // 4
    if fits < SMALLEST_TRAIN_SIZE:
        raise InputError(f"{dataset.name} has {len(dataset)} usable graphs; {4 * SMALLEST_TRAIN_SIZE} is the least.")
    size = train_size or min(fits, LARGEST_DEFAULT_TRAIN_SIZE)
    if size > fits:
        raise InputError(
            f"{dataset.name} has {len(dataset)} usable graphs, and a training size of {size} needs {4 * size}. "
            f"The largest that fits is --train-size {fits}."
        )
    order = np.random.default_rng(derive_seed(seed, "population")).permutation(len(dataset))
    values = np.cumsum(dataset.sizes[order]) * dataset.features
    affordable = np.searchsorted(values, limits.FEATURE_VALUES, side="right") // 4
    advice = f"The largest that fits is --train-size {affordable}." if affordable >= SMALLEST_TRAIN_SIZE else ""
    what = f"{dataset.name} has {dataset.features:,} features a node. Feature values in its population"
    limits.require_at_most(int(values[4 * size - 1]), limits.FEATURE_VALUES, what, advice)
    return dataset.take(order[: 4 * size])


def deal_quarters(y: np.ndarray, seed: int, round_: int) -> np.ndarray:
    """The quarter, 0 to 3, of each graph. Quarters are equal in size, and within one graph of equal in each class."""
    rng = np.random.default_rng(derive_seed(seed, "round", round_))
    by_class = np.lexsort((rng.random(len(y)), y))
    quarter = np.empty(len(y), np.int64)
    # Without the permutation, a class's leftover graphs would go to the same quarters in every round.
    quarter[by_class] = rng.permutation(4)[np.arange(len(y)) % 4]
    return quarter


def trials(quarters: np.ndarray, quarter: int) -> np.ndarray:
    """The positions of a model's members and non-members, in the population's order, which tells them not apart."""
    return np.flatnonzero(quarters // 2 == quarter // 2)


def shadow_of(quarter: int) -> int:
    return quarter ^ 2


def plant_canaries(population: Dataset, count: int, seed: int) -> tuple[Dataset, np.ndarray]:
    """The population with `count` graphs moved to a random wrong class, and their positions."""
    rng = np.random.default_rng(derive_seed(seed, "canaries"))
    positions = np.sort(rng.permutation(len(population))[:count])
    y = population.y.copy()
    y[positions] = (y[positions] + rng.integers(1, population.classes, count)) % population.classes
    return population.relabelled(y), positions
