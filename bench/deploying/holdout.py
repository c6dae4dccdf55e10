"""Decide which rows of a table a model trains on, and which are held out so that it can be measured.

All forms of one molecule, such as its salts and tautomers, stay on one side. A held-out twin of a member would look
like a member to an attack, and so hide a leak, and it would flatter the model's utility.
"""

import hashlib
import secrets
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bench.assessing.population import LEAST_A_SIDE
from bench.data.chemistry import parsing
from bench.data.dataset import Dataset
from bench.data.molecule_forms import Components, components_of
from bench.errors import InputError

DEFAULT_SHARE = 0.2

_LEAST_MEMBERS_OF_A_STRATUM = 2
"""A model that learnt a class from a single molecule would give that molecule away."""
_MOST_SALTS_OF_A_MOLECULE = 3


class Structures:
    """What RDKit says about each molecule of a table. It is worked out once, when it is first needed."""

    def __init__(self, dataset: Dataset) -> None:
        self.smiles = dataset.graphs.smiles

    @cached_property
    def components(self) -> list[Components]:
        """The unconnected parts of each molecule, by keys that are the same for all forms of a part."""
        found = [components for components in components_of(self.smiles) if components is not None]
        assert len(found) == len(self.smiles), "a dataset holds only valid molecules"
        return found

    @cached_property
    def scaffolds(self) -> np.ndarray:
        """The Bemis-Murcko scaffold of each molecule's largest part, [molecules]. It is "" if there is no ring."""
        scaffolds = []
        with parsing() as parser:
            # RDKit is optional, and `parsing` has said how to install it if it is missing.
            from rdkit import Chem
            from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

            for text in self.smiles:
                molecule = parser.molecule(text)
                if "." in text:
                    molecule = max(Chem.GetMolFrags(molecule, asMols=True), key=Chem.Mol.GetNumHeavyAtoms)
                scaffolds.append(MurckoScaffoldSmiles(mol=molecule))
        return np.array(scaffolds, object)


@dataclass(frozen=True)
class Split:
    """Two sets of a table's molecules, as rising positions in its dataset.

    Attributes:
        training: The molecules that the model trains on.
        held_out: The molecules that it is measured on. There are none if the table is too small for that.
        structures: The table's structures, which all its splits share.
        share: The share that was to be held out.
    """

    training: np.ndarray
    held_out: np.ndarray
    structures: Structures
    share: float = 0.0


def require_share(share: float) -> None:
    """Raise an InputError unless this share of a table's rows can be held out."""
    if not 0 <= share < 1:
        raise InputError(f"--holdout is a share of the rows, from 0 to under 1, such as {DEFAULT_SHARE}, not {share}.")


def hold_out(
    dataset: Dataset, share: float, seed: int | None, *, private: bool = False, within: Split | None = None
) -> Split:
    """Hold out a random share of a table's molecules.

    Args:
        dataset: The table.
        share: The share to hold out.
        seed: A seed that makes the split repeatable. Without one, and always for a private defense, it is a secret.
        private: Whether the model is to have a guarantee of differential privacy. The split then ignores the labels.
            Otherwise each class, or each stratum of the tasks, gives its own share.
        within: An earlier split, whose training molecules are to be split again.

    Returns:
        The split. If either side would be too small for an assessment, all molecules are for training.

    Raises:
        InputError: If the share is not from 0 to under 1, or leaves one side too small where the usual one would not.
    """
    require_share(share)
    rows = np.arange(len(dataset)) if within is None else within.training
    structures = Structures(dataset) if within is None else within.structures
    nothing_held_out = Split(rows, rows[:0], structures, share)
    count = int(share * len(rows))
    if min(count, len(rows) - count) < LEAST_A_SIDE:
        if share and within is None and int(DEFAULT_SHARE * len(rows)) >= LEAST_A_SIDE:
            raise InputError(
                f"--holdout {share} holds out {count:,} of {len(rows):,} molecules, but each side needs at least "
                f"{LEAST_A_SIDE}. Give a share such as {DEFAULT_SHARE}, or 0 to measure nothing."
            )
        return nothing_held_out

    is_secret = seed is None or private
    salt = secrets.token_hex(32) if is_secret else f"{seed} {len(rows) if within else 'all'}"
    shuffled = _shuffled(rows, structures, salt)
    if private:
        # The number of members depends on the table's size alone, and a molecule's place in the order on that molecule
        # alone. So replacing one molecule of the table replaces at most one member, which is the change that epsilon
        # is for. A choice by label, or by the size of a group of forms, could change several members or their number.
        chosen = shuffled[:count]
    else:
        chosen = _share_of_each_stratum(shuffled, dataset.y, structures, share)
        if len(chosen) < LEAST_A_SIDE:
            return nothing_held_out
    training = np.setdiff1d(rows, chosen)
    return Split(training, _without_forms_of(training, np.sort(chosen), structures), structures, share)


def _shuffled(rows: np.ndarray, structures: Structures, salt: str) -> np.ndarray:
    """Return the rows in a random order in which the forms of one molecule follow each other."""

    def place(row: int) -> tuple[bytes, bytes]:
        of_molecule = hashlib.sha256(f"{salt} {structures.components[row].largest}".encode())
        of_form = hashlib.sha256(f"{salt} {structures.smiles[row]}".encode())
        return of_molecule.digest(), of_form.digest()

    return np.array(sorted(rows.tolist(), key=place))


def _share_of_each_stratum(
    shuffled: np.ndarray, strata: np.ndarray, structures: Structures, share: float
) -> np.ndarray:
    """Go through the molecules in order, and take each with all its forms if their strata still have room."""
    sizes = np.bincount(strata[shuffled])
    # Rounding the running total keeps the whole near its share, also where the strata are many and small.
    room = np.diff(np.round(share * sizes.cumsum()), prepend=0)
    room = np.minimum(room, sizes - _LEAST_MEMBERS_OF_A_STRATUM).clip(0)

    molecule_of_row, _ = pd.factorize(np.array([structures.components[row].largest for row in shuffled]))
    chosen: list[int] = []
    for forms in np.split(shuffled, np.flatnonzero(np.diff(molecule_of_row)) + 1):
        needed = np.bincount(strata[forms], minlength=len(room))
        if (needed <= room).all():
            room -= needed
            chosen.extend(forms)
    return np.array(chosen, int)


def _without_forms_of(training: np.ndarray, chosen: np.ndarray, structures: Structures) -> np.ndarray:
    """Return the chosen rows that are no form of a member. The others are neither trained on nor measured on.

    They are few: a salt whose counter-ion is its largest part, or the forms at which a private split happens to cut.
    """
    components = structures.components
    as_a_smaller_part = Counter(key for each in components for key in each.keys - {each.largest})

    def parents(row: int) -> set[str]:
        """Return the parts that may be the molecule itself. What many molecules come with is a salt or a solvent."""
        uncommon = {key for key in components[row].keys if as_a_smaller_part[key] <= _MOST_SALTS_OF_A_MOLECULE}
        return uncommon | {components[row].largest}

    largest_parts = {components[row].largest for row in training}
    parents_of_members = {key for row in training for key in parents(row)}
    unrelated = []
    for row in chosen:
        if components[row].largest not in parents_of_members and largest_parts.isdisjoint(parents(row)):
            unrelated.append(row)
    return np.array(unrelated, int)
