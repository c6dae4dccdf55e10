"""`train`, `predict` and `load`."""

import csv
import json
import random
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from torch_geometric.data import Batch

import bench
from bench.deploying import training
from bench.deploying.scaling import coarse_scaling
from bench.models.gnn import GNN
from bench.plugins.registry import Registry
from bench.training import seeded as seeds
from tests.support import (
    ROOT,
    assay_table,
    cli,
    count_trainings,
    molecule_rows,
    registry,
    write_molecules,
    write_plugin,
)
from tests.test_docs import blocks

PINNED = Path(__file__).with_name("format_1")
"""Of `molecule_rows()`, with gine(width=8) and label_smoothing. Never make it again."""
ROWS = molecule_rows(48)
SMILES = [text for text, _ in ROWS]


@pytest.fixture(autouse=True)
def built_in_defenses_read_once(monkeypatch):
    """Reading them takes longer than training these models."""
    for module in ("bench.protocol.plan", "bench.deploying.model"):
        monkeypatch.setattr(f"{module}.Registry", lambda files: Registry(own) if (own := list(files)) else registry())


def train(defense, *flags, rows=ROWS, out="model"):
    """Train gine, unless the flags name another model, on all rows and without measuring it."""
    table = write_molecules(rows=rows)
    flags = ("--model=gine", "--epochs=2", "--holdout=0", *flags)
    return cli("train", "--dataset", table, "--defense", defense, "--out", out, *flags)


def weights(folder="model"):
    return Path(folder, "weights.safetensors").read_bytes()


def card(folder="model"):
    return json.loads(Path(folder, "card.json").read_text())


def predicted(text, name="new.csv", folder=PINNED):
    Path(name).write_text(text)
    assert cli("predict", folder, name, "--out", "out.csv") == 0
    with open("out.csv", newline="") as file:
        return list(csv.reader(file))


def test_the_manual_s_private_example_runs_and_its_folder_has_an_epsilon_and_no_molecule():
    write_molecules(rows=ROWS)
    [line] = [block for block in blocks("deploying.md", "sh") if "dp_sgd" in block]
    assert cli(*shlex.split(line)[1:]) == 0
    assert card()["privacy"]["epsilon"] == 8
    assert card()["privacy"]["unit"] == "one molecule replaced by another, with all rows that repeat it"
    files = {path.name: path.read_bytes() for path in Path("model").iterdir()}
    assert set(files) - {".lock"} == {"card.json", "weights.safetensors"} and not Path("cache").exists()
    assert not [text for text in SMILES if text.encode() in b"".join(files.values())]
    assert all(f"`{key}`" in (ROOT / "docs" / "deploying.md").read_text() for key in card())


def test_all_rows_are_trained_on_with_the_suite_s_recipe_and_the_features_that_the_model_answers_from(monkeypatch):
    Path("s.toml").write_text("lr = 0.02\ntrain_size = 5\npublic = 10")
    recipes = count_trainings(monkeypatch)
    assert train("none", "s.toml") == 0
    assert (len(recipes[-1].graphs), recipes[-1].lr, recipes[-1].epochs) == (48, 0.02, 2)
    graphs = bench.load("model").graphs_for(SMILES)
    batch = Batch.from_data_list(graphs)
    assert torch.equal(batch.x, Batch.from_data_list(recipes[-1].graphs).x)
    model = GNN("gine", batch.num_node_features, 2, edge_features=batch.num_edge_features)
    model.load_state_dict({key[2:]: value for key, value in safetensors.torch.load(weights()).items()})
    expected = model.definition(batch.x, batch.edge_index, batch.batch, batch.edge_attr).softmax(1).detach().numpy()
    assert bench.load("model")(SMILES) == pytest.approx(expected, abs=1e-6)
    assert bench.load("model")(SMILES[7]) == pytest.approx(expected[7:8], abs=1e-6)
    assert card()["privacy"] is None


