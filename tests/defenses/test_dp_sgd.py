import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Batch
from torch_geometric.nn import LayerNorm, global_mean_pool

from bench import InputError, Recipe
from bench.models.gnn import MODELS
from bench.training.lightning import fit_model
from bench.training.recipe import Architecture
from tests.support import fit, stack_of


def private(graphs, spec, **recipe):
    return stack_of(spec)[0].configure(Recipe(graphs=graphs, classes=10, **recipe))


def clipped_sum(step, graphs):
    step.optimizer.zero_grad()
    step.backward(Batch.from_data_list(graphs) if graphs else None, 0)
    step.optimizer.clip_and_accumulate()
    return torch.cat([p.summed_grad.flatten() for p in step.model.parameters()])


@pytest.mark.parametrize("name", MODELS)
def test_removing_one_graph_moves_the_clipped_sum_by_at_most_the_bound(graphs, name):
    graphs[0].x *= 100
    recipe = private(graphs, "dp_sgd(noise_multiplier=1, clip=0.1)", model=Architecture(name))
    model, large = recipe.model(recipe), Batch.from_data_list(graphs[:1])
    graphs[0].y = model(large.x, large.edge_index, large.batch).argmin(1)  # a sure, right answer has no gradient
    step = recipe.step(recipe, model)
    whole = clipped_sum(step, graphs[:6])
    moves = [float((whole - clipped_sum(step, graphs[:i] + graphs[i + 1 : 6])).norm()) for i in range(6)]
    assert moves == pytest.approx([0.1] * 6, rel=1e-4)


@pytest.mark.parametrize("count", [0, 5])
def test_the_noise_has_the_accounted_size_also_on_an_empty_batch(graphs, count):
    recipe = private(graphs, "dp_sgd(epsilon=2, clip=0.5, batch_size=7)")
    step = recipe.step(recipe, recipe.model(recipe))
    signal = clipped_sum(step, graphs[:count])
    step.optimizer.zero_grad()
    step.backward(Batch.from_data_list(graphs[:count]) if count else None, 0)
    step.optimizer.step()
    [(multiplier, rate, steps)] = step.accountant.history
    noise = 7 * torch.cat([p.grad.flatten() for p in step.model.parameters()]) - signal
    assert (rate, steps) == (7 / 24, 1)
    assert float(noise.std()) == pytest.approx(0.5 * multiplier, rel=0.04)


def test_lightning_steps_and_counts_empty_batches(graphs):
    seen = []
    recipe = private(graphs, "dp_sgd(noise_multiplier=1, batch_size=1, epochs=2)")
    _, step = fit_model(replace(recipe, augmentations=(lambda batch: seen.append(1) or batch,)), "cpu")
    assert len(seen) < 45
    assert step.accountant.history == [(1, 1 / 24, 48)]


def test_sampling_is_poisson(graphs):
    recipe = private(graphs, "dp_sgd(noise_multiplier=1, batch_size=6)")
    step = recipe.step(recipe, recipe.model(recipe))
    sizes = [len(batch) for _ in range(500) for batch in step.batches()]
    assert (np.mean(sizes), np.var(sizes)) == pytest.approx((6, 24 * 0.25 * 0.75), rel=0.1)


def test_epsilon_is_that_of_the_gaussian_mechanism_at_full_batches(graphs):
    # A replaced graph moves each of four sums by 2, so the Rényi divergence is 4 * order * 2² / (2 * 3²).
    # It is converted as by Balle et al. (2020).
    orders = np.linspace(1.1, 60, 5000)
    expected = (16 * orders / 18 + np.log(1 - 1 / orders) - (math.log(1e-5) + np.log(orders)) / (orders - 1)).min()
    assert fit("dp_sgd(noise_multiplier=3, epochs=4)", graphs).guarantee() == pytest.approx((expected, 1e-5), rel=1e-3)


@pytest.mark.parametrize("epsilon", [0.5, 1000])
def test_the_epsilon_asked_for_is_spent_and_not_exceeded(graphs, epsilon):
    spent, _ = fit(f"dp_sgd(epsilon={epsilon}, epochs=2, batch_size=10)", graphs).guarantee()
    assert 0.999999 * epsilon < spent <= epsilon


def test_a_large_epsilon_passes_on_no_advice_that_a_user_cannot_follow(graphs, recwarn):
    assert fit("dp_sgd(epsilon=123456, epochs=2, batch_size=10)", graphs).guarantee()[0] <= 123456
    assert [warning for warning in recwarn if "alpha" in str(warning.message)] == []


class Normalised(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm, self.head = norm, nn.Linear(3, 10)

    def forward(self, x, edge_index, batch):
        return self.head(global_mean_pool(self.norm(x), batch))


@pytest.mark.parametrize(
    "norm", [nn.BatchNorm1d(3), nn.BatchNorm1d(3, affine=False, track_running_stats=False), LayerNorm(3)]
)
def test_a_model_that_mixes_graphs_is_refused(graphs, norm):
    with pytest.raises(InputError, match="mixes graphs"):
        fit("dp_sgd", graphs, model=lambda recipe: Normalised(norm))


def test_a_model_that_keeps_graphs_apart_is_trained(graphs):
    assert fit("dp_sgd(noise_multiplier=1, epochs=1)", graphs, model=lambda _: Normalised(nn.LayerNorm(3))).guarantee()


def test_a_batch_wide_reduction_is_refused(graphs):
    with pytest.raises(InputError, match="reduce"):
        fit("relax_loss + dp_sgd", graphs)
