"""The methods of `Queries`, which must give the same in the compact form as on a list of graphs."""

import pytest
import torch

from bench import Queries
from bench.models.predictor import ModelPredictor
from tests.models.test_gnn import assert_alike, awkward, compact
from tests.reference import plain

each_form = pytest.mark.parametrize("held", [lambda queries: queries, compact], ids=["graphs", "compact"])


def copies_of(graphs, count=3):
    """Return each graph's copies as graphs of their own, and the queries about them."""
    clones = [plain.perturbed_copies(graph, count, 1.0) for graph in graphs]
    return clones, Queries(graphs, [torch.stack([clone.x for clone in own]) for own in clones])


@each_form
@pytest.mark.parametrize("hooked", [False, True])
def test_selected_copies_are_answered_as_they_are_among_all(held, hooked):
    model, graphs = awkward("gine", 0)
    if hooked:  # The kernels know nothing of hooks, so the general path takes over.
        model.convs[0].register_forward_hook(lambda module, inputs, output: 2 * output)
    clones, queries = copies_of(graphs)
    wanted = torch.rand(len(graphs), 3) < 0.6
    expected = torch.stack([plain.log_probs(model, own) for own in clones])[wanted]
    predict = ModelPredictor(model)

    selected = held(queries).select(wanted)
    assert_alike([predict(selected)[:, 0]], [expected])
    assert_alike([predict(selected.with_features(lambda x: x))[:, 0]], [expected])
    every_other = torch.arange(len(selected))[:, None] % 2 == 0
    assert_alike([predict(selected.select(every_other))[:, 0]], [expected[::2]])
    assert_alike([predict(Queries(selected.graphs, selected.x))[:, 0]], [expected])


@each_form
@pytest.mark.parametrize("wanted", [torch.ones(6, 2).bool(), torch.ones(6, 3), torch.zeros(6, 3).bool()])
def test_a_selection_of_another_shape_or_type_or_of_nothing_is_refused(held, wanted):
    queries = held(copies_of(awkward("gcn", 0)[1])[1])
    with pytest.raises(ValueError, match=r"select takes bool|at least one graph"):
        queries.select(wanted)


@each_form
def test_node_counts_and_mean_features_are_those_of_each_copy(held):
    graphs = awkward("gcn", 0)[1]
    clones, queries = copies_of(graphs)
    counts = torch.tensor([graph.num_nodes for graph in graphs])
    means = torch.stack([torch.stack([clone.x.double().mean(0) for clone in own]) for own in clones])
    assert torch.equal(held(queries).node_counts(), counts)
    torch.testing.assert_close(held(queries).mean_features(), means)

    wanted = torch.rand(len(graphs), 3) < 0.6
    selected = held(queries).select(wanted)
    assert torch.equal(selected.node_counts(), counts[wanted.nonzero()[:, 0]])
    torch.testing.assert_close(selected.mean_features()[:, 0], means[wanted])


def test_changing_the_features_of_compact_copies_reaches_their_zeros_and_leaves_the_original():
    model, graphs = awkward("gcn", 0)
    clones, queries = copies_of(graphs)
    held = compact(queries)
    changed = held.with_features(lambda x: x.add_(1))
    shifted = [[clone.clone().update({"x": clone.x + 1}) for clone in own] for own in clones]
    assert_alike([ModelPredictor(model)(changed)], [torch.stack([plain.log_probs(model, own) for own in shifted])])
    torch.testing.assert_close(held.x, queries.x)


def test_models_of_every_kind_can_be_asked_the_same_compact_queries():
    graphs = awkward("gcn", 0)[1]
    clones, queries = copies_of(graphs)
    held = compact(queries)
    for name in ("gcn", "sage", "gine", "gin", "gcn"):
        model = awkward(name, 0)[0]
        assert_alike([ModelPredictor(model)(held)], [torch.stack([plain.log_probs(model, own) for own in clones])])


@each_form
def test_a_copy_has_the_hash_that_it_has_as_a_graph_alone(held):
    clones, queries = copies_of(awkward("gine", 0)[1])
    assert held(queries).hashes().tolist() == [[int(Queries([clone]).hashes()) for clone in own] for own in clones]


def test_any_change_to_a_graph_changes_its_hash():
    graph = awkward("gine", 0)[1][4]
    changes = [
        {},
        {"x": graph.x.nextafter(graph.x * 2)},
        {"x": graph.x.flip(0)},
        {"x": graph.x.flip(1)},
        {"x": torch.cat([graph.x, torch.zeros(1, 5)])},
        {"edge_index": graph.edge_index.flip(0)},
        {"edge_index": graph.edge_index.flip(1)},
        {"edge_attr": graph.edge_attr.flip(0)},
    ]
    hashes = Queries([graph.clone().update(change) for change in changes]).hashes()
    assert len(hashes.unique()) == len(changes)


@each_form
def test_queries_give_the_numbers_of_features(held):
    graphs = awkward("gine", 0)[1]
    queries = held(Queries(graphs))
    assert (queries.features, queries.edge_features) == (5, 2)
    for graph in graphs:
        del graph.edge_attr
    assert held(Queries(graphs)).edge_features == 0