def test_a_seed_repeats_a_training_unless_it_is_private(monkeypatch):
    monkeypatch.setattr(training.secrets, "randbits", lambda _: 1)  # the 32 bits that could be guessed
    recipes, private = count_trainings(monkeypatch), "dp_sgd(noise_multiplier=1.0, epochs=1)"
    for defense, flags, same in (("none", ["--seed=1"], True), ("none", [], False), (private, ["--seed=1"], False)):
        assert train(defense, *flags, out="a") == train(defense, *flags, out="b") == 0
        assert (weights("a") == weights("b")) == same
    assert recipes[0].lr == 0.001


def test_a_secret_fills_the_whole_state_of_each_generator(graphs):
    def draws():
        step = bench.Step(bench.Recipe(graphs=graphs, classes=10), torch.nn.Linear(1, 1))
        with seeds.seeded(5):
            return step.batches(), torch.randint(2**16, (700,)).tolist(), np.random.rand(), random.random()

    before, twister = draws(), np.random.MT19937()
    with seeds.secret_seeds():
        first, again = draws(), draws()
        twister.state = {"bit_generator": "MT19937", "state": {"key": seeds._secret_words(5, "torch"), "pos": 624}}
    with seeds.secret_seeds():
        assert all(a != b for a, b in zip(first, draws(), strict=True))
    assert first == again and first[1] == (twister.random_raw(700) % 2**16).tolist() and draws() == before


def keys_that_differ(one, other):
    return {key for key in card(one) if card(one)[key] != card(other)[key]} - {"serve_seed", "weights_sha256"}


@pytest.mark.parametrize("defense", ["none", "dp_sgd(epsilon=4, epochs=1, batch_size=16)"])
def test_neither_the_card_nor_a_shape_shows_one_more_molecule(defense):
    assert train(defense, out="a") == train(defense, rows=[("N->[Pt+2]", 1), *reversed(ROWS)], out="b") == 0
    assert not keys_that_differ("a", "b")
    one, other = (safetensors.torch.load(weights(folder)) for folder in "ab")
    assert all(one[name].shape == other[name].shape for name in one)


def test_weights_show_a_value_only_if_five_members_have_it():
    """With one seed, the weights on a column that is never set are the same in every training."""

    def weights_on_bromine(count):
        bromides = [("C" * length + "Br", length % 2) for length in range(1, count + 1)]
        assert train("none", "--seed=0", "--model=gine(width=8)", rows=[*ROWS, *bromides]) == 0
        return safetensors.torch.load(weights())["0.encoder.weight"][:, card()["atoms"][0].index(35)]

    untrained = weights_on_bromine(0)
    assert torch.equal(weights_on_bromine(4), untrained)
    assert not torch.equal(weights_on_bromine(5), untrained)


@pytest.mark.parametrize(("silanes", "atoms_without_an_element"), [(1, 0), (5, 5)])
def test_other_elements_are_trained_on_as_carbon_while_they_are_rare(silanes, atoms_without_an_element, monkeypatch):
    recipes = count_trainings(monkeypatch)
    rows = [("C" * length + "[Si](C)(C)C", 1) for length in range(1, silanes + 1)]
    assert train("none", rows=[*ROWS, *rows]) == 0
    elements = Batch.from_data_list(recipes[-1].graphs).x[:, : len(card()["atoms"][0])]
    assert int((elements.sum(1) == 0).sum()) == atoms_without_an_element


def test_a_private_model_s_graphs_do_not_depend_on_the_other_members(monkeypatch):
    recipes = count_trainings(monkeypatch)
    assert train("dp_sgd(noise_multiplier=1, epochs=1)", rows=[*ROWS, ("CCBr", 1)]) == 0
    assert torch.equal(recipes[-1].graphs[-1].x, bench.load("model").graphs_for("CCBr")[0].x)


def test_rare_values_are_hidden_if_another_defense_voids_the_guarantee(monkeypatch):
    recipes = count_trainings(monkeypatch)
    plugin = write_plugin("unsafe", "class Unsafe(Defense):\n    name = 'unsafe'")
    assert train("dp_sgd(noise_multiplier=1, epochs=1) + unsafe", "--plugin", plugin, rows=[*ROWS, ("CCBr", 1)]) == 0
    assert card()["privacy"] is None
    assert not torch.equal(recipes[-1].graphs[-1].x, bench.load("model").graphs_for("CCBr")[0].x)


