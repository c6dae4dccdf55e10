import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch_geometric.data import Batch, Data

from bench import Queries, per_graph_gradients
from bench.models.copy_table import CopyTable
from bench.models.draws import perturb
from bench.models.gnn import GNN, MODELS
from bench.models.kernels.arrays import Sparse, compress
from bench.models.predictor import ModelPredictor
from bench.models.queries import check_answer
from bench.models.union import Union
from bench.training.recipe import cross_entropy
from tests.reference import plain

each_model = pytest.mark.parametrize("name", MODELS)
SHAPES = [{}, {"width": 5, "layers": 1, "readout": "max"}, {"width": 130, "layers": 3, "readout": "sum"}]
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=["usual", "narrow", "wide"])


def awkward(name, seed, **shape):
    """A model with no parameter at 0, and graphs with one node, isolated nodes, loops and repeated one-way edges."""
    torch.manual_seed(seed)
    model = GNN(name, 5, 3, edge_features=2, **shape)
    for parameter in model.parameters():
        parameter.data += 0.03 * torch.randn_like(parameter)
    graphs = [
        Data(
            x=torch.randn(n, 5) * (torch.rand(n, 5) < 0.7),
            edge_index=torch.randint(n, (2, e)),
            edge_attr=torch.randn(e, 2).relu(),
            y=torch.randint(3, (1,)),
        )
        for n, e in [(1, 0), (4, 0), (7, 4), (1, 1), (9, 30), (2, 5)]
    ]
    graphs[1].x[1] = graphs[1].x[0]  # they tie for a maximum
    return model, graphs


def compact(queries):
    """Return the same queries in the form in which attacks make them. A copy must be zero wherever its graph is."""
    union = Union.of(queries.graphs)
    pointer, column, _ = compress(union.x)
    values = torch.cat(queries.x, dim=1).numpy()[:, union.x != 0]
    return Queries._of_table(CopyTable(union, Sparse(pointer, column, np.ascontiguousarray(values))))


def perturbed_zeros(count, seed, first, copies, low, high):
    return perturb(
        np.zeros(count, np.float32), np.array([0, count], np.uint32), np.array([seed]), first, copies, low, high
    )


def assert_alike(fast, twin):
    for one, other in zip(fast, twin, strict=True):
        torch.testing.assert_close(one, other, atol=2e-5 * max(1, float(other.detach().abs().max())), rtol=1e-4)


@each_model
@each_shape
@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_logits_and_gradients_agree_with_pyg(name, shape, seed):
    model, graphs = awkward(name, seed, **shape)
    batch = Batch.from_data_list(graphs)
    assert model.can_fuse(batch.x)
    inputs = (batch.x, batch.edge_index, batch.batch, batch.edge_attr)
    fast, twin = model(*inputs), plain.logits(model, *inputs)
    assert_alike([fast], [twin])
    assert_alike(*(torch.autograd.grad(F.cross_entropy(z, batch.y), list(model.parameters())) for z in (fast, twin)))


@each_model
@pytest.mark.parametrize("nodes", [63, 64, 65, 150])
def test_gradients_agree_with_pyg_where_a_graph_has_more_nodes_than_a_mask_has_bits(name, nodes):
    model, graphs = awkward(name, nodes)
    edge_index = torch.randint(nodes, (2, 2 * nodes))
    large = Data(x=torch.randn(nodes, 5), edge_index=edge_index, edge_attr=torch.rand(2 * nodes, 2), y=graphs[0].y)
    batch = Batch.from_data_list([graphs[2], large])
    inputs = (batch.x, batch.edge_index, batch.batch, batch.edge_attr)
    losses = [F.cross_entropy(logits, batch.y) for logits in (model(*inputs), plain.logits(model, *inputs))]
    assert_alike(*(torch.autograd.grad(loss, list(model.parameters())) for loss in losses))


@each_model
@pytest.mark.parametrize(("features", "width"), [(21, 64), (64, 130), (65, 64)])
def test_gradients_agree_with_pyg_where_most_of_many_features_are_set(name, features, width):
    model = GNN(name, features, 3, edge_features=2, width=width)
    graphs = []
    for nodes, share_set in [(70, 0.9), (5, 0.1), (9, 0.9)]:
        x = torch.randn(nodes, features) * (torch.rand(nodes, features) < share_set)
        edge_index = torch.randint(nodes, (2, 2 * nodes))
        graphs.append(Data(x=x, edge_index=edge_index, edge_attr=torch.rand(2 * nodes, 2), y=torch.randint(3, (1,))))
    batch = Batch.from_data_list(graphs)
    assert model.can_fuse(batch.x)
    inputs = (batch.x, batch.edge_index, batch.batch, batch.edge_attr)
    losses = [F.cross_entropy(logits, batch.y) for logits in (model(*inputs), plain.logits(model, *inputs))]
    assert_alike(*(torch.autograd.grad(loss, list(model.parameters())) for loss in losses))


