"""Calibration: turn a signal into a verdict, by what the same signal looks like on the attacker's own models.

With a shadow model, the attacker sees the signal on members and non-members. It picks a threshold, or fits a
classifier.

With reference models, it first sets each graph's signal against that graph's signals under the reference models. To
pick a threshold or fit a classifier for the result, it holds a *rehearsal*: each reference model in turn plays the
target, with the models of the other rounds as its references.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import TypeVar

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import ThreadpoolController

from bench.attacks.attack import Known, Verdict
from bench.attacks.oracle import Oracle
from bench.data.splits import judged_sample
from bench.hashing import digest
from bench.rates import best_threshold

Result = TypeVar("Result")

Signal = Callable[[Oracle], np.ndarray]
"""Reads something about each graph from a model: an array [graphs], or [graphs, columns]."""

_REMEMBERED_CALLS = 64

_MOST_GRAPHS_REHEARSED = 4000
"""Of a larger population, the classifier learns from a sample in which the classes have shares as equal as can be.

That bounds its time and memory, and keeps a rare class from being drowned.
"""


def remember_last(function: Callable[..., Result]) -> Callable[..., Result]:
    """Make a function of arrays remember its last few results, by the arrays' contents.

    The four targets of a round have the same reference models. So what is fitted to those, for all tasks or for one,
    need be worked out only once.
    """
    results: dict[str, Result] = {}

    @wraps(function)
    def remembering_function(*arrays: np.ndarray) -> Result:
        key = digest(*arrays)
        if key not in results:
            if len(results) >= _REMEMBERED_CALLS:
                del results[next(iter(results))]
            results[key] = function(*arrays)
        return results[key]

    return remembering_function


@dataclass(frozen=True)
class References:
    """One signal under every reference model, with its statistics for each graph.

    A statistic is taken over one side of a graph: the models that trained on it, or those that did not. It has the
    shape [graphs, ...]. In a rehearsal there is one for each model that plays the target, [models, graphs, ...].

    Attributes:
        values: The signal, [models, graphs, ...].
        member: Whether each model trained on each graph, bool [models, graphs].
        round: Each model's round, [models].
        rehearsal: Whether each model gets statistics of its own, from the rounds that it is not in.
    """

    values: np.ndarray
    member: np.ndarray
    round: np.ndarray
    rehearsal: bool = False

    @classmethod
    def read(cls, signal: Signal, known: Sequence[Known]) -> References:
        """Read a signal from each of the reference models."""
        return cls(
            values=np.stack([signal(model.oracle) for model in known]),
            member=np.stack([model.member for model in known]),
            round=np.array([model.round for model in known]),
        )

    def without(self, round_: int) -> References:
        """Return the references without the models of one round."""
        kept = self.round != round_
        return References(self.values[kept], self.member[kept], self.round[kept])

    def total(self, values: np.ndarray | float, member: bool, add: np.ufunc = np.add) -> np.ndarray:
        """Add up values over the models on one side of each graph.

        Args:
            values: A number, or an array of the shape of `self.values`.
            member: True for the models that trained on the graph, and False for the others.
            add: How to add, such as `np.logaddexp` for logarithms.
        """
        on_side = np.expand_dims(self.member == member, tuple(range(2, self.values.ndim)))
        values = np.where(on_side, values, add.identity)
        if not self.rehearsal:
            return add.reduce(values)
        # Taking a round off the grand total would lose small values to rounding. So each round gets the total of the
        # rounds before it, plus that of the rounds after it.
        rounds, round_of_model = np.unique(self.round, return_inverse=True)
        nothing = np.full_like(values[0], add.identity)
        by_round = np.stack([nothing, *(add.reduce(values[self.round == round_]) for round_ in rounds), nothing])
        before = add.accumulate(by_round)[:-2]
        after = add.accumulate(by_round[::-1])[::-1][2:]
        return add(before, after)[round_of_model]

    def count(self, member: bool) -> np.ndarray:
        """Return the number of models on one side of each graph."""
        return self.total(1.0, member)

    def mean(self, member: bool) -> np.ndarray:
        """Return the signal's mean over the models on one side of each graph."""
        return self.total(self.values, member) / self.count(member)


