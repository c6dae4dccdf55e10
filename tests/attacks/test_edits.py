"""Each way to change a graph, against its definition."""

import numpy as np
import pytest
import torch
from rdkit import Chem
from torch_geometric.utils import is_undirected

from bench import Edit, Oracle
from bench.attacks.calibration import References
from bench.attacks.edits import KINDS, edited_copy, kinds_for
from bench.attacks.neighbours import nearest
from bench.data.chemistry import CHARGE, ELEMENT, HYDROGENS, IS_AROMATIC, NEUTRAL, RADICALS
from bench.models.gnn import GNN
from bench.models.predictor import ModelPredictor
from tests.reference import plain
from tests.support import dataset_of, digits, molecule_rows, observer_of, random_graphs, read_table, write_molecules

DRUGS = (
    *("CC(=O)Oc1ccccc1C(=O)O", "CN1C=NC2=C1C(=O)N(C)C(=O)N2C", "CC(C)NCC(O)COc1cccc2ccccc12", "C[N+](C)(C)CCO.[Cl-]"),
    *("O=[N+]([O-])c1cc[nH]c1", "NS(=O)(=O)c1ccc(N)cc1", "C=CC#N", "C", "OO", "CSC=C", "ClC(Cl)=O", "CN(C)C(=O)C1CC1"),
)


@pytest.fixture(scope="module")
def molecules(tmp_path_factory):
    rows = [*((text, 0) for text in DRUGS), *molecule_rows(40)]
    return read_table(write_molecules(tmp_path_factory.mktemp("table") / "m.csv", rows)).view(edges=True, codes=False)


def all_copies(data, edit):
    return [edited_copy(data, data.graphs, edit, number, seed=0) for number in range(edit.copies)]


def changed(data, edit):
    return [[data.data_of(copy, i) for i in range(len(copy))] for copy in all_copies(data, edit)]


def sizes(graph):
    return graph.num_nodes, graph.num_edges


def rows(matrix):
    return sorted(map(tuple, matrix.tolist()))


def edges(graph):
    """By the features of their ends, which tell the nodes of a digit apart."""
    return set(rows(torch.cat(list(graph.x[graph.edge_index]), 1)))


