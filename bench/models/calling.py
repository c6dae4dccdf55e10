"""The one adapter through which a model is called on a batch: a module, a wrapped module or a function."""

import gc
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from inspect import Parameter
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import MessagePassing

from bench.errors import InputError

Model = Callable[..., Any]

_USUAL = ("x", "edge_index", "batch")
_OF_EDGES = ("edge_attr", "edge_weight")
_OPEN = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@lru_cache(maxsize=256)
def _declared(function: Model) -> list[Parameter]:
    return list(inspect.signature(function).parameters.values())


def _parameters(model: Model) -> list[Parameter]:
    """Those of its `forward`, or of the module that it wraps if it only passes its arguments on."""
    if isinstance(model, partial):
        return [p for p in _parameters(model.func)[len(model.args) :] if p.name not in model.keywords]
    forward = model.forward if isinstance(model, nn.Module) else model
    if isinstance(forward, torch.ScriptMethod):
        defaults = {a.name: None if a.has_default_value() else Parameter.empty for a in forward.schema.arguments[1:]}
        return [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=value) for name, value in defaults.items()]
    if isinstance(forward, partial):
        parameters = _parameters(forward)
    else:
        function = forward if inspect.isroutine(forward) else forward.__call__  # type: ignore[operator]
        parameters = _declared(getattr(function, "__func__", function))[inspect.ismethod(function) :]
    if _passes_on(parameters) and isinstance(model, nn.Module) and "forward" in vars(model):
        parameters = _declared(type(model).forward)[1:]  # It was wrapped in place, and its class has the original.
    if _passes_on(parameters):
        inside = list(model.children()) if isinstance(model, nn.Module) else modules_of(model)
        return _parameters(inside[0]) if len(inside) == 1 else parameters
    return parameters


def _passes_on(parameters: list[Parameter]) -> bool:
    """Return whether these are only `*args` and `**kwargs`, as a wrapper has them."""
    return all(parameter.kind in _OPEN for parameter in parameters)


def _takes_whole_batch(parameters: list[Parameter]) -> bool:
    required = [p.name for p in parameters if p.default is p.empty and p.kind not in _OPEN]
    names = {p.name for p in parameters}
    by_field = "edge_index" in names or ("x" in names and ("batch" in names or parameters[-1].kind in _OPEN))
    return len(required) == 1 and not by_field


def reads_edges(model: Model) -> bool:
    """Whether the model can see edge features: its `forward` takes `edge_attr`, or the whole batch."""
    parameters = _parameters(model)
    named = any(p.name == "edge_attr" for p in parameters)
    return bool(getattr(model, "reads_edges", named or _takes_whole_batch(parameters)))


def _arguments(parameters: list[Parameter], batch: Batch) -> tuple[list[Any], dict[str, Any]]:
    """A parameter gets the field of its name. One of another name stands for x, edge_index or batch by its place."""
    named = {p.name: p for p in parameters if p.kind not in _OPEN}
    fields = {name: name for name in named if name in batch or name in _USUAL + _OF_EDGES}
    if "y" in fields and named["y"].default is not Parameter.empty:
        del fields["y"]  # given labels, such a model returns its loss
    for name, usual in zip([name for name in named if name in _USUAL or name not in fields], _USUAL, strict=False):
        if name not in fields and usual not in named and named[name].default in (None, Parameter.empty):
            fields[name] = usual
    if lacking := [name for name, p in named.items() if name not in fields and p.default is p.empty]:
        raise TypeError(f"its forward takes `{lacking[0]}`, and the graphs have only {', '.join(sorted(batch.keys()))}")
    values = {name: getattr(batch, field) for name, field in fields.items()}
    values = {
        name: value for name, value in values.items() if value is not None or named[name].default is Parameter.empty
    }
    rest = {usual: batch[usual] for usual in _USUAL if usual not in fields.values() and usual in batch}
    args: list[Any] = []
    for p in parameters:
        if p.kind is p.VAR_POSITIONAL:
            return [*args, *rest.values()], values
        if p.name not in values or p.kind is p.KEYWORD_ONLY:
            break
        args.append(values.pop(p.name))
    return args, values | rest if parameters and parameters[-1].kind is Parameter.VAR_KEYWORD else values


