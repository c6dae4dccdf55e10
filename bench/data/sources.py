"""Find a dataset by name or path, and download it if need be."""

import os
import re
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path

from bench.data import limits
from bench.data.dataset import Raw
from bench.data.digits import read_digits
from bench.data.tu import read_tu
from bench.errors import InputError, suggestion

TU_URL = "https://www.chrsmrrs.com/graphkerneldatasets"

# The server's names are case-sensitive. Any other TU dataset works too, spelt as it is there.
KNOWN = (
    "DIGITS", "AIDS", "BZR", "COLLAB", "COX2", "DD", "DHFR", "ENZYMES", "Fingerprint", "IMDB-BINARY", "IMDB-MULTI",
    "Letter-high", "Letter-low", "Letter-med", "MUTAG", "Mutagenicity", "NCI1", "NCI109", "PROTEINS", "PROTEINS_full",
    "PTC_MR", "REDDIT-BINARY",
)  # fmt: skip


def on_disk(data_dir: Path | None, cache: Path) -> dict[str, Path]:
    """The zips and folders in the data folder and among the downloads, by name. The data folder wins."""
    found = {}
    for folder in (cache / "datasets", data_dir):
        if folder is not None and folder.is_dir():
            for path in sorted(folder.iterdir(), key=Path.is_dir):  # of NAME.zip and NAME/, a user edits the folder
                if path.suffix.lower() == ".zip" or (path.is_dir() and not path.name.startswith(".")):
                    found[path.name if path.is_dir() else path.stem] = path
    return found


def read_source(source: str, data_dir: Path | None, cache: Path) -> Raw:
    path = Path(source).expanduser()
    if not re.fullmatch(r"[\w-]+", source):
        if not path.exists():
            raise InputError(f"The dataset path {source} does not exist.")
        return read_tu(path)
    if source.upper() == "DIGITS":
        return read_digits()
    if data_dir is not None and not data_dir.is_dir():
        raise InputError(f"The data folder {data_dir} does not exist.")
    if path.is_dir():
        return read_tu(path)
    local = on_disk(data_dir, cache)
    for name, path in reversed(local.items()):
        if name.lower() == source.lower():
            return read_tu(path)
    name = next((known for known in KNOWN if known.lower() == source.lower()), source)
    url = f"{os.environ.get('LEAKBOARD_MIRROR', TU_URL).rstrip('/')}/{name}.zip"
    try:
        return _download(url, cache / "datasets" / f"{name}.zip")
    except (OSError, HTTPException, InputError) as error:
        hint = "" if name in KNOWN else suggestion(name, [*KNOWN, *local])
        raise InputError(
            f"Cannot get the dataset {name!r}: {str(error).rstrip('.')}.{hint} Download {url} and put it at "
            f"{(data_dir or cache / 'datasets') / f'{name}.zip'}, or name its folder with --data-dir."
        ) from None


def _download(url: str, destination: Path) -> Raw:
    """Only an archive that reads as a dataset reaches the cache, and it arrives there in one rename."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".") as folder:
        partial = Path(folder, destination.name)
        with urllib.request.urlopen(url, timeout=30) as response, partial.open("wb") as file:
            expected = response.length or 0
            while block := response.read(2**16):
                limits.require_at_most(max(expected, file.tell()), limits.ARCHIVE_BYTES, "Bytes to download")
                file.write(block)
            if file.tell() < expected:
                raise InputError(f"the download was cut off after {file.tell()} of {expected} bytes")
        raw = read_tu(partial)
        os.replace(partial, destination)
    return raw
