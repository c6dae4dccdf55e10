"""The one function through which any model is called on a batch."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench.models.edges import features_for, working_on

_USUAL = ("x", "edge_index", "batch")


class _Form(NamedTuple):
    """How a `forward` takes its input."""

    whole_batch: bool
    names: tuple[str, ...] | None
    """What it calls x, edge_index and batch; None if it takes just those, in that order."""
    edges: bool


@lru_cache(maxsize=256)
def _form_of(forward: Callable[..., Any], bound: bool) -> _Form:
    try:
        parameters = list(inspect.signature(forward).parameters.values())[bound:]
    except ValueError:  # compiled code
        return _Form(False, None, False)
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    names = [p.name for p in named]
    required = sum(p.default is p.empty for p in named)
    open_ended = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    if required == 1 and "edge_index" not in names and len(names) < 3 and not open_ended:
        return _Form(True, None, False)
    others = iter(name for name in names if name not in (*_USUAL, "edge_attr"))
    usual = tuple(name if name in names else next(others, name) for name in _USUAL)
    in_order = list(usual) == names[:3] or open_ended
    edges = "edge_attr" in names
    return _Form(False, None if in_order and not edges else usual, edges)


def _form(model: Callable[..., Any]) -> _Form:
    forward = getattr(model, "forward", model)
    return _form_of(getattr(forward, "__func__", forward), hasattr(forward, "__func__"))


def reads_edges(model: Callable[..., Any]) -> bool:
    """Whether the model can see edge features: its `forward` takes `edge_attr`, or the whole batch."""
    form = _form(model)
    return bool(getattr(model, "reads_edges", form.edges or form.whole_batch))


def _arguments(form: _Form, x: Tensor, edge_index: Tensor, batch: Tensor, edge_attr: Tensor | None) -> dict[str, Any]:
    by_name: dict[str, Any] = dict(zip(form.names or _USUAL, (x, edge_index, batch), strict=True))
    return by_name | {"edge_attr": edge_attr} if form.edges else by_name


def call_model(model: Callable[..., Tensor], batch: Batch) -> Tensor:
    """The model's logits for a batch: [graphs, classes].

    Its `forward` takes x, edge_index and batch, with `edge_attr` anywhere among them or not at all; or it takes the
    batch itself. A model that wraps one which reads edges need not pass them on.
    """
    form = _form(model)
    with working_on(batch):
        if form.whole_batch:
            logits = model(batch)
        elif form.names is None:
            logits = model(batch.x, batch.edge_index, batch.batch)
        else:
            logits = model(**_arguments(form, batch.x, batch.edge_index, batch.batch, batch.edge_attr))
    squeezed = isinstance(logits, Tensor) and logits.dim() == 1 and len(logits) > 1 and batch.num_graphs == 1
    return logits[None] if squeezed else logits


def accept_usual_call(model: nn.Module) -> None:
    """Make `model(x, edge_index, batch)`, which plug-ins write, work whatever the model's `forward` takes."""
    form = _form(model)
    if (form.whole_batch or form.names) and _translate not in model._forward_pre_hooks.values():
        model.register_forward_pre_hook(_translate, with_kwargs=True)


def _translate(model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any] | None:
    usual = dict(zip(_USUAL, args, strict=False)) | kwargs
    if len(args) > len(_USUAL) or set(usual) != set(_USUAL):
        return None
    form, (x, edge_index, batch) = _form(model), (usual[name] for name in _USUAL)
    edge_attr = features_for(x, edge_index, batch) if reads_edges(model) else None
    if not form.whole_batch:
        return (), _arguments(form, x, edge_index, batch, edge_attr)
    ptr = torch.cat([batch.new_zeros(1), batch.bincount().cumsum(0)])
    return (Batch(x=x, edge_index=edge_index, edge_attr=edge_attr, batch=batch, ptr=ptr),), {}
