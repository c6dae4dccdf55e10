"""Write files so that they appear whole or not at all, and lock the folder that holds them."""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from bench.errors import InputError, MachineError

LOCK = ".lock"
"""The empty file by which the writers of one folder take turns."""
_TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{32}\.part")


def temporary_name() -> str:
    """Return a new hidden name for a file or folder that is not yet whole. `remove_temporaries` knows such names."""
    return f".{uuid.uuid4().hex}.part"


@contextmanager
def staged(files: Mapping[Path, bytes]) -> Iterator[None]:
    """Write every file under a temporary name, and give them all their real names when the block ends.

    A full disk or an error in the block therefore replaces no file. A file that is replaced keeps its permissions, and
    its new content is private until it has them. Only a process that is killed leaves temporary files behind, and
    `locked` removes those.

    Args:
        files: The content of each file, in the order in which the files must appear. Missing folders are made.

    Raises:
        OSError: If a file cannot be written.
    """
    temporaries = {path: path.with_name(temporary_name()) for path in files}
    try:
        for path, temporary in temporaries.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_file():
                temporary.touch(0o600)
            temporary.write_bytes(files[path])
            if path.is_file():
                shutil.copymode(path, temporary)
        yield
        for path, temporary in temporaries.items():
            os.replace(temporary, path)
    finally:
        for temporary in temporaries.values():
            if temporary.exists():
                temporary.unlink()


def write_together(files: Mapping[Path, bytes]) -> None:
    """Write all of the files or none of them, keeping no copy of what they replace.

    Args:
        files: The content of each file, in the order in which the files must appear. Missing folders are made.

    Raises:
        OSError: If a file cannot be written.
    """
    with staged(files):
        pass


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, wait until no other process is writing to it, and remove what a killed one left there.

    The lock must not be taken twice by one process.

    Args:
        folder: The folder that the block writes to.

    Raises:
        MachineError: If the folder cannot be locked, or the block cannot write to it.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            remove_temporaries(folder)
            yield
    except OSError as error:
        raise MachineError(f"Cannot write to {folder}: {error}.") from None


def remove_temporaries(folder: Path) -> None:
    """Remove the hidden files that a process left behind when it was killed while writing.

    Args:
        folder: A folder whose lock is held, or which lies in such a folder. Its subfolders are not searched.
    """
    for path in folder.glob(".*.part"):
        if not _TEMPORARY_NAME.fullmatch(path.name):
            continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def require_writable(folder: Path, what: str) -> None:
    """Check that files can be written to a folder, without making the folder.

    Args:
        folder: The folder, which need not exist yet.
        what: What the message calls the folder, such as "the output folder".

    Raises:
        InputError: If no file can be made there.
    """
    try:
        with tempfile.TemporaryFile(dir=_nearest_existing(folder)):
            pass
    except OSError as error:
        raise InputError(f"Cannot write to {what} {folder}: {error.strerror}.") from None


def require_lockable(folder: Path, what: str) -> None:
    """Check that a folder can be written to and that `locked` will work on it, without making the folder.

    Args:
        folder: The folder, which need not exist yet.
        what: What the message calls the folder, such as "the output folder".

    Raises:
        InputError: If no file can be made there, or its file system gives no locks, as some NFS mounts do not.
    """
    require_writable(folder, what)
    try:
        with (
            tempfile.TemporaryDirectory(prefix=".", dir=_nearest_existing(folder)) as trial,
            FileLock(Path(trial, LOCK)),
        ):
            pass
    except OSError as error:
        raise InputError(
            f"Cannot lock {what} {folder}: {error.strerror}. Without a lock, two commands could overwrite each "
            "other's files. Choose a folder on a local disk and copy it afterwards, or have locking turned on for "
            "this file system."
        ) from None


def _nearest_existing(folder: Path) -> Path:
    candidates = (folder.absolute(), *folder.absolute().parents)
    return next(path for path in candidates if os.path.exists(path))
