"""Edits: the ways in which an attack can change a graph. The folder `changes` has the code of each kind."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bench.attacks.changes import atoms, features, structure
from bench.attacks.changes.randomness import GraphRandom
from bench.data.dataset import Dataset
from bench.data.graphs import Graphs
from bench.hashing import derive_seed, digest
from bench.models.copy_table import CopyTable
from bench.models.draws import perturb, recode
from bench.models.kernels.arrays import Sparse, compress
from bench.models.queries import Queries
from bench.models.union import Union

# Each function takes the graphs, the edit's size, their random draws and the dataset, and returns one changed copy.
_OF_ANY_GRAPH = {
    "renumber": structure.renumber,
    "double": structure.double,
    "drop_nodes": structure.drop_nodes,
    "add_nodes": structure.add_nodes,
    "drop_edges": structure.drop_edges,
    "add_edges": structure.add_edges,
    "join": structure.join,
}
_OF_NUMBERS = {
    "jitter": features.jitter,
    "shift": features.shift,
    "blend": features.blend,
    "shuffle": features.shuffle,
    "substitute": features.substitute,
}
_OF_CATEGORIES = {"swap": features.swap}
_OF_MOLECULES = {
    "add_atom": atoms.add_atom,
    "remove_atom": atoms.remove_atom,
    "replace_atom": atoms.replace_atom,
    "edit_atoms": atoms.edit_atoms,
    "join_molecule": atoms.join_molecule,
}
_CHANGES = _OF_ANY_GRAPH | _OF_NUMBERS | _OF_CATEGORIES | _OF_MOLECULES

KINDS = (*_CHANGES, "perturb")
"""Every kind of edit. GLO-MIA's, "perturb", leaves the edges alone and has a faster path of its own."""

MIRRORED = ("shift", "blend")
"""The copies of these kinds come in pairs, and the second of a pair moves the opposite way."""

_SEED_STRIDE = np.uint64(0xDA942042E4DD58B5)
"""A large odd number that keeps the seeds of neighbouring graphs far apart."""

_remembered_seed = lru_cache(2**14)(derive_seed)


@dataclass(frozen=True)
class Edit:
    """Describes changed copies of each graph. docs/attacks.md lists the kinds, and what `size` means for each.

    The random draws depend on the run's seed, the graph, the kind, the size and the stream. So all models get the same
    copies, and fewer copies are the first of more. The draws of "perturb" are also the same at every size.

    Attributes:
        kind: One of `KINDS`.
        size: How much changes.
        copies: The number of copies of each graph.
        stream: Another number gives other copies.
        moves: For "perturb", the least and the greatest move of a feature, in units of `size`.

    Raises:
        ValueError: The kind is unknown, the size is negative or not finite, or there is no copy.
    """

    kind: str
    size: float = 1
    copies: int = 1
    stream: int = 0
    moves: tuple[float, float] = (0.1, 0.5)

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"{self.kind!r} is no kind of edit. The kinds are {', '.join(KINDS)}.")
        if not (0 <= self.size < np.inf and self.copies >= 1):
            raise ValueError("An edit needs a finite size of 0 or more, and at least one copy.")


def Perturbation(scaler: float, copies: int, low: float = 0.1, high: float = 0.5, stream: int = 0) -> Edit:
    """Return GLO-MIA's edit, in which each non-zero feature moves up or down by a random amount.

    Args:
        scaler: The size of the perturbation.
        copies: The number of copies of each graph.
        low: The least move, in units of `scaler`.
        high: The greatest move. A move is drawn uniformly between the two.
        stream: Another number gives other copies.
    """
    return Edit("perturb", scaler, copies, stream, (low, high))


def kinds_for(data: Dataset) -> frozenset[str]:
    """Return the kinds of edit that change something in this data."""
    kinds = {*_OF_ANY_GRAPH, "perturb"}
    if data.spread.any():
        kinds.update(_OF_NUMBERS)
    if data.graphs.hot.shape[1] > 0 or data.node_encoding.blocks:
        kinds.update(_OF_CATEGORIES)
    if data.molecules:
        kinds.update(_OF_MOLECULES)
    if data.shows_vectors:
        kinds.remove("renumber")  # A molecule has the same vector in any order of its atoms.
    return frozenset(kinds)


def edited_copy(data: Dataset, graphs: Graphs, edit: Edit, number: int, seed: int) -> Graphs:
    """Make one copy of each of some graphs, under an edit of any kind but "perturb".

    Args:
        data: The dataset, from which some edits borrow nodes or whole graphs.
        graphs: The graphs of that dataset to copy.
        edit: The edit.
        number: Which of the edit's copies to make, from 0.
        seed: The run's seed.

    Raises:
        ValueError: The edit is for molecules, and the data has none.
    """
    if edit.kind in _OF_MOLECULES and not data.molecules:
        raise ValueError(f"{edit.kind} needs a table of molecules. `Oracle.edits` has the kinds that suit the data.")
    edit_seed = np.uint64(int(digest(seed, edit.kind, float(edit.size), edit.stream)[:16], 16))
    graph_seeds = edit_seed + graphs.ids.astype(np.uint64) * _SEED_STRIDE
    draw, is_opposite = divmod(number, 2 if edit.kind in MIRRORED else 1)
    size = -edit.size if is_opposite else edit.size
    return _CHANGES[edit.kind](graphs, size, GraphRandom(graph_seeds, int(edit_seed), draw), data)


def perturbed(data: Dataset, positions: np.ndarray, edit: Edit, seed: int, first: int, copies: int) -> Queries:
    """Make some of the copies of a "perturb" edit. They share their graph's edges, so they are cheap to answer.

    A code that stands for a category is not moved. It is drawn anew, with a tenth of the mean move as the chance.

    Args:
        data: The dataset.
        positions: The graphs to copy.
        edit: The edit.
        seed: The run's seed.
        first: The number of the first copy to make.
        copies: How many copies to make of each graph.
    """
    low = edit.size * edit.moves[0]
    high = edit.size * edit.moves[1]
    union = union_of(data, data.graphs.take(positions))
    graph_seeds = [_remembered_seed(seed, edit.stream, graph) for graph in data.ids[positions].tolist()]
    pointer, columns, values = compress(union.x)
    moved = perturb(values, pointer[union.node_ptr], np.array(graph_seeds), first, copies, float(low), float(high))
    queries = Queries._of_table(CopyTable(union, Sparse(pointer, columns, moved)))

    chance = (low + high) / 20
    for column, codes in data.columns.codes:
        for graph, x, graph_seed in zip(queries.graphs, queries.x, graph_seeds, strict=True):
            old_codes = graph.x.numpy()[:, column].copy()
            x.numpy()[:, :, column] = recode(old_codes, np.array(codes), graph_seed + 1 + column, first, copies, chance)
    return queries


def union_of(data: Dataset, graphs: Graphs) -> Union:
    """Return these graphs with the dense features that the dataset's model takes."""
    x, edge_attr = data.features_of(graphs)
    if data.shows_vectors:
        return Union.of_single_nodes(x)
    return Union(x, graphs.ends, graphs.node_ptr, graphs.edge_ptr, edge_attr)
