"""Unlabelled graphs from outside the population, and whether a defense looked at them."""

from collections.abc import Sequence
from typing import Any

from torch_geometric.data import Data

from bench.errors import InputError


class PublicGraphs(Sequence[Data]):
    """`Recipe.public`. Any use but `if recipe.public` sets `read`, and is an error when there are no graphs."""

    def __init__(self, graphs: Sequence[Data] = ()) -> None:
        self._graphs = graphs
        self.read = False

    def _used(self) -> Sequence[Data]:
        if not self:
            raise InputError(
                "The defense needs public graphs, and the run has none. "
                "Set some aside with --public N, or `public = N` in the suite."
            )
        self.read = True
        return self._graphs

    def __bool__(self) -> bool:
        return len(self._graphs) > 0

    def __len__(self) -> int:
        return len(self._used())

    def __getitem__(self, index: Any) -> Any:
        return self._used()[index]

    def __repr__(self) -> str:
        return f"<{len(self._graphs)} public graphs>"
