"""The attacks from the literature that ask about each graph as it is. docs/attacks.md lists where ours differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import PositiveFloat
from scipy.special import log_expit, log_softmax, logsumexp

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.calibration import References, verdict_by_classifier, verdict_by_formula, verdict_by_shadow
from bench.attacks.margins import class_margins, finite_log_probs, task_margins, true_margin
from bench.attacks.oracle import Oracle
from bench.rates import best_threshold

_MODELS_FOR_OWN_VARIANCE = 64
"""With fewer reference models than this, LiRA pools the variance over all graphs."""

_LEAST_SPREAD = 1e-3
"""A floor for LiRA's standard deviations, as a share of that of all margins. Constant outputs have no variance."""


@dataclass(frozen=True)
class Gap(Attack):
    """A graph is a member if it is classified correctly (Yeom et al., 2018)."""

    name = "gap"
    version = 1
    access = "labels"
    asks_about = ("unchanged",)
    learns = False

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return Verdict(target.labels() == target.y, 0.5)


@dataclass(frozen=True)
class Confidence(Attack):
    """Low cross-entropy at the predicted label (Wu et al., 2021), scored as that label's log-odds."""

    name = "confidence"
    version = 1
    access = "probabilities"
    asks_about = ("unchanged",)
    learns = False

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return verdict_by_shadow(lambda oracle: class_margins(oracle).max(1), target, known[0])


@dataclass(frozen=True)
class Loss(Attack):
    """Low cross-entropy at the true label (Yeom et al., 2018), scored as that label's log-odds."""

    name = "loss"
    version = 1
    access = "probabilities"
    asks_about = ("unchanged",)
    learns = False
    any_label = True

    #: Whether it attacks each task alone. With several tasks, a run does it both ways.
    each_task: bool = False  # type: ignore[misc]

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return verdict_by_shadow(true_margin, target, known[0])


@dataclass(frozen=True)
class Mentr(Attack):
    """Low modified prediction entropy, with a threshold for each class (Song and Mittal, 2021)."""

    name = "mentr"
    version = 1
    access = "probabilities"
    asks_about = ("unchanged",)
    learns = False

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        shadow = known[0]
        score = self._score(shadow.oracle)
        y = shadow.oracle.y
        # A class that the shadow model has on one side only keeps the threshold of all classes together.
        thresholds = np.full(target.classes, best_threshold(score, shadow.member))
        for label in np.intersect1d(y[shadow.member], y[~shadow.member]):
            thresholds[label] = best_threshold(score[y == label], shadow.member[y == label])
        return Verdict(self._score(target), thresholds[target.y])

    @staticmethod
    def _score(oracle: Oracle) -> np.ndarray:
        """Return minus the log of each graph's modified entropy.

        Each class adds -q log(1 - q) to that entropy, where q is the probability of an error about the class: p for a
        wrong class, and 1 - p for the true one. The sum is taken in logarithms, so that confident answers do not tie.
        """
        is_true_class = np.arange(oracle.classes) == oracle.y[:, None]
        error_odds = class_margins(oracle) * np.where(is_true_class, -1, 1)
        log_q = log_expit(error_odds)
        # For a tiny q, -log(1 - q) is q, whose logarithm is the log-odds.
        exact = np.log(-log_expit(-np.maximum(error_odds, -40)))
        log_surprise = np.where(error_odds < -40, error_odds, exact)
        return -logsumexp(log_q + log_surprise, axis=1)


@dataclass(frozen=True)
class ShadowClassifier(Attack):
    """A classifier over the probabilities and the true label, fitted on the shadow model (Shokri et al., 2017)."""

    name = "shadow_classifier"
    version = 1
    access = "probabilities"
    asks_about = ("unchanged",)

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return verdict_by_classifier(self._signals, target, known)

    @staticmethod
    def _signals(oracle: Oracle) -> np.ndarray:
        """Return the sorted log-odds, the log-odds of the true class, and the true class as one-hot columns."""
        margins = class_margins(oracle)
        one_hot = np.eye(oracle.classes, dtype=bool)[oracle.y]
        return np.column_stack([np.sort(margins, axis=1), margins[one_hot], one_hot])


