"""Write a model's folder, which is meant to be handed on.

Two things always hold, also if the process is killed. No earlier model is lost, because its secret seed cannot be had
again. And the folder never holds new weights together with earlier ones. So all that an earlier training left is first
moved to a folder of its own beside this one.
"""

import itertools
import os
import shutil
from pathlib import Path

from bench.deploying.card import CARD, WEIGHTS, Card
from bench.errors import InputError
from bench.files import LOCK, locked, require_lockable, require_writable, write_together

_STAYING = (LOCK, ".gitignore", ".gitkeep")
"""Hidden files that are no part of a model and hold nothing of one."""
_OLD_COPIES = "replaced"
"""The subfolder in which earlier versions of Leakboard kept the weights that they replaced."""


def require_model_folder(out: Path) -> None:
    """Check, before any training, that `save_model` can give a model this folder to itself.

    Args:
        out: A folder that does not exist yet, is empty, or holds an earlier model.

    Raises:
        InputError: If the folder holds anything else, lies inside another model's folder, or cannot be written to, or
            if its earlier model cannot be moved beside it.
    """
    folder = Path(os.path.realpath(out))
    require_lockable(folder, "the folder")
    require_outside_models(out)
    if not folder.is_dir():
        return

    earlier = _earlier_files(folder)
    for path in sorted(folder.iterdir()):
        if path not in earlier and not (path.name in _STAYING and path.is_file()):
            raise InputError(f"{out} holds {path.name}. A model's folder is handed on, so give it one of its own.")
    if earlier:
        require_room_beside(out, "model")


def require_outside_models(path: Path) -> None:
    """Raise an InputError if this path lies inside the folder of a model, with which it would be handed on."""
    for parent in Path(os.path.realpath(path)).parents:
        if os.path.exists(parent / CARD) and os.path.exists(parent / WEIGHTS):
            raise InputError(f"{path} is inside the model's folder {parent}, and would be handed on with it.")


def require_room_beside(path: Path, content: str) -> None:
    """Raise an InputError unless `move_beside` will work for this folder. `content` says what the folder holds."""
    folder = Path(os.path.realpath(path))
    if os.path.ismount(folder):
        raise InputError(f"{path} is a mounted volume, so its earlier {content} cannot move beside it. Name another.")
    require_writable(folder.parent, f"the folder where the earlier {content} of {path} would be kept,")


def save_model(out: Path, card: Card, weights: bytes) -> Path | None:
    """Write a model to its folder, after moving what an earlier training left there.

    Args:
        out: A folder that `require_model_folder` accepted. If it is a symbolic link, the link stays as it is.
        card: The model's card.
        weights: The content of its file of weights.

    Returns:
        The new folder that holds the earlier files, or None if there were none.

    Raises:
        MachineError: If the files cannot be written or moved.
    """
    folder = Path(os.path.realpath(out))
    with locked(folder):
        earlier = _earlier_files(folder)
        kept_in = move_beside(folder, earlier) if earlier else None
        write_together({folder / WEIGHTS: weights, folder / CARD: card_file(card)})
    return kept_in


def card_file(card: Card) -> bytes:
    """Return the content of the card's file."""
    return (card.model_dump_json(indent=1) + "\n").encode()


def _earlier_files(folder: Path) -> list[Path]:
    """Return what has to leave the folder: a model, copies of one, and hidden files, of which any might be a copy."""
    earlier = []
    for path in folder.iterdir():
        if path.is_dir():
            holds_only_models = path.name == _OLD_COPIES and all(
                inner.is_dir() or _may_be_of_a_model(inner) for inner in path.rglob("*")
            )
            if holds_only_models:
                earlier.append(path)
        elif _may_be_of_a_model(path) and path.name not in _STAYING:
            earlier.append(path)
    return earlier


def _may_be_of_a_model(file: Path) -> bool:
    return file.name in (CARD, WEIGHTS) or file.name.startswith(".")


def move_beside(folder: Path, paths: list[Path]) -> Path:
    """Move these paths to a new folder beside `folder`, which only its owner can read, and return that folder."""
    candidates = (folder.with_name(f"{folder.name}-earlier-{number}") for number in itertools.count(1))
    destination = next(candidate for candidate in candidates if not os.path.lexists(candidate))
    destination.mkdir(mode=0o700)

    # The card is copied first and moved last, so that at every moment the weights have their card beside them.
    if (folder / CARD).is_file():
        shutil.copyfile(folder / CARD, destination / CARD)
    for path in sorted(paths, key=lambda path: path.name == CARD):
        os.replace(path, destination / path.name)
    return destination
