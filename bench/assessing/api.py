"""`bench.assess`."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from bench.assessing.asking import Given, observe_graphs
from bench.assessing.assessment import Assessment
from bench.assessing.attacking import Attacker
from bench.assessing.judging import judge, record_for
from bench.assessing.molecules import analogs_of, observe_smiles, population_of
from bench.assessing.output import passed_through, require_free, write_assessment
from bench.assessing.population import Population, distinct
from bench.assessing.references import Reference, train_references
from bench.assessing.unaided import describe
from bench.data.labels import read_labels
from bench.data.preparing import as_given, first_equal
from bench.data.pyg import read_pyg
from bench.errors import InputError
from bench.models.calling import reads_edges
from bench.running.progress import Progress
from bench.sheets import listed
from bench.training.seeded import seeded


class _Source(NamedTuple):
    """All that differs between graphs and rows of SMILES."""

    population: Population
    observe: Callable[[Any, Population], Given]
    training_set: Callable[[np.ndarray], Any]
    """What `train` gets, from positions in the population."""


def assess(
    model: Callable[..., Any],
    members: Iterable[Data] | pd.DataFrame,
    non_members: Iterable[Data] | pd.DataFrame,
    *,
    train: Callable[[Any], Callable[..., Any]] | None = None,
    out: str | Path | None = None,
    probabilities: bool | None = None,
    label: str | Sequence[str] = "label",
    smiles: str = "smiles",
    utility: Literal["r2"] | None = None,
    structures: bool = False,
) -> Assessment:
    """Attack a trained model, and say how much it leaks and about which graphs. Files are written only with `out`.

    `members` are what it trained on, and `non_members` others from the same source. If they are PyG graphs, `model` is
    a module, or a function from a batch to logits. If they are DataFrames with the columns `smiles` and `label`, it is
    a function from a list of SMILES to probabilities, or to one prediction for each label if they are numbers or
    several. With `utility='r2'` a few whole numbers are not classes.

    `train(some)` trains a new model as this one was trained, and
    lets the stronger attacks run. The result names molecules only with `structures`. Bad input raises `InputError`.
    """
    if not callable(model):
        raise InputError(f"A model is a module or a function, not {type(model).__name__}.")
    if out is not None:
        require_free(out := Path(out).expanduser())
    if isinstance(members, pd.DataFrame) and isinstance(non_members, pd.DataFrame):
        labels = [label] if isinstance(label, str) else label
        source = _rows([members, non_members], labels, smiles, utility == "r2", probabilities, structures)
    else:
        source = _graphs([list(members), list(non_members)], model, probabilities, structures)
    with seeded(0), Progress() as progress:
        result = _assessed(model, train, source, progress.say)
        progress.say(str(result), *(write_assessment(result, out) if out is not None else ()))
    return result


def _assessed(model: Any, train: Callable[[Any], Any] | None, source: _Source, say: Callable[..., None]) -> Assessment:
    population, observe, training_set = source
    say(*population.notes)
    target, references, further = observe(model, population), [], {}
    if train:
        references = train_references(
            lambda some: train(training_set(some)), lambda new: observe(new, population), population, target, say
        )
    found = Attacker(population, target, references, say).attacks(changes=target.takes_changes)
    if population.data.molecules and (analogs := analogs_of(population)):
        say("Again, asking only about analogs.")
        known = [Reference(observe(own.model, analogs), mask[analogs.kept], n) for own, mask, n in references]
        attacker = Attacker(analogs, observe(model, analogs), known, say)
        entry = record_for(analogs, attacker.target.log_probs, attacker.attacks(changes=False)).entry
        further = {f"analog_{key}": entry[key] for key in ("leakage", "leakage_lo", "leakage_hi")}
    flags = {"no_references": not references, "unchanged_only": not target.takes_changes, "random": target.random}
    flags["no_weights"] = bool(target.opened) and not any(each.attack.access == "weights" for each in found)
    return judge(population, target.log_probs, found, flags, **further)


def _places(sides: list[Any]) -> pd.DataFrame:
    if not all(map(len, sides)):
        raise InputError("Both members and non-members are needed, and one of the two is empty.")
    index = np.concatenate([np.arange(len(side)) for side in sides])
    return pd.DataFrame({"member": np.repeat([True, False], list(map(len, sides))), "index": index})


def _graphs(sides: list[list[Data]], model: Any, probabilities: bool | None, structures: bool) -> _Source:
    rows, given = _places(sides), [*sides[0], *sides[1]]
    whole = read_pyg(given, "members and then non-members")
    if len(whole.y) < len(given):
        raise InputError(f"{len(given) - len(whole.y)} graphs have no label in y. Every attack needs the true class.")
    if whole.y.min() < 0:
        raise InputError(f"y must number the model's outputs from 0, not from {whole.y.min()}.")
    rows["label"] = whole.y
    if structures and any("smiles" in graph for graph in given):
        rows["smiles"] = [str(getattr(graph, "smiles", "")) for graph in given]
    # Graphs that differ only in pos or z are different graphs.
    keys = [key for key in ("pos", "z") if all(key in g and len(g[key]) == g.num_nodes for g in given)]
    more = [torch.cat([g[key].reshape(g.num_nodes, -1) for g in given]).numpy(force=True) for key in keys]
    placed = whole._replace(attributes=np.hstack([whole.attributes, *more]))
    edges = reads_edges(model) or whole.weighted
    kept, overlap = distinct(first_equal(placed, edge_features=edges), rows.member.to_numpy())
    graphs = [given[i] for i in kept]
    data = as_given(read_pyg(graphs, "the graphs"), whole.y.max() + 1)
    return _Source(
        Population(rows, kept, overlap, data, describe(placed)[kept]),
        lambda some, population: observe_graphs(some, graphs, population, probabilities),
        lambda positions: [copy.deepcopy(graphs[i]) for i in positions.tolist()],
    )


def _rows(
    sides: list[pd.DataFrame],
    label: Sequence[str],
    smiles: str,
    numbers: bool,
    probabilities: bool | None,
    structures: bool,
) -> _Source:
    def column(name: str, keyword: str) -> pd.Series:
        own = [c for c in given if c == name] or [c for c in given if str(c).casefold() == name.casefold()]
        if len(own) != 1 or not all(own[0] in side for side in sides):
            raise InputError(
                f"Both DataFrames need the column {name!r}, or say {keyword}=. They have {listed(list(given))}."
            )
        return given[own[0]]

    rows, given = _places(sides), pd.concat(sides, ignore_index=True)
    labels, texts = (
        [column(name, "label") for name in label],
        column(smiles, "smiles").astype(object).fillna("").map(str).str.strip(),
    )
    classes = read_labels([own.astype(object).fillna("").map(str) for own in labels], "The rows", numbers=numbers)
    rows["label"] = classes.texts()
    if structures:
        rows = passed_through(rows, given.drop(columns=[own.name for own in labels]), texts.name)
    # scikit-learn and its like order their outputs by the sorted labels.
    columns = labels[0].astype(object).groupby(classes.y).first().loc[0:].to_numpy().argsort().argsort()
    population = population_of(rows, texts, classes, Path("members and then non-members"))
    return _Source(
        population,
        partial(observe_smiles, columns=columns, probabilities=probabilities, written={}),
        lambda positions: given.iloc[population.kept[positions]].reset_index(drop=True),
    )
