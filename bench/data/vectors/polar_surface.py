"""The topological polar surface area (Ertl, Rohde and Selzer, 2000), of nitrogen and oxygen as RDKit counts it."""

from typing import NamedTuple

import numpy as np

from bench.data.chemistry import AROMATIC, DOUBLE, SINGLE, TRIPLE
from bench.data.vectors.atom_table import NITROGEN, OXYGEN, AtomTable


class _PolarAtom(NamedTuple):
    """A kind of nitrogen or oxygen: its hydrogens, its charge, and how many bonds of each type it has."""

    element: int
    hydrogens: int = 0
    charge: int = 0
    single: int = 0
    double: int = 0
    triple: int = 0
    aromatic: int = 0


_AREAS = {
    _PolarAtom(NITROGEN, single=3): 3.24,
    _PolarAtom(NITROGEN, single=1, double=1): 12.36,
    _PolarAtom(NITROGEN, triple=1): 23.79,
    _PolarAtom(NITROGEN, single=1, double=2): 11.68,
    _PolarAtom(NITROGEN, double=1, triple=1): 13.60,
    _PolarAtom(NITROGEN, hydrogens=1, single=2): 12.03,
    _PolarAtom(NITROGEN, hydrogens=1, double=1): 23.85,
    _PolarAtom(NITROGEN, hydrogens=2, single=1): 26.02,
    _PolarAtom(NITROGEN, charge=1, single=4): 0.0,
    _PolarAtom(NITROGEN, charge=1, single=2, double=1): 3.01,
    _PolarAtom(NITROGEN, charge=1, single=1, triple=1): 4.36,
    _PolarAtom(NITROGEN, charge=1, hydrogens=1, single=3): 4.44,
    _PolarAtom(NITROGEN, charge=1, hydrogens=1, single=1, double=1): 13.97,
    _PolarAtom(NITROGEN, charge=1, hydrogens=2, single=2): 16.61,
    _PolarAtom(NITROGEN, charge=1, hydrogens=2, double=1): 25.59,
    _PolarAtom(NITROGEN, charge=1, hydrogens=3, single=1): 27.64,
    _PolarAtom(NITROGEN, aromatic=2): 12.89,
    _PolarAtom(NITROGEN, aromatic=3): 4.41,
    _PolarAtom(NITROGEN, single=1, aromatic=2): 4.93,
    _PolarAtom(NITROGEN, double=1, aromatic=2): 8.39,
    _PolarAtom(NITROGEN, hydrogens=1, aromatic=2): 15.79,
    _PolarAtom(NITROGEN, charge=1, aromatic=3): 4.10,
    _PolarAtom(NITROGEN, charge=1, single=1, aromatic=2): 3.88,
    _PolarAtom(NITROGEN, charge=1, hydrogens=1, aromatic=2): 14.14,
    _PolarAtom(OXYGEN, single=2): 9.23,
    _PolarAtom(OXYGEN, double=1): 17.07,
    _PolarAtom(OXYGEN, hydrogens=1, single=1): 20.23,
    _PolarAtom(OXYGEN, charge=-1, single=1): 23.06,
    _PolarAtom(OXYGEN, aromatic=2): 13.14,
}
"""The area of each kind of atom, in square ångströms."""

_AREAS_IN_A_RING_OF_THREE = {
    _PolarAtom(NITROGEN, single=3): 3.01,
    _PolarAtom(NITROGEN, hydrogens=1, single=2): 21.94,
    _PolarAtom(OXYGEN, single=2): 12.53,
}


def polar_areas(atoms: AtomTable, smallest_ring: np.ndarray) -> np.ndarray:
    """Return each atom's share of its molecule's polar surface area, [atoms].

    Args:
        atoms: The molecules.
        smallest_ring: The size of the smallest ring through each atom, [atoms].
    """
    polar = np.flatnonzero(atoms.is_element(NITROGEN, OXYGEN))
    bond_counts = [atoms.count_bonds(bond_type) for bond_type in (SINGLE, DOUBLE, TRIPLE, AROMATIC)]
    kinds = np.stack([values[polar] for values in (atoms.element, atoms.hydrogens, atoms.charge, *bond_counts)])

    # A kind that is not listed gets an estimate from its bonds and its hydrogens.
    bonds = atoms.bonds[polar]
    estimates = np.where(atoms.element[polar] == NITROGEN, 30.5 - 8.2 * bonds, 28.5 - 8.6 * bonds)
    areas = np.maximum(estimates + 1.5 * atoms.hydrogens[polar], 0)
    for kind, area in _AREAS.items():
        is_kind = (kinds == np.array(kind)[:, None]).all(axis=0)
        areas[is_kind] = area
        areas[is_kind & (smallest_ring[polar] == 3)] = _AREAS_IN_A_RING_OF_THREE.get(kind, area)

    of_every_atom = np.zeros(len(atoms.element))
    of_every_atom[polar] = areas
    return of_every_atom
