"""The public datasets that are known by name, and where they are published."""

from typing import NamedTuple

TU_URL = "https://www.chrsmrrs.com/graphkerneldatasets"
MOLECULE_URL = "https://deepchemdata.s3-us-west-1.amazonaws.com/datasets"
ADME_URL = (
    "https://raw.githubusercontent.com/molecularinformatics/Computational-ADME/0ab6eff2cf6771dc661df3440defcc53ed37ad1b"
)


class MoleculeSet(NamedTuple):
    """A public table of molecules.

    Attributes:
        file: The name of its file, at its home and on disk.
        smiles: The name of its column of SMILES, by which a download is recognised.
        label: The columns that are its labels by default, or None for every column that can be one.
        home: The address of the folder that it is downloaded from.
    """

    file: str
    smiles: str
    label: str | tuple[str, ...] | None
    home: str = MOLECULE_URL


_ADME_TASKS = (
    "LOG HLM_CLint (mL/min/kg)",
    "LOG MDR1-MDCK ER (B-A/A-B)",
    "LOG SOLUBILITY PH 6.8 (ug/mL)",
    "LOG PLASMA PROTEIN BINDING (HUMAN) (% unbound)",
    "LOG PLASMA PROTEIN BINDING (RAT) (% unbound)",
    "LOG RLM_CLint (mL/min/kg)",
)
# The first is by Fang et al. (2023), and the others are from MoleculeNet (Wu et al., 2018).
MOLECULE_SETS = {
    "Biogen-ADME": MoleculeSet("ADME_public_set_3521.csv", "SMILES", _ADME_TASKS, ADME_URL),
    "BACE": MoleculeSet("bace.csv", "mol", "Class"),
    "BBBP": MoleculeSet("BBBP.csv", "smiles", "p_np"),
    "ClinTox": MoleculeSet("clintox.csv.gz", "smiles", None),
    "ESOL": MoleculeSet("delaney-processed.csv", "smiles", "measured log solubility in mols per litre"),
    "HIV": MoleculeSet("HIV.csv", "smiles", "HIV_active"),
    "Lipophilicity": MoleculeSet("Lipophilicity.csv", "smiles", "exp"),
    "SIDER": MoleculeSet("sider.csv.gz", "smiles", None),
    "Tox21": MoleculeSet("tox21.csv.gz", "smiles", None),
}

# The server's names are case-sensitive. Any other TU dataset works too, spelt as it is there.
KNOWN_DATASETS = (
    "DIGITS", "AIDS", "BZR", "COLLAB", "COX2", "DD", "DHFR", "ENZYMES", "Fingerprint", "IMDB-BINARY", "IMDB-MULTI",
    "Letter-high", "Letter-low", "Letter-med", "MUTAG", "Mutagenicity", "NCI1", "NCI109", "PROTEINS", "PROTEINS_full",
    "PTC_MR", "REDDIT-BINARY", *MOLECULE_SETS,
)  # fmt: skip


def molecule_set_named(name: str) -> str | None:
    """Return the key in `MOLECULE_SETS` that this is the name or the file's stem of, in any letter case, or None."""
    for known, molecule_set in MOLECULE_SETS.items():
        if name.lower() in (known.lower(), molecule_set.file.split(".")[0].lower()):
            return known
    return None
