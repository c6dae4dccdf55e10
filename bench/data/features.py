"""What each feature column is, and how attributes and categories become the matrix that a model reads.

An *attribute* is a number. A *category* is a property with a few possible values, such as an atom's element, and each
value has a whole number as its *code*. A model gets a category either as one column that holds the code, or as a
*block* of one-hot columns with one column for each value. All of this applies to nodes and to edges alike, and a *row*
is one node or one edge.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bench.data.graphs import pointers
from bench.errors import InputError

_DENSE_SPAN = 1000
"""Labels that span up to this many values get a column for each, used or not, as in PyG. DD has 89 for its 82."""
_LARGEST_CODE = 2**24
"""float32 holds every whole number up to this one."""
MOST_VALUES = 100
"""A column of whole numbers with more different values than this is taken to hold counts, not codes."""
MOST_ONE_HOT = 1000
"""The most one-hot columns that the columns of whole numbers may become, all together."""


class Columns(NamedTuple):
    """What each column of a feature matrix holds. Every column is in exactly one of the three fields.

    Attributes:
        continuous: The columns that hold numbers.
        one_hot: The start and the stop of each block of one-hot columns.
        codes: Each column that holds codes, with the codes that it may hold.
    """

    continuous: tuple[int, ...] = ()
    one_hot: tuple[tuple[int, int], ...] = ()
    codes: tuple[tuple[int, tuple[int, ...]], ...] = ()


@dataclass(frozen=True)
class Encoding:
    """The layout of the features of a dataset's nodes, or of its edges.

    Attributes:
        attributes: The number of attributes.
        categories: Each category's codes, in rising order. A code's place among all of these is its number in
            `Graphs.hot`.
        order: The order in which the source had its columns, which a model that takes codes gets back. Each column is
            given by its place among the attributes followed by the categories. It is empty if that is the order.
        blocks: The start and the stop of each run of attributes that the source had already made one-hot.
    """

    attributes: int = 0
    categories: tuple[tuple[int, ...], ...] = ()
    order: tuple[int, ...] = ()
    blocks: tuple[tuple[int, int], ...] = ()

    @cached_property
    def values(self) -> np.ndarray:
        """The code that each number in `Graphs.hot` stands for."""
        return np.array([code for category in self.categories for code in category], np.int64)

    def width(self, codes: bool) -> int:
        """Return the number of columns in `matrix`, with categories as codes or as one-hot columns."""
        return self.attributes + len(self.categories if codes else self.values)

    def hot(self, codes: np.ndarray) -> np.ndarray:
        """Turn codes [rows, categories], which must all be among `categories`, into numbers for `Graphs.hot`."""
        hot = np.empty(codes.shape, np.int32)
        start = 0
        for column, category in enumerate(self.categories):
            hot[:, column] = start + np.searchsorted(category, codes[:, column])
            start += len(category)
        return hot

    def matrix(self, attributes: np.ndarray, hot: np.ndarray, codes: bool) -> np.ndarray:
        """Build the feature matrix that a model reads.

        Args:
            attributes: The rows' numbers, [rows, attributes].
            hot: Their categories as in `Graphs.hot`, [rows, categories].
            codes: Whether the model takes categories as codes, and not as one-hot columns.

        Returns:
            A new float32 array, [rows, width].
        """
        if codes:
            x = np.concatenate([attributes, self.values[hot]], axis=1, dtype=np.float32)
            return x.take(self.order, axis=1) if self.order else x
        x = np.zeros((len(hot), self.width(codes)), np.float32)
        x[:, : self.attributes] = attributes
        one_hot = x[:, self.attributes :]
        one_hot[np.arange(len(hot))[:, None], hot] = 1
        return x

    def columns(self, codes: bool) -> Columns:
        """Return what each column of `matrix` holds, with categories as codes or as one-hot columns."""
        # `column_of` maps a place among the attributes and categories to a column of the matrix.
        column_of = np.argsort(self.order).tolist() if codes and self.order else range(self.width(codes))
        in_blocks = _columns_in(self.blocks)
        continuous = tuple(column_of[place] for place in range(self.attributes) if place not in in_blocks)
        blocks = tuple((column_of[start], column_of[stop - 1] + 1) for start, stop in self.blocks)
        if codes:
            code_columns = zip(column_of[self.attributes :], self.categories, strict=True)
            return Columns(continuous, blocks, tuple(code_columns))
        category_starts = self.attributes + pointers([len(category) for category in self.categories])
        return Columns(continuous, (*blocks, *pairwise(category_starts.tolist())))

    def with_one_hot_attributes(self, count: int) -> Encoding:
        """Return this encoding with a further block of `count` attributes, which come last for a model of codes."""
        start = self.attributes
        stop = start + count
        old_order = self.order or range(self.width(codes=True))
        # The categories come after the attributes, so their places move up.
        order = [place + count if place >= start else place for place in old_order]
        return Encoding(stop, self.categories, (*order, *range(start, stop)), (*self.blocks, (start, stop)))


class EncodedFeatures(NamedTuple):
    """What `featurise` returns: the two arrays that `Graphs` keeps for nodes or for edges, and their layout."""

    attributes: np.ndarray
    hot: np.ndarray
    encoding: Encoding


def whole_columns(attributes: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of `attributes` [rows, columns] whose values could all be codes."""
    return ((attributes % 1 == 0) & (np.abs(attributes) <= _LARGEST_CODE)).all(axis=0)


