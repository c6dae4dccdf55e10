"""The best of many attacks, without the luck of being picked."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bench.report.findings import findings, overall_findings
from bench.report.sections import sections
from bench.results.board import Results
from bench.results.leakage import leakage_of
from bench.results.measured import FOLD, Answers, Attacked, GraphFacts, Measured, Pool, Scores
from bench.results.record_builder import record_of
from tests.reference import plain_leakage

Y = np.repeat([0, 1, 2], [200, 160, 40])


def runs_of(aucs, chance_sd=0.02):
    frames = [pd.DataFrame({"attack": name, "auc": own}) for name, own in aucs.items()]
    runs = pd.concat(frames).rename_axis("target").reset_index()
    return runs.assign(
        fold=runs.target // 2, quarter=runs.target % 2, chance_sd=chance_sd, auc_error=0.01, auc_freedom=19
    )


def test_each_fold_is_scored_by_the_attack_that_the_others_choose():
    found = leakage_of(runs_of({"a": [0.9, 0.9, 0.6, 0.6], "b": [0.3, 0.3, 0.2, 0.2]}), tries=2)
    assert found.value == pytest.approx((0.7 + 0.6) / 2)  # b mirrored on the first fold, a on the second


@pytest.mark.filterwarnings("error")
def test_candidates_that_are_each_in_one_fold_alone_show_no_leak_and_no_safety():
    runs = runs_of({"a": [0.9, 0.9, np.nan, np.nan], "b": [np.nan, np.nan, 0.8, 0.8]}, chance_sd=0.3)
    found = leakage_of(runs.assign(quarter=FOLD), tries=2)
    assert found.value == 0.5 and not found.leaks and found.high > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_the_figure_is_that_of_a_plain_loop(seed):
    aucs = dict(enumerate(np.random.default_rng(seed).normal([[0.7], [0.3], [0.68]], 0.05, (3, 6))))
    assert leakage_of(runs_of(aucs), tries=3).value == pytest.approx(plain_leakage.held_out(aucs, size=2))


def entry(rng, shifts=(0, 0, 0), attacks=8, flags="", weights=()):
    """Three rounds. In the first attack, the members of each class score higher by its shift."""
    dealt = [np.concatenate([rng.permutation(count) % 4 for count in np.bincount(Y)]) for _ in range(3)]
    log_probs, every = np.log(np.full((len(Y), 3), 1 / 3)), np.arange(len(Y))
    targets = [Answers(r, q, dealt[r] == q, every, Y, log_probs) for r in range(3) for q in range(4)]

    def scores(target, number):
        score = rng.normal(size=(1, len(Y))) + target.member * np.array(shifts)[Y] * (number == 0)
        return Scores(every, np.ones(len(Y)), score, 0 * score, 1)

    attacked = [
        Attacked(f"a{n}", access, "reference", "{}", False, [scores(target, n) for target in targets])
        for n, access in enumerate("weights" if n in weights else "probabilities" for n in range(attacks))
    ]
    names = {
        "dataset": "D",
        "model": "m",
        "defense": "none",
        "flags": flags,
        "utility_metric": "accuracy",
        "protocol": "h",
    }
    pool = Pool("clean", GraphFacts(every, Y, every), targets, attacked, targets if weights else [])
    return record_of(Measured(names, ["a", "b", "rare"], [pool], {}, {"protocol": {"attacks": []}}))


def test_random_scores_read_near_a_half_and_show_no_leak():
    board = pd.DataFrame([entry(np.random.default_rng(seed)).entry for seed in range(6)])
    assert board.leakage.mean() < 0.51 and board.worst_class_leakage.mean() < 0.53 and not board.leaks.any()
    assert (board[["leakage_lo", "worst_class_leakage_lo", "rare_class_leakage_lo"]] <= 0.5).all().all()


@pytest.mark.parametrize(
    ("flags", "on_weights", "served", "released"), [("", 1, 0.76, 0.76), ("wrapped", 1, 0.76, 0.5), ("", 0, 0.5, 0.76)]
)
def test_weights_leak_at_least_what_their_own_answers_do(flags, on_weights, served, released):
    """0.76 is the normal cdf of 1 / √2."""
    row = entry(np.random.default_rng(0), (1, 1, 1), attacks=2, flags=flags, weights=[on_weights]).entry
    assert (row["leakage"], row["weights_leakage"]) == pytest.approx((served, released), abs=0.02)
    assert row["weights_leakage_lo"] <= row["weights_leakage"] <= row["weights_leakage_hi"]
    assert (row["weights_tpr_at_1pct_fpr"] > 0.05) == (released > 0.5)


def test_a_leak_in_the_rare_class_alone_is_found_at_its_size_and_the_words_agree():
    results = Results([entry(np.random.default_rng(0), shifts=(0, 0, 0.75))])
    row, said = results.leaderboard.iloc[0], " ".join(findings(next(sections(results))))
    assert row.rare_class == row.worst_class == "rare" and row.leaks and row.leakage_lo <= 0.5
    assert 0.5 < row.rare_class_leakage_lo < 0.702 < row.rare_class_leakage_hi  # the normal cdf of 0.75 / √2
    assert "“rare”, which is the rarest" in said and "the model leaks" in said and "no evidence" not in said


@pytest.mark.parametrize(("members", "word"), [(50, "rarest"), (51, "worst")])
def test_a_class_is_called_rare_only_if_it_is(members, word):
    record = entry(np.random.default_rng(0), shifts=(0, 0, 1.5))
    results = Results(replace(record, entry=record.entry | {"dataset": name, "protocol_version": 2}) for name in "DE")
    results.classes["members"] = np.where(results.classes["class"] == "rare", members, 100)
    results.leaderboard[["rare_class_leakage_lo", "worst_class_leakage_lo"]] = 0.5  # however unsure, it is shown
    aside = ", which is the rarest," if word == "rarest" else ""
    assert f"On D with m, the class “rare”{aside} leaks" in overall_findings(results)[0]
    said = findings(next(sections(results)))[0]
    assert ("which is the rarest" in said) == (word == "rarest")
    assert ("It is highest for the class “rare”" in said) == (word == "worst")
