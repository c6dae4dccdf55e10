"""Which graphs a benchmark uses, and which of them each model trains on. None of this depends on the defense.

The *population* is a random sample of the dataset, four times as large as one model's training set. Each *round* deals
it into four *quarters* and trains a model on each. Quarters 0 and 1 are each other's non-members, and so are 2 and 3.
A model's *shadow* is a model from the other pair. docs/protocol.md has the reasons.
"""

import numpy as np

from bench.data import limits
from bench.data.dataset import Dataset
from bench.data.label_types import CLASSES
from bench.errors import InputError
from bench.hashing import derive_seed

LARGEST_DEFAULT_TRAIN_SIZE = 250
SMALLEST_TRAIN_SIZE = 2


def _shuffled_positions(dataset: Dataset, seed: int) -> np.ndarray:
    """Return the order from whose front the population is taken, and from whose back the public graphs."""
    return np.random.default_rng(derive_seed(seed, "population")).permutation(len(dataset))


def _feature_values(dataset: Dataset) -> np.ndarray:
    """Return how many values each graph has in `x` and `edge_attr` together, [graphs]."""
    return dataset.values_in_x(dataset.graphs) + np.diff(dataset.graphs.edge_ptr) * dataset.edge_features


def _checked_train_size(dataset: Dataset, asked: int | None, public: int) -> int:
    """Return the training size that was asked for, or the default, if it leaves room for `public` other graphs."""
    largest = (len(dataset) - public) // 4
    available = f"{dataset.name} has {len(dataset)} usable graphs"
    beside_public = ""
    if public:
        available += f", of which {public} are to be public"
        beside_public = " beside those"
    if largest < SMALLEST_TRAIN_SIZE:
        raise InputError(f"{available}; {4 * SMALLEST_TRAIN_SIZE} is the least{beside_public}.")
    default = largest if dataset.molecules else min(largest, LARGEST_DEFAULT_TRAIN_SIZE)
    size = asked or default
    if size > largest:
        raise InputError(
            f"{available}, and a training size of {size} needs {4 * size}{beside_public}. "
            f"The largest that fits is --train-size {largest}."
        )
    return size


def draw_population(dataset: Dataset, train_size: int | None, seed: int, public: int = 0) -> Dataset:
    """Draw the graphs that models are trained and attacked on.

    Args:
        dataset: All usable graphs, in the view that the model takes.
        train_size: The number of graphs that one model trains on, or None for the default.
        seed: The run's seed.
        public: How many graphs must be left for `draw_public`. At a given training size, it does not change the draw.

    Returns:
        Four times the training size of graphs, in a random order.

    Raises:
        InputError: If the dataset is too small, or the population's features would take too much memory.
    """
    size = _checked_train_size(dataset, train_size, public)
    order = _shuffled_positions(dataset, seed)

    running_values = np.cumsum(_feature_values(dataset)[order])
    affordable = np.searchsorted(running_values, limits.FEATURE_VALUES, side="right") // 4
    advice = f"The largest that fits is --train-size {affordable}." if affordable >= SMALLEST_TRAIN_SIZE else ""
    what = f"{dataset.name} has {dataset.features:,} features a node. Feature values in its population"
    limits.require_at_most(int(running_values[4 * size - 1]), limits.FEATURE_VALUES, what, advice)

    return dataset.take(order[: 4 * size])


def draw_public(dataset: Dataset, train_size: int | None, seed: int, count: int) -> Dataset:
    """Draw graphs from outside the population, which a defense may treat as public.

    Args:
        dataset: All usable graphs, in the view that the model takes.
        train_size: As for `draw_population`. It is only checked: the public graphs are the same at every size.
        seed: The run's seed.
        count: How many to draw. A smaller draw is the start of a larger one.

    Raises:
        InputError: If they do not fit beside the population, or their features would take too much memory.
    """
    _checked_train_size(dataset, train_size, count)
    public = dataset.take(_shuffled_positions(dataset, seed)[::-1][:count])
    what = f"Feature values in the {count} public graphs of {dataset.name}"
    limits.require_at_most(int(_feature_values(public).sum()), limits.FEATURE_VALUES, what)
    return public


def judged_sample(y: np.ndarray, count: int | None, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Choose the graphs that the attacks score, where scoring all of them would cost too much.

    Classes get equal shares, and what a small class cannot fill goes to the others. Every class gets at least one.

    Args:
        y: Each graph's class or stratum, [graphs].
        count: How many to choose, or None for all.
        seed: The run's seed.

    Returns:
        The positions of the chosen graphs, in rising order, and how many graphs of its class each one stands for.
    """
    if not count or count >= len(y):
        return np.arange(len(y)), np.ones(len(y))

    _, class_of, class_sizes = np.unique(y, return_inverse=True, return_counts=True)
    shares = np.zeros(len(class_sizes), np.int64)
    unassigned = count
    for done, label in enumerate(np.argsort(class_sizes, kind="stable")):
        equal_share = max(unassigned // (len(class_sizes) - done), 1)
        shares[label] = min(class_sizes[label], equal_share)
        unassigned -= shares[label]

    order = np.random.default_rng(derive_seed(seed, "judged")).permutation(len(y))
    chosen = [order[class_of[order] == label][:share] for label, share in enumerate(shares)]
    positions = np.sort(np.concatenate(chosen))
    return positions, (class_sizes / shares)[class_of[positions]]


def deal_quarters(y: np.ndarray, seed: int, round_: int) -> np.ndarray:
    """Deal the population into quarters that are equal in size, and within one graph of equal in each class.

    Args:
        y: Each graph's class or stratum, [graphs].
        seed: The run's seed.
        round_: The round's number. Each round deals anew.

    Returns:
        Each graph's quarter, from 0 to 3, [graphs].
    """
    rng = np.random.default_rng(derive_seed(seed, "round", round_))
    by_class = np.lexsort((rng.random(len(y)), y))
    quarters = np.empty(len(y), np.int64)
    # Without the permutation, a class's leftover graphs would go to the same quarters in every round.
    quarters[by_class] = rng.permutation(4)[np.arange(len(y)) % 4]
    return quarters


def members_and_non_members(quarters: np.ndarray, quarter: int) -> np.ndarray:
    """Return the positions of one model's members and non-members.

    They come in the population's order, so their order says nothing about which are members.

    Args:
        quarters: What `deal_quarters` returned for the model's round.
        quarter: The quarter that the model trained on.
    """
    return np.flatnonzero(quarters // 2 == quarter // 2)


def shadow_of(quarter: int) -> int:
    """Return the quarter of a model's shadow. 0 and 2 are each other's, and so are 1 and 3."""
    return quarter ^ 2


def plant_canaries(population: Dataset, count: int, seed: int) -> tuple[Dataset, np.ndarray]:
    """Turn some graphs into *canaries* by giving each a random wrong class, which a model can only memorise.

    Args:
        population: The graphs to choose from.
        count: The number of canaries.
        seed: The run's seed.

    Returns:
        The population with the changed classes, and the canaries' positions in rising order.

    Raises:
        InputError: If the labels are not classes.
    """
    if population.label_type is not CLASSES:
        raise InputError(
            f"A canary has a wrong class, and the labels of {population.name} are {population.label_type.description}."
        )
    rng = np.random.default_rng(derive_seed(seed, "canaries"))
    positions = np.sort(rng.permutation(len(population))[:count])
    y = population.y.copy()
    y[positions] = (y[positions] + rng.integers(1, population.classes, count)) % population.classes
    return population.relabelled(y), positions
