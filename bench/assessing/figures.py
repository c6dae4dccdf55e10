"""From the attacks' scores to the arrays that a record is made of, and from that record to an assessment."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.assessing.assessment import FLAGS, Assessment
from bench.assessing.attack_choice import Models
from bench.assessing.attacker import Scored
from bench.assessing.observers import ModelObserver
from bench.assessing.population import FOLDS, Population
from bench.assessing.soundness import blind_baseline, is_misfit, is_rounded
from bench.assessing.tpr import Trials, best_tpr
from bench.assessing.units import Units
from bench.assessing.verdict import verdict_of
from bench.data.label_types import CLASSES
from bench.plugins.plugin import summary
from bench.rates import auc, outscored
from bench.results import metrics
from bench.results.measured import FOLD, Answers, Attacked, GraphFacts, Measured, Pool, Scores
from bench.results.record import Record


class Findings(NamedTuple):
    """What the protocol found out about a user's model.

    Attributes:
        models: The model and its references.
        attacks: The scores of each attack.
        record: Their figures, as a board would have them.
        skipped: A sentence on the attacks that were not worth their queries, or "".
        attacks_were_named: Whether the user chose the attacks.
    """

    models: Models
    attacks: Sequence[Scored]
    record: Record
    skipped: str
    attacks_were_named: bool


def measured_of(population: Population, log_probs: np.ndarray, attacks: Sequence[Scored]) -> Measured:
    """Return what a record is made of. Each fold plays a target, so what scores it is chosen on the other folds.

    Args:
        population: The graphs in question.
        log_probs: The model's outputs for them, [graphs, classes or tasks].
        attacks: What each attack found.
    """
    data = population.data
    folds = [population.fold == fold for fold in range(FOLDS)]
    folds = [fold for fold in folds if len(population.weighed(np.flatnonzero(fold))[0])]
    targets = [
        Answers(number, FOLD, population.member, np.flatnonzero(fold), log_probs.argmax(1), log_probs)
        for number, fold in enumerate(folds)
    ]

    def scores_of(scored: Scored, fold: np.ndarray) -> Scores:
        positions, score, _, weight = scored.trials(population, fold)
        task_scores = None if scored.task_scores is None else scored.task_scores[positions]
        thresholds = np.zeros((1, len(score)))
        return Scores(
            positions, weight, score[None], thresholds, scored.queries, task_scores=task_scores, note=scored.note
        )

    attacked = []
    for scored in attacks:
        by_fold = [scores_of(scored, fold) for fold in folds]
        attack = scored.attack
        attacked.append(
            Attacked(scored.label, attack.access, attack.knowledge, "{}", False, by_fold, attack.asks_about)
        )
    pool = Pool("clean", _recorded_graphs(population), targets, attacked, released=targets)
    entry = {"dataset": "given", "model": "given", "defense": "none", "utility_metric": _utility_metric(population)}
    return Measured(entry, data.class_names, [pool], {}, {})


def assessment_of(population: Population, findings: Findings, *, trusted: bool = False, **further: float) -> Assessment:
    """Return the assessment of one model.

    Args:
        population: The graphs in question.
        findings: What the attacks found.
        trusted: Whether Leakboard trained the model and asked it. The predictions then belong to their rows and have
            all their digits, however badly they fit and however often they tie.
        **further: Figures of `Assessment` that were measured elsewhere.
    """
    target = findings.models.target
    attacks = findings.attacks
    record = findings.record
    classes = _classes_table(population, record, attacks)
    recorded = {field.name: record.entry.get(field.name) for field in fields(Assessment)}
    figures: dict[str, Any] = {name: value for name, value in recorded.items() if not pd.isna(value)}
    figures |= further
    figures["skipped"] = findings.skipped
    figures |= _tpr_columns(population, attacks)
    figures["group_kind"] = "task" if population.data.tasks else "class"
    figures["member_utility"] = _utility(population, target, population.member)
    figures["utility"] = _utility(population, target, ~population.member)
    figures["blind_auc"], shifted = blind_baseline(population)

    # Any class may be the worst, also one that is too small to be judged.
    for track in _tracks(attacks):
        highest = classes[f"{track}leakage_hi"][classes.members > 0].fillna(1).max()
        name = f"{track}worst_class_leakage_hi"
        figures[name] = max(highest, figures.get(name, 0))

    holds = {
        "too_few": False,
        "misfit": not trusted and is_misfit(population, target),
        "rounded": not trusted and is_rounded(population, target),
        "shifted": shifted,
        "overlap": population.overlap,
        "rescaled": any(units != Units() for units in population.units),
        "abstains": target.abstained.any(),
        "held_out": not trusted and target.held_rows_out,
        "no_references": not any(scored.attack.knowledge == "reference" for scored in attacks),
        "named_attacks": findings.attacks_were_named,
        "unchanged_only": not target.takes_changes,
        "no_weights": "weights_" not in _tracks(attacks),
        "random": target.random,
    }
    figures["flags"] = tuple(flag for flag in FLAGS if holds[flag])

    aucs = {scored.label: auc(*scored.trials(population)[1:]) for scored in attacks}
    result = Assessment(
        **{"rare_class": "", "worst_class": "", **figures},
        attacks=_attacks_table(record, attacks, aucs),
        classes=classes,
        graphs=_graphs_table(population, attacks, aucs),
        roc=record.table("roc")[["attack", "fpr", "tpr"]],
    )
    return replace(result, verdict=verdict_of(result))


def _recorded_graphs(population: Population) -> GraphFacts:
    data = population.data
    return GraphFacts(population.kept, data.y, data.sizes, tasks=data.tasks)


def _tracks(attacks: Sequence[Scored]) -> dict[str, Sequence[Scored]]:
    """Return each attacker's attacks, by the prefix of its figures. Whoever has the weights has the answers too."""
    on_answers = [scored for scored in attacks if scored.attack.access != "weights"]
    return {"": on_answers, "weights_": attacks} if len(on_answers) < len(attacks) else {"": on_answers}


