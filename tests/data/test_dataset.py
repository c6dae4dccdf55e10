import resource

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data

from bench import InputError
from bench.data.cleaning import first_duplicate_in_source, prepare
from bench.data.pyg import read_pyg
from bench.data.splits import (
    deal_quarters,
    draw_population,
    draw_public,
    members_and_non_members,
    plant_canaries,
    shadow_of,
)
from bench.protocol.datasets import dataset_for_model
from tests.support import command, dataset_of, digits, random_graphs, run


def test_digits_are_inked_pixels_joined_to_their_neighbours():
    assert (len(digits()), digits().classes, digits().features) == (1797, 10, 3)
    zero = digits().data(0)
    assert len(zero.x) == 35
    assert zero.is_undirected() and not zero.has_self_loops()
    assert zero.edge_index[1, zero.edge_index[0] == 0].tolist() == [1, 4, 5]


def test_attributes_are_standardised_and_one_hot_columns_are_not():
    graphs = random_graphs(12)
    for graph in graphs:
        graph.x = torch.column_stack([100 + 7 * graph.x[:, 0], graph.x[:, 1] > 0])
    dataset = prepare(read_pyg(graphs, "graphs"), standardise=True)
    x = torch.cat([dataset.data(i).x for i in range(12)])
    assert (x[:, 0].mean(), x[:, 0].std(correction=0)) == pytest.approx((0, 1), abs=1e-5)
    assert set(x[:, 1].tolist()) == {0, 1}


def test_graphs_without_features_get_one_hot_degrees():
    graphs = [Data(edge_index=g.edge_index, y=g.y, num_nodes=len(g.x)) for g in random_graphs(3)]
    assert dataset_of(graphs).data(1).x.tolist() == [[1, 0], [0, 1], [1, 0]]


def test_empty_and_repeated_graphs_are_dropped_with_a_count():
    graphs = random_graphs(6)
    conflicting = graphs[0].clone().update({"y": torch.tensor([1])})
    empty = Data(x=torch.zeros(0, 8), edge_index=torch.zeros(2, 0, dtype=torch.long), y=torch.tensor([0]))
    dataset = dataset_of([empty, *graphs, graphs[1], conflicting])
    assert dataset.ids.tolist() == [1, 2, 3, 4, 5, 6]
    assert [note[:24] for note in dataset.notes] == ["dropped 1 graphs without", "dropped 2 repeats of an "]


def renumbered(graph):
    order = torch.randperm(graph.num_nodes)
    return graph.clone().update({"x": graph.x[order], "edge_index": order.argsort()[graph.edge_index]})


def test_a_graph_in_another_node_order_is_a_repeat():
    graphs = [g.update({"edge_attr": torch.randn(g.num_edges, 2)}) for g in random_graphs(12)]
    assert dataset_of([*graphs, *map(renumbered, graphs)]).ids.tolist() == list(range(12))


def test_graphs_with_equal_degrees_are_told_apart():
    def rings(*cycles):
        edges = torch.tensor([(cycle[i - 1], node) for cycle in cycles for i, node in enumerate(cycle)]).T
        return Data(x=torch.ones(6, 1), edge_index=torch.cat([edges, edges.flip(0)], 1), y=len(cycles))

    graphs = [rings((0, 1, 2, 3, 4, 5)), rings((0, 1, 2), (3, 4, 5)), rings((0, 2, 4), (1, 3, 5))]
    assert first_duplicate_in_source(read_pyg(graphs, "rings")).tolist() == [0, 1, 1]


def reweighted(graphs):
    return [g.clone().update({"edge_attr": torch.randn(g.num_edges, 1)}) for g in graphs]


def test_graphs_that_differ_in_edge_features_are_repeats_only_for_a_model_that_does_not_read_them():
    graphs = reweighted(random_graphs(12) * 2)
    raw, dataset = read_pyg(graphs, "graphs"), dataset_of(graphs)
    assert first_duplicate_in_source(raw).tolist() == list(range(24))
    assert first_duplicate_in_source(raw, edge_features=False).tolist() == list(range(12)) * 2
    seeing, notes = dataset_for_model("gine", dataset, is_users_own=False, reads_edges=lambda _: True)
    assert (len(seeing), seeing.edge_features, notes) == (24, 1, [])
    blind, [note] = dataset_for_model("gcn", dataset, is_users_own=False, reads_edges=lambda _: False)
    assert (len(blind), blind.edge_features) == (12, 0) and "gcn: dropped 12 graphs" in note


