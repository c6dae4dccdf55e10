"""Per-graph gradients. No mode of Opacus gives them: those that run on a GNN clip each node, not each graph."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench.errors import InputError
from bench.models.gnn import GNN
from bench.training.recipe import Recipe, cross_entropy, mean_loss
from bench.training.seeded import seeded

Loss = Callable[[Tensor, Batch], Tensor]


def per_graph_gradients(model: nn.Module, batch: Batch | None, loss: Loss) -> dict[nn.Parameter, Tensor]:
    """For each trainable parameter, the gradient of each graph's own loss: [graphs, *shape]."""
    parameters = [p for p in model.parameters() if p.requires_grad]
    if batch is None:
        return {p: p.new_zeros(0, *p.shape) for p in parameters}
    # A loss of a defense's own may look across the batch, so it is only ever shown one graph.
    from_logits = _cross_entropy_gradient if loss is cross_entropy else _one_by_one(loss)
    if type(model) is GNN and model.can_fuse(batch.x, batch.batch):
        gradients = _in_one_pass(model, batch, from_logits)
        return {p: gradients[p] for p in parameters}
    rows = []
    for graph in _singles(batch):
        value = loss(model(graph.x, graph.edge_index, graph.batch), graph).sum()
        rows.append(torch.autograd.grad(value, parameters, materialize_grads=True))
    return {p: torch.stack(column) for p, column in zip(parameters, zip(*rows, strict=True), strict=True)}


def _singles(batch: Batch) -> list[Batch]:
    """A batch of one for each graph."""
    nodes, edges, owner = batch.num_nodes, batch.edge_index, batch.batch
    if not torch.equal(owner[edges[0]], owner[edges[1]]) or nodes != batch.ptr[-1]:
        raise ValueError("an augmentation joined graphs, or changed their node counts without rebuilding the batch")
    without_edges = copy.copy(batch)  # `to_data_list` would cut the edges as they were before any augmentation
    without_edges._slice_dict = {key: ends for key, ends in batch._slice_dict.items() if key != "edge_index"}
    graphs = without_edges.to_data_list()
    for i, graph in enumerate(graphs):
        graph.edge_index = edges[:, owner[edges[0]] == i] - batch.ptr[i]
    return [Batch.from_data_list([graph]) for graph in graphs]


def _cross_entropy_gradient(logits: Tensor, batch: Batch) -> Tensor:
    return torch.autograd.grad(cross_entropy(logits, batch).sum(), logits)[0]


def _one_by_one(loss: Loss) -> Loss:
    def gradient(logits: Tensor, batch: Batch) -> Tensor:
        total = sum(loss(row, graph).sum() for row, graph in zip(logits.split(1), _singles(batch), strict=True))
        return torch.autograd.grad(total, logits)[0]  # type: ignore[arg-type]

    return gradient


def _in_one_pass(model: GNN, batch: Batch, from_logits: Loss) -> dict[Tensor, Tensor]:
    done = model.fused_pass(batch.x, batch.edge_index, batch.batch)
    embeddings = torch.from_numpy(done.embeddings)
    dlogits = from_logits(model.head(embeddings).detach().requires_grad_(), batch)
    below = done.gradients(dlogits @ model.head.weight.detach(), per_graph=True)
    head = {model.head.weight: dlogits[:, :, None] * embeddings[:, None], model.head.bias: dlogits}
    return {**dict(zip(done.packed.parameters, below, strict=True)), **head}


def require_separate_graphs(recipe: Recipe, model: nn.Module) -> None:
    """Refuse a recipe under which one graph can change another's gradient, or the model other than by its gradient.

    The model and the augmentations are tried on two batches that differ only in the second graph's features.
    """
    if recipe.reduce is not mean_loss:
        raise InputError("Private training needs the mean of per-graph losses, and another defense replaced `reduce`.")
    device = next(model.parameters()).device
    outputs = []
    for shift in (0.0, 1.0):
        probe = copy.deepcopy(model).train()
        batch = Batch.from_data_list([recipe.graphs[0], recipe.graphs[-1]]).to(device)
        batch.x[batch.batch == 1] += shift * (1 + batch.x.abs().max())
        with torch.no_grad(), seeded(0):
            for augment in recipe.augmentations:
                batch = augment(batch)
            outputs.append(probe(batch.x, batch.edge_index, batch.batch)[0])
        after = probe.state_dict()
        for name, before in model.state_dict().items():
            if not torch.equal(before, after[name]):
                raise InputError(f"Private training refuses a model that mixes graphs: {name} records the batches.")
    if not torch.allclose(outputs[0], outputs[1], rtol=1e-4, atol=1e-6):
        raise InputError(
            "Private training refuses a model or augmentation that mixes graphs within a batch, "
            "as BatchNorm does, and PyG's LayerNorm without `batch`."
        )
