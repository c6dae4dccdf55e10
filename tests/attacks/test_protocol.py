"""Attacks inside the protocol, mostly against simulated models, whose leak is known."""

from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import pytest
import torch

from bench import Attack, Defense, InputError, Verdict
from bench.attacks.built_in import ATTACKS
from bench.attacks.experiment import KnownModel, enough_queries, run_attack
from bench.attacks.observer import Observer
from bench.memo import no_memo
from bench.models.gnn import GNN
from bench.models.predictor import averaged
from bench.protocol.experiments import experiments
from bench.protocol.suite import load_suite
from bench.running.machine import Machine
from bench.running.store import Store
from tests.support import dataset_of, observer_of, random_graphs, registry, run

CHEAP = {
    "glo_mia": "(perturbations=20, search_perturbations=5)",
    **dict.fromkeys(("calibrated_glo", "combined"), "(perturbations=20)"),
    **dict.fromkeys(("contrast", "calibrated_contrast"), "(copies=2)"),
    **dict.fromkeys(("label_contrast", "calibrated_label_contrast"), "(copies=2, further=2)"),
}
EVERY = [attack.name + CHEAP.get(attack.name, "") for attack in ATTACKS]
PLAIN = ["gap", "confidence", "loss", "mentr", "lira", "rmia", "stacked"]


@dataclass(frozen=True)
class Blind(Defense):
    """Trains on other graphs than it is given, so its models saw none of the population."""

    name = "blind"

    def configure(self, recipe):
        return replace(recipe, graphs=random_graphs(40, seed=recipe.seed))


@dataclass(frozen=True)
class Saturated(Defense):
    name = "saturated"

    def serve(self, predict, generator):
        return lambda queries: (1e4 * predict(queries)).log_softmax(-1)


def test_every_attack_is_at_chance_against_models_that_never_saw_the_population():
    every = [*EVERY, *(f"{name}(knowledge='shadow')" for name in ("stacked", "stacked_weights"))]
    settings = {"models": ["gcn(width=12)"], "rounds": 3, "epochs": 60, "lr": 0.03}
    attacks = run(random_graphs(320), defenses=[Blind()], attacks=every, **settings).attacks
    blind, none = (attacks[attacks.defense == name].set_index("attack") for name in ("blind", "none"))
    assert sorted(blind.index) == sorted(every)
    assert (blind.auc - 0.5).abs().max() < 0.04 and (blind.acc - 0.5).abs().max() < 0.04
    assert (none.auc.drop("confidence") > 0.6).all()  # so the same attacks do find a leak


@pytest.fixture(scope="module")
def board(toy, tmp_path_factory):
    defenses = ["label_only", "constant", "output_noise(sigma=10)", Saturated()]
    attacks = [*PLAIN, "contrast(copies=1, queries=4)", "label_contrast(copies=1, further=1, queries=4)"]
    cache = tmp_path_factory.mktemp("cache")
    with mock.patch("bench.attacks.experiment.MOST_REPEATS", 512):
        return run(toy, defenses=defenses, attacks=attacks, rounds=3, epochs=40, cache=cache)


@pytest.mark.xdist_group("board")
class TestOneBoard:
    def test_gap_accuracy_is_a_half_plus_half_the_generalisation_gap(self, board):
        gap = board.runs[board.runs.attack == "gap"]  # also for the defense that answers at random
        assert len(gap) == 5 * 12
        expected = 0.5 + (gap.train_acc - gap.test_acc) / 2  # but for its further non-members
        assert (gap.acc - expected).groupby(gap.defense, observed=True).mean().abs().max() < 0.03

    def test_attacks_hold_up_under_constant_saturated_and_one_hot_outputs(self, board):
        assert not board.leaderboard["flags"].str.contains("failed").any()
        auc = board.attacks.set_index(["defense", "attack"]).auc
        assert (auc["constant"] - 0.5).abs().max() < 0.05
        assert auc["saturated", "loss"] > 0.7 and auc["saturated", "lira"] > 0.7 and auc["label_only", "lira"] > 0.65

    def test_one_hot_outputs_keep_their_label_only_leakage(self, board):
        rows = board.leaderboard.set_index("defense")
        assert rows.label_only_leakage["label_only"] == rows.label_only_leakage["none"] > 0.65
        assert rows.loss_auc["label_only"] == rows.gap_auc["none"] < rows.loss_auc["none"]

    def test_output_noise_does_not_hide_from_repeated_queries(self, board):
        attacks = board.attacks.set_index(["defense", "attack"])
        noisy = attacks.loc["output_noise(sigma=10)"]
        assert noisy.auc["loss"] > 0.65 and noisy.queries_per_graph["loss"] >= 32
        assert attacks.queries_per_graph["none", "loss"] == 1

    def test_a_constant_predictor_never_outranks_a_useful_one(self, board):
        rows = board.leaderboard.set_index("defense")
        assert "collapsed" in rows["flags"]["constant"]
        assert rows["rank"]["constant"] > rows["rank"][["none", "label_only", "saturated"]].max()


def test_a_defense_that_serves_one_hot_outputs_is_flagged_masking():
    attacks = ["gap", "loss", "glo_mia(perturbations=100, scaler=2)"]
    board = run(random_graphs(160, features=20), defenses=["label_only"], attacks=attacks, epochs=150).leaderboard
    assert board.set_index("defense")["flags"].to_dict() == {"none": "", "label_only": "wrapped masking"}


