"""The rule that picks and judges a method's trials, on made-up figures. Nothing is trained."""

import math
from typing import Annotated

import numpy as np
import pytest
from pydantic import Field, PositiveFloat, PositiveInt

from bench.errors import InputError
from bench.plugins.built_in import BUILT_IN_DEFENSES
from bench.plugins.registry import Registry
from bench.plugins.spec import Range, parse
from bench.protocol.tunings import TrialResult, TuningBudget
from bench.tuning.axis import Axis, NumberType
from bench.tuning.best_settings import best_settings
from bench.tuning.search import Search
from bench.tuning.space import Space
from tests.support import registry, write_plugin

UNDEFENDED = TrialResult(
    defense="none", utility=1, leakage=0.9, weights_utility=1, weights_leakage=0.9, trivial_utility=0
)


def search_of(spec, classes=2, defenses=None, **budget):
    space = Space.from_spec(spec, defenses or registry(), classes)
    return Search.within(TuningBudget(**budget), spec, space)


def arguments_of(spec):
    [calls] = parse(spec)
    return {key: value for _, arguments in calls for key, value in arguments.items()}


def finished(search, figures):
    """Run a search to its end. `figures` turns a setting's arguments into its utility and leakage, or None to fail."""
    results = {"none": UNDEFENDED}
    state = search.state(results)
    while state.waiting:
        for spec in state.waiting:
            measured = figures(**arguments_of(spec))
            if measured is None:
                results[spec] = TrialResult(defense=spec, failed=True)
            else:
                results[spec] = TrialResult(defense=spec, utility=measured[0], leakage=measured[1])
        state = search.state(results)
    return state


def best_at(parameter, optimum):
    """Figures by which the leak is least at one value of a parameter, and grows with the ratio to that value."""

    def figures(**arguments):
        distance = abs(math.log(arguments[parameter] / optimum))
        return 1, 0.5 + 0.4 * distance / (1 + distance)

    return figures


@pytest.mark.parametrize("name", sorted(set(BUILT_IN_DEFENSES) - {"none", "constant", "label_only"}))
def test_a_built_in_defense_gets_eight_distinct_trials_a_parameter_and_the_first_is_its_defaults(name):
    search = search_of(name)
    state = finished(search, lambda **arguments: (1, 0.7))
    stacks = [registry().stacks(trial.defense)[0] for trial in state.trials]
    identities = [choice.identity for [choice] in stacks]
    assert len(set(identities)) == len(identities) == min(8 * search.space.dimensions, 24) >= 8
    assert identities[0] == registry().stacks(name)[0][0].identity
    assert len(state.settings) == 3


def test_a_stack_gets_the_trials_of_a_defense_with_as_many_parameters():
    assert search_of("weight_decay + dropout").count == search_of("early_stopping").count == 16
    assert search_of("pretrain + dp_sgd").count == 24


def test_a_suite_can_cut_the_trials_of_one_defense_and_of_its_stacks():
    specs = ["selena", "dropout + selena", "dropout", "dp_sgd"]
    assert [search_of(spec, fewer_trials={"Selena": 4}).count for spec in specs] == [4, 4, 8, 24]
    assert [search_of(spec, trials=3, fewer_trials={"selena": 4}).count for spec in specs] == [3, 3, 3, 3]


def test_each_drawn_setting_has_a_slice_of_every_range_to_itself():
    space = Space.from_spec("dp_sgd(epsilon=log(1, 1e4), lr=linear(0.1, 0.9))", registry())
    epsilons, rates = np.array(list(space.draw(4).values())).T
    assert sorted(np.log10(epsilons)) == pytest.approx([0.5, 1.5, 2.5, 3.5], abs=0.001)
    assert sorted(rates) == [0.2, 0.4, 0.6, 0.8]


def test_lists_are_choices_and_integers_stay_whole():
    space = Space.from_spec("early_stopping(holdout=[0.1, 0.3], patience=linear(1, 2))", registry())
    assert sorted(space.draw(9).values()) == [[0.1, 1], [0.1, 2], [0.3, 1], [0.3, 2]]


def test_no_trial_leaves_a_value_or_a_list_that_the_user_gave():
    fixed = finished(search_of("dp_sgd(epsilon=2)"), best_at("lr", 10))
    assert {arguments_of(trial.defense)["epsilon"] for trial in fixed.trials} == {2}
    listed = finished(search_of("dp_sgd(epsilon=[1, 3], lr=log(0.01, 0.1))"), best_at("epsilon", 100))
    assert {arguments_of(trial.defense)["epsilon"] for trial in listed.trials} == {1, 3}


def test_the_defaults_are_tried_even_outside_the_range():
    assert next(iter(search_of("dropout(p=linear(0.1, 0.2))").first_trials())) == "dropout(p=0.5)"


@pytest.mark.parametrize(("optimum", "end"), [(100, 1), (1e-8, 1e-4)])
def test_a_range_is_widened_at_the_end_where_the_best_trial_is_and_the_trials_stay_as_many(optimum, end):
    state = finished(search_of("weight_decay(strength=log(1e-4, 1))"), best_at("strength", optimum))
    best = arguments_of(state.settings[0])["strength"]
    # Four orders of magnitude grow by a quarter to five, and then to six and a quarter.
    assert abs(math.log10(best / end)) == pytest.approx(2.25, abs=0.05)
    assert len(state.trials) == 8
    assert f"is at the {'upper' if optimum > end else 'lower'} edge of strength=log(" in state.warnings[0]


def test_a_best_trial_inside_the_range_is_refined_and_widens_nothing():
    search = search_of("weight_decay(strength=log(1e-5, 1))")
    state = finished(search, best_at("strength", 0.01))
    assert arguments_of(state.settings[0])["strength"] == pytest.approx(0.01, rel=0.05)
    assert state.space == search.space
    assert not state.warnings


