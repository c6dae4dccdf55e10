"""Fit each kind of `Step` into Lightning's automatic optimisation.

Lightning asks for a loss, clears the gradients, backpropagates the loss and steps the optimiser, and calls the
callbacks in between. The default step has that shape. A step of a defense's own has not: its `backward` leaves
gradients and returns no loss. Its adapter calls it when Lightning asks for the loss, holds the gradients back, and
returns a stand-in loss whose backward pass puts them on the parameters. So callbacks see the usual order of events,
and whatever scales the loss, as gradient accumulation does, scales the gradients.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import GradientAccumulationScheduler, StochasticWeightAveraging
from torch import Tensor
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode
from torch_geometric.data import Batch

from bench.errors import InputError
from bench.models.calling import evaluating
from bench.training.batches import fit_in_one_go
from bench.training.collate import separate_graphs
from bench.training.digests import graphs_digest
from bench.training.seeded import seeded
from bench.training.step import Step, device_of

Gradients = dict[Tensor, Tensor]
"""The gradient of each parameter that has one."""

_GRADIENT_HOOKS = ("on_before_zero_grad", "on_before_backward", "on_after_backward", "on_before_optimizer_step")


class StepAdapter:
    """The adapter of a step with the default `backward`, and the base of the other adapters.

    Attributes:
        step: The step that is adapted.
        accumulated_batches: The number of batches whose gradients Lightning now averages for one update.
        unaccounted: What the callbacks did that a private step's epsilon does not cover, or an empty string.
    """

    def __init__(self, step: Step) -> None:
        self.step = step
        self.accumulated_batches = 1
        self.unaccounted = ""

    def note_batch(self, batch: Batch) -> None:
        """See a batch before any callback does."""

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        """Return the scalar that Lightning backpropagates. It is 0 for a batch of no graphs."""
        if batch.num_graphs == 0:
            return torch.zeros((), device=device_of(self.step.model), requires_grad=True)
        return self.step.recipe.batch_loss(self.step.model, batch, epoch)

    def zero_grad(self, optimizer: Optimizer) -> None:
        """Clear the gradients of the previous step."""
        optimizer.zero_grad()

    def update_weights(self, optimizer: Optimizer) -> None:
        """Step the optimiser, with the gradients as the callbacks have left them."""
        optimizer.step()


class _OwnBackwardAdapter(StepAdapter):
    """The adapter of a step that computes its gradients itself."""

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        with self._holding_back_gradients() as gradients, _LossWatcher() as watcher:
            self.step.optimizer.zero_grad()
            self.step.backward(batch if batch.num_graphs else None, epoch)
        value = self._measure_loss(batch, epoch) if watcher.loss is None else watcher.loss
        return self._stand_in_loss(value, gradients)

    def zero_grad(self, optimizer: Optimizer) -> None:
        # The optimiser's own `zero_grad` was called before `Step.backward`. Calling it again would clear what the step
        # has left for the optimiser, such as Opacus's `grad_sample`. So only `grad` is cleared here.
        self._take_gradients()

    def _parameters(self) -> list[Tensor]:
        """Return the model's parameters, and any others that the step has given to its optimiser."""
        parameters: list[Tensor] = list(self.step.model.parameters())
        for group in self.step.optimizer.param_groups:
            parameters += group["params"]
        return list(dict.fromkeys(parameters))

    def _take_gradients(self) -> Gradients:
        """Remove the gradients from the parameters, and return them."""
        gradients = {}
        for parameter in self._parameters():
            if parameter.grad is not None:
                gradients[parameter] = parameter.grad
                parameter.grad = None
        return gradients

    @contextmanager
    def _holding_back_gradients(self) -> Iterator[Gradients]:
        """Run the block without the earlier gradients. Then put those back, and fill the dict with the new ones."""
        earlier = self._take_gradients()
        new: Gradients = {}
        yield new
        new.update(self._take_gradients())
        for parameter, gradient in earlier.items():
            parameter.grad = gradient

    def _stand_in_loss(self, value: Tensor, gradients: Gradients) -> Tensor:
        """Return a scalar with this value, whose backward pass adds these gradients to the parameters."""
        loss = value.detach().clone().requires_grad_()
        loss.register_hook(lambda scale: self._add_gradients(gradients, float(scale)))
        return loss

    def _add_gradients(self, gradients: Gradients, scale: float) -> None:
        for parameter, gradient in gradients.items():
            scaled = gradient if scale == 1 else gradient * scale
            parameter.grad = scaled if parameter.grad is None else parameter.grad + scaled

    def _measure_loss(self, batch: Batch, epoch: int) -> Tensor:
        """Return the recipe's loss, for a step that backpropagated none. It changes no weight and no random state."""
        model = self.step.model
        if batch.num_graphs == 0 or batch.y is None:
            return torch.zeros((), device=device_of(model))
        with torch.no_grad(), evaluating(model), seeded(0):
            return self.step.recipe.batch_loss(model, batch, epoch)


