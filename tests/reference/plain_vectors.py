"""What `bench.data.vectors` computes, by RDKit's own functions and one molecule at a time."""

from collections import Counter

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors


def morgan_counts(molecule):
    return rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024).GetCountFingerprintAsNumPy(molecule)


def properties(molecule):
    """Return the logP, the molar refractivity and the polar surface area."""
    return (*rdMolDescriptors.CalcCrippenDescriptors(molecule), rdMolDescriptors.CalcTPSA(molecule))


def shape(molecule):
    """Return the longest distance, the sum of all distances, the bonds in rings, and the atoms by smallest ring."""
    distances = Chem.GetDistanceMatrix(molecule)
    distances = distances[distances < molecule.GetNumAtoms()]  # RDKit gives a huge distance between two fragments.
    ring_bonds = sum(bond.IsInRing() for bond in molecule.GetBonds())
    smallest_rings = Counter(molecule.GetRingInfo().MinAtomRingSize(atom.GetIdx()) for atom in molecule.GetAtoms())
    return np.max(distances), np.sum(distances), ring_bonds, smallest_rings
