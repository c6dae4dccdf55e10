"""The atoms and bonds of many molecules as plain arrays, from which their vectors are computed."""

import numpy as np

from bench.data import chemistry
from bench.data.features import Encoding
from bench.data.graphs import Graphs

HYDROGEN = 1
CARBON = 6
NITROGEN = 7
OXYGEN = 8
FLUORINE = 9
PHOSPHORUS = 15
SULFUR = 16
CHLORINE = 17
BROMINE = 35
IODINE = 53
HALOGENS = (FLUORINE, CHLORINE, BROMINE, IODINE)


class AtomTable:
    """The properties of each atom and bond of some molecules. Atoms are numbered across all of the molecules.

    It leaves out hybridisation and conjugation, whose rules RDKit changes from time to time.

    Args:
        graphs: The molecules, with their edges sorted.
        atom_encoding: Turns their atoms' one-hot columns back into codes.
        bond_encoding: The same for their bonds.

    Attributes:
        atom_ptr: Molecule m has the atoms from atom_ptr[m] up to atom_ptr[m + 1], [molecules + 1].
        molecule: The position of each atom's molecule, [atoms].
        element: Each atom's atomic number, [atoms].
        charge: Its formal charge.
        hydrogens: Its number of hydrogens.
        bonds: Its number of bonds to other atoms of the graph, which has no hydrogens.
        aromatic: Whether it is aromatic.
        in_ring: Whether it is in a ring.
        edge_ptr: Atom a is the source of the edges from edge_ptr[a] up to edge_ptr[a + 1], [atoms + 1].
        source: The atom at which each edge starts, [edges]. Each bond is two edges, one in each direction.
        target: The atom at which it ends.
        bond_type: The code of its bond's type, such as `chemistry.DOUBLE`.
    """

    def __init__(self, graphs: Graphs, atom_encoding: Encoding, bond_encoding: Encoding) -> None:
        def atom_codes(column: int) -> np.ndarray:
            return atom_encoding.values.astype(np.int16)[graphs.hot[:, column]]

        self.atom_ptr = graphs.node_ptr
        self.molecule = graphs.owner
        self.element = atom_codes(chemistry.ELEMENT)
        self.charge = atom_codes(chemistry.CHARGE) - chemistry.NEUTRAL
        self.hydrogens = atom_codes(chemistry.HYDROGENS)
        self.aromatic = atom_codes(chemistry.IS_AROMATIC) == 1
        self.in_ring = atom_codes(chemistry.IN_RING) == 1

        self.source = np.ascontiguousarray(graphs.ends[0], np.int64)
        self.target = np.ascontiguousarray(graphs.ends[1], np.int64)
        self.bond_type = bond_encoding.values.astype(np.int16)[graphs.edge_hot[:, chemistry.BOND_TYPE]]
        self.bonds = np.bincount(self.source, minlength=len(self.element))
        self.edge_ptr = np.append(0, np.cumsum(self.bonds))

    @property
    def molecules(self) -> int:
        """The number of molecules."""
        return len(self.atom_ptr) - 1

    def is_element(self, *elements: int) -> np.ndarray:
        """Return a mask of the atoms that have one of these atomic numbers, [atoms]."""
        return _is_among(self.element, elements)

    def count_bonds(self, bond_type: int) -> np.ndarray:
        """Return how many bonds of this type each atom has, [atoms]."""
        return np.bincount(self.source[self.bond_type == bond_type], minlength=len(self.element))

    def count_neighbours(self, wanted: np.ndarray, *bond_types: int) -> np.ndarray:
        """Return how many of each atom's neighbours are in the mask `wanted`, [atoms].

        Args:
            wanted: The atoms that count, bool [atoms].
            *bond_types: If any are given, only the neighbours across a bond of such a type count.
        """
        counts_as_neighbour = wanted.take(self.target)
        if bond_types:
            counts_as_neighbour &= _is_among(self.bond_type, bond_types)
        return np.bincount(self.source[counts_as_neighbour], minlength=len(self.element))

    def has_neighbour(self, wanted: np.ndarray, *bond_types: int) -> np.ndarray:
        """Return a mask of the atoms for which `count_neighbours` is above 0, [atoms]."""
        return self.count_neighbours(wanted, *bond_types) > 0

    def total(self, values: np.ndarray) -> np.ndarray:
        """Add up values [atoms] over each molecule's atoms. The result is float64, [molecules]."""
        return np.add.reduceat(values, self.atom_ptr[:-1], dtype=float)

    def count_types(self, types: np.ndarray, type_count: int, weights: np.ndarray | None = None) -> np.ndarray:
        """Count each molecule's atoms of each type.

        Args:
            types: Each atom's type, from 0 to below `type_count`, [atoms].
            type_count: The number of types.
            weights: How much each atom counts, [atoms]. By default it is 1.

        Returns:
            The counts, [molecules, type_count].
        """
        cells = self.molecule * type_count + types
        return np.bincount(cells, weights, minlength=self.molecules * type_count).reshape(-1, type_count)


def _is_among(codes: np.ndarray, wanted: tuple[int, ...]) -> np.ndarray:
    """Return what `np.isin` does. For so few wanted codes, this is several times faster."""
    return np.logical_or.reduce([codes == code for code in wanted])
