"""`bench.assess`."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from bench.assessing.asking import Model
from bench.assessing.assessment import Assessment, summarise
from bench.assessing.attacking import Given, Population, Reference, attack, attacks_for
from bench.assessing.blind import blind_scores, describe
from bench.assessing.output import require_free, write_assessment
from bench.assessing.references import subsets
from bench.assessing.sides import on_both_sides
from bench.attacks.asking import ask_each, asker, differ
from bench.data.preparing import as_given, first_equal
from bench.data.pyg import read_pyg
from bench.data.raw import Raw
from bench.errors import InputError
from bench.running.progress import Progress
from bench.training.seeded import seeded

_COMMAND = 'bench.run(datasets=[[*members, *non_members]], defenses=["dropout", "dp_sgd"], rounds=3, out="board")'


def assess(
    model: Callable[..., Any],
    members: Iterable[Data],
    non_members: Iterable[Data],
    *,
    train: Callable[[list[Data]], Callable[..., Any]] | None = None,
    out: str | Path | None = None,
    probabilities: bool | None = None,
) -> Assessment:
    """Attack a trained model, and say how much it leaks and about which graphs. Files are written only with `out`.

    `model` is a module, or a function from a batch to logits; with `probabilities=True`, to probabilities. `members`
    are the graphs that it trained on, and `non_members` others from the same source. `train(graphs)` trains a new model
    as this one was trained, and lets the stronger attacks run. Bad input raises `InputError` before any training.
    """
    sides = [list(members), list(non_members)]
    given, member = [*sides[0], *sides[1]], np.repeat([True, False], list(map(len, sides)))
    if out is not None:
        require_free(out := Path(out).expanduser())
    whole = _read(given, member)
    first = first_equal(_with_positions(whole, given))
    left_out = on_both_sides(first, member)
    # In a random order, so that nothing which depends on a graph's place tells the sides apart.
    order = np.random.default_rng(0).permutation(len(given))
    kept = order[~left_out[order]]
    graphs = [given[i] for i in kept]
    table = pd.DataFrame({"member": member, "index": np.concatenate([np.arange(len(side)) for side in sides])})
    table = table.assign(label=whole.y, left_out=left_out)
    if any("smiles" in graph for graph in given):
        table["smiles"] = [str(getattr(graph, "smiles", "")) for graph in given]
    with seeded(0), Progress() as progress:
        asked, raw = Model(model, graphs, probabilities), read_pyg(graphs, "the graphs")
        population = Population(as_given(raw, _classes(asked, raw)), member[kept], first[kept])
        target = _observer(asked, population)
        if left_out.any():
            progress.say(f"Left out {left_out.sum()} graphs that are among both the members and the non-members.")
        references = (
            list(_references(train, graphs, population, (asked, target), probabilities, progress)) if train else []
        )
        choices, scored = attacks_for(target, references), []
        for number, choice in enumerate(choices, 1):
            progress.say(f"Attack {number} of {len(choices)}: {choice.label}")
            scored.append(attack(choice, population, target, references))
        blind = blind_scores(describe(raw), raw.y, population.member, population.fold)
        holds = {"no_references": not references, "unchanged_only": not target.takes_changes, "random": target.random}
        result = summarise(population, scored, blind, table.loc[order], {flag for flag in holds if holds[flag]})
        progress.say(str(result), *(write_assessment(result, out, _COMMAND) if out is not None else ()))
    return result


def _read(graphs: Sequence[Data], member: np.ndarray) -> Raw:
    if member.all() or not member.any():
        raise InputError("Both members and non-members are needed, and one of the two is empty.")
    raw = read_pyg(graphs, "members and then non-members")
    if len(raw.y) < len(graphs):
        raise InputError(f"{len(graphs) - len(raw.y)} graphs have no label in y. Every attack needs the true class.")
    return raw


def _with_positions(raw: Raw, graphs: Sequence[Data]) -> Raw:
    """Graphs that differ only in pos or z are different graphs."""
    keys = [key for key in ("pos", "z") if all(key in g and len(g[key]) == g.num_nodes for g in graphs)]
    columns = [torch.cat([g[key].reshape(g.num_nodes, -1) for g in graphs]).numpy(force=True) for key in keys]
    return raw._replace(attributes=np.hstack([raw.attributes, *columns]))


def _classes(model: Model, raw: Raw) -> int:
    classes = model.answers().shape[1]
    if raw.y.min() < 0 or raw.y.max() >= classes:
        raise InputError(
            f"The model has {classes} classes, so y must be 0 to {classes - 1}, not {raw.y.min()} to {raw.y.max()}."
        )
    return classes


def _observer(model: Model, population: Population) -> Given:
    """It takes changed graphs if the model answers the unchanged ones alike when they are built the same way."""
    predict, data = model.predictor(), population.data
    observer = Given(population, model.answers, lambda _: predict)
    try:
        rebuilt = ask_each(asker(lambda _: predict, "", 0, data.classes), data, data.graphs)
        observer.takes_changes = observer.random or not differ(rebuilt, observer.unchanged()["log_probs"]).any()
    except Exception:  # it needs more of a graph than an attack can make
        observer.takes_changes = False
    return observer


def _references(
    train: Callable[[list[Data]], Callable[..., Any]],
    graphs: Sequence[Data],
    population: Population,
    earlier: tuple[Model, Given],
    probabilities: bool | None,
    progress: Progress,
) -> Iterator[Reference]:
    plan, watched = subsets(population.data.y, population.member.sum()), [earlier]
    progress.say(f"This takes {len(plan)} trainings, each on {population.member.sum()} graphs.")
    for number, (mask, round_) in enumerate(plan, 1):
        progress.say(f"Training {number} of {len(plan)}.")
        with seeded(number), torch.enable_grad():
            trained = train([copy.deepcopy(graphs[i]) for i in np.flatnonzero(mask).tolist()])
        if not callable(trained):
            raise InputError(f"`train` must return the trained model, not {type(trained).__name__}.")
        for model, observer in watched:
            if not observer.random and differ(model.answers(), observer.unchanged()["log_probs"]).any():
                raise InputError("`train` changed a model that was there before. It must build a new one each time.")
        model = Model(trained, graphs, probabilities)
        observer = _observer(model, population)
        if np.array_equal(observer.unchanged()["log_probs"], earlier[1].unchanged()["log_probs"]):
            raise InputError(
                "`train` returned the model under assessment. It must train a new one on the graphs given."
            )
        watched = [earlier, (model, observer)] if number == 1 else []
        yield observer, mask, round_
