import resource

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

from bench import InputError
from bench.data.preparing import prepare
from bench.data.pyg import read_pyg
from bench.data.splits import deal_quarters, draw_population, plant_canaries, shadow_of, trials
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
    assert dataset.notes == ("dropped 1 graphs without nodes", "dropped 2 duplicate graphs")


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
        assert set(quarters[trials(quarters, quarter)]) == {quarter, partner}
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
        ("MUTAG", 188 - 6, 7),
        ("NCI1", 4110 - 25, 37),
        ("AIDS", 2000 - 53, 42),
        ("IMDB-BINARY", 1000 - 175, 135),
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
