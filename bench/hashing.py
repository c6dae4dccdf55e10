"""Digests of content, and the seeds that derive from them."""

import hashlib
import json

import numpy as np


def digest(*parts: object) -> str:
    """A hex digest of arrays and JSON values."""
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
    """A short digest for tables. The letter in front stops a spreadsheet from reading 123e45 as a number."""
    return "h" + digest(*parts)[:12]


def derive_seed(*parts: object) -> int:
    """A seed from named parts. It has 32 bits, because torch's CPU generator ignores the rest."""
    return int(digest(*parts)[:8], 16)
