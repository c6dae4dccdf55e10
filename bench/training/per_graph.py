"""The gradient of each graph's own loss, which DP-SGD clips.

No mode of Opacus gives it: those that run on a GNN clip each node, and not each graph.
"""

import copy
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench.data.label_types import LABEL_TYPES
from bench.errors import InputError
from bench.models.calling import call_model
from bench.models.gnn import GNN
from bench.models.mlp import MLP, LayerGradient, is_plain_mlp, one_row_each
from bench.training.collate import augmented, separate_graphs
from bench.training.recipe import Recipe, mean_loss
from bench.training.seeded import seeded
from bench.training.step import device_of

Loss = Callable[[Tensor, Batch], Tensor]
"""A function from logits [graphs, classes] and their batch to a loss for each graph."""
LogitGradient = Callable[[Tensor, Batch], Tensor]
"""A function from logits and their batch to the gradient of each graph's loss by its logits, [graphs, classes]."""

_PLAIN_LOSSES = [label_type.loss for label_type in LABEL_TYPES.values()]


def per_graph_gradients(model: nn.Module, batch: Batch | None, loss: Loss) -> dict[nn.Parameter, Tensor]:
    """Return the gradient of each graph's own loss.

    Args:
        model: The module to differentiate.
        batch: The graphs, or None if there are none.
        loss: Gives a loss for each graph. Unless it is a plain loss, it might look across the batch, and so it is
            only ever shown one graph.

    Returns:
        For each trainable parameter, a tensor [graphs, *the parameter's shape].
    """
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if batch is None:
        return {parameter: parameter.new_zeros(0, *parameter.shape) for parameter in parameters}

    if (type(model) is GNN and model.can_fuse(batch.x, batch.edge_attr)) or is_plain_mlp(model):
        assert isinstance(model, GNN | MLP)
        gradients = gradients_in_one_pass(model, batch, gradient_by_logits(loss))
        return {parameter: gradients[parameter] for parameter in parameters}

    by_graph = []
    for graph in _batches_of_one(batch):
        graph_loss = loss(call_model(model, graph), graph).sum()
        by_graph.append(torch.autograd.grad(graph_loss, parameters, materialize_grads=True))
    by_parameter = zip(*by_graph, strict=True)
    return {parameter: torch.stack(rows) for parameter, rows in zip(parameters, by_parameter, strict=True)}


def gradients_in_one_pass(model: GNN | MLP, batch: Batch, logit_gradient: LogitGradient) -> dict[Tensor, Tensor]:
    """Return every parameter's per-graph gradients from one backward pass.

    Args:
        model: A GNN whose `can_fuse` accepts the batch, or an `mlp` that is as it was built.
        batch: The graphs.
        logit_gradient: Gives the gradient, by the logits, of whatever is differentiated for each graph.

    Returns:
        For each parameter, a tensor [graphs, *the parameter's shape].
    """
    if isinstance(model, MLP):
        by_parameter: dict[Tensor, Tensor] = {}
        for layer, inputs, by_output in mlp_layer_gradients(model, batch, logit_gradient):
            by_parameter[layer.weight] = by_output[:, :, None] * inputs[:, None]
            by_parameter[layer.bias] = by_output
        return by_parameter

    forward = model.fused_pass(batch.x, batch.edge_index, batch.batch, batch.edge_attr)
    embeddings = forward.embeddings  # [graphs, width]
    by_logit = logit_gradient(model.head(embeddings).detach().requires_grad_(), batch)
    below_head = forward.gradients(by_logit @ model.head.weight.detach(), per_graph=True)
    gradients = dict(zip(forward.packed.parameters, below_head, strict=True))
    gradients[model.head.weight] = by_logit[:, :, None] * embeddings[:, None]
    gradients[model.head.bias] = by_logit
    return gradients


