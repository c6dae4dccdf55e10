"""The public graphs of a workload: some graphs of its dataset that are set aside, or the molecules of a file."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from bench.attacks.calls import Ask, ask_each, split_into_calls
from bench.data import limits
from bench.data.dataset import Dataset
from bench.data.one_hot_columns import column_map
from bench.data.public_molecules import PublicMolecules
from bench.data.splits import draw_public
from bench.hashing import digest
from bench.models.queries import Queries
from bench.protocol.suite import Settings
from bench.training.public import LazyGraphs


@dataclass(frozen=True, eq=False)
class PublicSet:
    """Unlabelled graphs from outside the population, which a defense may use. They are kept in compact form.

    Attributes:
        data: The graphs, in the view that the workload's model takes.
        identity: What a record's protocol says of them: their number if they were set aside, and otherwise the number
            and a hash of the file's molecules.
        digest: A hash that tells them from any other public graphs of the same dataset and seed, for the store's keys.
        atom_columns: For molecules of a file, the `column_map` from their one-hot columns to the population's.
        bond_columns: The same for their bonds, if the model reads those.
    """

    data: Dataset
    identity: int | str
    digest: str
    atom_columns: Tensor | None = None
    bond_columns: Tensor | None = None

    def graphs(self) -> LazyGraphs:
        """Return the graphs for one target's recipe. No other target gets the same objects."""
        return LazyGraphs(self._graph, len(self.data), self.digest)

    def answers(self, ask: Ask, positions: np.ndarray) -> np.ndarray:
        """Ask a model about these graphs, in calls of bounded size. Returns the answers, [positions, classes]."""
        graphs = self.data.take(positions).graphs
        if self.atom_columns is None:
            return ask_each(ask, self.data, graphs)
        answers = []
        for rows, _, _ in split_into_calls(self.data.values_in_x(graphs), copies=1):
            answers.append(ask(Queries([self._graph(position) for position in positions[rows]]))[:, 0])
        return np.concatenate(answers)

    def _graph(self, position: int) -> Data:
        graph = self.data.data(position, labelled=False)
        if self.atom_columns is not None:
            graph.x = graph.x @ self.atom_columns
        if self.bond_columns is not None:
            graph.edge_attr = graph.edge_attr @ self.bond_columns
        return graph


def make_public_set(dataset: Dataset, settings: Settings, molecules: PublicMolecules | None) -> PublicSet | None:
    """Return the public graphs that a workload's settings ask for, or None if they ask for none.

    Args:
        dataset: The whole dataset, in the view that the model takes.
        settings: The workload's settings.
        molecules: What was read from the file, if `settings.public` names one.

    Raises:
        InputError: If the graphs do not fit beside the population, or their features would take too much memory.
    """
    if molecules is not None:
        return _from_file(molecules, dataset)
    count = settings.set_aside
    if not count:
        return None
    return PublicSet(draw_public(dataset, settings.train_size, settings.seed, count), count, digest(count))


def _from_file(public: PublicMolecules, dataset: Dataset) -> PublicSet:
    """Show a file's molecules to the model as the dataset's own are shown."""
    if dataset.shows_vectors:
        return PublicSet(public.molecules.as_vectors(), public.identity, public.digest)
    molecules = public.molecules.view(edges=dataset.shows_edges, codes=dataset.shows_codes)
    values = int(molecules.sizes.sum()) * dataset.features
    limits.require_at_most(values, limits.FEATURE_VALUES, "Feature values in the public molecules", "Use a sample.")
    if dataset.shows_codes:
        return PublicSet(molecules, public.identity, public.digest)

    # As for `leakboard train`, a kind of atom or bond that the model has no column for sets none.
    atom_columns = column_map(molecules.node_encoding.categories, dataset.node_encoding.categories)
    bond_columns = None
    if dataset.shows_edges:
        bond_columns = column_map(molecules.edge_encoding.categories, dataset.edge_encoding.categories)
    return PublicSet(molecules, public.identity, public.digest, atom_columns, bond_columns)
