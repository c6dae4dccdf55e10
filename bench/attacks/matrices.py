"""A model's weights as matrices, whatever the shapes of its parameters.

The attacks on weights read only what can hold a trace of the members: the rows and columns that the graphs in question
pass through. An unused layer, or the row of an embedding table that no graph looks up, is as it was drawn. Reading it
would only add noise, and use up the room that the other weights need.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench.models.calling import call_model

_MOST_ROWS_MIXED = 256


@dataclass(frozen=True, eq=False)
class Matrix:
    """The part of one parameter that the graphs use.

    Attributes:
        parameter: The parameter, which has two or more dimensions.
        rows: The rows in use, as positions in the parameter's matrix form, [rows].
        columns: The columns in use, [columns].
    """

    parameter: nn.Parameter
    rows: Tensor
    columns: Tensor

    def part_of(self, values: Tensor) -> Tensor:
        """Return this part [count, rows, columns], in float32, of tensors [count, *shape of the parameter]."""
        matrices = values.detach().reshape(len(values), *_matrix_shape(self.parameter)).float().numpy()
        # NumPy selects columns several times faster than torch does.
        if matrices.shape[1] > len(self.rows):
            matrices = matrices.take(self.rows.numpy(), axis=1)
        if matrices.shape[2] > len(self.columns):
            matrices = matrices.take(self.columns.numpy(), axis=2)
        return torch.from_numpy(matrices).nan_to_num(0, 0, 0)

    @property
    def weights(self) -> Tensor:
        """This part of the parameter itself, [rows, columns]."""
        return self.part_of(self.parameter[None])[0]

    @cached_property
    def scale(self) -> Tensor:
        """The `evening_scale` of the weights as they were when it was first read, [rows, columns]."""
        return evening_scale(self.weights)

    def thinned(self, most: int) -> "Matrix":
        """Return evenly spaced rows and columns of this part, at most `most` of each."""
        row_step = math.ceil(len(self.rows) / most)
        column_step = math.ceil(len(self.columns) / most)
        return Matrix(self.parameter, self.rows[::row_step], self.columns[::column_step])


def _matrix_shape(parameter: Tensor) -> tuple[int, int]:
    """Return the shape nearest to a square that joins a parameter's first dimensions, and joins its last."""
    row_counts = [math.prod(parameter.shape[:split]) for split in range(1, parameter.dim())]
    rows = min(row_counts, key=lambda count: max(count, parameter.numel() // count))
    return rows, parameter.numel() // rows


def used_matrices(model: nn.Module, batches: Sequence[Batch]) -> list[Matrix]:
    """Find the weights that the model's outputs for some graphs depend on.

    Frozen parameters count too, because a model may have been frozen after its training. A parameter that several
    layers share is listed once.

    Args:
        model: The model. Its parameters must require gradients.
        batches: The graphs.

    Returns:
        The used part of each parameter that has two or more dimensions. A model that gives every graph the same answer
        may have none.

    Raises:
        ValueError: No gradient leads from the outputs to such a parameter, so the weights cannot be read.
    """
    parameters = [each for each in readable_parameters(model) if each.dim() >= 2]
    used: dict[nn.Parameter, Tensor] = {}
    generator = torch.Generator().manual_seed(0)
    for batch in batches:
        outputs = call_model(model, batch)
        if not (parameters and outputs.requires_grad):
            continue
        # In a random mix of the outputs, no two graphs' gradients cancel.
        mix = torch.randn(outputs.shape, generator=generator).to(outputs.dtype)
        gradients = torch.autograd.grad(outputs, parameters, mix, allow_unused=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            if gradient is not None:
                moved = gradient.to_dense().reshape(_matrix_shape(parameter)) != 0
                used[parameter] = moved | used.get(parameter, moved)
    if not used:
        raise ValueError("no gradient leads from the model's outputs to a matrix of weights")
    return [
        Matrix(parameter, rows=mask.any(1).nonzero()[:, 0], columns=mask.any(0).nonzero()[:, 0])
        for parameter, mask in used.items()
        if mask.any()
    ]


def readable_parameters(model: nn.Module) -> list[nn.Parameter]:
    """Return the parameters that hold real numbers. A lazy layer that was never called has none yet."""
    initialised = [parameter for parameter in model.parameters() if not nn.parameter.is_lazy(parameter)]
    return [parameter for parameter in initialised if parameter.is_floating_point() and parameter.numel() > 0]


def evening_scale(weights: Tensor) -> Tensor:
    """Return what to divide a matrix by so that all its rows, and all its columns, have a mean square of 1.

    Multiplying a hidden unit's inputs by a number and dividing its outputs by the same changes no answer. After this
    division it changes no signal either, so it hides nothing.

    Args:
        weights: The matrix, [rows, columns].

    Returns:
        A factor for each row times a factor for each column, [rows, columns], in float64.
    """
    scale = torch.ones_like(weights, dtype=torch.float64)
    for dim in (0, 1) * 8:
        scale = scale * (weights / scale).square().mean(dim, keepdim=True).sqrt().clamp(1e-12)
    return scale


@contextmanager
def redrawn(matrices: Sequence[Matrix], generator: torch.Generator) -> Iterator[None]:
    """Give a model other weights that could have been drawn as its own were, and put its own back afterwards.

    Each new row of a matrix is a random mix of its old rows. The model is changed in place because some models cannot
    be copied.

    Args:
        matrices: The model's weights.
        generator: The source of the random mixes.
    """
    originals = [matrix.parameter.data for matrix in matrices]
    try:
        for matrix in matrices:
            weights = matrix.weights
            scale = matrix.scale
            old_rows = (weights / scale)[:: math.ceil(len(weights) / _MOST_ROWS_MIXED)]
            mix = torch.randn(len(weights), len(old_rows), generator=generator).double() / len(old_rows) ** 0.5
            whole = matrix.parameter.data.reshape(_matrix_shape(matrix.parameter)).clone()
            whole[matrix.rows[:, None], matrix.columns] = (mix @ old_rows * scale).to(whole.dtype)
            matrix.parameter.data = whole.reshape(matrix.parameter.shape)
        yield
    finally:
        for matrix, original in zip(matrices, originals, strict=True):
            matrix.parameter.data = original
