"""Read the public molecules that a defense may learn from, and leave out those that are in the secret table."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from bench.data.chemistry import parsing
from bench.data.molecules import is_too_large, read_smiles

_SKELETON_LETTERS = 14
"""The first letters of an InChIKey, which ignore stereochemistry, isotopes and where a mobile hydrogen sits."""


class PublicMolecules(NamedTuple):
    """What is left of a file of public molecules."""

    smiles: list[str]
    """The valid molecules that are not in the secret table, in the file's order."""
    secret_count: int
    """How many of the file's molecules were left out because they are in the secret table."""
    invalid_count: int
    """How many of its rows were left out because they hold no valid SMILES."""


class _Components(NamedTuple):
    """The unconnected parts of a structure, each as a key that is the same for all its forms."""

    largest: str
    every: frozenset[str]


def read_public_molecules(path: Path, secret_smiles: Iterable[str]) -> PublicMolecules:
    """Read a file of public molecules, without those that are some form of a secret one.

    A defense does not protect its public molecules, so the match is wider than the one that finds repeats in a table.
    Two structures match if the largest component of either is a component of the other, whatever their charges,
    stereochemistry, isotopes and mobile hydrogens. So a salt matches its free base and its other salts.

    Args:
        path: A table with a column of SMILES.
        secret_smiles: The SMILES of every row of the secret table, including rows that are not trained on.

    Returns:
        The molecules that are left, and counts of those that are not.

    Raises:
        InputError: If the file cannot be read.
    """
    _, column = read_smiles(path, None, keep_empty_rows=True)
    offered = [text for text in column if text]

    secret_largest = set()
    secret_components: set[str] = set()
    for components in _components_of(set(secret_smiles)):
        if components is not None:
            secret_largest.add(components.largest)
            secret_components |= components.every

    kept = []
    secret_count = 0
    invalid_count = 0
    for text, components in zip(offered, _components_of(offered), strict=True):
        if components is None:
            invalid_count += 1
        elif components.largest in secret_components or components.every & secret_largest:
            secret_count += 1
        else:
            kept.append(text)
    return PublicMolecules(kept, secret_count, invalid_count)


def _components_of(smiles: Iterable[str]) -> Iterator[_Components | None]:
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
            sizes = {}
            for part in Chem.GetMolFrags(metal_disconnector.Disconnect(molecule), asMols=True, sanitizeFrags=False):
                neutral = uncharger.uncharge(part)
                # A structure with a wildcard atom has no InChIKey.
                key = Chem.MolToInchiKey(neutral)[:_SKELETON_LETTERS] or Chem.MolToSmiles(neutral, isomericSmiles=False)
                sizes[key] = part.GetNumHeavyAtoms()
            yield _Components(largest=max(sorted(sizes), key=sizes.__getitem__), every=frozenset(sizes))
