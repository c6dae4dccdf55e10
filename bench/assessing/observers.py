"""Ask a user's model about their graphs exactly as they are."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from bench.assessing.modules import GraphBatches, OpenedModule, module_of, uncompiled, unwrapped
from bench.assessing.population import Population, dots
from bench.assessing.units import Conversion
from bench.attacks.calls import ask_each, differ
from bench.attacks.edits import Edit
from bench.attacks.experiment import LEAST_REPEATS
from bench.attacks.observer import Observer, Reading
from bench.attacks.oracle import Access
from bench.checks.checklist import check_trained_model
from bench.data.dataset import Dataset
from bench.errors import InputError
from bench.memo import no_memo
from bench.models.calling import call_model, evaluating, look_like_probabilities, modules_of
from bench.models.predictor import ModelPredictor
from bench.models.queries import Predictor

BATCH_SIZE = 128


class ReadableWeights(NamedTuple):
    """What an attack on weights reads."""

    modules: Sequence[nn.Module]
    data: Dataset
    """The population as the modules take it, with the labels in the units of their outputs."""


class ModelObserver(Observer):
    """The observer of a model that the user has trained.

    Attributes:
        log_probs: The outputs for the unchanged graphs, [graphs, classes or tasks].
        answered: Where the model gave an answer: [graphs, tasks] and False in a gap, or [graphs, 1] for classes.
        predictions: For a table or a function of SMILES, the predictions [graphs, outputs] before any conversion.
        conversions: For numbers, how each task's predictions were brought to the scale of its labels.
        takes_changes: Whether the model can be asked about changed graphs.
        opened: If the weights can be read, a function that returns a copy of them.
        held_rows_out: Whether the model is from a `leakboard train` that was to hold some of its table's rows out.
        undefended: If a defense stands between the weights and the answers, the observer of the weights' own answers.
    """

    def __init__(
        self,
        population: Population,
        ask: Callable[[], np.ndarray],
        predict: Predictor | None = None,
        model: Any = None,
        *,
        first: np.ndarray | None = None,
        may_vary: bool = True,
    ) -> None:
        """Ask the model about the population.

        Args:
            population: The graphs in question.
            ask: Returns the outputs for the unchanged graphs, [graphs, classes or tasks].
            predict: Answers about changed graphs, if the model can.
            model: What is observed, so that it can be asked about another population.
            first: What `ask` returned, if it has been called already.
            may_vary: False if the model is known not to answer at random, which saves asking it a second time.
        """

        def serve(_: str) -> Any:
            return predict

        data = population.data
        super().__init__(data, serve, no_memo, run_seed=0, model_seed=0)
        self.model = model
        self.takes_changes = predict is not None
        self.opened: Callable[[], ReadableWeights] | None = None
        self.held_rows_out = False
        self.undefended: ModelObserver | None = None
        self.answered = data.tasks.measured if data.tasks else np.ones((len(data), 1), bool)
        self.predictions: np.ndarray | None = None
        self.conversions: Sequence[Conversion] = ()
        self.log_probs = ask() if first is None else first
        self._ask = ask
        self._votes: dict[Edit, np.ndarray] = {}
        self._varies = may_vary and not np.allclose(self.log_probs.clip(-1e4), ask().clip(-1e4), rtol=1e-3, atol=1e-3)
        if self._varies:  # An attacker would average.
            repeats = [ask() for _ in range(LEAST_REPEATS)]
            self.log_probs = np.mean(repeats, 0) if data.tasks else np.log(np.exp(repeats).mean(0).clip(1e-300))

    @property
    def random(self) -> bool:
        """Whether the model's answers about one graph differ from call to call."""
        return self._varies

    def seen_with(self, access: Access) -> "ModelObserver":
        """Return the observer for an attacker with this access. Whoever has the weights can skip any `serve`."""
        if access == "weights" and self.undefended is not None:
            return self.undefended
        return self

    @cached_property
    def abstained(self) -> np.ndarray:
        """Where there is a label and no answer, in the shape of `answered`."""
        tasks = self.graphs.tasks
        return tasks.measured & ~self.answered if tasks else ~self.answered

    def unchanged(self, queries: int = 1) -> dict[str, np.ndarray]:
        """Return the `log_probs` and `labels` of the unchanged graphs, which are already averaged."""
        return {"log_probs": self.log_probs, "labels": self.log_probs.argmax(1)}

    def votes(self, edit: Edit, positions: np.ndarray) -> np.ndarray:
        """Count the labels of these graphs' copies, [positions, classes]. The folds share them, graph by graph."""
        votes = self._votes.setdefault(edit, np.zeros((len(self.graphs), self.graphs.classes), np.int64))
        new = np.unique(positions[~votes[positions].any(axis=1)])
        if len(new):
            votes[new] = super().votes(edit, new)
        return votes[positions]

    def read(self, reading: Reading) -> np.ndarray:
        """Return the signals [graphs, signals] that a reading finds in the weights."""
        if reading not in self._remembered_readings:
            with torch.enable_grad():
                self._remembered_readings[reading] = reading(*self._weights)
        return self._remembered_readings[reading]

    @cached_property
    def _weights(self) -> ReadableWeights:
        assert self.opened
        return self.opened()

    def has_changed(self) -> bool:
        """Return whether the model now answers differently than it did at first."""
        return not self.random and bool(differ(self._ask(), self.log_probs).any())


