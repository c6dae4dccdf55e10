"""Open a file that may be gzipped or zipped, and read it as lines of text."""

import gzip
import io
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import chardet

from bench.errors import InputError

MOST_BYTES = 2**30
LONGEST_LINE = 2**24
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")


def files_in(archive: zipfile.ZipFile) -> list[str]:
    """Return the names of the files in a zip, without the hidden ones that macOS adds."""
    return [name for name in archive.namelist() if not name.endswith("/") and not PurePath(name).name.startswith(".")]


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[Any, str]]:
    """Open a table's file.

    Yields:
        The unpacked bytes as a file, and the ending that says what they are, such as ".csv".

    Raises:
        InputError: If the file cannot be opened, or for any error while it is read inside the `with` block.
    """
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            if path.suffix.lower() == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(file))
                inside = files_in(archive)
                if len(inside) != 1:
                    raise ValueError(f"it holds {len(inside)} files, and must hold the table alone")
                yield stack.enter_context(archive.open(inside[0])), PurePath(inside[0]).suffix.lower()
            elif path.suffix.lower() == ".gz":
                yield stack.enter_context(gzip.open(file)), PurePath(path.stem).suffix.lower()
            else:
                yield file, path.suffix.lower()
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except Exception as error:  # each format's library has errors of its own for a damaged file
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.") from None


def require_unpacked_size(size: int) -> None:
    """Raise a ValueError if a file that unpacks to `size` bytes is too large to read."""
    if size > MOST_BYTES:
        raise ValueError(f"unpacked, it is over the limit of {MOST_BYTES:,} bytes")


def encoding_of(file: IO[bytes]) -> str:
    """Return the encoding of a text file, judged on all of its bytes.

    Raises:
        ValueError: If the file is too large, or is not text.
    """
    size = 0
    while block := file.read(2**20):
        size += len(block)
        require_unpacked_size(size)
    file.seek(0)
    encoding = chardet.detect(file.read(size), max_bytes=MOST_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError("it is not text. Save it as .csv, .xlsx or .parquet, with that ending")
    return encoding


def text_lines(file: IO[bytes], encoding: str) -> Iterator[str]:
    """Yield the lines of a file from its start. Each ends with a newline, whatever the file's own line ends are.

    Raises:
        ValueError: If a line is too long.
    """
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, errors="backslashreplace")
    try:
        while line := text.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise ValueError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
            # Files that were joined keep their byte-order marks.
            yield line.replace("\0", "").removeprefix("\ufeff")
    finally:
        if not file.closed:
            text.detach()  # or the wrapper would close the file, which may be read again
