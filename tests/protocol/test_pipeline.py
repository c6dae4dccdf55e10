"""The one function that every command's figures come through."""

from functools import partial

import pytest

from bench.protocol.cell_subject import CellSubject
from bench.protocol.pipeline import Subject, evaluate_here
from bench.protocol.suite import load_suite
from bench.running.api import execute
from bench.running.machine import Machine


class Diary(Subject):
    """A subject that only notes what is done to it."""

    def __init__(self, refuses=False):
        self.notes = []
        self.refuses = refuses

    def note(self, step):
        self.notes.append(step)
        return step

    def split(self):
        return ["a", "b"]

    def training_job(self, target):
        return partial(self.note, f"train {target}")

    def check(self, targets, trained):
        if self.refuses:
            raise ValueError("unsound")
        return dict(zip(targets, trained, strict=True))

    def attack_jobs(self, models):
        return [partial(self.note, f"attack {target}") for target in models]

    def measured(self, models, scores):
        return self.note(f"measure {len(scores)}")


def test_all_targets_are_trained_before_any_is_attacked(monkeypatch):
    monkeypatch.setattr("bench.protocol.pipeline.record_of", str.upper)
    subject = Diary()
    assert evaluate_here(subject) == ({"a": "train a", "b": "train b"}, ["attack a", "attack b"], "MEASURE 2")
    assert subject.notes == ["train a", "train b", "attack a", "attack b", "measure 2"]


def test_models_that_fail_their_check_are_not_attacked():
    subject = Diary(refuses=True)
    with pytest.raises(ValueError, match="unsound"):
        evaluate_here(subject)
    assert subject.notes == ["train a", "train b"]


def test_a_cell_gets_the_same_figures_in_process_without_a_store_as_from_the_schedule(toy):
    settings = {"datasets": [toy], "defenses": ["output_noise"], "attacks": ["gap", "lira(queries=2)"], "epochs": 5}
    suite = load_suite(None, settings)
    machine = Machine.resolve(jobs=0)
    plan = machine.plan(suite)
    record = evaluate_here(CellSubject(plan.cells[1], plan)).record
    [scheduled] = [each for each in execute(suite, machine, None).results.records if each.identity == record.identity]
    for table in ("attacks", "runs", "roc"):
        assert len(record.table(table)) > 0
        assert record.table(table).equals(scheduled.table(table))


def test_the_cost_of_training_leaves_out_what_only_the_first_model_paid_for(toy):
    plan = Machine.resolve(jobs=0).plan(
        load_suite(None, {"datasets": [toy], "attacks": "gap", "epochs": 1, "rounds": 1})
    )
    subject = CellSubject(plan.cells[0], plan)
    models, scores, _ = evaluate_here(subject)
    for outcome, seconds in zip(models.outcomes.values(), (60, 2, 2, 2), strict=True):
        outcome.info["seconds"] = seconds
    assert subject.measured(models, scores).cost["training_seconds"] == 8
