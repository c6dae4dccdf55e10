"""From the attacks' scores on one model to its record, as a board would make it, and from that to an assessment."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

import numpy as np
import pandas as pd
from scipy.special import log_expit
from sklearn.metrics import r2_score

from bench.assessing.assessment import FLAGS, Assessment, verdict_of
from bench.assessing.attacking import Scored
from bench.assessing.population import FOLDS, Population
from bench.assessing.unaided import blind_scores
from bench.data.dataset import Dataset
from bench.data.tasks import Tasks
from bench.rates import auc, outscored
from bench.results import metrics
from bench.results.measured import FOLD, Answers, Attacked, Graphs, Measured, Pool, Scores
from bench.results.record import Record
from bench.results.recording import record_of

CLEAR = 3
"""In standard errors."""
LEAST_SHIFT = 0.55
MOST_TIES = 0.1
"""Of a class's pairs of a member and a non-member. So many could hide 0.05 of AUC."""


def record_for(population: Population, log_probs: np.ndarray, every: Sequence[Scored]) -> Record:
    """Each fold plays a target, so the attack and the class that score it are chosen on the other folds."""
    data, member = population.data, population.member
    folds = [population.fold == fold for fold in range(FOLDS)]
    folds = [own for own in folds if len(population.weighed(np.flatnonzero(own))[0])]
    targets = [
        Answers(n, FOLD, member, np.flatnonzero(own), log_probs.argmax(1), log_probs) for n, own in enumerate(folds)
    ]

    def scores(scored: Scored, among: np.ndarray) -> Scores:
        positions, score, _, weight = scored.trials(population, among)
        return Scores(positions, weight, score[None], np.zeros((1, len(score))), scored.queries)

    attacks = [
        Attacked(
            each.label, each.attack.access, each.attack.knowledge, "{}", False, [scores(each, own) for own in folds]
        )
        for each in every
    ]
    pool = Pool(
        "clean", Graphs(population.kept, data.y, data.sizes, tasks=data.tasks), targets, attacks, released=targets
    )
    metric = data.tasks.metric if data.tasks else "roc_auc" if data.molecules or data.classes == 2 else "accuracy"
    entry = {"dataset": "given", "model": "given", "defense": "none", "utility_metric": metric}
    return record_of(Measured(entry, data.class_names, [pool], {}, {}))


def _utility(metric: str, log_probs: np.ndarray, data: Dataset) -> float:
    if data.tasks:
        return data.tasks.utility(log_probs)
    return metrics.roc_auc(log_probs, data.y) if metric == "roc_auc" else float((log_probs.argmax(1) == data.y).mean())


def _misfit(log_probs: np.ndarray, y: np.ndarray) -> bool:
    """Of the members. Their classes' ROC-AUCs vary by chance as if each were a test of membership."""
    chance = [metrics.separation(y[None], y == label, np.ones(len(y)))["chance_sd"] for label in np.unique(y)]
    return not metrics.roc_auc(log_probs, y) > 0.5 + CLEAR * np.mean(chance) / np.sqrt(max(len(chance) - 1, 1))


def _rounded(log_probs: np.ndarray, y: np.ndarray, member: np.ndarray) -> bool:
    """Two sure answers with logits of their own round to the same probability, but do not tie."""
    p, level = np.exp(log_probs), np.unique(log_probs, axis=0, return_inverse=True)[1]
    short = (np.abs(p - p.round(4)) < 1e-7).all(1)
    for own in (y == label for label in np.intersect1d(y[member], y[~member])):
        one, other = (
            np.bincount(level[side], short[side], len(y)) / side.sum() for side in (own & member, own & ~member)
        )
        if one @ other > MOST_TIES:
            return True
    return False


def _of_tasks(outputs: np.ndarray, tasks: Tasks, member: np.ndarray) -> dict[str, bool]:
    """`misfit` and `rounded`. One task that is joined wrongly, or is in other units, is enough to hide its leak."""
    leads, rounded = [], False
    for task, own in enumerate(tasks.measured.T):
        y, output, inside = tasks.values[own, task], outputs[own, task], member[own]
        if tasks.kind == "yes_no":
            rounded |= _rounded(log_expit(output[:, None] * [-1, 1]), y.astype(int), inside)
            found = metrics.separation(output[None, inside], y[inside] == 1, np.ones(inside.sum()))
            leads.append((found["auc"] - 0.5) / found["chance_sd"])
        elif len(np.unique(y[inside])) > 1 and not inside.all():
            rounded |= _coarse((outputs * tasks.scale + tasks.centre)[own, task], tasks.given[own, task], inside)
            leads.append(np.sqrt(inside.sum() * max(r2_score(y[inside], output[inside]), 0)))
    known = np.array(leads)[~np.isnan(leads)]
    return {"misfit": not (known.sum() > CLEAR * np.sqrt(len(known)) and known.min() > 0), "rounded": rounded}


