"""Which attacks an assessment runs: the probe, the screening, and the arguments `attacks` and `references`."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem
from torch_geometric.data import Batch
from torch_geometric.nn import global_mean_pool

import bench
from bench import Attack, InputError, Verdict
from bench.assessing.attack_choice import Models, default_plan
from bench.assessing.probe import sign_of_hiding
from bench.assessing.references import Reference, subsets
from bench.assessing.screening import clear_gain_of_edits
from bench.assessing.sources import frame_source, graph_source
from tests.support import molecule_rows, random_graphs

GRAPHS = random_graphs(200, classes=2, features=48)
MEMBERS = GRAPHS[:100]
OTHERS = GRAPHS[100:]
COSTLY = {"contrast", "label_contrast", "stacked_labels"}


def node_features(x):
    """Many random features of each node, so that a linear model on their mean can fit any labels."""
    return torch.tanh(x @ torch.randn(48, 400, generator=torch.Generator().manual_seed(0)) / 4)


def train(graphs):
    """A plain model that memorises: a ridge regression, which returns one logit."""
    batch = Batch.from_data_list(graphs)
    rows = global_mean_pool(node_features(batch.x), batch.batch)
    weights = rows.T @ torch.linalg.solve(rows @ rows.T + 40 * torch.eye(len(rows)), 8.0 * batch.y - 4)
    return lambda batch: global_mean_pool(node_features(batch.x), batch.batch) @ weights


PLAIN = train(MEMBERS)


def means(batch):
    return global_mean_pool(batch.x, batch.batch)


def serves_labels(batch):
    return 5 * PLAIN(batch).sign()


def serves_smooth_noise(batch):
    return PLAIN(batch).sign() * (3 + torch.sin(means(batch)[:, 9]))


def serves_hashed_noise(batch):
    return PLAIN(batch).sign() * (3 + torch.sin(1e3 * means(batch)[:, 9]))


def serves_random_noise(batch):
    return PLAIN(batch) + torch.randn(batch.num_graphs)


def reads_the_first_node(batch):
    return PLAIN(batch) + batch.x[batch.ptr[:-1], 0]


def recognising(graphs, tolerance=1e-5):
    """A model that answers about each of its members with one that did not train on it, as SELENA's teachers do."""
    whole = train(graphs)
    halves = [graphs[: len(graphs) // 2], graphs[len(graphs) // 2 :]]
    known = [means(Batch.from_data_list(half)) for half in halves]
    unaware = [train(half) for half in reversed(halves)]

    def model(batch):
        logits = whole(batch)
        for points, other in zip(known, unaware, strict=True):
            is_member = torch.cdist(means(batch), points, p=float("inf")).amin(1) < tolerance
            logits = torch.where(is_member, other(batch), logits)
        return logits

    return model


def source_of(model):
    return graph_source(model, MEMBERS, OTHERS, probabilities=False, structures=False)


def sign_in(source):
    return sign_of_hiding(source.target, source.population.sample)


@pytest.mark.parametrize(
    ("model", "sign"),
    [
        (serves_labels, "often tie"),
        (serves_random_noise, "are random"),
        (reads_the_first_node, "nodes are renumbered"),
        (serves_hashed_noise, "tiny amount"),
        (recognising(MEMBERS), "tiny amount"),
        (recognising(MEMBERS, tolerance=0.01), "fit edited copies better"),
        (serves_smooth_noise, "which of its labels are in doubt"),
    ],
)
def test_the_probe_names_what_sets_a_model_apart_from_a_plain_one(model, sign):
    assert sign in sign_in(source_of(model))


def in_canonical_form(text):
    return Chem.CanonSmiles(text)


@pytest.mark.parametrize(("spelling", "sign"), [(str, "spelt otherwise"), (in_canonical_form, "smallest edit")])
def test_the_probe_finds_noise_that_is_hashed_from_a_smiles(spelling, sign):
    def model(smiles):
        noise = np.array([zlib.crc32(spelling(text).encode()) / 2**33 for text in smiles])
        return np.where(["N" in text for text in smiles], 1 - noise, noise)

    table = pd.DataFrame(molecule_rows(), columns=["smiles", "label"])
    settings = {"label": None, "smiles": None, "numbers": False, "probabilities": None, "structures": False}
    assert sign in sign_in(frame_source(model, table[::2], table[1::2], **settings))


def test_a_plain_model_is_spared_the_costly_attacks_and_the_result_says_so():
    result = bench.assess(PLAIN, MEMBERS, OTHERS, out="out")
    names = {label.partition("(")[0] for label in result.attacks.attack}
    assert names == {"gap", "glo_mia", "confidence", "loss", "mentr", "stacked", "nearest_copy"}
    assert all(name in result.skipped for name in COSTLY)
    assert result.skipped in str(result)
    assert result.skipped in Path("out/report.html").read_text()
    assert bench.read_assessment("out").skipped == result.skipped


@pytest.mark.parametrize("model", [serves_labels, serves_smooth_noise, recognising(MEMBERS)])
def test_a_model_that_hides_its_members_from_the_loss_is_found_out_by_the_costly_attacks(model, monkeypatch):
    monkeypatch.setattr("bench.assessing.attack_choice.default_attacks", lambda _: ("loss",))
    monkeypatch.setattr("bench.assessing.attack_choice._WITH_STAND_INS", ("contrast(copies=2)",))
    monkeypatch.setattr("bench.assessing.attack_choice.adaptive_attacks", lambda _: ("stacked_labels",))
    result = bench.assess(model, MEMBERS, OTHERS)
    attacks = result.attacks.set_index("attack")
    assert not result.skipped
    assert "the model may hide something" in attacks.note["stacked_labels"]
    assert result.leaks
    assert result.leakage > attacks.auc["loss"] + 0.03


def test_a_model_that_recognises_its_members_is_found_out_even_if_it_passes_the_probe(monkeypatch):
    monkeypatch.setattr("bench.assessing.attack_choice.sign_of_hiding", lambda *_: "")
    monkeypatch.setattr("bench.assessing.attack_choice.default_attacks", lambda _: ("loss",))
    monkeypatch.setattr("bench.assessing.attack_choice._WITH_STAND_INS", ())
    result = bench.assess(recognising(MEMBERS), MEMBERS, OTHERS)
    assert result.leaks
    assert result.worst_attack == "nearest_copy"


def references_from(loop, source):
    graphs_at = source.training_set
    planned = subsets(source.population.data.y, len(MEMBERS), 8)
    observers = [source.observe(loop(graphs_at(np.flatnonzero(each.member))), source.target) for each in planned]
    return [Reference(observer, *each) for observer, each in zip(observers, planned, strict=True)]


def test_the_screening_lets_edits_run_only_where_they_help_against_the_references():
    source = source_of(PLAIN)
    assert clear_gain_of_edits(references_from(train, source)) == 0
    plan = default_plan(source.population, Models(source.target, references_from(recognising, source)))
    assert "calibrated_contrast" in [choice.name for choice in plan.choices]
    assert "screening" in plan.reason


@pytest.mark.parametrize("model", [PLAIN, serves_smooth_noise])
def test_the_choice_is_the_same_whichever_graphs_are_said_to_be_members(model):
    source = source_of(model)
    rows = source.population.rows
    shuffled = replace(source.population, rows=rows.assign(member=np.random.default_rng(0).permutation(rows.member)))
    models = Models(source.target, [])
    assert default_plan(shuffled, models) == default_plan(source.population, models)


@dataclass(frozen=True)
class BySize(Attack):
    name = "by_size"
    access = "labels"

    def run(self, target, known):
        return Verdict(target.sizes, 0, note="=Sizes <b>only</b>.")


@dataclass(frozen=True)
class Unfinished(Attack):
    name = "unfinished"
    access = "labels"


def test_just_the_named_attacks_run_on_just_the_number_of_references_asked_for():
    trainings = []

    def counted(graphs):
        trainings.append(len(graphs))
        return train(graphs)

    attacks = ["rmia(gamma=[1, 2])", "glo_mia(perturbations=2, scaler=1, repeats=2)", BySize()]
    result = bench.assess(PLAIN, MEMBERS, OTHERS, train=counted, references=5, attacks=attacks, out="out")
    assert trainings == [100] * 5
    assert set(result.attacks.attack) == {"rmia(gamma=1)", "rmia(gamma=2)", attacks[1], "by_size"}
    assert result.flags == ("named_attacks", "no_weights")
    assert "&lt;b&gt;only" in Path("out/report.html").read_text()
    assert ",=Sizes" not in Path("out/attacks.csv").read_text()


def test_a_costly_attack_alone_scores_only_its_sample(monkeypatch):
    monkeypatch.setattr("bench.assessing.population.MOST_JUDGED", 40)
    result = bench.assess(PLAIN, MEMBERS, OTHERS, attacks="glo_mia(perturbations=2, scaler=1)")
    assert result.graphs.exposure.notna().sum() == 40


def never_train(graphs):
    pytest.fail("Bad input must be refused before any training.")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"attacks": ["loss", "lirra"]}, "lirra"),
        ({"attacks": ["rmia(gamma=-1)"]}, "gamma"),
        ({"attacks": [BySize]}, "neither a SPEC nor an instance"),
        ({"attacks": [Unfinished()]}, "no `run` method"),
        ({"attacks": []}, "at least one attack"),
        ({"attacks": ["stacked_weights"]}, "at least one attack on the model's answers"),
        ({"attacks": ["loss", "stacked_weights"]}, "no module whose weights"),
        ({"attacks": ["lira"], "train": None}, "needs reference models"),
        ({"references": 8, "train": None}, "give train="),
        ({"references": 3}, "it takes 4 models"),
        ({"references": 8.5}, "whole number"),
        ({"references": True}, "whole number"),
        ({"utility": "accuracy"}, 'can only be "r2"'),
    ],
)
def test_bad_attacks_or_references_are_refused_before_any_training(settings, message):
    with pytest.raises(InputError, match=message):
        bench.assess(PLAIN, MEMBERS, OTHERS, **{"train": never_train} | settings)
