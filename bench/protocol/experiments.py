"""Set up the experiments on a cell's models, and run an attack on each."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bench.attacks.attack import Attack
from bench.attacks.experiment import Experiment, KnownModel, run_attack
from bench.attacks.observer import Observer
from bench.data.splits import shadow_of
from bench.hashing import derive_seed
from bench.memo import Stored
from bench.plugins.plugin import Choice
from bench.protocol.cell import Target
from bench.results.measured import Scores
from bench.training.seeded import seeded


def experiments(attack: Attack, observers: Mapping[Target, Observer]) -> Iterator[tuple[Target, Experiment]]:
    """Yield each model as the target, with the experiment in which the attack meets it.

    The attack scores all graphs, unless it learns from the shadow model. Then it scores only the target's half.
    """
    uses_references = attack.knowledge == "reference"
    samples = {}
    as_known = {}
    for model, observer in observers.items():
        samples[model] = model.workload.sample(model.pool, attack.costly)[0]
        shown = samples[model] if uses_references else np.intersect1d(samples[model], model.own_half)
        as_known[model] = KnownModel(observer, shown, model.member[shown], model.round)

    for target, as_target in as_known.items():
        if uses_references:
            # The target's whole round stays out: a graph that none of its siblings trained on is one of its members.
            known = [model for model in as_known.values() if model.round != target.round]
        else:
            known = [as_known[replace(target, quarter=shadow_of(target.quarter))]]
        shown = as_target.shown if attack.learns else samples[target]
        yield target, Experiment(as_target.observer, shown, known, as_target.signals)


def attack_all(choice: Choice, observers: Mapping[Target, Observer]) -> Stored:
    """Run one attack on each of these models.

    Returns:
        The outcome as the store keeps it. For the model at each index, it has the `positions` of the graphs that were
        scored, the `weight` of each, the `score` and `threshold` of each verdict, and any `task_scores`.
    """
    attack = choice.make()
    arrays = {}
    targets = []
    for index, (target, experiment) in enumerate(experiments(attack, observers)):
        purpose = f"{choice.name} {target.round} {target.quarter}"
        with seeded(derive_seed(target.seed, purpose)):
            verdicts, queries = run_attack(choice.make(), experiment, purpose)
        sample, weight = target.workload.sample(target.pool, attack.costly)
        arrays[f"positions {index}"] = experiment.shown
        arrays[f"weight {index}"] = weight[np.searchsorted(sample, experiment.shown)]
        arrays[f"score {index}"] = np.stack([verdict.score for verdict in verdicts])
        arrays[f"threshold {index}"] = np.stack([verdict.threshold for verdict in verdicts])
        if verdicts[0].task_scores is not None:
            arrays[f"task_scores {index}"] = verdicts[0].task_scores
        scalers = [float(verdict.scaler) for verdict in verdicts if verdict.scaler is not None]
        notes = sorted({str(verdict.note) for verdict in verdicts if verdict.note})
        targets.append({"queries": queries, "scalers": scalers, "notes": notes})
    return Stored(arrays, {"targets": targets})


def scores_from(outcome: Stored, index: int) -> Scores:
    """Read the scores of the model at one index out of an outcome that `attack_all` returned."""
    details = outcome.info["targets"][index]
    return Scores(
        positions=outcome.arrays[f"positions {index}"],
        weight=outcome.arrays[f"weight {index}"],
        score=outcome.arrays[f"score {index}"],
        threshold=outcome.arrays[f"threshold {index}"],
        queries=details["queries"],
        scaler=float(np.mean(details["scalers"] or np.nan)),
        task_scores=outcome.arrays.get(f"task_scores {index}"),
        note=" ".join(details["notes"]),
    )