@pytest.mark.skipif(not torch.set_flush_denormal(False), reason="this processor cannot flush subnormal numbers")
@pytest.mark.parametrize("callers_setting", [False, True])
def test_the_kernels_flush_subnormal_numbers_and_leave_the_callers_setting(callers_setting):
    model, graphs = awkward("gcn", 0)
    for parameter in model.convs[1].parameters():
        parameter.data.fill_(1e-40)
    batch = Batch.from_data_list(graphs)
    dout = torch.full((len(graphs), 64), 1e-40)
    ordinary = awkward("gcn", 0)[0].fused_pass(batch.x, batch.edge_index, batch.batch)
    torch.set_flush_denormal(callers_setting)
    try:
        outputs = [
            model.fused_pass(batch.x, batch.edge_index, batch.batch).embeddings,
            model.packed().embed_copies(CopyTable(Union.of(graphs)), np.arange(len(graphs)), reads_edge_attr=False),
            *ordinary.gradients(dout, per_graph=False),
        ]
        assert (sys.float_info.min / 2 == 0) == callers_setting
    finally:
        torch.set_flush_denormal(False)
    assert not any(output.any() for output in outputs)


@each_model
@each_shape
@pytest.mark.parametrize("hooked", [False, True])
def test_per_graph_gradients_equal_a_loop_over_graphs(name, shape, hooked):
    model, graphs = awkward(name, 0, **shape)
    if hooked:  # which the kernels know nothing of, so the general path must take over
        model.convs[0].register_forward_hook(lambda module, inputs, output: 2 * output)
    gradients = per_graph_gradients(model, Batch.from_data_list(graphs), cross_entropy)
    assert list(gradients) == list(model.parameters())
    assert_alike(gradients.values(), plain.per_graph_gradients(model, graphs))


def test_a_loss_that_looks_across_the_batch_is_shown_one_graph_at_a_time():
    model, graphs = awkward("gcn", 0)
    gradients = per_graph_gradients(model, Batch.from_data_list(graphs), lambda z, b: cross_entropy(z, b) * len(z))
    torch.testing.assert_close(list(gradients.values()), plain.per_graph_gradients(model, graphs), atol=2e-5, rtol=1e-4)


def test_per_graph_gradients_follow_dropped_edges():
    model, graphs = awkward("sage", 0)
    model.head.register_forward_hook(lambda *_: None)
    batch = Batch.from_data_list(graphs)
    batch.edge_index, batch.edge_attr = batch.edge_index[:, 4:], batch.edge_attr[4:]
    graphs[2].edge_index = graphs[2].edge_index[:, :0]
    gradients = per_graph_gradients(model, batch, cross_entropy)
    torch.testing.assert_close(list(gradients.values()), plain.per_graph_gradients(model, graphs))


@each_model
def test_dropout_has_the_gradient_of_its_own_mask(name):
    model, graphs = awkward(name, 1)
    model.dropout, batch = 0.4, Batch.from_data_list(graphs)
    forward_pass = model.fused_pass(batch.x, batch.edge_index, batch.batch, batch.edge_attr)
    outputs = torch.from_numpy(forward_pass.tape.output).view(-1, len(batch.x), 64)
    kept = outputs[torch.from_numpy(forward_pass.packed.weights.ends_layer)] > 0
    x, shares = model.encoder(batch.x) if name == "gine" else batch.x, []
    for conv, mask in zip(model.convs, kept, strict=True):
        x = conv(x, batch.edge_index, *[batch.edge_attr] * (name == "gine")).relu()
        shares.append(mask[x > 0].float().mean())
        x = x * mask / 0.6
    twin = plain.global_mean_pool(x, batch.batch)
    assert shares == pytest.approx([0.6, 0.6], abs=0.06)
    gradients = [
        torch.autograd.grad(z.square().sum(), list(model.convs.parameters()))
        for z in (forward_pass.differentiable(), twin)
    ]
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)


