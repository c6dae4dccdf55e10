"""What each feature column is, and how attributes and categories become a matrix."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bench.data.graphs import pointers


class Columns(NamedTuple):
    """The kind of each column of a feature matrix. Every column is in exactly one of the three."""

    continuous: tuple[int, ...] = ()
    one_hot: tuple[tuple[int, int], ...] = ()  # the start and stop of each block
    codes: tuple[tuple[int, tuple[int, ...]], ...] = ()  # a column of whole numbers, and the values that it may hold


@dataclass(frozen=True)
class Encoding:
    """The features of nodes, or of edges: some attributes, which are numbers, and some categories."""

    attributes: int = 0
    categories: tuple[tuple[int, ...], ...] = ()
    """Each category's values, in rising order. A value's place among all of these is its number in `Graph.hot`."""
    order: tuple[int, ...] = ()
    """With categories as codes: the source's columns, each as its place among the attributes and then categories."""
    blocks: tuple[tuple[int, int], ...] = ()
    """Runs of attributes that the source had already made one-hot."""

    @cached_property
    def values(self) -> np.ndarray:
        """The code that each number in `Graph.hot` stands for."""
        return np.array([value for category in self.categories for value in category], np.int64)

    def width(self, codes: bool) -> int:
        return self.attributes + len(self.categories if codes else self.values)

    def hot(self, codes: np.ndarray) -> np.ndarray:
        """From known codes [rows, categories] to numbers in `Graph.hot`."""
        hot, start = np.empty(codes.shape, np.int32), 0
        for j, category in enumerate(self.categories):
            hot[:, j] = start + np.searchsorted(category, codes[:, j])
            start += len(category)
        return hot

    def matrix(self, attributes: np.ndarray, hot: np.ndarray, codes: bool) -> np.ndarray:
        """float32 [rows, width]"""
        if codes:
            x = np.concatenate([attributes, self.values[hot]], axis=1, dtype=np.float32)
            return x.take(self.order, axis=1) if self.order else x
        x = np.zeros((len(hot), self.width(codes)), np.float32)
        x[:, : self.attributes] = attributes
        x[:, self.attributes :][np.arange(len(hot))[:, None], hot] = 1
        return x

    def columns(self, codes: bool) -> Columns:
        place = np.argsort(self.order).tolist() if codes and self.order else range(self.width(codes))
        in_blocks = {column for block in self.blocks for column in range(*block)}
        continuous = tuple(place[j] for j in range(self.attributes) if j not in in_blocks)
        blocks = tuple((place[start], place[stop - 1] + 1) for start, stop in self.blocks)
        if codes:
            return Columns(continuous, blocks, tuple(zip(place[self.attributes :], self.categories, strict=True)))
        ends = (self.attributes + pointers(list(map(len, self.categories)))).tolist()
        return Columns(continuous, (*blocks, *pairwise(ends)))
