"""The share of members found at 1% false positives, the gate, and the verdict's words."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

import bench
from bench.assessing.tpr import Trials, best_tpr
from bench.assessing.verdict import verdict_of
from tests.support import ROOT, cli


def normal_trials(random, members, non_members, lead):
    member = np.arange(members + non_members) < members
    return Trials(random.normal(lead * member), member, np.ones(len(member)))


@pytest.mark.parametrize(("members", "non_members"), [(300, 40), (100, 1500)])
def test_the_interval_holds_the_true_rate_with_few_non_members_and_with_many(members, non_members):
    random = np.random.default_rng(0)
    true_rate = norm.sf(norm.isf(0.01) - 1.5)
    rates = np.array([best_tpr([normal_trials(random, members, non_members, 1.5)]) for _ in range(150)])
    assert np.mean(rates[:, 2] < true_rate) <= 0.04
    assert np.mean(rates[:, 1] > true_rate) <= 0.04


def test_the_rate_counts_the_members_above_all_but_one_in_a_hundred_non_members():
    score = np.r_[np.arange(1000), np.full(30, 989.5), np.full(70, 988.5)]
    assert best_tpr([Trials(score, np.arange(1100) >= 1000, np.ones(1100))]).value == pytest.approx(0.3)


@pytest.fixture(scope="module")
def few_exposed(tmp_path_factory):
    """A model that gives away 16% of its members and nothing about the others, with its table."""
    folder = tmp_path_factory.mktemp("gate")
    member = np.arange(2000) % 2
    label = np.arange(2000) // 2 % 2
    margin = np.random.default_rng(0).normal(1.5 + 8 * member * (np.arange(2000) < 320))
    pd.DataFrame({"member": member, "label": label, "p": expit(margin * (2 * label - 1))}).to_csv(folder / "p.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bench.assessing.attack_choice.default_attacks", lambda _: ("loss",))
        patch.setattr("bench.assessing.attack_choice._WITH_STAND_INS", ())
        assert cli("assess", folder / "p.csv", "--out", folder / "out", "--max-tpr", 0.05) == 1
    return bench.read_assessment(folder / "out")


def test_a_low_auc_with_many_members_found_passes_only_the_gate_on_the_auc(few_exposed):
    assert few_exposed.tpr_at_1pct_fpr == pytest.approx(0.16 + 0.84 * 0.01, abs=0.01)
    assert few_exposed.passes(0.68)
    assert f"{few_exposed.tpr_at_1pct_fpr:.1%} of the members" in str(few_exposed.gate(0.68))
    assert f"{few_exposed.tpr_at_1pct_fpr:.1%} of the members" in few_exposed.verdict
    assert "answers only" in str(few_exposed.gate(0.68))
    assert not few_exposed.passes(0.68, max_tpr=0.05)
    assert few_exposed.passes(max_tpr=0.3)


def test_an_interval_that_is_too_wide_in_one_class_fails_and_says_what_would_help(few_exposed):
    classes = few_exposed.classes.assign(tpr_at_1pct_fpr_hi=[0.2, 0.5], non_members=[500, 30])
    gate = replace(few_exposed, classes=classes).gate(max_tpr=0.3)
    assert not gate
    assert "in the class '1'" in str(gate)
    assert "more non-members" in str(gate)


def test_the_gate_names_the_class_whose_own_interval_is_too_wide_and_not_the_worst(few_exposed):
    classes = few_exposed.classes.assign(leakage=[0.6, 0.55], leakage_hi=[0.63, 0.9])
    result = replace(few_exposed, classes=classes, worst_class="0", worst_class_leakage_hi=0.9)
    assert "0.550 in the class '1', and may be up to 0.900" in str(result.gate(0.68))


def test_of_two_figures_with_one_upper_end_the_gate_names_the_higher(few_exposed):
    classes = few_exposed.classes.assign(leakage=[0.5, 0.54], leakage_hi=0.9)
    assert "0.540 in the class '1'" in str(replace(few_exposed, classes=classes).gate(0.68))


def test_the_gate_holds_for_the_weights_in_each_class(few_exposed):
    overall = {f"weights_leakage{end}": 0.6 for end in ("", "_lo", "_hi")}
    classes = few_exposed.classes.assign(**overall)
    assert replace(few_exposed, classes=classes, **overall).passes(0.68)
    classes.loc[1, "weights_leakage_hi"] = 0.9
    assert not replace(few_exposed, classes=classes, **overall).passes(0.68)


def test_like_figures_get_the_same_words_whether_or_not_the_interval_reaches_one_half(few_exposed):
    just_over = replace(few_exposed, leaks=True, leakage=0.52, leakage_lo=0.501, leakage_hi=0.54)
    just_under = replace(just_over, leaks=False, leakage_lo=0.499)
    assert verdict_of(just_over) == verdict_of(just_under)
    assert "answers is very small:" in verdict_of(just_over)


@pytest.mark.parametrize("limits", [{}, {"max_tpr": 5}, {"max_leakage": 65}])
def test_a_gate_without_a_limit_that_could_fail_is_refused(few_exposed, limits):
    with pytest.raises(bench.InputError):
        few_exposed.passes(**limits)


@pytest.mark.parametrize("release", ["e06c264", "adffe07"])
def test_an_earlier_assessment_keeps_its_gate_and_never_passes_on_a_rate_that_it_lacks(release):
    result = bench.read_assessment(ROOT / "tests/release" / release / "assessment")
    assert result.passes(result.worst_class_leakage_hi + 0.001)
    assert not result.passes(result.worst_class_leakage_hi)
    assert not result.passes(max_tpr=1)