@pytest.mark.parametrize(
    ("edit", "twin"),
    [
        (Edit("renumber"), plain.renumbered),
        (Edit("drop_nodes", 3), lambda graph: plain.without_nodes(graph, 3)),
        (Edit("drop_edges", 0.25), lambda graph: plain.without_edges(graph, 0.25)),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_an_edit_leaves_what_its_plain_twin_would(edit, twin):
    data = digits().take(range(20))
    for i, graph in enumerate(changed(data, edit)[0]):
        old = data.data(i)
        kept = torch.tensor([row in rows(graph.x) for row in map(tuple, old.x.tolist())])
        assert graph.num_nodes == twin(old).num_nodes == kept.sum() and is_undirected(graph.edge_index)
        assert graph.num_edges == (old.subgraph(kept) if edit.kind == "drop_nodes" else twin(old)).num_edges
        assert edges(graph) <= edges(old) and not torch.equal(graph.edge_index, old.edge_index)


def test_added_nodes_and_edges_come_on_top_of_the_old_ones():
    data = digits().take(range(20))
    for i, (grown, joined) in enumerate(
        zip(*(changed(data, Edit(k, 4))[0] for k in ("add_nodes", "add_edges")), strict=True)
    ):
        old = data.data(i)
        assert sizes(grown) == (old.num_nodes + 4, old.num_edges + 8) and edges(old) <= edges(grown)
        assert edges(old) <= edges(joined) and joined.num_edges == len(edges(joined)) <= old.num_edges + 8
        assert not joined.has_self_loops() and is_undirected(joined.edge_index) and is_undirected(grown.edge_index)


def test_numbers_move_by_their_spread_and_a_shift_moves_all_nodes_alike():
    data = digits().take(range(300))
    jitter, shift = (
        [new.x - data.data(i).x for i, new in enumerate(changed(data, Edit(kind, 0.5))[0])]
        for kind in ("jitter", "shift")
    )
    np.testing.assert_allclose(torch.cat(jitter).std(0), 0.5 * data.spread, rtol=0.03)
    np.testing.assert_allclose(torch.stack([moved[0] for moved in shift]).std(0), 0.5 * data.spread, rtol=0.1)
    assert max(moved.std(0).max() for moved in shift) < 1e-6


def test_a_blend_moves_towards_another_graphs_mean_and_the_next_copy_away():
    data = digits().take(range(30))
    (towards, away), means = changed(data, Edit("blend", 0.5, 2)), [data.data(i).x.mean(0) for i in range(30)]
    for i in range(30):
        step = towards[i].x - data.data(i).x
        assert any(torch.allclose(step, (mean - means[i]) / 2, atol=1e-5) for mean in means)
        torch.testing.assert_close(away[i].x, data.data(i).x - step)
    assert sum(not torch.equal(one.x, other.x) for one, other in zip(towards, away, strict=True)) > 25


def test_a_join_adds_one_real_graph_to_all_by_one_edge():
    data = digits().take(range(60))
    grown, old = changed(data, Edit("join", 0.9))[0], [data.data(i) for i in range(60)]
    [donor] = [graph for graph in old if torch.equal(graph.x, grown[0].x[old[0].num_nodes :])]
    for before, after in zip(old, grown, strict=True):
        assert torch.equal(after.x, torch.cat([before.x, donor.x])) and is_undirected(after.edge_index)
        assert after.num_edges == before.num_edges + donor.num_edges + 2 and edges(before) | edges(donor) <= edges(
            after
        )


def test_substitutes_are_the_nodes_of_other_graphs_that_their_plain_twin_picks():
    data = dataset_of(random_graphs(12))  # so few nodes that all are drawn
    for i, graph in enumerate(changed(data, Edit("substitute", 99))[0]):
        others = torch.cat([data.data(j).x for j in range(12) if j != i])
        assert torch.equal(graph.x, plain.substitutes(data.data(i).x, others))


def test_copies_do_not_depend_on_their_number_or_on_the_other_graphs(molecules):
    for data in (digits().take(range(12)), molecules):
        for kind in kinds_for(data) - {"perturb"}:
            few, many = changed(data.take([7, 3]), Edit(kind, 0.4, 2)), changed(data, Edit(kind, 0.4, 3))
            if kind not in ("swap", "blend", "substitute", "join", "join_molecule") and not (
                data.molecules and kind in ("add_nodes", "add_edges")
            ):  # they draw on the data
                assert kind in ("jitter", "shift") or rows(few[1][1].x) == rows(many[1][3].x), kind
                assert torch.equal(few[1][1].edge_index, many[1][3].edge_index), kind
    assert kinds_for(digits()) | kinds_for(molecules) == set(KINDS)


@pytest.mark.parametrize("kind", ["renumber", "double", "drop_nodes", "add_nodes", "add_edges", "swap", "edit_atoms"])
def test_an_oracle_answers_as_pyg_does_about_each_changed_graph(molecules, kind):
    model, edit = GNN("gine", molecules.features, 2, edge_features=molecules.edge_features), Edit(kind, 2, copies=2)
    oracle = Oracle(observer_of(ModelPredictor(model), molecules), np.arange(len(molecules)), "probabilities", 1, "")
    expected = torch.stack([plain.log_probs(model, copy) for copy in changed(molecules, edit)], 1)
    np.testing.assert_allclose(oracle.log_probs(edit), expected, atol=1e-5)
    assert np.allclose(expected[:, 0], oracle.log_probs(), atol=1e-5) == (kind in ("renumber", "double"))


def smiles_of(graph, data):
    """Through RDKit, which refuses what is no molecule."""
    molecule, bonds = Chem.RWMol(), data.edge_encoding.values[graph.edge_hot]
    for codes in data.node_encoding.values[graph.hot].tolist():
        atom = Chem.Atom(codes[ELEMENT])
        atom.SetFormalCharge(codes[CHARGE] - NEUTRAL)
        atom.SetNumExplicitHs(codes[HYDROGENS])
        atom.SetNumRadicalElectrons(codes[RADICALS])
        atom.SetIsAromatic(bool(codes[IS_AROMATIC]))
        atom.SetNoImplicit(True)
        molecule.AddAtom(atom)
    for (source, target), codes in zip(graph.edge_index.T.tolist(), bonds.tolist(), strict=True):
        if source < target:
            molecule.AddBond(source, target, Chem.BondType.values[codes[0]])
    Chem.SanitizeMol(molecule)
    return Chem.MolToSmiles(molecule)


def content(graph, data):
    codes = data.node_encoding.values[graph.hot], data.edge_encoding.values[graph.edge_hot]
    return graph.edge_index.tobytes(), *(part.tobytes() for part in codes)


def one_by_one(graphs):
    return [graphs.take([position]) for position in range(len(graphs))]


def unreadable_share(data, kind, size, copies):
    """The share of changed copies that differ from what reading their SMILES gives, and the share that changed."""
    edited_copies = all_copies(data, Edit(kind, size, copies))
    made = [graph for copy in edited_copies for graph in one_by_one(copy)]
    rows = [(smiles_of(graph, data), len(graph.hot) % 2) for graph in made]  # repeats must agree in their label
    again = read_table(write_molecules("again.csv", rows))
    read, before = ({content(graph, of) for graph in one_by_one(of.graphs)} for of in (again, data))
    return np.mean([content(g, data) not in read for g in made]), np.mean(
        [content(g, data) not in before for g in made]
    )


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("kind", ["add_atom", "remove_atom", "replace_atom", "edit_atoms", "join_molecule"])
def test_an_edited_molecule_is_what_reading_its_smiles_gives(molecules, kind, size):
    wrong, new = unreadable_share(molecules, kind, size, copies=6)
    assert wrong == 0 and new > 0.3


def test_the_same_holds_for_real_drugs(real_data):
    data = read_table(real_data / "BBBP.csv", label="p_np")
    wrong, new = unreadable_share(data.take(range(0, len(data), 4)), "edit_atoms", 6, copies=2)
    assert wrong == 0 and new > 0.9
    assert unreadable_share(data.take(range(0, len(data), 8)), "join_molecule", 0.5, copies=2) == (0, 1)


def test_nearest_neighbours_agree_with_sorting(monkeypatch):
    monkeypatch.setattr("bench.attacks.neighbours._DISTANCES_AT_ONCE", 100)
    rng = np.random.default_rng(0)
    points, y = rng.integers(3, size=(40, 2)).astype(float), rng.integers(5, size=40)
    np.testing.assert_array_equal(nearest(points, y), plain.nearest(points, y, 10))


@pytest.mark.parametrize("side", [True, False])
def test_a_rehearsal_equals_leaving_out_each_round(side):
    rng, rounds = np.random.default_rng(0), np.arange(4).repeat(2)
    member = np.concatenate([[mask, ~mask] for mask in rng.random((4, 9)) < 0.5])
    values = rng.normal(size=(8, 9))
    expected = [
        [values[(rounds != own) & (member[:, graph] == side), graph].mean() for graph in range(9)] for own in rounds
    ]
    np.testing.assert_allclose(References(values, member, rounds, rehearsal=True).mean(side), expected)
