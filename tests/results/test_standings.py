"""What the tables say beside a figure: divisions, harm, guarantees, tuning, and what a method was not run on."""

import re
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from bench.results.board import Results
from bench.results.guarantees import leakage_bound
from bench.results.merging import merge, updated
from bench.results.record import Record
from bench.results.tables import csv_bytes
from tests.results.boards import board_of, records_of
from tests.support import ROOT, run

NONE = {"none": (0.6, 0.9)}


def with_cells(records, cells):
    """Return the records, with further cells in the leaderboard's rows of some defenses."""
    return [replace(record, entry=record.entry | cells.get(record.entry["defense"], {})) for record in records]


def methods_of(entries, cells):
    return Results(with_cells(records_of(NONE | entries), cells)).methods.set_index("method")


PUBLIC = {name: {"flags": "public_data"} for name in ("pseudo_label", "student", "poor_student")}
DIVISIONS = {"student": (0.6, 0.55), "poor_student": (0.6, 0.7), "plain": (0.6, 0.75), "train_less": (0.6, 0.85)}


def test_each_division_has_its_own_first_and_its_own_baselines():
    methods = methods_of(DIVISIONS | {"pseudo_label": (0.6, 0.65)}, PUBLIC).drop("none")
    assert methods.index.tolist() == ["student", "pseudo_label", "poor_student", "plain", "train_less"]
    assert methods["rank"].tolist() == [1, 2, 3, 4, 5]
    assert methods.division_rank.tolist() == [1, 2, 3, 1, 2]
    assert methods.index[methods.tied_with_best].tolist() == ["student"]
    assert methods.index[methods.tied_in_division].tolist() == ["student", "plain"]
    assert methods.index[methods.beats_baselines].tolist() == ["student", "plain"]


def test_without_pseudo_label_no_method_with_public_data_is_said_to_beat_the_baselines():
    verdicts = methods_of(DIVISIONS, PUBLIC).beats_baselines
    assert verdicts[["student", "poor_student"]].isna().all()
    assert verdicts["plain"]


def test_a_method_that_makes_things_worse_has_a_harm_and_comes_after_none():
    """At half the utility the coin toss leaks 0.7, and the undefended model's leak is 0.4."""
    results = board_of(NONE | {"leaky": (0.6, 0.94), "costly": (0.4, 0.8), "idle": (0.6, 0.9), "fine": (0.6, 0.8)})
    expected = {"fine": 0, "none": 0, "idle": 0, "leaky": 0.04 / 0.4, "costly": 0.1 / 0.4}
    for table in (results.methods, results.leaderboard):
        assert table.method.tolist() == list(expected)
        assert table.harm.tolist() == pytest.approx(list(expected.values()), abs=1e-6)
    assert results.methods.method[results.methods.harm_lo > 0].tolist() == ["leaky", "costly"]


def test_where_none_shows_no_leak_no_defense_is_ranked_above_it():
    board = board_of({"none": (0.6, 0.5), "idea": (0.7, 0.5)}).leaderboard
    assert board.set_index("defense")["rank"].to_dict() == {"none": 1, "idea": 2}


def test_a_method_that_is_shown_to_do_harm_is_not_tied_with_one_that_protects_a_little():
    results = board_of(NONE | {"slight": (0.6, 0.89), "leaky": (0.6, np.array([0.96, 0.99, 0.95, 1.0]))})
    methods = results.methods.set_index("method")
    assert methods.protection_lo["slight"] > 0 and methods.harm_lo["leaky"] > 0
    assert methods.index[methods.tied_with_best].tolist() == ["slight"]
    assert methods.index[methods.tied_in_division].tolist() == ["slight"]


def test_a_model_at_chance_is_marked_and_never_tied_for_first():
    results = board_of(NONE | {"at_chance": (0.21, 0.5), "idle": (0.6, 0.9)})
    methods = results.methods.set_index("method")
    assert methods.collapsed.to_dict() == {"none": False, "idle": False, "at_chance": True}
    assert methods.index[-1] == results.leaderboard.method.iloc[-1] == "at_chance"
    assert methods.tied_with_best["idle"]
    assert not methods.tied_with_best["at_chance"] and not methods.tied_in_division["at_chance"]


