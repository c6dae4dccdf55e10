"""Runs whose public graphs are the molecules of a file."""

import shutil
from pathlib import Path

import pytest
import torch

from bench import InputError
from bench.data import public_molecules
from bench.protocol.suite import load_suite
from bench.results.merging import merge
from bench.running.machine import Machine
from tests.support import cli, count_trainings, molecule_rows, run, write_molecules

SECRET = molecule_rows(40)
PUBLIC = [smiles for smiles, _ in molecule_rows()[100:112]]
STUDENT = "pate(teachers=2)"


def write_public(name="public.smi", smiles=PUBLIC):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(smiles))
    return name


def plan(public, suite=None, **settings):
    flags = {"datasets": [write_molecules(rows=SECRET)], "models": ["gine"], "public": public}
    return Machine.resolve().plan(load_suite(suite, flags | settings))


def first_recipe(public, **settings):
    return plan(public, **settings).cells[0].targets("clean")[0].recipe()


def test_a_file_sets_no_row_aside_and_its_labels_and_secret_molecules_never_reach_a_defense():
    rows = [*((smiles, 1) for smiles in PUBLIC), (f"{SECRET[0][0]}.Cl", 0), SECRET[5]]
    recipe = first_recipe(write_molecules("public.csv", rows))
    assert len(recipe.graphs) == 10
    assert len(recipe.public) == len(PUBLIC)
    assert all(graph.y is None for graph in recipe.public)
    assert len(first_recipe(8).graphs) == 8


def test_a_secret_row_without_a_label_is_removed_from_the_public_molecules_too():
    table = write_molecules("gaps.csv", [*SECRET, (PUBLIC[0], "")])
    assert len(first_recipe(write_public(), datasets=[table]).public) == len(PUBLIC) - 1


@pytest.mark.parametrize("model", ["gine", "gcn"])
def test_a_public_molecule_gets_the_features_that_it_would_have_as_a_row_of_the_table(model):
    larger_table = write_molecules("larger.csv", [*SECRET, (PUBLIC[0], 1)])
    as_row = plan(0, datasets=[larger_table]).datasets["larger"].view(edges=model == "gine", codes=False).data(40)
    # The selenium gives the file a one-hot column that the table lacks.
    public = first_recipe(write_public(smiles=[PUBLIC[0], "C[Se]C"]), models=[model]).public
    selenide, as_public = sorted(public, key=lambda graph: graph.num_nodes)
    for key in as_public.keys():  # noqa: SIM118
        assert torch.equal(as_public[key], as_row[key])
    assert ("edge_attr" in as_public) == (model == "gine")
    assert sorted(selenide.x.sum(1).tolist()) == [8, 9, 9]


def test_mlp_gets_the_vector_that_a_public_molecule_would_have_as_a_row_of_the_table():
    larger_table = write_molecules("larger.csv", [*SECRET, ("C[Se]CCO", 1)])
    as_row = plan(0, datasets=[larger_table]).datasets["larger"].as_vectors().data(40)
    [as_public] = first_recipe(write_public(smiles=["OCC[Se]C", SECRET[3][0]]), models=["mlp"]).public
    assert torch.equal(as_public.x, as_row.x)


def test_boards_merge_and_share_the_store_only_if_their_public_molecules_are_the_same(monkeypatch):
    def board(public, defense):
        return run(write_molecules(rows=SECRET), models=["gine"], defenses=[defense], public=public, epochs=1)

    first = board(write_public(), STUDENT)
    assert "public_data" in first.leaderboard.set_index("defense")["flags"][STUDENT]
    trainings = count_trainings(monkeypatch)
    renamed = board(Path(write_molecules("renamed.csv", [(smiles, 0) for smiles in PUBLIC[::-1]])), STUDENT)
    assert not trainings
    assert len(merge({"first": first, "renamed": renamed})[0].records) == 2

    other = board(write_public(smiles=[*PUBLIC[1:], "CCCCS"]), STUDENT)
    assert any(len(recipe.graphs) == len(PUBLIC) for recipe in trainings)
    with pytest.raises(InputError, match=r"`public` is 12 molecules \(h\w+\) in the first and 12 molecules"):
        merge({"first": first, "other": other})


def test_tables_that_remove_different_public_molecules_do_not_share_the_store():
    keys = []
    for unlabelled in PUBLIC[:2]:
        table = write_molecules("gaps.csv", [*SECRET, (unlabelled, "")])
        keys.append(plan(write_public(), datasets=[table]).cells[0].store_keys)
    assert not set(keys[0]) & set(keys[1])


def test_a_defense_that_reads_no_public_graph_has_none_built(monkeypatch):
    monkeypatch.setattr("bench.protocol.public_set.PublicSet._graph", lambda *_: pytest.fail("a graph was built"))
    results = run(
        write_molecules(rows=SECRET), models=["gine"], defenses=["subsample"], public=write_public(), epochs=1
    )
    assert results.leaderboard.leakage.notna().all()


def test_many_plans_parse_the_file_once(monkeypatch):
    file = write_public(smiles=[*PUBLIC, "CCCCCCCCS"])
    plan(file)
    monkeypatch.setattr(public_molecules, "read_structures", lambda *_: pytest.fail("it was parsed again"))
    assert len(first_recipe(file, seed=1, models=["gine", "gcn"]).public) == len(PUBLIC) + 1


def test_a_suite_finds_the_file_from_its_own_folder_and_a_flag_from_the_current_one():
    write_public("suites/public.smi")
    write_public("public.smi", PUBLIC[:5])
    Path("suites/s.toml").write_text('public = "public.smi"')
    assert len(first_recipe(None, suite="suites/s.toml").public) == len(PUBLIC)
    assert len(first_recipe("public.smi", suite="suites/s.toml").public) == 5
    assert len(first_recipe("6", suite="suites/s.toml").public) == 6


def test_the_command_of_a_run_names_the_file_so_that_it_is_read_as_a_file(tmp_path):
    write_public("12")
    write_public("library/public.smi")
    for public, flag in ((tmp_path / "library/public.smi", "library/public.smi"), ("./12", "./12"), ("13", "13")):
        assert load_suite(None, {"public": public}).command == f"leakboard run --public {flag}"
    assert len(first_recipe("./12").public) == len(PUBLIC)


def test_a_bad_public_file_is_refused_before_any_training(toy, monkeypatch, capsys):
    trainings = count_trainings(monkeypatch)
    table = write_molecules(rows=SECRET)
    shutil.copy(write_public(), "12")
    Path("quoted.toml").write_text('public = "20"')
    for flags, reason in (
        (["--dataset", table, "--public", "missing.smi"], "the file 'missing.smi' does not exist"),
        (["--dataset", table, "--public", "0.2"], "--public takes a whole number or a file"),
        (["--dataset", table, "--public", "-1"], "greater than or equal to 0"),
        (["--dataset", table, "--public", "."], "is a folder"),
        (["--dataset", table, "--public", "12"], "Write ./12 for the file"),
        (["--dataset", table, "--public", table], "Every valid molecule of screen.csv is also in the secret table"),
        (["--dataset", toy, "--public", "public.smi"], "TOY is not a table of molecules"),
        (["quoted.toml", "--dataset", table], "Write a number of graphs without quotes"),
    ):
        assert cli("run", *flags, "--jobs", 0) == 2
        assert reason in capsys.readouterr().err
    assert not trainings
