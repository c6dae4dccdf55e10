"""Read each of a suite's datasets once, give each a name of its own, and show it to a model as the model reads it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch_geometric.data import Data

from bench.data.cleaning import prepare
from bench.data.dataset import Dataset
from bench.data.identity import first_duplicate
from bench.data.public_molecules import PublicMolecules, read_public_molecules
from bench.data.pyg import read_pyg
from bench.data.raw import RawGraphs
from bench.data.sources import read_source
from bench.data.splits import SMALLEST_TRAIN_SIZE
from bench.errors import InputError
from bench.protocol.suite import Settings


class _Reading(NamedTuple):
    """One way to read one source. Parts of a suite that ask for the same reading share the dataset."""

    source: Hashable
    features: str
    label: tuple[str, ...]
    smiles: str | None
    numbers: bool


class LoadedDataset(NamedTuple):
    """One dataset of one part of a suite.

    Attributes:
        dataset: Its clean graphs.
        public_molecules: The molecules of the part's public file that are not in this dataset, if it has such a file.
        public_notes: Sentences for the user about that file.
    """

    dataset: Dataset
    public_molecules: PublicMolecules | None = None
    public_notes: Sequence[str] = ()


def sources_of(part: Settings) -> list[Any]:
    """Return the datasets that one part of a suite names. A list of graphs counts as one dataset.

    Raises:
        InputError: If it names none.
    """
    if not part.datasets:
        raise InputError("No dataset is given. Name one with --dataset, such as DIGITS or ENZYMES, or name a suite.")
    return [part.datasets] if isinstance(part.datasets[0], Data) else part.datasets


def load_datasets(parts: Sequence[Settings], data_dir: Path | None, cache: Path) -> list[dict[str, LoadedDataset]]:
    """Read and prepare the datasets of a suite, and any files of public molecules.

    Args:
        parts: The suite's parts.
        data_dir: A folder in which to look for datasets by their names.
        cache: The folder that keeps downloaded datasets.

    Returns:
        For each part, its datasets by their names on the board.

    Raises:
        InputError: If a dataset or a public file cannot be used, or two different datasets would have the same name.
    """
    loaded: dict[_Reading, Dataset] = {}
    secret_smiles: dict[_Reading, Sequence[str]] = {}
    readings_by_part = []
    for part in parts:
        readings = []
        for source in sources_of(part):
            reading = _reading_of(source, part)
            readings.append(reading)
            if reading not in loaded:
                raw = _read(source, part, data_dir, cache)
                loaded[reading] = prepare(
                    raw, standardise=part.features != "raw", categories=part.features == "categories"
                )
                # A row that is not trained on is as secret as the others.
                secret_smiles[reading] = list(raw.rows.every_smiles) if raw.rows else []
        if (part.label or part.smiles) and not any(loaded[reading].molecules for reading in readings):
            raise InputError("--label and --smiles name the columns of a table of molecules, and no dataset is one.")
        readings_by_part.append(readings)

    names = {reading: _name_on_board(reading, loaded) for reading in loaded}
    fingerprints: dict[str, str] = {}
    for reading, name in names.items():
        fingerprint = loaded[reading].fingerprint
        if fingerprints.setdefault(name, fingerprint) != fingerprint:
            raise InputError(f"Two different datasets are both named {name}.")

    datasets_by_part = []
    for part, readings in zip(parts, readings_by_part, strict=True):
        datasets = {}
        for reading in readings:
            name = names[reading]
            datasets[name] = _with_public_file(name, loaded[reading], secret_smiles[reading], part)
        datasets_by_part.append(datasets)
    return datasets_by_part


def _with_public_file(name: str, dataset: Dataset, secret_smiles: Sequence[str], part: Settings) -> LoadedDataset:
    """Read the part's file of public molecules for one of its datasets, if it names such a file."""
    if not isinstance(part.public, Path):
        return LoadedDataset(dataset)
    if not dataset.molecules:
        raise InputError(
            f"A public file holds molecules, and {name} is not a table of molecules. In place of {part.public}, give "
            "the number of its graphs to set aside, as in --public 100."
        )
    public = read_public_molecules(part.public, secret_smiles)
    # Notes go into the board's log, which is published, so they hold no folder's name.
    file_name = part.public.name
    summary = f"{len(public.molecules):,} molecules of {file_name} are public, and no row of the table is set aside."
    return LoadedDataset(dataset, public, [f"{name}: {note}" for note in (summary, *public.notes(file_name))])