def test_weights_that_give_away_one_task_wholly_protect_nothing():
    entries = {"none": 0.9, "one_task": 0.55, "even": 0.7}
    records = records_of({name: (0.6, {"loss": 0.52, "stacked_weights": auc}) for name, auc in entries.items()})
    worst = {"none": 0.9, "one_task": 1.0, "even": 0.7}
    results = Results(with_cells(records, {name: {"weights_worst_class_leakage": auc} for name, auc in worst.items()}))
    assert results.leaderboard.set_index("defense").weights_highest_leakage.to_dict() == worst
    methods = results.methods.set_index("method")
    assert methods.weights_protection.to_dict() == pytest.approx({"none": 0, "one_task": 0, "even": 0.5})


@pytest.fixture(scope="module")
def overall():
    about = {"titles": {"ours": "Our method"}, "summaries": {"ours": "It is ours."}}
    easy = list(records_of(NONE | {"ours": (0.6, 0.5), "picky": (0.6, 0.5)}, dataset="Easy", about=about))
    hard = list(records_of(NONE | {"ours": (0.6, 0.8)}, dataset="Hard", about=about))
    easy[1] = replace(easy[1], about={**easy[1].about, "designed_on": ["easy"]})
    return Results([*easy, *hard]).overall.set_index("method")


def test_an_incomplete_method_keeps_its_true_figure_and_ranks_after_the_complete_ones(overall):
    assert overall.protection.to_dict() == pytest.approx({"ours": 0.5 / 0.8, "picky": 1, "none": 0})
    assert overall.loc[["ours", "picky"], ["rank", "incomplete"]].to_numpy().tolist() == [[1, False], [2, True]]


def test_a_method_is_also_judged_without_the_datasets_that_it_was_designed_on(overall):
    columns = ["designed_on", "unseen_workloads", "unseen_protection"]
    assert overall.loc["ours", columns].tolist() == ["easy", 1, 0.25]
    assert np.isnan(overall.unseen_protection["picky"])


def test_the_overall_table_describes_each_method_and_gives_its_leakage_at_90_percent(overall):
    assert overall.loc["ours", ["title", "summary"]].tolist() == ["Our method", "It is ours."]
    assert overall.title["picky"] == "Picky"
    assert overall.leakage_at_90["ours"] == pytest.approx((0.5 + (0.5 + 0.9 * 0.3)) / 2)


def test_only_a_setting_that_says_so_is_untuned_and_one_such_setting_marks_its_method():
    entries = dict.fromkeys(("a(p=1)", "a(p=2)", "b(p=1)", "older(p=1)"), (0.6, 0.8))
    methods = methods_of(entries, {"a(p=1)": {"tuned": True}, "a(p=2)": {"tuned": False}, "b(p=1)": {"tuned": True}})
    assert methods.tuned.dropna().to_dict() == {"a": False, "b": True}


def test_running_a_tuned_setting_again_by_hand_leaves_it_tuned():
    [record] = records_of({"a(p=1)": (0.6, 0.8)})
    [tuned] = with_cells([record], {"a(p=1)": {"tuned": True}})
    [by_hand] = with_cells([record], {"a(p=1)": {"tuned": False}})
    assert updated([tuned], by_hand)[0].entry["tuned"]


def test_the_guarantees_are_the_entries_with_an_epsilon_of_at_most_8():
    epsilons = {"dp(e=8)": 7.99, "dp(e=1)": 1.0, "dp(e=2)": 2.0, "dp(e=38)": 38.0}
    cells = {spec: {"epsilon": epsilon, "delta": 1e-5} for spec, epsilon in epsilons.items()}
    results = Results(with_cells(records_of(NONE | dict.fromkeys(epsilons, (0.4, 0.52))), cells))
    assert results.guarantees.set_index("defense").budget.to_dict() == {"dp(e=1)": 1, "dp(e=2)": 3, "dp(e=8)": 8}
    assert results.guarantees.utility_kept.tolist() == pytest.approx([0.5] * 3)
    guaranteed = results.leaderboard.set_index("defense").guarantee
    assert guaranteed.dropna().to_dict() == {spec: epsilon <= 8 for spec, epsilon in epsilons.items()}
    assert results.methods.set_index("method").loc["dp", ["guarantee", "epsilon"]].tolist() == [False, 38]


