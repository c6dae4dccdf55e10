"""Write the suite that a tuning leads to, without ever replacing a file that the user wrote or edited."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from bench.data.sources import on_disk
from bench.errors import InputError
from bench.files import require_writable, write_together
from bench.hashing import fingerprint
from bench.protocol.suite import Settings
from bench.running.machine import Machine


def require_replaceable(out: Path) -> None:
    """Check, before any trial, that the suite can be written to a file.

    Raises:
        InputError: If its folder cannot be written to, or the file exists and is not as a tuning left it.
    """
    require_writable(out.parent, "the folder")
    if not _is_replaceable(out):
        raise InputError(f"{out} exists, and `leakboard tune` did not write it as it is now. Choose another --out.")


def write_suite(table: Mapping[str, Any], out: Path) -> Path:
    """Write a suite as TOML.

    Args:
        table: The suite's keys and values.
        out: The file to write.

    Returns:
        The file that was written. If `out` was edited while the trials ran, that is a numbered file beside it.
    """
    path = out
    if not _is_replaceable(out):
        number = 2
        while out.with_stem(f"{out.stem}-{number}").exists():
            number += 1
        path = out.with_stem(f"{out.stem}-{number}")
    write_together({path: _signed(tomli_w.dumps(table)).encode()})
    return path


def settings_as_table(part: Settings, out: Path, machine: Machine) -> dict[str, Any]:
    """Return the keys of a suite file that give these settings, with every path made to start at the file's folder.

    Args:
        part: The settings.
        out: The suite file.
        machine: It says where the trials looked for datasets by their names.
    """
    table = part.given()
    table["datasets"] = [_dataset_seen_from(out.parent, dataset, machine) for dataset in part.datasets]
    table["plugins"] = list(dict.fromkeys(_seen_from(out.parent, plugin) for plugin in part.plugins))
    if isinstance(part.public, Path):
        table["public"] = _seen_from(out.parent, part.public)
    table["seed"] = part.seed
    table["rounds"] = part.rounds
    return {key: value for key, value in table.items() if value not in (None, [])}


def _dataset_seen_from(folder: Path, dataset: str, machine: Machine) -> str:
    """Name the very dataset that the trials read. They try the data folder first, and a suite its own folder."""
    for name, path in on_disk(machine.data_dir, machine.cache).items():
        if name.lower() == dataset.lower() and machine.data_dir and path.is_relative_to(machine.data_dir):
            return _seen_from(folder, path) if (folder / dataset).exists() else dataset
    return _seen_from(folder, dataset)


def _seen_from(folder: Path, name: str | Path) -> str:
    """Return the path from a folder to a file, or the name as it is if no such file exists."""
    path = Path(name).expanduser()
    return Path(os.path.relpath(path, folder)).as_posix() if path.exists() else str(name)


def _signed(body: str) -> str:
    """Put a comment with the text's own hash in front of it, by which any later edit shows."""
    return f"# `leakboard tune` replaces this file only while it is as written ({fingerprint(body)}).\n{body}"


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    text = path.read_text("utf-8", errors="replace")
    _, _, body = text.partition("\n")
    return text == _signed(body)
