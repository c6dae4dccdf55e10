"""Lay a figure out as a table of targets and blocks of graphs, from which `intervals.py` makes its interval.

A graph's *influence* on a figure is how much higher the figure is with that graph than it would be without it. A cell
of the table is the target's figure, plus the influence of the block's graphs scaled up to the whole population.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from bench.odds import log_odds
from bench.rates import outscored
from bench.results.measured import Answers, GraphFacts
from bench.results.tables import Row

BLOCKS = 20


class Influences(NamedTuple):
    """One target's figure, and each graph's influence on it, [graphs]. The influences sum to 0."""

    value: float
    of_graphs: np.ndarray


class Trials(NamedTuple):
    """One attack's scores on one target.

    Attributes:
        positions: The positions of the scored graphs in the population, [scored].
        score: The scores of each repeat of the attack, [repeats, scored].
        member: Whether each graph is a member, bool [scored].
        weight: How many graphs each one stands for, [scored].
    """

    positions: np.ndarray
    score: np.ndarray
    member: np.ndarray
    weight: np.ndarray

    @property
    def has_both_sides(self) -> bool:
        """Whether there are both members and non-members, without which an attack has no figure."""
        return bool(self.member.any() and not self.member.all())


class Blocks:
    """The blocks of a population. They are the same for every entry on it, and each has its share of every class.

    Args:
        y: The class of each graph, [graphs].

    Attributes:
        of_graph: The block of each graph, [graphs].
    """

    def __init__(self, y: np.ndarray) -> None:
        # Neighbours in a file are often alike, so the graphs are shuffled before they are dealt.
        shuffled = np.random.default_rng(0).permutation(len(y))
        by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
        self.of_graph = np.empty(len(y), int)
        self.of_graph[by_class] = np.arange(len(y)) % BLOCKS

    def row(self, positions: np.ndarray, influences: Influences) -> np.ndarray:
        """Return one target's row of a table, [blocks], from the influences of the graphs at these positions."""
        return influences.value + BLOCKS * np.bincount(self.of_graph[positions], influences.of_graphs, BLOCKS)

    def auc_table(self, targets: Sequence[Trials]) -> np.ndarray:
        """Return the table of an attack's AUC, [targets, blocks]."""
        return np.array([self.row(trials.positions, _attack_auc(trials)) for trials in targets])

    def accuracy_table(self, targets: Sequence[Trials]) -> np.ndarray:
        """Return the table of an attack's balanced accuracy. Each `score` is true where it calls a graph a member."""
        rows = []
        for trials in targets:
            accused = trials.score.mean(axis=0)
            rows.append(0.5 + 0.5 * self.row(trials.positions, _members_less_others(accused, trials, charge=1)))
        return np.array(rows)

    def tpr_table(self, targets: Sequence[Trials]) -> np.ndarray:
        """Return the table of the share of members that an attack's first repeat finds at 1% false positives.

        All targets share one threshold. A false accusation raises it, which costs members at the slope of the ROC
        curve. That slope is taken between 0.5% and 2%.
        """
        everything = _joined(targets)
        if not everything.has_both_sides:
            return np.full((len(targets), BLOCKS), np.nan)
        fpr, tpr, thresholds = roc_curve(
            everything.member, everything.score[0], sample_weight=everything.weight, drop_intermediate=False
        )
        below, at, above = np.searchsorted(fpr, np.array([0.005, 0.01, 0.02]) + 1e-12) - 1
        slope = (tpr[above] - tpr[below]) / 0.015
        rows = []
        for trials in targets:
            influences = _members_less_others(trials.score[0] >= thresholds[at], trials, charge=slope)
            rows.append(self.row(trials.positions, influences) + slope * fpr[at])
        return np.array(rows)

    def utility_table(self, targets: Sequence[Answers], graphs: GraphFacts, metric: str) -> np.ndarray:
        """Return the table of the targets' "accuracy", "roc_auc" or "r2" on their test graphs."""
        rows = []
        for target in targets:
            test = target.trials[~target.member[target.trials]]
            # A utility over several tasks or classes is the mean of theirs.
            terms = [self.row(*term) for term in _utility_terms(target, test, graphs, metric)]
            rows.append(np.mean(terms, axis=0) if terms else np.full(BLOCKS, np.nan))
        return np.array(rows)


