"""Hand each graph's own gradient to Opacus's optimiser, which clips it, adds the noise and tells the accountant."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench.models.mlp import MLP, is_plain_mlp
from bench.training.per_graph import Loss, gradient_by_logits, mlp_layer_gradients, per_graph_gradients
from bench.training.recipe import Recipe


def set_private_gradients(recipe: Recipe, model: nn.Module, batch: Batch | None, clip: float) -> None:
    """Leave on the model's parameters what Opacus's `DPOptimizer` needs for one step.

    That is each graph's own gradient, as `grad_sample`. For `mlp` those would be as large as a copy of the model for
    every molecule. So unless a callback may want to see them, their clipped sum is worked out without them.

    Args:
        recipe: The run, whose `loss` is differentiated.
        model: The module that is trained. Its optimiser's `zero_grad` must have been called since the last step.
        batch: The graphs, or None if there are none.
        clip: The optimiser's `max_grad_norm`.
    """
    parameter: Any  # Opacus keeps its own attributes on a parameter.
    is_all_trained = all(parameter.requires_grad for parameter in model.parameters())
    if batch is not None and not recipe.callbacks and is_all_trained and is_plain_mlp(model):
        assert isinstance(model, MLP)
        for parameter, clipped_sum in clipped_gradient_sums(model, batch, recipe.loss, clip).items():
            parameter.summed_grad = clipped_sum
        batch = None  # The optimiser adds the clipped `grad_sample` to that sum, so it is given one of no graphs.
    for parameter, gradients in per_graph_gradients(model, batch, recipe.loss).items():
        parameter.grad_sample = gradients


def clipped_gradient_sums(model: MLP, batch: Batch, loss: Loss, clip: float) -> dict[Tensor, Tensor]:
    """Add up the molecules' gradients, each shortened to a length of at most `clip` over all parameters together.

    A molecule's gradient for a linear layer is the outer product of two vectors. So its length is the product of their
    lengths, and the gradient itself is never needed (Goodfellow, 2015).

    Args:
        model: An `mlp` that is as it was built.
        batch: The molecules.
        loss: Gives a loss for each molecule.
        clip: The greatest length of one molecule's gradient.

    Returns:
        The sum for each parameter, in the parameter's shape.
    """
    gradients = mlp_layer_gradients(model, batch, gradient_by_logits(loss))
    squared_lengths = torch.zeros(batch.num_graphs)
    for _, inputs, by_output in gradients:
        squared_lengths += by_output.square().sum(1) * (inputs.square().sum(1) + 1)  # The 1 is for the bias.
    factors = (clip / (squared_lengths.sqrt() + 1e-6)).clamp(max=1)  # Opacus clips by the same formula.

    sums: dict[Tensor, Tensor] = {}
    for layer, inputs, by_output in gradients:
        clipped = by_output * factors[:, None]
        sums[layer.weight] = clipped.T @ inputs
        sums[layer.bias] = clipped.sum(0)
    return sums
