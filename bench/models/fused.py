"""The bridge between a built-in model's PyG parameters and the kernels.

    WeightLayout  says where each parameter lies in the kernels' table of weights. A model makes it once.
    Packed  is that table, filled with the parameters' values at one moment. It also puts graphs into the kernels' form.
    Pass    is one forward pass over a batch. It has the embeddings, and can give the gradients.

The docstring of `bench.models.kernels` explains stages, tables and planes.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from bench.models.copy_table import CopyTable
from bench.models.kernels.arrays import MESSAGES, Input, Sparse, Tape, Weights, build_adjacency, compress
from bench.models.kernels.backward import backward
from bench.models.kernels.forward import embed_batch, embed_copies
from bench.models.kernels.rows import BLOCK

_NO_EDGE_FEATURES = Sparse(np.zeros(1, np.uint32), np.empty(0, np.uint32), np.empty(0, np.float32))


class Stage(NamedTuple):
    """One step of a model, as the kernels see it.

    Attributes:
        operation: What it computes, as one of the constants in `kernels/arrays.py`.
        parameters: W, b and any others, in the order that `Weights.table` has them.
        ends_layer: Whether dropout follows it.
    """

    operation: int
    parameters: Sequence[Tensor]
    ends_layer: bool = True


@contextmanager
def without_subnormals() -> Iterator[None]:
    """Count numbers below 1e-38 as zero within the block. Weight decay makes many, and Intel is very slow on them.

    Use it only around float32 arithmetic, because it also wipes out the smallest float64 probabilities.
    """
    was_flushing = sys.float_info.min / 2 == 0  # torch has no way to ask for the setting.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


def _aligned_empty(*shape: int) -> np.ndarray:
    """Return an uninitialised float32 array whose rows do not straddle cache lines, which would halve their speed."""
    # torch aligns its memory to 64 bytes, and NumPy does not.
    return torch.empty(shape, dtype=torch.float32).numpy()


class WeightLayout:
    """Where each of a model's parameters, other than the head's, lies in the kernels' table.

    Args:
        stages: The model up to its readout. Only the shapes of the parameters are read.
        readout: One of the readouts in `kernels/arrays.py`.

    Attributes:
        width: The model's width.
        features: The width of `x`.
        edge_features: The width of `edge_attr`, or 0 if the model reads none.
        planes: The number of planes that the width takes.
        height: The number of rows in each plane.
        parameter_rows: The rows of each parameter, stage after stage.
        square_starts: The first row of each matrix that maps the width to the width.
        neighbour_operation: The operation for which the adjacency matrix is to be built.
    """

    def __init__(self, stages: Sequence[Stage], readout: int) -> None:
        self.width, self.features = stages[0].parameters[0].shape
        self.edge_features = 0
        self.planes = math.ceil(self.width / BLOCK)
        self.height = 0
        self.parameter_rows: list[slice] = []
        self.square_starts: list[int] = []
        self.neighbour_operation = stages[0].operation

        matrix_rows = []
        bias_rows = []
        for position, stage in enumerate(stages):
            if stage.operation == MESSAGES:
                self.edge_features = stage.parameters[0].shape[1]
                self.neighbour_operation = MESSAGES
            takes_width = position > 0 and stage.operation != MESSAGES
            starts = [self._reserve_rows(parameter, takes_width) for parameter in stage.parameters]
            matrix_rows.append(starts[0])
            bias_rows.append(starts[1])

        operations = np.array([stage.operation for stage in stages])
        ends_layer = np.array([stage.ends_layer for stage in stages])
        self._description = (operations, np.array(matrix_rows), np.array(bias_rows), ends_layer, readout)

    def _reserve_rows(self, parameter: Tensor, takes_width: bool) -> int:
        """Give a parameter the next free rows, and return the first. `takes_width` says if its stage's matrices do."""
        start = self.height
        is_matrix = parameter.dim() == 2
        rows = parameter.shape[1] if is_matrix else 1
        self.parameter_rows.append(slice(start, start + rows))
        if is_matrix and takes_width:
            # It is padded to whole blocks, so that it can be transposed block by block.
            self.square_starts.append(start)
            rows = self.planes * BLOCK
        self.height += rows
        return start

    def zeros(self, *leading: int) -> np.ndarray:
        """Return tables of zeros, [*leading, planes, height, BLOCK]."""
        return torch.zeros(*leading, self.planes, self.height, BLOCK, dtype=torch.float32).numpy()

    def weights(self, table: np.ndarray) -> Weights:
        """Return a filled table together with the description of the stages, as the kernels take them."""
        return Weights(table, *self._description)


