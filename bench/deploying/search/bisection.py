"""Find the most useful candidate that is likely to pass the gate, with as few trainings and attacks as can be.

Along a ladder, leakage and utility both tend to fall. So each ladder is bisected for its weakest candidate that is
likely to pass. A candidate is dropped as soon as its utility or its first folds show that it will not be chosen.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES
from bench.attacks.built_in import default_attacks
from bench.deploying.release import Release, with_defenses
from bench.deploying.search.cross_validation import FOLDS, CrossValidation, Folds
from bench.deploying.search.ladders import Ladder
from bench.deploying.search.margin import AIM, LeakageEstimate
from bench.deploying.utility import metric_of
from bench.errors import InputError
from bench.plugins.plugin import Choice
from bench.plugins.registry import Registry
from bench.protocol.attack_lists import takes_any_label

_SCREENING_ATTACK = "lira"
"""It is nearly as strong as the best attack on the answers, and costs next to nothing."""
_CLEAR = 2
"""The remaining folds are skipped if an estimate could be wrong by so many standard errors and still decide alike."""


@dataclass(frozen=True)
class Result:
    """What the search found out about one candidate.

    Attributes:
        spec: The candidate.
        utility: Its mean ROC-AUC or R² over the folds. It is NaN if it could not be trained.
        is_collapsed: Whether that is not shown to be above a constant answer's.
        estimate: Its leakage, or None if it was not attacked.
        chance: Its chance of passing the gate, or NaN if it was not attacked.
        folds: The number of folds in which it was attacked.
        weights_attacked: Whether it met all attacks, and not just the first one on its answers.
        problem: Why it could not be trained, or "" if it could.
    """

    spec: str
    utility: float
    is_collapsed: bool
    estimate: LeakageEstimate | None = None
    chance: float = math.nan
    folds: int = 0
    weights_attacked: bool = False
    problem: str = ""

    @property
    def is_complete(self) -> bool:
        """Whether it met all attacks in all folds. Otherwise its leakage is rough, and may read low."""
        return self.weights_attacked and self.folds == FOLDS


class Search:
    """A search for the defense of one model.

    Args:
        release: A plan whose dataset has only the molecules that the search may see.
        registry: The defenses and the attacks.
        limit: The leakage that the gate will allow.
        held_out_share: The share of the whole table that is held out for the gate.
        seed: The seed of the trainings.
        report: Is called with each result as soon as it is known.

    Attributes:
        results: The latest result of each candidate that was tried, by its SPEC.
    """

    def __init__(
        self,
        release: Release,
        registry: Registry,
        limit: float,
        held_out_share: float,
        seed: int,
        report: Callable[[Result], None] = lambda _: None,
    ) -> None:
        self._release = release
        self._registry = registry
        self._limit = limit
        self._held_out_share = held_out_share
        self._report = report
        self._folds = Folds(release, seed)
        self._attacks = _strongest_attacks(registry, has_tasks=release.dataset.tasks is not None)
        self.results: dict[str, Result] = {}

    def best(self, ladders: Sequence[Ladder]) -> Result | None:
        """Return the most useful candidate that reaches the aim, or else the one with the best chance of passing.

        A collapsed candidate is never returned, so the result is None if all that were tried are collapsed.
        """
        for ladder in ladders:
            self._bisect(ladder)
        return self._most_useful_at_the_aim() or self._likeliest()

    def _bisect(self, ladder: Ladder) -> None:
        weakest = 0
        strongest = len(ladder) - 1
        # Once some candidate will do, most further ladders have nothing to offer, and their strongest shows that.
        position = strongest if self._most_useful_at_the_aim() else strongest // 2
        while weakest <= strongest:
            result = self._try(ladder[position], may_stop_early=True)
            if result.chance < AIM:
                weakest = position + 1
            else:  # It reaches the aim, or it was not attacked because it is of too little use.
                strongest = position - 1
            position = (weakest + strongest) // 2

    def _most_useful_at_the_aim(self) -> Result | None:
        at_the_aim = [result for result in self.results.values() if result.chance >= AIM]
        return max(at_the_aim, key=lambda result: result.utility, default=None)

    def _likeliest(self) -> Result | None:
        """Return the candidate with the best chance. An incomplete result may flatter, so the leader is completed."""
        while True:
            attacked = [result for result in self.results.values() if result.estimate is not None]
            leader = max(attacked, key=lambda result: result.chance, default=None)
            if leader is None or leader.is_complete:
                return leader
            self._try(leader.spec, may_stop_early=False)

    def _try(self, spec: str, *, may_stop_early: bool) -> Result:
        """Measure one candidate, and keep the result. One that diverges or does not suit the model is collapsed."""
        try:
            result = self._measure(spec, may_stop_early=may_stop_early)
        except (FloatingPointError, InputError) as error:
            result = Result(spec, math.nan, is_collapsed=True, problem=str(error))
        self.results[spec] = result
        self._report(result)
        return result

    def _measure(self, spec: str, *, may_stop_early: bool) -> Result:
        [stack] = self._registry.stacks(spec)
        validation = CrossValidation(with_defenses(self._release, stack), self._folds)
        utilities = validation.utilities[~np.isnan(validation.utilities)]
        is_collapsed = not _beats_a_constant(utilities, metric_of(self._release.dataset))
        result = Result(spec, float(utilities.mean()) if len(utilities) else math.nan, is_collapsed)

        best_so_far = self._most_useful_at_the_aim()
        if is_collapsed or (best_so_far is not None and result.utility <= best_so_far.utility):
            return result
        if may_stop_early:
            # Further attacks can only find more, so a candidate that fails against this one needs no others.
            screening = self._registry.attack_choices(_SCREENING_ATTACK)
            screened = self._attack(result, validation, screening, may_stop_early=True)
            if screened.chance < AIM:
                return screened
        attacked = self._attack(result, validation, self._attacks, may_stop_early=may_stop_early)
        return replace(attacked, weights_attacked=True)

    def _attack(
        self, result: Result, validation: CrossValidation, attacks: Sequence[Choice], *, may_stop_early: bool
    ) -> Result:
        """Attack one fold after another, and return the result with the leakage that they show."""
        figures_by_fold = []
        for fold in range(FOLDS):
            figures_by_fold.append(validation.leakage_figures(fold, attacks))
            estimate = LeakageEstimate.from_folds(figures_by_fold)
            if may_stop_early and self._is_clear(estimate):
                break
        chance = estimate.chance_to_pass(self._limit, self._held_out_share)
        return replace(result, estimate=estimate, chance=chance, folds=len(figures_by_fold))

    def _is_clear(self, estimate: LeakageEstimate) -> bool:
        """Return whether further folds are unlikely to move the candidate to the other side of the aim."""
        at_best = estimate.chance_to_pass(self._limit, self._held_out_share, errors_added=-_CLEAR)
        at_worst = estimate.chance_to_pass(self._limit, self._held_out_share, errors_added=_CLEAR)
        return at_best < AIM or at_worst >= AIM


def _beats_a_constant(utilities: np.ndarray, metric: str) -> bool:
    """Return whether the 95% interval of the folds' mean utility lies above the utility of a constant answer."""
    if len(utilities) < 2:
        return False
    of_a_constant = 0.0 if metric == "r2" else 0.5
    half_width = stats.t.ppf(0.975, len(utilities) - 1) * stats.sem(utilities)
    return bool(utilities.mean() - half_width > of_a_constant)


def _strongest_attacks(registry: Registry, *, has_tasks: bool) -> list[Choice]:
    """Return the default attacks that use reference models or weights, and ask about no changed copies.

    These decide nearly every gate. The gate itself runs all the default attacks.
    """
    attacks = []
    for spec in default_attacks(LEAST_ROUNDS_FOR_REFERENCES):
        [choice] = registry.attack_choices(spec)
        attack = choice.make()
        is_strong = attack.knowledge == "reference" or attack.access == "weights"
        if is_strong and not attack.costly and (takes_any_label(choice) or not has_tasks):
            attacks.append(choice)
    return attacks
