"""The functional groups that decide a molecule's charge in water and its hydrogen bonds."""

import numpy as np

from bench.data.chemistry import DOUBLE, SINGLE, TRIPLE
from bench.data.vectors.atom_table import CARBON, HALOGENS, NITROGEN, OXYGEN, PHOSPHORUS, SULFUR, AtomTable


def functional_groups(atoms: AtomTable) -> dict[str, np.ndarray]:
    """Find one atom of each functional group. An acid or a base is found whether it is drawn as an ion or not.

    Returns:
        For each group's name, a mask [atoms].
    """
    carbon = atoms.element == CARBON
    nitrogen = atoms.element == NITROGEN
    oxygen = atoms.element == OXYGEN
    sulfur = atoms.element == SULFUR
    halogen = atoms.is_element(*HALOGENS)
    polar = nitrogen | oxygen
    has_only_single_bonds = atoms.count_bonds(SINGLE) == atoms.bonds
    saturated_carbon = carbon & has_only_single_bonds

    oxo_count = atoms.count_neighbours(oxygen, DOUBLE)
    carbonyl = carbon & ~atoms.aromatic & (oxo_count > 0)
    sulfonyl = sulfur & (oxo_count >= 2)
    oxo_centre = carbonyl | (atoms.is_element(SULFUR, PHOSPHORUS) & (oxo_count > 0))
    hydroxyl = oxygen & (atoms.bonds == 1) & has_only_single_bonds
    bridging_oxygen = oxygen & (atoms.bonds == 2) & has_only_single_bonds
    amino = nitrogen & has_only_single_bonds
    amino_count = atoms.count_neighbours(amino, SINGLE)

    on_saturated_carbon_alone = atoms.count_neighbours(saturated_carbon) == atoms.bonds
    amine = amino & on_saturated_carbon_alone & (atoms.bonds > 0)
    amidine = carbon & ~atoms.aromatic & (amino_count > 0) & atoms.has_neighbour(nitrogen & ~atoms.aromatic, DOUBLE)
    on_ring = atoms.has_neighbour(atoms.aromatic, SINGLE)
    on_oxo_centre = atoms.has_neighbour(oxo_centre, SINGLE)
    ring_nitrogen = nitrogen & atoms.aromatic
    tetrazole = carbon & (atoms.count_neighbours(ring_nitrogen & atoms.has_neighbour(ring_nitrogen)) == 2)
    tetrazole &= atoms.has_neighbour(atoms.has_neighbour(ring_nitrogen & (atoms.count_neighbours(ring_nitrogen) == 2)))
    tetrazole &= atoms.count_neighbours(ring_nitrogen & (atoms.bonds == 2)) == 2
    has_free_pair = ring_nitrogen & (atoms.bonds == 2) & (atoms.hydrogens == 0)

    return {
        "donor": polar & (atoms.hydrogens > 0),
        "acceptor": oxygen | has_free_pair | amine | (nitrogen & ~atoms.aromatic & ~amino & (atoms.charge <= 0)),
        "acid": (oxo_centre & atoms.has_neighbour(hydroxyl)) | tetrazole,
        "base": amine | amidine,
        "hydrophobe": halogen | (saturated_carbon & ~atoms.has_neighbour(polar)) | (sulfur & (oxo_count == 0)),
        "aromatic": atoms.aromatic,
        "primary amine": amine & (atoms.bonds == 1),
        "secondary amine": amine & (atoms.bonds == 2),
        "tertiary amine": amine & (atoms.bonds == 3),
        "quaternary nitrogen": nitrogen & (atoms.charge > 0) & (atoms.hydrogens == 0) & ~atoms.has_neighbour(oxygen),
        "amidine": amidine,
        "aniline": amino & on_ring & ~on_oxo_centre,
        "pyridine nitrogen": has_free_pair,
        "pyrrole NH": ring_nitrogen & (atoms.hydrogens > 0),
        "amide": carbonyl & (amino_count == 1),
        "amide NH": amino & on_oxo_centre & (atoms.hydrogens > 0),
        "urea": carbonyl & (amino_count == 2),
        "ester": carbonyl & atoms.has_neighbour(bridging_oxygen),
        "ketone or aldehyde": carbonyl & (atoms.count_neighbours(carbon) == atoms.bonds - 1),
        "alcohol": hydroxyl & on_saturated_carbon_alone,
        "phenol": hydroxyl & on_ring,
        "ether": bridging_oxygen & ~on_oxo_centre,
        "nitrile": nitrogen & (atoms.count_bonds(TRIPLE) > 0),
        "nitro": nitrogen & (atoms.count_neighbours(oxygen & (atoms.bonds == 1)) >= 2),
        "sulfonyl": sulfonyl,
        "sulfonamide": sulfonyl & (amino_count > 0),
        "trihalomethyl": carbon & (atoms.count_neighbours(halogen) >= 3),
        "halogen": halogen,
        "cation": atoms.charge > 0,
        "anion": atoms.charge < 0,
    }
