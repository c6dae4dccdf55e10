"""Turn SMILES into atoms and bonds, through RDKit.

The columns and their codes are those of PyG's `from_smiles`, so that a model written for it runs unchanged. The two
stereo columns are always 0: a chiral tag depends on the order in which a SMILES lists the neighbours.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from bench.data.features import Encoding
from bench.data.graphs import Graphs
from bench.data.identity import in_canonical_order
from bench.errors import InputError

# The columns of an atom's codes, and of a bond's.
ELEMENT, CHIRALITY, DEGREE, CHARGE, HYDROGENS, RADICALS, HYBRIDISATION, IS_AROMATIC, IN_RING = range(9)
BOND_TYPE, STEREO, CONJUGATED = range(3)
ATOM_PROPERTIES = IN_RING + 1

# The code of a formal charge of 0.
NEUTRAL = 5
# Codes in the column HYBRIDISATION.
SP = 2
SP2 = 3
SP3 = 4
# Codes in the column BOND_TYPE.
SINGLE = 1
DOUBLE = 2
TRIPLE = 3
AROMATIC = 12

_LARGEST_ATOM_CODES = (118, 0, 10, 11, 8, 4, 7, 1, 1)
_HYBRIDISATIONS = ("UNSPECIFIED", "S", "SP", "SP2", "SP3", "SP3D", "SP3D2")  # any other gets the next code

# For each column, the codes that get a one-hot column even if no molecule of the table has them, because an attack's
# edit of a molecule may.
COMMON_ATOMS = (
    (6, 7, 8, 9, 16, 17),  # ELEMENT: C, N, O, F, S and Cl
    (0,),  # CHIRALITY
    (1, 2, 3, 4),  # DEGREE
    (NEUTRAL,),  # CHARGE
    (0, 1, 2, 3, 4),  # HYDROGENS
    (0,),  # RADICALS
    (SP, SP2, SP3),  # HYBRIDISATION
    (0, 1),  # IS_AROMATIC
    (0, 1),  # IN_RING
)
COMMON_BONDS = ((SINGLE, DOUBLE, TRIPLE, AROMATIC), (0,), (0, 1))


class Parser:
    """Parses SMILES and gives the codes of their atoms and bonds. `parsing` makes one.

    Args:
        chem: The module `rdkit.Chem`, which is imported only when molecules are read.
    """

    def __init__(self, chem: Any) -> None:
        self._chem = chem
        self._syntax = chem.SmilesParserParams()
        self._syntax.sanitize = False
        self._syntax.removeHs = False
        self._syntax.parseName = False  # or "CC O" would be ethane, named O
        self._hydrogen_removal = chem.RemoveHsParameters()
        self._hydrogen_removal.removeIsotopes = True
        self._hydrogen_removal.removeDefiningBondStereo = True
        self._hybridisation_codes = np.full(max(chem.HybridizationType.values) + 1, len(_HYBRIDISATIONS))
        for code, name in enumerate(_HYBRIDISATIONS):
            self._hybridisation_codes[int(chem.HybridizationType.names[name])] = code

    def parse_unchecked(self, smiles: str) -> Any:
        """Return RDKit's molecule as the SMILES writes it, with no check of its chemistry, or None if it is invalid."""
        if not smiles.isascii():
            return None
        molecule = self._chem.MolFromSmiles(smiles, self._syntax)
        return molecule if molecule is not None and molecule.GetNumAtoms() else None

    def molecule(self, smiles: str) -> Any:
        """Return RDKit's molecule, checked, and without stereochemistry and hydrogen atoms.

        Raises:
            ValueError: If the SMILES or its chemistry is not valid. The message does not quote the SMILES.
        """
        molecule = self.parse_unchecked(smiles)
        if molecule is None:
            raise ValueError("the SMILES is not valid")
        self._chem.RemoveStereochemistry(molecule)
        if molecule.GetNumAtoms() > molecule.GetNumHeavyAtoms():
            molecule = self._chem.RemoveHs(molecule, self._hydrogen_removal, sanitize=False)
        try:
            self._chem.SanitizeMol(molecule)
        except (ValueError, RuntimeError) as error:
            raise ValueError(f"RDKit rejects the molecule ({type(error).__name__})") from None
        return molecule

    def atoms_and_bonds(self, molecule: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return RDKit's own numbers for one molecule, which `codes` turns into features.

        Returns:
            [atoms, 8] in the order of the atoms' columns without CHIRALITY, and [bonds, 4] with each bond's two
            atoms, its type and whether it is conjugated.
        """
        atom = self._chem.Atom
        bond = self._chem.Bond
        atom_getters = (
            atom.GetAtomicNum,
            atom.GetTotalDegree,
            atom.GetFormalCharge,
            atom.GetTotalNumHs,
            atom.GetNumRadicalElectrons,
            atom.GetHybridization,
            atom.GetIsAromatic,
            atom.IsInRing,
        )
        bond_getters = (bond.GetBeginAtomIdx, bond.GetEndAtomIdx, bond.GetBondType, bond.GetIsConjugated)
        atoms = list(map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())))
        bonds = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
        return _property_table(atom_getters, atoms), _property_table(bond_getters, bonds)

    def codes(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Join many molecules, and number their atoms across all of them.

        Args:
            parts: What `atoms_and_bonds` returned for each molecule.

        Returns:
            The atoms' codes [atoms, 9], each bond in both directions [edges, 2], and the edges' codes [edges, 3].
        """
        atom_tables, bond_tables = zip(*parts, strict=True)
        atom_codes = np.insert(np.concatenate(atom_tables), CHIRALITY, 0, axis=1)
        atom_codes[:, CHARGE] += NEUTRAL
        atom_codes[:, HYBRIDISATION] = self._hybridisation_codes[atom_codes[:, HYBRIDISATION]]

        bonds = np.concatenate(bond_tables)
        first_atoms = np.cumsum([0, *map(len, atom_tables[:-1])])
        ends = bonds[:, :2] + np.repeat(first_atoms, list(map(len, bond_tables)))[:, None]
        bond_codes = np.insert(bonds[:, 2:], STEREO, 0, axis=1)
        edges = np.vstack([ends, ends[:, ::-1]])
        return atom_codes.clip(0, _LARGEST_ATOM_CODES), edges, np.vstack([bond_codes, bond_codes])


@contextmanager
def parsing() -> Iterator[Parser]:
    """Yield a parser. RDKit prints nothing inside the `with` block, since its messages would quote secret molecules.

    Raises:
        InputError: If RDKit is not installed.
    """
    try:
        from rdkit import Chem, rdBase
    except ImportError:
        raise InputError(
            'Reading molecules needs RDKit. Install it with `pip install rdkit`, or the extra "leakboard[molecules]".'
        ) from None
    with rdBase.BlockLogs():
        yield Parser(Chem)


def in_atom_order(graphs: Graphs, atoms: Encoding, bonds: Encoding) -> Graphs:
    """Put the atoms in an order that depends on the molecule alone, and not on its SMILES or its table.

    Args:
        graphs: The molecules.
        atoms: The encoding of their atoms, which turns the table's one-hot columns back into codes.
        bonds: The same for their bonds.
    """
    return in_canonical_order(graphs, atoms.values[graphs.hot], bonds.values[graphs.edge_hot])


def _property_table(getters: Sequence[Callable[[Any], int]], items: list[Any]) -> np.ndarray:
    """Call each getter on each atom or bond: [items, getters]."""
    values: list[int] = []
    for getter in getters:
        values += map(getter, items)
    return np.fromiter(values, np.int16, len(values)).reshape(len(getters), len(items)).T
