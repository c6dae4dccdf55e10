"""Run one attack on one target. Boards and assessments both attack through `run_attack`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.margins import true_margin
from bench.attacks.observer import Observer
from bench.attacks.oracle import FoldOf, Oracle
from bench.rates import auc

LEAST_REPEATS = 32
MOST_REPEATS = 2048
"""The bounds on how often one query is put to a model that answers at random."""

_GAIN_WORTH_REPEATING = 0.005
"""The least gain in AUC for which the repeats are raised again. What is then left to gain is about a third of it."""

_LEAST_GRAPHS_A_SIDE = 2
"""The members and the non-members of a task that the attacker's models need, to learn anything from that task alone."""

_SHARE_OF_A_COMMON_TASK = 0.5
"""One answer holds all tasks. So the tasks that measure at least this share of the graphs use one set of answers, about
the edited copies of all graphs. For a rarer task it is cheaper to ask about its own graphs alone."""


@dataclass(frozen=True, eq=False)
class KnownModel:
    """A model whose members the attacker knows. An attack sees it as a `Known`.

    Attributes:
        observer: Asks the model.
        shown: The graphs that the attack is shown, as positions among the observer's graphs.
        member: Whether the model trained on each of them, bool [shown].
        round: The round that the model belongs to.
        signals: What attacks have worked out about the model so far. Experiments that share the model share this.
    """

    observer: Observer
    shown: np.ndarray
    member: np.ndarray
    round: int = 0
    signals: dict[Any, Any] = field(default_factory=dict, init=False)


@dataclass(frozen=True, eq=False)
class Folds:
    """Describes experiments in which a model is its own shadow: each fold of its graphs is scored from the others.

    Attributes:
        shown: The graphs of all folds, as rising positions among the observer's graphs.
        stand_in_margins: Given a task, or None for all, it returns `FoldOf.stand_in_margins` for all the observer's
            graphs.
    """

    shown: np.ndarray
    stand_in_margins: Callable[[int | None], np.ndarray]


@dataclass(frozen=True, eq=False)
class Experiment:
    """A target, and the models that the attacker knows. It lacks the target's members, so no attack can use them.

    Attributes:
        target: Asks the model under attack.
        shown: The graphs to score, as positions among the observer's graphs.
        known: For a shadow attack, one model with other graphs than the target's. For a reference attack, models of
            two or more rounds that are all shown the target's graphs. In each round, every graph is a member of some
            of the models and not of the others.
        signals: What attacks have worked out about the target so far, if other experiments share it.
        folds: Set if `shown` is one fold of an assessed model's graphs, and `known` is that model on the other folds.
    """

    target: Observer
    shown: np.ndarray
    known: Sequence[KnownModel]
    signals: dict[Any, Any] = field(default_factory=dict)
    folds: Folds | None = None


def run_attack(attack: Attack, experiment: Experiment, purpose: str = "") -> tuple[list[Verdict], float]:
    """Run an attack on the target of an experiment.

    Args:
        attack: The attack.
        experiment: The target, and the attacker's own models.
        purpose: Names the random draws behind the target's answers.

    Returns:
        The verdicts, each with a score and a threshold for every graph shown, and the mean number of queries that one
        verdict took for each graph.

    Raises:
        TypeError: The attack returned something other than verdicts.
        ValueError: A verdict lacks a finite score for some graph.
    """
    repeats = attack.queries or (1 if attack.access == "labels" else enough_queries(experiment.known))
    if attack.each_task and experiment.target.graphs.tasks:
        return _run_on_each_task(attack, experiment, repeats, purpose)
    return _run(attack, experiment, repeats, purpose, task=None)