def call_model(model: Model, batch: Batch, classes: int | None = None) -> Tensor:
    """The model's logits for a batch: [graphs, outputs]. Given `classes`, another number of outputs is refused.

    Its `forward` takes the batch itself, or the batch's fields by name. For two classes one output is enough.
    """
    parameters, graphs = _parameters(model), batch.num_graphs
    args, kwargs = ([batch], {}) if _takes_whole_batch(parameters) else _arguments(parameters, batch)
    logits = _logits_in(model(*args, **kwargs), graphs, classes)
    if classes is not None and logits.shape[1] != classes and (logits.shape[1], classes) != (1, 2):
        raise InputError(f"The model has {logits.shape[1]} outputs for each graph, and there are {classes} classes.")
    return logits


def _logits_in(returned: Any, graphs: int, classes: int | None) -> Tensor:
    """Of several tensors with a row for each graph, the one as wide as the classes, or else the narrowest."""
    if isinstance(returned, Mapping):
        returned = returned.get("logits", list(returned.values()))
    returned = getattr(returned, "logits", returned)
    parts = returned if isinstance(returned, tuple | list) else [returned]
    tensors = [torch.as_tensor(part) for part in parts if isinstance(part, Tensor | np.ndarray)]
    rows = [t if t.dim() == 2 else t.reshape(graphs, -1) for t in tensors if _has_rows(t, graphs)]
    if not rows:
        got = ", ".join(f"{t.dtype} {tuple(t.shape)}" for t in tensors) or f"a {type(returned).__name__}"
        raise InputError(f"The model must return a row of logits for each of {graphs} graphs, not {got}.")
    if len(rows) == 1:
        return rows[0]
    widths = (t.shape[1] for t in rows)
    width = min(widths, key=lambda w: (w != classes, (w == 1) != (classes == 2), w))
    fitting = [t for t in rows if t.shape[1] == width]
    first, *others = [t for t in fitting if not look_like_probabilities(t)] or fitting
    if any(width == 1 or not torch.allclose(t.softmax(1), first.softmax(1), atol=1e-5) for t in others):
        raise InputError(
            f"The model returns several tensors of the shape {tuple(first.shape)}. Return just the logits."
        )
    return first


def _has_rows(tensor: Tensor, graphs: int) -> bool:
    squeezed = graphs == 1 and tensor.dim() < 2
    return tensor.is_floating_point() and (squeezed or (tensor.dim() in (1, 2) and len(tensor) == graphs))


def look_like_probabilities(outputs: Tensor) -> bool:
    within = bool(((outputs >= 0) & (outputs <= 1)).all())
    return within and (outputs.shape[1] == 1 or bool(((outputs.sum(1) - 1).abs() < 1e-2).all()))


def modules_of(model: object, depth: int = 4) -> list[nn.Module]:
    """The module itself, or those that a function or an object refers to, in so many steps."""
    if isinstance(model, nn.Module):
        return [model]
    if inspect.isfunction(model):
        named = [model.__globals__.get(name) for name in model.__code__.co_names]
        held = [*gc.get_referents(*model.__closure__ or ()), *(model.__defaults__ or ()), *named]
    elif isinstance(model, list | tuple | dict):
        held = list(islice(model.values() if isinstance(model, dict) else model, 64))
    elif inspect.ismethod(model) or isinstance(model, partial):
        held = gc.get_referents(model)
    else:
        held = (
            [] if inspect.ismodule(model) or inspect.isclass(model) else list(getattr(model, "__dict__", {}).values())
        )
    return list(dict.fromkeys(module for part in held for module in modules_of(part, depth - 1))) if depth else []


def without_cache(layer: nn.Module) -> dict[str, Any]:
    """The attributes that stop a layer with `cached=True` from using the first edges that it saw for every batch."""
    if not (isinstance(layer, MessagePassing) and getattr(layer, "cached", False)):
        return {}
    return {"cached": False} | {name: None for name in vars(layer) if name.startswith("_cached")}


@contextmanager
def evaluating(model: Model) -> Iterator[None]:
    """Meanwhile, any module that the model holds or calls is in eval mode and has no cache. Then it is as it was."""
    seen: set[nn.Module] = set()

    def settle(module: nn.Module, *_: object) -> None:
        for part in module.modules() if module.training or module not in seen else ():
            for name, value in ({"training": False} | without_cache(part)).items():
                if part not in seen:
                    undo.callback(setattr, part, name, getattr(part, name))
                setattr(part, name, value)
            seen.add(part)

    with ExitStack() as undo, nn.modules.module.register_module_forward_pre_hook(settle):
        for module in modules_of(model):  # the hook alone would miss a call of `forward` or of another method
            settle(module)
        yield
