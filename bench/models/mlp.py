"""The built-in model `mlp`: a multilayer perceptron on each molecule's vector of fingerprint and descriptors.

It takes a molecule as a graph of one node, whose features are the vector. So losses, augmentations, private steps and
attacks that were written for graphs apply to it as they are.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import global_mean_pool

from bench.models.as_built import is_unaltered, summaries_of

MLP_NAME = "mlp"


class LayerGradient(NamedTuple):
    """What one linear layer's gradient is made of, for each molecule of a batch.

    Molecule m's gradient is `by_output[m]` for the bias, and its outer product with `inputs[m]` for the weights.

    Attributes:
        layer: The layer.
        inputs: What it was given, [molecules, inputs].
        by_output: The gradient with respect to what it returned, [molecules, outputs].
    """

    layer: nn.Linear
    inputs: Tensor
    by_output: Tensor


def one_row_each(x: Tensor, batch: Tensor | None) -> Tensor:
    """Return each graph's vector, [graphs, features]. A graph of several nodes, as a defense may make, has their mean.

    Args:
        x: The nodes' features, [nodes, features].
        batch: The position of each node's graph, [nodes]. Without it, each node is a graph.
    """
    if batch is None or torch.equal(batch, torch.arange(len(batch), device=batch.device)):
        return x
    return global_mean_pool(x, batch)


class MLP(nn.Module):
    """Linear layers with a ReLU and dropout between each two.

    Args:
        features: The length of a molecule's vector.
        classes: The number of outputs.
        dropout: The chance with which training drops each hidden unit.
        width: The number of units in each hidden layer.
        layers: The number of linear layers, including the last. With 1 the model is linear.

    Attributes:
        layers: The linear layers before the last.
        head: The last linear layer.

    Raises:
        ValueError: If `dropout` is not at least 0 and below 1.
    """

    reads_edges = False

    def __init__(self, features: int, classes: int, dropout: float = 0.0, *, width: int = 64, layers: int = 2) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")
        self.dropout = dropout
        widths = [features] + [width] * (layers - 1)
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))
        self.head = nn.Linear(widths[-1], classes)
        self._as_built = summaries_of(self)

    def forward(
        self, x: Tensor, edge_index: Tensor | None = None, batch: Tensor | None = None, edge_attr: Tensor | None = None
    ) -> Tensor:
        """Compute each molecule's outputs.

        Args:
            x: The molecules' vectors, [molecules, features].
            edge_index: Not read. It is accepted so that this model is called as the other built-in ones are.
            batch: The position of each row's graph, as `one_row_each` takes it.
            edge_attr: Not read.

        Returns:
            The logits, or the output for each task, [molecules, classes].
        """
        return self.head(self.layer_inputs(one_row_each(x, batch))[-1])

    @property
    def linear_layers(self) -> list[nn.Linear]:
        """Every linear layer, from the first to the head."""
        return [layer for layer in (*self.layers, self.head) if isinstance(layer, nn.Linear)]

    def layer_inputs(self, x: Tensor) -> list[Tensor]:
        """Return what reaches each linear layer, [molecules, its inputs]: `x` first, and the embeddings last."""
        inputs = [x]
        for layer in self.layers:
            inputs.append(F.dropout(layer(inputs[-1]).relu(), self.dropout, self.training))
        return inputs

    @torch.no_grad()
    def layer_gradients(self, inputs: list[Tensor], by_logit: Tensor) -> list[LayerGradient]:
        """Carry a gradient back through the layers, without autograd. The model must be as it was built.

        Args:
            inputs: What `layer_inputs` returned.
            by_logit: The gradient with respect to the model's outputs, [molecules, classes].

        Returns:
            The parts of each layer's gradient, from the first layer to the head.
        """
        kept_share = 1 - self.dropout if self.training else 1
        gradients = [LayerGradient(self.head, inputs[-1], by_logit)]
        for layer, layer_inputs in reversed(list(zip(self.linear_layers[:-1], inputs[:-1], strict=True))):
            above = gradients[0]
            # A unit that is 0 was either cut off by the ReLU or dropped, and passes no gradient.
            by_output = (above.by_output @ above.layer.weight) * (above.inputs > 0) / kept_share
            gradients.insert(0, LayerGradient(layer, layer_inputs, by_output))
        return gradients

    def is_as_built(self) -> bool:
        """Return whether the fast paths describe this model. A defense may have swapped, hooked or moved a layer."""
        return is_unaltered(self, self._as_built)


def is_plain_mlp(model: nn.Module) -> bool:
    """Return whether a model is an `mlp` that the fast paths describe."""
    return type(model) is MLP and model.is_as_built()
