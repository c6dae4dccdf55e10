"""Here and not only in the metadata, so that a checkout runs without being installed."""

__version__ = "0.3.0"