def test_a_model_that_cannot_tell_any_graphs_apart_is_refused():
    with pytest.raises(InputError, match="only in edge features, which gcn does not read"):
        dataset_for_model(
            "gcn", dataset_of(reweighted(random_graphs(2) * 20)), is_users_own=False, reads_edges=lambda _: False
        )


def test_the_fingerprint_covers_edge_features():
    assert len({dataset_of(reweighted(random_graphs(6))).fingerprint for _ in range(2)}) == 2


def taken(graphs, own):
    dataset = prepare(read_pyg(graphs, "graphs"), standardise=True)
    dataset, _ = dataset_for_model("model", dataset, is_users_own=own, reads_edges=lambda _: True)
    return dataset, Batch.from_data_list([dataset.data(i) for i in range(len(dataset))])


def with_whole_numbers():
    """The columns are a code, a measurement, a count with very many values, and a flag."""
    graphs = random_graphs()
    for g in graphs:
        code, count = torch.randint(6, 9, (g.num_nodes,)), torch.randint(0, 10**5, (g.num_nodes,))
        g.x = torch.column_stack([code, g.x[:, 0] + 50, count, g.x[:, 1] > 0])
        g.edge_attr = torch.full((g.num_edges, 1), 2 + 10 * int(g.y > 0))
    return graphs


def test_a_users_model_gets_the_whole_numbers_of_pyg_data_as_they_are():
    given = Batch.from_data_list(graphs := with_whole_numbers())
    dataset, batch = taken(graphs, own=True)
    assert torch.equal(batch.x[:, [0, 2, 3]], given.x[:, [0, 2, 3]]) and batch.x[:, 1].mean().abs() < 1e-5
    assert torch.equal(batch.edge_attr.long(), given.edge_attr)
    assert [column for column, _ in dataset.columns.codes] == [0, 2, 3]


def test_a_built_in_model_gets_codes_one_hot_and_counts_standardised():
    given = Batch.from_data_list(graphs := with_whole_numbers())
    _, batch = taken(graphs, own=False)
    assert (batch.x[:, 1].mean(), batch.x[:, 1].std(correction=0)) == pytest.approx((0, 1), abs=1e-5)
    assert torch.equal(batch.x[:, 2], given.x[:, 3])
    assert torch.equal(batch.x[:, 3:], torch.eye(3)[given.x[:, 0].long() - 6])
    assert torch.equal(batch.edge_attr, torch.eye(2)[given.edge_attr[:, 0] // 10])


def test_many_columns_of_small_counts_are_not_made_one_hot():
    graphs = [g.update({"x": torch.randint(0, 10, (g.num_nodes, 200))}) for g in random_graphs()]
    assert taken(graphs, own=False)[0].features == 200


@pytest.mark.parametrize("own", [False, True])
def test_whole_weights_stay_weights_and_degrees_stay_one_hot(own):
    graphs = [
        Data(edge_index=g.edge_index, y=g.y, num_nodes=len(g.x), edge_weight=torch.full((g.num_edges,), 2 + i))
        for i, g in enumerate(random_graphs(4))
    ]
    dataset, batch = taken(graphs, own)
    assert dataset.features == 2 and batch.edge_attr.unique().tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": torch.tensor([0.5])}, "regression"),
        ({"x": torch.full((4, 8), torch.nan)}, "NaN"),
        ({"edge_index": torch.tensor([[0], [9]])}, "edge_index"),
    ],
)
def test_a_bad_pyg_graph_is_named(change, message):
    graphs = random_graphs(6)
    graphs[2].update(change)
    with pytest.raises(InputError, match=f"2.*{message}"):
        dataset_of(graphs)


