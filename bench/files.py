"""Files that appear whole or not at all."""

import os
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path

from bench.errors import InputError


def write_together(files: Mapping[Path, bytes]) -> None:
    """Write every file under a temporary name, then rename them all, so that a full disk replaces none."""
    staged = {path: path.with_name(f".{uuid.uuid4().hex}.part") for path in files}
    try:
        for path, temporary in staged.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(files[path])
        for path, temporary in staged.items():
            os.replace(temporary, path)
    finally:
        for temporary in staged.values():
            if temporary.exists():
                temporary.unlink()


def require_writable(folder: Path, what: str) -> None:
    """Before the work, and without making the folder."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.exists(path))
    try:
        with tempfile.TemporaryFile(dir=existing):
            pass
    except OSError as error:
        raise InputError(f"Cannot write to {what} {folder}: {error.strerror}.") from None
