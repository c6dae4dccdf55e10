"""Find a dataset by name or path, and download it if need be."""

import os
import re
import tempfile
import urllib.request
from collections.abc import Callable, Sequence
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple, TypeVar

from bench.data import limits
from bench.data.digits import read_digits
from bench.data.molecules import read_molecules, table_name
from bench.data.raw import Raw
from bench.data.tu import read_tu
from bench.errors import InputError, suggestion
from bench.sheets import read_sheet

TU_URL = "https://www.chrsmrrs.com/graphkerneldatasets"
MOLECULE_URL = "https://deepchemdata.s3-us-west-1.amazonaws.com/datasets"
ADME_URL = (
    "https://raw.githubusercontent.com/molecularinformatics/Computational-ADME/0ab6eff2cf6771dc661df3440defcc53ed37ad1b"
)
_OTHER_FORMATS = (".xls", ".ods", ".json")

T = TypeVar("T")


class MoleculeSet(NamedTuple):
    file: str
    smiles: str
    label: str | tuple[str, ...] | None  # None to take every column that can be one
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
KNOWN = (
    "DIGITS", "AIDS", "BZR", "COLLAB", "COX2", "DD", "DHFR", "ENZYMES", "Fingerprint", "IMDB-BINARY", "IMDB-MULTI",
    "Letter-high", "Letter-low", "Letter-med", "MUTAG", "Mutagenicity", "NCI1", "NCI109", "PROTEINS", "PROTEINS_full",
    "PTC_MR", "REDDIT-BINARY", *MOLECULE_SETS,
)  # fmt: skip


def on_disk(data_dir: Path | None, cache: Path) -> dict[str, Path]:
    """The tables, zips and folders in the data folder and among the downloads, by name. The data folder wins."""
    found = {}
    for folder in (cache / "datasets", data_dir):
        if folder is not None and folder.is_dir():
            # The last of a name wins. Of NAME.zip and NAME/, a user edits the folder.
            for path in sorted(
                folder.iterdir(), key=lambda p: (p.is_dir(), p.suffix.lower() == ".zip", p.suffix != ".gz", p.name)
            ):
                if path.name.startswith("."):
                    continue
                if path.is_dir():
                    found[path.name] = _pyg_table(path) or path
                elif name := table_name(path) or (path.suffix.lower() == ".zip" and path.stem):
                    found[_molecule_set(name) or name] = path
    return found


def _molecule_set(name: str) -> str | None:
    spellings = {
        text.lower(): known for known, own in MOLECULE_SETS.items() for text in (known, own.file.split(".")[0])
    }
    return spellings.get(name.lower())


def _pyg_table(folder: Path) -> Path | None:
    """The table that PyG's MoleculeNet keeps as name/raw/NAME.csv."""
    same = lambda name: _molecule_set(name) or name.lower()  # noqa: E731
    tables = (path for path in sorted(folder.glob("raw/*")) if same(table_name(path) or "") == same(folder.name))
    return next(tables, None)


def read_source(
    source: str,
    data_dir: Path | None,
    cache: Path,
    *,
    label: str | Sequence[str] | None = None,
    smiles: str | None = None,
    numbers: bool = False,
) -> Raw:
    """The keywords are about the columns of a table, and mean nothing for other sources."""

    def read(path: Path) -> Raw:
        path = _pyg_table(path) or path
        if path.is_dir() or not (name := table_name(path)):
            if path.suffix.lower() in _OTHER_FORMATS:
                raise InputError(f"Cannot read {path}: save the molecules and their labels as .csv or .xlsx.")
            return read_tu(path)
        known = _molecule_set(name)
        usual = MOLECULE_SETS[known].label if known and by_name else None
        return read_molecules(
            path, known or name, label=label or usual, smiles=smiles, numbers=numbers, every=bool(known and by_name)
        )

    path, by_name = Path(source).expanduser(), re.fullmatch(r"[\w-]+", source)
    if not by_name:
        if not path.exists():
            raise InputError(f"The dataset path {source} does not exist.")
        return read(path)
    if source.upper() == "DIGITS":
        return read_digits()
    if data_dir is not None and not data_dir.is_dir():
        raise InputError(f"The data folder {data_dir} does not exist.")
    if path.is_dir() and not _molecule_set(source):
        return read(path)
    local = on_disk(data_dir, cache)
    for name, path in reversed(local.items()):
        if name.lower() == (_molecule_set(source) or source).lower():
            return read(path)

    name = next((known for known in KNOWN if known.lower() == source.lower()), source)
    file, home = (table.file, table.home) if (table := MOLECULE_SETS.get(name)) else (f"{name}.zip", TU_URL)
    url, destination = f"{os.environ.get('LEAKBOARD_MIRROR', home).rstrip('/')}/{file}", cache / "datasets" / file
    try:
        if table is None:
            return _download(url, destination, read_tu)
        _download(url, destination, lambda path: read_sheet(path).column(table.smiles))
    except (OSError, HTTPException, InputError) as error:
        hint = "" if name in KNOWN else suggestion(name, [*KNOWN, *local])
        raise InputError(
            f"Cannot get the dataset {name!r}: {str(error).rstrip('.')}.{hint} Download {url} and put it at "
            f"{(data_dir or cache / 'datasets') / file}, or name its folder with --data-dir."
        ) from None
    return read(destination)


def _download(url: str, destination: Path, read: Callable[[Path], T]) -> T:
    """Only a file that `read` accepts reaches the cache, and it arrives there in one rename."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".") as folder:
        partial = Path(folder, destination.name)
        with urllib.request.urlopen(url, timeout=30) as response, partial.open("wb") as file:
            expected = int(response.headers.get("Content-Length", 0))
            while block := response.read(2**16):
                limits.require_at_most(max(expected, file.tell()), limits.ARCHIVE_BYTES, "Bytes to download")
                file.write(block)
            if file.tell() < expected:
                raise InputError(f"the download was cut off after {file.tell()} of {expected} bytes")
        content = read(partial)
        os.replace(partial, destination)
    return content
