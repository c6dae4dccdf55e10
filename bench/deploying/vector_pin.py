"""Pin the vectors that a trained `mlp` reads, so that no later software changes its predictions unnoticed.

Leakboard computes the vectors itself, but RDKit still decides what a SMILES means, such as which rings are aromatic. So
a card keeps a summary of the vectors of some fixed, public molecules, and loading the model computes those again.
"""

from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data.cleaning import every_molecule
from bench.data.molecules import read_structures
from bench.data.vectors.vector import VECTOR_VERSION, WIDTH
from bench.deploying.card import VectorPin

_PROBE_SMILES = (
    "CN1C=NC2=C1C(=O)N(C)C(=O)N2C",  # caffeine, written without aromatic atoms
    "CC1(C)S[C@@H]2[C@H](NC(=O)CC3=CC=CC=C3)C(=O)N2[C@H]1C(=O)[O-].[K+]",  # a salt of penicillin G
    "O=C1C=CC2=CC=CC=C2O1",  # coumarin
    "CC1=NC=C(N(=O)=O)N1CCO",  # metronidazole, with a nitro group that RDKit redraws
    "NS(=O)(=O)C1=CC2=C(C=C1Cl)NCNS2(=O)=O",  # hydrochlorothiazide
    "OC(=O)C1=CN(C2CC2)C2=CC(N3CCNCC3)=C(F)C=C2C1=O",  # ciprofloxacin
    "[H]N1N=NN=C1C1=CC=C(Br)S1",  # a tetrazole and a thiophene, with a hydrogen that is written out
    "C1=CC2=CC=CC=CC2=C1",  # azulene
    "CCOP(=S)(OCC)OC1=CC=C(C#N)C=C1",  # a thiophosphate
    "N[Pt](N)(Cl)Cl",  # cisplatin
)
"""Every version of the vectors keeps this list, because stored cards have a number for each of its molecules."""

_TOLERANCE = 0.01
"""Another processor may round a value otherwise. Any change to a molecule's atoms moves its summary by far more."""


def current_pin() -> VectorPin:
    """Return the pin of the vectors that this installation computes."""
    return VectorPin(version=VECTOR_VERSION, rdkit=version("rdkit"), probes=_summaries())


def require_pinned_vectors(pin: VectorPin) -> None:
    """Check that this installation computes the vectors that a model was trained on.

    Raises:
        ValueError: If it does not. The message says what to install.
    """
    if pin.version != VECTOR_VERSION:
        raise ValueError("its fingerprint and descriptors need a newer Leakboard")
    summaries = _summaries()
    if len(pin.probes) != len(summaries) or not np.allclose(pin.probes, summaries, rtol=0, atol=_TOLERANCE):
        raise ValueError(
            "molecules get other features here than they did in its training, so its predictions would change. "
            f"It was trained with RDKit {pin.rdkit}. Install that version, or train it again"
        )


@cache
def _summaries() -> tuple[float, ...]:
    """Return one number for each probe, which depends on all of its vector. It is 0 for one that RDKit rejects."""
    summaries = np.zeros(len(_PROBE_SMILES))
    raw = read_structures(pd.Series(_PROBE_SMILES, dtype=object), Path("probes"))
    if raw is not None:
        probes = every_molecule(raw).as_vectors()
        vectors, _ = probes.features_of(probes.graphs)
        summaries[probes.ids] = vectors @ np.cos(np.arange(WIDTH) ** 2)
    return tuple(summaries.round(3).tolist())
