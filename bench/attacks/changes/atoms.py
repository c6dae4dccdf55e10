"""Changes that leave a valid molecule, with the features and the atom order that reading its SMILES would give.

They work on the features directly, without RDKit. So they include only changes whose effect is local: hybridisation,
conjugation and aromaticity stay as they were elsewhere. A molecule that offers no place for a change stays as it is.
The package's docstring describes the arguments that all changes take.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bench.attacks.changes.randomness import GraphRandom
from bench.attacks.changes.surgery import EdgeFeatures, beside_a_donor, keep_nodes, with_edges, with_leaves
from bench.data import chemistry
from bench.data.chemistry import CHARGE, DEGREE, ELEMENT, HYBRIDISATION, HYDROGENS, IS_AROMATIC, NEUTRAL, RADICALS, SP3
from bench.data.dataset import Dataset
from bench.data.graphs import Graphs

CARBON = 6
NITROGEN = 7
OXYGEN = 8
FLUORINE = 9
SULFUR = 16
CHLORINE = 17
BROMINE = 35
IODINE = 53

_VALENCE = np.zeros(119, np.int64)
"""The usual number of bonds, by atomic number. It is 0 for the elements that changes leave alone."""
_VALENCE[[FLUORINE, CHLORINE, BROMINE, IODINE]] = 1
_VALENCE[[OXYGEN, SULFUR]] = 2
_VALENCE[NITROGEN] = 3
_VALENCE[CARBON] = 4

_HOST_ELEMENTS = (CARBON, NITROGEN, OXYGEN)
"""The elements on which a hydrogen and another atom may take each other's place."""
_NEW_ELEMENTS = np.array([CARBON, FLUORINE, CHLORINE, NITROGEN, OXYGEN, SULFUR])
"""The elements that a change may bring in."""
_NEVER_CONJUGATE = 3
"""So many at the start of `_NEW_ELEMENTS`. The rest conjugate with a double bond, so they need saturated neighbours."""

_Step = Callable[[Graphs, GraphRandom, Dataset], Graphs]
"""A function that changes one atom of each molecule."""


