"""Read a file of public molecules for a defense to learn from, and leave out those that are in the secret table.

What is read depends on the file's molecules alone. Its name, its format, the order of its rows, the way that a SMILES
is written and any other columns, such as labels, make no difference.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.cleaning import every_molecule
from bench.data.dataset import Dataset
from bench.data.molecule_forms import is_form_of_any
from bench.data.molecules import is_too_large, read_smiles, read_structures
from bench.errors import InputError
from bench.hashing import digest, fingerprint

_FILES_REMEMBERED = 4
"""A tuning plans many runs with the same file, so a process keeps what it has worked out for a few files."""


@dataclass(frozen=True)
class PublicMolecules:
    """What is left of a file of public molecules.

    Attributes:
        molecules: The distinct molecules that are not in the secret table, without labels. Their order looks random,
            and depends only on which molecules they are.
        identity: The number and a hash of all the file's distinct molecules, as a record names them. It includes the
            secret ones, because whoever has the file could search for the subset that a hash of the others stands for.
        digest: A hash of `molecules`, for keys that are never published.
        secret_count: How many distinct molecules were left out because they are in the secret table.
        invalid_count: How many rows were left out because they hold no valid SMILES.
        repeat_count: How many rows were left out because an earlier row has the same molecule.
    """

    molecules: Dataset
    identity: str
    digest: str
    secret_count: int
    invalid_count: int
    repeat_count: int

    @property
    def smiles(self) -> list[str]:
        """The SMILES of `molecules`, as the file has them."""
        return list(self.molecules.graphs.smiles)

    def notes(self, file_name: str) -> list[str]:
        """Return sentences that tell the user what was left out. Each begins with the file's name."""
        notes = []
        if self.invalid_count:
            notes.append(f"{file_name}: left out {self.invalid_count:,} rows whose SMILES is not valid.")
        if self.repeat_count:
            notes.append(f"{file_name}: left out {self.repeat_count:,} rows that repeat an earlier molecule.")
        if self.secret_count:
            notes.append(
                f"{file_name}: removed {self.secret_count:,} molecules that are also in the secret table, which leaves "
                f"{len(self.molecules):,}. Whoever has this file and the model may work out which ones were left out, "
                "and no epsilon covers that. If it matters, keep the file to yourself."
            )
        return notes


class _DistinctMolecules(NamedTuple):
    """The distinct molecules of a file, in the order of their hashes."""

    molecules: Dataset
    hashes: np.ndarray
    valid_rows: int


def read_public_molecules(path: Path, secret_smiles: Iterable[str]) -> PublicMolecules:
    """Read a file of public molecules, without those that are some form of a secret one.

    Args:
        path: A table with a column of SMILES, in any format that a secret table may have.
        secret_smiles: The SMILES of every row of the secret table, including rows that are not trained on.

    Returns:
        The molecules that are left, and counts of those that are not.

    Raises:
        InputError: If the file cannot be read, has no valid molecule, or has only molecules of the secret table.
    """
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"The file of public molecules {path} {problem}.")
    try:
        _, column = read_smiles(path, None, keep_empty_rows=True)
    except InputError as error:
        # --smiles names a column of the secret table, so it is no help here.
        problem = str(error).replace("Name the column with --smiles.", "Give the one to use the name smiles.")
        raise InputError(f"Cannot use the public molecules. {problem}") from None
    return public_molecules_among(column, secret_smiles, path)


def public_molecules_among(offered: Iterable[str], secret_smiles: Iterable[str], path: Path) -> PublicMolecules:
    """Do the same as `read_public_molecules` for SMILES that are at hand. The path only names them in messages."""
    return _without_secret(tuple(text for text in offered if text), frozenset(secret_smiles), path)


@lru_cache(_FILES_REMEMBERED)
def _without_secret(offered: tuple[str, ...], secret_smiles: frozenset[str], path: Path) -> PublicMolecules:
    """Do the work of `read_public_molecules` on the file's SMILES. The path is only for messages."""
    distinct = _distinct_molecules(offered, path)
    is_secret = is_form_of_any(distinct.molecules, secret_smiles)
    if is_secret.all():
        raise InputError(
            f"Every valid molecule of {path} is also in the secret table, so none is left. A defense does not protect "
            "its public molecules, so give a file of molecules that are no secret."
        )
    return PublicMolecules(
        molecules=distinct.molecules.take(np.flatnonzero(~is_secret)),
        identity=f"{len(distinct.hashes):,} molecules ({fingerprint(distinct.hashes.tolist())})",
        digest=digest(distinct.hashes[~is_secret].tolist()),
        secret_count=int(is_secret.sum()),
        invalid_count=len(offered) - distinct.valid_rows,
        repeat_count=distinct.valid_rows - len(distinct.hashes),
    )


@lru_cache(_FILES_REMEMBERED)
def _distinct_molecules(offered: tuple[str, ...], path: Path) -> _DistinctMolecules:
    """Parse the SMILES, and keep one of each molecule. One with too many atoms counts as not valid."""
    texts = pd.Series(["" if is_too_large(text) else text for text in offered], dtype=object)
    texts.index += 1
    raw = read_structures(texts, path)
    if raw is None:
        raise InputError(f"The file of public molecules {path} has no valid SMILES.")
    molecules = every_molecule(raw)
    hashes, first_positions = np.unique(_hash_of_each(molecules), return_index=True)
    return _DistinctMolecules(molecules.take(first_positions), hashes, len(molecules))


def _hash_of_each(molecules: Dataset) -> list[str]:
    """Return a hash of each molecule's atoms and bonds, which `every_molecule` has put in an order of their own."""
    graphs = molecules.graphs
    atoms = molecules.node_encoding.values[graphs.hot]
    bonds = molecules.edge_encoding.values[graphs.edge_hot]
    hashes = []
    for position in range(len(graphs)):
        nodes, edges = graphs.slices(position)
        hashes.append(digest(atoms[nodes], graphs.edge_index[:, edges], bonds[edges]))
    return hashes
