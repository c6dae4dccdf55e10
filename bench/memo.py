"""How training and attacks ask for a result to be remembered, without knowing where."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Stored(NamedTuple):
    arrays: dict[str, np.ndarray]
    info: dict[str, Any]
    """JSON values."""


Memo = Callable[[str, Callable[[], Stored]], Stored]
"""`memo(key, compute)` gives the entry remembered under `key`, computing it if there is none."""

Memos = Callable[[str], Memo]
"""`memos(folder)` gives the memo of one model's weights, or of its answers."""


def forgetful(key: str, compute: Callable[[], Stored]) -> Stored:
    return compute()
