"""Turn molecules into the graphs that a trained model takes.

A board has a one-hot column for each element and bond type in its table. On a card, that list would expose the only
member with a rare element, so every trained model gets the same fixed columns. A value without a column sets none, and
all such values of a property are therefore one shared category, "other".

`mlp` reads a molecule's fingerprint and descriptors instead, which are the same whatever the table.
"""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from bench.data.chemistry import AROMATIC, DOUBLE, NEUTRAL, SINGLE, SP, SP2, SP3, TRIPLE
from bench.data.cleaning import every_molecule
from bench.data.dataset import Dataset
from bench.data.molecules import is_too_large, read_structures
from bench.data.one_hot_columns import column_map
from bench.deploying.card import Card, Vocabulary
from bench.deploying.vector_pin import current_pin

MOLECULES_AT_ONCE = 1000

# The first value of each property is its usual one, which takes the place of rare values in training.
ATOMS: Vocabulary = (
    (6, 7, 8, 9, 15, 16, 17, 35, 53),  # element: C, N, O, F, P, S, Cl, Br and I
    (0,),  # chirality, which is never read
    (4, 1, 2, 3),  # neighbours, hydrogens included
    (NEUTRAL, NEUTRAL - 1, NEUTRAL + 1),  # formal charge
    (0, 1, 2, 3),  # hydrogens
    (0,),  # radical electrons
    (SP3, SP2, SP),  # hybridisation
    (0, 1),  # aromatic
    (0, 1),  # in a ring
)
BONDS: Vocabulary = (
    (SINGLE, DOUBLE, TRIPLE, AROMATIC),  # type
    (0,),  # stereochemistry, which is never read
    (0, 1),  # conjugated
)

FEWEST_WITH_A_VALUE = 5
"""A value that fewer members have is rare."""


def input_fields(population: Dataset) -> dict[str, Any]:
    """Return the fields of a card that say what its model reads, given the view that the model has of a table."""
    if population.shows_vectors:
        return {"vectors": current_pin()}
    return {"atoms": ATOMS, "bonds": BONDS if population.shows_edges else ()}


def graphs_of(dataset: Dataset, card: Card, *, labelled: bool = False) -> list[Data]:
    """Return a dataset's molecules with the features that the card names, in place of the dataset's own.

    Args:
        dataset: Molecules, as `prepare` or `every_molecule` gives them.
        card: The card of the model that will take the graphs.
        labelled: Whether each graph gets its label as `y`.

    Returns:
        One new graph for each molecule.
    """
    if card.reads_vectors:
        vectors = dataset.as_vectors()
        return [vectors.data(position, labelled=labelled) for position in range(len(vectors))]
    atom_columns = column_map(dataset.node_encoding.categories, card.atoms)
    bond_columns = column_map(dataset.edge_encoding.categories, card.bonds)
    view = dataset.view(edges=bool(card.bonds), codes=False)
    graphs = [view.data(position, labelled=labelled) for position in range(len(view))]
    for graph in graphs:
        graph.x = graph.x @ atom_columns
        if card.bonds:
            graph.edge_attr = graph.edge_attr @ bond_columns
    return graphs


def parse_smiles(smiles: Sequence[str], card: Card) -> list[Data | None]:
    """Return the unlabelled graph of each SMILES, or None where it is empty, not valid or over the limit on atoms."""
    texts = ["" if is_too_large(text) else text.strip() for text in smiles]
    graphs: list[Data | None] = [None] * len(texts)
    for start in range(0, len(texts), MOLECULES_AT_ONCE):
        chunk = pd.Series(texts[start : start + MOLECULES_AT_ONCE], dtype=object)
        raw = read_structures(chunk, Path("SMILES"))
        if raw is None:
            continue
        dataset = every_molecule(raw)
        for position, graph in zip(dataset.ids.tolist(), graphs_of(dataset, card), strict=True):
            graphs[start + position] = graph
    return graphs


def valid_graphs(smiles: Sequence[str], card: Card) -> list[Data]:
    """Return the graphs of those SMILES that `parse_smiles` can read."""
    return [graph for graph in parse_smiles(smiles, card) if graph is not None]


def has_value_without_column(graph: Data, card: Card) -> bool:
    """Return whether some atom or bond of this graph has a value that the card has no column for."""
    for attribute, vocabulary in _one_hot_attributes(card):
        columns_set = graph[attribute].sum(1)
        if (columns_set < len(vocabulary)).any():
            return True
    return False


def without_rare_values(members: Sequence[Data], card: Card) -> list[Data]:
    """Return the members with each rare value replaced by the usual one, such as a lone bromine by carbon.

    The weights on a column that no member sets get no gradient, and one can tell them from weights that were trained.
    A column that a single member sets would give that member away. After this replacement, a value that a few members
    have leaves the same trace as a value that none has. That also holds for "other".

    One member's graph now depends on the other members, so this must not be used where an epsilon is stated.

    Args:
        members: The training graphs, with the card's columns. They are not changed.
        card: The card of the model, whose vocabularies begin with the usual values.

    Returns:
        The graphs. Those that had to change are copies.
    """
    if card.reads_vectors:
        return _without_rare_columns(members)
    copies = [graph.clone() for graph in members]
    for attribute, vocabulary in _one_hot_attributes(card):
        start = 0
        for values in vocabulary:
            _replace_rare_values([graph[attribute][:, start : start + len(values)] for graph in copies])
            start += len(values)
    return copies


def _without_rare_columns(members: Sequence[Data]) -> list[Data]:
    """Set each column of the members' vectors to 0 if it is 0 for all but a few, as that of a rare substructure is."""
    vectors = [graph.x.numpy()[0] for graph in members]
    members_with_column = np.zeros(len(vectors[0]), np.int64)
    for vector in vectors:
        members_with_column += vector != 0
    rare_columns = np.flatnonzero(members_with_column < FEWEST_WITH_A_VALUE)

    cleaned = list(members)
    for position, vector in enumerate(vectors):
        if vector[rare_columns].any():
            cleaned[position] = copy.copy(members[position])
            cleaned[position].x = members[position].x.index_fill(1, torch.from_numpy(rare_columns), 0)
    return cleaned


def _replace_rare_values(blocks: Sequence[Tensor]) -> None:
    """Change, in place, each molecule's one-hot columns of one property: [atoms or bonds, values]."""
    one_hot = torch.cat(list(blocks))
    sizes = [len(block) for block in blocks]
    molecule_of_row = torch.repeat_interleave(torch.tensor(sizes))

    is_other = one_hot.sum(1) == 0
    is_rare = torch.zeros(len(one_hot), dtype=torch.bool)
    for has_value in (*one_hot.T.bool(), is_other):
        if len(molecule_of_row[has_value].unique()) < FEWEST_WITH_A_VALUE:
            is_rare |= has_value

    one_hot[is_rare] = 0
    one_hot[is_rare, 0] = 1
    for block, replaced in zip(blocks, one_hot.split(sizes), strict=True):
        block.copy_(replaced)


def _one_hot_attributes(card: Card) -> Iterator[tuple[str, Vocabulary]]:
    """Yield the name of each one-hot attribute of a graph that the model reads, with the vocabulary of its columns."""
    if card.atoms:
        yield "x", card.atoms
    if card.bonds:
        yield "edge_attr", card.bonds