class Packed:
    """A copy of a model's parameters, other than the head's, in the kernels' table.

    Args:
        layout: The model's layout.
        parameters: Its parameters, stage after stage.

    Attributes:
        weights: What the kernels read. It does not follow later changes to the parameters.
    """

    def __init__(self, layout: WeightLayout, parameters: Sequence[Tensor]) -> None:
        self.layout = layout
        self.parameters = parameters
        table = layout.zeros()
        for rows, parameter in zip(layout.parameter_rows, parameters, strict=True):
            values = parameter.detach().numpy()
            # torch keeps a matrix as [outputs, inputs], and the table has a row for each input.
            matrix = values.T if values.ndim == 2 else values.reshape(1, -1)
            for plane, start in enumerate(range(0, matrix.shape[1], BLOCK)):
                block = matrix[:, start : start + BLOCK]
                table[plane, rows, : block.shape[1]] = block
        self.weights = layout.weights(table)

    def transposed(self) -> np.ndarray:
        """Return a table with each square matrix transposed, for the backward pass. Its other rows are left unset."""
        table = self.weights.table
        planes = self.layout.planes
        transposed = _aligned_empty(*table.shape)
        for start in self.layout.square_starts:
            rows = slice(start, start + planes * BLOCK)
            blocks = table[:, rows].reshape(planes, planes, BLOCK, BLOCK)
            transposed[:, rows] = blocks.transpose(1, 0, 3, 2).reshape(planes, -1, BLOCK)
        return transposed

    def unpack(self, tables: np.ndarray) -> list[Tensor]:
        """Split tables of weights or gradients, [n, planes, rows, BLOCK], into a tensor [n, *shape] a parameter."""
        layout = self.layout
        by_output = tables.swapaxes(2, 3).reshape(len(tables), -1, layout.height)[:, : layout.width]
        tensors = []
        for parameter, rows in zip(self.parameters, layout.parameter_rows, strict=True):
            # The cut by `numel` matters for eps, which fills only the first place of its row.
            values = np.ascontiguousarray(by_output[:, : parameter.numel(), rows])
            tensors.append(torch.from_numpy(values.reshape(-1, *parameter.shape)))
        return tensors

    def input(self, x: np.ndarray, edge_index: np.ndarray, graph_of: np.ndarray, edge_attr: np.ndarray | None) -> Input:
        """Put graphs into the form in which the kernels read them for this model.

        Args:
            x: The nodes' features, [nodes, features].
            edge_index: The source and the target of each edge, [2, edges].
            graph_of: The position of each node's graph, [nodes].
            edge_attr: The edges' features. Without them, a model that reads edges takes each to have the one feature 0.

        Raises:
            ValueError: If the features do not have the shapes that the model takes.
            IndexError: If an edge names a node outside its graph.
        """
        self._check_features(x, len(graph_of))
        return Input(compress(np.ascontiguousarray(x)), *self._edges(edge_index, graph_of, edge_attr))

    def _check_features(self, x: np.ndarray, nodes: int) -> None:
        """Refuse node features of another shape than the model takes, since the kernels check no bounds."""
        if x.shape != (nodes, self.layout.features):
            raise ValueError(
                f"the model takes {self.layout.features} features for each of {nodes} nodes, not {x.shape}"
            )

    def _edges(
        self, edge_index: np.ndarray, graph_of: np.ndarray, edge_attr: np.ndarray | None
    ) -> tuple[Sparse, Sparse, np.ndarray]:
        """Return the fields `adjacency`, `edge_attr` and `origin` of an `Input`. The arguments are those of `input`."""
        adjacency, origin = build_adjacency(
            self.layout.neighbour_operation, np.ascontiguousarray(edge_index), np.ascontiguousarray(graph_of)
        )
        return adjacency, self._edge_features(edge_attr, edge_index.shape[1]), origin

    def _edge_features(self, edge_attr: np.ndarray | None, edges: int) -> Sparse:
        """Return what the model reads of so many edges, as `Input.edge_attr`."""
        if not self.layout.edge_features:
            return _NO_EDGE_FEATURES
        if edge_attr is None:
            edge_attr = np.zeros((edges, 1), np.float32)
        elif edge_attr.ndim == 1:
            edge_attr = edge_attr[:, None]
        shape = (edges, self.layout.edge_features)
        if edge_attr.shape != shape:
            raise ValueError(f"the model takes edge_attr of the shape {shape}, not {edge_attr.shape}")
        return compress(np.ascontiguousarray(edge_attr, np.float32))

    def new_tape(self, graphs: Input, nodes: int) -> Tape:
        """Allocate the tape for a forward pass over these graphs, with room for so many nodes."""
        stages = len(self.weights.operation)
        rows = stages * nodes
        projected, output = _aligned_empty(2, self.layout.planes, rows, BLOCK)
        adjacency_values = graphs.adjacency.value[None].repeat(stages, 0)
        return Tape(projected, output, np.empty((rows, 2), np.float32), adjacency_values)

    def run_kernel(self, count: int, fill: Callable[[np.ndarray], None]) -> Tensor:
        """Return embeddings [count, width], from a kernel that fills an array [count, planes, BLOCK]."""
        padded = _aligned_empty(count, self.layout.planes, BLOCK)
        with without_subnormals():
            fill(padded)
        return torch.from_numpy(padded.reshape(count, -1)[:, : self.layout.width])

    def embed_copies(self, table: CopyTable, numbers: np.ndarray, *, reads_edge_attr: bool) -> Tensor:
        """Embed some copies of a table, without dropout and in one call of the kernels.

        Args:
            table: The graphs and their copies.
            numbers: The numbers of the copies to embed.
            reads_edge_attr: Whether the model is given the graphs' edge features.

        Returns:
            The embeddings, [numbers, width].

        Raises:
            ValueError: If the features do not have the shapes that the model takes.
            IndexError: If an edge names a node outside its graph.
        """
        union = table.union
        sizes = np.diff(union.node_ptr)
        self._check_features(union.x, int(union.node_ptr[-1]))

        key = (self.layout.neighbour_operation, self.layout.edge_features, reads_edge_attr)
        if key not in table.prepared_edges:
            graph_of = np.repeat(np.arange(union.size), sizes)
            edges = self._edges(union.edge_index, graph_of, union.edge_attr if reads_edge_attr else None)
            # The kernel takes each graph on its own, with its nodes numbered from 0.
            pointer, column, _ = edges[0]
            column -= np.repeat(union.node_ptr[:-1].astype(np.uint32), np.diff(pointer[union.node_ptr]))
            table.prepared_edges[key] = edges

        pointer, column, values = table.sparse_features
        graphs = Input(Sparse(pointer, column, values[0]), *table.prepared_edges[key])
        tape = self.new_tape(graphs, int(sizes.max()))
        fill = partial(embed_copies, self.weights, graphs, tape, union.node_ptr, values, numbers)
        return self.run_kernel(len(numbers), fill)


