"""The forecast, the progress line and the dry run, all against clocks that the tests set."""

from dataclasses import replace

import pytest

from bench.protocol.jobs import TrainingJob, attack_jobs
from bench.protocol.suite import load_suite
from bench.protocol.tunings import TuningBudget
from bench.running import preview
from bench.running.forecast import Forecast
from bench.running.machine import Machine
from bench.running.progress import Progress
from bench.tuning import tune
from tests.support import cli, count_trainings, run, write_plugin


def cells_of(toy, defenses):
    return Machine.resolve().plan(load_suite(None, {"datasets": [toy], "defenses": defenses, "rounds": 3})).cells


def trainings_of(cell):
    return [TrainingJob(target) for target in cell.all_targets]


def attacks_of(cell):
    return attack_jobs(cell, cell.workload.attacks)


class Clock:
    seconds = 0


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr("bench.running.progress.time.monotonic", lambda: clock.seconds)
    return clock


@pytest.fixture
def progress(toy, clock):
    """Two trainings started at 0 s, and the first of them ended at 10 s."""
    [cell] = cells_of(toy, [])
    quick, slow, *_ = trainings_of(cell)
    progress = Progress()
    progress.expect(cell)
    progress.start(quick)
    progress.start(slow)
    clock.seconds = 10
    progress.finish(quick)
    progress.show()
    return progress


def test_a_job_that_runs_far_longer_than_its_siblings_is_named(progress, clock, capsys):
    for seconds, is_named in ((40, False), (70, True)):
        clock.seconds = seconds
        progress.show()
        assert ("TOY, gcn, none: clean pool, round 0, quarter 1" in capsys.readouterr().err) == is_named


def test_the_first_job_of_a_defense_may_take_as_long_as_an_ensemble_does_before_it_is_named(toy, clock, capsys):
    undefended, ensemble = (trainings_of(cell)[0] for cell in cells_of(toy, ["selena"]))
    progress = Progress()
    for job in (undefended, ensemble):
        progress.expect(job.target.cell)
        progress.start(job)
    clock.seconds = 10
    progress.finish(undefended)
    for clock.seconds, is_named in ((260, False), (310, True)):
        progress.show()
        assert ("where jobs of other entries took 0:00:10" in capsys.readouterr().err) == is_named


def test_time_spent_compiling_does_not_make_a_job_seem_stuck(progress, clock, capsys):
    clock.seconds = 200
    progress.show(compiling=True)
    assert "compiling kernels" in capsys.readouterr().err
    for seconds, is_named in ((230, False), (260, True)):
        clock.seconds = seconds
        progress.show()
        assert ("Still running" in capsys.readouterr().err) == is_named


def test_a_long_run_prints_few_lines_to_a_log_and_no_message_twice(progress, clock, capsys):
    for clock.seconds in range(10, 8 * 3600, 10):
        progress.show()
        progress.say("The same note.")
    printed = capsys.readouterr().err
    assert 10 < printed.count("jobs done") < 20
    assert printed.count("The same note.") == 1


def test_time_remains_for_as_long_as_an_overdue_job_runs(toy):
    [cell] = cells_of(toy, [])
    finished, last, *_ = trainings_of(cell)
    forecast = Forecast()
    forecast.expect([finished, last])
    forecast.learn(finished, 10)
    forecast.count_done(finished)
    assert [forecast.remaining({last: elapsed}, at_once=2) for elapsed in (2, 10, 400)] == [8, 2.5, 100]


@pytest.mark.parametrize(
    "defenses",
    [
        ["selena"],
        ["constant"],
        ["selena", "dropout", "weight_decay", "hamp"],
        [f"selena(withheld={withheld})" for withheld in (5, 9, 13, 17)],
    ],
)
def test_the_forecast_is_within_a_factor_of_two_once_a_fifth_is_done(toy, defenses):
    seconds = {}
    for cell in cells_of(toy, defenses):
        training = {"selena": 260, "constant": 0.1}.get(cell.label.partition("(")[0], 10)
        seconds |= dict.fromkeys(trainings_of(cell), training)
        seconds |= {job: 8 * len(job.targets) for job in attacks_of(cell)}
    forecast = Forecast()
    forecast.expect(seconds)
    whole = left = sum(seconds.values())
    for job in list(seconds)[:-1]:
        forecast.learn(job, seconds[job])
        forecast.count_done(job)
        left -= seconds[job]
        assert left > 0.8 * whole or 0.5 < forecast.remaining({}) / left < 2


def test_a_defense_that_trains_nothing_does_not_shorten_the_forecast_of_attacks(toy):
    forecast = Forecast()
    left = 0
    for cell in cells_of(toy, ["constant"]):
        forecast.expect([*trainings_of(cell), *attacks_of(cell)])
        left += sum(8 * len(job.targets) for job in attacks_of(cell))
        for job in trainings_of(cell):
            forecast.learn(job, 10 if cell.label == "none" else 0.1)
            forecast.count_done(job)
    assert 0.5 < forecast.remaining({}) / left < 2


