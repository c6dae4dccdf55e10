"""Move one-hot features from one set of columns to another, such as from a file's own to those that a model takes."""

import torch
from torch import Tensor

Vocabulary = tuple[tuple[int, ...], ...]
"""For each property of an atom or a bond, the values that have a one-hot column, in the order of the columns."""


def column_map(source: Vocabulary, target: Vocabulary) -> Tensor:
    """Return the matrix [source columns, target columns] that has a 1 where both stand for the same value.

    Features times this matrix have the target's columns. A value that the target lacks then sets no column.
    """
    target_columns = _columns(target)
    matches = []
    for column in _columns(source):
        matches.append([column == other for other in target_columns])
    return torch.tensor(matches, dtype=torch.float32)


def _columns(vocabulary: Vocabulary) -> list[tuple[int, int]]:
    """Return what each one-hot column stands for: the position of its property, and its value."""
    columns = []
    for position, values in enumerate(vocabulary):
        columns += [(position, value) for value in values]
    return columns
