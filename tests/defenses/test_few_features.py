"""`few_features` finds a short rule with rounded weights, and releases nothing else."""

import pytest
import torch
from torch_geometric.data import Data

from bench import InputError, Queries
from bench.training.recipe import Architecture
from defenses.few_features import find_rule
from tests.support import fit, random_graphs


def random_vectors(count=400, features=30):
    return torch.randn(count, features, generator=torch.Generator().manual_seed(0))


def as_graphs(vectors, labels):
    no_edges = torch.empty(2, 0, dtype=torch.int64)
    return [Data(x=x, edge_index=no_edges, y=y) for x, y in zip(vectors.split(1), labels.split(1), strict=True)]


def test_a_rule_for_numbers_recovers_the_weights_that_made_them():
    vectors = random_vectors()
    weights, bias = find_rule(vectors, 2 * vectors[:, 3] - 0.5 * vectors[:, 7] + 1, rate=0.05, is_number=True)
    assert weights.nonzero().flatten().tolist() == [3, 7]
    assert (weights[3].item(), weights[7].item(), bias) == pytest.approx((2, -0.5, 1), abs=0.01)


def test_a_rule_takes_its_steps_by_the_rarer_side_and_each_changes_a_weight_by_a_power_of_two():
    vectors = random_vectors()
    labels = (torch.arange(400) < 40).float()  # no feature explains them, so every step picks another
    weights, bias = find_rule(vectors, labels, rate=0.1, is_number=False)
    assert weights.count_nonzero() == 4
    assert (weights[weights != 0].abs().log2() % 1 == 0).all()
    assert bias % 0.125 == 0 and bias == pytest.approx(torch.tensor(40 / 360).log().item(), abs=0.25)


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_model_answers_with_the_rule(layers):
    vectors = random_vectors()
    labels = (vectors[:, 0] > vectors[:, 1]).long()
    graphs = as_graphs(vectors, labels)
    answers = fit("few_features", graphs, classes=2, model=Architecture("mlp", layers=layers)).predict(Queries(graphs))
    weights, bias = find_rule(vectors, labels.float(), rate=0.05, is_number=False)
    log_odds = (answers[:, 0, 1] - answers[:, 0, 0]).float()
    assert torch.allclose(log_odds, vectors @ weights + bias, atol=1e-4)
    assert ((log_odds > 0) == labels).float().mean() > 0.95


def test_a_small_change_to_a_member_changes_no_weight_at_all():
    def weights_for(vectors):
        graphs = as_graphs(vectors, (random_vectors()[:, 0] > 0).long())
        model = fit("few_features", graphs, classes=2, model=Architecture("mlp")).predict.model
        return torch.nn.utils.parameters_to_vector(model.parameters())

    changed = random_vectors()
    changed[5] += 0.01
    assert torch.equal(weights_for(random_vectors()), weights_for(changed))


def test_each_task_is_fitted_to_the_members_that_have_a_value_for_it():
    vectors = random_vectors()
    labels = torch.stack([vectors[:, 0], -vectors[:, 1], torch.full((400,), torch.nan)], dim=1)
    with_gaps = labels.clone()
    with_gaps[::2, 1] = torch.nan
    graphs = as_graphs(vectors, with_gaps)
    fitted = fit("few_features", graphs, classes=3, kind="numbers", model=Architecture("mlp"))
    assert torch.allclose(fitted.predict(Queries(graphs))[:, 0].float(), labels.nan_to_num(), atol=0.05)


def test_a_graph_model_and_a_narrow_mlp_are_refused():
    with pytest.raises(InputError, match="only with the model mlp"):
        fit("few_features", random_graphs(6), classes=3)
    graphs = as_graphs(random_vectors(6), torch.arange(6) % 3)
    with pytest.raises(InputError, match="width=6"):
        fit("few_features", graphs, classes=3, model=Architecture("mlp", width=4))