@pytest.fixture
def trained(monkeypatch):
    """The recipes that were trained. The processor's clock counts a hundredth of a second for each of their epochs."""
    trained = count_trainings(monkeypatch)
    monkeypatch.setattr("time.process_time", lambda: sum(recipe.epochs for recipe in trained) / 100)
    return trained


def suite_of(toy, **settings):
    return load_suite(None, {"datasets": [toy], "rounds": 2, "epochs": 1500, "attacks": ["loss"]} | settings)


def seconds_by_label(result):
    return {cell.label: seconds for cell, seconds in result.seconds.items()}


def test_a_dry_run_counts_models_and_scales_a_few_epochs_and_writes_nothing(toy, trained, capsys, tmp_path, undrawn):
    flags = ["--dataset", toy, "--rounds=2", "--epochs=1500", "--attack=loss", "--jobs=0", "--dry-run"]
    assert cli("run", "--defense=dropout", "--defense=label_only", *flags) == 0
    output = capsys.readouterr().out
    assert "3 entries and 24 models, of which 0 are stored" in output
    assert "about 0:04:00" in output  # label_only has no weights of its own, so 16 models train for 15 s each.
    assert cli("run", "--attack=stacked_labels", *flags) == 0
    assert "failed" not in capsys.readouterr().out
    assert max(recipe.epochs for recipe in trained) < 10
    assert not list(tmp_path.iterdir())


def test_a_dry_run_of_a_tuning_counts_the_trials_of_the_learning_rate(toy, trained):
    machine = Machine.resolve(jobs=0)
    two_trials = TuningBudget(trials=2)
    with_fixed_lr = tune.dry_run(replace(suite_of(toy, defenses=["dropout"], lr=0.01), tuning=two_trials), machine)
    assert with_fixed_lr.total_seconds == pytest.approx(3 * 120, abs=1)
    with_tuned_lr = tune.dry_run(replace(suite_of(toy, defenses=["dropout"]), tuning=two_trials), machine)
    assert with_tuned_lr.total_seconds == pytest.approx(7 * 120, abs=1)


def test_a_dry_run_times_one_setting_of_a_method_and_scales_the_others_by_their_epochs(toy, trained):
    defenses = ["train_less(epochs_share=[0.5, 0.1, 0.2])"]
    result = preview.dry_run(suite_of(toy, defenses=defenses), Machine.resolve(jobs=0))
    assert list(result.seconds.values()) == pytest.approx([120, 60, 12, 24], abs=0.5)
    assert sum(recipe.epochs > 1 for recipe in trained) == 4  # two for none, and two for the first setting


def test_a_dry_run_does_not_scale_work_that_is_done_once_for_each_length_of_run(toy, trained, monkeypatch):
    def clock():  # as DP-SGD searches for its noise: two seconds, the first time that it meets a number of epochs
        return sum(recipe.epochs for recipe in trained) / 100 + 2 * len({recipe.epochs for recipe in trained})

    monkeypatch.setattr("time.process_time", clock)
    assert preview.dry_run(suite_of(toy), Machine.resolve(jobs=0)).total_seconds == pytest.approx(120)


def test_a_dry_run_counts_every_targets_attacks_and_the_start_and_the_report(toy, tmp_path, monkeypatch, undrawn):
    attacked = []
    saved = []
    monkeypatch.setattr("time.process_time", lambda: 7 + 2 * len(attacked) + 30 * len(saved))
    monkeypatch.setattr("bench.protocol.probes.run_attack", lambda *_: attacked.append(1))
    monkeypatch.setattr("bench.running.preview.Output.save", lambda *_: saved.append(1))
    result = preview.dry_run(suite_of(toy, defenses=["dropout"]), Machine.resolve(jobs=0), tmp_path / "out")
    assert seconds_by_label(result) == pytest.approx({"none": 8 * 2, "dropout": 8 * 2})
    assert result.other_seconds == 7 + 30
    assert len(attacked) == 2  # Two targets of none stand for both cells.


def test_a_dry_run_gives_no_time_to_what_is_stored_and_leaves_no_brief_weights_in_the_store(toy, trained, tmp_path):
    run(toy, rounds=2, epochs=20, attacks=["loss"])
    files = sorted(tmp_path.rglob("*.safetensors"))
    result = preview.dry_run(suite_of(toy, epochs=20, defenses=["dropout"]), Machine.resolve(jobs=0))
    assert list(result.stored.values()) == [8, 0]
    assert seconds_by_label(result) == pytest.approx({"none": 0, "dropout": 8 * 0.2})
    assert sorted(tmp_path.rglob("*.safetensors")) == files


def test_a_dry_run_says_that_a_failing_cell_has_no_estimate(toy, capsys, undrawn):
    body = """
    class Raises(Defense):
        name = "raises"
        def configure(self, recipe):
            raise KeyError("my mistake")
    """
    flags = ["--defense=raises", "--plugin", write_plugin("raises", body), "--attack=loss", "--jobs=0", "--dry-run"]
    assert cli("run", "--dataset", toy, *flags) == 0
    assert "leaves out 1 of the entries" in capsys.readouterr().out
