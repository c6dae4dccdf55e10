"""Descriptors: numbers that describe a whole molecule, such as its size, its logP and its counts of functional groups.

Each is brought to a scale of about 1 or less by a fixed formula, so none depends on any other molecule.
"""

import numpy as np

from bench.data.chemistry import DOUBLE, SINGLE, TRIPLE
from bench.data.vectors.atom_table import CARBON, NITROGEN, OXYGEN, AtomTable
from bench.data.vectors.crippen import crippen_contributions
from bench.data.vectors.groups import functional_groups
from bench.data.vectors.paths import Paths, shortest_paths
from bench.data.vectors.polar_surface import polar_areas

DESCRIPTORS = 238
"""The number of descriptors."""

_ROLES = ("donor", "acceptor", "acid", "base", "hydrophobe", "aromatic")
"""The groups whose distances from each other are counted."""

_RANGE_OF_DISTANCE = np.array([0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 4])
"""Pairs of atoms are counted at 1 or 2 bonds apart, at 3 or 4, at 5 or 6, at 7 or 8, and at 9 to 11."""

# The more columns a family of counts has, the smaller they are made, so that no family drowns the others.
_ATOM_COUNT_SCALE = 0.5
_PAIR_COUNT_SCALE = 0.2

_LARGEST_RING_COUNTED = 8
"""Larger rings are counted with those of this size."""


def descriptors(atoms: AtomTable) -> np.ndarray:
    """Return the descriptors of each molecule as float64, [molecules, descriptors]. All of them are finite."""
    groups = functional_groups(atoms)
    paths = shortest_paths(atoms, np.column_stack([groups[role] for role in _ROLES]), _RANGE_OF_DISTANCE)
    crippen = crippen_contributions(atoms)
    polar_area = atoms.total(polar_areas(atoms, paths.smallest_ring))
    properties = _properties(atoms, paths, atoms.total(crippen.log_p), atoms.total(crippen.refractivity), polar_area)

    group_counts = np.column_stack([atoms.total(is_in_group) for is_in_group in groups.values()])
    first_roles, second_roles = np.triu_indices(len(_ROLES))
    pair_counts = paths.pairs[:, first_roles, second_roles].reshape(atoms.molecules, -1)
    ring_atoms = atoms.count_types(paths.smallest_ring.clip(max=_LARGEST_RING_COUNTED), _LARGEST_RING_COUNTED + 1)
    return np.hstack(
        [
            properties,
            np.log1p(group_counts),
            _ATOM_COUNT_SCALE * np.log1p(crippen.type_counts),
            _ATOM_COUNT_SCALE * np.log1p(ring_atoms[:, 3:]),
            _PAIR_COUNT_SCALE * np.log1p(pair_counts),
        ]
    )


def _properties(
    atoms: AtomTable, paths: Paths, log_p: np.ndarray, refractivity: np.ndarray, polar_area: np.ndarray
) -> np.ndarray:
    """Return the properties that any molecule has, such as its size, each about 0 for a usual drug."""
    size = np.diff(atoms.atom_ptr)
    carbon = atoms.element == CARBON
    polar = atoms.is_element(NITROGEN, OXYGEN)
    # The sum of the shares is a whole number but for rounding, which depends on the order of the atoms.
    fragments = atoms.total(1 / paths.fragment_size).round()
    rings = atoms.total(atoms.bonds) / 2 - size + fragments
    unsaturated = atoms.aromatic | (atoms.count_bonds(DOUBLE) > 0) | (atoms.count_bonds(TRIPLE) > 0)
    mean_distance = atoms.total(paths.distance_sum) / atoms.total(paths.fragment_size)

    can_turn = (atoms.bonds > 1) & (atoms.count_bonds(TRIPLE) == 0)
    is_rotatable = (atoms.bond_type == SINGLE) & ~paths.edge_in_ring & can_turn[atoms.source] & can_turn[atoms.target]
    rotatable_bonds = np.bincount(atoms.molecule[atoms.source[is_rotatable]], minlength=atoms.molecules) / 2

    # Each property comes with a round value that is usual for a drug, and a usual distance from that value.
    properties = [
        (log_p, 2.5, 1.5),
        (log_p / size, 0.1, 0.1),
        (refractivity, 90, 30),
        (polar_area, 70, 30),
        (polar_area / size, 3, 1.5),
        (size, 24, 8),
        (atoms.total(atoms.element + atoms.hydrogens), 180, 60),  # electrons, which stand in for the weight
        (atoms.total(atoms.hydrogens), 20, 8),
        (atoms.total(polar), 5, 2.5),
        (atoms.total(polar * atoms.hydrogens), 1.5, 1.5),
        (atoms.total(~carbon) / size, 0.25, 0.12),
        (atoms.total(atoms.aromatic), 12, 6),
        (atoms.total(atoms.aromatic) / size, 0.45, 0.25),
        (atoms.total(atoms.in_ring) / size, 0.6, 0.25),
        (atoms.total(carbon & ~unsaturated) / np.maximum(atoms.total(carbon), 1), 0.35, 0.25),
        (rings, 3, 1.5),
        (rotatable_bonds, 5, 3),
        (rotatable_bonds / size, 0.2, 0.12),
        (atoms.total(atoms.bonds >= 3) / size, 0.3, 0.1),
        (np.maximum.reduceat(paths.farthest, atoms.atom_ptr[:-1]), 12, 4),
        (mean_distance, 5, 1.5),
        (atoms.total(atoms.charge), 0, 1),
        (fragments, 1, 1),
    ]
    # arcsinh is linear near 0 and logarithmic far from it, so that a huge molecule cannot drown the others.
    return np.column_stack([np.arcsinh((values - usual) / distance) for values, usual, distance in properties])