def _utility_metric(population: Population) -> str:
    data = population.data
    if data.tasks:
        return data.tasks.metric
    return "roc_auc" if data.molecules or data.classes == 2 else "accuracy"


def _utility(population: Population, target: ModelObserver, side: np.ndarray) -> float:
    """Return the model's utility on the graphs of one side that it answered."""
    tasks = population.data.tasks
    counted = target.answered & side[:, None]
    if not counted.any():
        return np.nan
    if tasks is None:
        log_probs = target.log_probs[counted[:, 0]]
        y = population.data.y[counted[:, 0]]
        return CLASSES.utility(log_probs, y, _utility_metric(population))

    labels = tasks.values
    outputs = target.log_probs
    if population.given_numbers is not None and target.predictions is not None:
        # Rescaling must not flatter the model, so it counts only where the predictions are plainly in other units.
        given = np.ma.masked_array(population.given_numbers, ~(target.answered & population.member[:, None]))
        in_same_units = (((given - target.predictions) ** 2).mean(axis=0) < given.var(axis=0)).filled(True)
        labels = np.where(in_same_units, population.given_numbers, labels)
        outputs = np.where(in_same_units, target.predictions, outputs)
    return replace(tasks, given=np.where(counted, labels, np.nan), centre=0.0, scale=1.0).utility(outputs)


def _tpr_columns(
    population: Population, attacks: Sequence[Scored], among: np.ndarray | bool = True, task: int | None = None
) -> dict[str, float]:
    """Return each attacker's TPR at 1% FPR with its interval, on the graphs of a mask and by the scores for a task."""

    def trials_of(scored: Scored) -> Trials:
        if task is not None and scored.task_scores is not None:
            scored = scored._replace(score=np.where(np.isnan(scored.score), np.nan, scored.task_scores[:, task]))
        return Trials(*scored.trials(population, among)[1:])

    columns: dict[str, float] = {}
    for track, allowed in _tracks(attacks).items():
        columns |= best_tpr([trials_of(scored) for scored in allowed]).columns(f"{track}tpr_at_1pct_fpr")
    return columns


def _classes_table(population: Population, record: Record, attacks: Sequence[Scored]) -> pd.DataFrame:
    """Return a row for each class or task, also for those that are too small for the record to judge."""
    sizes = []
    rates = []
    for name, group, task in _recorded_graphs(population).classes_and_tasks(population.data.class_names):
        members = (group & population.member).sum()
        sizes.append({"class": name, "members": members, "non_members": group.sum() - members})
        rates.append(_tpr_columns(population, attacks, group, task))
    leakages = record.table("classes").loc[:, "class":].drop(columns="members")
    if "weights_" not in _tracks(attacks):
        leakages = leakages.drop(columns=["weights_leakage", "weights_leakage_lo", "weights_leakage_hi"])
    return pd.DataFrame(sizes).merge(leakages, "left", "class").join(pd.DataFrame(rates))


def _attacks_table(record: Record, attacks: Sequence[Scored], aucs: Mapping[str, float]) -> pd.DataFrame:
    """Return a row for each attack, with the strongest first."""
    roc = record.table("roc")
    recorded = record.table("attacks").set_index("attack")
    table = recorded[["access", "knowledge"]].assign(
        auc=pd.Series(aucs),
        tpr_at_10pct_fpr=roc[roc.fpr <= 0.1].groupby("attack").tpr.max(),
        **recorded[[*metrics.TPR_COLUMNS, "queries_per_graph"]],
        summary=pd.Series({scored.label: summary(type(scored.attack)) for scored in attacks}),
        note=pd.Series({scored.label: scored.note for scored in attacks}),
    )
    return table.reset_index().sort_values("auc", ascending=False, kind="stable", ignore_index=True)


def _graphs_table(population: Population, attacks: Sequence[Scored], aucs: Mapping[str, float]) -> pd.DataFrame:
    """Return a row for each graph given, with the most exposed first.

    The scores are those of the best attack on answers among the ones that scored most graphs.
    """

    def merit(scored: Scored) -> tuple[int, float]:
        return int(np.count_nonzero(~np.isnan(scored.score))), abs(aucs[scored.label] - 0.5)

    best = max(_tracks(attacks)[""], key=merit)
    score = best.score if aucs[best.label] >= 0.5 else -best.score

    # A rare class has other scores than a common one, so each class has its own ranking.
    y = population.data.y
    exposure = np.full(len(y), np.nan)
    is_scored = ~np.isnan(score)
    for label in np.unique(y[is_scored & ~population.member]):
        in_class = is_scored & (y == label)
        exposure[in_class] = outscored(score[in_class], population.member[in_class], np.ones(in_class.sum()))

    graphs = population.rows.join(pd.DataFrame({"exposure": exposure, "score": score}, population.kept))
    graphs.insert(3, "left_out", graphs.score.isna())
    return graphs.assign(attack=best.label).sort_values(["exposure", "score"], ascending=False, ignore_index=True)
