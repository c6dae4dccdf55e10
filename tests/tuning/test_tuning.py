import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench.protocol.suite import load_suite
from bench.running.machine import Machine
from bench.tuning.best_settings import best_settings, edge_warnings
from bench.tuning.space import Space
from bench.tuning.suite_file import settings_as_table
from bench.tuning.trials import plan_tunings
from tests.support import cli, count_trainings, registry, write_plugin, write_tu


def drawn(spec, count):
    return Space.from_spec(spec, registry()).draw(count, registry())


def test_every_built_in_defense_with_a_parameter_has_ranges_that_it_accepts():
    ranged = {name for name, plugin in registry().defenses.items() if plugin.cls.ranges}
    assert set(registry().defenses) - ranged == {"none", "constant", "label_only"}
    assert {len(drawn(name, 8)) for name in ranged} == {8}


def test_draws_fill_their_range_evenly_and_fewer_are_the_first_of_more():
    spec = "weight_decay(strength=log(1e-5, 0.1))"
    values = np.log10([value for [value] in drawn(spec, 16).values()])
    assert np.histogram(values, 4, (-5, -1))[0].tolist() == [4] * 4
    assert list(drawn(spec, 5)) == list(drawn(spec, 16))[:5]


def test_lists_are_choices_integers_stay_whole_and_a_given_value_is_kept():
    assert sorted(drawn("early_stopping(holdout=[0.1, 0.3], patience=linear(1, 2))", 9).values()) == [
        [0.1, 1],
        [0.1, 2],
        [0.3, 1],
        [0.3, 2],
    ]
    assert all("epsilon=8" in spec and "lr=" in spec for spec in drawn("dp_sgd(epsilon=8)", 4))


def chosen_of(points):
    columns = ["utility", "leakage", "weights_utility", "weights_leakage"]
    trials = pd.DataFrame(points | {"failed": [np.nan] * 4}, index=columns).T.assign(flags="")
    return best_settings(trials, pd.Series(dict(zip(columns, (1, 0.9, 1, 0.9), strict=True)) | {"trivial_utility": 0}))


def test_three_settings_are_chosen_for_both_tracks():
    points = {"answers": (1, 0.6, 1, 0.9), "near": (1, 0.61, 1, 0.9), "weights": (0.9, 0.7, 0.9, 0.7)}
    assert chosen_of(points | {"cheap": (0.6, 0.5, 0.6, 0.5)}) == ["cheap", "answers", "weights"]
    assert chosen_of(
        {name: (1, leak, 1, leak) for name, leak in zip("abcd", (1, 0.92, 0.7, 0.95), strict=True)}
    ) == list("cbd")


def test_a_method_gets_eight_trials_for_each_parameter_up_to_24():
    specs = ["dropout", "early_stopping(holdout=linear(0.1, 0.3), patience=log(1, 99))"]
    specs += ["dp_sgd(epsilon=log(1, 9), lr=log(0.01, 0.1), epochs=log(1, 9), delta=log(1e-6, 1e-5))"]
    [tuning] = plan_tunings(load_suite(None, {"datasets": "DIGITS", "defenses": specs}), None)
    assert [len(drawn) for _, drawn in tuning.methods] == [8, 16, 24]
    assert tuning.attacks == ["stacked_labels", "stacked", "stacked_weights"]


def test_a_further_method_gets_the_trials_and_attacks_of_the_suite():
    Path("tuned.toml").write_text('datasets = "DIGITS"\n[tuning]\nTrials = 5\nattacks = "stacked"\nnote = "mine"')
    suite = load_suite("tuned.toml", {"defenses": ["dropout", "dp_sgd"]})
    [[usual], [asked]] = plan_tunings(suite, None), plan_tunings(suite, 3)
    assert [[len(drawn) for _, drawn in each.methods] for each in (usual, asked)] == [[5, 5], [3, 3]]
    assert usual.attacks == ["stacked"] and suite.parts[0].attacks is None


