"""`bench.assess`."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from torch_geometric.data import Data

from bench.assessing.assessment import Assessment
from bench.assessing.attack_choice import Models, analog_attacks, read_attacks, require_suitable
from bench.assessing.figures import assessment_of
from bench.assessing.molecules import analogs_of
from bench.assessing.output import require_free, write_assessment
from bench.assessing.population import Population
from bench.assessing.predictions import NoPredictionError
from bench.assessing.references import ReferenceTrainer, subsets
from bench.assessing.sources import AssessedInput, Public, frame_source, graph_source
from bench.assessing.subjects import AssessedModel, OnAnalogs, WithReferences
from bench.attacks.attack import Attack
from bench.errors import InputError
from bench.plugins.plugin import Choice
from bench.running.progress import Progress
from bench.training.seeded import seeded


def assess(
    model: Callable[..., Any],
    members: Iterable[Data] | pd.DataFrame,
    non_members: Iterable[Data] | pd.DataFrame,
    *,
    train: Callable[[Any], Callable[..., Any]] | None = None,
    references: int | None = None,
    public: Public | None = None,
    attacks: str | Attack | Iterable[str | Attack] | None = None,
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
        references: How many models `train` is to make. By default it is about 16. Fewer are quicker, and find a
            little less.
        public: The public molecules that the model learnt from, if it is a student of another model: a file, or their
            SMILES. The attacks then ask about those too. It needs DataFrames and `train`.
        attacks: The attacks to run, as SPECs or as objects. By default the cheap ones run, and the costly ones where
            they may add something.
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
    if utility not in (None, "r2"):
        raise InputError(f'utility= can only be "r2", not {utility!r}. Otherwise the labels decide the measure.')
    _require_training_settings(train, references)
    if public is not None and (train is None or not isinstance(members, pd.DataFrame)):
        raise InputError("public= needs DataFrames of molecules, and train= for models to compare the answers with.")
    named = None if attacks is None else read_attacks(attacks, has_references=train is not None)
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
                public=public,
            )
        else:
            source = graph_source(
                model, list(members), list(non_members), probabilities=probabilities, structures=structures
            )
        result = _assess(source, train, references, named, progress.say)
        notes = [] if folder is None else write_assessment(result, folder)
        progress.say(str(result), *notes)
    return result


def _require_training_settings(train: object, references: object) -> None:
    if train is not None and not callable(train):
        raise InputError(f"`train` is a function that trains a model, not {type(train).__name__}.")
    if references is None:
        return
    if train is None:
        raise InputError("references= says how many models `train` is to make, so give train= as well.")
    if isinstance(references, bool) or not isinstance(references, Integral):
        raise InputError(f"references= is a whole number of models, not {references!r}.")


def _assess(
    source: AssessedInput,
    train: Callable[[Any], Any] | None,
    references: int | None,
    named: Sequence[Choice] | None,
    say: Callable[..., None],
) -> Assessment:
    population = source.population
    say(*population.notes)
    require_suitable(named or (), population, source.target)
    if train is None:
        subject = AssessedModel(population, source.target, named, say)
    else:
        training_sets = subsets(population.data.y, population.member.sum(), references)
        trainer = ReferenceTrainer(lambda rows: train(source.training_set(rows)), source.observe, source.target)
        subject = WithReferences(population, source.target, named, say, trainer.train, training_sets)
    findings = subject.findings()
    of_analogs = _analog_leakage(population, findings.models, named, say) if population.data.molecules else {}
    return assessment_of(population, findings, trusted=False, **of_analogs)


def _analog_leakage(
    population: Population, models: Models, named: Sequence[Choice] | None, say: Callable[..., None]
) -> dict[str, float]:
    """Return the leakage, with its interval, for an attacker who asks only about a close analog of each molecule."""
    attacks = analog_attacks(named)
    analogs = analogs_of(population) if attacks else None
    if analogs is None:
        return {}
    say("Again, asking only about analogs.")
    try:
        observer = models.target.model.observe(analogs)
        entry = OnAnalogs(analogs, observer, attacks, models.references).findings().record.entry
    except NoPredictionError:
        return {}  # The model answers only for molecules that it knows.
    return {f"analog_{name}": entry[name] for name in ("leakage", "leakage_lo", "leakage_hi")}
