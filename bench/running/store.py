"""The store: a cache on disk of weights, answers and scores, in files that are named by what they depend on.

A file appears whole or not at all and is never changed, so runs can share a store without locks. The files are
safetensors, so reading one runs no code. One that fails its checksum counts as missing.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from bench.errors import MachineError
from bench.files import write_together
from bench.hashing import digest
from bench.memo import Memo, Stored
from bench.protocol.cell import Cell
from bench.protocol.jobs import Job, Outcomes

FOLDER = "store-v2"
"""The name of the store's folder in the user's cache."""

_INFO_ARRAY = "leakboard info"
"""The array that holds a result's JSON. It cannot clash with a module's parameter, whose name has no space."""


@dataclass(frozen=True)
class Store:
    """A folder of folders, each of which has one file for each result.

    Attributes:
        root: The outer folder. It is made when the first result is written.
    """

    root: Path

    def get(self, folder: str, key: str) -> Stored | None:
        """Return the result that is kept under a key in a folder, or None if it is missing or damaged."""
        try:
            content = (self.root / folder / f"{key}.safetensors").read_bytes()
            return _decode(folder + key, content)
        except (OSError, SafetensorError, ValueError, KeyError):
            return None

    def put(self, folder: str, key: str, result: Stored) -> None:
        """Keep a result under a key in a folder.

        Raises:
            MachineError: If the store cannot be written to.
        """
        self.unpack({f"{folder}/{key}.safetensors": _encode(folder + key, result)})

    def memo(self, folder: str) -> Memo:
        """Return the function that looks a result up in one folder, and computes and keeps it if it is not there."""

        def look_up_or_compute(key: str, compute: Callable[[], Stored]) -> Stored:
            result = self.get(folder, key)
            if result is None:
                result = compute()
                self.put(folder, key, result)
            return result

        return look_up_or_compute

    def outcomes_of(self, job: Job) -> Outcomes:
        """Return those of a job's outcomes that the store has already."""
        folder = job.targets[0].folders.answers
        outcomes: Outcomes = {}
        for name, key in job.store_keys().items():
            result = self.get(folder, key) if key else None
            if result is not None:
                outcomes[name] = result
        return outcomes

    def pack(self, folders: Iterable[str]) -> dict[str, bytes]:
        """Return the content of each file in some folders by its relative path, for a worker on another disk."""
        files = {}
        for folder in set(folders):
            for path in (self.root / folder).glob("*.safetensors"):
                files[f"{folder}/{path.name}"] = path.read_bytes()
        return files

    def unpack(self, files: Mapping[str, bytes]) -> None:
        """Write files such as `pack` returns.

        Raises:
            MachineError: If the store cannot be written to.
        """
        try:
            write_together({self.root / name: content for name, content in files.items()})
        except OSError as error:
            raise MachineError(f"Cannot write to the store {self.root}: {error}.") from None


StoreOf = Callable[[Cell], Store]
"""Gives the store that keeps a cell's results."""


def _checksum(place: str, result: Stored) -> str:
    """Hash a result together with its place, so that a file which was moved or renamed fails too."""
    parts: list[object] = [place, result.info]
    for name, array in sorted(result.arrays.items()):
        parts += [name, array]
    return digest(*parts)


def _encode(place: str, result: Stored) -> bytes:
    arrays = {name: np.array(array, order="C") for name, array in result.arrays.items()}
    header = json.dumps({"info": result.info, "checksum": _checksum(place, result)})
    arrays[_INFO_ARRAY] = np.frombuffer(header.encode(), np.uint8)
    return safetensors.numpy.save(arrays)


def _decode(place: str, content: bytes) -> Stored:
    arrays = safetensors.numpy.load(content)
    header = json.loads(arrays.pop(_INFO_ARRAY).tobytes())
    result = Stored(arrays, header["info"])
    if header["checksum"] != _checksum(place, result):
        raise ValueError("the checksum differs")
    return result
