"""Open a user's module to the attacks on weights, in whatever state training left it.

Such a module often cannot be copied: it may hold its losses, a trainer or an open file. A copy can also be wrong,
because a `forward` that was wrapped or compiled in place still calls the original. So only the weights are copied, and
they are lent to the user's own module for the length of each call.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch._dynamo import OptimizedModule
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.data import Batch, Data

from bench.models.calling import evaluating

_MOST_GRAPHS_KEPT = 8000
"""The most graphs, counted once for each batch that holds them, that `GraphBatches` keeps in memory."""


def unwrapped(model: Any) -> Any:
    """Return the model without the wrappers that only compile it or spread its work over several devices."""
    while isinstance(model, OptimizedModule | nn.DataParallel | nn.parallel.DistributedDataParallel):
        model = model._orig_mod if isinstance(model, OptimizedModule) else model.module
    return model


def uncompiled() -> Any:
    """Return a context in which compiled code runs as written. Hooks then work, and no new shape is compiled for."""
    return torch.compiler.set_stance("force_eager")


def module_of(model: Any) -> nn.Module | None:
    """Return the module that a model is, or is a method of. Any other function has no weights to attack."""
    if isinstance(model, nn.Module):
        return model
    owner = getattr(inspect.unwrap(model), "__self__", None) or getattr(model, "__self__", None)
    return owner if isinstance(owner, nn.Module) else None


class GraphBatches:
    """The user's graphs, joined into batches. All models are shown the same batches, so each is joined only once.

    Attributes:
        each: The graphs, with every field as the user gave it.
    """

    def __init__(self, graphs: Sequence[Data]) -> None:
        self.each = graphs
        self._joined: dict[tuple[int, ...], Batch] = {}
        self._graphs_kept = 0

    def batch(self, positions: Iterable[Any]) -> Batch:
        """Return the graphs at these positions as a batch of the caller's own, which a model may change."""
        key = tuple(int(position) for position in positions)
        if key in self._joined:
            return self._joined[key].clone()
        batch = Batch.from_data_list([self.each[position] for position in key])
        if self._graphs_kept + len(key) <= _MOST_GRAPHS_KEPT:
            self._joined[key] = batch.clone()
            self._graphs_kept += len(key)
        return batch


class OpenedModule(nn.Module):
    """A module with its own copy of a user's weights, on the CPU, which can be copied and changed freely.

    It is called on the graphs of `population.dots`, and looks the real graphs up by their position. So the user's
    module gets every field of a graph as it was given.
    """

    def __init__(self, module: nn.Module, call: Callable[[Batch], Tensor], graphs: GraphBatches) -> None:
        """Copy the weights.

        Args:
            module: The user's module.
            call: Calls that module on a batch, and returns its outputs [graphs, outputs].
            graphs: The population's graphs, as the module takes them.
        """
        super().__init__()
        originals = list(module.parameters())
        is_scripted = any(isinstance(part, torch.jit.ScriptModule) for part in module.modules())
        self.weights = nn.ParameterList(
            nn.Parameter(weight.detach().cpu().clone(), requires_grad=weight.is_floating_point())
            for weight in originals
        )

        def call_with(weights: Sequence[Tensor], positions: Tensor) -> Tensor:
            batch = graphs.batch(positions.flatten().tolist()).cpu()
            replacements = {id(original): weight for original, weight in zip(originals, weights, strict=True)}
            with evaluating(module), uncompiled(), _lending(module, replacements), _differentiable():
                return _call_showing_layers(call, batch) if is_scripted else call(batch)

        # `copy.deepcopy` does not look inside a function, so it never reaches the user's module.
        self._call_with = call_with

    def forward(self, dots: Batch) -> Tensor:
        """Return the outputs [graphs, outputs] for the graphs at the positions that the dots hold.

        Raises:
            ValueError: If gradients are wanted, and the outputs do not depend on the weights.
        """
        outputs = self._call_with(list(self.weights), dots.x)
        wants_gradients = torch.is_grad_enabled() and any(weight.requires_grad for weight in self.weights)
        if wants_gradients and not outputs.requires_grad:
            raise ValueError("the module's outputs have no gradient with respect to its weights")
        return outputs


@contextmanager
def _lending(module: nn.Module, replacements: dict[int, Tensor]) -> Iterator[None]:
    """Let the module compute with other weights, by the `id` of its own. Afterwards it is as it was.

    `torch.func.functional_call` does the same, but refuses TorchScript and leaves behind what a call stores.
    """
    with ExitStack() as undo:
        for part in module.modules():
            # This restores what a call sets, such as a cached embedding or the weight that `weight_norm` works out.
            undo.callback(vars(part).update, dict(vars(part)))
            vars(part)["_backward_hooks"] = {}  # Those of Opacus fail in eval mode.
            for name, weight in list(part._parameters.items()):
                if id(weight) in replacements:
                    undo.callback(part._parameters.__setitem__, name, weight)
                    part._parameters[name] = replacements[id(weight)]  # type: ignore[assignment]
            for name, buffer in list(part._buffers.items()):
                if buffer is not None and not buffer.is_cpu:
                    undo.callback(part._buffers.__setitem__, name, buffer)
                    part._buffers[name] = buffer.cpu()
        yield


@contextmanager
def _differentiable() -> Iterator[None]:
    """Let each layer run with gradients and at full precision, also inside the module's `no_grad` or `autocast`."""
    wants_gradients = torch.is_grad_enabled()

    def before_layer(*_: object) -> None:
        # The module's own context managers put both settings back when they end.
        torch.set_grad_enabled(wants_gradients)
        torch.set_autocast_enabled("cpu", False)

    with torch.autocast("cpu", enabled=False), nn.modules.module.register_module_forward_pre_hook(before_layer):
        yield


def _call_showing_layers(call: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
    """Call a TorchScript module, and then show its linear layers to the forward hooks, which TorchScript passes by.

    The attacks on a last layer find that layer by such a hook.
    """
    with torch.jit.optimized_execution(False), _LinearMaps() as linear_maps:
        outputs = call(batch)
    for layer, inputs, output in linear_maps.calls:
        layer(inputs, output)
    return outputs


class _FinishedLayer(nn.Module):
    """Looks to a forward hook like a linear layer, and returns the output that the real one gave."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = weight
        self.bias = bias

    def forward(self, inputs: Tensor, output: Tensor) -> Tensor:
        return output


class _LinearMaps(TorchDispatchMode):
    """Notes every product of two matrices that torch works out meanwhile."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[_FinishedLayer, Tensor, Tensor]] = []

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = operation(*args, **(kwargs or {}))
        if operation in (torch.ops.aten.addmm.default, torch.ops.aten.mm.default):
            *bias, inputs, weight = args
            self.calls.append((_FinishedLayer(weight, bias[0] if bias else None), inputs, output))
        return output