def test_a_dataset_that_is_too_small_says_which_size_fits():
    with pytest.raises(InputError, match="--train-size 449"):
        draw_population(digits(), 500, 0)


@given(st.lists(st.integers(0, 4), min_size=8, max_size=80), st.integers(0, 99))
def test_quarters_are_equal_and_stratified_and_shadows_are_disjoint(classes, seed):
    y = np.array(classes[: len(classes) // 4 * 4])
    quarters = deal_quarters(y, seed, 0)
    assert np.bincount(quarters).tolist() == [len(y) // 4] * 4
    assert all(np.ptp(np.bincount(quarters[y == c], minlength=4)) <= 1 for c in set(y))
    for quarter, partner, shadow in [(0, 1, 2), (1, 0, 3), (2, 3, 0), (3, 2, 1)]:
        assert set(quarters[members_and_non_members(quarters, quarter)]) == {quarter, partner}
        assert shadow_of(quarter) == shadow


def test_canaries_and_no_other_graphs_get_a_wrong_label():
    population = draw_population(digits(), 50, 0)
    mislabelled, positions = plant_canaries(population, 20, 0)
    assert np.flatnonzero(mislabelled.y != population.y).tolist() == positions.tolist()
    assert len(positions) == 20


@pytest.mark.parametrize(
    ("name", "graphs", "features"),
    [
        ("ENZYMES", 600, 21),
        ("PROTEINS_full", 1113, 32),
        ("DD", 1178, 89),
        ("MUTAG", 188, 7),  # this and the next three are the counts of networkx's Weisfeiler-Lehman hashes
        ("NCI1", 4039, 37),
        ("AIDS", 1944, 42),
        ("IMDB-BINARY", 537, 135),
        ("Letter-high", 2250, 2),
        ("Fingerprint", 2800 - 651 - 1, 2),
    ],
)
def test_real_datasets_run(real_data, name, graphs, features):
    results = run(
        name,
        data_dir=real_data,
        epochs=1,
        train_size=30,
        attacks=["gap", "mentr", "glo_mia(perturbations=2, scaler=1)"],
    )
    about = results.about["datasets"][name]
    assert (about["graphs"], about["features"]) == (graphs, features)
    assert results.leaderboard.leakage.between(0.5, 1).all()


def test_dblp_is_refused_with_a_size_that_fits_under_a_4_gb_cap(real_data):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))

    done = command("run", "--dataset", "DBLP_v1", "--data-dir", real_data, preexec_fn=cap)
    assert done.returncode == 2
    assert "41,325 features" in done.stderr and "--train-size" in done.stderr


def test_faulty_edge_features_are_refused_and_not_left_out():
    graphs = reweighted(random_graphs(6))
    graphs[4].edge_attr[0] = torch.nan
    with pytest.raises(InputError, match="graph 4: edge_attr"):
        dataset_of(graphs)


def test_new_classes_and_marks_reach_the_version_for_a_users_model():
    graphs = [
        Data(x=torch.tensor([[i], [i + 1]]), edge_index=torch.tensor([[0, 1], [1, 0]]), y=i % 2) for i in range(8)
    ]
    dataset = prepare(read_pyg(graphs, "pairs"), standardise=True)
    assert dataset.relabelled(1 - dataset.y).coded.y.tolist() == [1, 0] * 4
    assert dataset.marked(np.arange(8) % 2).coded.features == dataset.coded.features + 2


def test_the_features_of_public_graphs_edges_count_against_the_limit(monkeypatch):
    edges = {"edge_index": torch.tensor([[0, 1], [1, 0]]), "edge_attr": torch.full((2, 50), 0.5)}
    graphs = [Data(x=torch.full((2, 1), i + 0.5), y=i % 2, **edges) for i in range(12)]
    dataset = prepare(read_pyg(graphs, "pairs"), standardise=False).view(edges=True, codes=False)
    monkeypatch.setattr("bench.data.limits.FEATURE_VALUES", 300)
    assert len(draw_public(dataset, 2, 0, 2)) == 2
    with pytest.raises(InputError, match="3 public graphs"):
        draw_public(dataset, 2, 0, 3)
