"""Put queries to a served model, in calls that are small enough to fit in memory."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from bench.attacks.edits import union_of
from bench.data.dataset import Dataset
from bench.data.graphs import Graphs
from bench.hashing import derive_seed
from bench.models.queries import Predictor, Queries, check_answer
from bench.models.union import Union
from bench.training.seeded import seeded

_FEATURE_VALUES_A_CALL = 2**22
"""The most node feature values that one call holds, unless a single graph has more."""

Ask = Callable[[Queries], np.ndarray]
"""Sends queries to a model, and returns its checked answers, [graphs, copies, classes]."""

Serve = Callable[[str], Predictor]
"""Starts serving a model. Its argument names a purpose, from which a model that answers at random takes its draws."""


def asker(serve: Serve, purpose: str, seed: int, data: Dataset) -> Ask:
    """Return a function that asks a model. The model is served only when the function is first called.

    Args:
        serve: Starts serving the model.
        purpose: With the seed and the number of the call, it fixes the global random generators during each call.
        seed: The model's seed.
        data: The dataset, whose kind of label says what a valid answer is.
    """
    predict = None
    calls_made = 0

    def ask(queries: Queries) -> np.ndarray:
        nonlocal predict, calls_made
        predict = predict or serve(purpose)
        calls_made += 1
        with seeded(derive_seed(seed, purpose, calls_made)):
            return check_answer(predict(queries), queries, data.classes, data.kind)

    return ask


def split_into_calls(feature_values: np.ndarray, copies: int) -> Iterator[tuple[np.ndarray, int, int]]:
    """Split the copies of some graphs into calls of bounded size.

    Args:
        feature_values: The number of node feature values in each graph, [graphs].
        copies: The number of copies of each graph.

    Yields:
        For each call, the positions of its graphs, the number of its first copy, and how many copies it holds.
    """
    start = 0
    while start < len(feature_values):
        running_total = np.cumsum(feature_values[start:]) * copies
        graphs_that_fit = int(np.searchsorted(running_total, _FEATURE_VALUES_A_CALL, side="right"))
        positions = np.arange(start, start + max(graphs_that_fit, 1))
        copies_that_fit = max(_FEATURE_VALUES_A_CALL // int(feature_values[positions].sum()), 1)
        for first in range(0, copies, copies_that_fit):
            yield positions, first, min(copies_that_fit, copies - first)
        start += len(positions)


def in_calls(data: Dataset, graphs: Graphs) -> Iterator[Union]:
    """Give these graphs the features that the model of `data` takes, and yield them in calls of bounded size."""
    calls = [positions for positions, _, _ in split_into_calls(data.values_in_x(graphs), copies=1)]
    for positions in calls:
        yield union_of(data, graphs if len(calls) == 1 else graphs.take(positions))


def ask_in_calls(ask: Ask, calls: Iterable[Union]) -> np.ndarray:
    """Ask once about each graph of these calls. Returns the answers, [graphs, classes]."""
    return np.concatenate([ask(Queries._of_union(union))[:, 0] for union in calls])


def ask_each(ask: Ask, data: Dataset, graphs: Graphs) -> np.ndarray:
    """Ask once about each of these graphs, with the features of `data`. Returns the answers, [graphs, classes]."""
    return ask_in_calls(ask, in_calls(data, graphs))


def differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Tell, for each pair of answers [..., classes], whether they are further apart than rounding makes them."""
    return ~np.isclose(one.clip(-1e4), other.clip(-1e4), rtol=1e-2, atol=1e-2).all(-1)
