"""A cleaned dataset: its graphs, its labels, and the rule by which its features are shown to a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch_geometric.data import Data

from bench.cores import usable_cores
from bench.data.chemistry import ATOM_PROPERTIES
from bench.data.features import Columns, Encoding
from bench.data.graphs import Graphs
from bench.data.label_types import CLASSES, Kind, LabelType
from bench.data.tasks import Tasks
from bench.data.vectors.vector import WIDTH, compute_vectors
from bench.hashing import fingerprint


@dataclass(frozen=True)
class Dataset:
    """Graphs in compact form, with their labels. Feature matrices are built only for the graphs that are asked for.

    Models differ in what they read: some take `edge_attr`, and some take a category as one column of whole numbers,
    its *codes*, in place of one-hot columns. A *view* is the dataset with those two choices made (see `view`).
    Molecules have one more view, in which each is a single node that holds its vector (see `as_vectors`).

    Attributes:
        name: The name that tables and messages show.
        graphs: The graphs.
        class_names: What the source calls each class, or each of `tasks`. A model has an output for each.
        node_encoding: How the nodes' attributes and categories become `x`.
        edge_encoding: How those of the edges become `edge_attr`.
        notes: What the user should know about how the source was read.
        dropped: For the log, each row of a table that was left out, and why.
        molecules: Whether the graphs come from a table of molecules.
        shows_edges: Whether this view gives a model `edge_attr`.
        shows_codes: Whether this view gives categories as codes.
        shows_vectors: Whether this view gives each molecule as one node, with its fingerprint and descriptors.
        coded: The same graphs for a user's own model, if that gets codes where the built-in ones get one-hot columns.
        tasks: The labels, unless they are classes. If it is set, `y` holds only the strata of a split.
    """

    name: str
    graphs: Graphs
    class_names: tuple[str, ...]
    node_encoding: Encoding
    edge_encoding: Encoding = field(default_factory=Encoding)
    notes: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    molecules: bool = False
    shows_edges: bool = False
    shows_codes: bool = False
    coded: Dataset | None = None
    tasks: Tasks | None = None
    shows_vectors: bool = False

    def __len__(self) -> int:
        return len(self.graphs)

    @property
    def y(self) -> np.ndarray:
        """Each graph's class, or its stratum if the labels are not classes, [graphs]."""
        return self.graphs.y

    @property
    def ids(self) -> np.ndarray:
        """Each graph's position in the source, [graphs]."""
        return self.graphs.ids

    @property
    def sizes(self) -> np.ndarray:
        """The number of nodes in each graph, [graphs]."""
        return self.graphs.sizes

    @property
    def classes(self) -> int:
        """The number of a model's outputs, which is that of the classes or of the tasks."""
        return len(self.class_names)

    @property
    def label_type(self) -> LabelType:
        """The formulas for this dataset's kind of label."""
        return self.tasks.label_type if self.tasks else CLASSES

    @property
    def kind(self) -> Kind:
        """The name of `label_type`."""
        return self.label_type.kind

    @property
    def label_values(self) -> np.ndarray:
        """The labels that a model is trained on: classes [graphs], or values [graphs, tasks] with NaN in a gap."""
        return self.tasks.values if self.tasks else self.y

    def fit(self, answers: np.ndarray) -> np.ndarray:
        """Return minus each graph's loss, [..., graphs], from a predictor's answers [..., graphs, outputs]."""
        return self.label_type.negative_loss(answers, self.label_values)

    @property
    def features(self) -> int:
        """The width of `x` in this view."""
        if self.shows_vectors:
            return WIDTH + sum(map(len, self.node_encoding.categories[ATOM_PROPERTIES:]))  # see `marked`
        return self.node_encoding.width(self.shows_codes)

    @property
    def columns(self) -> Columns:
        """What each column of `x` holds in this view."""
        if self.shows_vectors:
            return Columns(continuous=tuple(range(self.features)))
        return self.node_encoding.columns(self.shows_codes)

    @property
    def has_edge_features(self) -> bool:
        """Whether the edges have attributes or categories, even if this view does not show them."""
        return self.edge_encoding.width(codes=True) > 0

    @property
    def edge_features(self) -> int:
        """The width of `edge_attr` in this view, or 0 if it has none."""
        return self.edge_encoding.width(self.shows_codes) if self.shows_edges else 0

    @cached_property
    def spread(self) -> np.ndarray:
        """The standard deviation of each of the nodes' attributes, [attributes]. It is 0 for one that is one-hot."""
        spread = self.graphs.attributes.std(axis=0, dtype=float)
        for start, stop in self.node_encoding.blocks:
            spread[start:stop] = 0
        return spread

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the content. It is the same for every view, and for a file that was saved another way."""
        graphs = self.graphs
        encodings = (astuple(self.node_encoding), astuple(self.edge_encoding))
        structure = (graphs.node_ptr, graphs.edge_ptr, graphs.edge_index)
        features = (graphs.attributes, graphs.hot, graphs.edge_attributes, graphs.edge_hot)
        tasks = (self.kind, self.tasks.names, self.tasks.given) if self.tasks else ()
        return fingerprint(self.classes, *encodings, graphs.ids, graphs.y, *structure, *features, *tasks)

    def view(self, *, edges: bool, codes: bool) -> Dataset:
        """Return the same graphs as some model takes them.

        Args:
            edges: Whether the model reads `edge_attr`.
            codes: Whether it takes categories as codes, and not as one-hot columns.
        """
        shows_edges = edges and self.has_edge_features
        return replace(self, shows_edges=shows_edges, shows_codes=codes, shows_vectors=False, coded=None)

    def as_vectors(self) -> Dataset:
        """Return the same molecules as `mlp` takes them: each as one node, whose features are the molecule's vector.

        The vectors are computed now, on all cores, unless that was done before. `graphs` still has the atoms and bonds.
        """
        assert self.molecules, "only molecules have vectors"
        if self.graphs.vectors is None:
            vectors = compute_vectors(self.graphs, self.node_encoding, self.edge_encoding, usable_cores())
            self.graphs.keep_vectors(vectors)
        return replace(self, shows_edges=False, shows_codes=False, shows_vectors=True, coded=None)

    def values_in_x(self, graphs: Graphs) -> np.ndarray:
        """Return how many values each of these graphs has in the `x` of this view, [graphs]."""
        nodes = np.ones_like(graphs.sizes) if self.shows_vectors else graphs.sizes
        return nodes * self.features

    def take(self, positions: Sequence[int] | np.ndarray) -> Dataset:
        """Return the dataset of the graphs at these positions, in this order."""
        if np.array_equal(positions, np.arange(len(self))):
            return self
        return replace(
            self,
            graphs=self.graphs.take(positions),
            coded=self.coded.take(positions) if self.coded else self.coded,
            tasks=self.tasks.take(np.asarray(positions, int)) if self.tasks else None,
        )

    def relabelled(self, y: Sequence[int] | np.ndarray) -> Dataset:
        """Return the same graphs with these classes, [graphs]."""
        classes = np.array(y, np.int64).reshape(len(self))
        coded = self.coded.relabelled(classes) if self.coded else None
        graphs = replace(self.graphs, y=classes)
        if self.graphs.vectors is not None:
            graphs.keep_vectors(self.graphs.vectors)
        return replace(self, graphs=graphs, coded=coded)

    def marked(self, marks: np.ndarray) -> Dataset:
        """Return the same graphs with further one-hot columns in `x`, after all the others.

        Args:
            marks: For each graph, the new column in which all of its nodes have their 1, counted from 0, [graphs].
        """
        old = self.node_encoding
        added = int(marks.max()) + 1
        node_marks = np.repeat(marks, self.sizes)
        if self.shows_codes:
            # A model that looks its codes up has no row for a new category, so the columns become attributes.
            one_hot = np.eye(added, dtype=np.float32)[node_marks]
            graphs = replace(self.graphs, attributes=np.hstack([self.graphs.attributes, one_hot]))
            encoding = old.with_one_hot_attributes(added)
        else:
            hot = (len(old.values) + node_marks).astype(np.int32)
            graphs = replace(self.graphs, hot=np.column_stack([self.graphs.hot, hot]))
            encoding = replace(old, categories=(*old.categories, tuple(range(added))), order=())
        coded = self.coded.marked(marks) if self.coded else None
        return replace(self, graphs=graphs, node_encoding=encoding, coded=coded)

    def features_of(self, graphs: Graphs) -> tuple[np.ndarray, np.ndarray | None]:
        """Build the feature matrices that this view shows to a model.

        Args:
            graphs: Graphs in this dataset's encoding. They may be edited copies.

        Returns:
            New float32 arrays: `x`, [nodes, features], and `edge_attr`, [edges, edge features], or None in its place
            if this view has none. In the view of vectors, `x` has one row for each molecule.
        """
        if self.shows_vectors:
            return self._vectors_of(graphs, 0, len(graphs)), None
        x = self.node_encoding.matrix(graphs.attributes, graphs.hot, self.shows_codes)
        if not self.shows_edges:
            return x, None
        return x, self.edge_encoding.matrix(graphs.edge_attributes, graphs.edge_hot, self.shows_codes)

    def data_of(self, graphs: Graphs, position: int | np.integer) -> Data:
        """Return one graph as a new PyG `Data` without a label. It shares no memory with the dataset.

        Args:
            graphs: Graphs in this dataset's encoding. They may be edited copies.
            position: The graph's position among them.
        """
        if self.shows_vectors:
            row = range(len(graphs))[position]
            vector = self._vectors_of(graphs, row, row + 1)
            return Data(x=torch.from_numpy(vector), edge_index=torch.empty(2, 0, dtype=torch.int64))
        nodes, edges = graphs.slices(position)
        x = self.node_encoding.matrix(graphs.attributes[nodes], graphs.hot[nodes], self.shows_codes)
        edge_index = graphs.edge_index[:, edges].astype(np.int64)
        data = Data(x=torch.from_numpy(x), edge_index=torch.from_numpy(edge_index))
        if self.shows_edges:
            attributes = graphs.edge_attributes[edges]
            edge_attr = self.edge_encoding.matrix(attributes, graphs.edge_hot[edges], self.shows_codes)
            data.edge_attr = torch.from_numpy(edge_attr)
        return data

    def data(self, position: int | np.integer, *, labelled: bool = True) -> Data:
        """Return one graph as a new PyG `Data`.

        Args:
            position: The graph's position in this dataset.
            labelled: Whether it gets its label as `y`, which is [1] for a class and [1, tasks] otherwise.
        """
        data = self.data_of(self.graphs, position)
        if labelled:
            data.y = torch.from_numpy(np.array([self.label_values[position]], self.label_type.dtype))
        return data

    def _vectors_of(self, graphs: Graphs, start: int, stop: int) -> np.ndarray:
        """Return the vectors of the molecules from `start` up to `stop` as a new array, [molecules, features]."""
        vectors = graphs.vectors
        if vectors is None:
            vectors = compute_vectors(graphs, self.node_encoding, self.edge_encoding)
            graphs.keep_vectors(vectors)
        x = vectors.dense(self.features, start, stop)
        if self.features > WIDTH:
            # The columns that `marked` added come last, as they do among an atom's one-hot columns.
            marks = graphs.hot[graphs.node_ptr[start:stop], ATOM_PROPERTIES:]
            np.put_along_axis(x, marks - len(self.node_encoding.values) + self.features, 1, axis=1)
        return x
