"""Keep the edited copies of a workload's graphs, so that they are made once for all of its models and entries.

The copies depend on the data, the seed and the edit, and on no model. Making one costs about as much as answering it.
"""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from bench.attacks.calls import in_calls
from bench.attacks.edits import Edit, edited_copy
from bench.data.dataset import Dataset
from bench.models.union import Union

MOST_BYTES = 400 * 2**20
"""The most memory that one process spends on copies. Any copies beyond it are made anew each time."""


@dataclass
class _KeptCopies:
    """The copies of the one workload that this process last worked on."""

    workload: tuple[object, ...] = ()
    calls: dict[tuple[object, ...], list[Union]] = field(default_factory=dict)
    bytes_used: int = 0


_kept = _KeptCopies()
_lock = threading.Lock()


def shared_copy(data: Dataset, positions: np.ndarray, edit: Edit, number: int, seed: int) -> Iterable[Union]:
    """Return one edited copy of each of some graphs, split into calls. The caller must not change the arrays.

    Args:
        data: The population.
        positions: The graphs to copy.
        edit: The edit. Its number of copies plays no part.
        number: Which of the edit's copies to return, from 0.
        seed: The run's seed.
    """
    workload = (data.fingerprint, data.shows_edges, data.shows_codes, data.shows_vectors, seed)
    key = (edit.kind, edit.size, edit.stream, number, positions.tobytes())
    with _lock:
        if _kept.workload != workload:
            _kept.workload = workload
            _kept.calls.clear()
            _kept.bytes_used = 0
        if key not in _kept.calls:
            graphs = edited_copy(data, data.graphs.take(positions), edit, number, seed)
            node_bytes = 4 * int(data.values_in_x(graphs).sum())
            edge_bytes = 0 if data.shows_vectors else (16 + 4 * data.edge_features) * int(graphs.edge_ptr[-1])
            # The models take turns over the same copies. If old copies made way for new ones, each would be gone just
            # before it is needed again. So the first ones stay.
            if _kept.bytes_used + node_bytes + edge_bytes > MOST_BYTES:
                return in_calls(data, graphs)
            _kept.calls[key] = list(in_calls(data, graphs))
            _kept.bytes_used += node_bytes + edge_bytes
        return _kept.calls[key]
