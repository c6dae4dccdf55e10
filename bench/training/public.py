"""Public graphs: unlabelled graphs from outside the population, which a defense may use."""

from collections.abc import Sequence
from typing import Any

from torch_geometric.data import Data

from bench.errors import InputError

NO_PUBLIC_GRAPHS = (
    "The defense needs public graphs, and the run has none. "
    "Set some aside with --public N, or `public = N` in the suite."
)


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