def binary_columns(attributes: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of `attributes` [rows, columns] that hold only 0 and 1."""
    return ((attributes == 0) | (attributes == 1)).all(axis=0)


def few_valued_columns(attributes: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of `attributes` [rows, columns] that are worth making one-hot.

    These hold whole numbers other than 0 and 1 alone. Those with the fewest values are taken first, up to the limits
    `MOST_VALUES` and `MOST_ONE_HOT`.
    """
    counts = np.full(attributes.shape[1], np.inf)
    for column in np.flatnonzero(whole_columns(attributes) & ~binary_columns(attributes)):
        counts[column] = len(np.unique(attributes[:, column]))
    running_totals = np.array([counts[counts <= count].sum() for count in counts])
    return (counts <= MOST_VALUES) & (running_totals <= MOST_ONE_HOT)


def featurise(
    attributes: np.ndarray, labels: np.ndarray, *, scaled: np.ndarray | bool = False, coded: np.ndarray | bool = False
) -> EncodedFeatures:
    """Split a source's columns into attributes and categories.

    Args:
        attributes: The source's columns of numbers, [rows, columns].
        labels: Its columns of whole numbers that are known to be categories, [rows, label columns].
        scaled: A mask of the columns of `attributes` to standardise, or one value for all.
        coded: A mask of those that hold codes, or one value for all. They are never standardised, and they become
            categories unless they are part of a one-hot block.

    Returns:
        The attributes and categories in compact form, with their encoding.

    Raises:
        InputError: If a label is too large to be shown to a model as a code.
    """
    if not len(attributes):
        return EncodedFeatures(np.empty((0, 0), np.float32), np.empty((0, 0), np.int32), Encoding())
    if np.any(coded) and np.abs(labels).max(initial=0) > _LARGEST_CODE:
        raise InputError(f"A label is beyond {_LARGEST_CODE:,}, too large for a code. Number the labels from 0.")

    columns = np.arange(attributes.shape[1])
    blocks = _one_hot_blocks(attributes)
    is_code = coded & ~np.isin(columns, list(_columns_in(blocks)))
    is_scaled = np.broadcast_to(scaled & ~np.asarray(coded), columns.shape)
    kept = columns[~is_code]
    codes = attributes[:, is_code].astype(np.int64)

    categories = [np.unique(column) for column in codes.T] + [_label_values(column) for column in labels.T]
    label_columns = range(len(columns), len(columns) + labels.shape[1])
    order = np.argsort([*kept, *columns[is_code], *label_columns])
    kept_so_far = np.cumsum(~is_code).tolist()
    encoding = Encoding(
        attributes=len(kept),
        categories=tuple(tuple(category.tolist()) for category in categories),
        order=tuple(order.tolist()) if is_code.any() else (),
        blocks=tuple((kept_so_far[start] - 1, kept_so_far[stop - 1]) for start, stop in blocks if not is_scaled[start]),
    )

    numbers = _standardised(attributes, is_scaled) if is_scaled.any() else attributes
    # Adding 0 turns -0.0 into 0.0, so that equal graphs have equal bytes.
    numbers = numbers.astype(np.float32).take(kept, axis=1) + 0
    return EncodedFeatures(numbers, encoding.hot(np.hstack([codes, labels])), encoding)


def _columns_in(blocks: tuple[tuple[int, int], ...]) -> set[int]:
    """Return every column that lies in one of these blocks."""
    return {column for start, stop in blocks for column in range(start, stop)}


def _label_values(column: np.ndarray) -> np.ndarray:
    """Return the codes that get a one-hot column, for one column of labels."""
    low = int(column.min())
    high = int(column.max())
    return np.arange(low, high + 1) if high - low < _DENSE_SPAN else np.unique(column)


def _one_hot_blocks(attributes: np.ndarray) -> tuple[tuple[int, int], ...]:
    """Find the runs of columns in which every row has one 1 and otherwise 0, and not always in the same column."""
    rows, columns = attributes.shape
    is_one = attributes == 1
    is_binary = binary_columns(attributes)
    ones_in_column = is_one.sum(axis=0)
    blocks = []
    start = 0
    while start < columns:
        # A block has as many ones as there are rows, so the run grows until it has that many.
        stop = start
        ones = 0
        while stop < columns and is_binary[stop] and ones < rows:
            ones += ones_in_column[stop]
            stop += 1
        varies = ones_in_column[start:stop].max(initial=0) < rows
        if ones == rows and varies and is_one[:, start:stop].any(axis=1).all():
            blocks.append((start, stop))
            start = stop
        else:
            start += 1
    return tuple(blocks)


def _standardised(attributes: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    """Give the columns of the mask `scaled` a mean of 0 and a standard deviation of 1."""
    # A constant column may be the only feature, so it becomes 1 or -1 and not 0.
    varies = np.ptp(attributes, axis=0) > 0
    constant_size = np.where(attributes[0] == 0, 1, np.abs(attributes[0]))
    mean = np.where(varies, attributes.mean(axis=0), 0)
    spread = np.where(varies, attributes.std(axis=0), constant_size)
    return (attributes - np.where(scaled, mean, 0)) / np.where(scaled, spread, 1)