class _LossWatcher(TorchFunctionMode):
    """While it is entered, it keeps the first loss that is backpropagated."""

    loss: Tensor | None = None

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if function is Tensor.backward and self.loss is None:
            self.loss = args[0].detach().sum()
        return function(*args, **(kwargs or {}))


class _PrivateAdapter(_OwnBackwardAdapter):
    """The adapter of a step that clips and adds noise, as DP-SGD does.

    Opacus's optimiser does that inside its `step`, and would overwrite whatever a callback did to the gradients. So
    its two halves are taken apart: the noisy gradient is made first, and callbacks see and change that one.

    Callbacks also see the graphs and their loss, which no noise protects. So once they have changed the batch or the
    gradient, nothing shows that the accountant's epsilon still holds, and `unaccounted` says so.
    """

    def __init__(self, step: Step, callbacks: Sequence[Callback]) -> None:
        super().__init__(step)
        self._is_opacus = _is_opacus(step.optimizer)
        self._watches_gradients = any(defined_hooks(callback, _GRADIENT_HOOKS) for callback in callbacks)
        self._batch_digest = ""
        self._has_graphs = False
        self._expected_gradients: Gradients = {}
        """What the parameters' gradients are at the next update of the weights, if no callback changes them."""
        self._per_graph_gradients: Gradients = {}
        """Copies of the last batch's `grad_sample`."""

    def note_batch(self, batch: Batch) -> None:
        self._batch_digest = graphs_digest([batch])
        self._has_graphs = batch.num_graphs > 0

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        if graphs_digest([batch]) != self._batch_digest:
            self.unaccounted = "a callback changed a batch"
        if not self._is_opacus:
            return super().loss(batch, epoch)

        optimizer: Any = self.step.optimizer
        with self._holding_back_gradients() as gradients:
            optimizer.zero_grad()
            self.step.backward(batch if batch.num_graphs else None, epoch)
            if not optimizer.pre_step():  # it clips, adds the noise and tells the accountant
                self._take_gradients()  # Opacus was told to wait for further batches, so these have no noise yet
        if self._watches_gradients:
            self._per_graph_gradients = {each: _per_graph(each).clone() for each in optimizer.params}
        return self._stand_in_loss(self._measure_loss(batch, epoch), gradients)

    def update_weights(self, optimizer: Optimizer) -> None:
        for parameter, original in self._per_graph_gradients.items():
            if not _are_equal(_per_graph(parameter), original):
                raise InputError(
                    "A callback changed `grad_sample`, which the private step has already clipped and summed. "
                    "Change `grad`, which holds the noisy gradient, or override the step's `backward`."
                )
        if self._watches_gradients and self._gradients_were_changed():
            self.unaccounted = "a callback changed the gradients"
        self._expected_gradients = {}
        if self._is_opacus:
            optimizer = getattr(optimizer, "original_optimizer", optimizer)
        optimizer.step()

    def _add_gradients(self, gradients: Gradients, scale: float) -> None:
        if self._watches_gradients and not self._is_opacus and not gradients and self._has_graphs:
            raise InputError(
                f"A callback needs the gradients, but the private step {type(self.step).__name__} leaves none in "
                "`grad`. Leave the noisy gradient there in `backward`, or use Opacus's `DPOptimizer`."
            )
        if self.accumulated_batches > 1 and not self._is_opacus:
            self.unaccounted = "a callback accumulated the gradients of several batches"
        if self._watches_gradients:
            # Lightning scales the loss by 1 / batches, in float32. Any other scale is a callback's.
            usual_scale = float(torch.ones(()) / self.accumulated_batches)
            for parameter, gradient in gradients.items():
                earlier = self._expected_gradients.get(parameter, 0)
                self._expected_gradients[parameter] = earlier + gradient * usual_scale
        super()._add_gradients(gradients, scale)

    def _gradients_were_changed(self) -> bool:
        parameters = self._parameters()
        return not all(_are_equal(each.grad, self._expected_gradients.get(each)) for each in parameters)


