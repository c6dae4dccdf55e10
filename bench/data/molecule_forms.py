"""Find the molecules that are some form of others, such as a salt, a stereoisomer or a tautomer.

This match is wider than the one that finds the repeats in a table. Two structures match if the largest component of
either is a component of the other, whatever their charges, stereochemistry, isotopes and mobile hydrogens. So a salt
matches its free base and its other salts.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bench.data.chemistry import ELEMENT, parsing
from bench.data.dataset import Dataset
from bench.data.molecules import is_too_large

_SKELETON_LETTERS = 14
"""The first letters of an InChIKey, which ignore stereochemistry, isotopes and where a mobile hydrogen sits."""

_ORGANIC_ELEMENTS = frozenset({6, 7, 8, 9, 15, 16, 17, 35, 53})
"""C, N, O, F, P, S, Cl, Br and I. No bond between them is cut when a structure is split into its components."""

_AtomCounts = tuple[tuple[int, int], ...]
"""The element and the number of neighbours of each atom other than hydrogen, sorted. All forms of a molecule agree."""


class Components(NamedTuple):
    """The unconnected parts of a structure.

    Attributes:
        largest: The key of the part with the most atoms. A key is the same for all forms of a part.
        keys: The keys of all parts.
        atom_counts: A summary of each part, which is cheaper to work out than its key.
    """

    largest: str
    keys: frozenset[str]
    atom_counts: frozenset[_AtomCounts]


def is_form_of_any(molecules: Dataset, other_smiles: Iterable[str]) -> np.ndarray:
    """Find the molecules that are some form of one of the others.

    Args:
        molecules: The molecules to test, as `every_molecule` gives them.
        other_smiles: The SMILES of the others. Those that are not valid match nothing.

    Returns:
        Whether each molecule matches, bool [molecules].
    """
    other_largest = set()
    other_keys: set[str] = set()
    other_atom_counts: set[_AtomCounts] = set()
    for components in components_of(other_smiles):
        if components is not None:
            other_largest.add(components.largest)
            other_keys |= components.keys
            other_atom_counts |= components.atom_counts

    # A key takes longer to work out than a molecule takes to read, so most molecules are ruled out without one.
    suspects = _positions_that_may_match(molecules, other_atom_counts)
    matches = np.zeros(len(molecules), bool)
    for position, components in zip(suspects, components_of(molecules.graphs.smiles[suspects]), strict=True):
        assert components is not None
        matches[position] = components.largest in other_keys or bool(components.keys & other_largest)
    return matches


def components_of(smiles: Iterable[str]) -> Iterator[Components | None]:
    """Yield the components of each structure, or None if it is not valid."""
    with parsing() as parser:
        # RDKit is optional, and `parsing` has said how to install it if it is missing.
        from rdkit import Chem
        from rdkit.Chem.MolStandardize import rdMolStandardize

        metal_disconnector = rdMolStandardize.MetalDisconnector()
        uncharger = rdMolStandardize.Uncharger()
        for text in smiles:
            try:
                molecule = parser.molecule("" if is_too_large(text) else text)
            except ValueError:
                yield None
                continue
            parts = Chem.GetMolFrags(metal_disconnector.Disconnect(molecule), asMols=True, sanitizeFrags=False)
            sizes = {}
            for part in parts:
                neutral = uncharger.uncharge(part)
                # A structure with a wildcard atom has no InChIKey.
                key = Chem.MolToInchiKey(neutral)[:_SKELETON_LETTERS] or Chem.MolToSmiles(neutral, isomericSmiles=False)
                sizes[key] = part.GetNumHeavyAtoms()
            largest = max(sorted(sizes), key=sizes.__getitem__)
            yield Components(largest, frozenset(sizes), frozenset(map(_atom_counts_of, parts)))


def _atom_counts_of(part: Any) -> _AtomCounts:
    """Summarise one of RDKit's molecules."""
    atoms = []
    for atom in map(part.GetAtomWithIdx, range(part.GetNumAtoms())):
        if atom.GetAtomicNum() != 1:
            neighbours = atom.GetTotalDegree() - atom.GetTotalNumHs(includeNeighbors=True)
            atoms.append((atom.GetAtomicNum(), neighbours))
    return tuple(sorted(atoms))


def _positions_that_may_match(molecules: Dataset, other_atom_counts: set[_AtomCounts]) -> list[int]:
    """Return the positions of the molecules that have one of these summaries, or may have several components."""
    graphs = molecules.graphs
    elements = molecules.node_encoding.values[graphs.hot[:, ELEMENT]].tolist()
    neighbours = np.bincount(graphs.ends[0], minlength=len(elements)).tolist()
    positions = []
    for position, smiles in enumerate(graphs.smiles):
        atoms, _ = graphs.slices(position)
        is_one_component = "." not in smiles and _ORGANIC_ELEMENTS.issuperset(elements[atoms])
        atom_counts = tuple(sorted(zip(elements[atoms], neighbours[atoms], strict=True)))
        if not is_one_component or atom_counts in other_atom_counts:
            positions.append(position)
    return positions