def enough_queries(known: Sequence[KnownModel]) -> int:
    """Return how often to ask about each graph. The number grows fourfold while that helps against these models."""
    if not any(model.observer.random for model in known):
        return 1
    member = np.concatenate([model.member for model in known])

    def lead_over_guessing(repeats: int) -> float:
        oracles = [Oracle(model.observer, model.shown, "probabilities", repeats, "") for model in known]
        margins = np.stack([true_margin(oracle) for oracle in oracles])
        if len(known) > 1:
            margins = margins - margins.mean(0)
        return abs(auc(margins.ravel(), member) - 0.5)

    repeats = LEAST_REPEATS
    while repeats < MOST_REPEATS:
        if not lead_over_guessing(repeats) > lead_over_guessing(repeats // 4) + _GAIN_WORTH_REPEATING:
            break
        repeats *= 4
    return repeats


def _run_on_each_task(
    attack: Attack, experiment: Experiment, repeats: int, purpose: str
) -> tuple[list[Verdict], float]:
    """Attack every task alone, so that a task which leaks is not drowned by those that do not.

    A graph's overall score is the sum of its tasks' scores, as befits log-odds from independent evidence. A task adds
    nothing where the graph has no value for it.
    """
    tasks = experiment.target.graphs.tasks
    assert tasks is not None
    scores = np.zeros((len(experiment.shown), len(tasks.names)))
    thresholds = np.zeros_like(scores)
    queries_per_graph = 0.0
    notes = []
    for task, measured in enumerate(tasks.measured.T):
        rows = measured[experiment.shown]
        if not rows.any() or not _has_both_sides(experiment.known, measured):
            continue
        [verdict], task_queries = _run(attack, experiment, repeats, purpose, task)
        scores[rows, task] = verdict.score
        thresholds[rows, task] = verdict.threshold
        # One answer holds all tasks, so the count is that of the task which needs most.
        queries_per_graph = max(queries_per_graph, task_queries)
        if verdict.note:
            notes.append(f"{tasks.names[task]}: {verdict.note}")
    return [Verdict(scores.sum(1), thresholds.sum(1), note=" ".join(notes), task_scores=scores)], queries_per_graph


def _has_both_sides(known: Sequence[KnownModel], measured: np.ndarray) -> bool:
    """Tell whether the attacker's models have members and non-members among the graphs that a task measures."""
    member = np.concatenate([model.member[measured[model.shown]] for model in known])
    return min(member.sum(), (~member).sum()) >= _LEAST_GRAPHS_A_SIDE


def _run(
    attack: Attack, experiment: Experiment, repeats: int, purpose: str, task: int | None
) -> tuple[list[Verdict], float]:
    """Build the oracles and call the attack. With a task, only the graphs that have a value for it are shown."""
    data = experiment.target.graphs
    is_shown = data.tasks.measured[:, task] if data.tasks and task is not None else np.ones(len(data), bool)

    def oracle_for(observer: Observer, shown: np.ndarray, signals: dict[Any, Any]) -> Oracle:
        measured = shown[is_shown[shown]]
        copied = shown if len(measured) >= _SHARE_OF_A_COMMON_TASK * len(shown) else measured
        oracle = Oracle(observer, measured, attack.access, repeats, purpose, task, copied)
        oracle._signals = signals.setdefault((attack.access, repeats, measured.tobytes(), task), {})
        return oracle

    target = oracle_for(experiment.target, experiment.shown, experiment.signals)
    known = []
    for model in experiment.known:
        oracle = oracle_for(model.observer, model.shown, model.signals)
        known.append(Known(oracle, model.member[is_shown[model.shown]], model.round))

    if experiment.folds:
        whole = oracle_for(experiment.target, experiment.folds.shown, experiment.signals)
        positions = experiment.folds.shown[is_shown[experiment.folds.shown]]
        margins = experiment.folds.stand_in_margins(task)[positions]
        for oracle, shown in ((target, experiment.shown), (known[0].oracle, experiment.known[0].shown)):
            oracle.fold_of = FoldOf(whole, np.searchsorted(positions, shown[is_shown[shown]]), margins)

    verdicts = _checked_verdicts(attack, attack.run(target, known), len(target))
    queries_per_graph = target.count / len(target)
    if target.fold_of:
        queries_per_graph += target.fold_of.whole.count / len(target.fold_of.whole)
    return verdicts, queries_per_graph / len(verdicts)


def _checked_verdicts(attack: Attack, result: Verdict | Sequence[Verdict], graphs: int) -> list[Verdict]:
    """Return what an attack returned as a list of verdicts, each with a float64 score and threshold for every graph."""
    verdicts = [result] if isinstance(result, Verdict) else result
    if not isinstance(verdicts, Sequence) or not verdicts or not all(isinstance(each, Verdict) for each in verdicts):
        raise TypeError(f"{attack.name}.run must return a Verdict or a list of them.")
    checked = []
    for verdict in verdicts:
        score = np.asarray(verdict.score, np.float64)
        if score.shape != (graphs,):
            raise ValueError(
                f"An attack must score each of the target's {graphs} graphs, and this one returned shape {score.shape}."
            )
        threshold = np.broadcast_to(np.asarray(verdict.threshold, np.float64), graphs)
        if not np.isfinite(score).all() or np.isnan(threshold).any():
            raise ValueError("The attack's scores are NaN or infinite.")
        checked.append(replace(verdict, score=score, threshold=threshold))
    return checked