def test_garbage_in_the_targets_own_round_changes_no_score_of_a_reference_attack(toy, tmp_path):
    [cell] = Machine.resolve().plan(load_suite(None, {"datasets": [toy], "rounds": 3, "epochs": 10})).cells
    observers = {model: model.observer(Store(tmp_path).memo) for model in cell.targets("clean")}
    other = [GNN("gcn", cell.workload.population.features, 3).eval()]
    garbage = Observer(
        cell.workload.population, lambda _: averaged(other), no_memo, run_seed=0, model_seed=0, models=lambda: other
    )
    target = cell.targets("clean")[5]

    def score(attack, spoilt):
        swapped = {model: garbage if spoilt(model) else observer for model, observer in observers.items()}
        [verdict], _ = run_attack(attack, dict(experiments(attack, swapped))[target])
        return [*verdict.score, *verdict.threshold]

    attacks = [a for spec in EVERY if (a := registry().attack_choices(spec)[0].make()).knowledge == "reference"]
    assert len(attacks) == 10
    for attack in attacks:
        honest = score(attack, lambda model: False)
        assert score(attack, lambda model: model.round == 1 and model != target) == honest
        assert score(attack, lambda model: model.round == 2) != honest


def test_reference_attacks_need_three_rounds_and_then_run_by_default(toy):
    with pytest.raises(InputError, match="--rounds 3"):
        run(toy, attacks=["lira"], rounds=2)
    for rounds, count in ((2, 0), (3, 6)):
        plan = Machine.resolve().plan(load_suite(None, {"datasets": [toy], "rounds": rounds}))
        chosen = [choice.make() for choice in plan.cells[0].workload.attacks]
        assert sum(a.knowledge == "reference" for a in chosen) == count
        assert {"stacked", "stacked_labels", "stacked_weights"} <= {c.label for c in plan.cells[0].workload.attacks}


def test_a_graph_is_a_trial_unless_the_attack_learnt_from_a_model_that_had_it_in_question(toy):
    scores = run(toy, attacks=["loss", "lira", "shadow_classifier"], rounds=3).scores
    counts = scores.groupby(["attack", "round", "quarter"], observed=True).member.agg(["sum", "size"])
    assert {(name, *row) for (name, *_), row in zip(counts.index, counts.to_numpy().tolist(), strict=True)} == {
        ("loss", 20, 80),
        ("lira", 20, 80),
        ("shadow_classifier", 20, 40),
    }


@pytest.mark.parametrize(("noise", "least", "most"), [(0, 1, 1), (0.5, 32, 32), (12, 512, 2048)])
def test_queries_are_repeated_for_as_long_as_that_helps(noise, least, most):
    """A member's margin is 1 higher than another's, under a spread of 1. Noise of 12 is still 1 after 144 answers."""
    data, member = dataset_of(random_graphs(2000, 2)).relabelled(np.zeros(2000)), np.arange(2000) % 2 == 0
    margin = torch.from_numpy(np.random.default_rng(0).normal(size=2000) + member)

    def predict(queries):
        if len(queries) < 2000:  # the probe of whether company matters
            return predict(range(2000)).flip(0)[::2][: len(queries)]
        return torch.stack([margin + noise * torch.randn(2000), 0 * margin], 1).log_softmax(1)[:, None]

    assert least <= enough_queries([KnownModel(observer_of(predict, data), np.arange(2000), member)]) <= most


def test_canaries_are_judged_alone_and_leave_the_clean_pool_as_it_was(toy):
    plain, planted = (run(toy, attacks=["lira"], rounds=3, epochs=60, canaries=share) for share in (0, 0.25))
    assert planted.runs[planted.runs.pool == "clean"].equals(plain.runs)
    trials = planted.scores[planted.scores.pool == "canary"].groupby("graph").member
    assert trials.size().tolist() == [12] * 20 and trials.sum().tolist() == [3] * 20
    assert planted.leaderboard.canary_auc[0] > planted.leaderboard.leakage[0] == plain.leaderboard.leakage[0]
    assert plain.leaderboard.canary_auc.isna().all()


def test_repeats_average_metrics_and_not_scores(toy):
    results = run(toy, attacks=["glo_mia(perturbations=2, scaler=3, repeats=3)"], epochs=30)
    first = results.scores[results.scores.quarter == 0]
    members, others = (
        first[first.member == m].pivot(index="graph", columns="repeat", values="score").to_numpy()
        for m in (True, False)
    )
    each = (np.sign(members[:, None] - others[None]).mean((0, 1)) + 1) / 2
    assert len(set(each)) > 1 and results.runs.auc[0] == pytest.approx(each.mean(), abs=1e-6)


@pytest.mark.parametrize("score", [lambda n: np.arange(n), lambda n: np.arange(n) % 2])
def test_the_order_of_the_graphs_says_nothing_about_membership(score):
    class ByPosition(Attack):
        name, access = "by_position", "labels"

        def run(self, target, known):
            return Verdict(score(len(target)), 0.5)

    assert run(random_graphs(400), attacks=[ByPosition()], defenses=[], epochs=1, rounds=2).attacks.auc[
        0
    ] == pytest.approx(0.5, abs=0.04)
