"""The atom types of Wildman and Crippen (1999), whose contributions add up to a logP and a molar refractivity.

The types have the paper's names, and are told apart as RDKit's `Crippen` does. An atom gets the first that fits.
"""

from typing import NamedTuple

import numpy as np

from bench.data.chemistry import AROMATIC, DOUBLE, SINGLE, TRIPLE
from bench.data.vectors.atom_table import (
    BROMINE,
    CARBON,
    CHLORINE,
    FLUORINE,
    HALOGENS,
    HYDROGEN,
    IODINE,
    NITROGEN,
    OXYGEN,
    PHOSPHORUS,
    SULFUR,
    AtomTable,
)

_ALKALI_METALS = (3, 11, 19, 37, 55)
_OTHER_MAIN_GROUP_METALS = (4, 12, 20, 38, 56, 5, 13, 31, 49, 81, 14, 32, 50, 82, 33, 51, 83, 34, 52, 84)
_TRANSITION_METALS = (*range(21, 31), *range(39, 49), *range(72, 81))


class _Type(NamedTuple):
    """One atom type: its name, its two contributions, and a mask [atoms] of the atoms that it fits."""

    name: str
    log_p: float
    refractivity: float
    fits: np.ndarray


class Contributions(NamedTuple):
    """What the atom types say about some molecules.

    Attributes:
        log_p: Each atom's contribution to the logP, with that of its hydrogens, [atoms].
        refractivity: The same for the molar refractivity.
        type_counts: How many atoms of each type each molecule has, hydrogens included, [molecules, types].
    """

    log_p: np.ndarray
    refractivity: np.ndarray
    type_counts: np.ndarray


def crippen_contributions(atoms: AtomTable) -> Contributions:
    """Give each atom and each hydrogen its type, and look up what it contributes."""
    kinds = _Kinds(atoms)
    heavy_types = [*_carbons(atoms, kinds), *_nitrogens(atoms, kinds), *_oxygens(atoms, kinds), *_others(atoms, kinds)]
    of_atoms = _contributions(atoms, heavy_types, np.ones(len(atoms.element)))
    of_hydrogens = _contributions(atoms, _hydrogens(atoms, kinds), atoms.hydrogens)
    return Contributions(
        log_p=of_atoms.log_p + of_hydrogens.log_p,
        refractivity=of_atoms.refractivity + of_hydrogens.refractivity,
        type_counts=np.hstack([of_atoms.type_counts, of_hydrogens.type_counts]),
    )


def _contributions(atoms: AtomTable, types: list[_Type], amounts: np.ndarray) -> Contributions:
    """Give each atom the first of the types that fits it, and count it `amounts` [atoms] times. The last fits all."""
    type_of_atom = np.stack([atom_type.fits for atom_type in types], axis=1).argmax(axis=1)
    log_p = np.array([atom_type.log_p for atom_type in types])
    refractivity = np.array([atom_type.refractivity for atom_type in types])
    counts = atoms.count_types(type_of_atom, len(types), amounts)
    return Contributions(log_p[type_of_atom] * amounts, refractivity[type_of_atom] * amounts, counts)


class _Kinds:
    """Masks [atoms] and counts that the types of several elements use. An *aliphatic* atom is one that is not aromatic.

    A neighbour is *attached* if its bond is single or aromatic.
    """

    def __init__(self, atoms: AtomTable) -> None:
        self.everything = np.ones(len(atoms.element), bool)
        self.aliphatic = ~atoms.aromatic & (atoms.element != HYDROGEN)
        self.carbon = atoms.element == CARBON
        self.aliphatic_carbon = self.carbon & self.aliphatic
        self.aromatic_carbon = self.carbon & atoms.aromatic
        self.nitrogen = atoms.element == NITROGEN
        self.oxygen = atoms.element == OXYGEN
        self.sulfur = atoms.element == SULFUR
        self.neutral = atoms.charge == 0
        self.connections = atoms.bonds + atoms.hydrogens
        self.attached_aliphatic = atoms.count_neighbours(self.aliphatic, SINGLE, AROMATIC)
        self.attached_aromatic = atoms.count_neighbours(atoms.aromatic, SINGLE, AROMATIC)
        self.attached = self.attached_aliphatic + self.attached_aromatic
        self.attached_aliphatic_carbon = atoms.count_neighbours(self.aliphatic_carbon, SINGLE, AROMATIC)
        self.attached_aromatic_carbon = atoms.count_neighbours(self.aromatic_carbon, SINGLE, AROMATIC)


