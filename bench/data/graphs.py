"""The compact form in which graphs are kept: a few NumPy arrays for any number of them.

A node's or an edge's features are kept in two parts. Its *attributes* are numbers. Its *categories*, such as an atom's
element, are not stored as one-hot columns: `hot` has only the number of the column that is 1, for each category. An
`Encoding` (see `features.py`) turns both parts into the matrix that a model reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

_INT32_FIELDS = ("edge_index", "hot", "edge_hot")


def pointers(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return where each of several runs of rows starts when they are laid end to end, and where the last one ends.

    Args:
        counts: The length of each run. For example, [2, 3] gives [0, 2, 5].
    """
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def rows_of_runs(ptr: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Select some runs of rows, such as the nodes of some graphs.

    Args:
        ptr: The `pointers` of all runs, [runs + 1].
        positions: The runs to select. One may be selected several times.

    Returns:
        The numbers of the selected rows, run after run, and the `pointers` of the runs among those rows.
    """
    counts = ptr[positions + 1] - ptr[positions]
    new_ptr = pointers(counts)
    rows = np.repeat(ptr[positions] - new_ptr[:-1], counts) + np.arange(new_ptr[-1])
    return rows, new_ptr


@dataclass(frozen=True, eq=False)
class SparseRows:
    """The entries of a matrix that are not 0, row after row, in four bytes each.

    Attributes:
        ptr: Row r has the entries from ptr[r] up to ptr[r + 1], [rows + 1].
        columns: Each entry's column as uint16, [entries].
        values: Each entry's value as float16, [entries].
    """

    ptr: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> SparseRows:
        """Keep the entries of a matrix [rows, columns], rounded to float16."""
        is_entry = matrix != 0
        places = np.flatnonzero(is_entry)
        columns = (places % matrix.shape[1]).astype(np.uint16)
        return cls(pointers(is_entry.sum(axis=1)), columns, matrix.ravel()[places].astype(np.float16))

    @classmethod
    def joined(cls, parts: Sequence[SparseRows]) -> SparseRows:
        """Put the rows of one or more matrices below each other."""
        return cls(
            pointers(np.concatenate([np.diff(part.ptr) for part in parts])),
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.values for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.ptr) - 1

    def take(self, rows: np.ndarray) -> SparseRows:
        """Return these rows, in this order."""
        entries, ptr = rows_of_runs(self.ptr, rows)
        return SparseRows(ptr, self.columns[entries], self.values[entries])

    def dense(self, width: int, start: int, stop: int) -> np.ndarray:
        """Return the rows from `start` up to `stop` as a new float32 matrix, [rows, width]."""
        ptr = self.ptr[start : stop + 1]
        entries = slice(ptr[0], ptr[-1])
        rows = np.arange(stop - start).repeat(ptr[1:] - ptr[:-1])
        matrix = np.zeros((stop - start, width), np.float32)
        matrix[rows, self.columns[entries]] = self.values[entries]
        return matrix


@dataclass(frozen=True, eq=False)
class Graphs:
    """Many graphs, with their nodes and their edges laid end to end. Copying or pickling them is therefore cheap.

    Attributes:
        ids: Each graph's position in its source, counted from 0, [graphs].
        y: Each graph's class, [graphs]. If the labels are not classes, it is the graph's stratum.
        node_ptr: Graph g has the nodes from node_ptr[g] up to node_ptr[g + 1], [graphs + 1].
        edge_ptr: The same for its edges, [graphs + 1].
        edge_index: The source and the target of each edge, sorted, [2, edges]. Nodes are numbered within their graph.
        attributes: The nodes' numbers, [nodes, attributes].
        hot: The one-hot columns that are 1, counted from after the attributes, [nodes, categories].
        edge_attributes: The edges' numbers, [edges, attributes].
        edge_hot: The same as `hot` for the edges, [edges, categories].
        smiles: Each molecule's SMILES as its table has it, [graphs], as Python strings.
        lines: Each molecule's line in its table, counted from 1, [graphs].
        vectors: Each molecule's fingerprint and descriptors, once `keep_vectors` has been given them. `take` and
            pickling keep them. `dataclasses.replace` does not, so an edited molecule never has its original's.
    """

    ids: np.ndarray
    y: np.ndarray
    node_ptr: np.ndarray
    edge_ptr: np.ndarray
    edge_index: np.ndarray
    attributes: np.ndarray
    hot: np.ndarray
    edge_attributes: np.ndarray
    edge_hot: np.ndarray
    smiles: np.ndarray
    lines: np.ndarray
    vectors: SparseRows | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of nodes in each graph, [graphs]."""
        return np.diff(self.node_ptr)

    @cached_property
    def owner(self) -> np.ndarray:
        """The position of each node's graph, [nodes]."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def ends(self) -> np.ndarray:
        """`edge_index` with the nodes numbered across all graphs, [2, edges]."""
        return self.edge_index + np.repeat(self.node_ptr[:-1], np.diff(self.edge_ptr))

    def slices(self, position: int | np.integer) -> tuple[slice, slice]:
        """Return the rows of one graph's nodes, and those of its edges.

        Args:
            position: The graph's position. A negative one counts from the end.

        Raises:
            IndexError: If there is no graph at that position.
        """
        graph = range(len(self))[position]
        nodes = slice(*self.node_ptr[graph : graph + 2].tolist())
        edges = slice(*self.edge_ptr[graph : graph + 2].tolist())
        return nodes, edges

    def take(self, positions: Sequence[int] | np.ndarray) -> Graphs:
        """Return copies of the graphs at these positions, in this order. A position may be repeated."""
        chosen = np.arange(len(self))[np.asarray(positions, np.int64)]
        nodes, node_ptr = rows_of_runs(self.node_ptr, chosen)
        edges, edge_ptr = rows_of_runs(self.edge_ptr, chosen)
        taken = replace(
            self.with_rows(nodes, edges),
            ids=self.ids[chosen],
            y=self.y[chosen],
            node_ptr=node_ptr,
            edge_ptr=edge_ptr,
            smiles=self.smiles[chosen],
            lines=self.lines[chosen],
        )
        if self.vectors is not None:
            taken.keep_vectors(self.vectors.take(chosen))
        return taken

    def keep_vectors(self, vectors: SparseRows) -> None:
        """Remember these molecules' vectors, so that they are computed only once."""
        object.__setattr__(self, "vectors", vectors)

    def with_rows(self, nodes: np.ndarray, edges: np.ndarray) -> Graphs:
        """Keep only some rows of the arrays that have one for each node or edge.

        Args:
            nodes: The numbers of the nodes to keep, across all graphs.
            edges: The numbers of the edges to keep.

        Returns:
            Graphs whose pointers, and whose numbering in `edge_index`, the caller must still bring up to date.
        """
        return replace(
            self,
            edge_index=self.edge_index.take(edges, axis=1),
            attributes=self.attributes.take(nodes, axis=0),
            hot=self.hot.take(nodes, axis=0),
            edge_attributes=self.edge_attributes.take(edges, axis=0),
            edge_hot=self.edge_hot.take(edges, axis=0),
        )

    def __getstate__(self) -> dict[str, Any]:
        # The population is sent to a worker with every piece of work, and most of its whole numbers fit in a byte.
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        for name in _INT32_FIELDS:
            smallest_type = np.min_scalar_type(state[name].max(initial=0))
            state[name] = state[name].astype(smallest_type)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        widened = {name: state[name].astype(np.int32) for name in _INT32_FIELDS}
        vars(self).update(state | widened)
