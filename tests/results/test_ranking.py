import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.results import metrics
from tests.results.boards import board_of


def rows(entries, **options):
    return board_of(entries, **options).leaderboard.set_index("defense")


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


def test_entries_rank_by_their_own_protection_which_is_also_that_of_a_method_of_one():
    entries = {"none": (0.6, 0.9), "mild": (0.6, 0.8), "cheap": (0.4, 0.5), "idle": (0.6, 0.9), "worse": (0.6, 0.95)}
    results = board_of(entries | {"constant": (0.2, 0.5)})
    board = results.leaderboard.set_index("defense")
    assert board["rank"].to_dict() == {"cheap": 1, "mild": 2, "none": 3, "idle": 4, "worse": 5, "constant": 6}
    assert board.protection.tolist() == pytest.approx([1 / 3, 0.25, 0, 0, 0, 0], abs=1e-6)
    assert results.methods.set_index("method").protection.to_dict() == board.protection.to_dict()
    assert list(board.index[~board.pareto]) == ["none", "idle", "worse", "constant"]
    assert list(board.index[board["flags"] != ""]) == ["constant"]


@settings(max_examples=15)
@given(st.floats(0.221, 1), st.floats(0, 1), st.floats(0.221, 1), st.floats(0, 1))
def test_a_constant_predictor_never_outranks_a_useful_one(baseline, baseline_auc, accuracy, auc):
    assert (
        rows({"none": (baseline, baseline_auc), "constant": (0.2, 0.5), "x": (accuracy, auc)})["rank"]["constant"] == 3
    )


def test_leakage_is_the_highest_mean_and_mirrors_a_mean_under_a_half():
    row = rows({"none": (0.6, {"gap": [0.9, 0.4, 0.9, 0.4], "loss": [0.2, 0.3, 0.2, 0.3]})}).loc["none"]
    assert (row.leakage, row.worst_attack, row.label_only_leakage, row.loss_auc) == (0.75, "loss", 0.65, 0.25)
    assert row.leakage_lo < 0.75 < row.leakage_hi


def test_differences_are_paired_by_target():
    accuracy = np.array([0.4, 0.5, 0.6, 0.7])
    board = rows({"none": (accuracy, 0.8), "steady": (accuracy - 0.01, 0.7), "shaky": (accuracy[::-1], 0.7)})
    assert board.loc["steady", ["test_acc_diff_lo", "test_acc_diff_hi", "leakage_diff"]].tolist() == [
        -0.01,
        -0.01,
        -0.1,
    ]
    assert board.test_acc_diff_lo["shaky"] < -0.2


def test_masking_compares_with_none_and_sets_combined_aside():
    def entry(labels, probabilities):
        return 0.6, {"glo_mia": labels, "loss": probabilities, "combined": 0.9}

    board = rows(
        {"none": entry(0.8, 0.79), "hides": entry(0.8, 0.75), "nearly": entry(0.8, 0.765), "open": entry(0.6, 0.7)}
    )
    assert list(board.index[board["flags"] == "masking"]) == ["hides"]


def test_an_entry_that_shows_no_leak_is_not_said_to_hide_one():
    at_chance = [0.47, 0.55, 0.49, 0.53]
    board = rows(
        {
            "none": (0.6, {"glo_mia": 0.68, "loss": 0.79}),
            "private": (0.5, {"glo_mia": at_chance, "loss": 0.5}),
            "hides": (0.6, {"glo_mia": 0.68, "loss": 0.5}),
        }
    )
    assert board["flags"].to_dict() == {"none": "", "private": "", "hides": "masking"}


def test_the_weights_have_a_track_of_their_own():
    def entry(answers, weights):
        return 0.6, {"loss": answers, "stacked_weights": weights}

    results = board_of(
        {"none": entry(0.8, 0.9), "hides": entry(0.5, 0.9), "real": entry(0.8, 0.7), "mute": (0.6, 0.65)}
    )
    board, methods = results.leaderboard.set_index("defense"), results.methods.set_index("method")
    assert board.loc["hides", ["leakage", "weights_leakage", "worst_attack"]].tolist() == [0.5, 0.9, "loss"]
    assert methods.protection.to_dict() == {"hides": 1, "mute": 0.5, "none": 0, "real": 0}
    assert board.weights_leakage["real"] == 0.8  # its weights give its answers
    assert methods.weights_protection.dropna().to_dict() == {"hides": 0, "none": 0, "real": 0.25}


def test_an_entry_whose_utility_interval_reaches_a_constant_answers_is_collapsed():
    """Both have a mean of 0.28, against 0.2 for a constant. The first's interval is 0.28 ± 0.18, the other's ± 0.03."""
    entries = {"none": (0.8, 0.9), "erratic": ([0.2, 0.22, 0.34, 0.36], 0.55), "steady": ([0.27, 0.29] * 2, 0.55)}
    flags = board_of(entries).leaderboard.set_index("defense")["flags"]
    assert flags.to_dict() == {"none": "", "erratic": "collapsed", "steady": ""}
