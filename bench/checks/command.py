"""`leakboard check`, which tries a defense with each built-in model, on a few small graphs and for a few epochs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.checks.answer_checks import ServedAnswers, answer_identically
from bench.checks.checklist import CHECKS, findings
from bench.checks.short_runs import SHORT_RUN_MEMBERS, CheckSetup, ShortRun
from bench.checks.stack_checks import why_meaningless
from bench.data.cleaning import prepare
from bench.data.dataset import Dataset
from bench.data.digits import read_digits
from bench.data.label_types import LABEL_TYPES
from bench.data.molecules import read_structures
from bench.errors import InputError
from bench.models.mlp import MLP_NAME
from bench.plugins.registry import Registry, Stack, label_of
from bench.training.epoch_limit import EpochLimit
from bench.training.recipe import BUILT_IN_MODELS as MODELS

LONGER_EPOCHS = 80
"""The epochs of the training whose answers are inspected. They are enough for a model to memorise its members."""
MOST_GRAPHS = 1000

_MOLECULE_CORES = ("c1ccccc1", "C1CCNCC1", "c1ccncc1", "C=C", "C#C")
_MOLECULE_CHAINS = ("C", "CC", "CC(C)", "C(=O)", "OC", "CCC")
_MOLECULE_ENDS = ("C", "O", "N", "Cl", "F", "C#N", "S", "C(=O)O")


class CheckLine(NamedTuple):
    """One line of the command's output."""

    text: str
    problem: str = ""
    """What is wrong, if the check failed."""
    note: bool = False
    """Whether the text tells of something that is allowed, but that a board will flag."""

    def __str__(self) -> str:
        if self.problem:
            return f"FAILED  {self.text}\n        {self.problem}"
        status = "note" if self.note else "ok"
        return f"{status:8}{self.text}"


def check_spec(spec: str, plugins: Iterable[Path], dataset: Dataset | None = None) -> Iterator[CheckLine]:
    """Check each stack of defenses that a SPEC names.

    Args:
        spec: A defense, a stack or a sweep, as `--defense` takes it.
        plugins: The files that define defenses of the user's own.
        dataset: The graphs to check on. By default they are digits, and made-up molecules for `gine` and `mlp`.

    Yields:
        The findings, as soon as each is made.

    Raises:
        InputError: If the SPEC is not valid, or the dataset is too small or has labels that are not classes,
            or if the defenses have a meaning for no model that can read it.
    """
    stacks = Registry(plugins).stacks(spec)
    has_molecules = dataset.molecules if dataset else find_spec("rdkit") is not None
    all_data = {model: _data_for(model, dataset) for model in MODELS if has_molecules or model != MLP_NAME}
    for stack in stacks:
        reasons = {model: why_meaningless(stack, model, data.shows_vectors) for model, data in all_data.items()}
        data_by_model = {model: data for model, data in all_data.items() if not reasons[model]}
        if not data_by_model:
            raise InputError(f"{next(iter(reasons.values()))} Check it on a table of molecules.")
        if reasons.get(MLP_NAME):
            yield CheckLine(f"{label_of(stack)} is not tried with {MLP_NAME}: {reasons[MLP_NAME]}", note=True)

        first_findings = _try_with_each_model(stack, data_by_model)
        yield from first_findings
        if not any(finding.problem for finding in first_findings):
            usual_models = (MLP_NAME, "gine") if dataset and dataset.molecules else ("gcn", MLP_NAME)
            model = next(name for name in (*usual_models, *data_by_model) if name in data_by_model)
            yield from _try_for_longer(CheckSetup(stack, model, data_by_model[model]))


def _try_with_each_model(stack: Stack, data_by_model: Mapping[str, Dataset]) -> list[CheckLine]:
    """Return one finding for each check and each of its outcomes, which names the models that had that outcome."""
    problems_by_model = {}
    for model, data in data_by_model.items():
        problems_by_model[model] = dict(findings(short_run=ShortRun(CheckSetup(stack, model, data))))

    found = []
    for check in CHECKS:
        models_by_problem = defaultdict(list)
        for model, problems in problems_by_model.items():
            if check in problems:
                models_by_problem[problems[check]].append(model)
        for problem, models in models_by_problem.items():
            found.append(CheckLine(f"{label_of(stack)} {check.fact} ({', '.join(models)})", problem))
    return found


def _try_for_longer(setup: CheckSetup) -> Iterator[CheckLine]:
    """Make the checks that need a model which has learnt something, and say which flags a board would raise."""
    label = label_of(setup.stack)
    setting = f"({setup.model} on {setup.data.name})"
    try:
        for check, problem in findings(setup=setup):
            yield CheckLine(f"{label} {check.fact} {setting}", problem)

        epoch_limit = EpochLimit(LONGER_EPOCHS)
        served = ServedAnswers(*setup.served(epoch_limit))
        for check, problem in findings(served=served):
            if problem:
                yield CheckLine(f"{label} will be flagged {check.flag}: {problem}", note=True)

        was_cut_short = any(run.epochs < run.planned_epochs for run in epoch_limit.runs)
        if label != "none" and not was_cut_short and _answers_as_undefended(served, setup):
            yield CheckLine(
                f"{label} changes nothing: after {LONGER_EPOCHS} epochs it answers exactly as none does {setting}. "
                "A board flags that no_effect.",
                note=True,
            )
    except (Exception, SystemExit) as error:
        yield CheckLine(f"{label} trains for longer and answers changed graphs {setting}", setup.describe(error))


def _answers_as_undefended(served: ServedAnswers, setup: CheckSetup) -> bool:
    undefended = ServedAnswers(*replace(setup, stack=()).served(EpochLimit(LONGER_EPOCHS)))
    return answer_identically(served, undefended)


def _data_for(model: str, given: Dataset | None) -> Dataset:
    """Return the graphs to try a model on, in a random order."""
    if given is None:
        data = _molecules() if model in ("gine", MLP_NAME) and find_spec("rdkit") else _digits()
    elif given.tasks:
        labels = LABEL_TYPES[given.kind].description
        raise InputError(f"A check needs one label of classes, and {given.name} has {labels}.")
    elif len(given) < 2 * SHORT_RUN_MEMBERS:
        raise InputError(f"{given.name} has {len(given)} usable graphs, and a check needs {2 * SHORT_RUN_MEMBERS}.")
    else:
        data = given
    order = np.random.default_rng(0).permutation(len(data))
    sample = data.take(order[:MOST_GRAPHS])
    return sample.as_vectors() if model == MLP_NAME else sample.view(edges=model == "gine", codes=False)


@cache
def _digits() -> Dataset:
    return prepare(read_digits(), standardise=True)


def _molecules() -> Dataset:
    """Return made-up molecules, whose class is whether they have an aromatic ring. This needs RDKit."""
    smiles = ["".join(parts) for parts in product(_MOLECULE_CORES, _MOLECULE_CHAINS, _MOLECULE_ENDS)]
    raw = read_structures(pd.Series(smiles), Path("molecules"))
    assert raw is not None and raw.rows is not None
    is_aromatic = np.array([int("c" in text) for text in raw.rows.smiles])
    rows = raw.rows._replace(class_names=("0", "1"))
    return prepare(raw._replace(y=is_aromatic, rows=rows), standardise=False)
