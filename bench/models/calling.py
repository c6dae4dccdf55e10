"""The one adapter through which a model is called on a batch, be it a module, a wrapped module or a function."""

import gc
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from inspect import Parameter
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import MessagePassing

from bench.errors import InputError

Model = Callable[..., Any]

_USUAL_FIELDS = ("x", "edge_index", "batch")
_EDGE_FIELDS = ("edge_attr", "edge_weight")
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_MOST_ITEMS_SEARCHED = 64
"""The search for a function's modules looks at no more than this many items of a list or a dictionary."""
_declared_by: WeakKeyDictionary[Model, list[Parameter]] = WeakKeyDictionary()
"""The parameters of each function seen so far. The keys are weak, because a function may hold a model."""


def call_model(model: Model, batch: Batch, classes: int | None = None) -> Tensor:
    """Call a model on a batch, and return its logits.

    Args:
        model: A module or a function. Its `forward` takes the batch itself, or the batch's fields by name. It may
            return other things beside the logits, such as embeddings.
        batch: The graphs.
        classes: The number of outputs to expect, if it is known. For two classes one output is enough.

    Returns:
        The logits, [graphs, outputs].

    Raises:
        InputError: If the logits cannot be told among what the model returns, or there are not as many as expected.
        TypeError: If the model needs a field that the graphs lack.
    """
    parameters = _parameters(model)
    if _takes_whole_batch(parameters):
        returned = model(batch)
    else:
        args, kwargs = _arguments(parameters, batch)
        returned = model(*args, **kwargs)
    logits = _logits_in(returned, batch.num_graphs, classes)
    outputs = logits.shape[1]
    if classes is not None and outputs != classes and (outputs, classes) != (1, 2):
        raise InputError(f"The model has {outputs} outputs for each graph, and there are {classes} classes.")
    return logits


def reads_edges(model: Model) -> bool:
    """Return whether the model can see edge features: its `forward` takes `edge_attr`, or the whole batch."""
    parameters = _parameters(model)
    takes_edge_attr = any(parameter.name == "edge_attr" for parameter in parameters)
    return bool(getattr(model, "reads_edges", takes_edge_attr or _takes_whole_batch(parameters)))


def _declared(function: Model) -> list[Parameter]:
    """Return the parameters in a function's signature, with `...` in place of any default but None."""
    can_be_cached = inspect.isfunction(function)
    if can_be_cached and function in _declared_by:
        return _declared_by[function]
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        # A default may be the model itself, which the cache must not keep alive.
        is_kept = parameter.default is None or parameter.default is Parameter.empty
        parameters.append(parameter if is_kept else parameter.replace(default=...))
    if can_be_cached:
        _declared_by[function] = parameters
    return parameters


def _parameters(model: Model) -> list[Parameter]:
    """Return the parameters of the model's `forward`, or of what it wraps if it only passes its arguments on."""
    if isinstance(model, partial):
        unfilled = _parameters(model.func)[len(model.args) :]
        return [parameter for parameter in unfilled if parameter.name not in model.keywords]

    forward = model.forward if isinstance(model, nn.Module) else model
    if isinstance(forward, torch.ScriptMethod):
        return _script_parameters(forward)
    if isinstance(forward, partial):
        parameters = _parameters(forward)
    else:
        function = forward if inspect.isroutine(forward) else forward.__call__  # type: ignore[operator]
        # A method is made anew at each look-up, so it is the plain function behind it that can be cached.
        parameters = _declared(getattr(function, "__func__", function))
        if inspect.ismethod(function):
            parameters = parameters[1:]

    if _passes_on(parameters) and isinstance(model, nn.Module) and "forward" in vars(model):
        parameters = _declared(type(model).forward)[1:]  # It was wrapped in place, and its class has the original.
    if _passes_on(parameters):
        wrapped = list(model.children()) if isinstance(model, nn.Module) else modules_of(model)
        if len(wrapped) == 1:
            return _parameters(wrapped[0])
    return parameters


def _script_parameters(forward: torch.ScriptMethod) -> list[Parameter]:
    """Return the parameters of a TorchScript method, which `inspect` cannot read."""
    parameters = []
    for argument in forward.schema.arguments[1:]:
        default = None if argument.has_default_value() else Parameter.empty
        parameters.append(Parameter(argument.name, Parameter.POSITIONAL_OR_KEYWORD, default=default))
    return parameters


