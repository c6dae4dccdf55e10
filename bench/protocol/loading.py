"""Read each of a suite's datasets once, and give each a name of its own."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch_geometric.data import Data

from bench.data.cleaning import prepare
from bench.data.dataset import Dataset
from bench.data.identity import first_duplicate
from bench.data.pyg import read_pyg
from bench.data.sources import read_source
from bench.data.splits import SMALLEST_TRAIN_SIZE
from bench.errors import InputError
from bench.protocol.suite import Settings


class _Reading(NamedTuple):
    source: Hashable
    features: str
    label: tuple[str, ...]
    smiles: str | None
    numbers: bool


def sources_of(part: Settings) -> list[Any]:
    if not part.datasets:
        raise InputError("No dataset is given. Name one with --dataset, such as DIGITS or ENZYMES, or name a suite.")
    return [part.datasets] if isinstance(part.datasets[0], Data) else part.datasets


def load_datasets(parts: Sequence[Settings], data_dir: Path | None, cache: Path) -> list[dict[str, Dataset]]:
    """For each part, its datasets by name."""
    loaded: dict[_Reading, Dataset] = {}
    for part in parts:
        for source in sources_of(part):
            if (reading := _reading(source, part)) not in loaded:
                loaded[reading] = _load(source, part, data_dir, cache)
        if (part.label or part.smiles) and not any(loaded[_reading(s, part)].molecules for s in sources_of(part)):
            raise InputError("--label and --smiles name the columns of a table of molecules, and no dataset is one.")
    names = {reading: _name(reading, loaded) for reading in loaded}
    content: dict[str, str] = {}
    for reading, name in names.items():
        if content.setdefault(name, loaded[reading].fingerprint) != loaded[reading].fingerprint:
            raise InputError(f"Two different datasets are both named {name}.")
    readings = ([_reading(source, part) for source in sources_of(part)] for part in parts)
    return [{names[reading]: loaded[reading] for reading in own} for own in readings]


def as_taken_by(
    model: str, dataset: Dataset, *, own: bool, reads_edges: Callable[[Dataset], bool]
) -> tuple[Dataset, list[str]]:
    """The dataset as the model of this name gets it, and notes. `own` says that it is no built-in one."""
    if own and dataset.coded:
        dataset = dataset.coded
    with_edges = dataset.view(edges=True, codes=dataset.shows_codes)
    if not with_edges.shows_edges or reads_edges(with_edges):
        return with_edges, []
    # Twins that the model cannot tell apart would hide a leak, with one as a member and the other not.
    kept = np.unique(first_duplicate(dataset.graphs, edge_features=False))
    twins = f"{len(dataset) - len(kept)} graphs that differ from an earlier one only in edge features"
    blind = dataset.view(edges=False, codes=dataset.shows_codes).take(kept)
    if len(kept) < min(len(dataset), 4 * SMALLEST_TRAIN_SIZE):
        raise InputError(
            f"{dataset.name} has {twins}, which {model} does not read. Use gine, or a model that takes edge_attr."
        )
    return blind, [f"{dataset.name}, {model}: dropped {twins}, which it does not read."] * (len(kept) < len(dataset))


def _reading(source: Any, part: Settings) -> _Reading:
    name = str(source) if isinstance(source, str | Path) else id(source)
    return _Reading(name, part.features, tuple(part.label or ()), part.smiles, part.utility == "r2")


def _load(source: Any, part: Settings, data_dir: Path | None, cache: Path) -> Dataset:
    if isinstance(source, str | Path):
        raw = read_source(
            str(source), data_dir, cache, label=part.label, smiles=part.smiles, numbers=part.utility == "r2"
        )
    elif hasattr(source, "__len__"):
        raw = read_pyg(source, str(getattr(source, "name", "graphs")))
    else:
        raise InputError(f"{source!r} is not a dataset: give a name, a path, a PyG dataset or a list of Data.")
    return prepare(raw, standardise=part.features != "raw", categories=part.features == "categories")


def _name(reading: _Reading, loaded: dict[_Reading, Dataset]) -> str:
    """With what tells it from the suite's other readings of the same dataset, as in 'ENZYMES (raw)'."""
    dataset = loaded[reading]
    alike = [other for other in loaded if loaded[other].name == dataset.name]
    tasks = {other.label for other in alike if loaded[other].molecules}
    marks = list(reading.label) if len(tasks) > 1 else []
    if reading.features != "standardised" and any(other.features != reading.features for other in alike):
        marks.append(reading.features)
    return f"{dataset.name} ({', '.join(marks)})" if marks else dataset.name
