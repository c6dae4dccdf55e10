"""`bench.assess` on a model from `leakboard train`."""

from pathlib import Path

import numpy as np
import pytest
import torch

import bench
from bench.assessing.sources import frame_source
from bench.attacks.gradient_sum import batches_of
from bench.deploying.training import train
from bench.models.calling import call_model
from tests.deploying.releases import release_of
from tests.support import assay_table

TABLE = assay_table(80).sample(frac=1, random_state=0, ignore_index=True)
LABELS = [["soluble"], ["logD", "clearance"], ["toxic", "soluble"]]


def loaded_model(architecture, labels):
    TABLE[:40].to_csv("members.csv", index=False)
    release = release_of(Path("members.csv"), model=architecture, label=labels, epochs=2)
    return train(release, seed=0).load(release)


@pytest.mark.parametrize("labels", LABELS, ids=["classes", "numbers", "yes_no"])
@pytest.mark.parametrize("architecture", ["mlp(width=8)", "gine(width=8)"])
def test_the_weights_that_an_attack_reads_give_the_model_s_answers_for_labels_in_any_order(architecture, labels):
    model = loaded_model(architecture, labels)
    settings = {"smiles": None, "numbers": False, "probabilities": None, "structures": False}
    source = frame_source(model, TABLE[:40], TABLE[40:], label=labels[::-1], **settings)
    [module], data = source.target.opened()
    with torch.no_grad():
        outputs = torch.cat([call_model(module, batch) for batch in batches_of(data)])
    answers = data.label_type.answers_from_outputs(outputs).numpy()

    expected = model(source.population.data.graphs.smiles)
    if data.tasks is None:
        assert np.exp(answers) == pytest.approx(expected, abs=1e-4)
    else:
        predictions = data.label_type.predictions_from_answers(answers, data.tasks.centre, data.tasks.scale)
        assert predictions == pytest.approx(expected[:, ::-1], abs=1e-3)
        assert np.nanstd(data.tasks.values, axis=0).max() < 1.01


@pytest.fixture
def without_analogs_or_stand_ins(monkeypatch):
    monkeypatch.setattr("bench.assessing.api.analog_attacks", lambda _: [])
    monkeypatch.setattr("bench.assessing.attacker.StandIns.margins", lambda *_: np.empty((len(TABLE), 0)))


def test_each_task_of_a_loaded_mlp_gets_a_figure_for_its_weights(without_analogs_or_stand_ins):
    model = loaded_model("mlp(width=8)", ["logD", "clearance"])
    result = bench.assess(model, TABLE[:40], TABLE[40:], attacks=["loss", "stacked_weights"])
    assert result.classes.weights_leakage.notna().tolist() == [True, True]


def test_no_figure_is_given_for_the_weights_if_one_attack_on_them_fails(without_analogs_or_stand_ins, monkeypatch):
    def broken(*_):
        raise ValueError("singular")

    monkeypatch.setattr("bench.attacks.experiment._run_on_each_task", broken)
    model = loaded_model("mlp(width=8)", ["logD", "clearance"])
    result = bench.assess(model, TABLE[:40], TABLE[40:], attacks=["loss(each_task=False)", "stacked_weights"])
    assert not result.weights_attacked and "ValueError: singular" in result.skipped
