"""Find a model's last layer, and the embeddings that reach it, by watching the model being called.

A graph's *embedding* is the vector that the last layer turns into the model's outputs. A defense that changes the last
layer needs the module itself, and gets it from `embed`. An attack needs only the numbers, and `read_last_layer` finds
those in more kinds of model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import Linear

from bench.errors import InputError
from bench.models.calling import Model, call_model

_MOST_LAYERS_TRIED = 8


class _Call(NamedTuple):
    """One call of a layer that has weights of its own, on a tensor with one row for each graph."""

    layer: nn.Module
    input: Tensor
    output: Tensor


def _watch(model: Model, batch: Batch) -> tuple[Tensor, list[_Call]]:
    """Return the model's outputs [graphs, outputs], and the calls that could be its last layer's, the latest first."""
    calls: list[_Call] = []

    def record(layer: nn.Module, inputs: tuple[object, ...], output: object) -> None:
        first = inputs[0] if inputs else None
        if not (hasattr(layer, "weight") and isinstance(first, Tensor) and isinstance(output, Tensor)):
            return
        if first.is_floating_point() and first.dim() > 1 and len(first) == batch.num_graphs:
            calls.append(_Call(layer, first, output.detach()))

    with nn.modules.module.register_module_forward_hook(record):
        outputs = call_model(model, batch)
    return outputs, calls[::-1]


def embed(model: Model, batch: Batch) -> tuple[Tensor, nn.Linear]:
    """Return a batch's embeddings, and the linear layer that turns them into the model's logits.

    Args:
        model: A model whose logits, or log-probabilities, come straight from a linear layer.
        batch: The graphs.

    Returns:
        The embeddings [graphs, width], through which gradients flow, and the layer.

    Raises:
        InputError: No linear layer gives the model's logits.
    """
    logits, calls = _watch(model, batch)
    logits = logits.detach()
    for layer, embeddings, output in calls:
        if not isinstance(layer, nn.Linear | Linear) or output.shape != logits.shape:
            continue
        # A model in half precision may convert its logits before it takes their softmax, or after.
        for candidate in (output, output.log_softmax(1), output.to(logits.dtype).log_softmax(1)):
            if torch.allclose(candidate.to(logits.dtype), logits, atol=1e-5, equal_nan=True):
                return embeddings, layer
    raise InputError("The model's logits must come from a linear layer after its readout.")


@dataclass(frozen=True, eq=False)
class LastLayer:
    """The linear map from some graphs' embeddings to a model's outputs, in float64.

    Attributes:
        embeddings: What reaches the layer, [graphs, width].
        weights: How each output changes with the embedding, [outputs, width].
        bias: The outputs for an embedding of zero, [outputs].
        has_bias: Whether the layer has a bias of its own, which training could move.
        rounding: The relative error of the type of number in which the model computes.
        position: Which of the model's layers it is, counted back from the end. `embeddings_at` takes it.
    """

    embeddings: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    has_bias: bool = True
    rounding: float = torch.finfo(torch.float32).eps
    position: int = 0

    @property
    def outputs(self) -> np.ndarray:
        """The model's outputs, [graphs, outputs]. For classes they are logits."""
        return self.embeddings @ self.weights.T + self.bias

    def take(self, graphs: np.ndarray) -> LastLayer:
        """Return the same layer with only the embeddings at these positions."""
        return replace(self, embeddings=self.embeddings[graphs])

    def of_output(self, output: int) -> LastLayer:
        """Return the layer with only one of its outputs."""
        return replace(self, weights=self.weights[[output]], bias=self.bias[[output]])

    def as_two_classes(self) -> LastLayer:
        """Return a layer with one output, the log-odds of yes, as one with a logit for no and a logit for yes."""
        return replace(self, weights=np.pad(self.weights, ((1, 0), (0, 0))), bias=np.pad(self.bias, (1, 0)))


def read_last_layer(model: nn.Module, batches: Sequence[Batch], *, classes: bool) -> LastLayer | None:
    """Find the last layer in whose input the model's outputs are linear.

    The weights are read as the outputs' gradient. So the layer may be followed by a temperature, a change of units or
    a log-softmax, and the model may have one small head for each output.

    Args:
        model: The model. Its parameters must require gradients.
        batches: The graphs.
        classes: Whether the outputs are the logits of classes. A single logit is then returned as two.

    Returns:
        The layer with the embeddings of all graphs, or None if there is no such layer or its numbers are not finite.
    """
    with torch.enable_grad():
        outputs, calls = _watch(model, batches[0])
        outputs = outputs.double()
        if classes and outputs.shape[1] > 1:
            outputs = outputs - outputs.mean(1, keepdim=True)  # Adding the same to every logit changes nothing.
        for position, call in enumerate(calls[:_MOST_LAYERS_TRIED]):
            layer = _as_linear_map(call, outputs)
            if layer is not None:
                layer = replace(layer, embeddings=embeddings_at(position, model, batches), position=position)
                return layer.as_two_classes() if classes and outputs.shape[1] == 1 else layer
    return None


def _as_linear_map(call: _Call, outputs: Tensor) -> LastLayer | None:
    """Return the map from a call's input to the model's `outputs` [graphs, outputs], or None if it is not linear."""
    if not (call.input.requires_grad and outputs.requires_grad):
        return None
    # A softmax or a sigmoid loses digits when it is nearly sure, so take the graph with the smallest outputs.
    graph = int(outputs.detach().abs().amax(1).argmin())
    gradients = []
    for output in outputs[graph]:
        [gradient] = torch.autograd.grad(output, call.input, retain_graph=True, allow_unused=True)
        if gradient is None:
            return None
        gradients.append(gradient[graph].flatten())
    weights = torch.stack(gradients).double().numpy()
    embeddings = call.input.detach().flatten(1).double().numpy()

    # What the weights leave unexplained must be the same for every graph. Medians overlook the few that lost digits.
    observed = outputs.detach().numpy()
    unexplained = observed - embeddings @ weights.T
    bias = np.median(unexplained, axis=0)
    rounding = max(torch.finfo(call.input.dtype).eps, torch.finfo(call.output.dtype).eps)
    tolerance = 1e-4 * observed.std(0).mean() + 4 * rounding * (np.abs(embeddings) @ np.abs(weights).T).mean()
    if not (weights.any() and np.quantile(np.abs(unexplained - bias), 0.75) <= tolerance):
        return None
    has_bias = getattr(call.layer, "bias", None) is not None
    # Weights that were stored in float32 may be used in float64, so no more than float32's digits are trusted.
    return LastLayer(embeddings, weights, bias, has_bias, max(rounding, LastLayer.rounding))


@torch.no_grad()
def embeddings_at(position: int, model: nn.Module, batches: Sequence[Batch]) -> np.ndarray:
    """Return what reaches one of a model's layers.

    Args:
        position: The layer, as `LastLayer.position` gives it.
        model: The model.
        batches: The graphs.

    Returns:
        The embeddings [graphs, width] in float64. A number that is not finite is replaced by 0.
    """
    parts = [_watch(model, batch)[1][position].input.flatten(1) for batch in batches]
    return torch.cat(parts).double().nan_to_num(0, 0, 0).numpy()
