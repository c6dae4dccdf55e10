"""Files that appear whole or not at all."""

import os
import uuid
from collections.abc import Mapping
from pathlib import Path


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
