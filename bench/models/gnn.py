"""GCN, GAT, GraphSAGE, GIN and GINE. PyG's layers hold the weights and define the result."""

from operator import itemgetter
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, GINConv, GINEConv, SAGEConv
from torch_geometric.nn import pool as pools

from bench.models import kernels
from bench.models.edges import features_for
from bench.models.fused import Packed, Pass, Stages

MODELS = ("gcn", "gat", "sage", "gin", "gine")
READOUTS = {"mean": pools.global_mean_pool, "sum": pools.global_add_pool, "max": pools.global_max_pool}
_KINDS = {"gcn": kernels.GCN, "gat": kernels.GAT, "sage": kernels.SAGE, "gin": kernels.GIN}


def _layer(name: str, inputs: int, width: int, edge_features: int) -> nn.Module:
    if name in ("gin", "gine"):
        mlp = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))
        return GINConv(mlp, train_eps=True) if name == "gin" else GINEConv(mlp, train_eps=True, edge_dim=edge_features)
    return {"gcn": GCNConv, "gat": GATConv, "sage": SAGEConv}[name](inputs, width)


def _stages(conv: nn.Module) -> Stages:
    if isinstance(conv, GCNConv):
        return [[conv.lin.weight, conv.bias]]
    if isinstance(conv, GATConv):
        return [[conv.lin.weight, conv.bias, conv.att_src, conv.att_dst]]
    if isinstance(conv, SAGEConv):
        return [[conv.lin_l.weight, conv.lin_l.bias, conv.lin_r.weight]]
    assert isinstance(conv, GINConv)
    return [[conv.nn[0].weight, conv.nn[0].bias, conv.eps], [conv.nn[2].weight, conv.nn[2].bias]]


class _AsBuilt:
    """What one module was made with: its class, settings, hooks, children and the shapes of its parameters."""

    def __init__(self, module: nn.Module, free: tuple[str, ...] = ()) -> None:
        state = {key: value for key, value in vars(module).items() if key not in ("training", *free)}
        self._names = {*state, "training", *free}
        self._settings = itemgetter("_is_full_backward_hook", *(k for k, v in state.items() if _is_setting(v)))
        self._tables = itemgetter(*(key for key, value in state.items() if isinstance(value, dict)))
        self._state = self._read(module)

    def _read(self, module: nn.Module) -> tuple[Any, ...]:
        state = vars(module)
        shapes = [None if p is None else (p.shape, p.dtype, p.is_cpu) for p in module._parameters.values()]
        overridden = [name for name in state.keys() - self._names if hasattr(type(module), name)]
        return type(module), self._settings(state), list(map(len, self._tables(state))), shapes, overridden

    def holds_for(self, module: nn.Module) -> bool:
        try:
            return self._read(module) == self._state
        except KeyError:
            return False


def _is_setting(value: object) -> bool:
    return value is None or isinstance(value, bool | int | float | str)


class GNN(nn.Module):
    """Rounds of convolution, ReLU and dropout, then a readout and a linear head.

    GINE adds edge features to node embeddings, so it first maps the nodes' features to the width. On data without
    edge features, every edge has the one feature 0.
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
        self.name, self.dropout, self.readout, self.width = name, dropout, readout, width
        self.reads_edges, self.edge_features = name == "gine", edge_features
        if self.reads_edges:
            self.encoder, features = nn.Linear(features, width), width
        inputs = [features] + [width] * (layers - 1)
        self.convs = nn.ModuleList([_layer(name, size, width, max(edge_features, 1)) for size in inputs])
        self.head = nn.Linear(width, classes)
        self._as_built = [_AsBuilt(module, ("dropout",) if module is self else ()) for module in self.modules()]

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor, edge_attr: Tensor | None = None) -> Tensor:
        """Logits [graphs, classes]."""
        if self.can_fuse(x, batch):
            return self.head(self.fused_pass(x, edge_index, batch).differentiable())
        return self.definition(x, edge_index, batch, edge_attr)

    def definition(self, x: Tensor, edge_index: Tensor, batch: Tensor, edge_attr: Tensor | None = None) -> Tensor:
        """The same logits through PyG's layers, which also give second derivatives."""
        edges: tuple[Tensor, ...] = (edge_index,)
        if self.reads_edges:
            x, edges = self.encoder(x), (edge_index, self._edge_input(x, edge_index, batch, edge_attr))
        for conv in self.convs:
            x = F.dropout(conv(x, *edges).relu(), self.dropout, self.training)
        return self.head(READOUTS[self.readout](x, batch))

    def _edge_input(self, x: Tensor, edge_index: Tensor, batch: Tensor, edge_attr: Tensor | None) -> Tensor:
        if not self.edge_features:
            return x.new_zeros(edge_index.shape[1], 1)
        if edge_attr is None:
            edge_attr = features_for(x, edge_index, batch)
        if edge_attr is None:
            raise ValueError("the model reads edge features, and was called without edge_attr")
        return edge_attr[:, None] if edge_attr.dim() == 1 else edge_attr

    def is_as_built(self) -> bool:
        """Whether the kernels describe this model: a defense may have swapped, hooked, moved or set up a layer."""
        modules, weight = list(self.modules()), next(self.parameters())
        served = self.name in _KINDS and self.width == 64 and self.readout == "mean"
        if not (served and weight.is_cpu and weight.dtype == torch.float32 and len(modules) == len(self._as_built)):
            return False
        return all(built.holds_for(module) for built, module in zip(self._as_built, modules, strict=True))

    def can_fuse(self, x: Tensor, batch: Tensor) -> bool:
        suits_kernels = x.dtype == torch.float32 and not x.requires_grad and len(x) > 0
        return suits_kernels and self.is_as_built() and bool((batch[1:] >= batch[:-1]).all())

    def packed(self) -> Packed:
        return Packed(_KINDS[self.name], [stage for conv in self.convs for stage in _stages(conv)])

    def fused_pass(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Pass:
        return Pass(self.packed(), x, edge_index, batch, self.dropout if self.training else 0.0)
