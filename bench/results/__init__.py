"""Metrics, ranks and their files. It needs no torch."""
