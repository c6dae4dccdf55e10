"""Two-layer GCN, GAT, GraphSAGE and GIN. PyG's layers hold the weights and define the result."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, GINConv, SAGEConv, global_mean_pool

from bench.models import kernels
from bench.models.fused import Packed, Pass, Stages
from bench.models.rows import WIDTH

MODELS = {"gcn": kernels.GCN, "gat": kernels.GAT, "sage": kernels.SAGE, "gin": kernels.GIN}


def _layer(name: str, inputs: int) -> nn.Module:
    if name == "gin":
        return GINConv(nn.Sequential(nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)), train_eps=True)
    return {"gcn": GCNConv, "gat": GATConv, "sage": SAGEConv}[name](inputs, WIDTH)


def _stages(conv: nn.Module) -> Stages:
    if isinstance(conv, GCNConv):
        return [[conv.lin.weight, conv.bias]]
    if isinstance(conv, GATConv):
        return [[conv.lin.weight, conv.bias, conv.att_src, conv.att_dst]]
    if isinstance(conv, SAGEConv):
        return [[conv.lin_l.weight, conv.lin_l.bias, conv.lin_r.weight]]
    assert isinstance(conv, GINConv)
    return [[conv.nn[0].weight, conv.nn[0].bias, conv.eps], [conv.nn[2].weight, conv.nn[2].bias]]


class GNN(nn.Module):
    """Two rounds of convolution, ReLU and dropout, then a mean readout and a linear head."""

    def __init__(self, name: str, features: int, classes: int, dropout: float = 0.0) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")
        self.kind, self.dropout = MODELS[name], dropout
        self.convs = nn.ModuleList([_layer(name, features), _layer(name, WIDTH)])
        self.head = nn.Linear(WIDTH, classes)
        self._as_built = self._layout()

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        """Logits [graphs, classes]."""
        if self.can_fuse(x, batch):
            return self.head(self.fused_pass(x, edge_index, batch).differentiable())
        return self.definition(x, edge_index, batch)

    def definition(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        """The same logits through PyG's layers, which also give second derivatives."""
        for conv in self.convs:
            x = F.dropout(conv(x, edge_index).relu(), self.dropout, self.training)
        return self.head(global_mean_pool(x, batch))

    def _layout(self) -> list[tuple[type, int, list[tuple[str, torch.Size]]]]:
        return [
            (
                type(module),
                len(module._forward_hooks) + len(module._forward_pre_hooks) + len(module._backward_hooks),
                [(name, p.shape) for name, p in module._parameters.items() if p is not None],
            )
            for module in self.modules()
        ]

    def is_as_built(self) -> bool:
        """Whether the kernels describe this model: a defense may have swapped, hooked or moved a layer."""
        weight = next(self.parameters())
        return weight.is_cpu and weight.dtype == torch.float32 and self._layout() == self._as_built

    def can_fuse(self, x: Tensor, batch: Tensor) -> bool:
        suits_kernels = x.dtype == torch.float32 and not x.requires_grad and len(x) > 0
        return suits_kernels and self.is_as_built() and bool((batch[1:] >= batch[:-1]).all())

    def packed(self) -> Packed:
        return Packed(self.kind, [stage for conv in self.convs for stage in _stages(conv)])

    def fused_pass(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Pass:
        return Pass(self.packed(), x, edge_index, batch, self.dropout if self.training else 0.0)
