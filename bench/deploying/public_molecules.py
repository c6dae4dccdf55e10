"""The reader of public molecules, which is in `bench.data`."""

from bench.data.public_molecules import read_public_molecules

__all__ = ["read_public_molecules"]