def _coarse(predictions: np.ndarray, y: np.ndarray, member: np.ndarray) -> bool:
    """Whether they are rounded to a decimal that is worth half of a non-member's mean error or more."""
    steps = predictions / 10 ** np.ceil(np.log10(np.abs(y - predictions)[~member].mean() / 2 + 1e-300))
    return bool(np.allclose(steps, steps.round(), rtol=0, atol=1e-6))


def _blind(population: Population) -> tuple[float, bool]:
    """Its AUC, and whether that is a shift. Folds that learn from each other vary twice as much as random scores."""
    if not population.features.size:
        return np.nan, False
    positions, weight = population.weighed(population.everyone)
    found = metrics.separation(blind_scores(population)[None, positions], population.member[positions], weight)
    return found["auc"], found["auc"] > max(LEAST_SHIFT, 0.5 + CLEAR * np.sqrt(2) * found["chance_sd"])


def _graphs(population: Population, every: Sequence[Scored], aucs: Mapping[str, float]) -> pd.DataFrame:
    """By the best attack on answers that scored all. A rare class has other scores, so each has its own ranking."""
    whole = (each for each in every if not np.isnan(each.score).any() and each.attack.access != "weights")
    best, y, member = max(whole, key=lambda each: abs(aucs[each.label] - 0.5)), population.data.y, population.member
    score, exposure = best.score * (1 if aucs[best.label] >= 0.5 else -1), np.full(len(y), np.nan)
    for own in (y == label for label in np.unique(y[~member])):
        exposure[own] = outscored(score[own], member[own], np.ones(own.sum()))
    graphs = population.rows.join(pd.DataFrame({"exposure": exposure, "score": score}, population.kept))
    graphs.insert(3, "left_out", graphs.score.isna())
    return graphs.assign(attack=best.label).sort_values(["exposure", "score"], ascending=False, ignore_index=True)


def judge(
    population: Population, log_probs: np.ndarray, every: Sequence[Scored], flags: Mapping[str, bool], **further: float
) -> Assessment:
    record, data, member = record_for(population, log_probs, every), population.data, population.member
    figures = {field.name: record.entry[field.name] for field in fields(Assessment) if field.name in record.entry}
    for name, side in (("member_utility", member), ("utility", ~member)):
        figures[name] = _utility(figures["utility_metric"], log_probs[side], data.take(np.flatnonzero(side)))
    figures.update(further)
    figures["blind_auc"], shifted = _blind(population)
    if data.tasks:
        holds = _of_tasks(log_probs, data.tasks, member)
    else:
        holds = {"misfit": _misfit(log_probs[member], data.y[member]), "rounded": _rounded(log_probs, data.y, member)}
    holds |= {"shifted": shifted, "overlap": population.overlap, **flags}
    figures["flags"] = tuple(flag for flag in FLAGS if holds.get(flag))

    groups = Graphs(data.ids, data.y, data.sizes, tasks=data.tasks).groups(data.class_names)
    counts = [(name, own[member].sum(), own[~member].sum()) for name, own in groups.items()]
    sizes = pd.DataFrame(counts, columns=["class", "members", "non_members"])
    classes = sizes.merge(record.table("classes").loc[:, "class":].drop(columns="members"), "left", "class")
    # Any class may be the worst, also one that is too small to be judged.
    highs = classes.leakage_hi[classes.members > 0].fillna(1)
    figures["worst_class_leakage_hi"] = max(highs.max(), figures["worst_class_leakage_hi"])

    aucs, roc = {each.label: auc(*each.trials(population)[1:]) for each in every}, record.table("roc")
    attacks = record.table("attacks").set_index("attack")
    attacks = attacks[["access", "knowledge"]].assign(
        auc=pd.Series(aucs),
        tpr_at_10pct_fpr=roc[roc.fpr <= 0.1].groupby("attack").tpr.max(),
        **attacks[[*metrics.TPR_COLUMNS, "queries_per_graph"]],
    )
    result = Assessment(
        **figures,
        attacks=attacks.reset_index().sort_values("auc", ascending=False, kind="stable", ignore_index=True),
        classes=classes,
        graphs=_graphs(population, every, aucs),
        roc=roc[["attack", "fpr", "tpr"]],
    )
    return replace(result, verdict=verdict_of(result))