@pytest.mark.parametrize(("epsilon", "delta"), [(0, 0), (1, 1e-5), (3, 0.2)])
def test_the_leakage_bound_is_the_area_under_the_best_curve_that_the_guarantee_allows(epsilon, delta):
    fpr = np.linspace(0, 1, 100_001)
    tpr = np.minimum.reduce([delta + np.exp(epsilon) * fpr, 1 - np.exp(-epsilon) * (1 - delta - fpr), fpr * 0 + 1])
    assert leakage_bound(epsilon, delta) == pytest.approx(np.trapezoid(tpr, fpr), abs=1e-6)


def test_entries_with_and_without_canaries_are_ranked_together_and_keep_them(toy, undrawn):
    settings = {"rounds": 3, "epochs": 1, "attacks": ["lira"], "cache": "cache"}
    plain = run(toy, defenses=["label_only"], out="board", **settings)
    with_canaries = run(toy, defenses=[], canaries=0.2, out="board", update=True, **settings)
    again = run(toy, defenses=["label_only"], out="board", update=True, **settings)
    merged, _ = merge({"plain": plain, "with canaries": with_canaries})
    for results in (with_canaries, again, merged):
        board = results.leaderboard.set_index("defense")
        assert board.canaries.to_dict() == {"none": 16, "label_only": 0}
        assert board.canary_auc.notna().to_dict() == {"none": True, "label_only": False}
        assert board["rank"].notna().all()
        assert board.leakage.to_dict() == plain.leaderboard.set_index("defense").leakage.to_dict()


def test_the_canaries_have_the_interval_of_their_best_attack_up_to_the_highest_end_of_any():
    [record] = records_of({"none": (0.6, 0.8)})
    columns = ["auc", "auc_lo", "auc_hi", "tpr_at_1pct_fpr", "tpr_at_1pct_fpr_lo", "tpr_at_1pct_fpr_hi"]
    figures = {"reliably_wrong": (0.1, 0.05, 0.15, 0.2, 0.1, 0.3), "uncertain": (0.8, 0.6, 0.97, 0.4, 0.25, 0.5)}
    attacks = list(record.rows["attacks"])
    for name, values in figures.items():
        attacks.append(attacks[0] | {"pool": "canary", "attack": name} | dict(zip(columns, values, strict=True)))
    with_canaries = Record.of(record.entry, {"runs": record.runs, "attacks": attacks}, record.about, b"")
    [row] = Results([with_canaries]).leaderboard[[f"canary_{column}" for column in columns]].to_numpy().tolist()
    assert row == pytest.approx([0.9, 0.85, 0.97, 0.4, 0.25, 0.5])


def test_the_five_lines_of_the_manual_draw_a_curve_for_each_method():
    entries = {"dropout(p=0.1)": (0.6, 0.8), "dropout(p=0.5)": (0.5, 0.7), "dp_sgd": (0.3, 0.55)}
    path = Path("leaderboards/core/leaderboard.csv")
    path.parent.mkdir(parents=True)
    path.write_bytes(csv_bytes(board_of(NONE | entries, dataset="ENZYMES").leaderboard))
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "comparing.md").read_text(), re.DOTALL)
    names = {}
    exec(code, names)
    curves = {line.get_label(): line.get_xydata().tolist() for line in names["axes"].lines}
    plt.close(names["axes"].figure)
    assert curves == {"dp_sgd": [[0.3, 0.55]], "dropout": [[0.5, 0.7], [0.6, 0.8]]}