def dataset_for_model(
    model_name: str, dataset: Dataset, *, is_users_own: bool, reads_edges: Callable[[Dataset], bool]
) -> tuple[Dataset, list[str]]:
    """Return the view of a dataset that one model gets.

    A model that ignores edge features cannot tell apart two graphs that differ only in those. Such *twins* would hide a
    leak, with one as a member and the other not, so only the first of them is kept.

    Args:
        model_name: The model's name, for messages.
        dataset: The whole dataset.
        is_users_own: Whether the model is the user's. It then gets any integer features as they were given.
        reads_edges: Tells whether the model uses the edge features of a view of the dataset.

    Returns:
        The view, and a sentence for the user if any twins were dropped.

    Raises:
        InputError: If too few graphs are left without the twins.
    """
    if is_users_own and dataset.coded:
        dataset = dataset.coded
    with_edges = dataset.view(edges=True, codes=dataset.shows_codes)
    if not with_edges.shows_edges or reads_edges(with_edges):
        return with_edges, []

    kept = np.unique(first_duplicate(dataset.graphs, edge_features=False))
    without_edges = dataset.view(edges=False, codes=dataset.shows_codes).take(kept)
    if len(kept) == len(dataset):
        return without_edges, []
    twins = f"{len(dataset) - len(kept)} graphs that differ from an earlier one only in edge features"
    if len(kept) < 4 * SMALLEST_TRAIN_SIZE:
        raise InputError(
            f"{dataset.name} has {twins}, which {model_name} does not read. Use gine, or a model that takes edge_attr."
        )
    return without_edges, [f"{dataset.name}, {model_name}: dropped {twins}, which it does not read."]


def _as_text(source: str | Path) -> str:
    """Write a source for `read_source`. `Path("./X")` drops its "./", and would then be taken for the name X."""
    if isinstance(source, Path) and not source.is_absolute() and source.is_dir():
        return f"./{source}"
    return str(source)


def _reading_of(source: Any, part: Settings) -> _Reading:
    key = _as_text(source) if isinstance(source, str | Path) else id(source)
    return _Reading(key, part.features, tuple(part.label or ()), part.smiles, numbers=part.utility == "r2")


def _read(source: Any, part: Settings, data_dir: Path | None, cache: Path) -> RawGraphs:
    if isinstance(source, str | Path):
        numbers = part.utility == "r2"
        return read_source(_as_text(source), data_dir, cache, label=part.label, smiles=part.smiles, numbers=numbers)
    if hasattr(source, "__len__"):
        return read_pyg(source, str(getattr(source, "name", "graphs")))
    raise InputError(f"{source!r} is not a dataset: give a name, a path, a PyG dataset or a list of Data.")


def _name_on_board(reading: _Reading, loaded: Mapping[_Reading, Dataset]) -> str:
    """Return the dataset's name, with what tells it from the suite's other readings of it, as in "ENZYMES (raw)"."""
    name = loaded[reading].name
    same_name = [other for other in loaded if loaded[other].name == name]
    label_choices = {other.label for other in same_name if loaded[other].molecules}
    differences = list(reading.label) if len(label_choices) > 1 else []
    if reading.features != "standardised" and any(other.features != reading.features for other in same_name):
        differences.append(reading.features)
    return f"{name} ({', '.join(differences)})" if differences else name
