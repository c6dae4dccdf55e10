"""Compute the vectors of many molecules."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from rich.console import Console
from rich.progress import track

from bench.data.features import Encoding
from bench.data.graphs import Graphs, SparseRows
from bench.data.vectors.atom_table import AtomTable
from bench.data.vectors.descriptors import DESCRIPTORS, descriptors
from bench.data.vectors.morgan import BITS, morgan_counts

VECTOR_VERSION = 1
"""A trained model's card names this. A change to any vector needs a new number, and the old code for older cards."""

WIDTH = BITS + DESCRIPTORS
"""The length of a vector. Its first `BITS` columns are the fingerprint."""

_FINGERPRINT_SCALE = 0.2
"""A thousand columns of substructures are easy to memorise. At this scale a model learns from the descriptors first."""

_MOLECULES_AT_ONCE = 1000
_FEWEST_WITH_PROGRESS = 10_000


def compute_vectors(graphs: Graphs, atom_encoding: Encoding, bond_encoding: Encoding, threads: int = 1) -> SparseRows:
    """Return each molecule's vector. For many molecules, a terminal shows a progress bar.

    Args:
        graphs: The molecules.
        atom_encoding: The encoding of their atoms.
        bond_encoding: The encoding of their bonds.
        threads: How many threads share the work.

    Returns:
        The vectors, [molecules, WIDTH].
    """

    def vectors_from(start: int) -> SparseRows:
        some = graphs.take(np.arange(start, min(start + _MOLECULES_AT_ONCE, len(graphs))))
        atoms = AtomTable(some, atom_encoding, bond_encoding)
        fingerprints = _FINGERPRINT_SCALE * np.log1p(morgan_counts(atoms))
        return SparseRows.of(np.hstack([fingerprints, descriptors(atoms)], dtype=np.float32))

    starts = range(0, len(graphs), _MOLECULES_AT_ONCE)
    if not starts:
        return SparseRows.of(np.empty((0, WIDTH), np.float32))
    if len(starts) == 1:
        return vectors_from(0)
    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(vectors_from, starts)
        if len(graphs) >= _FEWEST_WITH_PROGRESS and sys.stderr.isatty():
            description = f"Describing {len(graphs):,} molecules"
            parts = iter(track(parts, description, len(starts), console=Console(stderr=True), transient=True))
        return SparseRows.joined(list(parts))