def verdict_by_shadow(signal: Signal, target: Oracle, shadow: Known) -> Verdict:
    """Score the target's graphs by the signal itself, with the threshold that works best on the shadow model."""
    return Verdict(signal(target), best_threshold(signal(shadow.oracle), shadow.member))


_remembered_threshold = remember_last(best_threshold)


def verdict_by_formula(
    formula: Callable[[np.ndarray, References], np.ndarray], signal: Signal, target: Oracle, known: Sequence[Known]
) -> Verdict:
    """Score the target's graphs by a formula, with the threshold that works best in a rehearsal.

    Args:
        formula: Turns a model's signal and the references into scores.
        signal: What is read from each model.
        target: The model under attack.
        known: The reference models.
    """
    references = References.read(signal, known)
    rehearsed_scores = formula(references.values, replace(references, rehearsal=True))
    threshold = _remembered_threshold(rehearsed_scores.ravel(), references.member.ravel())
    return Verdict(formula(signal(target), references), threshold)


def verdict_by_classifier(signal: Signal, target: Oracle, known: Sequence[Known]) -> Verdict:
    """Score the target's graphs by a classifier that is fitted on the attacker's own models.

    With one shadow model, the classifier sees the signal as it is. With reference models, it is fitted in a rehearsal,
    and sees the signal beside the references' means.
    """
    if len(known) == 1:
        classify = fit_classifier(signal(known[0].oracle), known[0].member)
        return Verdict(classify(signal(target)), 0.0)
    references = References.read(signal, known)
    sample, _ = judged_sample(target.y, _MOST_GRAPHS_REHEARSED, seed=0)
    classify = _fit_in_rehearsal(references.values[:, sample], references.member[:, sample], references.round)
    [rows] = _beside_references(signal(target)[None], references)
    return Verdict(classify(rows), 0.0)


_THREAD_POOLS = ThreadpoolController()
"""Holds the classifier to one thread. Its fits are small, and on a busy machine threads wait for each other."""


def fit_classifier(rows: np.ndarray, member: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Fit a classifier that tells members from non-members.

    It is the mean of boosted trees and of a strongly regularised logistic regression, which is better at a faint leak.

    Args:
        rows: The signals to learn from, [graphs, signals].
        member: Whether each row is a member's, bool [graphs].

    Returns:
        A function from such rows to their log-odds of membership, as if members and non-members were equally common.
    """
    trees = HistGradientBoostingClassifier(
        max_depth=3,
        learning_rate=0.1,
        max_iter=50 if len(rows) < 2000 else 100,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )
    regression = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
    with _THREAD_POOLS.limit(limits=1):
        learners = [trees.fit(rows, member), regression.fit(rows, member)]
    prior_log_odds = np.log(member.sum() / (~member).sum())

    def classify(new_rows: np.ndarray) -> np.ndarray:
        with _THREAD_POOLS.limit(limits=1):
            log_odds = [learner.decision_function(new_rows) for learner in learners]
        return np.mean(log_odds, axis=0) - prior_log_odds

    return classify


@remember_last
def _fit_in_rehearsal(values: np.ndarray, member: np.ndarray, rounds: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return fit_classifier(rehearsal_rows(values, member, rounds), member.ravel())


def rehearsal_rows(values: np.ndarray, member: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    """Set every reference model's signal beside those of the other rounds. The arguments are those of `References`.

    Returns:
        One row for each model and graph, model after model, [models * graphs, 5 * columns].
    """
    references = References(values, member, rounds)
    rows_by_model: dict[int, np.ndarray] = {}
    for round_ in np.unique(rounds):
        models = np.flatnonzero(rounds == round_)
        rows_by_model.update(zip(models, _beside_references(values[models], references.without(round_)), strict=True))
    return np.concatenate([rows_by_model[model] for model in range(len(rounds))])


def _beside_references(signals: np.ndarray, references: References) -> list[np.ndarray]:
    """For each model of `signals` [models, graphs, columns], add columns that compare it with the references."""
    mean_in = references.mean(True)
    mean_out = references.mean(False)
    midpoint = (mean_in + mean_out) / 2
    return [np.column_stack([one, one - mean_in, one - mean_out, one - midpoint, mean_out]) for one in signals]