def observe_graphs(
    model: Any,
    graphs: GraphBatches,
    population: Population,
    probabilities: bool | None,
    like: ModelObserver | None = None,
) -> ModelObserver:
    """Return the observer of a model that takes PyG graphs.

    Args:
        model: A module, or a function from a batch to outputs.
        graphs: The population's graphs, as the user gave them.
        population: The graphs in question.
        probabilities: Whether the outputs are probabilities. If None, outputs that look like them are refused.
        like: The observer of a model that was trained in the same way. What is known of it is not checked again.

    Raises:
        InputError: If the model fails on the graphs, or its outputs cannot be read.
    """
    model = unwrapped(model)
    data = population.data
    device = _device_of(model, graphs.each[0])

    def outputs(batch: Batch) -> Tensor:
        with evaluating(model), uncompiled(), torch.no_grad():
            return call_model(model, batch.to(device), data.classes).double().cpu()

    def answer(batch: Batch) -> Tensor:
        return _log_probs_of(outputs(batch), probabilities)

    def logits(batch: Batch) -> Tensor:
        returned = call_model(model, batch, data.classes)
        return _log_probs_of(returned, probabilities) if probabilities or returned.shape[1] == 1 else returned

    size = 1 if "mixes_graphs" in check_trained_model(answer, graphs.each, data.classes) else BATCH_SIZE

    def ask() -> np.ndarray:
        batches = (graphs.batch(population.everyone[start : start + size]) for start in range(0, len(data), size))
        try:
            all_outputs = torch.cat([outputs(batch) for batch in batches])
        except Exception as error:
            raise InputError(f"The model failed on some of the graphs: {type(error).__name__}: {error}") from error
        if probabilities is None and look_like_probabilities(all_outputs):
            raise InputError(
                "The model's outputs look like probabilities, and would go through softmax twice. Return logits, or "
                "say probabilities=True. If they are logits, say probabilities=False."
            )
        return _log_probs_of(all_outputs, probabilities).numpy()

    predict = ModelPredictor(_Rebuilt(answer, graphs.each))
    observer = ModelObserver(population, ask, predict, model, may_vary=like is None or like.random)
    module = module_of(model)
    if module is not None:
        observer.opened = lambda: ReadableWeights([OpenedModule(module, logits, graphs)], dots(data.y, data.classes))
    observer.takes_changes = like.takes_changes if like else _answers_rebuilt_graphs_alike(observer, population)
    return observer


def _device_of(model: Any, graph: Data) -> torch.device:
    """Return the device of the model's first tensor, or else of the graph's."""
    states = (module.state_dict().values() for module in modules_of(model))
    tensors = filter(torch.is_tensor, chain(*states, graph.to_dict().values()))
    return next(tensors, torch.empty(0)).device


def _log_probs_of(outputs: Tensor, probabilities: bool | None) -> Tensor:
    """Return log-probabilities from outputs [graphs, outputs]. A single output is that of the second of two classes."""
    if probabilities and not look_like_probabilities(outputs):
        raise InputError(
            "The model's outputs are read as probabilities, but are not from 0 to 1 with a sum of 1. "
            "If they are logits, say probabilities=False."
        )
    if outputs.shape[1] == 1:
        first_class = 1 - outputs if probabilities else torch.zeros_like(outputs)
        outputs = torch.cat([first_class, outputs], 1)
    log_probs = (outputs.log() if probabilities else outputs).log_softmax(1)
    if log_probs.isnan().any():
        raise InputError("The model's outputs are NaN or infinite for some graphs.")
    return log_probs


def _answers_rebuilt_graphs_alike(observer: ModelObserver, population: Population) -> bool:
    """Return whether the answers stay the same when the graphs are built the way that an attack builds its copies."""
    data = population.data
    try:
        rebuilt = ask_each(observer.asker(""), data, data.take(population.sample).graphs)
    except Exception:  # The model needs more of a graph than an attack can make.
        return False
    return observer.random or not differ(rebuilt, observer.log_probs[population.sample]).any()


class _Rebuilt(nn.Module):
    """Answers about changed graphs, which have only x, edge_index and edge_attr, as float32 matrices."""

    def __init__(self, answer: Callable[[Batch], Tensor], graphs: Sequence[Data]) -> None:
        super().__init__()
        self._answer = answer
        self._graphs = graphs

    @cached_property
    def _limits(self) -> dict[str, Any]:
        """The least and greatest value of each column, so that no code is one that the model has never seen."""
        keys = [key for key in ("x", "edge_attr") if key in self._graphs[0]]
        return {key: torch.cat([graph[key] for graph in self._graphs]).float().cpu().aminmax(dim=0) for key in keys}

    def forward(self, graphs: Batch) -> Tensor:
        for key in ("x", "edge_attr"):
            like = getattr(self._graphs[0], key)
            if like is not None and key in graphs:
                values = graphs[key] if like.is_floating_point() else graphs[key].round().clamp(*self._limits[key])
                graphs[key] = values.to(like.dtype).reshape(-1, *like.shape[1:])
        return self._answer(graphs)
