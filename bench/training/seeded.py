"""Seed the global generators for a while."""

import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch


@contextmanager
def _in_fixed_order() -> Iterator[None]:
    """A GPU otherwise adds up a node's neighbours as its threads finish, and so never answers the same twice."""
    if torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, NumPy and `random`, and restore them afterwards.

    The restoring makes a defense's own draws the same whether `train` trains or reads the store.
    """
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus), _in_fixed_order() if gpus else nullcontext():
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
