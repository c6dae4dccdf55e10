"""The attacks that only an assessment needs: for a model that recognises graphs, abstains, or uses other units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from bench.assessing.attacker import Scored
from bench.assessing.observers import ModelObserver
from bench.assessing.population import Population
from bench.assessing.probe import nearest_edit
from bench.assessing.units import Units, rank_correlation
from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.margins import true_margin
from bench.attacks.oracle import Oracle
from bench.rates import auc

_PLACES = np.linspace(0, 1, 11)
"""Where the graphs without an answer may be ranked among the others, from below all to above all."""


@dataclass(frozen=True)
class NearestCopy(Attack):
    """How far the margin falls or rises under the smallest edit (compare Mattern et al., 2023).

    It reads the answers that the probe has asked for. So a model that treats its members in a way of their own is found
    out even if the probe took it for a plain one.
    """

    name = "nearest_copy"
    access = "probabilities"
    asks_about = ("unchanged", "edited")
    costly = True
    learns = False
    any_label = True

    #: Whether it attacks each task alone. With several tasks, an assessment does it both ways.
    each_task: bool = False  # type: ignore[misc]

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        """Score one fold. The copies of all folds are asked about together."""
        assert target.fold_of is not None
        whole = target.fold_of.whole
        fall = np.arcsinh(true_margin(whole)) - np.arcsinh(true_margin(whole, nearest_edit(whole))[:, 0])
        return Verdict(fall[target.fold_of.rows].round(4), 0.0)


@dataclass(frozen=True)
class MatchedError(Attack):
    """The error once the predictions are stretched to the distribution of the members' labels."""

    name = "matched_error"
    access = "probabilities"


@dataclass(frozen=True)
class RankedError(Attack):
    """How far a prediction's rank lies from its label's, which is the same in any units."""

    name = "ranked_error"
    access = "probabilities"


@dataclass(frozen=True)
class ErrorAsGiven(Attack):
    """The error of the predictions before they were rescaled."""

    name = "error_as_given"
    access = "probabilities"


@dataclass(frozen=True)
class Answered(Attack):
    """Whether the model answers at all."""

    name = "answered"
    access = "probabilities"


@dataclass(frozen=True)
class WithAbstention(Attack):
    """The best attack on the graphs with an answer, together with whether there is one."""

    name = "with_abstention"
    access = "probabilities"


def _folds(population: Population) -> Iterator[np.ndarray]:
    """Yield the mask of each fold."""
    for fold in np.unique(population.fold):
        yield population.fold == fold


def _of_tasks(attack: Attack, task_scores: np.ndarray, counted: np.ndarray) -> Scored:
    """Return an attack whose score of a graph is the mean of its `task_scores` in the `counted` cells."""
    task_scores = np.where(counted, task_scores, 0)
    score = task_scores.sum(axis=1) / counted.sum(axis=1).clip(1)
    return Scored(attack.name, attack, score, 1, task_scores=task_scores if task_scores.shape[1] > 1 else None)


def on_numbers(population: Population, target: ModelObserver) -> list[Scored]:
    """Return the attacks that keep a wrong choice of units from hiding a leak."""
    labels = population.given_numbers
    predictions = target.predictions
    assert labels is not None and predictions is not None
    ranks = rankdata(labels, axis=0, nan_policy="omit") / np.isfinite(labels).sum(axis=0)
    assert population.data.tasks is not None
    found = []
    for attack, scaled in ((MatchedError(), population.data.tasks.values), (RankedError(), ranks)):
        by_task = zip(scaled.T, predictions.T, target.answered.T, strict=True)
        errors = np.column_stack([_matched_errors(population, *columns) for columns in by_task])
        found.append(_of_tasks(attack, -errors, target.answered))
    if any(units != Units() for units in population.units):
        errors = np.abs(labels - predictions) / np.nanstd(labels, axis=0)
        found.append(_of_tasks(ErrorAsGiven(), -errors, target.answered))
    return found


def _matched_errors(
    population: Population, labels: np.ndarray, predictions: np.ndarray, answered: np.ndarray
) -> np.ndarray:
    """Return one task's errors [graphs], whatever rising or falling function the predictions went through.

    A prediction is read as the label of the same rank among the members of the other folds.
    """
    errors = np.zeros(len(labels))
    for fold in _folds(population):
        known = answered & population.member & ~fold
        if not known.any():
            continue
        rising = -predictions if rank_correlation(labels[known], predictions[known]) < 0 else predictions
        scored = answered & fold
        matched = np.interp(rising[scored], np.sort(rising[known]), np.sort(labels[known]))
        errors[scored] = np.abs(labels[scored] - matched)
    return errors


def with_abstention(population: Population, target: ModelObserver, found: Sequence[Scored]) -> list[Scored]:
    """Judge the attacks on answers only where there is one, and add those that also use whether there is one.

    The former keep predictions that were merely lost from diluting a leak. The latter count a model's silence.
    """
    tasks = population.data.tasks
    answered = np.asarray(target.answered.any(axis=1))
    on_weights = [each for each in found if each.attack.access == "weights"]
    on_answers = [_where_answered(each, target) for each in found if each.attack.access != "weights"]

    score = _best_with_abstention(population, [each.score for each in on_answers], answered, np.ones_like(answered))
    task_scores = None
    if tasks is not None and len(tasks.names) > 1:
        task_scores = np.zeros(tasks.measured.shape)
        for task, measured in enumerate(tasks.measured.T):
            candidates = [each.score if each.task_scores is None else each.task_scores[:, task] for each in on_answers]
            task_scores[:, task] = _best_with_abstention(population, candidates, target.answered[:, task], measured)

    return [
        *(each for each in on_answers if all(len(each.trials(population, fold)[0]) for fold in _folds(population))),
        *on_weights,
        _of_tasks(Answered(), target.answered.astype(float), target.answered | target.abstained),
        Scored(WithAbstention.name, WithAbstention(), score, 1, task_scores=task_scores),
    ]


def _where_answered(scored: Scored, target: ModelObserver) -> Scored:
    """Return the attack with NaN for the scores that rest on no answer of the model's."""
    scored = scored._replace(score=np.where(target.answered.any(axis=1), scored.score, np.nan))
    if scored.task_scores is None:
        return scored
    return scored._replace(task_scores=np.where(target.abstained, np.nan, scored.task_scores))


def _best_with_abstention(
    population: Population, candidates: Sequence[np.ndarray], answered: np.ndarray, judged: np.ndarray
) -> np.ndarray:
    """Return scores [graphs]: the ranks of one candidate where there is an answer, and one rank for all other graphs.

    For each fold, the candidate and that rank are the ones that do best on the `judged` graphs of the other folds.
    """
    rankings = [np.full(len(answered), 0.5)]
    for candidate in candidates:
        if answered.any() and not np.isnan(candidate[answered]).any():
            ranks = np.zeros(len(answered))
            ranks[answered] = (rankdata(candidate[answered]) - 0.5) / answered.sum()
            rankings += [ranks, 1 - ranks]

    def auc_among(score: np.ndarray, among: np.ndarray) -> float:
        positions, weight = population.weighed(np.flatnonzero(among))
        return auc(score[positions], population.member[positions], weight) if len(positions) else 0.5

    score = np.zeros(len(answered))
    for fold in _folds(population):
        others = judged & ~fold
        ranks = rankings[np.argmax([auc_among(ranks, others & answered) for ranks in rankings])]
        placed = [np.where(answered, ranks, place) for place in _PLACES]
        score[fold] = placed[np.argmax([auc_among(each, others) for each in placed])][fold]
    return score