class _OneGoAdapter(_OwnBackwardAdapter):
    """The adapter of a step that overrides `Step.fit`. Its run is one epoch of one batch, which holds every graph."""

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        with self._holding_back_gradients():
            fit_in_one_go(self.step, separate_graphs(batch))
        return self._stand_in_loss(self._measure_loss(batch, epoch), {})

    def update_weights(self, optimizer: Optimizer) -> None:
        """Do nothing, because `Step.fit` has set the weights."""


def adapter_for(step: Step, callbacks: Sequence[Callback]) -> StepAdapter:
    """Return the adapter that suits a step.

    Args:
        step: The run's step.
        callbacks: The callbacks that will watch it.

    Raises:
        InputError: If the step fits in one go, and a callback needs gradients or several epochs.
    """
    if step.fits_in_one_go:
        for callback in callbacks:
            _require_no_gradients(callback, step)
        return _OneGoAdapter(step)
    has_own_backward = getattr(step.backward, "__func__", None) is not Step.backward
    is_private = step.accountant is not None and (has_own_backward or hasattr(step.optimizer, "original_optimizer"))
    if is_private or _is_opacus(step.optimizer):
        return _PrivateAdapter(step, callbacks)
    return _OwnBackwardAdapter(step) if has_own_backward else StepAdapter(step)


def _require_no_gradients(callback: Callback, step: Step) -> None:
    hooks = defined_hooks(callback, _GRADIENT_HOOKS)
    if hooks or isinstance(callback, StochasticWeightAveraging | GradientAccumulationScheduler):
        needs = f"`{hooks[0]}`" if hooks else "steps of an optimiser"
        raise InputError(
            f"The callback {type(callback).__name__} needs {needs}, but the step {type(step).__name__} fits the model "
            "in one go, without gradients. Leave out the callback, or use a step that trains in epochs."
        )


def defined_hooks(callback: Callback, names: Sequence[str]) -> list[str]:
    """Return those of the named hooks that a callback has defined, in its class or as attributes."""
    hooks = []
    for name in names:
        if getattr(getattr(callback, name), "__func__", None) is not getattr(Callback, name):
            hooks.append(name)
    return hooks


def _is_opacus(optimizer: Optimizer) -> bool:
    """Return whether this steps as Opacus's `DPOptimizer` does. Importing that class would cost other runs seconds."""
    return type(optimizer).step.__qualname__ == "DPOptimizer.step"


def _per_graph(parameter: Any) -> Tensor:
    """Return the gradients that Opacus reads from a parameter, [graphs, *shape]."""
    gradients = parameter.grad_sample
    return torch.cat(gradients) if isinstance(gradients, list) else gradients


def _are_equal(first: Tensor | None, second: Tensor | None) -> bool:
    if first is None or second is None:
        return first is second
    if first.shape != second.shape:
        return False
    return torch.equal(first, second) or torch.allclose(first, second, rtol=0, atol=0, equal_nan=True)