def auc_table_of_one_model(folds: Sequence[Trials]) -> np.ndarray:
    """Return the table of an attack's AUC on an assessed model, [1, graphs]. Each graph is a block of its own."""
    value, of_graphs = _attack_auc(_joined(folds))
    return value + len(of_graphs) * of_graphs[None]


def stored_row(figure: str, table: np.ndarray, attack: str = "") -> Row:
    """Return the row of `blocks.csv` that holds a table. Three decimals are plenty, since each cell is so noisy."""
    cells = " ".join(f"{cell:.3f}" for cell in table.ravel())
    return {"figure": figure, "attack": attack, "targets": len(table), "cells": cells}


def highest_stored_table(rows: Iterable[Row], *figures: str) -> np.ndarray | None:
    """Return the table with the highest mean among those of some figures in an entry's rows of `blocks.csv`, if any."""
    tables = []
    for row in rows:
        if row["figure"] in figures:
            tables.append(np.array(row["cells"].split(), float).reshape(row["targets"], -1))
    return max(tables, key=np.nanmean, default=None)


def _joined(targets: Sequence[Trials]) -> Trials:
    return Trials(*(np.concatenate(parts, axis=-1) for parts in zip(*targets, strict=True)))


def _weighted_mean(values: np.ndarray, weight: np.ndarray) -> Influences:
    shares = weight / weight.sum()
    mean = shares @ values
    return Influences(mean, shares * (values - mean))


def _members_less_others(accused: np.ndarray, trials: Trials, charge: float) -> Influences:
    """Return the share of the members that are accused, minus `charge` times that share of the non-members."""
    if not trials.has_both_sides:
        return Influences(np.nan, np.zeros(len(accused)))
    members = _weighted_mean(accused, trials.weight * trials.member)
    others = _weighted_mean(accused, trials.weight * ~trials.member)
    return Influences(members.value - charge * others.value, members.of_graphs - charge * others.of_graphs)


def _auc(score: np.ndarray, positive: np.ndarray, weight: np.ndarray) -> Influences:
    """Return an AUC. A graph's influence follows from the share of the other side that it is ranked rightly against."""
    positives = _weighted_mean(outscored(score, positive, weight), weight * positive)
    negatives = _weighted_mean(1 - outscored(score, ~positive, weight), weight * ~positive)
    return Influences(positives.value, positives.of_graphs + negatives.of_graphs)


def _attack_auc(trials: Trials) -> Influences:
    """Return an attack's AUC, averaged over its repeats."""
    if not trials.has_both_sides:
        return Influences(np.nan, np.zeros(len(trials.member)))
    values, of_graphs = zip(*(_auc(score, trials.member, trials.weight) for score in trials.score), strict=True)
    return Influences(float(np.mean(values)), np.mean(of_graphs, axis=0))


def _r2(predictions: np.ndarray, labels: np.ndarray) -> Influences:
    weight = np.ones(len(labels))
    error = _weighted_mean((labels - predictions) ** 2, weight)
    variance = _weighted_mean((labels - labels.mean()) ** 2, weight)
    unexplained = error.value / variance.value
    return Influences(1 - unexplained, (unexplained * variance.of_graphs - error.of_graphs) / variance.value)


def _utility_terms(
    target: Answers, test: np.ndarray, graphs: GraphFacts, metric: str
) -> list[tuple[np.ndarray, Influences]]:
    """Return the utility of each task or class whose labels vary, with the positions of the graphs that it rests on."""
    assert target.labels is not None and target.log_probs is not None
    outputs = np.asarray(target.log_probs[test], float)
    y = graphs.y[test]
    if metric == "accuracy":
        return [(test, _weighted_mean(target.labels[test] == y, np.ones(len(test))))] if len(test) else []

    if graphs.tasks:
        columns = list(zip(outputs.T, graphs.tasks.values[test].T, strict=True))
    else:
        odds = log_odds(outputs)
        columns = [(odds[:, label], (y == label).astype(float)) for label in np.unique(y)]

    terms = []
    for scores, labels in columns:
        known = ~np.isnan(labels)
        if len(np.unique(labels[known])) < 2:
            continue
        if metric == "r2":
            terms.append((test[known], _r2(scores[known], labels[known])))
        else:
            terms.append((test[known], _auc(scores[known], labels[known] == 1, np.ones(known.sum()))))
    return terms