def test_a_class_that_one_molecule_has_is_refused(capsys):
    assert train("none", rows=[*ROWS, ("CCBr", 2)]) == 2
    assert "Only one molecule of screen has the class '2'" in capsys.readouterr().err


def test_a_model_of_numbers_answers_in_the_table_s_units_with_no_scale_on_its_card():
    table = assay_table(80)
    table.to_csv("assay.csv", index=False)
    flags = ["--label=logD", "--label=clearance", "--defense=none", "--epochs=100", "--seed=0", "--out=model"]
    assert cli("train", "--dataset=assay.csv", "--holdout=0", *flags) == 0
    assert (card()["centre"], card()["scale"]) == ([0, 0], [1, 1])
    predictions = bench.load("model").predict(table)
    for task in ("logD", "clearance"):
        squared_errors = (predictions[f"prediction_{task}"] - table[task]) ** 2
        assert squared_errors.mean() < 0.5 * table[task].var()


def test_the_scale_of_numbers_shows_neither_their_count_nor_an_outlier():
    values = np.linspace(70, 130, 101)  # their standard deviation is 17.5
    for more in ([], [77.7], [1e9], [np.nan]):
        centre, scale = coarse_scaling(np.append(values, more)[:, None])
        assert (centre.tolist(), scale.tolist()) == ([96], [16])
    with pytest.raises(bench.InputError, match="--range"):
        coarse_scaling(values[:, None] * 1e-100)


LAST_LAYER_PLUGINS = """
    class Frozen(Defense):
        name = "frozen"
        def configure(self, recipe):
            def step(recipe, model):
                model.requires_grad_(False).head.requires_grad_(True)
                return Step(recipe, model)
            return replace(recipe, step=step)
    class Refit(Defense):
        name = "refit"
        def fit(self, recipe, train):
            predict = train(recipe)
            predict.model.head.weight.data.add_(recipe.graphs[0].x.mean())
            return predict
"""


@pytest.mark.parametrize(
    ("defense", "warned"),
    [("linear_probe", True), ("frozen", True), ("refit", True), ("dropout", False), ("dp_sgd(epochs=1)", False)],
)
def test_a_last_layer_that_was_fitted_alone_must_not_be_published(defense, warned, capsys):
    plugins = ["--plugin", write_plugin("last", LAST_LAYER_PLUGINS)] if defense in ("frozen", "refit") else []
    assert train(defense, *plugins) == 0
    assert ("Do not publish" in capsys.readouterr().out.splitlines()[-1]) == warned


@pytest.mark.parametrize(("defense", "warned"), [("linear_probe", True), ("few_features(rate=0.5)", False)])
def test_a_fit_in_one_go_may_be_published_only_if_all_its_weights_are_coarsely_rounded(defense, warned, capsys):
    assert train(defense, "--model=mlp(width=8)") == 0
    assert ("Do not publish" in capsys.readouterr().out) == warned


def test_training_again_keeps_the_earlier_model_beside_the_folder_and_says_where(capsys):
    shutil.copytree(PINNED, "model")
    assert train("none") == 0
    assert weights("model-earlier-1") == weights(PINNED) != weights()
    assert str(Path("model-earlier-1").resolve()) in capsys.readouterr().out