def mlp_layer_gradients(model: MLP, batch: Batch, logit_gradient: LogitGradient) -> list[LayerGradient]:
    """Return what `gradients_in_one_pass` does for an `mlp`, as each layer's two factors and so in far less memory."""
    with torch.no_grad():
        inputs = model.layer_inputs(one_row_each(batch.x, batch.batch))
        logits = model.head(inputs[-1])
    return model.layer_gradients(inputs, logit_gradient(logits.requires_grad_(), batch))


def gradient_by_logits(loss: Loss) -> LogitGradient:
    """Return the function that differentiates each graph's own loss. Only a plain loss sees several at once."""
    return partial(_differentiate_together if loss in _PLAIN_LOSSES else _differentiate_one_by_one, loss)


def _differentiate_together(loss: Loss, logits: Tensor, batch: Batch) -> Tensor:
    return torch.autograd.grad(loss(logits, batch).sum(), logits)[0]


def _differentiate_one_by_one(loss: Loss, logits: Tensor, batch: Batch) -> Tensor:
    losses = [loss(row, graph).sum() for row, graph in zip(logits.split(1), _batches_of_one(batch), strict=True)]
    return torch.autograd.grad(torch.stack(losses).sum(), logits)[0]


def _batches_of_one(batch: Batch) -> list[Batch]:
    return [Batch.from_data_list([graph]) for graph in separate_graphs(batch)]


def require_separate_graphs(recipe: Recipe, model: nn.Module) -> None:
    """Refuse a recipe under which one graph can change another's gradient, or the model other than by its gradient.

    The model and the augmentations are tried on two batches that differ only in the second graph's features.

    Args:
        recipe: The run that is to be private.
        model: Its model, which is left unchanged.

    Raises:
        InputError: If the loss is not reduced by its mean, if the model or an augmentation mixes graphs, or if the
            model keeps statistics of its batches.
    """
    if recipe.reduce is not mean_loss:
        raise InputError("Private training needs the mean of per-graph losses, and another defense replaced `reduce`.")
    logits_of_first_graph = []
    for batch in _batches_differing_in_second_graph(recipe):
        probe = copy.deepcopy(model).train()
        with torch.no_grad(), seeded(0):
            logits = call_model(probe, augmented(batch.to(device_of(model)), recipe.augmentations))
        logits_of_first_graph.append(logits[0])
        after = probe.state_dict()
        for name, before in model.state_dict().items():
            if not torch.equal(before, after[name]):
                raise InputError(f"Private training refuses a model that mixes graphs: {name} records the batches.")
    if not torch.allclose(logits_of_first_graph[0], logits_of_first_graph[1], rtol=1e-4, atol=1e-6):
        raise InputError(
            "Private training refuses a model or augmentation that mixes graphs within a batch, "
            "as BatchNorm does, and PyG's LayerNorm without `batch`."
        )


def _batches_differing_in_second_graph(recipe: Recipe) -> tuple[Batch, Batch]:
    """Return two batches of two graphs that have the same shape, and differ in the second graph's features."""
    pair = [recipe.graphs[0], recipe.graphs[-1]]
    usual = Batch.from_data_list(pair)
    changed = Batch.from_data_list(pair)
    rows_of_second = {"x": usual.batch == 1, "edge_attr": usual.batch[usual.edge_index[0]] == 1}
    for key, rows in rows_of_second.items():
        if key not in usual or not rows.any():
            continue
        known_values = torch.cat([graph[key] for graph in (*recipe.graphs[:64], recipe.graphs[-1])])
        changed[key][rows] = _other_values(usual[key][rows], known_values)
        if key == "x" and torch.equal(changed.x, usual.x):  # all nodes are alike, so their features are no codes
            changed.x[rows] += 1
    return usual, changed


def _other_values(values: Tensor, known_values: Tensor) -> Tensor:
    """Return other features. Whole numbers may be category codes, so they change only to known ones of their column."""
    lowest = known_values.amin(0)
    highest = known_values.amax(0)
    is_whole = (known_values == known_values.round()).all(0)
    other_codes = torch.where(values < highest, highest, lowest)
    return torch.where(is_whole, other_codes, values + 1 + known_values.abs().max())
