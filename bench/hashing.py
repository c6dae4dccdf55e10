"""Hashes of content, which are the same on every machine, and the seeds that are derived from them."""

import hashlib
import json

import numpy as np


def digest(*parts: object) -> str:
    """Hash some values.

    Args:
        *parts: NumPy arrays, whose type and shape count too, and values that JSON can hold.

    Returns:
        32 hexadecimal digits.
    """
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(part.tobytes())
        else:
            state.update(json.dumps(part, sort_keys=True).encode())
        state.update(b"\0")
    return state.hexdigest()[:32]


def fingerprint(*parts: object) -> str:
    """Return a short `digest` for tables. A letter in front stops a spreadsheet from reading 123e45 as a number."""
    return "h" + digest(*parts)[:12]


def derive_seed(*parts: object) -> int:
    """Derive the seed for one purpose, as in `derive_seed(run_seed, "round", 3)`.

    Args:
        *parts: Values that `digest` takes. Different values give unrelated seeds.

    Returns:
        A seed of 32 bits, because torch's CPU generator ignores any further ones.
    """
    return int(digest(*parts)[:8], 16)
