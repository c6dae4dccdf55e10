"""Random numbers for changing many graphs at once, of which each graph's depend on its own seed alone.

A graph therefore gets the same copy whichever other graphs are changed along with it.
"""

import numpy as np

from bench.data.splitmix import INCREMENT, compiled_with_splitmix, splitmix64


@compiled_with_splitmix
def _uniform(seeds: np.ndarray, counts: np.ndarray, call: int) -> np.ndarray:
    """Return counts[g] numbers from [0, 1) for each graph g, from a stream that starts anew for each graph and call."""
    numbers = np.empty(counts.sum())
    filled = 0
    for graph in range(len(seeds)):
        state = seeds[graph] + np.uint64(call) * np.uint64(0xD1342543DE82EF95)
        for _ in range(counts[graph]):
            numbers[filled] = np.int64(splitmix64(state) >> np.uint64(32)) / 2**32
            state += INCREMENT
            filled += 1
    return numbers


class GraphRandom:
    """A random generator with a stream for each of many graphs. Every call gives new numbers.

    Each method takes `counts`, [graphs], which says how many values each graph gets. The values come in one array,
    [sum of counts], graph after graph.

    Args:
        seeds: Each graph's seed, [graphs].
        common: The seed of the choices that all graphs share.
        copy: The number of the copy that is being made. Each copy gets other numbers.

    Attributes:
        common: A NumPy generator for the choices that all graphs of a copy share.
    """

    def __init__(self, seeds: np.ndarray, common: int, copy: int) -> None:
        self.common = np.random.default_rng([common, copy])
        self._seeds = seeds.astype(np.uint64)
        self._call = copy << 16

    def uniform(self, counts: np.ndarray) -> np.ndarray:
        """Draw uniform numbers from [0, 1)."""
        self._call += 1
        return _uniform(self._seeds, counts.astype(np.int64), self._call)

    def centred(self, counts: np.ndarray) -> np.ndarray:
        """Draw uniform numbers with a mean of 0 and a variance of 1."""
        return (self.uniform(counts) - 0.5) * np.sqrt(12)

    def below(self, limits: np.ndarray | int, counts: np.ndarray) -> np.ndarray:
        """Draw whole numbers from 0 up to, but not including, a limit. There is one limit, or one for each graph."""
        limit_of_each = np.repeat(np.broadcast_to(limits, len(counts)), counts)
        return (self.uniform(counts) * limit_of_each).astype(np.int64)

    def permutation(self, counts: np.ndarray) -> np.ndarray:
        """Draw a permutation of all rows that shuffles each graph's `counts` rows among themselves."""
        graph_of = np.repeat(np.arange(len(counts)), counts)
        return np.argsort(graph_of + self.uniform(counts))

    def subset(self, wanted: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Draw a mask that picks wanted[g] of the counts[g] rows of each graph g, or all of them if it has fewer."""
        first_rows = np.cumsum(counts) - counts
        place_in_graph = np.arange(counts.sum()) - np.repeat(first_rows, counts)
        picked = np.empty(len(place_in_graph), bool)
        picked[self.permutation(counts)] = place_in_graph < np.repeat(wanted, counts)
        return picked
