"""The callback and the step in docs/writing-a-defense.md do what the page says."""

import runpy

import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch_geometric.data import Batch

from bench import Recipe
from bench.models.gnn import GNN
from tests.reference import plain
from tests.support import cli, random_graphs
from tests.test_docs import example


@pytest.mark.parametrize("name", ["gradient_noise", "sam"])
def test_the_example_passes_check_and_has_an_effect(name, capsys, monkeypatch):
    monkeypatch.setattr("bench.checks.command.MODELS", ("gcn",))
    assert cli("check", name, "--plugin", example("writing-a-defense.md", name)) == 0
    assert "changes nothing" not in capsys.readouterr().out


def test_the_sharpness_aware_step_leaves_the_gradient_of_the_weights_uphill():
    graphs = random_graphs(6)
    batch = Batch.from_data_list(graphs)
    model = GNN("gcn", 8, 3)
    start = parameters_to_vector(model.parameters()).detach()
    step_class = runpy.run_path(example("writing-a-defense.md", "sam"))["SharpnessAwareStep"]
    step_class(0.5, Recipe(graphs=graphs, classes=3), model).backward(batch, 0)
    found = parameters_to_vector([parameter.grad for parameter in model.parameters()])
    assert torch.equal(parameters_to_vector(model.parameters()), start)

    def gradient_at(weights):
        vector_to_parameters(weights, model.parameters())
        loss = F.cross_entropy(plain.logits(model, batch.x, batch.edge_index, batch.batch), batch.y)
        return parameters_to_vector(torch.autograd.grad(loss, list(model.parameters())))

    uphill = F.normalize(gradient_at(start), dim=0)
    torch.testing.assert_close(found, gradient_at(start + 0.5 * uphill), atol=1e-5, rtol=0)
