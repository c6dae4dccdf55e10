"""What the shortest paths between a molecule's atoms say about its rings, its shape and the places of its groups."""

from typing import NamedTuple

import numpy as np

from bench.data.compiling import compiled
from bench.data.vectors.atom_table import AtomTable


class Paths(NamedTuple):
    """The results of a breadth-first search from every atom. A *fragment* is a connected part of a molecule.

    Attributes:
        smallest_ring: The number of atoms in the smallest ring through each atom, or 0 if there is none, [atoms].
        edge_in_ring: Whether each edge's bond is in a ring, [edges].
        fragment_size: The number of atoms in each atom's fragment, [atoms].
        farthest: The number of bonds from each atom to the farthest one of its fragment, [atoms].
        distance_sum: The sum of its distances to all atoms of its fragment, [atoms].
        pairs: How often an atom of one role is at some distance from an atom of another,
            [molecules, roles, roles, ranges of distance].
    """

    smallest_ring: np.ndarray
    edge_in_ring: np.ndarray
    fragment_size: np.ndarray
    farthest: np.ndarray
    distance_sum: np.ndarray
    pairs: np.ndarray


def shortest_paths(atoms: AtomTable, roles: np.ndarray, range_of_distance: np.ndarray) -> Paths:
    """Search each molecule from each of its atoms.

    Args:
        atoms: The molecules.
        roles: Which roles each atom has, such as that of an acid, bool [atoms, roles].
        range_of_distance: For the distances of 1, 2, 3 ... bonds, the number of the range in which pairs of atoms are
            counted. Pairs that are further apart are not counted.
    """
    atom_count, role_count = roles.shape
    paths = Paths(
        smallest_ring=np.zeros(atom_count, np.int64),
        edge_in_ring=np.zeros(len(atoms.target), bool),
        fragment_size=np.zeros(atom_count, np.int64),
        farthest=np.zeros(atom_count, np.int64),
        distance_sum=np.zeros(atom_count, np.int64),
        pairs=np.zeros((atoms.molecules, role_count, role_count, range_of_distance.max() + 1), np.int64),
    )
    _search(atoms.molecule, atoms.edge_ptr, atoms.target, np.ascontiguousarray(roles), range_of_distance, paths)
    return paths


@compiled
def _search(
    molecule: np.ndarray,
    edge_ptr: np.ndarray,
    target: np.ndarray,
    roles: np.ndarray,
    range_of_distance: np.ndarray,
    paths: Paths,
) -> None:
    """Fill the arrays of `paths`, which start as zeros."""
    atom_count, role_count = roles.shape
    queue = np.empty(atom_count, np.int64)
    distance = np.empty(atom_count, np.int64)
    reached_from = np.full(atom_count, -1)  # the root of the latest search that reached each atom
    branch = np.empty(atom_count, np.int64)  # the edge by which the path to each atom leaves the root

    for root in range(atom_count):
        queue[0] = root
        distance[root] = 0
        reached_from[root] = root
        visited = 0
        reached = 1
        while visited < reached:
            atom = queue[visited]
            visited += 1
            paths.distance_sum[root] += distance[atom]
            for edge in range(edge_ptr[atom], edge_ptr[atom + 1]):
                neighbour = target[edge]
                if reached_from[neighbour] != root:
                    reached_from[neighbour] = root
                    distance[neighbour] = distance[atom] + 1
                    branch[neighbour] = edge if atom == root else branch[atom]
                    queue[reached] = neighbour
                    reached += 1
                elif atom != root and neighbour != root and branch[neighbour] != branch[atom]:
                    # Two branches meet, and so close a ring through the root.
                    paths.edge_in_ring[branch[atom]] = True
                    ring = distance[atom] + distance[neighbour] + 1
                    if paths.smallest_ring[root] == 0 or ring < paths.smallest_ring[root]:
                        paths.smallest_ring[root] = ring
        paths.fragment_size[root] = reached
        paths.farthest[root] = distance[queue[reached - 1]]

        for role in range(role_count):
            if not roles[root, role]:
                continue
            own_pairs = paths.pairs[molecule[root], role]
            for place in range(1, reached):
                atom = queue[place]
                if distance[atom] > len(range_of_distance):
                    break
                distance_range = range_of_distance[distance[atom] - 1]
                for other_role in range(role_count):
                    own_pairs[other_role, distance_range] += roles[atom, other_role]
