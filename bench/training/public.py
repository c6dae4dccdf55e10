"""Public graphs: unlabelled graphs from outside the population, which a defense may use."""

from collections.abc import Callable, Sequence
from typing import Any

from torch_geometric.data import Data

from bench.errors import InputError
from bench.training.digests import graphs_digest

NO_PUBLIC_GRAPHS = (
    "The defense needs public graphs, and the run has none. "
    "Set some aside with --public N, or `public = N` in the suite. For molecules, --public FILE takes your own."
)


class LazyGraphs(Sequence[Data]):
    """A sequence of graphs, each of which is built when it is first read. Most defenses read no public graph at all.

    Args:
        build: Returns a new graph for a position.
        count: The number of graphs.
        digest: A hash that stands for their content in the store's keys.

    Attributes:
        built: The graphs that have been read, by their positions.
    """

    def __init__(self, build: Callable[[int], Data], count: int, digest: str) -> None:
        self._build = build
        self._positions = range(count)
        self.digest = digest
        self.built: dict[int, Data] = {}

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in self._positions[index]]
        position = self._positions[index]
        if position not in self.built:
            self.built[position] = self._build(position)
        return self.built[position]


def graphs_in_use(public: Sequence[Data]) -> Sequence[Data]:
    """Return those of the public graphs that a defense can have seen so far, without building any other."""
    return list(public.built.values()) if isinstance(public, LazyGraphs) else public


def public_digest(public: Sequence[Data]) -> str:
    """Return a hash of the public graphs, without building any."""
    return public.digest if isinstance(public, LazyGraphs) else graphs_digest(public)


class PublicGraphs(Sequence[Data]):
    """The value of `Recipe.public`: a sequence of graphs that notes whether a defense has looked at it.

    `if recipe.public` only asks whether there are any. Every other use sets `read`, and raises InputError if there
    are no graphs.

    Args:
        graphs: The run's public graphs, without labels.

    Attributes:
        read: Whether they were used. An entry that used them is flagged on the board.
    """

    def __init__(self, graphs: Sequence[Data] = ()) -> None:
        self._graphs = graphs
        self.read = False

    def __bool__(self) -> bool:
        return len(self._graphs) > 0

    def __len__(self) -> int:
        return len(self._use())

    def __getitem__(self, index: Any) -> Any:
        return self._use()[index]

    def __repr__(self) -> str:
        return f"<{len(self._graphs)} public graphs>"

    def _use(self) -> Sequence[Data]:
        """Note that the graphs were read, and return them."""
        if not self:
            raise InputError(NO_PUBLIC_GRAPHS)
        self.read = True
        return self._graphs
