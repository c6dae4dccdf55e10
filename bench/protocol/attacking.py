"""Give an attack its oracles, and check what it returns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.observer import Observer
from bench.attacks.oracle import Oracle
from bench.data.splits import shadow_of
from bench.hashing import derive_seed, digest
from bench.memo import Stored
from bench.plugins.plugin import Choice
from bench.protocol.cell import Target
from bench.training.seeded import seeded


def attack_all(choice: Choice, observers: dict[Target, Observer]) -> Stored:
    arrays, targets = {}, []
    for index, target in enumerate(observers):
        attack = choice.make()
        purpose = digest(choice.identity[:2], target.round, target.quarter)
        with seeded(derive_seed(target.seed, purpose)):
            verdicts, queries = attack_one(attack, target, observers, purpose)
        arrays[f"score {index}"] = np.stack([verdict.score for verdict in verdicts])
        arrays[f"threshold {index}"] = np.stack([verdict.threshold for verdict in verdicts])
        scalers = [float(verdict.scaler) for verdict in verdicts if verdict.scaler is not None]
        notes = sorted({str(verdict.note) for verdict in verdicts if verdict.note})
        targets.append({"queries": queries, "scalers": scalers, "notes": notes})
    return Stored(arrays, {"targets": targets})


def attack_one(
    attack: Attack, target: Target, observers: dict[Target, Observer], purpose: str = ""
) -> tuple[list[Verdict], float]:
    """The verdicts on the target's trials, and the queries a graph that each took."""
    by_reference = attack.knowledge == "reference"

    def shown(model: Target) -> np.ndarray:
        return np.arange(len(observers[model].graphs)) if by_reference else model.trials

    def oracle(model: Target) -> Oracle:
        return Oracle(observers[model], shown(model), attack.access, attack.queries, purpose)

    if by_reference:
        # The target's siblings stay out too: a graph that is a member of none of them is a member of the target.
        others = [model for model in observers if model.round != target.round]
    else:
        others = [replace(target, quarter=shadow_of(target.quarter))]
    asked = oracle(target)
    result = attack.run(asked, [Known(oracle(model), model.member[shown(model)], model.round) for model in others])
    verdicts = [result] if isinstance(result, Verdict) else result
    if not isinstance(verdicts, Sequence) or not verdicts or not all(isinstance(v, Verdict) for v in verdicts):
        raise TypeError(f"{attack.name}.run must return a Verdict or a list of them")
    judged = target.trials if by_reference else np.arange(len(asked))
    return [_checked(v, len(asked), judged) for v in verdicts], asked.count / len(asked) / len(verdicts)


def _checked(verdict: Verdict, graphs: int, judged: np.ndarray) -> Verdict:
    score = np.asarray(verdict.score, np.float64)
    if score.shape != (graphs,):
        raise ValueError(f"an attack must score each of the target's {graphs} graphs, not return shape {score.shape}")
    threshold = np.broadcast_to(np.asarray(verdict.threshold, np.float64), graphs)
    if not np.isfinite(score).all() or np.isnan(threshold).any():
        raise ValueError("the attack's scores are NaN or infinite")
    return replace(verdict, score=score[judged], threshold=threshold[judged])
