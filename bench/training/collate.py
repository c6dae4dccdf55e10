"""Join graphs into a PyG batch, augment a batch, and take one apart again."""

import copy
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from bench.data.graphs import pointers
from bench.models.union import as_batch
from bench.training.edge_features import keep_edge_features

_NUMPY_TYPES = (torch.float32, torch.float64, torch.int64, torch.bool)


class Collator:
    """A fast twin of `Batch.from_data_list`, for making many batches from one list of graphs.

    PyG works out again, for every graph of every batch, how each attribute is joined. This does it once, and leaves
    graphs with unusual attributes to PyG.

    Args:
        graphs: The graphs from which batches are made.
    """

    def __init__(self, graphs: Sequence[Data]) -> None:
        self._graphs = graphs
        self._arrays = _arrays_by_key(graphs)
        self._lengths = {}
        for key, arrays in self._arrays.items():
            axis = _joining_axis(key)
            self._lengths[key] = np.array([array.shape[axis] for array in arrays])

    def __call__(self, positions: Sequence[int]) -> Batch:
        """Return the batch of the graphs at these positions, with memory of its own. It may have no graphs."""
        if len(positions) == 0:
            return _empty_batch(self._graphs[0])
        if not self._arrays:
            return Batch.from_data_list([self._graphs[i] for i in positions])
        index = np.asarray(positions)
        chosen = index.tolist()
        joined = {}
        offsets = {}
        for key, arrays in self._arrays.items():
            joined[key] = np.concatenate([arrays[i] for i in chosen], axis=_joining_axis(key))
            offsets[key] = pointers(self._lengths[key][index])
        # A batch numbers its nodes through all its graphs, so each edge moves by the first node of its graph.
        joined["edge_index"] += np.repeat(offsets["x"][:-1], self._lengths["edge_index"][index])
        return as_batch(joined, offsets)


def _joining_axis(key: str) -> int:
    return -1 if key == "edge_index" else 0


def _arrays_by_key(graphs: Sequence[Data]) -> dict[str, list[np.ndarray]]:
    """Return each attribute of each graph as an array, or nothing if some graph has an attribute that needs PyG."""
    if any(type(graph) is not Data for graph in graphs):
        return {}
    # This is what `to_dict` copies. Reading it directly is ten times faster, which counts for a large table.
    attributes = [graph._store._mapping for graph in graphs]
    keys = attributes[0].keys()
    if not {"x", "edge_index"} <= keys or any(own.keys() != keys for own in attributes):
        return {}

    arrays = {}
    for key in sorted(keys):
        values = [own[key] for own in attributes]
        if not all(map(_is_plain_tensor, values)):
            return {}
        # For a plain tensor, PyG decides by the attribute's name how it is joined. So one graph shows it for all.
        joins_by_rows = graphs[0].__cat_dim__(key, values[0]) == 0 and graphs[0].__inc__(key, values[0]) == 0
        if key != "edge_index" and not joins_by_rows:
            return {}
        arrays[key] = [value.numpy(force=True) for value in values]
    return arrays


def _is_plain_tensor(value: object) -> bool:
    if not isinstance(value, Tensor):
        return False
    return value.dim() > 0 and value.layout == torch.strided and value.dtype in _NUMPY_TYPES


def _empty_batch(example: Data) -> Batch:
    """Return a batch of no graphs with the example's attributes. Poisson sampling draws such, and PyG makes none."""
    batch = Batch.from_data_list([example])
    for key, value in batch.to_dict().items():
        if key == "ptr":
            batch[key] = value[:1]
        elif isinstance(value, Tensor) and not value.is_sparse:
            batch[key] = value.narrow(batch.__cat_dim__(key, value), 0, 0)
        elif isinstance(value, list):
            batch[key] = []
    batch._num_graphs = 0
    return batch


class BatchesInOrder:
    """A data loader that gives the same batches on every pass, each time as new copies that a callback may change.

    Args:
        graphs: The graphs, which are neither shuffled nor augmented.
        batch_size: The number of graphs in each batch but the last.
    """

    def __init__(self, graphs: Sequence[Data], batch_size: int) -> None:
        self._collate = Collator(graphs)
        positions = range(len(graphs))
        self._batches = [positions[start : start + batch_size] for start in positions[::batch_size]]

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Batch]:
        for positions in self._batches:
            yield self._collate(positions)


def augmented(batch: Batch, augmentations: Sequence[Callable[[Batch], Batch]]) -> Batch:
    """Apply each augmentation in turn, and keep the edge features in line with the edges.

    Args:
        batch: The graphs. The augmentations may change it in place.
        augmentations: Functions from a batch to a batch.

    Returns:
        What the last augmentation returned.

    Raises:
        TypeError: If an augmentation returns anything but a batch.
        ValueError: If an augmentation changes the edges so that their features cannot follow.
    """
    for augment in augmentations:
        before = None
        if batch.edge_attr is not None:
            before = (batch.x.clone(), batch.edge_index.clone(), batch.edge_attr)
        batch = augment(batch)
        if not isinstance(batch, Batch):
            raise TypeError(f"an augmentation must return the batch, not {type(batch).__name__}")
        if before is not None:
            keep_edge_features(batch, *before)
    return batch


def separate_graphs(batch: Batch) -> list[Data]:
    """Return the graphs of a batch. Unlike `Batch.to_data_list`, this is right after its edges have been changed.

    Raises:
        ValueError: If an edge joins two graphs, or the batch no longer has the nodes that it was built with.
    """
    graph_of_edge = batch.batch[batch.edge_index[0]]
    if not torch.equal(graph_of_edge, batch.batch[batch.edge_index[1]]) or batch.num_nodes != batch.ptr[-1]:
        raise ValueError("an augmentation joined graphs, or changed their node counts without rebuilding the batch")
    without_edges = copy.copy(batch)
    without_edges._slice_dict = {
        key: offsets for key, offsets in batch._slice_dict.items() if key not in ("edge_index", "edge_attr")
    }
    graphs = without_edges.to_data_list()
    for number, graph in enumerate(graphs):
        its_edges = graph_of_edge == number
        graph.edge_index = batch.edge_index[:, its_edges] - batch.ptr[number]
        graph.edge_attr = None if batch.edge_attr is None else batch.edge_attr[its_edges]
    return graphs
