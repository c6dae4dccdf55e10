"""The built-in models: GCN, GAT, GraphSAGE, GIN and GINE.

Each can be computed in two ways. PyG's layers hold the weights and define the result (`GNN.definition`). The *fused*
way hands the same weights to compiled kernels, which are several times faster on small graphs (`GNN.fused_pass`).
`GNN.forward` uses the kernels whenever they describe the model, and tests check that the two ways agree.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, GINConv, GINEConv, SAGEConv
from torch_geometric.nn import pool as pools

from bench.models.as_built import is_unaltered, summaries_of
from bench.models.fused import Packed, Pass, Stage, WeightLayout
from bench.models.kernels import arrays

MODELS = ("gcn", "gat", "sage", "gin", "gine")
READOUTS = {"mean": pools.global_mean_pool, "sum": pools.global_add_pool, "max": pools.global_max_pool}
_KERNEL_READOUTS = {"mean": arrays.MEAN, "sum": arrays.SUM, "max": arrays.MAX}


class GNN(nn.Module):
    """Layers of convolution, ReLU and dropout, then a readout over each graph's nodes and a linear head.

    GINE adds edge features to node embeddings, so it first maps the nodes' features to the width. On data without
    edge features, it takes every edge to have the one feature 0.

    Args:
        name: One of `MODELS`.
        features: The width of `x`.
        classes: The number of outputs.
        dropout: The chance with which training drops each number after each layer.
        width: How many numbers a node has in each layer.
        layers: The number of convolutions.
        readout: One of `READOUTS`.
        edge_features: The width of `edge_attr`, or 0 if there is none. Only GINE reads it.

    Raises:
        ValueError: If `dropout` is not at least 0 and below 1.
    """

    def __init__(
        self,
        name: str,
        features: int,
        classes: int,
        dropout: float = 0.0,
        *,
        width: int = 64,
        layers: int = 2,
        readout: str = "mean",
        edge_features: int = 0,
    ) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")
        self.name = name
        self.dropout = dropout
        self.readout = readout
        self.width = width
        self.reads_edges = name == "gine"
        self.edge_features = edge_features

        input_widths = [features] + [width] * (layers - 1)
        if self.reads_edges:
            self.encoder = nn.Linear(features, width)
            input_widths[0] = width
        self.convs = nn.ModuleList(_convolution(name, inputs, width, max(edge_features, 1)) for inputs in input_widths)
        self.head = nn.Linear(width, classes)

        self._layout = WeightLayout(self._stages(), _KERNEL_READOUTS[readout])
        # The kernels are told the dropout at each pass, so a defense may change it.
        self._as_built = summaries_of(self)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor, edge_attr: Tensor | None = None) -> Tensor:
        """Compute each graph's outputs.

        Args:
            x: The nodes' features, [nodes, features].
            edge_index: The source and the target of each edge, [2, edges].
            batch: The position of each node's graph, [nodes].
            edge_attr: The edges' features, [edges, edge features].

        Returns:
            The logits, or the output for each task, [graphs, classes].

        Raises:
            ValueError: If the model reads edge features and gets none.
        """
        if self.can_fuse(x, edge_attr):
            return self.head(self.fused_pass(x, edge_index, batch, edge_attr).differentiable())
        return self.definition(x, edge_index, batch, edge_attr)

    def definition(self, x: Tensor, edge_index: Tensor, batch: Tensor, edge_attr: Tensor | None = None) -> Tensor:
        """Compute the same as `forward` through PyG's layers, which run on any device and give second derivatives."""
        edge_inputs = [edge_index]
        if self.reads_edges:
            edge_inputs.append(self._edge_input(x, edge_index, edge_attr))
            x = self.encoder(x)
        for conv in self.convs:
            x = F.dropout(conv(x, *edge_inputs).relu(), self.dropout, self.training)
        return self.head(READOUTS[self.readout](x, batch))

    def is_as_built(self) -> bool:
        """Return whether the kernels describe this model. A defense may have swapped, hooked or moved a layer."""
        return is_unaltered(self, self._as_built)

    def can_fuse(self, x: Tensor, edge_attr: Tensor | None = None) -> bool:
        """Return whether the kernels can take these inputs. They give no gradient with respect to an input."""
        if x.requires_grad or (edge_attr is not None and edge_attr.requires_grad):
            return False
        return x.dtype == torch.float32 and len(x) > 0 and self.is_as_built()

    def packed(self) -> Packed:
        """Return a copy of the current weights, all but the head's, in the form that the kernels take."""
        return Packed(self._layout, [parameter for stage in self._stages() for parameter in stage.parameters])

    def fused_pass(
        self,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor,
        edge_attr: Tensor | None = None,
        packed: Packed | None = None,
    ) -> Pass:
        """Run the kernels up to the readout. The caller must have made sure that they describe the model.

        Args:
            x: As for `forward`.
            edge_index: As for `forward`.
            batch: As for `forward`.
            edge_attr: As for `forward`.
            packed: The weights to use. By default they are the model's current ones.

        Returns:
            The pass, which has the graphs' embeddings and can give gradients.
        """
        packed = packed or self.packed()
        graph_of = batch.numpy()
        if (graph_of[1:] < graph_of[:-1]).any():
            # The kernels need each graph's nodes side by side.
            order = batch.argsort(stable=True)
            x = x[order]
            edge_index = order.argsort()[edge_index]
            graph_of = batch[order].numpy()
        edge_input = self._edge_input(x, edge_index, edge_attr).numpy(force=True) if self.reads_edges else None
        graphs = packed.input(x.float().numpy(force=True), edge_index.numpy(), graph_of, edge_input)
        node_ptr = np.searchsorted(graph_of, np.arange(graph_of[-1] + 2))
        return Pass(packed, graphs, node_ptr, self.dropout if self.training else 0.0)

    def _edge_input(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None) -> Tensor:
        """Return what GINE reads of the edges, [edges, at least one feature]."""
        if not self.edge_features:
            return x.new_zeros(edge_index.shape[1], 1)
        if edge_attr is None:
            raise ValueError("the model reads edge features, and got none. Call it by bench.call_model(model, batch).")
        return edge_attr[:, None] if edge_attr.dim() == 1 else edge_attr

    def _stages(self) -> list[Stage]:
        """Describe the model, up to its readout, as the kernels' chain of stages."""
        stages = []
        if self.reads_edges:
            stages.append(Stage(arrays.LINEAR, [self.encoder.weight, self.encoder.bias], ends_layer=False))
        for conv in self.convs:
            stages += _stages_of(conv)
        return stages