def _passes_on(parameters: list[Parameter]) -> bool:
    """Return whether these are only `*args` and `**kwargs`, as a wrapper has them."""
    return all(parameter.kind in _VARIADIC for parameter in parameters)


def _is_required(parameter: Parameter) -> bool:
    return parameter.default is Parameter.empty and parameter.kind not in _VARIADIC


def _takes_whole_batch(parameters: list[Parameter]) -> bool:
    """Return whether a `forward` wants the batch itself, which it does if it needs one argument and names no fields.

    `forward(data)` and `forward(batch)` take the whole batch. `forward(x, edge_index)`, `forward(x, batch=None)` and
    `forward(x, **kwargs)` take fields.
    """
    names = {parameter.name for parameter in parameters}
    takes_fields = "edge_index" in names or ("x" in names and ("batch" in names or parameters[-1].kind in _VARIADIC))
    return sum(map(_is_required, parameters)) == 1 and not takes_fields


def _fields_for(named: dict[str, Parameter], batch: Batch) -> dict[str, str]:
    """Return the field of the batch that each parameter gets.

    That is the field of its own name. A parameter of another name stands for x, edge_index or batch by its place:
    in `forward(h, edges, graph_ids)`, the three get x, edge_index and batch.
    """
    fields = {name: name for name in named if name in batch or name in _USUAL_FIELDS + _EDGE_FIELDS}
    if "y" in fields and not _is_required(named["y"]):
        del fields["y"]  # Given labels, such a model returns its loss.
    in_usual_places = [name for name in named if name in _USUAL_FIELDS or name not in fields]
    for name, usual in zip(in_usual_places, _USUAL_FIELDS, strict=False):
        # A parameter with a default such as `training=False` is a setting, and wants no field.
        wants_field = name not in fields and named[name].default in (None, Parameter.empty)
        if wants_field and usual not in named:
            fields[name] = usual
    for name, parameter in named.items():
        if name not in fields and _is_required(parameter):
            raise TypeError(f"its forward takes `{name}`, and the graphs have only {', '.join(sorted(batch.keys()))}")
    return fields


def _arguments(parameters: list[Parameter], batch: Batch) -> tuple[list[Any], dict[str, Any]]:
    """Return the positional and keyword arguments. `*args` or `**kwargs` gets the usual fields that are left."""
    named = {parameter.name: parameter for parameter in parameters if parameter.kind not in _VARIADIC}
    fields = _fields_for(named, batch)
    kwargs = {}
    for name, field in fields.items():
        value = getattr(batch, field)
        if value is not None or _is_required(named[name]):
            kwargs[name] = value
    left_over = {field: batch[field] for field in _USUAL_FIELDS if field not in fields.values() and field in batch}

    args: list[Any] = []
    for parameter in parameters:
        if parameter.kind is Parameter.VAR_POSITIONAL:
            return [*args, *left_over.values()], kwargs
        if parameter.name not in kwargs or parameter.kind is Parameter.KEYWORD_ONLY:
            break
        args.append(kwargs.pop(parameter.name))
    if parameters and parameters[-1].kind is Parameter.VAR_KEYWORD:
        kwargs |= left_over
    return args, kwargs


def _logits_in(returned: Any, graphs: int, classes: int | None) -> Tensor:
    """Return the logits among what a model returned.

    Of several tensors with a row for each graph, they are the one as wide as the classes, or else the narrowest.
    """
    if isinstance(returned, Mapping):
        returned = returned.get("logits", list(returned.values()))
    returned = getattr(returned, "logits", returned)
    parts = returned if isinstance(returned, tuple | list) else [returned]
    tensors = [torch.as_tensor(part) for part in parts if isinstance(part, Tensor | np.ndarray)]
    candidates = [tensor for tensor in tensors if _has_rows(tensor, graphs)]
    candidates = [tensor if tensor.dim() == 2 else tensor.reshape(graphs, -1) for tensor in candidates]
    if not candidates:
        shapes = ", ".join(f"{tensor.dtype} {tuple(tensor.shape)}" for tensor in tensors)
        got = shapes or f"a {type(returned).__name__}"
        raise InputError(f"The model must return a row of logits for each of {graphs} graphs, not {got}.")
    if len(candidates) == 1:
        return candidates[0]

    def unlikeliness(width: int) -> tuple[bool, bool, int]:
        # The best width is the number of classes. Next comes one column if there are two classes, and several columns
        # if there are not. Among the rest the narrowest wins, since embeddings are usually wider than logits.
        is_one_column = width == 1
        has_two_classes = classes == 2
        return width != classes, is_one_column != has_two_classes, width

    width = min((tensor.shape[1] for tensor in candidates), key=unlikeliness)
    candidates = [tensor for tensor in candidates if tensor.shape[1] == width]
    # A model may return its logits beside their softmax or log-softmax. Any other pair of one shape is ambiguous.
    not_probabilities = [tensor for tensor in candidates if not look_like_probabilities(tensor)]
    first, *others = not_probabilities or candidates
    if any(width == 1 or not torch.allclose(other.softmax(1), first.softmax(1), atol=1e-5) for other in others):
        raise InputError(
            f"The model returns several tensors of the shape {tuple(first.shape)}. Return just the logits."
        )
    return first