def add_atom(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Replace `size` hydrogens of each molecule by other atoms, one after another."""
    return _in_turn([_add_one], graphs, size, random, data)


def remove_atom(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Replace `size` atoms at the ends of each molecule by hydrogens, one after another."""
    return _in_turn([_remove_one], graphs, size, random, data)


def replace_atom(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Change the element of `size` atoms of each molecule, one after another."""
    return _in_turn([_replace_one], graphs, size, random, data)


def edit_atoms(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Add, replace and remove an atom in turn, for `size` steps in all."""
    return _in_turn([_add_one, _replace_one, _remove_one], graphs, size, random, data)


def join_molecule(graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Bond each molecule to a donor, which is larger than about a share `size` of the dataset.

    The bond goes from a carbon of the molecule to a saturated carbon of the donor. If either has none with a hydrogen
    to spare, the two make a mixture.
    """
    combined, is_own = beside_a_donor(graphs, size, random, data)
    atoms = _Atoms(combined, data)
    free_carbon = atoms.ordinary & (atoms.element == CARBON) & (atoms.hydrogens > 0)
    own_sites = free_carbon & is_own
    donor_sites = free_carbon & ~is_own & atoms.saturated
    can_join = atoms.in_a_molecule_with(own_sites) & atoms.in_a_molecule_with(donor_sites)

    own_ends, _ = atoms.choose(own_sites & can_join, random)
    donor_ends, _ = atoms.choose(donor_sites & can_join, random)
    ends = np.stack([own_ends, donor_ends])
    joined = with_edges(_with_hydrogens(atoms, ends.ravel(), -1, data), ends, _single_bonds(len(own_ends), data))
    return chemistry.in_atom_order(joined, data.node_encoding, data.edge_encoding)


class _Atoms:
    """What the changes need to know about the atoms of many molecules. Every array has one row for each atom.

    Attributes:
        graphs: The molecules.
        codes: Each atom's properties, in the columns that `bench.data.chemistry` names.
        element: Its atomic number.
        hydrogens: Its number of hydrogens.
        bonds: Its number of bonds to other atoms of the graph.
        ordinary: Whether it is neutral, no radical, and of an element in `_VALENCE`.
        conjugated: Whether any of its bonds is conjugated.
        saturated: Whether it is ordinary and has its usual number of bonds, all of them single.
    """

    def __init__(self, graphs: Graphs, data: Dataset) -> None:
        codes = data.node_encoding.values[graphs.hot]
        bond_codes = data.edge_encoding.values[graphs.edge_hot]
        self.graphs = graphs
        self.codes = codes
        self.element = codes[:, ELEMENT]
        self.hydrogens = codes[:, HYDROGENS]
        self.bonds = self._count_bonds(np.ones(len(bond_codes), bool))
        self.ordinary = (codes[:, CHARGE] == NEUTRAL) & (codes[:, RADICALS] == 0) & (_VALENCE[self.element] > 0)
        self.conjugated = self._count_bonds(bond_codes[:, chemistry.CONJUGATED] == 1) > 0
        all_single = self._count_bonds(bond_codes[:, chemistry.BOND_TYPE] != chemistry.SINGLE) == 0
        self.saturated = self.ordinary & all_single & (codes[:, DEGREE] == _VALENCE[self.element])

    def _count_bonds(self, mask: np.ndarray) -> np.ndarray:
        """Return how many of each atom's bonds are in the mask [edges]."""
        return np.bincount(self.graphs.ends[0][mask], minlength=len(self.codes))

    def bonded_only_to(self, mask: np.ndarray) -> np.ndarray:
        """Return a mask of the atoms whose neighbours are all in the mask [atoms]."""
        return self._count_bonds(~mask[self.graphs.ends[1]]) == 0

    def in_a_molecule_with(self, mask: np.ndarray) -> np.ndarray:
        """Return a mask of the atoms whose molecule has an atom in the mask [atoms]."""
        return np.isin(self.graphs.owner, self.graphs.owner[mask])

    def choose(self, allowed: np.ndarray, random: GraphRandom) -> tuple[np.ndarray, np.ndarray]:
        """Draw one atom of the mask `allowed` from each molecule that has any.

        Returns:
            The chosen atoms, and for each a uniform number from [0, 1) with which to make a further choice.
        """
        counts = np.bincount(self.graphs.owner[allowed], minlength=len(self.graphs))
        draws = np.minimum(counts, 1)
        first_allowed = (np.cumsum(counts) - counts)[counts > 0]
        chosen = np.flatnonzero(allowed)[first_allowed + random.below(counts, draws)]
        return chosen, random.uniform(draws)


def _in_turn(steps: Sequence[_Step], graphs: Graphs, size: float, random: GraphRandom, data: Dataset) -> Graphs:
    """Take `size` steps, and at least one, going round the list. Then put the atoms in their canonical order."""
    for turn in range(max(int(size), 1)):
        step = steps[turn % len(steps)]
        graphs = step(graphs, random, data)
    return chemistry.in_atom_order(graphs, data.node_encoding, data.edge_encoding)


def _add_one(graphs: Graphs, random: GraphRandom, data: Dataset) -> Graphs:
    """Replace a hydrogen by a methyl group or, on a carbon, by any of `_NEW_ELEMENTS` that suits it."""
    atoms = _Atoms(graphs, data)
    allowed = atoms.ordinary & np.isin(atoms.element, _HOST_ELEMENTS) & (atoms.hydrogens > 0)
    hosts, uniform = atoms.choose(allowed, random)

    choices_on_carbon = np.where(atoms.saturated[hosts], len(_NEW_ELEMENTS), _NEVER_CONJUGATE)
    choices = np.where(atoms.element[hosts] == CARBON, choices_on_carbon, 1)
    elements = _NEW_ELEMENTS[(uniform * choices).astype(int)]
    grown, leaves = with_leaves(_with_hydrogens(atoms, hosts, -1, data), hosts, _single_bonds(len(hosts), data))
    return _with_codes(grown, leaves, _saturated_codes(elements, bonds=1), data)


def _remove_one(graphs: Graphs, random: GraphRandom, data: Dataset) -> Graphs:
    """Replace an atom that has just one bond, a single one, by a hydrogen."""
    atoms = _Atoms(graphs, data)
    can_host = atoms.ordinary & np.isin(atoms.element, _HOST_ELEMENTS) & (atoms.hydrogens < 4)
    # An aromatic ring stays conjugated whatever it loses.
    keeps_conjugation = ~atoms.conjugated | atoms.bonded_only_to(atoms.codes[:, IS_AROMATIC] == 1)
    allowed = atoms.saturated & (atoms.bonds == 1) & atoms.bonded_only_to(can_host) & keeps_conjugation
    removed, _ = atoms.choose(allowed, random)

    hosts = graphs.ends[1][np.searchsorted(graphs.ends[0], removed)]
    kept = ~np.isin(np.arange(len(atoms.codes)), removed)
    return keep_nodes(_with_hydrogens(atoms, hosts, 1, data), kept)


def _replace_one(graphs: Graphs, random: GraphRandom, data: Dataset) -> Graphs:
    """Replace a saturated atom whose neighbours are carbon by another element that can have as many bonds."""
    atoms = _Atoms(graphs, data)
    carbon = atoms.ordinary & (atoms.element == CARBON)
    among_saturated_carbon = atoms.bonded_only_to(carbon & atoms.saturated)
    # For each atom, which of the new elements could take its place: [atoms, elements].
    fits = (_VALENCE[_NEW_ELEMENTS] >= atoms.bonds[:, None]) & (atoms.element[:, None] != _NEW_ELEMENTS)
    fits[:, _NEVER_CONJUGATE:] &= among_saturated_carbon[:, None]
    allowed = atoms.saturated & ~atoms.conjugated & atoms.bonded_only_to(carbon)
    allowed &= among_saturated_carbon | (atoms.bonds == 1)
    allowed &= (atoms.bonds > 0) & fits.any(1)
    replaced, uniform = atoms.choose(allowed, random)

    fitting = fits[replaced]
    choice = (fitting.cumsum(1) > (uniform * fitting.sum(1))[:, None]).argmax(1)
    codes = _saturated_codes(_NEW_ELEMENTS[choice], atoms.bonds[replaced], atoms.codes[replaced, chemistry.IN_RING])
    return _with_codes(graphs, replaced, codes, data)


def _saturated_codes(elements: np.ndarray, bonds: np.ndarray | int, in_ring: np.ndarray | int = 0) -> np.ndarray:
    """Return the codes of neutral atoms that have so many single bonds, and hydrogens for the rest of their valence."""
    codes = np.zeros((len(elements), chemistry.IN_RING + 1), np.int64)
    codes[:, ELEMENT] = elements
    codes[:, DEGREE] = _VALENCE[elements]
    codes[:, HYDROGENS] = _VALENCE[elements] - bonds
    codes[:, CHARGE] = NEUTRAL
    codes[:, HYBRIDISATION] = SP3
    codes[:, chemistry.IN_RING] = in_ring
    return codes


def _with_codes(graphs: Graphs, rows: np.ndarray, codes: np.ndarray, data: Dataset) -> Graphs:
    """Return the molecules with these codes for the atoms in `rows`."""
    hot = graphs.hot.copy()
    hot[rows] = data.node_encoding.hot(codes)
    return replace(graphs, hot=hot)


def _with_hydrogens(atoms: _Atoms, rows: np.ndarray, added: int, data: Dataset) -> Graphs:
    """Return the molecules with so many more hydrogens on each of the atoms in `rows`."""
    codes = atoms.codes[rows]
    codes[:, HYDROGENS] += added
    return _with_codes(atoms.graphs, rows, codes, data)


def _single_bonds(count: int, data: Dataset) -> EdgeFeatures:
    """Return the features of so many single bonds, which have no stereochemistry and are not conjugated."""
    codes = np.tile([chemistry.SINGLE, 0, 0], (count, 1))
    return np.empty((count, 0), np.float32), data.edge_encoding.hot(codes)
