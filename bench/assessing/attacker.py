"""Attack one model, in such a way that no graph is scored by something that saw its membership."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from bench.assessing.observers import ModelObserver
from bench.assessing.population import Population
from bench.assessing.references import Reference
from bench.assessing.stand_ins import StandIns
from bench.attacks.attack import Attack, Verdict
from bench.attacks.experiment import Experiment, Folds, KnownModel, run_attack
from bench.plugins.plugin import Choice


class Scored(NamedTuple):
    """One attack's scores for the graphs of a population.

    Attributes:
        label: The attack's SPEC.
        attack: The attack.
        score: A score for each graph, [graphs]. It is NaN for the graphs that the attack was not shown.
        queries: The mean number of queries for each graph.
        task_scores: The scores from each task alone, [graphs, tasks], if the attack took the tasks one at a time.
        note: Why the attack ran, if that took a decision, and what it says of its own choices.
    """

    label: str
    attack: Attack
    score: np.ndarray
    queries: float
    task_scores: np.ndarray | None = None
    note: str = ""

    def trials(self, population: Population, among: np.ndarray | bool = True) -> tuple[np.ndarray, ...]:
        """Return the positions, scores, membership and weights of the graphs of a mask that can be judged."""
        positions, weight = population.weighed(np.flatnonzero(~np.isnan(self.score) & among))
        return positions, self.score[positions], population.member[positions], weight


@dataclass(frozen=True)
class Attacker:
    """Runs the attacks of a board on one model of the user's.

    Attributes:
        population: The members and the non-members.
        target: The model.
        references: The models that the user's training loop gave, if there is one.
    """

    population: Population
    target: ModelObserver
    references: Sequence[Reference]

    def run(self, choice: Choice) -> Scored:
        """Run one attack. If it gives several verdicts, a graph's score is the mean of theirs."""
        attack = choice.make()
        graphs = len(self.population.kept)
        shown = self.population.sample if attack.costly else self.population.everyone
        score = np.full(graphs, np.nan)
        task_scores = np.full((graphs, self.population.data.classes), np.nan) if attack.each_task else None
        queries = 0.0
        notes = []
        for experiment in self._experiments(attack, shown):
            verdicts, queries_per_graph = run_attack(attack, experiment)
            score[experiment.shown] = np.mean([_comparable_scores(verdict) for verdict in verdicts], axis=0)
            if task_scores is not None:
                task_scores[experiment.shown] = verdicts[0].task_scores
            queries += queries_per_graph * len(experiment.shown) / len(shown)
            # A remark on a scaler is about one fold's search, and would mislead as one about the whole attack.
            notes += [verdict.note for verdict in verdicts if verdict.note and verdict.scaler is None]
        return Scored(choice.label, attack, score, queries, task_scores, " ".join(dict.fromkeys(notes)))

    def _experiments(self, attack: Attack, shown: np.ndarray) -> Iterator[Experiment]:
        """Yield one experiment with the reference models, or one for each fold, whose shadow is the other folds."""
        target = self.target.seen_with(attack.access)
        if attack.knowledge == "reference":
            known = []
            for reference in self.references:
                observer = reference.observer.seen_with(attack.access)
                known.append(KnownModel(observer, shown, reference.member[shown], reference.round))
            yield Experiment(target, shown, known)
            return
        folds = Folds(shown, self._stand_ins.margins if attack.learns else self._no_margins)
        fold_of_graph = self.population.fold[shown]
        signals: dict[Any, Any] = {}
        for fold in np.unique(fold_of_graph):
            others = shown[fold_of_graph != fold]
            shadow = KnownModel(target, others, self.population.member[others])
            yield Experiment(target, shown[fold_of_graph == fold], [shadow], signals, folds)

    def _no_margins(self, _task: int | None) -> np.ndarray:
        """Stand in for the stand-ins, which an attack that learns nothing need not wait for."""
        return np.empty((len(self.population.kept), 0))

    @cached_property
    def _stand_ins(self) -> StandIns:
        return StandIns(self.population)


def _comparable_scores(verdict: Verdict) -> np.ndarray:
    """Return a verdict's scores. Each fold of GLO-MIA has a scaler of its own, so there only their order counts."""
    if verdict.scaler is None:
        return verdict.score
    return (rankdata(verdict.score) - 0.5) / len(verdict.score)
