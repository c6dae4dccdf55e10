"""Attack one model, in such a way that no graph is scored by something that saw its membership."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from bench.assessing.asking import Given
from bench.assessing.population import Population
from bench.assessing.references import Reference
from bench.assessing.stand_ins import StandIns
from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES, Attack
from bench.attacks.built_in import adaptive_attacks, default_attacks
from bench.attacks.experiment import Experiment, Folds, KnownModel, run_attack
from bench.plugins.plugin import Choice
from bench.plugins.registry import Registry
from bench.protocol.attack_lists import also_on_each_task, fitted_to_rounds, takes_any_label

_WITH_STAND_INS = ("stacked(knowledge='shadow')", "contrast")
"""These learn from the model's own folds and from stand-ins, which can find more than reference models do."""


class Scored(NamedTuple):
    """One attack's scores for the graphs of a population.

    Attributes:
        label: The attack's SPEC.
        attack: The attack.
        score: A score for each graph, [graphs]. It is NaN for the graphs that the attack was not shown.
        queries: The mean number of queries for each graph.
        task_scores: The scores from each task alone, [graphs, tasks], if the attack took the tasks one at a time.
    """

    label: str
    attack: Attack
    score: np.ndarray
    queries: float
    task_scores: np.ndarray | None = None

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
        say: Shows a line of progress.
    """

    population: Population
    target: Given
    references: Sequence[Reference]
    say: Callable[[str], None]

    def attacks(self, *, changes: bool) -> list[Scored]:
        """Run every attack that suits the model. `changes` says whether it can be asked about changed graphs."""
        results = []
        for choice in self._choices(changes):
            self.say(f"Attack: {choice.label}")
            try:
                results.append(self._run(choice))
            except Exception as error:
                if choice.make().access != "weights":
                    raise
                # The figures of the answers stand without this attack, and the result is flagged.
                self.say(f"The weights could not be attacked: {type(error).__name__}: {error}")
        return results

    def _choices(self, changes: bool) -> tuple[Choice, ...]:
        """Return the attacks on a wrapped entry, since any model's probabilities may hide what its labels tell."""
        data = self.population.data
        rounds = LEAST_ROUNDS_FOR_REFERENCES if self.references else 1
        references_have_weights = bool(self.references) and all(each.observer.opened for each in self.references)
        registry = Registry()
        choices = []
        for spec in (*default_attacks(rounds), *adaptive_attacks(rounds), *_WITH_STAND_INS):
            [choice] = registry.attack_choices(spec)
            attack = choice.make()
            needs_weights = attack.access == "weights"
            cannot_run = (
                (needs_weights and not self.target.opened)
                or (attack.costly and not changes)
                or (data.molecules and "perturbed" in attack.asks_about)  # no molecule has perturbed features
                or (data.tasks and not takes_any_label(choice))
            )
            if not cannot_run:
                choices.append(fitted_to_rounds(choice, 1 if needs_weights and not references_have_weights else rounds))
        return also_on_each_task(choices, data)

    def _run(self, choice: Choice) -> Scored:
        attack = choice.make()
        graphs = len(self.population.kept)
        shown = self.population.sample if attack.costly else self.population.everyone
        score = np.full(graphs, np.nan)
        task_scores = np.full((graphs, self.population.data.classes), np.nan) if attack.each_task else None
        queries = 0.0
        for experiment in self._experiments(attack, shown):
            [verdict], queries_per_graph = run_attack(attack, experiment)
            score[experiment.shown] = verdict.score
            if verdict.scaler is not None:
                # Each fold of GLO-MIA has a scaler of its own, so only the order within a fold counts.
                score[experiment.shown] = (rankdata(verdict.score) - 0.5) / len(verdict.score)
            if task_scores is not None:
                task_scores[experiment.shown] = verdict.task_scores
            queries += queries_per_graph * len(experiment.shown) / len(shown)
        return Scored(choice.label, attack, score, queries, task_scores)

    def _experiments(self, attack: Attack, shown: np.ndarray) -> Iterator[Experiment]:
        """Yield one experiment with the reference models, or one for each fold, whose shadow is the other folds."""
        if attack.knowledge == "reference":
            known = [KnownModel(each.observer, shown, each.member[shown], each.round) for each in self.references]
            yield Experiment(self.target, shown, known)
            return
        folds = Folds(shown, self._stand_ins.margins)
        fold_of_graph = self.population.fold[shown]
        signals: dict[Any, Any] = {}
        for fold in np.unique(fold_of_graph):
            others = shown[fold_of_graph != fold]
            shadow = KnownModel(self.target, others, self.population.member[others])
            yield Experiment(self.target, shown[fold_of_graph == fold], [shadow], signals, folds)

    @cached_property
    def _stand_ins(self) -> StandIns:
        return StandIns(self.population)
