"""Oracles, then one attack a file."""
