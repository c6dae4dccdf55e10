"""Turn a trained model into a `Predictor`, which answers queries in batches and through the kernels where it can."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench.data.label_types import LABEL_TYPES, Kind
from bench.models.calling import Model, call_model
from bench.models.copy_table import CopyTable
from bench.models.fused import Packed, without_subnormals
from bench.models.gnn import GNN
from bench.models.mlp import MLP, is_plain_mlp
from bench.models.queries import Predictor, Queries
from bench.models.union import Union

_CPU_BATCH_NODES = 2048
"""The most nodes in a batch on a CPU, where a batch should fit the cache."""
_GPU_BATCH_NODES = 2**20
_MOST_SHARE_FOR_SPARSE = 0.3
"""If a larger share of the copies' features is not 0, a dense product is faster than a sparse one."""

_called_modules: ContextVar[dict[nn.Module, None] | None] = ContextVar("called_modules", default=None)


class ModelPredictor:
    """The predictor that answers with one trained model. Queries and answers are on the CPU, wherever the model is.

    Args:
        model: The model. It is moved to the device and put in evaluation mode.
        device: Where the model runs.
        kind: The kind of label, which decides how the model's outputs become answers.
    """

    def __init__(self, model: nn.Module, device: str = "cpu", kind: Kind = "classes") -> None:
        self._model = model.to(device).eval()
        self._device = device
        self._label_type = LABEL_TYPES[kind]
        self._packed = _packed_weights(model)
        self._may_have_changed = False
        self._most_nodes = _CPU_BATCH_NODES if device == "cpu" else _GPU_BATCH_NODES
        self._mixes_graphs: bool | None = None  # It is found out on the first batch of several graphs.

    @property
    def model(self) -> nn.Module:
        """The module that answers. A change to it changes the answers."""
        self._may_have_changed = True
        return self._model

    @torch.no_grad()
    def __call__(self, queries: Queries) -> Tensor:
        """Answer in float64, [graphs, copies, classes], with log-probabilities or with each task's output."""
        _note_call(self._model)
        packed = _packed_weights(self._model.eval()) if self._may_have_changed else self._packed
        table, numbers = queries._compact()
        if packed is not None:
            embeddings = packed.embed_copies(table, numbers, reads_edge_attr=bool(self._model.edge_features))
            outputs = self._model.get_submodule("head")(embeddings)
        elif is_plain_mlp(self._model) and queries.has_single_nodes:
            assert isinstance(self._model, MLP)
            outputs = _mlp_outputs(self._model.eval(), table, numbers)
        else:
            batches = table.pieces(numbers, self._most_nodes)
            outputs = torch.cat([self._outputs_by_module(union).cpu() for union in batches])
        return self._label_type.answers_from_outputs(outputs.double().view(len(queries), queries.copies, -1))

    def _outputs_by_module(self, union: Union) -> Tensor:
        """Return any model's outputs, [graphs, classes]. One that mixes graphs is called on each graph alone."""
        if self._mixes_graphs is None and union.size > 1:
            self._mixes_graphs = mixes_graphs(self._model, union.batch().to(self._device))
        parts = [union.part(i, i + 1) for i in range(union.size)] if self._mixes_graphs else [union]
        return torch.cat([call_model(self._model, part.batch().to(self._device)) for part in parts])


@without_subnormals()
def _mlp_outputs(model: MLP, table: CopyTable, numbers: np.ndarray) -> Tensor:
    """Return an `mlp`'s outputs [numbers, classes] for some copies of a table whose graphs are single nodes."""
    molecules, features = table.union.x.shape
    first_layer, *later_layers = model.linear_layers
    if features != first_layer.in_features:
        raise ValueError(f"the model takes {first_layer.in_features} features for each molecule, not {features}")
    molecule_of, copy_of = np.divmod(numbers, table.copies)
    if table.changed is None or len(table.changed.column) > _MOST_SHARE_FOR_SPARSE * molecules * features:
        is_everything = table.copies == 1 and len(numbers) == molecules
        rows = table.dense_features[0] if is_everything else table.dense_features[copy_of, molecule_of]
        return model(torch.from_numpy(rows))

    # Attacks ask about millions of perturbed copies, most of whose features are 0. So each copy's first layer is added
    # up from the weights of its other features alone.
    pointer, columns, values = table.changed
    starts = np.arange(table.copies)[:, None] * len(columns) + pointer[:-1].astype(np.int64)
    sums = F.embedding_bag(
        torch.from_numpy(np.tile(columns.astype(np.int32), table.copies)),
        first_layer.weight.detach().T.contiguous(),
        torch.from_numpy(starts.ravel().astype(np.int32)),
        mode="sum",
        per_sample_weights=torch.from_numpy(values.ravel()),
    )
    outputs = sums[copy_of * molecules + molecule_of] + first_layer.bias
    for layer in later_layers:
        outputs = layer(outputs.relu())
    return outputs


def averaged(models: Sequence[nn.Module], device: str = "cpu", kind: Kind = "classes") -> Predictor:
    """Return the predictor that answers with the mean of some models' probabilities, or of their outputs for tasks.

    Args:
        models: One or more trained models.
        device: Where they run.
        kind: The kind of label.
    """
    predictors = [ModelPredictor(model, device, kind) for model in models]
    if len(predictors) == 1:
        return predictors[0]

    def predict_mean(queries: Queries) -> Tensor:
        answers = torch.stack([predict(queries) for predict in predictors])
        return LABEL_TYPES[kind].mean_answer(answers)

    return predict_mean


def answers_alike(logits: Tensor, others: Tensor) -> bool:
    """Return whether two tensors of a model's outputs are equal, up to the rounding of float32."""
    largest = float(others.nan_to_num(neginf=0).abs().max())
    return logits.shape == others.shape and torch.allclose(logits, others, rtol=0, atol=1e-4 * largest + 1e-7)


@torch.no_grad()
def mixes_graphs(model: Model, batch: Batch) -> bool:
    """Find out whether a graph's outputs depend on the other graphs in its batch.

    Args:
        model: The model to try. torch's random state is left as it was.
        batch: Two or more graphs, of which the first and the last are also tried alone.

    Returns:
        True if their outputs then differ. It is False for a model that answers at random, whose outputs always do.
    """
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices):
        together = call_model(model, batch.clone())
        again = call_model(model, batch.clone())
        if not answers_alike(together, again):
            return False
        alone = torch.cat([call_model(model, Batch.from_data_list([batch[i]])) for i in (0, len(batch) - 1)])
    return not answers_alike(alone, together[[0, -1]])


@contextmanager
def watching_calls() -> Iterator[dict[nn.Module, None]]:
    """Record which modules are called within the block, directly or through their predictors.

    Yields:
        A dictionary that gets each of those modules as a key, in the order of their first calls.
    """
    called: dict[nn.Module, None] = {}
    token = _called_modules.set(called)
    try:
        with nn.modules.module.register_module_forward_pre_hook(_note_call):
            yield called
    finally:
        _called_modules.reset(token)


def _note_call(module: nn.Module, *_: object) -> None:
    """Tell `watching_calls`, if it is watching, that this module is being called."""
    called = _called_modules.get()
    if called is not None:
        called[module] = None


def _packed_weights(model: nn.Module) -> Packed | None:
    """Return the model's weights for the kernels, or None if the kernels do not describe this model."""
    return model.packed() if type(model) is GNN and model.is_as_built() else None