def test_a_new_defense_can_be_tuned_on_the_flagship_as_it_is():
    assert cli("new", "my_idea") == 0
    every = plan_tunings(load_suite("defenses", {"defenses": "my_idea", "plugins": "my_idea.py"}), None)
    assert {len(drawn) for tuning in every for _, drawn in tuning.methods} == {6}


def test_a_best_setting_at_the_edge_of_its_range_gets_a_warning():
    space = Space.from_spec("dropout(p=linear(0.1, 0.5))", registry())
    tried = space.draw(5, registry())
    lowest, middle, *_ = sorted(tried, key=tried.get)
    assert "lower edge of p=linear(0.1, 0.5)" in edge_warnings(space, tried, lowest)[0]
    assert not edge_warnings(space, tried, middle)


def test_tune_gives_equal_trials_on_another_seed_survives_divergence_and_resumes(toy, monkeypatch):
    body = """
    @dataclass(frozen=True)
    class Rate(Defense):
        name = "rate"
        lr: float = 1
        def configure(self, recipe):
            return replace(recipe, lr=self.lr)
    """
    arguments = [
        "tune",
        "--dataset",
        toy,
        "--epochs=10",
        "--trials=3",
        "--jobs=0",
        "--rounds=1",
        "--attack=loss",
        "--out=suites/tuned.toml",
    ]
    arguments += ["--defense=dropout", "--defense=rate(lr=[0.001, 0.01, 1e30])", "--plugin", write_plugin("rate", body)]
    assert cli(*arguments) == 0
    text = Path("suites/tuned.toml").read_text()
    dropout, rate = tomllib.loads(text)["tuning"]["method"]
    assert len(dropout["trials"]) == len(rate["trials"]) == 3 and dropout["seed"] == 100
    assert dropout["attacks"] == ["loss"] and "linear(" in dropout["ranges"]
    assert [trial["defense"] for trial in rate["trials"] if trial.get("failed")] == ["rate(lr=1e+30)"]
    [part] = load_suite("suites/tuned.toml", {}).parts
    chosen = {trial["defense"] for method in (dropout, rate) for trial in method["trials"] if trial.get("chosen")}
    assert set(part.defenses) == {"none", *chosen} and part.seed == 0 and part.plugins[0].is_file()
    rates = tomllib.loads(text)["tuning"]["recipe"][0]["trials"]
    assert len(rates) == 5 and part.lr == max(rates, key=lambda trial: trial["utility"])["lr"]

    trained = count_trainings(monkeypatch)
    assert cli(*arguments) == 0 and Path("suites/tuned.toml").read_text() == text
    assert {recipe.lr for recipe in trained} == {1e30}  # no failure is stored

    for edited in (text.replace("epochs = 10", "epochs = 11"), f"{text}# mine\n"):
        Path("suites/tuned.toml").write_text(edited)
        assert cli(*arguments) == 2 and Path("suites/tuned.toml").read_text() == edited


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--defense=dropout", "--out=mine.toml"], "did not write it"),
        (["--defense=dropout", "--defense=dropout(p=linear(0.1, 0.2))"], "more trials than the others"),
        (["--defense=dropout(p=linear(0.5, 3))"], "less than 1"),
        (["--defense=dropout(p=log(0, 0.5))"], "above 0"),
    ],
)
def test_bad_input_is_refused_before_any_trial(capsys, monkeypatch, arguments, message):
    Path("mine.toml").write_text("epochs = 3")
    trained = count_trainings(monkeypatch)
    assert cli("tune", "quick", "--jobs=0", *arguments) == 2
    assert message in capsys.readouterr().err and not trained


def test_the_tuned_suite_names_the_dataset_that_the_trials_read_and_not_a_folder_of_the_same_name():
    write_tu(Path("data/TOY"))
    write_tu(Path("TOY"))
    [part] = load_suite(None, {"datasets": ["TOY", "./TOY"]}).parts
    machine = Machine.resolve("data")
    assert settings_as_table(part, Path("tuned.toml"), machine)["datasets"] == ["data/TOY", "TOY"]
    assert settings_as_table(part, Path("suites/tuned.toml"), machine)["datasets"] == ["TOY", "../TOY"]