def _carbons(atoms: AtomTable, kinds: _Kinds) -> list[_Type]:
    hydrogens = atoms.hydrogens
    aliphatic = kinds.aliphatic_carbon
    aromatic = kinds.aromatic_carbon
    saturated = aliphatic & (kinds.connections == 4)
    in_chain = saturated & (kinds.attached_aliphatic + hydrogens == 4)
    in_hydrocarbon = saturated & (kinds.attached_aliphatic_carbon + hydrogens == 4)
    on_ring = saturated & (kinds.attached_aromatic > 0)

    usual_heteroatom = kinds.aliphatic & atoms.is_element(NITROGEN, OXYGEN, PHOSPHORUS, SULFUR, *HALOGENS)
    unusual_heteroatom = kinds.aliphatic & ~kinds.carbon & ~usual_heteroatom
    on_heteroatom = in_chain & atoms.has_neighbour(usual_heteroatom, SINGLE)

    double_bonds_to_carbon = atoms.count_neighbours(aliphatic, DOUBLE)
    alkene = aliphatic & (double_bonds_to_carbon > 0)
    plain_alkene = alkene & ((kinds.attached_aliphatic + hydrogens == 2) | (double_bonds_to_carbon == 2))
    alkene_on_ring = alkene & (kinds.attached_aromatic > 0)
    alkene_on_ring &= (kinds.attached_aliphatic + kinds.attached_aromatic_carbon + hydrogens) > 0
    alkene_on_ring |= aliphatic & atoms.has_neighbour(aromatic, DOUBLE)

    def ring_carbon_with(substituent: np.ndarray, bond_type: int = SINGLE) -> np.ndarray:
        return aromatic & atoms.has_neighbour(substituent, bond_type)

    carbon_nitrogen_or_oxygen = kinds.aliphatic & (kinds.carbon | kinds.nitrogen | kinds.oxygen)
    return [
        _Type("C1", 0.1441, 2.503, in_hydrocarbon & (hydrogens >= 2)),
        _Type("C2", 0.0, 2.433, in_hydrocarbon),
        _Type("C3", -0.2035, 2.753, on_heteroatom & (hydrogens >= 2)),
        _Type("C4", -0.2051, 2.731, on_heteroatom),
        _Type("C5", -0.2783, 5.007, aliphatic & atoms.has_neighbour(kinds.aliphatic & ~kinds.carbon, DOUBLE)),
        _Type("C6", 0.1551, 3.513, plain_alkene),
        _Type("C7", 0.0017, 3.888, aliphatic & (kinds.connections == 2) & (atoms.count_bonds(TRIPLE) > 0)),
        _Type("C8", 0.08452, 2.464, on_ring & (hydrogens == 3) & (kinds.attached_aromatic_carbon > 0)),
        _Type("C9", -0.1444, 2.412, on_ring & (hydrogens == 3)),
        _Type("C10", -0.0516, 2.488, on_ring & (hydrogens == 2)),
        _Type("C11", 0.1193, 2.582, on_ring & (hydrogens == 1)),
        _Type("C12", -0.0967, 2.576, on_ring),
        _Type("C13", -0.5443, 4.041, ring_carbon_with(unusual_heteroatom | (atoms.element == PHOSPHORUS))),
        _Type("C14", 0.0, 3.257, ring_carbon_with(atoms.element == FLUORINE)),
        _Type("C15", 0.245, 3.564, ring_carbon_with(atoms.element == CHLORINE)),
        _Type("C16", 0.198, 3.18, ring_carbon_with(atoms.element == BROMINE)),
        _Type("C17", 0.0, 3.104, ring_carbon_with(atoms.element == IODINE)),
        _Type("C18", 0.1581, 3.35, aromatic & (hydrogens == 1)),
        _Type("C19", 0.2955, 4.346, aromatic & (atoms.count_bonds(AROMATIC) >= 3)),
        _Type("C20", 0.2713, 3.904, ring_carbon_with(atoms.aromatic)),
        _Type("C21", 0.136, 3.509, ring_carbon_with(kinds.carbon)),
        _Type("C22", 0.4619, 4.067, ring_carbon_with(kinds.nitrogen)),
        _Type("C23", 0.5437, 3.853, ring_carbon_with(kinds.oxygen)),
        _Type("C24", 0.1893, 2.673, ring_carbon_with(kinds.sulfur)),
        _Type("C25", -0.8186, 3.135, ring_carbon_with(carbon_nitrogen_or_oxygen, DOUBLE)),
        _Type("C26", 0.264, 4.305, alkene_on_ring),
        _Type("C27", 0.2148, 2.693, saturated & atoms.has_neighbour(unusual_heteroatom, SINGLE)),
        _Type("CS", 0.08129, 3.243, kinds.carbon),
    ]


