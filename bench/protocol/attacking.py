"""Make experiments from a cell's models, and run an attack on each."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bench.attacks.attack import Attack
from bench.attacks.experiment import Experiment, Subject, run_attack
from bench.attacks.observer import Observer
from bench.data.splits import shadow_of
from bench.hashing import derive_seed, digest
from bench.memo import Stored
from bench.plugins.plugin import Choice
from bench.protocol.cell import Target
from bench.training.seeded import seeded


def experiments(attack: Attack, observers: Mapping[Target, Observer]) -> Iterator[tuple[Target, Experiment]]:
    """Each model in turn is the target."""
    by_reference = attack.knowledge == "reference"
    subjects = {}
    for model, observer in observers.items():
        sample = model.cell.group.sample(model.pool, attack.costly)[0]
        shown = sample if by_reference else np.intersect1d(sample, model.trials)
        subjects[model] = Subject(observer, shown, model.member[shown], model.round)
    for target, own in subjects.items():
        if by_reference:
            # The target's siblings stay out too: a graph that is a member of none of them is a member of the target.
            known = [subject for subject in subjects.values() if subject.round != target.round]
        else:
            known = [subjects[replace(target, quarter=shadow_of(target.quarter))]]
        yield target, Experiment(own.observer, own.shown, known)


def attack_all(choice: Choice, observers: Mapping[Target, Observer]) -> Stored:
    """The verdicts on each model's trials."""
    arrays, targets = {}, []
    for index, (target, experiment) in enumerate(experiments(choice.make(), observers)):
        purpose = digest(choice.identity[:2], target.round, target.quarter)
        with seeded(derive_seed(target.seed, purpose)):
            verdicts, queries = run_attack(choice.make(), experiment, purpose)
        trial = np.isin(experiment.shown, target.trials)
        arrays[f"score {index}"] = np.stack([verdict.score for verdict in verdicts])[:, trial]
        arrays[f"threshold {index}"] = np.stack([verdict.threshold for verdict in verdicts])[:, trial]
        scalers = [float(verdict.scaler) for verdict in verdicts if verdict.scaler is not None]
        notes = sorted({str(verdict.note) for verdict in verdicts if verdict.note})
        targets.append({"queries": queries, "scalers": scalers, "notes": notes})
    return Stored(arrays, {"targets": targets})
