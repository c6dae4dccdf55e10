"""The signal that traces a student's answers about public molecules back to its teacher's members."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from rdkit import Chem
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

import bench
from bench import Oracle
from bench.attacks.experiment import Experiment, KnownModel, run_attack
from bench.attacks.observer import PublicAnswers, PublicQuestions
from bench.attacks.presets import Stacked
from bench.attacks.public_trace import DAMPINGS, trace_back
from bench.attacks.vector_space import as_matrix, vectors_of
from bench.deploying.holdout import hold_out
from bench.deploying.measuring import measure
from bench.deploying.training import train
from bench.errors import InputError
from bench.rates import auc
from tests.deploying.releases import release_of
from tests.reference import plain_first_layer
from tests.support import assay_table, molecule_rows, observer_of, read_table, run, write_molecules

CANDIDATES = 80


def dense(data):
    return as_matrix(vectors_of(data)).toarray().astype(float)


@pytest.fixture(scope="module")
def molecules(tmp_path_factory):
    """The candidates and the public molecules, with two tasks of random numbers."""
    rng = np.random.default_rng(0)
    table = assay_table().assign(logD=rng.normal(size=160), clearance=rng.normal(size=160))
    path = tmp_path_factory.mktemp("trace") / "assays.csv"
    table.to_csv(path, index=False)
    data = read_table(path, label=["logD", "clearance"]).as_vectors()
    order = rng.permutation(len(data))
    return data.take(order[:CANDIDATES]), data.take(order[CANDIDATES:])


def student_of(member, candidates, public):
    """A model that answers 0 about every candidate, and about the public molecules as a ridge regression does."""
    observer = observer_of(lambda queries: torch.zeros(len(queries), 1, 2).double(), candidates)
    if public is not None:
        vectors = dense(candidates)[member]
        coefficients = np.linalg.solve(vectors @ vectors.T + np.eye(len(vectors)), candidates.tasks.values[member])
        answers = dense(public) @ vectors.T @ coefficients
        observer.public_questions = lambda: PublicQuestions(public, lambda positions: answers[positions])
    return observer


def attack_students(attack, candidates, public):
    """Return the attack's mean AUC over the four students of one round, and its queries for each graph."""
    everyone = np.arange(CANDIDATES)
    models = []
    for round_ in range(5):
        quarters = np.random.default_rng(round_).permutation(CANDIDATES) % 4
        for member in quarters == np.arange(4)[:, None]:
            models.append(KnownModel(student_of(member, candidates, public), everyone, member, round_))
    aucs = []
    for target in models[:4]:
        [verdict], queries = run_attack(attack, Experiment(target.observer, everyone, models[4:]))
        aucs.append(auc(verdict.score, target.member))
    return np.mean(aucs), queries


@pytest.mark.parametrize("public_count", [10, 80])
def test_the_trace_agrees_with_the_regression_on_each_molecules_pattern(molecules, public_count):
    candidates, public = molecules
    public = public.take(np.arange(public_count))
    answers = np.random.default_rng(1).normal(3, 2, size=(public_count, 2))
    traced = trace_back(candidates, PublicAnswers(public, answers))
    for column, dampings in enumerate(DAMPINGS):
        expected = plain_first_layer.traced_back(dense(candidates), dense(public), answers, *dampings)
        assert traced[:, column] == pytest.approx(expected, abs=0.01 * expected.std())


@pytest.mark.parametrize("each_task", [False, True])
def test_stacked_finds_members_that_only_the_public_answers_give_away(molecules, each_task):
    candidates, public = molecules
    assert attack_students(Stacked(each_task=each_task), candidates, None) == (0.5, 1)
    found, queries = attack_students(Stacked(each_task=each_task), candidates, public)
    assert found > 0.6
    assert queries == 2


def test_noise_on_the_public_answers_is_averaged_away(molecules):
    candidates, public = molecules
    rng = np.random.default_rng(0)
    observer = observer_of(lambda queries: torch.randn(len(queries), 1, 2).double(), candidates)
    observer.public_questions = lambda: PublicQuestions(public, lambda asked: rng.normal(5, 1, size=(len(asked), 2)))
    oracle = Oracle(observer, np.arange(CANDIDATES), "probabilities", 100, "")
    outputs = oracle._read_public(lambda _, answers: answers.outputs)
    assert outputs.mean() == pytest.approx(5, abs=0.03)
    assert outputs.std() == pytest.approx(0.1, rel=0.2)
    assert oracle.count == 100 * len(public)


def test_noise_that_depends_on_the_place_in_a_call_is_averaged_away_too(molecules):
    candidates, public = molecules
    truth = np.random.default_rng(0).normal(0, 10, size=(len(public), 2))

    def noise_by_place(count):
        return np.random.default_rng(1).normal(size=(count, 2))

    observer = observer_of(lambda queries: torch.tensor(noise_by_place(len(queries)))[:, None], candidates)
    observer.public_questions = lambda: PublicQuestions(public, lambda asked: truth[asked] + noise_by_place(len(asked)))
    oracle = Oracle(observer, np.arange(CANDIDATES), "probabilities", 100, "")
    errors = oracle._read_public(lambda _, answers: answers.outputs) - truth
    assert errors.std(0) == pytest.approx([0.1, 0.1], rel=0.3)


