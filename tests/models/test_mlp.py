"""The model `mlp`: its fast paths against their plain twins, and its private step."""

import copy
from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from pytorch_lightning import Callback
from torch.nn.utils import parameters_to_vector
from torch_geometric.data import Batch, Data

from bench import InputError, Queries, Recipe, Step, per_graph_gradients
from bench.models.mlp import MLP
from bench.models.predictor import ModelPredictor
from bench.plugins.models import parse_models
from bench.training.clipping import clipped_gradient_sums
from bench.training.defense import configure_all
from bench.training.lightning import fit_model
from bench.training.recipe import Architecture, cross_entropy
from bench.training.schedule import default_epochs
from bench.training.seeded import seeded
from bench.training.trajectory import Arithmetic, Trajectory
from tests.support import registry

FEATURES = 40
NO_EDGES = torch.empty(2, 0, dtype=torch.int64)


def molecules(kind="classes", count=24):
    """Return graphs of one node, most of whose features are 0. Labels that are not classes have a gap."""
    generator = torch.Generator().manual_seed(0)
    graphs = []
    for position in range(count):
        x = torch.randn(1, FEATURES, generator=generator) * (torch.rand(FEATURES, generator=generator) < 0.2)
        y = torch.tensor([position % 3])
        if kind != "classes":
            y = (torch.rand(1, 3, generator=generator) < 0.5).float().index_fill(1, y, torch.nan)
        graphs.append(Data(x=x, edge_index=NO_EDGES, y=y))
    return graphs


def new_model(layers):
    with seeded(0):
        return MLP(FEATURES, 3, width=8, layers=layers)


def recipe_of(spec, kind="classes", layers=2):
    [stack] = registry().stacks(spec)
    model = Architecture("mlp", width=8, layers=layers)
    base = Recipe(graphs=molecules(kind), classes=3, kind=kind, model=model, epochs=5, batch_size=10, lr=1e-3)
    return configure_all([choice.make() for choice in stack], base)[0]


def trained_weights(recipe, trajectory=None):
    with seeded(0):
        model, _ = fit_model(recipe, "cpu", trajectory)
    return parameters_to_vector(model.parameters())


def gradients_by_a_loop(model, graphs):
    """Return each molecule's gradient over all parameters, [molecules, weights]."""
    rows = []
    for graph in graphs:
        loss = F.cross_entropy(model(graph.x), graph.y)
        rows.append(parameters_to_vector(torch.autograd.grad(loss, list(model.parameters()))))
    return torch.stack(rows)


@pytest.mark.parametrize(
    ("spec", "kind", "layers"),
    [
        ("none", "classes", 2),
        ("weight_decay(strength=0.01)", "numbers", 1),
        ("dropout", "yes_no", 3),
        ("dropout + feature_noise + label_smoothing", "classes", 2),
    ],
)
def test_the_fast_step_gives_the_weights_that_lightning_does(spec, kind, layers):
    recipe = recipe_of(spec, kind, layers)
    trajectory = Trajectory()
    fast = trained_weights(recipe, trajectory)
    by_lightning = trained_weights(replace(recipe, callbacks=(Callback,)))
    start = trained_weights(replace(recipe, lr=0.0))
    assert trajectory.arithmetic is not Arithmetic.AUTOGRAD
    assert torch.equal(trained_weights(replace(recipe, step=partial(Step))), by_lightning)
    assert (fast - by_lightning).norm() < 1e-3 * (by_lightning - start).norm()


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_each_molecules_gradient_and_their_clipped_sum_are_those_of_a_loop(layers):
    model = new_model(layers)
    graphs = molecules()
    batch = Batch.from_data_list(graphs)
    expected = gradients_by_a_loop(model, graphs)
    gradients = per_graph_gradients(model, batch, cross_entropy)
    torch.testing.assert_close(torch.cat([each.flatten(1) for each in gradients.values()], 1), expected)

    lengths = expected.norm(dim=1, keepdim=True)
    clip = float(lengths.median())  # so that half of the molecules are clipped
    sums = clipped_gradient_sums(model, batch, cross_entropy, clip)
    clipped_sum = parameters_to_vector(sums[parameter] for parameter in model.parameters())
    torch.testing.assert_close(clipped_sum, (expected * (clip / lengths).clamp(max=1)).sum(0))


@pytest.mark.parametrize("kind", ["classes", "numbers"])
def test_dp_sgd_gives_the_same_weights_whether_it_or_opacus_clips(kind):
    # Batches of two are sometimes empty. A callback makes the step hand every molecule's gradient to Opacus.
    recipe = recipe_of("dropout + dp_sgd(noise_multiplier=0.05, clip=0.5, epochs=3, batch_size=2)", kind)
    by_opacus = trained_weights(replace(recipe, callbacks=(Callback,)))
    torch.testing.assert_close(trained_weights(recipe), by_opacus, atol=1e-4, rtol=0)


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_copies_are_answered_as_the_module_answers_each(layers, is_sparse):
    model = new_model(layers)
    graphs = molecules(count=5)
    graphs[1].x.zero_()
    factors = torch.rand(4, 1, FEATURES)
    copies = [graph.x * factors if is_sparse else graph.x + factors for graph in graphs]
    expected = model(torch.stack(copies)[:, :, 0]).double().log_softmax(-1)
    predict = ModelPredictor(model)
    queries = Queries._of_table(Queries(graphs, copies)._compact()[0])
    wanted = torch.arange(20).view(5, 4) % 3 == 0
    torch.testing.assert_close(predict(queries), expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(predict(queries.select(wanted))[:, 0], expected[wanted], atol=1e-5, rtol=0)


def test_a_model_with_a_hook_takes_no_fast_path():
    plain = new_model(2)
    hooked = copy.deepcopy(plain)
    hooked.layers[0].register_forward_hook(lambda layer, inputs, output: output * 0)
    graphs = molecules()
    queries = Queries(graphs, [graph.x.expand(2, 1, FEATURES) for graph in graphs])
    expected = plain.head.bias.double().log_softmax(0).expand(len(graphs), 2, 3)
    torch.testing.assert_close(ModelPredictor(hooked)(queries), expected)
    gradients = per_graph_gradients(hooked, Batch.from_data_list(graphs), cross_entropy)
    assert not gradients[hooked.layers[0].weight].any()


def test_a_graph_of_several_nodes_counts_as_their_mean():
    predict = ModelPredictor(new_model(2))
    x = torch.randn(3, FEATURES)
    answers = predict(Queries([Data(x=x, edge_index=NO_EDGES), Data(x=x.mean(0, keepdim=True), edge_index=NO_EDGES)]))
    torch.testing.assert_close(answers[0], answers[1], atol=1e-6, rtol=0)


def test_a_larger_table_gets_more_steps_and_fewer_epochs():
    sizes = [100, 300, 1000, 5000, 33_000]
    epochs = [default_epochs(size) for size in sizes]
    steps = [size * count for size, count in zip(sizes, epochs, strict=True)]
    assert epochs == sorted(epochs, reverse=True)
    assert steps == sorted(steps)
    assert default_epochs(200_000) >= 1


def test_a_readout_is_refused():
    with pytest.raises(InputError, match="has no readout"):
        parse_models("mlp(readout='sum')")
