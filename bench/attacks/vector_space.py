"""Ridge regressions on the molecules' vectors, by which attacks tell a molecule's own effect from its neighbours'.

A model that reads fingerprints learns from a member by changing its answers for every molecule that shares a
substructure with it. So a molecule's own answer is mostly its neighbours' doing. A regression of all answers on all
vectors undoes that spreading, as a deconvolution undoes a blur.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bench.attacks.calibration import remember_last
from bench.data.dataset import Dataset
from bench.data.graphs import SparseRows
from bench.data.label_types import NUMBERS
from bench.data.vectors.vector import WIDTH

_ROWS_AT_ONCE = 4096
_LABEL_DAMPING = 3.0
_LEAST_PROBABILITY = 0.02


class VectorSpace:
    """Some molecules' vectors, prepared for many ridge regressions. Time and memory grow in step with their number.

    The columns are centred, and divided by the root of their standard deviation, so that their units matter less. A
    *damping* is a ridge penalty, as a multiple of the mean variance along the directions in which the vectors vary.

    Args:
        vectors: The vectors, [molecules, features].

    Attributes:
        vectors: The same.
        axes: The principal axes, [features, axes]. A centred vector times these gives the molecule's coordinates.
        variances: The sum of the squared coordinates along each axis, [axes, 1].
    """

    def __init__(self, vectors: csr_array) -> None:
        self.vectors = vectors
        molecules, features = vectors.shape
        self._means = vectors.mean(axis=0).astype(np.float32)
        products = centred_products(vectors)
        spreads = np.sqrt(products.diagonal())
        varies = spreads > 1e-4 * spreads.max()
        scales = 1 / np.sqrt(spreads[varies] + 0.1 * spreads.mean())
        variances, axes = np.linalg.eigh((products[np.ix_(varies, varies)] * scales * scales[:, None]).astype(float))
        usual_variance = max(variances.sum() / max(min(molecules, len(variances)), 1), 1e-30)
        self.variances = (variances.clip(0) / usual_variance).astype(np.float32)[:, None]
        self.axes = np.zeros((features, len(variances)), np.float32)
        self.axes[varies] = axes * scales[:, None] / np.sqrt(usual_variance)

    def fitted(self, values: np.ndarray, damping: float) -> np.ndarray:
        """Return the predictions of a ridge regression of `values` [molecules, columns] on the vectors."""
        return values.mean(0) + self._filtered(values, 1 / (self.variances + damping))

    def deconvolved(self, values: np.ndarray, damping: float) -> np.ndarray:
        """Return how much of `values` [molecules, columns] each molecule's own vector is needed for.

        These are the molecules' coefficients in a kernel ridge regression of the `fitted` values. A model that is a
        sum of its members' vectors gives the other molecules coefficients near 0.
        """
        return self._filtered(values, 1 / (self.variances + damping) ** 2)

    def centred_times(self, weights: np.ndarray) -> np.ndarray:
        """Return the centred vectors times `weights` [features, columns], as [molecules, columns]."""
        return (self.vectors @ weights - self._means @ weights).astype(float)

    @cached_property
    def presence(self) -> csr_array:
        """1 where a molecule has a feature, and 0 elsewhere, [molecules, features]."""
        vectors = self.vectors
        return csr_array((np.ones_like(vectors.data), vectors.indices, vectors.indptr), vectors.shape)

    def _filtered(self, values: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """Multiply the part of the centred values along each principal axis by its variance and by its gain."""
        centred = (values - values.mean(0)).astype(np.float32)
        along_axes = self.axes.T @ (self.vectors.T @ centred)
        return self.centred_times(self.axes @ (gains * along_axes))


def centred_products(vectors: csr_array) -> np.ndarray:
    """Return the products of all pairs of centred columns of [molecules, features], as [features, features]."""
    molecules, features = vectors.shape
    means = vectors.mean(axis=0).astype(np.float32)
    products = np.zeros((features, features), np.float32)
    for start in range(0, molecules, _ROWS_AT_ONCE):
        centred = vectors[start : start + _ROWS_AT_ONCE].toarray() - means
        products += centred.T @ centred
    return products


def vector_space(data: Dataset) -> VectorSpace:
    """Return the space of these molecules' vectors, whatever their model reads. All models of a run share it."""
    vectors = vectors_of(data)
    return _vector_space(vectors.values, vectors.columns, vectors.ptr)


@remember_last
def _vector_space(values: np.ndarray, columns: np.ndarray, ptr: np.ndarray) -> VectorSpace:
    return VectorSpace(as_matrix(SparseRows(values=values, columns=columns, ptr=ptr)))


def vectors_of(data: Dataset) -> SparseRows:
    """Return these molecules' vectors, whatever their model reads."""
    vectors = data.as_vectors().graphs.vectors
    assert vectors is not None
    return vectors


def as_matrix(vectors: SparseRows) -> csr_array:
    """Return molecules' vectors as a matrix [molecules, features]."""
    entries = (vectors.values.astype(np.float32), vectors.columns.astype(np.int32), vectors.ptr.astype(np.int32))
    return csr_array(entries, shape=(len(vectors), WIDTH))


def surprises(space: VectorSpace, data: Dataset, task: int | None = None) -> np.ndarray:
    """Estimate in which direction, and how hard, each molecule would pull a model's outputs if it were a member.

    That is its label less what a smooth regression on all the molecules predicts. It depends on no model.

    Args:
        space: The molecules' vectors.
        data: The molecules, with their labels.
        task: Return this task's column alone.

    Returns:
        An array [molecules, outputs], which is 0 in a gap.
    """
    labels = data.tasks.values if data.tasks else np.eye(data.classes)[data.y]
    if task is not None:
        labels = labels[:, [task]]
    measured = ~np.isnan(labels)
    means = np.nansum(labels, axis=0) / measured.sum(0).clip(1)
    predictions = space.fitted(np.where(measured, labels, means), _LABEL_DAMPING)
    if data.label_type is not NUMBERS:
        predictions = predictions.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.where(measured, labels - predictions, 0)


def standardised(values: np.ndarray) -> np.ndarray:
    """Give each column a mean of 0 and a standard deviation of 1. A column that varies only by rounding becomes 0."""
    centred = values - values.mean(0)
    spreads = centred.std(0)
    return np.where(spreads > 1e-6 * np.abs(values).max(0), centred, 0) / (spreads + 1e-30)
