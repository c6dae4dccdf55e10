"""`bench.assess`."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from torch_geometric.data import Data

from bench.assessing.asking import Given
from bench.assessing.assessment import Assessment
from bench.assessing.further_attacks import all_attacks
from bench.assessing.judging import judge, record_for
from bench.assessing.molecules import analogs_of
from bench.assessing.output import require_free, write_assessment
from bench.assessing.population import Population
from bench.assessing.references import Reference, train_references
from bench.assessing.sources import Source, frame_source, graph_source
from bench.errors import InputError
from bench.running.progress import Progress
from bench.training.seeded import seeded


def assess(
    model: Callable[..., Any],
    members: Iterable[Data] | pd.DataFrame,
    non_members: Iterable[Data] | pd.DataFrame,
    *,
    train: Callable[[Any], Callable[..., Any]] | None = None,
    out: str | Path | None = None,
    probabilities: bool | None = None,
    label: str | Sequence[str] | None = None,
    smiles: str | None = None,
    utility: Literal["r2"] | None = None,
    structures: bool = False,
) -> Assessment:
    """Attack a trained model, and say how much it leaks and about which graphs.

    Args:
        model: For graphs, a module or a function from a batch to logits. For DataFrames, a model from `bench.load` or
            a function from a list of SMILES to predictions. A function has only its answers attacked, and the other
            two also their weights.
        members: What the model was trained on: PyG graphs, or a DataFrame with SMILES and labels.
        non_members: Others from the same source, in the same form.
        train: Trains a new model as this one was trained, on the graphs or rows that it is given. With it, the
            stronger attacks run.
        out: A folder for the report. Without it, no file is written.
        probabilities: Whether the model returns probabilities or, if False, logits. Say it where that is not clear.
        label: The DataFrames' column of labels, or a column for each task. By default it is `label`, or the tasks that
            a loaded model was trained on.
        smiles: The DataFrames' column of SMILES. By default it is found as `leakboard train` finds it.
        utility: "r2" reads labels that are a few whole numbers as numbers, and not as classes.
        structures: Whether the result and its files name the molecules.

    Returns:
        The figures, the verdict and the tables.

    Raises:
        InputError: If the input is bad, or could be read in several ways.
    """
    if not callable(model):
        raise InputError(f"A model is a module or a function, not {type(model).__name__}.")
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        require_free(folder)

    with seeded(0), Progress() as progress:
        if isinstance(members, pd.DataFrame) and isinstance(non_members, pd.DataFrame):
            source = frame_source(
                model,
                members,
                non_members,
                label=label,
                smiles=smiles,
                numbers=utility == "r2",
                probabilities=probabilities,
                structures=structures,
            )
        else:
            source = graph_source(
                model, list(members), list(non_members), probabilities=probabilities, structures=structures
            )
        result = _assess(model, train, source, progress.say)
        notes = [] if folder is None else write_assessment(result, folder)
        progress.say(str(result), *notes)
    return result


def _assess(model: Any, train: Callable[[Any], Any] | None, source: Source, say: Callable[..., None]) -> Assessment:
    population = source.population
    say(*population.notes)
    target = source.observe(model)
    references = []
    if train is not None:
        references = train_references(
            lambda positions: train(source.training_set(positions)), source.observe, population, target, say
        )
    attacks = all_attacks(population, target, references, say, changes=target.takes_changes)
    of_analogs = _analog_leakage(population, target, references, say) if population.data.molecules else {}
    return judge(population, target, attacks, had_references=bool(references), **of_analogs)


def _analog_leakage(
    population: Population, target: Given, references: Sequence[Reference], say: Callable[..., None]
) -> dict[str, float]:
    """Return the leakage, with its interval, for an attacker who asks only about a close analog of each molecule."""
    analogs = analogs_of(population)
    if analogs is None:
        return {}
    observers = [target, *(reference.observer for reference in references)]
    if any(pd.isna(observer.model.predictions(analogs.data)).all() for observer in observers):
        return {}  # The model answers only for molecules that it knows.
    say("Again, asking only about analogs.")
    observer = target.model.observe(analogs)
    known = [
        Reference(reference.observer.model.observe(analogs), reference.member[analogs.kept], reference.round)
        for reference in references
    ]
    attacks = all_attacks(analogs, observer, known, say, changes=False)
    entry = record_for(analogs, observer.log_probs, attacks).entry
    return {f"analog_{name}": entry[name] for name in ("leakage", "leakage_lo", "leakage_hi")}
