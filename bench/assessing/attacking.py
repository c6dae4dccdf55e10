"""Attack one model, so that no graph is scored by something that saw its membership."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from bench.assessing.asking import Given
from bench.assessing.population import Population
from bench.assessing.references import Reference
from bench.assessing.unaided import stand_in_margins
from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES, Attack
from bench.attacks.built_in import adaptive_attacks, default_attacks
from bench.attacks.calibration import fit_classifier
from bench.attacks.experiment import Experiment, Subject, run_attack
from bench.attacks.oracle import Oracle
from bench.attacks.stacked import Contrast, Stacked, StackedWeights
from bench.plugins.registry import Registry
from bench.protocol.attacking import suited
from bench.protocol.plan import takes_any_label

_PERTURBING = ("glo_mia", "stacked_labels")
"""They change features to what no molecule has."""


class Scored(NamedTuple):
    label: str
    attack: Attack
    score: np.ndarray
    """[graphs], and NaN for those that it was not shown."""
    queries: float

    def trials(self, population: Population, among: np.ndarray | bool = True) -> tuple[np.ndarray, ...]:
        """The positions, scores, membership and weights of the graphs of this mask that can be judged."""
        positions, weight = population.weighed(np.flatnonzero(~np.isnan(self.score) & among))
        return positions, self.score[positions], population.member[positions], weight


@dataclass(frozen=True)
class Attacker:
    population: Population
    target: Given
    references: Sequence[Reference]
    say: Callable[[str], None]

    def attacks(self, *, changes: bool) -> list[Scored]:
        """Those of a board on a wrapped entry: any model's probabilities may hide what its labels tell."""
        rounds, registry = LEAST_ROUNDS_FOR_REFERENCES if self.references else 1, Registry()
        specs = (*default_attacks(rounds), *adaptive_attacks(rounds))
        choices = [suited(choice, rounds) for spec in specs for choice in registry.attack_choices(spec)]
        made = {c.label: c.make() for c in choices if takes_any_label(c) or not self.population.data.tasks}
        aided: dict[str, Stacked | Contrast] = {
            "stacked" + "(knowledge='shadow')" * (rounds > 1): Stacked(knowledge="shadow"),
            "contrast": Contrast(),
        }
        found: list[Scored] = []
        for label, attack in (made | aided).items():
            invalid = self.population.data.molecules and attack.name in _PERTURBING
            if attack.access == "weights":
                found += self._on_weights(label, attack) if self.target.opened else ()
            elif not invalid and (changes or not attack.costly):
                found.append(
                    self._with_stand_ins(label, aided[label]) if label in aided else self._scored(label, attack)
                )
        return found

    def _on_weights(self, label: str, attack: Attack) -> list[Scored]:
        try:
            if self.references and all(each.observer.opened for each in self.references):
                return [self._scored(label, attack)]
            return [self._with_stand_ins(label, StackedWeights(knowledge="shadow"))]
        except Exception as error:  # the answers' figures stand without it, and the result is flagged
            self.say(f"The weights could not be attacked: {type(error).__name__}: {error}")
            return []

    def _shown(self, label: str, attack: Attack) -> tuple[np.ndarray, np.ndarray]:
        self.say(f"Attack: {label}")
        shown = self.population.sample if attack.costly else self.population.everyone
        return shown, np.full(len(self.population.kept), np.nan)

    def _folds(self, shown: np.ndarray) -> Iterator[np.ndarray]:
        return (self.population.fold[shown] == fold for fold in np.unique(self.population.fold[shown]))

    def _scored(self, label: str, attack: Attack) -> Scored:
        (shown, score), member, asked = self._shown(label, attack), self.population.member, 0.0
        if attack.knowledge == "reference":
            known = [Subject(each.observer, shown, each.member[shown], each.round) for each in self.references]
            [verdict], asked = run_attack(attack, Experiment(self.target, shown, known))
            score[shown] = verdict.score
            return Scored(label, attack, score, asked)
        for own in self._folds(shown):
            shadow = Subject(self.target, shown[~own], member[shown[~own]])
            [verdict], queries = run_attack(attack, Experiment(self.target, shown[own], [shadow]))
            # Each fold of GLO-MIA has a scaler of its own, so only the order within it counts.
            score[shown[own]] = verdict.score if verdict.scaler is None else (rankdata(verdict.score) - 0.5) / own.sum()
            asked += queries * own.mean()
        return Scored(label, attack, score, asked)

    @cached_property
    def _stand_ins(self) -> np.ndarray:
        return np.arcsinh(stand_in_margins(self.population))

    def _with_stand_ins(self, label: str, attack: Stacked | Contrast) -> Scored:
        """A classifier over the attack's signals, the class, and how the model's margin exceeds the stand-ins'."""
        shown, score = self._shown(label, attack)
        oracle, member = Oracle(self.target, shown, attack.access, 1, ""), self.population.member[shown]
        signals, usual = np.hstack([signal(oracle) for signal in attack.signals([])]), self._stand_ins[shown]
        rows = np.column_stack([signals, oracle.y, usual, signals[:, :1] - usual])
        # Folds that learn from each other vary more by luck than a fixed score, so one leads where they are unsure.
        excess = signals[:, 0] - usual.sum(1) / max(usual.shape[1], 1)
        fixed = (excess - excess.mean()) / (2 * excess.std() + 1e-9)
        for own in self._folds(shown):
            score[shown[own]] = fit_classifier(rows[~own], member[~own])(rows[own]) + fixed[own]
        return Scored(label, attack, score, oracle.count / len(shown))