def _nitrogens(atoms: AtomTable, kinds: _Kinds) -> list[_Type]:
    hydrogens = atoms.hydrogens
    aliphatic = kinds.nitrogen & kinds.aliphatic
    aromatic = kinds.nitrogen & atoms.aromatic
    neutral = aliphatic & kinds.neutral
    cation = aliphatic & (atoms.charge > 0)
    has_double_bond = atoms.count_bonds(DOUBLE) > 0
    has_triple_bond = atoms.count_bonds(TRIPLE) > 0

    iminium = atoms.has_neighbour(kinds.aliphatic, DOUBLE) & (kinds.attached_aliphatic >= 1) & (kinds.attached >= 2)
    diazo = atoms.has_neighbour(kinds.carbon, DOUBLE) & atoms.has_neighbour(kinds.nitrogen, DOUBLE)
    azide_centre = atoms.count_neighbours(aliphatic, DOUBLE) == 2
    return [
        _Type("N1", -1.019, 2.262, neutral & (hydrogens == 2) & (kinds.attached_aliphatic >= 1)),
        _Type("N2", -0.7096, 2.173, neutral & (hydrogens == 1) & (kinds.attached_aliphatic >= 2)),
        _Type("N3", -1.027, 2.827, neutral & (hydrogens == 2) & (kinds.attached >= 1)),
        _Type("N4", -0.5188, 3.0, neutral & (hydrogens == 1) & (kinds.attached >= 2)),
        _Type("N5", 0.08387, 1.757, neutral & (hydrogens == 1) & has_double_bond),
        _Type("N6", 0.1836, 2.428, neutral & has_double_bond & (kinds.attached >= 1)),
        _Type("N7", -0.3187, 1.839, neutral & (kinds.attached_aliphatic >= 3)),
        _Type("N8", -0.4458, 2.819, neutral & (kinds.attached >= 3)),
        _Type("N9", 0.01508, 1.725, neutral & has_triple_bond),
        _Type("N10", -1.95, 0.0, cation & (hydrogens >= 1) & (hydrogens <= 3)),
        _Type("N11", -0.3239, 2.202, aromatic & kinds.neutral),
        _Type("N12", -1.119, 0.0, aromatic & (atoms.charge > 0)),
        _Type("N13", -0.3396, 0.2604, cation & ((kinds.attached_aliphatic >= 4) | iminium | diazo)),
        _Type("N14", 0.2887, 3.359, (cation & (has_triple_bond | azide_centre)) | (aliphatic & (atoms.charge < 0))),
        _Type("NS", -0.4806, 2.134, kinds.nitrogen),
    ]


def _oxygens(atoms: AtomTable, kinds: _Kinds) -> list[_Type]:
    oxygen = kinds.oxygen
    anion = oxygen & (atoms.charge < 0) & (kinds.connections == 1)

    def doubly_bonded_to(partner: np.ndarray) -> np.ndarray:
        return oxygen & atoms.has_neighbour(partner, DOUBLE)

    # These describe the carbon of a carbonyl group.
    double_bonds_to_oxygen = atoms.count_neighbours(oxygen, DOUBLE)
    carbonyl = kinds.aliphatic_carbon & (double_bonds_to_oxygen > 0)
    attached_carbon = kinds.attached_aliphatic_carbon + kinds.attached_aromatic_carbon
    on_nitrogen_or_oxygen = atoms.has_neighbour(kinds.aliphatic & (kinds.nitrogen | oxygen), SINGLE)
    aliphatic_carbonyl = (kinds.attached_aliphatic_carbon >= 1) & (kinds.attached_aromatic == 0)
    aliphatic_carbonyl |= (atoms.hydrogens == 1) & on_nitrogen_or_oxygen
    aliphatic_carbonyl |= (atoms.hydrogens == 2) | (double_bonds_to_oxygen == 2)
    aromatic_carbonyl = (attached_carbon >= 1) & (kinds.attached_aromatic >= 1)

    on_nitrogen = doubly_bonded_to(kinds.nitrogen | oxygen) | (anion & atoms.has_neighbour(kinds.nitrogen, SINGLE))
    on_sulfur = doubly_bonded_to(kinds.sulfur & kinds.neutral) | (anion & atoms.has_neighbour(kinds.sulfur, SINGLE))
    return [
        _Type("O1", 0.1552, 1.08, oxygen & atoms.aromatic),
        _Type("O2", -0.2893, 0.8238, oxygen & ((atoms.hydrogens == 1) | (atoms.hydrogens == 2))),
        _Type("O3", -0.0684, 1.085, oxygen & (kinds.attached_aliphatic >= 2)),
        _Type("O4", -0.4195, 1.182, oxygen & (kinds.attached >= 2)),
        _Type("O5", 0.0335, 3.367, on_nitrogen),
        _Type("O6", -0.3339, 0.7774, on_sulfur),
        _Type("O12", -1.326, 0.0, anion & atoms.has_neighbour(carbonyl, SINGLE)),
        _Type("O7", -1.189, 0.0, anion & (kinds.attached >= 1)),
        _Type("O8", 0.1788, 3.135, doubly_bonded_to(kinds.aromatic_carbon)),
        _Type("O9", -0.1526, 0.0, doubly_bonded_to(carbonyl & aliphatic_carbonyl)),
        _Type("O10", 0.1129, 0.2215, doubly_bonded_to(carbonyl & aromatic_carbonyl)),
        _Type("O11", 0.4833, 0.389, doubly_bonded_to(carbonyl & (kinds.attached - attached_carbon >= 2))),
        _Type("OS", -0.1188, 0.6865, oxygen),
    ]


