"""The checks of a user's model on a few graphs.

Each returns the rest of a sentence that begins "The model" and says what is wrong, or an empty string.
"""

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench.data.label_types import CLASSES, LABEL_TYPES
from bench.models.calling import Model, call_model, look_like_probabilities, reads_edges
from bench.models.predictor import answers_alike, mixes_graphs
from bench.training.model_builder import build_model
from bench.training.recipe import Recipe
from bench.training.seeded import seeded

CHECKED_GRAPHS = 5
"""The number of graphs in the batch that a model is tried on."""


@torch.no_grad()
def find_invalid_logits(model: Model, batch: Batch, classes: int) -> str:
    """Find out whether the model fails on a batch, or returns something other than logits."""
    try:
        logits = call_model(model, batch.clone(), classes)
    except Exception as error:
        lacks_edge_features = reads_edges(model) and batch.edge_attr is None
        hint = " (it can take edge features, and the data has none)" if lacks_edge_features else ""
        return (
            "must take a batch, or its fields by name as forward(x, edge_index, batch) does, and return logits. "
            f"{type(error).__name__}: {error}{hint}"
        )
    if not logits.amax(1).isfinite().all():
        return "returns NaN or infinity."
    if logits.shape[1] > 1 and look_like_probabilities(logits):
        return "returns probabilities, which would go through softmax twice. Return logits: drop the softmax."
    return ""


def find_obstacle_to_learning(recipe: Recipe, batch: Batch) -> str:
    """Find a reason why training by the recipe would fail, or would miss some of the model's weights."""
    model = build_model(recipe)
    logits = call_model(model, batch.clone())
    if logits.shape[1] != recipe.classes:
        return (
            f"must return a logit for each of {recipe.classes} classes or tasks to be trained, not {logits.shape[1]}."
        )
    if LABEL_TYPES[recipe.kind] is not CLASSES and (_rows_sum_to_one(logits) or _rows_sum_to_one(logits.exp())):
        return "ends in a softmax, which has no meaning for numbers or several tasks. Return its outputs as they are."
    if not logits.requires_grad:
        return "cannot learn: its logits have no gradient. Are its weights frozen, or its output detached?"
    recipe.loss(logits, batch).sum().backward()
    if _uses_unregistered_weights(logits, model):
        return (
            "uses weights that are not among its parameters(), so they would be neither trained nor stored. "
            "Keep layers in nn.ModuleList, not in a list or a dict, and create none in forward."
        )
    try:
        call_model(model, Batch.from_data_list(recipe.graphs[: min(recipe.batch_size, CHECKED_GRAPHS)]))
    except Exception as error:
        return f"cannot train with a batch_size of {recipe.batch_size}: {error}"
    return ""


def _rows_sum_to_one(values: Tensor) -> bool:
    return bool(((values.sum(1) - 1).abs() < 1e-5).all())


def _uses_unregistered_weights(logits: Tensor, model: nn.Module) -> bool:
    """Return whether autograd's graph of the logits reaches a parameter that the model does not list."""
    registered = {id(parameter) for parameter in model.parameters()}
    visited = set()
    waiting = [logits.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is None or node in visited:
            continue
        visited.add(node)
        leaf = getattr(node, "variable", None)
        if isinstance(leaf, nn.Parameter) and id(leaf) not in registered:
            return True
        waiting += [earlier for earlier, _ in node.next_functions]
    return False


@torch.no_grad()
def find_hidden_state(recipe: Recipe, batch: Batch) -> str:
    """Find out whether the model's answer about one batch depends on a batch that it was asked about before."""
    problem = (
        "keeps state outside its weights, so its answers depend on what it was asked earlier. "
        "A cache of the first batch's edges does that."
    )
    other_batch = Batch.from_data_list(recipe.graphs[-CHECKED_GRAPHS:][::-1])
    expected = _last_answer(recipe, [other_batch])
    try:
        return "" if answers_alike(_last_answer(recipe, [batch, other_batch]), expected) else problem
    except Exception as error:
        return f"{problem} The second call gave {type(error).__name__}: {error}"


def _last_answer(recipe: Recipe, batches: list[Batch]) -> Tensor:
    """Ask a new model about each batch in turn, and return its logits for the last."""
    with seeded(0):
        model = build_model(recipe).eval()
    for batch in batches:
        with seeded(1):
            logits = call_model(model, batch.clone())
    return logits


@torch.no_grad()
def find_random_answers(model: Model, batch: Batch) -> str:
    """Find out whether the model gives two different answers about one batch."""
    if answers_alike(call_model(model, batch.clone()), call_model(model, batch.clone())):
        return ""
    return (
        "answers at random in eval mode, as F.dropout does without `training=self.training`. "
        "That hides some of its leak from the attacks."
    )


def find_batch_mixing(model: Model, batch: Batch) -> str:
    """Find out whether the model's answer about a graph depends on the other graphs of its batch."""
    if not mixes_graphs(model, batch):
        return ""
    return (
        "mixes the graphs of a batch in eval mode, as PyG's LayerNorm does without `batch`. "
        "It is asked about one graph at a time, which is slow."
    )
