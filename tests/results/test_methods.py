"""Frontiers, protection and their intervals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import InputError
from bench.results.board import Results
from bench.results.comparison import compare
from bench.results.frontier import frontier, protection
from tests.reference import plain
from tests.results.boards import board_of, records_of

NOISE = np.array([0.004, -0.004, 0.002, -0.002])


@given(st.lists(st.tuples(st.floats(-0.2, 1.3), st.floats(0.5, 1)), min_size=1, max_size=5), st.floats(0.5, 1))
def test_the_frontier_is_the_best_mixture_by_linear_programming(points, level):
    (kept, leakage), level = np.array(points).round(3).T, round(level, 3)
    assert frontier(kept, leakage, 0.9, np.array([level]))[0] == pytest.approx(
        plain.frontier(kept, leakage, 0.9, level)
    )


@pytest.mark.parametrize(
    ("kept", "leakage", "expected"),
    [
        (0.75, 0.8, 0),  # on the coin toss
        (0.75, 0.85, 0),  # above it
        (1, 0.5, 1),
        (1, 0.7, 0.5),  # half the leak at every level
        (0.5, 0.5, 1 / 3),  # a triangle of 0.5 * 0.4 / 2 is left, of the trapezium's 0.15
    ],
)
def test_protection_matches_areas_worked_out_on_paper(kept, leakage, expected):
    assert protection(np.array([kept]), np.array([leakage]), np.array(0.9)) == pytest.approx(expected)


@pytest.fixture(scope="module")
def board():
    entries = {"none": (0.6, 0.9), "train_less": (0.4, 0.6), "subsample": (0.5, 0.8), "close": (0.4, 0.6 + 4 * NOISE)}
    entries |= {"good(a=1)": (0.6, 0.7 + NOISE), "good(a=2)": (0.3, 0.9)}
    return board_of(entries)


def test_methods_gather_their_entries_and_are_set_against_the_better_baseline(board):
    methods = board.methods.set_index("method")
    assert methods.protection.to_dict() == pytest.approx(
        {"good": 0.5, "train_less": 1 / 6, "close": 1 / 6, "subsample": 0, "none": 0}, abs=1e-5
    )
    assert methods.loc["good", ["leakage_at_100", "leakage_at_75", "entries"]].tolist() == pytest.approx([0.7, 0.65, 2])
    assert methods.index[methods.beats_baselines].tolist() == ["good"]


@pytest.mark.parametrize("none", [(0.21, 0.9), (0.6, 0.51)], ids=["collapsed", "no leak"])
def test_protection_is_empty_where_none_has_nothing_to_keep_or_to_hide(none):
    assert board_of({"none": none, "idea": (0.6, 0.5)}).methods.protection.isna().all()


def test_compare_names_a_winner_only_where_the_interval_does(board):
    assert "good protects more at equal utility." in compare(board, "Train_less", "good")
    assert any("cannot separate them on protection" in line for line in compare(board, "close", "train_less"))
    assert "good(a=1) leaks less." in compare(board, "good( a = 1 )", "none")
    with pytest.raises(InputError, match="Did you mean 'good'"):
        compare(board, "goood", "none")


def test_the_tail_is_protection_with_the_members_found_at_one_percent(board):
    none, good = (0.01 ** (1 / auc - 1) for auc in (0.9, 0.7))  # the curves that `board_of` draws
    assert board.methods.set_index("method").tail_protection["good"] == pytest.approx(
        (none - good) / (none - 0.01), 1e-4
    )


def test_over_workloads_the_areas_add_and_a_method_is_judged_on_those_that_it_ran_on():
    leaky = list(records_of({"none": (0.6, 0.9), "all": (0.6, 0.8 + NOISE), "picky": (0.6, 0.8)}))
    faint = records_of({"none": (0.6, 0.6), "all": (0.6, 0.5)}, dataset="E")
    results = Results([*leaky, *faint])
    overall = results.overall.set_index("method")
    assert overall.protection.to_dict() == pytest.approx({"all": 0.2 / 0.5, "picky": 0.1 / 0.4, "none": 0})
    assert overall.workloads.to_dict() == {"all": 2, "picky": 1, "none": 2}
    assert overall.incomplete.to_dict() == {"all": False, "picky": True, "none": False}
    assert any(line.startswith("Over all 2 workloads") for line in compare(results, "all", "none"))
    assert compare(results, "all", "none", ["e"]) == compare(Results(leaky), "all", "none")


def test_a_method_shows_what_it_measured_also_where_that_is_worse():
    methods = board_of({"none": (0.6, 0.8), "harm": (0.6, 0.95 + NOISE)}).methods.set_index("method")
    assert methods.loc["harm", ["leakage", "worse_than_none", "protection"]].tolist() == [0.95, True, 0]