def _others(atoms: AtomTable, kinds: _Kinds) -> list[_Type]:
    element = atoms.element
    halide = atoms.is_element(*HALOGENS) & (atoms.charge == -1)
    other_ion = atoms.is_element(IODINE, *_ALKALI_METALS) & (atoms.charge > 0)
    aliphatic_sulfur = kinds.sulfur & kinds.aliphatic
    heteroatom = kinds.aliphatic & atoms.is_element(NITROGEN, OXYGEN, PHOSPHORUS, SULFUR)
    return [
        _Type("F", 0.4202, 1.108, (element == FLUORINE) & kinds.neutral),
        _Type("Cl", 0.6895, 5.853, (element == CHLORINE) & kinds.neutral),
        _Type("Br", 0.8456, 8.927, (element == BROMINE) & kinds.neutral),
        _Type("I", 0.8857, 14.02, (element == IODINE) & kinds.neutral),
        _Type("Hal", -2.996, 0.0, halide | other_ion),
        _Type("P", 0.8612, 6.92, element == PHOSPHORUS),
        _Type("S2", -0.0024, 7.365, aliphatic_sulfur & (~kinds.neutral | atoms.has_neighbour(heteroatom, DOUBLE))),
        _Type("S1", 0.6482, 7.591, aliphatic_sulfur),
        _Type("S3", 0.6237, 6.691, kinds.sulfur),
        _Type("Me1", -0.3808, 5.754, atoms.is_element(*_ALKALI_METALS, *_OTHER_MAIN_GROUP_METALS)),
        _Type("Me2", -0.0025, 0.0, atoms.is_element(*_TRANSITION_METALS)),
        _Type("HS", 0.1125, 1.112, element == HYDROGEN),  # one that is an atom of its own, such as a proton
        _Type("none", 0.0, 0.0, kinds.everything),
    ]


def _hydrogens(atoms: AtomTable, kinds: _Kinds) -> list[_Type]:
    """Return the types of hydrogens. Each mask holds the atoms whose hydrogens have the type."""
    oxygen = kinds.oxygen & kinds.aliphatic
    usual_partner = kinds.aliphatic & (kinds.carbon | kinds.nitrogen | kinds.oxygen | kinds.sulfur)
    saturated_carbon = kinds.aliphatic_carbon & (kinds.connections == 4)
    alcohol = oxygen & (atoms.has_neighbour(saturated_carbon | ~usual_partner, SINGLE) | (atoms.hydrogens >= 2))
    on_other_element = ~(kinds.aliphatic & (kinds.nitrogen | kinds.oxygen))

    any_usual_element = kinds.carbon | kinds.nitrogen | kinds.oxygen | kinds.sulfur
    unsaturated_carbon = kinds.aliphatic_carbon & atoms.has_neighbour(any_usual_element, DOUBLE)
    acid = oxygen & atoms.has_neighbour(unsaturated_carbon | kinds.oxygen | kinds.sulfur, SINGLE)
    return [
        _Type("H1", 0.123, 1.057, kinds.carbon | (atoms.element == HYDROGEN)),
        _Type("H2", -0.2677, 1.395, alcohol | (on_other_element & ~kinds.nitrogen)),
        _Type("H3", 0.2142, 0.9627, kinds.nitrogen | (oxygen & atoms.has_neighbour(kinds.nitrogen, SINGLE))),
        _Type("H4", 0.298, 1.805, acid),
        _Type("HS", 0.1125, 1.112, kinds.everything),
    ]
