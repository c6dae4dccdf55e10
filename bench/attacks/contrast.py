"""Four attacks that set a graph beside its edited copies, for labels or probabilities and a shadow or references.

A defense that recognises members must draw a line somewhere between a member and the graphs around it. Edits of many
kinds and sizes cross that line, and a classifier, fitted on the attacker's own models, finds which ones do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt
from scipy.special import logit, logsumexp

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.classifier import classify
from bench.attacks.edits import MIRRORED, Edit
from bench.attacks.margins import finite_log_probs
from bench.attacks.neighbours import of_neighbours
from bench.attacks.oracle import Access, Oracle
from bench.attacks.references import by_classifier, observe
from bench.rates import auc

SIZES = {
    "drop_nodes": (1, 0.2, 0.5),
    "add_nodes": (0.3,),
    "drop_edges": (0.5,),
    "add_edges": (0.3,),
    "shift": (0.1, 0.2, 0.6),
    "blend": (0.1, 0.2, 0.4, 0.7),
    "jitter": (1,),
    "shuffle": (0.5,),
    "swap": (0.2,),
}
SIZES_FOR_MOLECULES = {"add_atom": (1, 3), "remove_atom": (1, 3), "replace_atom": (1, 3), "edit_atoms": (3, 6)}
"""A service that takes SMILES sees nothing but valid molecules."""
CHOSEN = 2
"""How many edits get further copies."""


def _true_margins(log_probs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From [graphs, copies, classes] to [graphs, copies]."""
    true = (np.arange(log_probs.shape[-1]) == y[:, None])[:, None]
    return (log_probs * true).sum(-1) - logsumexp(np.where(true, -np.inf, log_probs), axis=-1)


def _seams(steps: np.ndarray) -> list[np.ndarray]:
    """How unevenly the log-probabilities move, from their changes [graphs, copies, classes].

    One model answers opposite small changes with opposite steps. Where a defense switches between models, it jumps.
    """
    steps = steps - steps.mean(-1, keepdims=True)
    lengths = np.linalg.norm(steps, axis=-1) + 1e-3
    bends = np.linalg.norm(steps[:, :-1:2] + steps[:, 1::2], axis=-1)
    unevenness = [lengths.max(1), lengths.max(1) / lengths.min(1)]
    return [*unevenness, bends.max(1), bends.mean(1), bends.mean(1) / lengths.mean(1)]


@dataclass(frozen=True)
class Contrast(Attack):
    """A classifier over the margins of a graph and of its edited copies, fitted on the shadow model."""

    name = "contrast"
    access: ClassVar[Access] = "probabilities"
    costly = True
    averages = False

    #: The copies of each graph for each edit.
    copies: PositiveInt = 6

    def edits(self, oracle: Oracle) -> list[Edit]:
        """The first two leave what the model computes as it is, or nearly."""
        sizes = SIZES_FOR_MOLECULES if "add_atom" in oracle.edits else SIZES
        changing = [Edit(kind, size, self.copies) for kind in sizes if kind in oracle.edits for size in sizes[kind]]
        return [Edit("renumber", copies=self.copies), Edit("double"), *changing]

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        chosen, around = self.chosen(known), of_neighbours(target) if self.knowledge == "reference" else None

        def signals(oracle: Oracle) -> np.ndarray:
            details, summaries = self.signals(oracle, chosen)
            return np.column_stack([details, summaries, *([around(summaries)] if around else [])])

        if around:
            return by_classifier(signals, target, known, *chosen)
        return classify(signals(target), signals(known[0].oracle), known[0].member)

    def chosen(self, known: Sequence[Known]) -> list[Edit]:
        return []

    def signals(self, oracle: Oracle, chosen: Sequence[Edit]) -> tuple[np.ndarray, np.ndarray]:
        """Signals of a graph alone, and those that are also read off its neighbours: [graphs, signals] each."""
        unchanged = finite_log_probs(oracle)[:, None]
        own = np.arcsinh(_true_margins(unchanged, oracle.y))[:, 0]
        # A student of soft labels, as in SELENA, is less sure of its members than of other graphs, in any class.
        columns, means = [unchanged.max((1, 2)), (np.exp(unchanged) * unchanged).sum((1, 2))], []
        for edit in self.edits(oracle):
            answers = finite_log_probs(oracle, edit)
            margins = np.arcsinh(_true_margins(answers, oracle.y))
            means.append(margins.mean(1))
            columns += [means[-1], means[-1] - own, margins.max(1), margins.std(1)]
            columns.append(np.abs(np.exp(answers) - np.exp(unchanged)).mean((1, 2)))
            if edit.kind in MIRRORED and edit.copies > 1:
                columns += _seams(answers - unchanged)
        # Without the rounding, the trees would split on the last bits of answers that are equal.
        return np.column_stack(columns).round(4), np.column_stack([own, np.mean(means, axis=0)])


@dataclass(frozen=True)
class CalibratedContrast(Contrast):
    """The signals of contrast, against the same graph's under reference models."""

    name = "calibrated_contrast"
    knowledge = "reference"


@dataclass(frozen=True)
class LabelContrast(Contrast):
    """A classifier over the labels of a graph and of its edited copies, fitted on the shadow model."""

    name = "label_contrast"
    access = "labels"

    #: The further copies for each of the two most telling edits.
    further: PositiveInt = 24

    def chosen(self, known: Sequence[Known]) -> list[Edit]:
        """Labels say little each, so the edits that tell most about the attacker's own members get further copies."""
        edits, member = self.edits(known[0].oracle)[2:], np.concatenate([model.member for model in known])

        def shares(oracle: Oracle) -> np.ndarray:
            return np.column_stack([(oracle.labels(edit) == oracle.y[:, None]).mean(1) for edit in edits])

        telling = [-abs(auc(column, member) - 0.5) for column in np.concatenate(observe(shares, known)).T]
        best = sorted(np.argsort(telling, kind="stable")[:CHOSEN])
        return [Edit(edits[i].kind, edits[i].size, self.further, stream=1) for i in best]

    def signals(self, oracle: Oracle, chosen: Sequence[Edit]) -> tuple[np.ndarray, np.ndarray]:
        own, groups = oracle.labels(), [oracle.labels(edit) for edit in (*self.edits(oracle), *chosen)]
        right = [labels == oracle.y[:, None] for labels in groups]
        columns = [own == oracle.y, *(each.mean(1) for each in right)]
        columns += [(labels == own[:, None]).mean(1) for labels in groups]
        every = np.hstack(right)
        return np.column_stack(columns), logit((every.sum(1, keepdims=True) + 0.5) / (every.shape[1] + 1))


@dataclass(frozen=True)
class CalibratedLabelContrast(LabelContrast):
    """The signals of label_contrast, against the same graph's under reference models."""

    name = "calibrated_label_contrast"
    knowledge = "reference"
