"""Ask a user's model about their graphs exactly as they are, and leave it as it was."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MessagePassing

from bench.attacks.asking import differ
from bench.errors import InputError
from bench.models.calling import call_model
from bench.models.predictor import ModelPredictor
from bench.models.queries import Predictor, Queries

BATCH_SIZE = 128


@contextmanager
def _evaluating(module: nn.Module | None) -> Iterator[None]:
    """In eval mode, and without the caches of layers, which hold another batch's edges."""
    with ExitStack() as undo, torch.no_grad():
        for part in module.modules() if module is not None else ():
            changes: dict[str, Any] = {"training": False}
            if isinstance(part, MessagePassing) and getattr(part, "cached", False):
                changes |= {"cached": False} | {name: None for name in vars(part) if name.startswith("_cached")}
            for name, value in changes.items():
                undo.callback(setattr, part, name, getattr(part, name))
                setattr(part, name, value)
        yield


def _look_like_probabilities(outputs: Tensor) -> bool:
    within = bool(((outputs >= 0) & (outputs <= 1)).all())
    return within and (outputs.shape[1] == 1 or bool(((outputs.sum(1) - 1).abs() < 1e-2).all()))


class Model:
    """A module or a function. `probabilities` says what it returns; None is logits, unless they look otherwise."""

    def __init__(self, model: Callable[..., Tensor], graphs: Sequence[Data], probabilities: bool | None) -> None:
        if not callable(model):
            raise InputError(f"A model is a module, or a function from a batch to logits, not {type(model).__name__}.")
        owner = getattr(model, "__self__", model)
        self._module = owner if isinstance(owner, nn.Module) else None
        tensors = chain(self._module.parameters(), self._module.buffers()) if self._module is not None else iter(())
        self._device = next(
            tensors, graphs[0].edge_index if graphs[0].edge_index is not None else torch.empty(0)
        ).device
        self._model, self._graphs, self._probabilities = model, graphs, probabilities

    def _outputs(self, batch: Batch) -> Tensor:
        """[graphs, outputs], on the CPU."""
        outputs = call_model(self._model, batch.to(self._device))
        outputs = torch.from_numpy(outputs) if isinstance(outputs, np.ndarray) else outputs
        if not isinstance(outputs, Tensor):
            raise InputError(f"The model must return a tensor [graphs, classes], not a {type(outputs).__name__}.")
        if outputs.dim() > 2 or len(torch.atleast_1d(outputs)) != batch.num_graphs or not outputs.is_floating_point():
            got = f"{outputs.dtype} {tuple(outputs.shape)}"
            raise InputError(f"The model must return a row of logits for each of {batch.num_graphs} graphs, not {got}.")
        return outputs.reshape(batch.num_graphs, -1).double().cpu()

    def _log_probs(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1] == 1:
            outputs = torch.cat([1 - outputs, outputs], 1) if self._probabilities else F.pad(outputs, (1, 0))
        return (outputs.log() if self._probabilities else outputs).log_softmax(1)

    def _raw(self, graphs: Sequence[Data], size: int) -> Tensor:
        try:
            with _evaluating(self._module):
                parts = (list(graphs[start : start + size]) for start in range(0, len(graphs), size))
                return torch.cat([self._outputs(Batch.from_data_list(part)) for part in parts])
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The model failed on a batch of the graphs: {type(error).__name__}: {error}. It must take the batch, "
                "or x, edge_index, batch and perhaps edge_attr; otherwise give a function of the batch."
            ) from error

    @cached_property
    def _batch_size(self) -> int:
        """One, if a graph's answer depends on the others in its batch."""
        few = self._graphs[:16]
        together, again = (self._raw(few, len(few)).numpy() for _ in range(2))
        apart = np.concatenate([self._raw(few[start : start + 4], 4).numpy() for start in range(0, len(few), 4)])
        return 1 if not differ(together, again).any() and differ(together, apart).any() else BATCH_SIZE

    def answers(self) -> np.ndarray:
        """Log-probabilities: [graphs, classes]."""
        outputs = self._raw(self._graphs, self._batch_size)
        if self._probabilities is None and _look_like_probabilities(outputs):
            raise InputError(
                "The model's outputs look like probabilities, and would go through softmax twice. Return logits, or "
                "say probabilities=True. If they are logits, say probabilities=False."
            )
        if self._probabilities and not _look_like_probabilities(outputs):
            raise InputError("probabilities=True, but the model's outputs are not from 0 to 1 with a sum of 1.")
        if (log_probs := self._log_probs(outputs)).isnan().any():
            raise InputError("The model's outputs are NaN or infinite for some graphs.")
        return log_probs.numpy()

    def predictor(self) -> Predictor:
        """For changed graphs, which have only x, edge_index and edge_attr, as float32 matrices."""
        predict = ModelPredictor(_Function(self._of_rebuilt))

        def answer(queries: Queries) -> Tensor:
            with _evaluating(self._module):
                return predict(queries)

        return answer

    def _of_rebuilt(self, batch: Batch) -> Tensor:
        for key in ("x", "edge_attr"):
            if (like := getattr(self._graphs[0], key)) is not None and key in batch:
                values = batch[key] if like.is_floating_point() else batch[key].round().clamp(*self._limits[key])
                batch[key] = values.to(like.dtype).reshape(-1, *like.shape[1:])
        return self._log_probs(self._outputs(batch))

    @cached_property
    def _limits(self) -> dict[str, tuple[Tensor, Tensor]]:
        """Of each column, so that no code is one that the model has never seen."""
        given = {key: [g[key] for g in self._graphs] for key in ("x", "edge_attr") if key in self._graphs[0]}
        joined = {key: torch.cat(parts).float().cpu() for key, parts in given.items()}
        return {key: (rows.amin(0), rows.amax(0)) for key, rows in joined.items()}


class _Function(nn.Module):
    def __init__(self, function: Callable[[Batch], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, graphs: Batch) -> Tensor:
        return self.function(graphs)
