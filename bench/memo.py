"""The interface through which training and attacks have a result remembered, without knowing where.

A *memo* is a function that looks a result up by its key, and computes it only if it is not there. A run's memos keep
results on disk (see `bench/running/store.py`).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Stored(NamedTuple):
    """A result in the form that a memo can keep.

    Attributes:
        arrays: NumPy arrays, by name.
        info: Values that JSON can hold, by name.
    """

    arrays: dict[str, np.ndarray]
    info: dict[str, Any]


Memo = Callable[[str, Callable[[], Stored]], Stored]
"""`memo(key, compute)` returns the result that is remembered under `key`, and calls `compute` if there is none."""

Memos = Callable[[str], Memo]
"""`memos(folder)` returns the memo for one folder of the store, such as that of one model's weights or answers."""


def no_memo(key: str, compute: Callable[[], Stored]) -> Stored:
    """Compute the result every time. This is the `Memo` for work that is not to be remembered."""
    return compute()
