"""The gradient of an ordinary step, straight from the kernels. It is that of `Step.backward`, bit for bit.

Most of a small batch's time goes into making a `Batch` and looking the model over, which nothing needs while the recipe
holds no code of a defense's own.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from bench.data.graphs import pointers
from bench.models.fused import Packed, Pass
from bench.models.gnn import GNN
from bench.models.kernels.arrays import Input, gathered
from bench.models.union import Union
from bench.training.recipe import Architecture, Recipe, Step, cross_entropy, mean_loss


def is_ordinary(recipe: Recipe, model: nn.Module) -> bool:
    usual = (recipe.step, recipe.loss, recipe.reduce) == (Step, cross_entropy, mean_loss)
    if not usual or recipe.augmentations or recipe.callbacks or type(recipe.model) is not Architecture:
        return False
    labelled = all(g.y is not None and g.y.shape == (1,) and g.y.dtype == torch.int64 for g in recipe.graphs)
    floats = all(g.x.dtype == torch.float32 and len(g.x) for g in recipe.graphs)
    return labelled and floats and isinstance(model, GNN) and model.is_as_built()


class Direct:
    def __init__(self, recipe: Recipe, model: GNN) -> None:
        union, self._model, self._packed = Union.of(recipe.graphs), model, model.packed()
        self._ptr, self._sizes = union.node_ptr, np.diff(union.node_ptr)
        self._y = torch.cat([graph.y for graph in recipe.graphs]).numpy()
        graph_of = np.repeat(np.arange(union.size), self._sizes)
        self._all = self._packed.input(union.x, union.edge_index, graph_of, union.edge_attr)

    def backward(self, positions: Sequence[int]) -> None:
        """Put the gradient on the parameters, in place of any that they have."""
        chosen, head, whole = np.asarray(positions), self._model.head, self._all
        (x, _), (a, was) = gathered(whole.x, self._ptr, chosen, False), gathered(whole.a, self._ptr, chosen, True)
        graphs = Input(x, a, whole.edge_attr, whole.origin[was])
        packed = Packed(self._packed.layout, self._packed.parameters)
        done = Pass(packed, graphs, pointers(self._sizes[chosen]), self._model.dropout)
        leaves = (done.embeddings.requires_grad_(), head.weight, head.bias)
        loss = F.cross_entropy(F.linear(*leaves), torch.from_numpy(self._y[chosen]), reduction="none").mean()
        dout, head.weight.grad, head.bias.grad = torch.autograd.grad(loss, leaves)
        for parameter, gradient in zip(packed.parameters, done.gradients(dout, per_graph=False), strict=True):
            parameter.grad = gradient[0]
