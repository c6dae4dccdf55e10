"""Graphs as a reader hands them over, before any cleaning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.data.assay_targets import AssayTargets
from bench.data.tasks import Tasks
from bench.errors import InputError


class TableOrigin(NamedTuple):
    """Where the graphs of a table of molecules come from, and what became of its other rows.

    Attributes:
        smiles: [graphs], each graph's SMILES as it was written.
        lines: [graphs], each graph's line in the table.
        class_names: The name of each class, by its number in `RawGraphs.y`.
        dropped: Why a row gave no graph, by its line.
        every_smiles: [rows], the whole column of SMILES, with the rows that gave no graph.
        censoring: [graphs, tasks] for labels that are numbers: 1 where the true value is above the given one, -1
            where it is below, and otherwise 0.
        assay_targets: What each graph's label was measured on, if the table says so.
    """

    smiles: np.ndarray
    lines: np.ndarray
    class_names: tuple[str, ...]
    dropped: dict[int, str]
    every_smiles: np.ndarray
    censoring: np.ndarray | None = None
    assay_targets: AssayTargets | None = None


class RawGraphs(NamedTuple):
    """A dataset as its source has it. Nodes are numbered from 0 across the whole dataset.

    Attributes:
        name: The name of the dataset.
        graph_of: [nodes], the graph that each node is in.
        edges: [edges, 2], the source and the target of each edge.
        y: [graphs], the class of each graph.
        attributes: [nodes, attributes], the features of the nodes that are numbers.
        node_categories: [nodes, categories], the features of the nodes that are categories.
        edge_attributes: [edges, attributes], if the edges have features that are numbers.
        edge_categories: [edges, categories], if the edges have features that are categories.
        categories_in_attributes: Whether some attributes may be codes of categories. PyG has no other place for them.
        weighted: Whether the edges' attributes are weights, which are never standardised.
        ids: [graphs], each graph's position in the source, if the reader left some out.
        notes: What the user should be told about how the source was read.
        rows: Where each graph is in its table, if the source is a table of molecules. For any other source it is None.
        tasks: The labels, if they are numbers or several yes/no tasks. They then take the place of `y`.
    """

    name: str
    graph_of: np.ndarray
    edges: np.ndarray
    y: np.ndarray
    attributes: np.ndarray
    node_categories: np.ndarray
    edge_attributes: np.ndarray | None = None
    edge_categories: np.ndarray | None = None
    categories_in_attributes: bool = False
    weighted: bool = False
    ids: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    rows: TableOrigin | None = None
    tasks: Tasks | None = None


def check_classes(y: np.ndarray, where: str) -> None:
    """Check that the graphs' labels can be classes.

    Args:
        y: [graphs], the labels.
        where: The start of an error's message, which names the source.

    Raises:
        InputError: If there is a single class, or so many that the labels must be regression targets.
    """
    classes = len(np.unique(y))
    if classes < 2:
        raise InputError(f"{where}: every graph has the single class {y[0]}; a classifier needs two.")
    if classes > max(len(y) / 4, 10):
        raise InputError(
            f"{where}: {classes} different values for {len(y)} graphs are regression targets, not classes."
        )


def some_lines(lines: Sequence[int] | np.ndarray, most: int = 12) -> str:
    """Return words such as "lines 3, 7" for a note, with at most `most` of the lines."""
    noun = "lines" if len(lines) > 1 else "line"
    shown = ", ".join(map(str, lines[:most]))
    if len(lines) > most:
        return f"{noun} {shown} and {len(lines) - most} more, which a run's log lists"
    return f"{noun} {shown}"
