"""`leakboard tune`, and which entries of its suite are marked as tuned."""

import tomllib
from pathlib import Path

import pytest

import bench
from bench.protocol.suite import load_suite
from bench.running.machine import Machine
from bench.tuning.suite_file import settings_as_table
from bench.tuning.trials import plan_trials
from tests.support import cli, count_trainings, molecule_rows, write_molecules, write_plugin, write_tu

RATE = """
@dataclass(frozen=True)
class Rate(Defense):
    name = "rate"
    lr: float = 1
    def configure(self, recipe):
        return replace(recipe, lr=self.lr)
"""
BRIEFLY = ["--epochs=3", "--jobs=0", "--rounds=1"]


def test_trials_have_the_three_stacked_attacks_on_another_seed_and_no_canaries(toy):
    suite = load_suite(None, {"datasets": toy, "defenses": "dropout", "rounds": 5, "canaries": 0.1, "seed": 2})
    [trials] = plan_trials(suite, Machine.resolve())
    workload = trials.workload("protection")
    assert [attack.label for attack in workload.attacks] == ["stacked_labels", "stacked", "stacked_weights"]
    assert (workload.seed, workload.rounds, workload.canaries) == (102, 3, 0)
    assert [attack.label for attack in trials.workload("utility").attacks] == ["loss"]


def test_a_further_method_gets_the_trials_rounds_and_attacks_of_the_suite(toy):
    budget = 'Trials = 5\nrounds = 1\nattacks = "stacked"\nnote = "mine"'
    Path("tuned.toml").write_text(f"datasets = '{toy}'\n[tuning]\n{budget}")
    suite = load_suite("tuned.toml", {"defenses": ["dropout", "dp_sgd"]})
    [trials] = plan_trials(suite, Machine.resolve())
    assert [search.count for search in trials.searches] == [5, 5]
    assert [attack.label for attack in trials.workload("protection").attacks] == ["stacked"]
    assert trials.workload("protection").rounds == 1
    assert {workload.rounds for workload in trials.lr_workloads()} == {3}
    assert suite.parts[0].attacks is None


def test_further_attacks_judge_the_trials_of_their_model_alone(toy):
    budget = 'attacks = "loss"\nfurther_attacks = { GIN = "stacked_weights" }'
    Path("s.toml").write_text(f"datasets = '{toy}'\nmodels = ['gcn', 'gin(width=8)']\n[tuning]\n{budget}")
    planned = plan_trials(load_suite("s.toml", {"defenses": "dropout"}), Machine.resolve())
    attacks = [[attack.label for attack in trials.workload("protection").attacks] for trials in planned]
    assert attacks == [["loss"], ["loss", "stacked_weights"]]


def test_tune_gives_equal_trials_on_another_seed_survives_divergence_and_resumes(toy, monkeypatch):
    arguments = ["tune", "--dataset", toy, *BRIEFLY, "--trials=3", "--attack=loss", "--out=suites/tuned.toml"]
    arguments += ["--defense=dropout", "--defense=rate(lr=[0.001, 0.01, 1e30])", "--plugin", write_plugin("rate", RATE)]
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

    for edited in (text.replace("epochs = 3", "epochs = 11"), f"{text}# mine\n"):
        Path("suites/tuned.toml").write_text(edited)
        assert cli(*arguments) == 2 and Path("suites/tuned.toml").read_text() == edited


def test_a_setting_is_tuned_only_if_the_tuner_chose_it_for_this_code_and_this_recipe(toy, undrawn):
    def marks(text=None, **flags):
        Path("edited.toml").write_text(text or tuned)
        return {cell.label: cell.tuned for cell in Machine.resolve().plan(load_suite("edited.toml", flags)).cells}

    Path("s.toml").write_text(f"datasets = '{toy}'\nlr = 0.01\nattacks = 'loss'")
    defenses = ["--defense=rate(lr=[0.001, 0.02])", "--defense=dropout(p=0.3)", "--defense=label_only"]
    assert cli("tune", "s.toml", *BRIEFLY, *defenses, "--plugin", write_plugin("rate", RATE)) == 0
    tuned = Path("tuned.toml").read_text()
    expected = {
        "none": None,
        "rate(lr=0.001)": True,
        "rate(lr=0.02)": True,
        "dropout(p=0.3)": False,
        "label_only": None,
    }
    assert marks() == marks(seed=1) == expected

    edited_in_the_list = marks(tuned.replace("lr=0.02", "lr=0.03", 1))
    assert (edited_in_the_list["rate(lr=0.001)"], edited_in_the_list["rate(lr=0.03)"]) == (True, False)
    assert not any(marks(tuned.replace("lr=0.02", "lr=0.03")).values())
    assert not any(marks(epochs=4).values())
    assert not any(marks(seed=100).values())

    # An entry that was first run by hand gets its mark when the tuned suite updates the board.
    settings = {"epochs": 3, "rounds": 1, "jobs": 0, "out": "board"}
    by_hand = bench.run("s.toml", defenses="rate(lr=0.02)", plugins="rate.py", **settings)
    assert by_hand.leaderboard.set_index("defense").tuned.dropna().to_dict() == {"rate(lr=0.02)": False}
    updated = bench.run("tuned.toml", update=True, **settings).leaderboard.set_index("defense")
    assert updated.tuned.dropna().to_dict() == {spec: mark for spec, mark in expected.items() if mark is not None}

    write_plugin("rate", RATE.replace("lr=self.lr", "lr=2 * self.lr"))
    assert not any(marks().values())


def test_a_suite_that_was_tuned_with_a_public_file_finds_it_from_another_folder():
    rows = molecule_rows(80)
    public = write_molecules("public.csv", rows[60:])
    Path("s.toml").write_text(f"datasets = '{write_molecules(rows=rows[:60])}'\nlr = 0.01\nattacks = 'loss'")
    flags = ["--defense=dropout", "--model=gine(width=8)", "--trials=2", "--public", public, "--out=sub/t.toml"]
    assert cli("tune", "s.toml", *BRIEFLY, *flags) == 0
    cells = Machine.resolve().plan(load_suite("sub/t.toml", {})).cells
    assert [cell.tuned for cell in cells] == [None, True, True]
    assert cells[0].workload.protocol["public"].startswith("20 molecules")


def test_a_dry_run_lists_each_search_and_trains_no_model_in_full(toy, capsys, monkeypatch):
    trained = count_trainings(monkeypatch)
    flags = ["--defense=dropout", "--defense=dp_sgd(epsilon=3)", "--for-utility-at=epsilon", "--attack=loss"]
    assert cli("tune", "--dataset", toy, "--rounds=1", "--jobs=0", *flags, "--dry-run") == 0
    assert "these 30 trials take about" in capsys.readouterr().out  # 5 rates, none, 8 and 16
    assert len(trained) < 30 and max(recipe.epochs for recipe in trained) < 50
    assert not Path("tuned.toml").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--defense=dropout", "--out=mine.toml"], "did not write it"),
        (["--defense=dropout", "--defense=dropout(p=linear(0.1, 0.2))"], "more trials than the others"),
        (["--defense=dropout(p=linear(0.5, 3))"], "less than 1"),
        (["--defense=dropout(p=log(0, 0.5))"], "above 0"),
        (["--defense=dropout", "--trials=1"], "nothing to tune"),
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
