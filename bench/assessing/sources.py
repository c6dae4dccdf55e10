"""The two forms in which `bench.assess` takes members and non-members: PyG graphs, and DataFrames of SMILES."""

import copy
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from bench.assessing.blind_forest import describe
from bench.assessing.loaded import LoadedModel, labels_for
from bench.assessing.modules import GraphBatches, unwrapped
from bench.assessing.molecules import population_of
from bench.assessing.observers import ModelObserver, observe_graphs
from bench.assessing.output import passed_through
from bench.assessing.population import Population, distinct
from bench.assessing.smiles_model import Questions, observe_smiles_model
from bench.data.cleaning import first_duplicate_in_source, unprocessed_dataset
from bench.data.dataset import Dataset
from bench.data.label_types import CLASSES, LABEL_TYPES, NUMBERS
from bench.data.labels import column_names_for, read_sheet_labels
from bench.data.public_molecules import public_molecules_among, read_public_molecules
from bench.data.pyg import read_pyg
from bench.data.smiles_column import find_smiles_column
from bench.errors import InputError
from bench.models.calling import reads_edges
from bench.sheets import Sheet, listed, normalised_name
from bench.sheets.layout import NumberedRows

Public = str | Path | Iterable[str]
"""Public molecules: the path of a table, or their SMILES."""


class AssessedInput(NamedTuple):
    """All that differs between graphs and rows of SMILES."""

    population: Population
    target: ModelObserver
    """The observer of the model under attack."""
    observe: Callable[[Any, ModelObserver | None], ModelObserver]
    """Returns another model's observer. It is also given that of a model which was trained alike, if there is one."""
    training_set: Callable[[np.ndarray], Any]
    """From positions in the population to what the user's `train` takes."""


def graph_source(
    model: Any, members: list[Data], non_members: list[Data], *, probabilities: bool | None, structures: bool
) -> AssessedInput:
    """Return the source for PyG graphs. The arguments are those of `bench.assess`.

    Raises:
        InputError: If a graph has no class, or there are too few distinct ones.
    """
    rows = _rows_of(members, non_members)
    given = [*members, *non_members]
    whole = read_pyg(given, "members and then non-members")
    if len(whole.y) < len(given):
        raise InputError(f"{len(given) - len(whole.y)} graphs have no label in y. Every attack needs the true class.")
    if whole.y.min() < 0:
        raise InputError(f"y must number the model's outputs from 0, not from {whole.y.min()}.")
    rows["label"] = whole.y
    if structures and any("smiles" in graph for graph in given):
        rows["smiles"] = [str(getattr(graph, "smiles", "")) for graph in given]

    # Graphs that differ only in pos or z are different graphs.
    for key in ("pos", "z"):
        if all(key in graph and len(graph[key]) == graph.num_nodes for graph in given):
            values = torch.cat([graph[key].reshape(graph.num_nodes, -1) for graph in given]).numpy(force=True)
            whole = whole._replace(attributes=np.hstack([whole.attributes, values]))
    edges_matter = reads_edges(unwrapped(model)) or whole.weighted
    kept, overlap = distinct(first_duplicate_in_source(whole, edge_features=edges_matter), rows.member.to_numpy())
    graphs = [given[position] for position in kept]
    data = unprocessed_dataset(read_pyg(graphs, "the graphs"), whole.y.max() + 1)
    population = Population(rows, kept, overlap, data, describe(whole)[kept])
    batches = GraphBatches(graphs)
    return AssessedInput(
        population,
        observe_graphs(model, batches, population, probabilities),
        lambda other, like: observe_graphs(other, batches, population, probabilities, like),
        lambda positions: [copy.deepcopy(graphs[position]) for position in positions.tolist()],
    )


