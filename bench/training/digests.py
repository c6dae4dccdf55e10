"""Digests of graphs and of weights, which are equal exactly when their contents are."""

from collections.abc import Iterable, Mapping

from torch import Tensor
from torch_geometric.data import Data

from bench.hashing import digest


def values_digest(values: Mapping[str, object]) -> str:
    """Return a digest of named values, such as a `state_dict`. What is not a tensor counts by its `repr`."""
    return digest(*_named_parts(values))


def graphs_digest(graphs: Iterable[Data]) -> str:
    """Return a digest of every attribute of these graphs or batches, in order."""
    parts: list[object] = []
    for graph in graphs:
        parts += _named_parts(graph.to_dict())
    return digest(*parts)


def _named_parts(values: Mapping[str, object]) -> list[object]:
    parts: list[object] = []
    for name in sorted(values):
        value = values[name]
        parts.append(name)
        parts.append(value.to_dense().numpy(force=True) if isinstance(value, Tensor) else repr(value))
    return parts
