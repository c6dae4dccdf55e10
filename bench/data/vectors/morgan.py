"""The Morgan fingerprint of radius 2, with counts (Rogers and Hahn, 2010).

An *environment* is an atom together with all that lies within 0, 1 or 2 bonds of it. Each environment is hashed to one
of `BITS` columns, and the fingerprint counts how many land in each. The hashes are those of RDKit's `MorganGenerator`,
so a column means what that generator's bit of the same number does.
"""

import numpy as np
from numba import njit

from bench.data.splitmix import compiled_with_splitmix, splitmix64
from bench.data.vectors.atom_table import AtomTable

BITS = 1024
RADIUS = 2

_LOW_32_BITS = 0xFFFFFFFF


def morgan_counts(atoms: AtomTable) -> np.ndarray:
    """Return each molecule's fingerprint as float32, [molecules, BITS]."""
    isotope = np.zeros_like(atoms.element)  # Isotopes are not read.
    properties = [atoms.element, atoms.bonds + atoms.hydrogens, atoms.hydrogens, atoms.charge, isotope]
    counts = np.zeros((atoms.molecules, BITS), np.float32)
    _count_environments(
        np.column_stack(properties).astype(np.int64),
        atoms.in_ring,
        atoms.atom_ptr,
        atoms.edge_ptr,
        atoms.target,
        atoms.bond_type,
        counts,
    )
    return counts


@njit(inline="always")
def _combine(seed: int, value: int) -> int:
    """Mix a value into a hash of 32 bits, as Boost's `hash_combine` does."""
    return (seed ^ ((value & _LOW_32_BITS) + 0x9E3779B9 + (seed << 6) + (seed >> 2))) & _LOW_32_BITS


@njit
def _widened_hash(
    atom: int, layer: int, hashes: np.ndarray, edge_ptr: np.ndarray, target: np.ndarray, bond_type: np.ndarray
) -> int:
    """Return the hash of an atom's environment of the radius `layer + 1`, from all atoms' hashes at `layer`."""
    widened = _combine(layer, hashes[atom])
    # The neighbours are taken in the order of their bond's type and then their hash. An atom has so few that picking
    # the next one each time is faster than sorting them.
    previous_key = -1
    while True:
        least_key = -1
        repeats = 0
        for edge in range(edge_ptr[atom], edge_ptr[atom + 1]):
            key = (np.int64(bond_type[edge]) << 32) + hashes[target[edge]]
            if key > previous_key and (least_key < 0 or key < least_key):
                least_key = key
                repeats = 0
            repeats += key == least_key
        if least_key < 0:
            return widened
        for _ in range(repeats):
            widened = _combine(widened, _combine(_combine(0, least_key >> 32), least_key))
        previous_key = least_key


@njit
def _bond_set_key(atom: int, radius: int, edge_ptr: np.ndarray, target: np.ndarray) -> np.uint64:
    """Return a hash of the set of bonds in an atom's environment of radius 1 or 2."""
    key = np.uint64(0)
    for edge in range(edge_ptr[atom], edge_ptr[atom + 1]):
        neighbour = target[edge]
        key += splitmix64(np.uint64((min(atom, neighbour) << 32) + max(atom, neighbour)))
        if radius == 1:
            continue
        for outer_edge in range(edge_ptr[neighbour], edge_ptr[neighbour + 1]):
            outer = target[outer_edge]
            is_counted_elsewhere = outer == atom
            for other_edge in range(edge_ptr[atom], edge_ptr[atom + 1]):
                # In a ring of three, a bond joins two neighbours. It is counted from the first of them.
                is_counted_elsewhere |= target[other_edge] == outer and outer < neighbour
            if not is_counted_elsewhere:
                key += splitmix64(np.uint64((min(neighbour, outer) << 32) + max(neighbour, outer)))
    return key


@compiled_with_splitmix
def _count_environments(
    properties: np.ndarray,
    in_ring: np.ndarray,
    atom_ptr: np.ndarray,
    edge_ptr: np.ndarray,
    target: np.ndarray,
    bond_type: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each molecule's environments to `counts`. Of several with the same bonds, only the smallest one counts."""
    atoms = len(properties)
    hashes = np.zeros((RADIUS + 1, atoms), np.int64)
    bond_sets = np.zeros((RADIUS + 1, atoms), np.uint64)
    for atom in range(atoms):
        for value in properties[atom]:
            hashes[0, atom] = _combine(hashes[0, atom], value)
        if in_ring[atom]:
            hashes[0, atom] = _combine(hashes[0, atom], 1)
    for radius in range(1, RADIUS + 1):
        for atom in range(atoms):
            hashes[radius, atom] = _widened_hash(atom, radius - 1, hashes[radius - 1], edge_ptr, target, bond_type)
            bond_sets[radius, atom] = _bond_set_key(atom, radius, edge_ptr, target)

    for molecule in range(len(counts)):
        own_atoms = range(atom_ptr[molecule], atom_ptr[molecule + 1])
        for atom in own_atoms:
            counts[molecule, hashes[0, atom] % BITS] += 1
            for radius in range(1, RADIUS + 1):
                is_repeat = False
                for other_radius in range(radius + 1):
                    for other in own_atoms:
                        if bond_sets[other_radius, other] == bond_sets[radius, atom]:
                            other_rank = (other_radius, hashes[other_radius, other], other)
                            is_repeat |= other_rank < (radius, hashes[radius, atom], atom)
                if not is_repeat:
                    counts[molecule, hashes[radius, atom] % BITS] += 1
