"""Write the evidence to a folder of its own, apart from the model's folder, which is handed on.

As with a model, earlier evidence is never lost: it cannot be made again, because its seeds were secret. It is moved to
a folder beside this one before the new model appears, so that it never seems to be about that model.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from bench.assessing.output import DATA_FILES, SUMMARY
from bench.deploying.model_folder import move_beside, require_outside_models, require_room_beside
from bench.errors import InputError
from bench.files import locked, require_lockable, staged
from bench.report.links import PAGE

_SUFFIX = "-evidence"
_FILES = (*DATA_FILES, PAGE)


def default_evidence_folder(out: Path) -> Path:
    """Return the folder beside a model's folder that has the same name plus `-evidence`."""
    if out.name in ("", ".."):  # such as the current folder
        out = Path(os.path.realpath(out))
    return out.parent / f"{out.name}{_SUFFIX}"


def evidence_beside(out: Path) -> list[Path]:
    """Return the folders of evidence that lie beside a model's folder under its name, also where a link leads."""
    spellings = (out, Path(os.path.realpath(out)))
    folders = {Path(os.path.realpath(default_evidence_folder(path))) for path in spellings}
    return sorted(filter(_holds_evidence, folders))


def _holds_evidence(folder: Path) -> bool:
    """Return whether `leakboard train` has written its evidence to this folder."""
    try:
        return "model_sha256" in json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def require_evidence_folder(evidence: Path, out: Path) -> None:
    """Check, before any training, that the evidence can have this folder to itself.

    Args:
        evidence: A folder that does not exist yet, is empty, or holds earlier evidence.
        out: The model's folder.

    Raises:
        InputError: If one of the two folders lies in the other, if the evidence's holds anything else or lies inside
            any model's folder, or if it cannot be written to.
    """
    if _lies_in(evidence, out):
        raise InputError(
            f"The evidence must not be in the model's folder {out}, which is handed on. Give another --evidence than "
            f"{evidence}."
        )
    if _lies_in(out, evidence):
        raise InputError(f"The model's folder {out} must not be inside that of the evidence, {evidence}.")
    folder = Path(os.path.realpath(evidence))
    require_lockable(folder, "the evidence's folder")
    require_outside_models(evidence)
    if not folder.is_dir():
        return

    own_names = _FILES if _holds_evidence(folder) else ()
    for path in sorted(folder.iterdir()):
        may_be_there = path.name in own_names or path.name.startswith(".")
        if not (may_be_there and path.is_file()):
            raise InputError(f"{evidence} holds {path.name}. Give the evidence a folder of its own with --evidence.")
    if _earlier_files(folder):
        require_room_beside(evidence, "evidence")


@contextmanager
def replacing_evidence(evidence: Path, files: Mapping[str, bytes]) -> Iterator[Path | None]:
    """Move the earlier evidence away, let the block write the model, and then let the new evidence appear.

    The new files are on the disk under hidden names before anything is moved. So a full disk changes nothing, and an
    error in the block leaves no evidence for a model that was not written.

    Args:
        evidence: A folder that `require_evidence_folder` accepted.
        files: The content of each file, by its name. With none, the earlier evidence is only moved away.

    Yields:
        The new folder that holds the earlier evidence, or None if there was none.

    Raises:
        MachineError: If the files cannot be written or moved.
    """
    folder = Path(os.path.realpath(evidence))
    with locked(folder):
        earlier = _earlier_files(folder)
        # The summary comes last, so that a folder which has it is whole.
        names = sorted(files, key=lambda name: name == SUMMARY)
        with staged({folder / name: files[name] for name in names}):
            yield move_beside(folder, earlier) if earlier else None


def _earlier_files(folder: Path) -> list[Path]:
    return [folder / name for name in _FILES if os.path.lexists(folder / name)]


def _lies_in(inner: Path, outer: Path) -> bool:
    """Return whether a path is another or lies inside it, however the two are spelt. Neither need exist."""
    real_inner = Path(os.path.realpath(inner))
    real_outer = Path(os.path.realpath(outer))
    for path in (real_inner, *real_inner.parents):
        # Many file systems ignore the case of a name, and a mount can show one folder in two places.
        if str(path).casefold() == str(real_outer).casefold():
            return True
        if os.path.exists(path) and os.path.exists(real_outer) and path.samefile(real_outer):
            return True
    return False