class Pass:
    """One forward pass of the kernels, which runs when this object is made, and the gradients that follow from it.

    Args:
        packed: The weights. They must stay as they are until the gradients have been taken.
        graphs: The batch.
        node_ptr: Graph g has the nodes from node_ptr[g] up to node_ptr[g + 1], [graphs + 1].
        dropout: The chance of dropout. If it is not 0, a seed is drawn from torch's generator.

    Attributes:
        embeddings: The graphs' embeddings, [graphs, width]. Autograd knows nothing of them (see `differentiable`).
        tape: What the forward pass left for the backward pass.
    """

    def __init__(self, packed: Packed, graphs: Input, node_ptr: np.ndarray, dropout: float) -> None:
        self.packed = packed
        self.tape = packed.new_tape(graphs, len(graphs.x.pointer) - 1)
        self._graphs = graphs
        self._node_ptr = node_ptr
        self._dropout = float(dropout)
        seed = int(torch.randint(2**32, ())) if dropout else 0
        fill = partial(embed_batch, packed.weights, graphs, self.tape, node_ptr, self._dropout, seed)
        self.embeddings = packed.run_kernel(len(node_ptr) - 1, fill)

    def gradients(self, d_embeddings: Tensor, *, per_graph: bool) -> list[Tensor]:
        """Return the gradient of each of `packed.parameters`.

        Args:
            d_embeddings: The gradient of the embeddings, [graphs, width].
            per_graph: Whether each result is [graphs, *shape], and not the sum over the graphs, [1, *shape].
        """
        return self.packed.unpack(self.table_gradient(d_embeddings.numpy(), per_graph))

    def table_gradient(self, d_embeddings: np.ndarray, per_graph: bool = False) -> np.ndarray:
        """Return the same as `gradients`, but as the kernels' tables, [graphs or 1, planes, rows, BLOCK]."""
        layout = self.packed.layout
        graphs = len(d_embeddings)
        padded = np.zeros((graphs, layout.planes, BLOCK), np.float32)
        padded.reshape(graphs, -1)[:, : layout.width] = d_embeddings
        gradients = layout.zeros(graphs if per_graph else 1)
        workspace = _aligned_empty(3, layout.planes, int(np.diff(self._node_ptr).max()), BLOCK)
        with without_subnormals():
            backward(
                self.packed.weights,
                self.packed.transposed(),
                self._graphs,
                self.tape,
                self._node_ptr,
                self._dropout,
                padded,
                workspace,
                np.empty(BLOCK, np.int64),
                gradients,
            )
        return gradients

    def differentiable(self) -> Tensor:
        """Return the embeddings [graphs, width] as a tensor through which autograd reaches the model's parameters."""
        return _KernelFunction.apply(self, *self.packed.parameters)


class _KernelFunction(torch.autograd.Function):
    """Presents a finished `Pass` to autograd as a function of the parameters."""

    @staticmethod
    def forward(ctx: Any, forward_pass: Pass, *parameters: Tensor) -> Tensor:
        ctx.forward_pass = forward_pass
        return forward_pass.embeddings.detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_embeddings: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.forward_pass.gradients(d_embeddings, per_graph=False)
        return None, *(gradient[0] for gradient in gradients)