@pytest.mark.parametrize("defense", ["split_ai(teachers=3, withheld=1)", "constant", "stash", "strangers"])
def test_a_defense_that_needs_what_it_kept_is_refused_after_one_epoch(defense, monkeypatch, capsys):
    source = """
        KEPT = []
        class Stash(Defense):
            name = "stash"
            def configure(self, recipe):
                KEPT.append(recipe.graphs)
                return recipe
            def serve(self, predict, generator):
                return lambda queries: (predict(queries) * (1 + len(KEPT))).log_softmax(-1)
        class Strangers(Defense):
            name = "strangers"
            def fit(self, recipe, train):
                predict, known = train(recipe), {g.x.numpy().tobytes() for g in recipe.graphs}
                member = lambda queries: torch.tensor([g.x.numpy().tobytes() in known for g in queries.graphs])
                return lambda queries: (predict(queries) * member(queries)[:, None, None]).log_softmax(-1)
    """
    recipes = count_trainings(monkeypatch)
    assert train(defense, "--plugin", write_plugin("keeping", source)) == 2
    assert "needs its members to answer" in capsys.readouterr().err
    assert not Path("model").exists() and {recipe.epochs for recipe in recipes} <= {1}


def test_serve_is_kept_and_its_noise_is_new_with_each_load():
    assert train("output_noise(sigma=50) + label_only", "--model", "gcn") == 0
    one, other = (bench.load("model")(SMILES) for _ in range(2))
    assert set(one.ravel()) == {0, 1} and (one != other).any()


def test_a_plug_in_that_serves_must_be_given_again_unchanged():
    source = """
        class Pair(Defense):
            name = "pair"
            def fit(self, recipe, train):
                a, b = train(recipe), train(recipe)
                return lambda queries: a(queries).logaddexp(b(queries)).log_softmax(-1)
            def serve(self, predict, generator):
                shift = torch.rand(2, generator=generator)
                return lambda queries: (predict(queries) + shift).log_softmax(-1)
    """
    plugin = write_plugin("pair", source)
    assert train("pair", "--plugin", plugin) == 0 and "1.head.bias" in safetensors.torch.load(weights())
    assert (bench.load("model", [plugin])(SMILES) == bench.load("model", [plugin])(SMILES)).all()
    with pytest.raises(bench.InputError, match="Give its file with --plugin"):
        bench.load("model")
    with pytest.raises(bench.InputError, match="has changed since training"):
        bench.load("model", [write_plugin("pair", source.replace("+ shift", "- shift"))])


def test_public_molecules_come_from_a_file_of_their_own(capsys):
    defense = "pretrain(epochs=1) + dp_sgd(noise_multiplier=1.0, epochs=1)"
    assert train(defense) == 2 and "--public FILE" in capsys.readouterr().err
    Path("public.smi").write_text("\n".join(text for text, _ in molecule_rows()[100:120]))
    assert train(defense, "--public", "public.smi") == 0 and card()["privacy"]["epsilon"] > 0
    assert "if neither is some form of a molecule of --public" in card()["privacy"]["unit"]


def test_rows_of_the_secret_table_are_removed_from_the_public_molecules_and_counted(monkeypatch, capsys):
    recipes = count_trainings(monkeypatch)
    rows = [*ROWS, ("CCCCCBr", "")]
    others = [text for text, _ in molecule_rows()[100:110]]
    Path("library.smi").write_text("\n".join([*others, *SMILES[:2], "BrCCCCC"]))
    assert train("pate(teachers=2)", "--public", "library.smi", rows=rows) == 0
    assert len(recipes[-1].graphs) == 10
    assert "library.smi: removed 3 molecules" in capsys.readouterr().out
    assert train("pate(teachers=2)", "--public", "screen.csv", out="other") == 2
    assert "Every valid molecule of screen.csv is also in the secret table" in capsys.readouterr().err


def test_a_stack_that_picks_its_members_states_no_epsilon():
    assert train("subsample + dp_sgd(noise_multiplier=1, epochs=1)") == 0
    assert card()["privacy"] is None


def test_bad_input_is_refused_before_any_training(toy, monkeypatch, capsys):
    recipes = count_trainings(monkeypatch)
    for defense, flags, reason in (
        ("dropout(p=[0.1, 0.2])", [], "several models"),
        ("none", ["--model", "gin(width=[8, 16])"], "several models"),
        ("none", ["--dataset", toy], "not a table of molecules"),
        ("none", ["--out", "."], "holds screen.csv"),
        ("none", ["--out", "screen.csv"], "Cannot write"),
        ("none", ["--public", "400"], "does not exist"),
    ):
        assert train(defense, *flags) == 2 and reason in capsys.readouterr().err
    assert not recipes


