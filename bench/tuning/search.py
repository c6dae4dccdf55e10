"""The rule that picks a method's trials. It is the same for every method, and trains nothing itself.

A search has up to three steps. The first tries the defaults and covers the ranges evenly. Each of the other two has an
eighth of the trials, which it places around the best one so far, after widening any range at whose edge that lies. So
a method has as many trials whether or not its ranges are widened.

The next step follows from the figures of the earlier ones alone. A search therefore goes on from its saved trials.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from bench.errors import InputError
from bench.protocol.tunings import TrialResult, TuningBudget
from bench.tuning.best_settings import best_settings, most_useful_setting
from bench.tuning.space import Drawn, Space

TRIALS_PER_PARAMETER = 8
MOST_TRIALS_BY_DEFAULT = 24

_LATER_STEPS = 2
_LEAST_FIRST_TRIALS = 3


class SearchState(NamedTuple):
    """How far a search has got.

    Attributes:
        trials: The trials that have run, in the order in which they were drawn.
        waiting: The SPECs of the trials that must run next. There are none once the search has ended.
        settings: The SPECs of the chosen settings, once it has ended. There are none if every trial failed.
        space: The ranges, as far as they have been widened.
        warnings: What the user should know about the choice.
    """

    trials: list[TrialResult]
    waiting: list[str]
    settings: list[str]
    space: Space
    warnings: list[str]


@dataclass(frozen=True)
class Search:
    """The search for one method's settings on one workload.

    Attributes:
        spec: The method, as the suite names it.
        space: The ranges of its parameters.
        count: Its number of trials. It gets fewer if it has no more settings.
        goal: Whether three settings are chosen for protection, or one for utility.
    """

    spec: str
    space: Space
    count: int
    goal: Literal["protection", "utility"]

    @classmethod
    def within(cls, budget: TuningBudget, spec: str, space: Space) -> "Search":
        """Give a method the trials and the goal that a suite's `[tuning]` table says.

        Raises:
            InputError: If the SPEC gives a list or a range for a parameter at which utility is to be tuned.
        """
        count = min(TRIALS_PER_PARAMETER * space.dimensions, MOST_TRIALS_BY_DEFAULT)
        if isinstance(budget.trials, int):
            count = budget.trials
        for name, most in budget.fewer_trials.items():
            if name.lower() in [defense.lower() for defense in space.defenses]:
                count = min(count, most)

        names = [name.lower() for name in budget.for_utility_at]
        held = [axis for axis in space.axes if axis.is_given and axis.parameter.lower() in names]
        for axis in held:
            if isinstance(axis.values, list) and axis.varies:
                raise InputError(
                    f"{spec} has several values of {axis.parameter}, and utility would always favour the same end. "
                    "Give each value a SPEC of its own."
                )
        is_for_utility = any(not axis.varies for axis in held)
        return cls(spec, space, max(count, 1), "utility" if is_for_utility else "protection")

    @property
    def step_sizes(self) -> list[int]:
        """The number of trials in each step."""
        later_size = max(self.count // TRIALS_PER_PARAMETER, 1)
        later_steps = min(_LATER_STEPS, max(self.count - _LEAST_FIRST_TRIALS, 0))
        return [self.count - later_steps * later_size] + [later_size] * later_steps

    def first_trials(self) -> Drawn:
        """Return the settings of the first step, with the defaults first.

        Raises:
            InputError: If a range holds a value that its defense refuses.
        """
        size = self.step_sizes[0]
        drawn = self.space.defaults()
        drawn |= self.space.draw(size - len(drawn))
        return drawn | self.space.draw_further(size - len(drawn), drawn)

    def state(self, results: Mapping[str, TrialResult]) -> SearchState:
        """Follow the search as far as some figures allow.

        Args:
            results: The trials that have run, by their SPECs, with that of "none". Any others are passed over.
        """
        space = self.space
        drawn = self.first_trials()
        later_sizes = self.step_sizes[1:]
        while True:
            trials = [results[spec] for spec in drawn if spec in results]
            waiting = [spec for spec in ("none", *drawn) if spec not in results]
            if waiting:
                return SearchState(trials, waiting, [], space, [])
            settings = self._choose(trials, results["none"])
            if not later_sizes:
                return SearchState(trials, [], settings, space, self._warnings(space, drawn, settings))
            size = later_sizes.pop()
            if settings:
                wider = space.widened(settings[0], drawn)
                ruined = [trial.defense for trial in trials if trial.failed or trial.collapsed]
                drawn |= wider.draw_near(settings[0], size, drawn, before=space, ruined=ruined)
                space = wider
            else:
                drawn |= space.draw_further(size, drawn)

    def _choose(self, trials: Sequence[TrialResult], undefended: TrialResult) -> list[str]:
        if self.goal == "utility":
            return most_useful_setting(trials)
        return best_settings(trials, undefended)

    def _warnings(self, space: Space, drawn: Drawn, settings: Sequence[str]) -> list[str]:
        """Say if no setting was found, and name each range that would be widened again if there were more trials."""
        if not settings:
            return [f"every trial of {self.spec} failed."]
        warnings = []
        for axis, wider in zip(space.axes, space.widened(settings[0], drawn).axes, strict=True):
            if wider != axis:
                end = "lower" if wider.values[1] != axis.values[1] else "upper"
                warnings.append(f"{settings[0]} is the best, and is at the {end} edge of {axis}.")
        return warnings