@dataclass(frozen=True)
class Lira(Attack):
    """The margin's likelihood ratio with and without the graph (Carlini et al., 2022). Offline: only without."""

    name = "lira"
    version = 1
    access = "probabilities"
    knowledge = "reference"
    asks_about = ("unchanged",)
    any_label = True

    #: Whether it also uses the reference models that trained on the graph.
    online: bool = True
    #: Whether it attacks each task alone. With several tasks, a run does it both ways.
    each_task: bool = False  # type: ignore[misc]

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        if target.tasks:
            formula = partial(self._sum_over_tasks, target.tasks.measured)
            return verdict_by_formula(formula, task_margins, target, known)
        return verdict_by_formula(self._score, true_margin, target, known)

    def _sum_over_tasks(self, measured: np.ndarray, margins: np.ndarray, references: References) -> np.ndarray:
        """Add up the scores of each graph's measured tasks, as if the tasks were independent."""
        total = np.zeros(margins.shape[:-1])
        for task in np.flatnonzero(measured.any(0)):
            rows = measured[:, task]
            of_task = replace(references, values=references.values[:, rows, task], member=references.member[:, rows])
            total[..., rows] += self._score(margins[..., rows, task], of_task)
        return total

    def _score(self, margin: np.ndarray, references: References) -> np.ndarray:
        """Return the log-ratio of two Gaussians, fitted to the references with the graph ("in") and without ("out")."""
        spread_in = _standard_deviation(references, member=True)
        spread_out = _standard_deviation(references, member=False)
        # A side with a single model has no variance of its own, and borrows that of the other side.
        spread_out = np.nan_to_num(np.where(np.isnan(spread_out), spread_in, spread_out), nan=1)
        spread_in = np.where(np.isnan(spread_in), spread_out, spread_in)

        z_out = (margin - references.mean(False)) / spread_out
        if not self.online:
            return z_out
        z_in = (margin - references.mean(True)) / spread_in
        return (z_out**2 - z_in**2) / 2 + np.log(spread_out / spread_in)


def _standard_deviation(references: References, member: bool) -> np.ndarray:
    """Return the standard deviation of each graph's margin on one side. It is NaN where that side has one model."""
    centred = references.values - references.values.mean()
    counts = {side: references.count(side) for side in (True, False)}
    sums = {side: references.total(centred, side) for side in (True, False)}
    sums_of_squares = {side: references.total(centred**2, side) for side in (True, False)}

    def over_all_graphs(by_side: dict[bool, np.ndarray]) -> np.ndarray:
        return (by_side[True] + by_side[False]).sum(-1, keepdims=True)

    total_count = over_all_graphs(counts)
    total_variance = over_all_graphs(sums_of_squares) / total_count - (over_all_graphs(sums) / total_count) ** 2
    floor = _LEAST_SPREAD * np.sqrt(np.maximum(total_variance, 0)) + 1e-12

    degrees_of_freedom = counts[member] - 1
    squared_deviations = np.maximum(sums_of_squares[member] - sums[member] ** 2 / counts[member], 0)
    squared_deviations = np.where(degrees_of_freedom > 0, squared_deviations, 0)
    with np.errstate(invalid="ignore"):
        pooled_variance = squared_deviations.sum(-1, keepdims=True) / degrees_of_freedom.sum(-1, keepdims=True)
        own_variance = squared_deviations / degrees_of_freedom
    few_models = counts[True] + counts[False] < _MODELS_FOR_OWN_VARIANCE
    return np.maximum(np.sqrt(np.where(few_models, pooled_variance, own_variance)), floor)


@dataclass(frozen=True)
class Rmia(Attack):
    """The share of the population whose likelihood ratio the graph's exceeds by gamma (Zarifzadeh et al., 2024)."""

    name = "rmia"
    version = 1
    access = "probabilities"
    knowledge = "reference"
    asks_about = ("unchanged",)

    #: The factor by which a graph's likelihood ratio must exceed another's.
    gamma: PositiveFloat = 1.0
    #: It divides the logits before the softmax.
    temperature: PositiveFloat = 1.0

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return verdict_by_formula(self._score, self._log_likelihood, target, known)

    def _log_likelihood(self, oracle: Oracle) -> np.ndarray:
        """Return the log-probability of each graph's true class."""
        log_probs = finite_log_probs(oracle)
        if self.temperature != 1:
            log_probs = log_softmax(log_probs / self.temperature, axis=1)
        return log_probs[np.arange(len(oracle)), oracle.y]

    def _score(self, log_likelihood: np.ndarray, references: References) -> np.ndarray:
        # The references with the graph and those without it each make up half of its expected likelihood.
        halves = []
        for side in (True, False):
            log_total = references.total(references.values, side, np.logaddexp)
            halves.append(log_total - np.log(2 * references.count(side)))
        log_ratio = log_likelihood - np.logaddexp(halves[0], halves[1])

        # In a rehearsal there is one row of ratios for each model.
        beaten = [np.searchsorted(np.sort(row), row - np.log(self.gamma)) for row in np.atleast_2d(log_ratio)]
        return np.reshape(beaten, log_ratio.shape) / log_ratio.shape[-1]