def _convolution(name: str, inputs: int, width: int, edge_features: int) -> nn.Module:
    """Build one PyG layer of the named model, which maps `inputs` numbers a node to `width`."""
    if name in ("gin", "gine"):
        mlp = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))
        if name == "gin":
            return GINConv(mlp, train_eps=True)
        return GINEConv(mlp, train_eps=True, edge_dim=edge_features)
    layer_class = {"gcn": GCNConv, "gat": GATConv, "sage": SAGEConv}[name]
    return layer_class(inputs, width)


def _stages_of(conv: Any) -> list[Stage]:
    """Describe a layer that `_convolution` built, and the ReLU after it, as the kernels' stages."""
    if isinstance(conv, GCNConv):
        return [Stage(arrays.GCN, [conv.lin.weight, conv.bias])]
    if isinstance(conv, GATConv):
        return [Stage(arrays.GAT, [conv.lin.weight, conv.bias, conv.att_src, conv.att_dst])]
    if isinstance(conv, SAGEConv):
        return [Stage(arrays.SAGE, [conv.lin_l.weight, conv.lin_l.bias, conv.lin_r.weight])]
    first, _, second = conv.nn
    last_stage = Stage(arrays.DENSE, [second.weight, second.bias])
    if isinstance(conv, GINConv):
        return [Stage(arrays.GIN, [first.weight, first.bias, conv.eps], ends_layer=False), last_stage]
    return [
        Stage(arrays.MESSAGES, [conv.lin.weight, conv.lin.bias, conv.eps], ends_layer=False),
        Stage(arrays.DENSE, [first.weight, first.bias], ends_layer=False),
        last_stage,
    ]
