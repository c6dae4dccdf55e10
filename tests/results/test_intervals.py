"""The one estimator behind every interval, against values worked out in other ways and against simulated truths."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import r2_score, roc_auc_score

from bench.data.tasks import Tasks
from bench.results.blocks import BLOCKS, Blocks, Trials, auc_table_of_one_model
from bench.results.board import Results
from bench.results.intervals import StandardError, error_of_sum, mean_with_interval, standard_error
from bench.results.measured import Answers, GraphFacts
from bench.results.methods import Comparison
from bench.results.record_builder import record_of
from tests.reference import plain_leakage
from tests.results import coverage, simulation


def test_the_error_adds_what_graphs_and_models_each_contribute():
    """The blocks' means are 2, 4 and 6, and the targets' 2 and 6. The residuals have a mean square of 2."""
    error = standard_error(np.array([[1.0, 1, 4], [3, 7, 8]]))
    variance = 4 / 3 + 8 / 2 - 2 / 6
    assert error == pytest.approx((math.sqrt(variance), (variance / 4) ** 2))


def test_a_difficulty_that_all_targets_share_is_not_averaged_away():
    one_target = np.random.default_rng(0).normal(size=(1, BLOCKS))
    twelve_alike = np.repeat(one_target, 12, axis=0)
    assert standard_error(twelve_alike) == pytest.approx((stats.sem(one_target[0]), BLOCKS - 1))


def test_a_record_without_blocks_gets_a_t_interval_widened_by_the_root_of_two():
    half = 3.182446 * math.sqrt(5 / 3) / 2 * math.sqrt(2)
    assert mean_with_interval(np.array([[1.0], [2], [np.nan], [3], [4]])) == pytest.approx(
        (2.5, 2.5 - half, 2.5 + half)
    )


def test_independent_errors_add_in_squares_and_so_gain_degrees_of_freedom():
    assert error_of_sum([StandardError(3, 5), StandardError(3, 5)]) == pytest.approx((math.sqrt(18), 10))


def test_the_interval_of_a_rate_is_wilsons():
    error = StandardError(math.sqrt(0.9 * 0.1 / 50), freedom=1e9)
    expected = stats.binomtest(45, 50).proportion_ci(method="wilson")
    assert error.around_rate(0.9, most_trials=1000)[1:] == pytest.approx(expected)


def test_scores_that_all_tie_do_not_prove_that_nothing_leaks():
    expected = stats.binomtest(10, 20).proportion_ci(method="wilson")
    assert StandardError(0, freedom=1e9).around_rate(0.5, most_trials=20)[1:] == pytest.approx(expected)


def test_the_error_of_one_model_is_delongs_however_its_graphs_are_cut_into_folds():
    member = np.arange(200) < 150
    score = (np.random.default_rng(0).normal(size=200) * np.where(member, 0.5, 2) + member).round(1)
    folds = []
    for fold in range(5):
        positions = np.arange(fold, 200, 5)
        folds.append(Trials(positions, score[None, positions], member[positions], np.ones(40)))
    expected = plain_leakage.delong_error(score[member], score[~member]) * math.sqrt(200 / 199)
    assert standard_error(auc_table_of_one_model(folds)).size == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["classes", "yes_no", "numbers"])
def test_a_cell_of_the_utility_says_what_leaving_out_its_block_would_change(kind):
    rng = np.random.default_rng(0)
    count = 50 * BLOCKS
    everything = np.arange(count)
    labels = rng.normal(size=(count, 2))
    outputs = labels + rng.normal(size=(count, 2))
    y = (labels[:, 0] > labels[:, 1]).astype(int)
    if kind == "yes_no":
        labels = (labels > 0).astype(float)

    def utility(kept):
        if kind == "classes":
            return roc_auc_score(y[kept], outputs[kept, 0] - outputs[kept, 1], labels=[0, 1])
        return (r2_score if kind == "numbers" else roc_auc_score)(labels[kept], outputs[kept])

    blocks = Blocks(y)
    graphs = GraphFacts(everything, y, everything, tasks=None if kind == "classes" else Tasks(kind, ("a", "b"), labels))
    given = outputs[:, ::-1] if kind == "classes" else outputs
    target = Answers(0, 0, np.zeros(count, bool), everything, given.argmax(1), given)
    [row] = blocks.utility_table([target], graphs, "r2" if kind == "numbers" else "roc_auc")
    jackknife = [BLOCKS * utility(everything) - (BLOCKS - 1) * utility(blocks.of_graph != b) for b in range(BLOCKS)]
    assert row.mean() == pytest.approx(utility(everything))
    assert row == pytest.approx(jackknife, abs=0.15 * np.std(jackknife))


@pytest.mark.parametrize(
    "scenario",
    [coverage.Scenario(rounds=3, members=20, strength=1.5), coverage.Scenario(0, 300, strength=0.7, non_members=80)],
    ids=["board", "assessment"],
)
def test_the_interval_of_a_leakage_holds_the_simulated_truth_about_95_times_in_100(scenario):
    rng = np.random.default_rng(0)
    all_runs = []
    for _ in range(200):
        population = scenario.population(rng)
        scores = simulation.attack_scores(rng, population, simulation.confidences(rng, population, scenario.strength))
        two_attacks = dict(list(scores.items())[-2:])
        all_runs.append(coverage.runs_of(population, two_attacks, population.y >= 0))
    truth = max(sum(runs.groupby("attack").auc.mean() for runs in all_runs) / len(all_runs))
    above, below = coverage.shares_of_misses([coverage.leakage_of(runs, tries=2) for runs in all_runs], truth)
    assert 0.92 <= 1 - above - below <= 0.985
    assert below <= 0.05


def test_protection_is_held_by_its_interval_and_a_useless_method_shows_none():
    workloads = list(coverage.simulated_workloads(coverage.Scenario(rounds=1, members=60, strength=1.5), runs=30))
    for name, (_, above, below) in coverage.comparison_coverage(workloads).items():
        assert above + below <= 0.14, name
    pooled = Comparison(workloads)
    assert pooled.interval("useless").value > 0.03, "luck does give it some"
    assert not pooled.interval("useless").positive
    assert pooled.difference("strong", "weak").positive


def test_a_board_has_the_intervals_that_the_simulation_checks():
    rng = np.random.default_rng(0)
    population = simulation.board_population(rng, members=40, rounds=3)
    none = simulation.measured_entry(rng, population, strength=2)
    defended = simulation.measured_entry(rng, population, "idea", strength=0.5, threshold=-0.8)
    results = Results([record_of(none), record_of(defended)])
    board = results.leaderboard.set_index("defense")

    scores = {attack.label: np.vstack([each.score for each in attack.targets]) for attack in none.pools[0].attacks}
    leakage = coverage.leakage_of(coverage.runs_of(population, scores, population.y >= 0), tries=len(scores))
    for name, expected in {"leakage": leakage[:3], "tpr_at_1pct_fpr": coverage.tpr_of(population, scores)}.items():
        assert board.loc["none", [name, f"{name}_lo", f"{name}_hi"]].tolist() == pytest.approx(expected, abs=1e-4)

    idea = results.methods.set_index("method").loc["idea"]
    for name in ("protection", "tail_protection", "worst_class_protection", "leakage_at_90"):
        assert 0 < idea[f"{name}_lo"] < idea[name] < idea[f"{name}_hi"], name
    assert (results.methods.query("method == 'none'").filter(regex="^(tail_)?protection") == 0).all(axis=None)
    assert board.leakage_diff_hi["idea"] < 0 == board.leakage_diff_hi["none"]
