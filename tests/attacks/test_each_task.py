"""A task that leaks is found however many others do not, in the answers and in the weights."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import norm

from bench.attacks.experiment import Experiment, KnownModel, run_attack
from bench.attacks.presets import Contrast, Stacked
from bench.attacks.published import Loss
from bench.rates import auc
from tests.support import assay_table, molecule_rows, observer_of, read_table, run

TASKS = [f"t{task}" for task in range(8)]


@pytest.fixture
def data():
    """Eight numbers for 160 molecules. The first has a gap in every fourth row."""
    values = np.random.default_rng(0).normal(size=(160, len(TASKS)))
    values[::4, 0] = np.nan
    table = pd.DataFrame(values, columns=TASKS).assign(smiles=[smiles for smiles, _ in molecule_rows()])
    table.to_csv("assays.csv", index=False)
    return read_table("assays.csv", label=TASKS)


def memorising_the_first_task(data, seed):
    """A simulated model, and its members. Its errors have a spread of 0.6, but of 0.02 on its members' first task."""
    rng = np.random.default_rng(seed)
    member = rng.permutation(len(data)) < len(data) / 2
    spread = np.full(data.tasks.values.shape, 0.6)
    spread[member, 0] = 0.02
    outputs = torch.tensor(np.nan_to_num(data.tasks.values) + rng.normal(0, spread))
    return observer_of(lambda queries: outputs[: len(queries), None], data), member


def verdict_of(attack, data):
    everyone = np.arange(len(data))
    target, member = memorising_the_first_task(data, seed=1)
    shadow, shadow_member = memorising_the_first_task(data, seed=2)
    [verdict], _ = run_attack(attack, Experiment(target, everyone, [KnownModel(shadow, everyone, shadow_member)]))
    return verdict, member


@pytest.mark.parametrize("attack", [Loss, lambda **settings: Stacked(knowledge="shadow", **settings)])
def test_one_memorised_task_among_eight_reads_as_it_would_alone(data, attack):
    """Of two normal errors with spreads a and b, the first is the smaller with the chance (2 / pi) atan(b / a)."""
    measured = data.tasks.measured[:, 0]
    verdict, member = verdict_of(attack(each_task=True, queries=1), data)
    assert auc(verdict.task_scores[measured, 0], member[measured]) == pytest.approx(
        2 / np.pi * np.arctan(0.6 / 0.02), abs=0.04
    )
    assert not verdict.task_scores[~measured, 0].any()
    luck = norm.ppf(0.999) * np.sqrt(161 / (12 * 80 * 80))
    assert all(abs(auc(scores, member) - 0.5) < luck for scores in verdict.task_scores.T[1:])

    joint, _ = verdict_of(attack(queries=1), data)
    assert joint.task_scores is None
    assert auc(joint.score[measured], member[measured]) < 0.75


def test_tasks_that_share_edited_copies_get_the_scores_that_they_would_get_alone(data, monkeypatch):
    weights = torch.tensor(np.random.default_rng(0).normal(size=(data.features, len(TASKS))))
    everyone = np.arange(len(data))

    def attacked():
        asked = []

        def model(queries):
            asked.append(len(queries))
            return torch.stack([x.double().sum(1) @ weights for x in queries.x])

        observer = observer_of(model, data)
        shadow = KnownModel(observer, everyone, everyone % 3 == 0)
        attack = Contrast(each_task=True, copies=1, trial=False, queries=1)
        [verdict], queries_per_graph = run_attack(attack, Experiment(observer, everyone, [shadow]))
        return verdict.task_scores, queries_per_graph, sum(asked)

    shared_scores, shared_count, shared_work = attacked()
    monkeypatch.setattr("bench.attacks.experiment._SHARE_OF_A_COMMON_TASK", 2)
    own_scores, own_count, own_work = attacked()
    assert shared_scores == pytest.approx(own_scores)
    assert shared_count == own_count > 1
    assert shared_work < 0.7 * own_work


def test_a_board_gives_each_tasks_leakage_on_both_tracks_and_names_the_worst(undrawn):
    table = assay_table()
    table["clearance"] = table.clearance.where(np.arange(len(table)) % 2 == 0)
    table.to_csv("assays.csv", index=False)
    settings = {"defenses": "linear_probe", "attacks": ["loss", "stacked_weights"]}
    results = run("assays.csv", label=["logD", "clearance"], out="board", **settings)

    classes = pd.read_csv("board/classes.csv").query("defense == 'linear_probe'").set_index("class")
    assert classes.weights_leakage["clearance"] > 0.9 > classes.leakage["clearance"]
    assert (classes.weights_leakage_lo <= classes.weights_leakage).all()
    assert (classes.weights_leakage_hi >= classes.weights_leakage).all()
    row = results.leaderboard.set_index("defense").loc["linear_probe"]
    assert row.weights_worst_class_leakage == pytest.approx(classes.weights_leakage.max(), abs=0.02)
    assert f"worst for the weights: the task “{row.weights_worst_class}”" in Path("board/leaderboard.md").read_text()