def test_each_of_more_than_two_classes_gets_a_column():
    assert train("none", rows=[(text, ("low", "mid", "high")[i % 3]) for i, text in enumerate(SMILES)]) == 0
    header, row = predicted("smiles\nCCO\n", folder="model")
    assert header == ["smiles", "p_high", "p_low", "p_mid"] and sum(map(float, row[1:])) == pytest.approx(1)


def test_a_folder_of_format_1_gives_the_answers_that_it_gave():
    expected = pd.read_csv(PINNED.with_suffix(".csv"))
    assert bench.load(PINNED).predict(expected.smiles).p.tolist() == pytest.approx(expected.p.tolist(), abs=1e-5)


def test_a_defense_is_loaded_with_the_parameters_that_it_had_and_not_today_s_defaults():
    shutil.copytree(PINNED, "model")
    part = {"spec": "output_noise", "params": {"sigma": 0}, "serves": True, "plugin": None}
    Path("model/card.json").write_text(json.dumps(card() | {"defenses": [part]}))
    assert bench.load("model")(SMILES) == pytest.approx(bench.load(PINNED)(SMILES))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format": 2}, "newer Leakboard"),
        ({"weights_sha256": "0"}, "damaged"),
        ({"classes": []}, "classes"),
        ({"model": "gcn"}, "state_dict"),
        ({"defenses": [{"spec": "open('x', 'w')", "params": {}, "serves": True, "plugin": None}]}, "SPEC"),
    ],
)
def test_a_changed_folder_is_refused(change, reason):
    shutil.copytree(PINNED, "model")
    Path("model/card.json").write_text(json.dumps(card() | change))
    with pytest.raises(bench.InputError, match=reason):
        bench.load("model")


def test_every_row_is_kept_in_order_and_text_stays_text(capsys, monkeypatch):
    monkeypatch.setattr("bench.deploying.model.MOLECULES_AT_ONCE", 3)
    monkeypatch.setattr("bench.deploying.features.MOLECULES_AT_ONCE", 2)
    text = f"id,SMILES,p\n007,CCO,-1.50\n=1+1,C1CC,NA\n,,\n3,{'C' * 1001},\n4,OCC,\n5,[Pt],\n6,CCCN,\n"
    header, *rows = predicted(text)
    assert header == ["id", "SMILES", "given_p", "p"] and rows[0][2] == "-1.50" and rows[1][2] == "NA"
    assert [row[0] for row in rows] == ["007", "'=1+1", "", "3", "4", "5", "6"]
    alone = [bench.load(PINNED)(row[1])[0, 1] for row in rows]
    assert [float(row[3] or "nan") for row in rows] == pytest.approx(alone, abs=1e-6, nan_ok=True)
    assert [bool(row[3]) for row in rows] == [True, False, False, False, True, True, True]
    assert alone[0] == alone[4] != alone[6]
    said = capsys.readouterr().out
    assert "3 of them are left empty" in said and "line 3" in said and "1 have a kind of atom" in said


@pytest.mark.parametrize("header", ["smiles\n", "Canonical SMILES\n", "compound\n", ""])
def test_a_single_column_is_a_table(header):
    rows = predicted(f"{header}CCO\n\nCCN\nCCCC\nnot a molecule\n")[1:]
    assert [(text, bool(p)) for text, p in rows] == [
        *(("CCO", True), ("", False), ("CCN", True), ("CCCC", True), ("not a molecule", False))
    ]


def test_neither_the_input_nor_another_file_is_lost():
    Path("out.csv").write_text("mine")
    assert len(predicted("CCO")) == 2 and Path("replaced/1/out.csv").read_text() == "mine"
    Path("link.csv").symlink_to("new.csv")
    for out in ("new.csv", "link.csv", "card.json"):
        assert cli("predict", PINNED, "new.csv", "--out", out) == 2
    assert Path("new.csv").read_text() == "CCO"