def frame_source(
    model: Any,
    members: pd.DataFrame,
    non_members: pd.DataFrame,
    *,
    label: str | Sequence[str] | None,
    smiles: str | None,
    numbers: bool,
    probabilities: bool | None,
    structures: bool,
    public: Public | None = None,
) -> AssessedInput:
    """Return the source for DataFrames. The arguments are those of `bench.assess`, and `numbers` is its `utility`.

    Raises:
        InputError: If a column is missing or cannot be read, or there are too few distinct molecules.
    """
    rows = _rows_of(members, non_members)
    given = pd.concat([members, non_members], ignore_index=True)
    shared = given.loc[:, given.columns.isin(members.columns) & given.columns.isin(non_members.columns)]
    is_loaded = isinstance(model, LoadedModel)

    sheet = _as_sheet(shared)
    names = _label_names(model, sheet, label)
    headers = [name if sheet.has(name) else column_names_for([name])[-1] for name in names]
    label_columns = [_column(shared, header, "label") for header in headers]
    predicts_numbers = is_loaded and LABEL_TYPES[model.card.kind] is NUMBERS
    labels = read_sheet_labels(sheet, names, numbers=numbers or predicts_numbers)
    if is_loaded:
        labels = labels_for(model, labels, names)
    molecules = _as_text(_column(shared, smiles, "smiles")) if smiles else _found_smiles(shared)
    rows["label"] = labels.texts()
    if structures:
        rows = passed_through(rows, given.drop(columns=[cells.name for cells in label_columns]), molecules.name)
    population = population_of(rows, molecules, labels, Path("members and then non-members"))

    # scikit-learn and its like order their outputs by the sorted labels.
    class_values = label_columns[0].astype(object).groupby(labels.y).first().loc[0:].to_numpy()
    public_molecules = None if public is None else _read_public(public, molecules)
    questions = Questions(class_values.argsort().argsort(), probabilities, public=public_molecules)
    population, target, observe = observe_smiles_model(model, population, questions)
    return AssessedInput(
        population,
        target,
        observe,
        lambda positions: given.iloc[population.kept[positions]].reset_index(drop=True),
    )


def _read_public(public: Public, secret_smiles: Iterable[str]) -> Dataset:
    """Return the distinct public molecules that are neither members nor non-members."""
    if isinstance(public, str | Path):
        return read_public_molecules(Path(public).expanduser(), secret_smiles).molecules
    if isinstance(public, pd.DataFrame) or not isinstance(public, Iterable):
        raise InputError(f"public= is a file or a list or column of SMILES, not {type(public).__name__}.")
    offered = _as_text(pd.Series(list(public), dtype=object))
    return public_molecules_among(offered, secret_smiles, Path("public=")).molecules


def _rows_of(members: Any, non_members: Any) -> pd.DataFrame:
    """Return a row for each graph, with its side and its position there."""
    if not len(members) or not len(non_members):
        raise InputError("Both members and non-members are needed, and one of the two is empty.")
    member = np.repeat([True, False], [len(members), len(non_members)])
    return pd.DataFrame({"member": member, "index": [*range(len(members)), *range(len(non_members))]})


def _as_sheet(frame: pd.DataFrame) -> Sheet:
    """Return the DataFrame as a table of text, so that its labels are read just as `leakboard train` reads them."""

    def read_rows() -> NumberedRows:
        return enumerate(frame.astype(object).fillna("").itertuples(index=False, name=None))

    return Sheet(Path("The DataFrames"), [str(name) for name in frame], read_rows, None)


def _label_names(model: Any, sheet: Sheet, label: str | Sequence[str] | None) -> list[str]:
    """Return the labels that the user named, or else a loaded model's tasks, or else `label`."""
    has_tasks = isinstance(model, LoadedModel) and LABEL_TYPES[model.card.kind] is not CLASSES
    tasks = list(model.card.classes) if has_tasks else []
    if label is None:
        return tasks if tasks and not sheet.has("label") else ["label"]
    names = [label] if isinstance(label, str) else label
    # A model that learnt the logarithm of a column is judged on that.
    return [f"log10({name})" if f"log10({name})" in tasks and name not in tasks else name for name in names]


def _column(frame: pd.DataFrame, name: str, keyword: str) -> pd.Series:
    """Return the one column of this name, in any letter case. `keyword` is the argument that names it."""
    found = [column for column in frame if column == name]
    found = found or [column for column in frame if normalised_name(str(column)) == normalised_name(name)]
    if len(found) != 1:
        raise InputError(
            f"Both DataFrames need the column {name!r}, once, or say {keyword}=. They share {listed(list(frame))}."
        )
    return frame[found[0]]


def _found_smiles(frame: pd.DataFrame) -> pd.Series:
    try:
        molecules = find_smiles_column(frame)
    except InputError:
        molecules = None
    if molecules is None:
        raise InputError(
            f"The DataFrames have no column of SMILES, or several. Say smiles=. They share {listed(list(frame))}."
        )
    return molecules


def _as_text(cells: pd.Series) -> pd.Series:
    return cells.astype(object).fillna("").map(str).str.strip()
