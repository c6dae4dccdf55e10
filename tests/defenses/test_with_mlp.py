"""The defenses with the model `mlp`, which reads each molecule as one vector."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch
from torch_geometric.data import Batch

from bench import Queries, Recipe
from bench.models.queries import check_answer
from bench.plugins.built_in import BUILT_IN_DEFENSES
from bench.training.model_builder import build_model
from bench.training.recipe import Architecture
from defenses.pretrain import ContrastStep
from tests import golden
from tests.support import fit, read_table, registry, stack_of, write_molecules

MLP = Architecture("mlp", 16)


@cache
def molecules():
    with TemporaryDirectory() as folder:
        return read_table(write_molecules(Path(folder, "screen.csv"))).as_vectors()


def members():
    return [molecules().data(position) for position in range(24)]


def unlabelled(start, stop):
    return [molecules().data(position, labelled=False) for position in range(start, stop)]


def fitted(spec):
    return fit(spec, members(), classes=2, model=MLP, public=unlabelled(100, 120), epochs=5)


@pytest.mark.parametrize("name", [name for name in BUILT_IN_DEFENSES if name not in ("none", "drop_edge")])
def test_every_defense_but_drop_edge_changes_the_answers_of_mlp(name):
    assert not registry().defenses[name].cls.needs_edges
    queries = Queries(unlabelled(0, 60))
    spec = golden.SETTINGS.get(name, [name])[0]
    answers = check_answer(fitted(spec).serve("test")(queries), queries, 2)
    assert abs(answers - fitted("none").predict(queries).numpy()).max() > 1e-4


@pytest.mark.parametrize("epsilon", [1, 3, 8])
@pytest.mark.parametrize("spec", ["pate(teachers=2, epsilon={})", "pretrain(epochs=1) + dp_sgd(epochs=1, epsilon={})"])
def test_private_learning_from_public_molecules_spends_the_epsilon_that_it_is_given(spec, epsilon):
    spent, _ = fitted(spec.format(epsilon)).guarantee()
    assert epsilon - 1e-3 < spent <= epsilon


def test_pretraining_damages_a_share_of_the_features_of_every_molecule():
    recipe = Recipe(graphs=unlabelled(0, 40), classes=2, model=MLP)
    model = build_model(recipe)
    step = ContrastStep(0.3, recipe, model)
    inputs = []
    model.layers[0].register_forward_pre_hook(lambda _, given: inputs.append(given[0]))
    step.backward(Batch.from_data_list(recipe.graphs), 0)
    kept_shares = inputs[-1].count_nonzero(1) / inputs[0].count_nonzero(1)
    assert float(kept_shares.mean()) == pytest.approx(0.7, abs=0.03)
    assert 0.4 < kept_shares.min() < kept_shares.max() < 0.95


def test_the_random_input_of_hamp_is_one_vector_of_bits():
    asked = []

    def predict(queries):
        asked.append(queries)
        return torch.zeros(len(queries), queries.copies, 2, dtype=torch.float64).log_softmax(-1)

    stack_of("hamp")[0].serve(predict, torch.Generator().manual_seed(0))(Queries(unlabelled(0, 5)))
    [decoys] = asked[-1].x
    assert decoys.shape == (5, 1, molecules().features)
    assert decoys.unique().tolist() == [0, 1]


def test_the_linear_probe_leaves_the_first_layer_of_mlp_as_it_was_drawn():
    weights = fitted("linear_probe").predict.model.layers[0].weight
    others = fit("linear_probe", members()[:12], classes=2, model=MLP).predict.model.layers[0].weight
    assert torch.equal(weights, others)