def test_an_attack_on_labels_gets_no_public_answers(molecules):
    observer = student_of(np.arange(CANDIDATES) < 20, *molecules)
    with pytest.raises(PermissionError):
        Oracle(observer, np.arange(CANDIDATES), "labels", 1, "")._read_public(trace_back)


def test_a_board_asks_about_the_public_molecules_where_a_defense_has_used_them():
    settings = {"models": ["mlp(width=8)"], "public": 40, "rounds": 3, "attacks": ["stacked"]}
    results = run(write_molecules(), defenses=["pseudo_label"], **settings)
    queries = results.attacks.set_index("defense").queries_per_graph
    assert queries["none"] == 1
    assert queries["pseudo_label"] == pytest.approx(1 + 40 / 120, abs=0.01)


def test_a_gnn_is_asked_about_a_files_molecules_in_the_columns_that_it_reads():
    Path("public.smi").write_text("\n".join("C" * length + end for length in range(1, 11) for end in ("Br", "S")))
    settings = {"models": ["gine"], "public": "public.smi", "rounds": 3, "attacks": ["stacked"], "train_size": 10}
    queries = (
        run(write_molecules(), defenses=["pseudo_label"], **settings).attacks.set_index("defense").queries_per_graph
    )
    assert queries["pseudo_label"] == pytest.approx(1 + 20 / 40)


@pytest.mark.parametrize(("defense", "asks"), [("pseudo_label", True), ("weight_decay", False)])
def test_train_asks_about_them_too(defense, asks, monkeypatch):
    rows = molecule_rows()
    Path("public.smi").write_text("\n".join(text for text, _ in rows[120:]))
    table = write_molecules(rows=rows[:120])
    release = release_of(table, defense, public="public.smi", epochs=2)
    split = hold_out(release.dataset, 0.3, seed=0)
    shapes = []

    def watched(data, public):
        shapes.append(public.outputs.shape)
        return trace_back(data, public)

    monkeypatch.setattr("bench.attacks.public_trace.trace_back", watched)
    measure(release, train(release, 0, split.training), split, seed=0, attacks=["stacked"])
    assert set(shapes) == ({(40, 2)} if asks else set())


def train_student_function(rows, public_smiles):
    """Return a function of SMILES that answers about the public molecules as a ridge regression on `rows` does.

    Its answers about all other molecules are noise, which says nothing about the rows.
    """
    vectors = fingerprints(rows.smiles)
    coefficients = np.linalg.solve(vectors @ vectors.T + np.eye(len(rows)), rows.logD)
    learnt = dict(zip(public_smiles, fingerprints(public_smiles) @ vectors.T @ coefficients, strict=True))
    noise_seed = int(abs(rows.logD.sum()) * 1e6)

    def noise(text):
        return np.random.default_rng([noise_seed, *text.encode()]).normal()

    return lambda smiles: [learnt[text] if text in learnt else noise(text) for text in smiles]


def fingerprints(smiles):
    morgan = GetMorganGenerator(radius=2, fpSize=512)
    return np.array([morgan.GetFingerprintAsNumPy(Chem.MolFromSmiles(text)) for text in smiles], float)


def test_an_assessment_that_is_told_of_the_public_molecules_finds_what_only_their_answers_give_away(monkeypatch):
    monkeypatch.setattr("bench.assessing.api._analog_leakage", lambda *_: {})
    monkeypatch.setattr("bench.assessing.attack_choice.adaptive_attacks", lambda _: ())
    table = assay_table().assign(logD=np.random.default_rng(0).normal(size=160)).sample(frac=1, random_state=0)
    members, non_members, public = table[:40], table[40:80], list(table.smiles[80:])
    train = partial(train_student_function, public_smiles=public)
    assess = partial(bench.assess, train(members), members, non_members, label="logD", train=train, references=8)
    assert assess(public=public).leakage > assess().leakage + 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"public": ["CCO"]}, "and train="),
        ({"public": "missing.smi", "train": print}, "does not exist"),
        ({"public": ["not a molecule"], "train": print}, "no valid SMILES"),
        ({"public": [], "train": print}, "no valid SMILES"),
        ({"public": 400, "train": print}, "a file or a list or column of SMILES, not int"),
    ],
)
def test_an_assessment_refuses_public_molecules_that_it_cannot_use(settings, message):
    table = assay_table().assign(logD=np.random.default_rng(0).normal(size=160))
    with pytest.raises(InputError, match=message):
        bench.assess(lambda smiles: np.zeros(len(smiles)), table[:40], table[40:80], label="logD", **settings)