@pytest.mark.parametrize(("optimum", "useful"), [(0.03, (0, 1)), (3e-5, (1e-6, 1))])
def test_once_a_widened_range_has_ruined_the_model_the_search_turns_back(optimum, useful):
    def figures(strength):
        is_useful = useful[0] < strength < useful[1]
        # The best of the first trials is the outermost, because the leak grows more slowly on that side.
        slope = 0.01 if (strength > optimum) == (optimum > 0.001) else 0.05
        return (1, 0.5 + slope * abs(math.log(strength / optimum))) if is_useful else None

    state = finished(search_of("weight_decay(strength=log(3e-6, 0.3))"), figures)
    assert [trial.failed for trial in state.trials] == [False] * 6 + [True, False]
    assert arguments_of(state.settings[0])["strength"] == pytest.approx(optimum, rel=0.1)


@pytest.mark.parametrize(
    ("annotation", "values", "position", "expected"),
    [
        (float, Range("linear", 2, 6), 1, (2, 7)),
        (float, Range("linear", 2, 6), 1.5, (2, 9)),
        (float, Range("linear", 0.1, 4.1), 0, (0, 4.1)),
        (PositiveFloat, Range("linear", 0.1, 4.1), 0, (0.05, 4.1)),
        (Annotated[float, Field(ge=0, le=1)], Range("linear", 0.1, 0.9), 1, (0.1, 1)),
        (Annotated[float, Field(ge=0, lt=1)], Range("linear", 0.1, 0.99), 1, (0.1, 0.995)),
        (Annotated[float, Field(ge=0.05, le=1e6)] | None, Range("log", 2, 1e6), 1, (2, 1e6)),
        (PositiveInt, Range("log", 1, 16), 0, (1, 16)),
        (PositiveInt, Range("log", 1, 81), 1, (1, 243)),
    ],
)
def test_a_range_grows_by_a_quarter_within_the_values_that_are_valid(annotation, values, position, expected):
    axis = Axis("idea", "x", values, NumberType.from_annotation(annotation), is_given=False)
    assert axis.widened_past(position).values[1:] == expected


def test_widening_passes_over_values_that_only_the_defense_itself_refuses():
    state = finished(search_of("selena"), best_at("withheld", 1000))
    assert arguments_of(state.settings[0])["withheld"] == 24
    assert len(state.trials) == 8


def test_ranges_may_depend_on_the_number_of_classes():
    body = """
    @dataclass(frozen=True)
    class Idea(Defense):
        name = "idea"
        ranges = "floor=linear(0, 1), rate=log(1, 9)"
        floor: float = 0.5
        rate: float = 2
        @classmethod
        def ranges_for(cls, classes):
            return f"floor=linear(0, {classes})"
    """
    search = search_of("idea", classes=7, defenses=Registry([write_plugin("idea", body)]))
    assert str(search.space) == "idea(floor=linear(0, 7), rate=log(1, 9))"


def test_relax_loss_is_searched_up_to_the_loss_and_down_to_the_probability_of_a_guess():
    assert str(search_of("relax_loss", classes=100).space).startswith(
        "relax_loss(alpha=linear(0.23, 4.61), upper=linear(0.01, 1), "
    )
    assert str(search_of("relax_loss").space) == f"relax_loss({registry().defenses['relax_loss'].cls.ranges})"


def test_a_spec_that_fixes_epsilon_gets_the_one_setting_with_most_utility():
    def figures(lr, **others):
        return 1 - abs(math.log10(lr / 0.003)) / 10, 0.5 + lr

    state = finished(search_of("dp_sgd(epsilon=3)", for_utility_at=["epsilon"]), figures)
    [setting] = state.settings
    assert len(state.trials) == 16
    assert arguments_of(setting)["lr"] == pytest.approx(0.003, rel=0.2)
    assert search_of("dp_sgd", for_utility_at=["epsilon"]).goal == "protection"
    with pytest.raises(InputError, match="Give each value a SPEC of its own"):
        search_of("dp_sgd(epsilon=[1, 8])", for_utility_at=["epsilon"])


def test_a_search_whose_trials_all_fail_ends_without_settings():
    state = finished(search_of("dropout"), lambda p: None)
    assert (len(state.trials), state.settings, state.warnings) == (8, [], ["every trial of dropout failed."])


def chosen_of(points):
    trials = [TrialResult(defense="failed", failed=True)]
    for name, figures in points.items():
        keys = ("utility", "leakage", "weights_utility", "weights_leakage")
        trials.append(TrialResult(defense=name, collapsed=figures[0] == 0, **dict(zip(keys, figures, strict=False))))
    return best_settings(trials, UNDEFENDED)


def test_three_settings_are_chosen_for_both_tracks():
    points = {"answers": (1, 0.6, 1, 0.9), "near": (1, 0.61, 1, 0.9), "weights": (0.9, 0.7, 0.9, 0.7)}
    assert chosen_of(points | {"cheap": (0.6, 0.5, 0.6, 0.5)}) == ["cheap", "answers", "weights"]


def test_the_chosen_settings_lie_apart_from_each_other_from_none_and_from_a_constant():
    points = {"best": (0.9, 0.6), "its twin": (0.91, 0.61), "like none": (1, 0.89), "constant": (0, 0.5)}
    # Neither adds protection to the best. A coin toss leaks 0.884 and 0.66 at their utility, so mild leads more.
    assert chosen_of(points | {"harsh": (0.4, 0.58), "mild": (0.96, 0.8)}) == ["best", "mild", "harsh"]
