import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.results import metrics
from bench.results.ranking import leaderboard
from bench.results.tables import table
from tests.results.boards import board_of


def rows(entries, **options):
    return board_of(entries, **options).leaderboard.set_index("defense")


def test_an_interval_is_a_t_interval_widened_by_the_root_of_two():
    half = 3.182446 * math.sqrt(5 / 3) / 2 * math.sqrt(2)
    assert metrics.interval([1, 2, 3, 4]) == pytest.approx((2.5, 2.5 - half, 2.5 + half))


def tpr(members, others, auc=0.7):
    member = [True] * len(members) + [False] * len(others)
    trials = np.array([*members, *others]), np.array(member), np.ones(len(member))
    return metrics.pooled([trials], auc)[0]["tpr_at_1pct_fpr"]


def test_tpr_allows_exactly_one_percent_and_does_not_interpolate():
    assert tpr([494.5, 493.5, 600, 0], range(500)) == 0.5
    assert tpr([1] * 10, [1] * 6 + [0] * 494) == 0
    assert tpr([1] * 10, [1] * 5 + [0] * 495) == 1


def test_tpr_is_empty_below_500_non_members_and_mirrored_for_a_reversed_attack():
    assert math.isnan(tpr([1000], range(499)))
    assert tpr([-1, -2], range(500), auc=0) == 1


def test_utility_and_baselines_come_from_the_non_members_alone():
    y, member = np.array([0, 0, 1, 0, 1, 1, 1, 0]), np.arange(8) < 3
    figures = metrics.utility(np.array([0, 0, 0, 0, 0, 0, 1, 0]), y, member, trials=np.arange(7))
    assert figures == pytest.approx({"train_acc": 2 / 3, "test_acc": 2 / 4, "test_balanced_acc": (1 + 1 / 3) / 2})
    assert metrics.baselines(y, 10 + 50 * y, member) == (2 / 5, 1)


def test_useful_entries_rank_by_leakage_the_rest_by_accuracy_and_collapsed_ones_last():
    entries = {
        "none": (0.6, 0.8),
        "at_limit": (0.55, 0.6),
        "mild": (0.6, 0.7),
        "costly": (0.54, 0.55),
        "poor": (0.3, 0.51),
    }
    board = rows(entries | {"constant": (0.22, 0.5), "worse": (0.5, 0.9)})
    assert list(board.index) == ["at_limit", "mild", "none", "costly", "worse", "poor", "constant"]
    assert board["rank"].tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert list(board.index[~board.pareto]) == ["none", "worse"]
    assert list(board.index[board["flags"] != ""]) == ["constant"]


def test_the_limit_is_at_most_half_the_lead_over_the_majority_class():
    assert list(rows({"none": (0.66, 0.8), "a": (0.63, 0.6), "b": (0.625, 0.5)}, majority=0.6).index) == [
        "a",
        "none",
        "b",
    ]


@given(st.floats(0.221, 1), st.floats(0, 1), st.floats(0.221, 1), st.floats(0, 1))
def test_a_constant_predictor_never_outranks_a_useful_one(baseline, baseline_auc, accuracy, auc):
    assert (
        rows({"none": (baseline, baseline_auc), "constant": (0.2, 0.5), "x": (accuracy, auc)})["rank"]["constant"] == 3
    )


def test_leakage_is_the_highest_mean_and_mirrors_a_mean_under_a_half():
    row = rows({"none": (0.6, {"gap": [0.9, 0.4, 0.9, 0.4], "loss": [0.2, 0.3, 0.2, 0.3]})}).loc["none"]
    assert (row.leakage, row.worst_attack, row.label_only_leakage, row.loss_auc) == (0.75, "loss", 0.65, 0.25)
    assert row.leakage_lo < 0.75 < row.leakage_hi


def test_differences_are_paired_and_one_that_spans_the_limit_is_borderline():
    accuracy = np.array([0.4, 0.5, 0.6, 0.7])
    board = rows({"none": (accuracy, 0.8), "steady": (accuracy - 0.01, 0.7), "shaky": (accuracy[::-1], 0.7)})
    assert board.loc["steady", ["test_acc_diff_lo", "test_acc_diff_hi", "leakage_diff"]].tolist() == [
        -0.01,
        -0.01,
        -0.1,
    ]
    assert board["flags"].to_dict() == {"shaky": "borderline", "none": "", "steady": ""}


def test_masking_compares_with_none_and_sets_combined_aside():
    def entry(labels, probabilities):
        return 0.6, {"glo_mia": labels, "loss": probabilities, "combined": 0.9}

    board = rows(
        {"none": entry(0.8, 0.79), "hides": entry(0.8, 0.75), "nearly": entry(0.8, 0.765), "open": entry(0.6, 0.7)}
    )
    assert list(board.index[board["flags"] == "masking"]) == ["hides"]


@pytest.mark.parametrize(
    ("undefended", "common", "rare", "expected"),
    [
        (True, (0.516, False), (0.546, False), ("rare", 0.546, False)),
        (True, (0.53, True), (0.56, False), ("rare", 0.56, True)),
        (True, (0.58, True), (0.56, False), ("common", 0.58, True)),
        (True, (0.52, False), (0.51, False), ("common", 0.52, False)),
        (False, (0.516, False), (0.546, False), ("common", 0.516, False)),
    ],
)
def test_the_class_that_leaks_under_none_never_gives_way_to_a_lower_figure(undefended, common, rare, expected):
    results = board_of({"none": (0.8, 0.51), "idea": (0.8, 0.51)})
    figures = [(0.52, False), (0.64, undefended), common, rare]
    classes = pd.DataFrame(figures, columns=["leakage", "leaks"]).assign(
        dataset="D", model="gcn", members=[300, 30] * 2
    )
    classes = table("classes", classes.assign(defense=["none"] * 2 + ["idea"] * 2, **{"class": ["common", "rare"] * 2}))
    row = leaderboard(results.leaderboard, results.runs, results.attacks, classes).set_index("defense").loc["idea"]
    assert (row.worst_class, row.worst_class_leakage, row.leaks) == expected
