"""The pace of Python's garbage collector, in the processes that Leakboard owns."""

import gc


def collect_garbage_seldom() -> None:
    """Let many more objects be made between two collections.

    Each full collection walks through all objects of torch and PyG. At Python's own pace, the collections together
    take about a fifth of the time of importing them.
    """
    gc.set_threshold(200_000)
