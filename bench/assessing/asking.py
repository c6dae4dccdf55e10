"""Ask a user's model about their graphs exactly as they are."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from bench.assessing.population import Population, dots
from bench.attacks.asking import ask_each, differ
from bench.attacks.experiment import LEAST_REPEATS
from bench.attacks.observer import Observer, Reading
from bench.checks.checklist import vet_model
from bench.errors import InputError
from bench.memo import forgetful
from bench.models.calling import call_model, evaluating, look_like_probabilities, modules_of
from bench.models.predictor import ModelPredictor
from bench.models.queries import Predictor

BATCH_SIZE = 128


class Given(Observer):
    """A model whose answers about the unchanged graphs come from `ask`, as log-probabilities [graphs, classes].

    Without `predict`, it cannot be asked about changed ones.
    """

    in_folds = True
    opened: Callable[[], nn.Module] | None = None
    """If the weights can be read: a copy of the module, which takes `dots`."""

    def __init__(
        self,
        population: Population,
        ask: Callable[[], np.ndarray],
        predict: Predictor | None = None,
        model: Any = None,
    ) -> None:
        serve: Any = lambda _: predict  # noqa: E731
        super().__init__(population.data, serve, forgetful, run_seed=0, model_seed=0, judged=population.sample)
        self.takes_changes, self.model, self._ask, self.log_probs = predict is not None, model, ask, ask()
        self._varies = not np.allclose(self.log_probs.clip(-1e4), ask().clip(-1e4), rtol=1e-3, atol=1e-3)
        if self._varies:  # an attacker would average
            each = [ask() for _ in range(LEAST_REPEATS)]
            self.log_probs = np.mean(each, 0) if self.graphs.tasks else np.log(np.exp(each).mean(0).clip(1e-300))

    @property
    def random(self) -> bool:
        return self._varies

    def unchanged(self, queries: int = 1) -> dict[str, np.ndarray]:
        return {"log_probs": self.log_probs, "labels": self.log_probs.argmax(1)}

    def read(self, reading: Reading) -> np.ndarray:
        assert self.opened
        with torch.enable_grad():
            return reading([self.opened()], dots(self.graphs.y, self.graphs.classes))

    def has_changed(self) -> bool:
        return not self.random and bool(differ(self._ask(), self.log_probs).any())


def log_probs_of(outputs: Tensor, probabilities: bool | None) -> Tensor:
    """From [graphs, outputs]. One output is that of the second of two classes."""
    if probabilities and not look_like_probabilities(outputs):
        raise InputError(
            "The model's outputs are read as probabilities, but are not from 0 to 1 with a sum of 1. "
            "If they are logits, say probabilities=False."
        )
    if outputs.shape[1] == 1:
        outputs = torch.cat([1 - outputs if probabilities else torch.zeros_like(outputs), outputs], 1)
    if (log_probs := (outputs.log() if probabilities else outputs).log_softmax(1)).isnan().any():
        raise InputError("The model's outputs are NaN or infinite for some graphs.")
    return log_probs


def observe_graphs(model: Any, graphs: Sequence[Data], population: Population, probabilities: bool | None) -> Given:
    """It takes changed graphs if the model answers the unchanged ones alike when they are built the same way."""
    data, tensors = population.data, chain(*(module.state_dict().values() for module in modules_of(model)))
    device = next(filter(torch.is_tensor, chain(tensors, graphs[0].to_dict().values())), torch.empty(0)).device

    def outputs(batch: Batch) -> Tensor:
        with evaluating(model), torch.no_grad():
            return call_model(model, batch.to(device), data.classes).double().cpu()

    def answer(batch: Batch) -> Tensor:
        return log_probs_of(outputs(batch), probabilities)

    size = 1 if "mixes_graphs" in vet_model(answer, graphs, data.classes) else BATCH_SIZE

    def ask() -> np.ndarray:
        try:
            every = torch.cat(
                [outputs(Batch.from_data_list(graphs[i : i + size])) for i in range(0, len(graphs), size)]
            )
        except Exception as error:
            raise InputError(f"The model failed on some of the graphs: {type(error).__name__}: {error}") from error
        if probabilities is None and look_like_probabilities(every):
            raise InputError(
                "The model's outputs look like probabilities, and would go through softmax twice. Return logits, or "
                "say probabilities=True. If they are logits, say probabilities=False."
            )
        return log_probs_of(every, probabilities).numpy()

    observer = Given(population, ask, ModelPredictor(_Rebuilt(answer, graphs)), model)
    if isinstance(model, nn.Module):
        observer.opened = lambda: _Opened(model, graphs, data.classes, probabilities)
    try:
        rebuilt = ask_each(observer.asker(""), data, data.take(population.sample).graphs)
        observer.takes_changes = observer.random or not differ(rebuilt, observer.log_probs[population.sample]).any()
    except Exception:  # it needs more of a graph than an attack can make
        observer.takes_changes = False
    return observer


class _Rebuilt(nn.Module):
    """Answers about changed graphs, which have only x, edge_index and edge_attr, as float32 matrices."""

    def __init__(self, answer: Callable[[Batch], Tensor], graphs: Sequence[Data]) -> None:
        super().__init__()
        self._answer, self._graphs = answer, graphs

    @cached_property
    def _limits(self) -> dict[str, Any]:
        """Of each column, so that no code is one that the model has never seen."""
        keys = (key for key in ("x", "edge_attr") if key in self._graphs[0])
        return {key: torch.cat([g[key] for g in self._graphs]).float().cpu().aminmax(dim=0) for key in keys}

    def forward(self, graphs: Batch) -> Tensor:
        for key in ("x", "edge_attr"):
            if (like := getattr(self._graphs[0], key)) is not None and key in graphs:
                values = graphs[key] if like.is_floating_point() else graphs[key].round().clamp(*self._limits[key])
                graphs[key] = values.to(like.dtype).reshape(-1, *like.shape[1:])
        return self._answer(graphs)


class _Opened(nn.Module):
    """A copy of the user's module that looks their graphs up by position, so that it gets every field as given."""

    def __init__(self, module: nn.Module, graphs: Sequence[Data], classes: int, probabilities: bool | None) -> None:
        super().__init__()
        self.module = copy.deepcopy(module).cpu().eval()
        self._graphs, self._classes, self._probabilities = graphs, classes, probabilities
        for part in self.modules():  # those of Opacus fail in eval mode
            part._backward_hooks.clear()
        if not any(parameter.requires_grad for parameter in self.parameters()):  # it was frozen after its training
            self.requires_grad_()

    def forward(self, places: Batch) -> Tensor:
        batch = Batch.from_data_list([self._graphs[int(place)] for place in places.x]).cpu()
        with evaluating(self.module):
            outputs = call_model(self.module, batch, self._classes)
        return log_probs_of(outputs, self._probabilities) if self._probabilities or outputs.shape[1] == 1 else outputs
