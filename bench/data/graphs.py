"""Graphs in compact form: one at a time, or many in a few arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

_INT32 = ("edge_index", "hot", "edge_hot")


class Graph(NamedTuple):
    id: int  # the position in the source, from 0
    y: int
    edge_index: np.ndarray  # [2, edges], sorted
    attributes: np.ndarray  # [nodes, attributes]
    hot: np.ndarray  # the columns that are 1, counted from after the attributes: [nodes, categories]
    edge_attributes: np.ndarray  # [edges, attributes]
    edge_hot: np.ndarray  # [edges, categories]
    smiles: str = ""  # as the table has it
    line: int = 0  # in the table, from 1


def pointers(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each of several runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def _gathered(ptr: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of these runs, and the pointers into those rows."""
    counts = ptr[positions + 1] - ptr[positions]
    new = pointers(counts)
    return np.repeat(ptr[positions] - new[:-1], counts) + np.arange(new[-1]), new


@dataclass(frozen=True, eq=False)
class Graphs:
    """The fields of many `Graph`s, joined end to end, so that copying or pickling them costs nothing for each."""

    ids: np.ndarray
    y: np.ndarray
    node_ptr: np.ndarray  # [graphs + 1]
    edge_ptr: np.ndarray  # [graphs + 1]
    edge_index: np.ndarray  # nodes are numbered within their graph
    attributes: np.ndarray
    hot: np.ndarray
    edge_attributes: np.ndarray
    edge_hot: np.ndarray
    smiles: np.ndarray  # of objects
    lines: np.ndarray

    @staticmethod
    def of(graphs: Sequence[Graph]) -> Graphs:
        ids, y, edge_index, attributes, hot, edge_attributes, edge_hot, smiles, lines = zip(*graphs, strict=True)
        return Graphs(
            np.array(ids),
            np.array(y),
            pointers(list(map(len, hot))),
            pointers(list(map(len, edge_hot))),
            np.concatenate(edge_index, axis=1),
            np.concatenate(attributes),
            np.concatenate(hot),
            np.concatenate(edge_attributes),
            np.concatenate(edge_hot),
            np.array(smiles, object),
            np.array(lines),
        )

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.node_ptr)

    @cached_property
    def owner(self) -> np.ndarray:
        """The position of each node's graph."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def ends(self) -> np.ndarray:
        """`edge_index` with the nodes numbered across all graphs."""
        return self.edge_index + np.repeat(self.node_ptr[:-1], np.diff(self.edge_ptr))

    def __getitem__(self, position: int | np.integer) -> Graph:
        i = range(len(self.ids))[position]
        nodes, edges = slice(*self.node_ptr[i : i + 2].tolist()), slice(*self.edge_ptr[i : i + 2].tolist())
        return Graph(
            int(self.ids[i]),
            int(self.y[i]),
            self.edge_index[:, edges],
            self.attributes[nodes],
            self.hot[nodes],
            self.edge_attributes[edges],
            self.edge_hot[edges],
            self.smiles[i],
            int(self.lines[i]),
        )

    def __iter__(self) -> Iterator[Graph]:
        return map(self.__getitem__, range(len(self)))

    def take(self, positions: Sequence[int] | np.ndarray) -> Graphs:
        chosen = np.arange(len(self))[np.asarray(positions, np.int64)]
        (nodes, node_ptr), (edges, edge_ptr) = _gathered(self.node_ptr, chosen), _gathered(self.edge_ptr, chosen)
        each = {name: getattr(self, name)[chosen] for name in ("ids", "y", "smiles", "lines")}
        return replace(self.with_rows(nodes, edges), node_ptr=node_ptr, edge_ptr=edge_ptr, **each)

    def with_rows(self, nodes: np.ndarray, edges: np.ndarray) -> Graphs:
        """With only these rows of the nodes' and edges' arrays. The caller makes the rest agree."""
        return replace(
            self,
            edge_index=self.edge_index.take(edges, axis=1),
            **{name: getattr(self, name).take(nodes, axis=0) for name in ("attributes", "hot")},
            **{name: getattr(self, name).take(edges, axis=0) for name in ("edge_attributes", "edge_hot")},
        )

    # Every task sends its population to a worker, and most of these numbers fit in a byte.
    def __getstate__(self) -> dict[str, np.ndarray]:
        small = {name: getattr(self, name) for name in _INT32}
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {name: a.astype(np.min_scalar_type(a.max(initial=0))) for name, a in small.items()}

    def __setstate__(self, state: dict[str, np.ndarray]) -> None:
        vars(self).update(state | {name: state[name].astype(np.int32) for name in _INT32})
