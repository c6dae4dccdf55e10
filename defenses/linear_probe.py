"""The baseline that trains nothing but a model's last layer."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from bench import Defense, InputError, Recipe, Step, call_model, embed

WATCHED_GRAPHS = 16
"""The number of members on which a model is watched, to find its first layer."""


@dataclass(frozen=True)
class LinearProbe(Defense):
    """A baseline: fit only the last layer, by ridge regression on layers that keep their random weights.

    The first layer is scaled to whiten the features, except in `mlp`. Pretrained layers are left as they are.
    """

    name = "linear_probe"
    title = "Linear probe"
    summary = "Fits only the last layer, on top of layers that keep their random weights."
    source = "Alain and Bengio, 2016"
    version = 1
    ranges = "ridge=log(0.003, 100), lift=linear(0, 2)"
    any_label = True

    #: The penalty on the last layer's weights. More of it leaks less, and costs utility.
    ridge: PositiveFloat = 0.3
    #: What is added to every bias. More of it keeps more ReLUs active, so the model is nearer to a linear one.
    lift: NonNegativeFloat = 0.5
    #: Directions of the features whose variance is below this share of the mean are damped, not whitened.
    floor: PositiveFloat = 1e-6

    def configure(self, recipe: Recipe) -> Recipe:
        """Replace training by one fit of the last layer."""
        return replace(recipe, step=partial(LastLayerStep, self.coefficients, self.lift, self.floor))

    def coefficients(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        """Solve the ridge regression.

        Args:
            embeddings: The members' centred embeddings, [members, columns].
            labels: Their one-hot labels, or their values for one task, [members, outputs].

        Returns:
            The coefficients, [columns, outputs].
        """
        penalty = self.ridge * torch.eye(embeddings.shape[1], dtype=embeddings.dtype)
        return torch.linalg.solve(embeddings.T @ embeddings + penalty, embeddings.T @ labels)


class LastLayerStep(Step):
    """Training that sets a model's last layer by a regression, in one pass over the members.

    Unless the recipe starts from trained weights, the other layers are first adjusted to pass on more of the features.

    Args:
        solve: The regression, with the arguments and the result of `LinearProbe.coefficients`.
        lift: What is added to every bias.
        floor: See `whitener`.
        recipe: The run's recipe.
        model: The model, which is changed in place.
    """

    def __init__(
        self, solve: Callable[[Tensor, Tensor], Tensor], lift: float, floor: float, recipe: Recipe, model: nn.Module
    ) -> None:
        super().__init__(recipe, model)
        self.solve = solve
        if recipe.start is not None:
            return

        # The vector that `mlp` reads has over a thousand columns, and whitening them would drown the few that matter.
        reads_vectors = all(graph.num_nodes == 1 for graph in recipe.graphs)
        if not reads_vectors:
            self._whiten_first_layer(floor)
        for name, parameter in model.named_parameters():
            if parameter.requires_grad and name.endswith("bias"):
                parameter.data.add_(lift)

    def _whiten_first_layer(self, floor: float) -> None:
        whitening = whitener(self.recipe.graphs, floor)
        [watched, *_] = self.in_batches(self.recipe.graphs[:WATCHED_GRAPHS])
        first_weights = weights_that_read_features(self.model, watched)
        for name, parameter in self.model.named_parameters():
            if parameter.requires_grad and name in first_weights:
                parameter.data.copy_(parameter.data.cpu().double() @ whitening)

    @torch.no_grad()
    def fit(self, batches: Iterable[Batch]) -> None:
        """Embed the members, and set the last layer from their embeddings and labels.

        Args:
            batches: Every member, once.

        Raises:
            InputError: If the model's last layer has no bias.
        """
        self.model.eval()
        embeddings = []
        labels = []
        for batch in batches:
            batch_embeddings, last_layer = embed(self.model, batch)
            embeddings.append(batch_embeddings)
            labels.append(batch.y)
        if last_layer.bias is None:
            raise InputError("Fitting the last layer alone needs a model whose last layer has a bias.")

        fits = self.lines(torch.cat(embeddings).cpu().double(), torch.cat(labels).cpu())
        # A task for which no member has a value gives NaN, and is answered with 0.
        last_layer.weight.copy_(torch.cat([weight for weight, _ in fits]).nan_to_num())
        last_layer.bias.copy_(torch.cat([bias for _, bias in fits]).nan_to_num())

    def lines(self, embeddings: Tensor, labels: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Fit a regression line to every output of the last layer: the classes together, or each task on its own.

        Args:
            embeddings: [members, columns].
            labels: The members' classes, [members], or their values, [members, tasks], with NaN where one is missing.

        Returns:
            The result of `line` for the classes, or for each task in order.
        """
        if self.recipe.kind == "classes":
            one_hot = F.one_hot(labels, self.recipe.classes).double()
            # Each class is counted once more than it occurs, so that no share is 0.
            shares = (one_hot.sum(dim=0) + 1) / (len(one_hot) + self.recipe.classes)
            return [self.line(embeddings, one_hot, shares.log(), slope=shares)]

        fits = []
        for values in labels.double().T:
            has_value = values.isfinite()
            fits.append(self._fit_task(embeddings[has_value], values[has_value].unsqueeze(1)))
        return fits

    def _fit_task(self, embeddings: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Fit the output for one task to the members that have a value for it, [members, 1]."""
        if self.recipe.kind == "numbers":
            return self.line(embeddings, values, values.mean(dim=0), slope=torch.ones(1))
        share_of_yes = (values.sum(dim=0) + 1) / (len(values) + 2)
        return self.line(embeddings, values, share_of_yes.logit(), slope=share_of_yes * (1 - share_of_yes))

    def line(self, embeddings: Tensor, targets: Tensor, mean_output: Tensor, slope: Tensor) -> tuple[Tensor, Tensor]:
        """Fit a regression line from embeddings to targets, and turn it into rows of the last layer.

        The regression predicts probabilities where the layer must give logits. Near the mean, a change in one is a
        multiple of the change in the other: for example, log(share + change) is about log(share) + change / share.

        Args:
            embeddings: [members, columns].
            targets: [members, outputs].
            mean_output: What the layer is to give for the mean embedding, [outputs].
            slope: How fast a target changes with the layer's output there, [outputs].

        Returns:
            The weight, [outputs, columns], and the bias, [outputs].
        """
        centre = embeddings.mean(dim=0)
        centred = embeddings - centre
        # Scaling gives the penalty the same meaning for any model.
        scale = centred.square().sum(dim=1).mean().sqrt().clamp(min=1e-6)
        coefficients = self.solve(centred / scale, targets)
        weight = coefficients.T / scale / slope.unsqueeze(1)
        return weight, mean_output - weight @ centre


@torch.no_grad()
def weights_that_read_features(model: nn.Module, batch: Batch) -> set[str]:
    """Find the weight matrices of a model's first layer.

    Their shape does not tell, because a hidden layer or a layer for edges may have as many inputs as there are node
    features. So the model is watched: the input of a first layer changes with the features, and not with any matrix.

    Args:
        model: The model, which is left as it is.
        batch: A few graphs.

    Returns:
        The names of the matrices, as `named_parameters` gives them.
    """
    features = batch.num_node_features
    model = copy.deepcopy(model).eval()
    matrices = {name: parameter for name, parameter in model.named_parameters() if parameter.dim() == 2}
    candidates = {name for name, matrix in matrices.items() if matrix.shape[1] == features}

    usual = _layer_inputs(model, batch.clone(), candidates)
    without_features = _layer_inputs(model, batch.clone().update({"x": torch.zeros_like(batch.x)}), candidates)
    for matrix in matrices.values():
        matrix.zero_()
    without_matrices = _layer_inputs(model, batch.clone(), candidates)

    # A matrix whose layer was not seen to get a tensor is judged by its shape alone.
    for name, inputs in usual.items():
        has_feature_columns = inputs.is_floating_point() and inputs.shape[-1] == features
        follows_features = not torch.equal(inputs, without_features.get(name, inputs))
        follows_matrices = not torch.equal(inputs, without_matrices.get(name, inputs))
        if follows_matrices or not (has_feature_columns and follows_features):
            candidates.remove(name)
    return candidates


def _layer_inputs(model: nn.Module, batch: Batch, names: Iterable[str]) -> dict[str, Tensor]:
    """Call the model, and return for each named parameter the first tensor that its layer was given."""
    inputs: dict[str, Tensor] = {}

    def record(name: str, layer: nn.Module, arguments: tuple[object, ...]) -> None:
        if name not in inputs and arguments and isinstance(arguments[0], Tensor):
            inputs[name] = arguments[0].clone()

    with ExitStack() as hooks:
        for name in names:
            layer = model.get_submodule(name.rpartition(".")[0])
            hooks.enter_context(layer.register_forward_pre_hook(partial(record, name)))
        call_model(model, batch)
    return inputs


def whitener(graphs: Sequence[Data], floor: float) -> Tensor:
    """Find the linear map under which the graphs' mean features vary equally in every direction.

    Args:
        graphs: The members.
        floor: A direction whose variance is below this share of the mean variance is damped instead. One in which no
            graph varies is dropped.

    Returns:
        A matrix by which to multiply node features, [features, features]. The products have a mean square of 1.
    """
    means = torch.stack([graph.x.double().mean(dim=0) for graph in graphs])
    variances, directions = torch.linalg.eigh(means.T @ means / len(means))
    variances = variances.clamp(min=0)
    # Well above the floor, this divides each direction by its standard deviation.
    scaled_directions = directions * variances.sqrt() / (variances + floor * variances.mean() + 1e-30)
    matrix = scaled_directions @ directions.T

    node_squares = torch.cat([(graph.x.double() @ matrix).square().mean(dim=1) for graph in graphs])
    return matrix / node_squares.mean().sqrt().clamp(min=1e-30)
