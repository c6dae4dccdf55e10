"""The linear probe whitens the weights that read the node features, and no others."""

import copy

import pytest
import torch

from bench import Recipe
from bench.training.recipe import Architecture
from defenses.linear_probe import LinearProbe
from tests.support import random_graphs

FIRST_WEIGHTS = {
    "gcn": {"convs.0.lin.weight"},
    "gat": {"convs.0.lin.weight"},
    "sage": {"convs.0.lin_l.weight", "convs.0.lin_r.weight"},
    "gin": {"convs.0.nn.0.weight"},
    "gine": {"encoder.weight"},
}


@pytest.mark.parametrize("width", [8, 12])
@pytest.mark.parametrize("name", FIRST_WEIGHTS)
def test_only_the_first_layer_is_whitened_even_if_others_have_as_many_inputs(name, width):
    graphs = random_graphs(20)
    for graph in graphs:
        graph.edge_attr = torch.rand(graph.num_edges, graph.num_node_features)
    recipe = Recipe(graphs=graphs, classes=3, model=Architecture(name, width=width))
    assert recipe.features == 8
    model = recipe.model(recipe)
    before = copy.deepcopy(model.state_dict())

    LinearProbe(lift=0).configure(recipe).step(recipe, model)

    changed = {key for key, value in model.state_dict().items() if not torch.equal(value, before[key])}
    assert changed == FIRST_WEIGHTS[name]
    assert model.is_as_built()
