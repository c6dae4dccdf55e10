"""Seed the global random generators for one block of code, if need be with a secret."""

import hashlib
import random
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

import numpy as np
import torch

_secret: ContextVar[bytes] = ContextVar("secret", default=b"")

_TWISTER_WORDS = 624
"""The number of 32-bit words in the state of a Mersenne Twister, which torch, NumPy and `random` all use."""
_TWISTER_IN_TORCH_STATE = slice(3, 3 + _TWISTER_WORDS)
"""Where those words lie in the state of torch's CPU generator, when that is read as 64-bit integers."""


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, NumPy and `random` for the block, and restore their states after it.

    Because they are restored, a defense's own draws are the same whether `train` trains or reads the store.
    """
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus), _deterministic_algorithms() if gpus else nullcontext():
        reseed(torch.default_generator, seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        if _secret.get():
            np.random.seed(_secret_words(seed, "numpy"))
            random.seed(_secret_words(seed, "random").tobytes())
        else:
            np.random.seed(seed)
            random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def secret_seeds() -> Iterator[None]:
    """In the block, make what a seed gives on the CPU depend also on 256 random bits, which are then forgotten."""
    token = _secret.set(secrets.token_bytes(32))
    try:
        yield
    finally:
        _secret.reset(token)


def reseed(generator: torch.Generator, seed: int) -> torch.Generator:
    """Seed a CPU generator, and return it.

    `manual_seed` keeps only 32 bits, which are few enough to try them all. So within `secret_seeds`, the generator's
    whole state is filled from the secret.
    """
    generator.manual_seed(seed)
    if _secret.get():
        state = generator.get_state()
        state.numpy().view(np.uint64)[_TWISTER_IN_TORCH_STATE] = _secret_words(seed, "torch")
        generator.set_state(state)
    return generator


def _secret_words(seed: int, library: str) -> np.ndarray:
    """Return a whole state for one library's generator, derived from the secret and the seed."""
    stream = hashlib.shake_256(_secret.get() + f"{library} {seed}".encode())
    return np.frombuffer(stream.digest(4 * _TWISTER_WORDS), np.uint32)


@contextmanager
def _deterministic_algorithms() -> Iterator[None]:
    """Make a GPU add up in a fixed order. It otherwise does so as its threads finish, and never repeats an answer."""
    if torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
