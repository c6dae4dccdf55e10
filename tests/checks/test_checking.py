import math
import re
from inspect import signature

import numpy as np
import pytest
from opacus.optimizers import optimizer

from bench import Recipe
from bench.checks.audit import audit, lower_bound, p_value
from bench.checks.checklist import CHECKS, INPUTS, check_served_answers
from bench.checks.short_runs import CheckSetup
from bench.plugins.registry import Registry
from bench.training.epoch_limit import EpochLimit
from bench.training.fitting import train_defended
from tests.support import ROOT, cli, digits, write_plugin

SHAPE = """
class Idea(Defense):
    name = "idea"

    def configure(self, recipe):
        {configure}
        return recipe

    def serve(self, predict, generator):
        def served(queries):
            answer = predict(queries)
            {serve}
            return answer

        return served
"""


@pytest.mark.parametrize(
    ("fault", "check", "line"),
    [
        ({"configure": "recipe.no_such_field"}, "trains", 11),
        ({"configure": "recipe = None"}, "trains", 12),
        ({"configure": "recipe.graphs[3].x.numpy()[0] += 1"}, "leaves its input unchanged", 11),
        ({"serve": "queries.x[0].mul_(2)"}, "leaves its input unchanged", 17),
        ({"configure": "recipe = replace(recipe, lr=np.random.default_rng().random())"}, "is reproducible", 11),
        ({"serve": "answer = answer.exp()"}, "serves valid outputs", 18),
        ({"serve": "answer = answer[:, :1]"}, "serves valid outputs", 18),
    ],
)
def test_check_points_at_the_line_that_is_wrong(capsys, monkeypatch, fault, check, line):
    monkeypatch.setattr("bench.checks.command.MODELS", ("gcn", "gat"))
    plugin = write_plugin("idea", SHAPE.format(**{"configure": "pass", "serve": "pass"} | fault))
    assert cli("check", "idea", "--plugin", plugin) == 1
    output = capsys.readouterr().out
    assert output.count("FAILED") == 1
    assert re.search(rf"FAILED +idea {check}.*\(gcn, gat\)\n.*idea.py, line {line}:", output)


def test_check_catches_a_defense_that_reads_the_true_labels_from_elsewhere(capsys):
    body = """
    from tests.support import digits
    class Peeks(Defense):
        name = "peeks"
        def fit(self, recipe, train):
            known = {g.x.numpy().tobytes(): int(g.y) for g in map(digits().data, range(len(digits())))}
            def predict(queries):
                labels = [[known.get(copy.numpy().tobytes(), 0) for copy in x] for x in queries.x]
                return torch.eye(recipe.classes).double()[torch.tensor(labels)].log()
            return predict
    """
    assert cli("check", "peeks", "--plugin", write_plugin("peeks", body), "--dataset", "DIGITS") == 1
    assert re.search(r"FAILED +peeks learns from its members' labels alone.*\n.*shuffled", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("spec", "flags"),
    [
        ("dropout", set()),
        ("output_noise", set()),
        ("route", {"order_sensitive", "recognises_members"}),
        ("route(by='degrees')", {"recognises_members"}),
        ("flip", {"recognises_members"}),
        ("deaf", {"ignores_copies"}),
    ],
)
def test_check_says_which_flags_a_board_will_raise(spec, flags):
    [stack] = Registry([ROOT / "tests" / "attacks" / "cheats.py"]).stacks(spec)
    data = digits().take(np.random.default_rng(0).permutation(len(digits()))[:200])
    assert set(check_served_answers(*CheckSetup(stack, "gcn", data).served(EpochLimit(80)))) == flags


def test_no_check_asks_for_an_input_that_it_would_never_get():
    assert {name for check in CHECKS for name in signature(check.find).parameters} == set(INPUTS)


def test_the_audits_p_value_and_bound_match_hand_calculations():
    # Three guesses, each right with chance 3/4: P[B = 1] = 9/64, and P[B = 2] = P[B = 3] = 27/64.
    assert p_value(10, 3, 3, math.log(3), 0.001) == pytest.approx(27 / 64 + 2 * 10 * 0.001 * 27 / 64)
    assert p_value(10, 3, 2, math.log(3), 0.001) == pytest.approx(54 / 64 + 2 * 10 * 0.001 * 9 / 64)
    chance = 0.05 ** (1 / 100)
    assert lower_bound(100, 100, 100, 0, 0.05) == pytest.approx(math.log(chance / (1 - chance)))
    assert lower_bound(100, 100, 50, 1e-5, 0.05) == 0


@pytest.mark.parametrize("spec", ["none", "label_only"])
def test_the_audit_refutes_a_claim_for_a_model_that_memorises(capsys, spec):
    assert cli("audit", spec, "--epsilon", 0.5, "--epochs", 30) == 1
    assert "REFUTED" in capsys.readouterr().out


def test_a_coin_of_the_audit_replaces_one_member_and_leaves_their_number_alone(monkeypatch):
    trained = []

    def train_and_keep(stack, recipe, **options):
        trained.append(recipe.graphs)
        return train_defended(stack, recipe, **options)

    monkeypatch.setattr("bench.checks.audit.train_defended", train_and_keep)
    population = digits().take(np.arange(45))
    for seed in range(2):
        outcome = audit((), population, Recipe(graphs=[], classes=10, epochs=1, seed=seed), "cpu", None)
    assert outcome.canaries == 40
    assert [len(members) for members in trained] == [45, 45]


def test_the_audit_refutes_dp_sgd_only_once_its_noise_is_removed(capsys, monkeypatch):
    assert cli("audit", "dp_sgd(epsilon=1, epochs=20)") == 0
    assert "not refuted" in capsys.readouterr().out
    real = optimizer._generate_noise
    monkeypatch.setattr(optimizer, "_generate_noise", lambda **arguments: 0 * real(**arguments))
    assert cli("audit", "dp_sgd(epsilon=1, epochs=20)") == 1
    assert "REFUTED" in capsys.readouterr().out


WITH_CALLBACK = """
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor
class Idea(Defense):
    name = "idea"
    def fit(self, recipe, train):
        return train(replace(recipe, callbacks=(lambda: {callback},)))
"""


def test_check_says_when_a_defense_changes_nothing(capsys, monkeypatch):
    monkeypatch.setattr("bench.checks.command.MODELS", ("gcn",))
    plugin = write_plugin("idea", WITH_CALLBACK.format(callback="LearningRateMonitor()"))
    assert cli("check", "idea", "--plugin", plugin) == 0
    assert re.search(r"note +idea changes nothing.*no_effect", capsys.readouterr().out)


def test_check_blames_no_line_of_the_plugin_for_an_error_in_lightnings_loop(capsys, monkeypatch):
    monkeypatch.setattr("bench.checks.command.MODELS", ("gcn",))
    plugin = write_plugin("idea", WITH_CALLBACK.format(callback="EarlyStopping('val_loss')"))
    assert cli("check", "idea", "--plugin", plugin) == 1
    output = capsys.readouterr().out
    assert "val_loss" in output and "early_stopping.py, line" in output and "idea.py" not in output