def _has_rows(tensor: Tensor, graphs: int) -> bool:
    is_squeezed = graphs == 1 and tensor.dim() < 2
    return tensor.is_floating_point() and (is_squeezed or (tensor.dim() in (1, 2) and len(tensor) == graphs))


def look_like_probabilities(outputs: Tensor) -> bool:
    """Return whether outputs [graphs, outputs] are all from 0 to 1 and, if a graph has several, add up to 1."""
    in_range = bool(((outputs >= 0) & (outputs <= 1)).all())
    return in_range and (outputs.shape[1] == 1 or bool(((outputs.sum(1) - 1).abs() < 1e-2).all()))


def modules_of(model: object, depth: int = 4) -> list[nn.Module]:
    """Find the modules behind a model, which may be a function or an object that only uses them.

    Args:
        model: A module, or anything that refers to modules.
        depth: The most references that are followed, one after another.

    Returns:
        The model itself if it is a module, or else each module that was reached.
    """
    if isinstance(model, nn.Module):
        return [model]
    if depth == 0:
        return []
    found = [module for part in _referred_to_by(model) for module in modules_of(part, depth - 1)]
    return list(dict.fromkeys(found))


def _referred_to_by(value: object) -> list[Any]:
    """Return what a function, a container or another object refers to."""
    if inspect.isfunction(value):
        enclosed = gc.get_referents(*(value.__closure__ or ()))
        named_globals = [value.__globals__.get(name) for name in value.__code__.co_names]
        return [*enclosed, *(value.__defaults__ or ()), *named_globals]
    if isinstance(value, list | tuple | dict):
        return list(islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS_SEARCHED))
    if inspect.ismethod(value) or isinstance(value, partial):
        return gc.get_referents(value)
    if inspect.ismodule(value) or inspect.isclass(value):
        return []
    return list(getattr(value, "__dict__", {}).values())


def cache_overrides(layer: nn.Module) -> dict[str, Any]:
    """Say how to stop a PyG layer with `cached=True` from using the first edges that it saw for every batch.

    Args:
        layer: Any module. It is not changed.

    Returns:
        The attributes to set on it, with their values. There are none for a layer without such a cache.
    """
    if not (isinstance(layer, MessagePassing) and getattr(layer, "cached", False)):
        return {}
    return {"cached": False} | {name: None for name in vars(layer) if name.startswith("_cached")}


@contextmanager
def evaluating(model: Model) -> Iterator[None]:
    """Put a model in eval mode, with no cache of edges, for the length of a block. Afterwards all is as it was.

    Args:
        model: A module or a function. A function may reach its modules in any way, so every module that this thread
            calls within the block is switched too.
    """
    undo = ExitStack()
    switched: set[nn.Module] = set()
    this_thread = threading.get_ident()

    def switch_to_eval(module: nn.Module, *_: object) -> None:
        if threading.get_ident() != this_thread or (module in switched and not module.training):
            return
        for part in module.modules():
            for name, value in ({"training": False} | cache_overrides(part)).items():
                if part not in switched:
                    undo.callback(setattr, part, name, getattr(part, name))
                setattr(part, name, value)
            switched.add(part)

    with undo, nn.modules.module.register_module_forward_pre_hook(switch_to_eval):
        for module in modules_of(model):  # The hook alone would miss a call of `forward` or of another method.
            switch_to_eval(module)
        yield