@each_model
@each_shape
@pytest.mark.parametrize("hooked", [False, True])
def test_copies_are_answered_as_separate_graphs_would_be(name, shape, hooked):
    model, graphs = awkward(name, 2, **shape)
    if hooked:
        model.convs[-1].register_forward_hook(lambda module, inputs, output: -output)
    copies = [plain.perturbed_copies(graph, 4, 1.0) for graph in graphs]
    expected = torch.stack([plain.log_probs(model, clones) for clones in copies])
    dense = Queries(graphs, [torch.stack([clone.x for clone in clones]) for clones in copies])
    sparse = compact(dense)
    read = compact(dense)
    assert len(read.graphs) == len(graphs)
    single = compact(Queries(graphs, [x[:1] for x in dense.x]))
    assert_alike([ModelPredictor(model)(single)], [expected[:, :1]])
    for queries in (dense, sparse, read):
        assert_alike([ModelPredictor(model)(queries)], [expected])
    assert_alike([ModelPredictor(model)(Queries([clones[0] for clones in copies]))], [expected[:, :1]])
    torch.testing.assert_close(sparse.x, dense.x)


def test_perturbations_are_independent_and_have_the_papers_distribution():
    noise = perturbed_zeros(40, 7, 0, 2000, 0.2, 1.0)
    twin = torch.cat([c.x - 9 for c in plain.perturbed_copies(Data(x=torch.full((1, 40), 9.0)), 500, 2.0)])
    assert stats.ks_2samp(noise.ravel(), twin.ravel()).statistic < 0.02
    assert stats.kstest(np.abs(noise).ravel(), "uniform", (0.2, 0.8)).pvalue > 0.001
    assert np.abs(np.corrcoef(noise.T) - np.eye(40)).max() < 0.1
    assert abs(np.corrcoef(noise[1:].ravel(), noise[:-1].ravel())[0, 1]) < 0.015


def test_draws_are_shared_across_chunks_and_scalers():
    whole = perturbed_zeros(5, 1, 0, 10, 0.1, 0.5)
    np.testing.assert_allclose(perturbed_zeros(5, 1, 6, 4, 0.3, 1.5), 3 * whole[6:], rtol=1e-5)


def test_a_graph_is_perturbed_alike_whichever_graphs_are_beside_it():
    together = perturb(np.zeros(8, np.float32), np.array([0, 3, 3, 8], np.uint32), np.array([4, 5, 6]), 0, 7, 0.1, 0.5)
    alone = [perturbed_zeros(3, 4, 0, 7, 0.1, 0.5), perturbed_zeros(5, 6, 0, 7, 0.1, 0.5)]
    assert np.array_equal(together, np.hstack(alone))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (torch.full((2, 1, 2), 0.5).log(), "float64"),
        (torch.full((2, 1, 2), 0.5).double(), "sum to 1"),
        (torch.full((2, 1, 2), torch.nan).double(), "NaN"),
        (torch.full((2, 2), 0.5).double().log(), "copies"),
    ],
)
def test_an_invalid_answer_is_an_error(graphs, answer, message):
    with pytest.raises(ValueError, match=message):
        check_answer(answer, Queries(graphs[:2]), 2)


def test_changed_features_are_answered_alike_however_the_queries_are_held():
    model, graphs = awkward("gine", 0)
    expected = plain.log_probs(model, [graph.clone().update({"x": graph.x * 2 + 1}) for graph in graphs])
    for queries in (Queries(graphs), Queries._of_union(Union.of(graphs))):
        assert_alike([ModelPredictor(model)(queries.with_features(lambda x: x * 2 + 1))[:, 0]], [expected])


@pytest.mark.parametrize("held", [Queries, lambda graphs: Queries._of_union(Union.of(graphs))], ids=["data", "union"])
def test_only_equal_queries_share_a_digest(held):
    graphs = awkward("gine", 0)[1]
    edited = next(graph for graph in graphs if not graph.edge_index.equal(graph.edge_index.flip(0)))
    changes = [{}, {"x": edited.x + 1}, {"edge_index": edited.edge_index.flip(0)}, {"edge_attr": edited.edge_attr + 1}]
    calls = [held([*graphs, edited.clone().update(change)]) for change in changes] + [held([edited, *graphs])]
    calls += [Queries(graphs, [torch.stack([graph.x, graph.x + shift]) for graph in graphs]) for shift in (0, 1)]
    assert len({call.digest() for call in calls}) == len(calls)
    assert held([*graphs, edited.clone()]).digest() == calls[0].digest()


def test_the_kernels_take_a_batch_whose_graphs_nodes_are_interleaved():
    model, graphs = awkward("gine", 0)
    batch = Batch.from_data_list(graphs)
    order = torch.randperm(len(batch.x))
    inputs = (batch.x[order], order.argsort()[batch.edge_index], batch.batch[order], batch.edge_attr)
    assert_alike([model(*inputs)], [plain.logits(model, *inputs)])
