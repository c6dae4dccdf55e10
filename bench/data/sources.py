"""Find a dataset by name or path, and download it if need be."""

import os
import re
import tempfile
import urllib.request
from collections.abc import Callable, Sequence
from http.client import HTTPException
from pathlib import Path
from typing import TypeVar

from bench.data import limits
from bench.data.catalogue import KNOWN_DATASETS, MOLECULE_SETS, TU_URL, molecule_set_named
from bench.data.digits import read_digits
from bench.data.molecules import read_molecules, table_name
from bench.data.raw import RawGraphs
from bench.data.tu import read_tu
from bench.errors import InputError, suggestion
from bench.sheets import read_sheet

_UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".json")

Content = TypeVar("Content")


def read_source(
    source: str,
    data_dir: Path | None,
    cache: Path,
    *,
    label: str | Sequence[str] | None = None,
    smiles: str | None = None,
    numbers: bool = False,
) -> RawGraphs:
    """Read the dataset that the user has named.

    Args:
        source: A path or a name. A name is looked for in `data_dir`, then as a folder in the current one, and then
            among the downloads. If it is in none of them, it is downloaded.
        data_dir: The user's folder of datasets, if there is one.
        cache: The folder whose subfolder "datasets" holds the downloads.
        label: For a table of molecules, the name of each column of labels.
        smiles: For a table of molecules, the name of the column of SMILES.
        numbers: For a table of molecules, whether the labels are numbers even if they are only a few whole ones.

    Returns:
        The graphs, before any cleaning.

    Raises:
        InputError: If the dataset cannot be found, downloaded or read.
    """
    is_name = bool(re.fullmatch(r"[\w-]+", source))

    def read(path: Path) -> RawGraphs:
        path = _pyg_table(path) or path
        name = None if path.is_dir() else table_name(path)
        if not name:
            if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
                raise InputError(f"Cannot read {path}: save the molecules and their labels as .csv or .xlsx.")
            return read_tu(path)
        known = molecule_set_named(name)
        if known and is_name:
            labels = label or MOLECULE_SETS[known].label
            return read_molecules(path, known, label=labels, smiles=smiles, numbers=numbers, all_labels=True)
        return read_molecules(path, known or name, label=label, smiles=smiles, numbers=numbers)

    path = Path(source).expanduser()
    if not is_name:
        if not path.exists():
            raise InputError(f"The dataset path {source} does not exist.")
        return read(path)
    if source.upper() == "DIGITS":
        return read_digits()
    if data_dir is not None and not data_dir.is_dir():
        raise InputError(f"The data folder {data_dir} does not exist.")
    is_folder_here = path.is_dir() and not molecule_set_named(source)
    local = on_disk(data_dir, cache)
    copies = [copy for name, copy in local.items() if name.lower() == _lookup_key(source)]
    is_in_data_dir = bool(copies) and data_dir is not None and copies[-1].is_relative_to(data_dir)
    if is_folder_here and not is_in_data_dir:
        return read(path)
    if copies:
        raw = read(copies[-1])
        if is_folder_here and not path.samefile(copies[-1]):
            note = f"it is read from the data folder; for the folder of that name in this one, write ./{source}"
            return raw._replace(notes=(*raw.notes, note))
        return raw

    name = next((known for known in KNOWN_DATASETS if known.lower() == source.lower()), source)
    molecule_set = MOLECULE_SETS.get(name)
    file = molecule_set.file if molecule_set else f"{name}.zip"
    home = os.environ.get("LEAKBOARD_MIRROR", molecule_set.home if molecule_set else TU_URL)
    url = f"{home.rstrip('/')}/{file}"
    destination = cache / "datasets" / file
    try:
        if molecule_set is None:
            return _download(url, destination, read_tu)
        _download(url, destination, lambda path: read_sheet(path).column(molecule_set.smiles))
    except (OSError, HTTPException, InputError) as error:
        hint = "" if name in KNOWN_DATASETS else suggestion(name, [*KNOWN_DATASETS, *local])
        raise InputError(
            f"Cannot get the dataset {name!r}: {str(error).rstrip('.')}.{hint} Download {url} and put it at "
            f"{(data_dir or cache / 'datasets') / file}, or name its folder with --data-dir."
        ) from None
    return read(destination)


def on_disk(data_dir: Path | None, cache: Path) -> dict[str, Path]:
    """List the datasets that need no download.

    Args:
        data_dir: The user's folder of datasets, if there is one. It wins over the downloads.
        cache: The folder whose subfolder "datasets" holds the downloads.

    Returns:
        The path of each table, zip and folder, by the dataset's name.
    """
    found = {}
    for folder in (cache / "datasets", data_dir):
        if folder is None or not folder.is_dir():
            continue
        for path in sorted(folder.iterdir(), key=_preference):
            if path.name.startswith("."):
                continue
            if path.is_dir():
                found[path.name] = _pyg_table(path) or path
                continue
            name = table_name(path) or (path.stem if path.suffix.lower() == ".zip" else None)
            if name:
                found[molecule_set_named(name) or name] = path
    return found


def _preference(path: Path) -> tuple[bool, bool, bool, str]:
    """Return a key that sorts the preferred copy of a dataset last. Of NAME.zip and NAME/, a user edits the folder."""
    return path.is_dir(), path.suffix.lower() == ".zip", path.suffix != ".gz", path.name


def _lookup_key(name: str) -> str:
    """Return what all names of one dataset share."""
    return (molecule_set_named(name) or name).lower()


def _pyg_table(folder: Path) -> Path | None:
    """Return the table that PyG's MoleculeNet keeps as name/raw/NAME.csv, or None if the folder has none."""
    for path in sorted(folder.glob("raw/*")):
        if _lookup_key(table_name(path) or "") == _lookup_key(folder.name):
            return path
    return None


def _download(url: str, destination: Path, read: Callable[[Path], Content]) -> Content:
    """Download a file and return what `read` makes of it. Only a file that it accepts arrives, and in one rename."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".") as folder:
        unfinished = Path(folder, destination.name)
        with urllib.request.urlopen(url, timeout=30) as response, unfinished.open("wb") as file:
            announced = int(response.headers.get("Content-Length", 0))
            while block := response.read(2**16):
                limits.require_at_most(max(announced, file.tell()), limits.ARCHIVE_BYTES, "Bytes to download")
                file.write(block)
            if file.tell() < announced:
                raise InputError(f"the download was cut off after {file.tell()} of {announced} bytes")
        content = read(unfinished)
        os.replace(unfinished, destination)
    return content
