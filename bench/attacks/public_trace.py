"""The public trace: a signal against models of molecules that have learnt from public ones, such as students.

A student never sees a member. It learns its teacher's answers about the public molecules, so all that it knows of the
members is in those answers. The attacker has the public molecules too, since they are no secret. It asks the student
about them, and traces the answers back to the molecules that would have made a teacher answer so.

A ridge regression on the molecules' vectors (their fingerprints and descriptors) stands in for the teacher. In it, a
member shifts the answer about each public molecule by some amount, and those shifts together are its *pattern*. A
second ridge regression, of the student's answers on all the patterns, gives each molecule a coefficient. A member's
coefficient tends to point towards its label, more than it does under the reference models.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bench.attacks.attack import Known
from bench.attacks.calibration import Signal
from bench.attacks.margins import centred
from bench.attacks.observer import PublicAnswers
from bench.attacks.oracle import Oracle
from bench.attacks.vector_space import (
    VectorSpace,
    as_matrix,
    centred_products,
    standardised,
    surprises,
    vector_space,
    vectors_of,
)
from bench.data.dataset import Dataset
from bench.data.graphs import SparseRows

DAMPINGS = ((0.1, 0.1), (0.1, 1.0), (1.0, 0.1), (1.0, 1.0))
"""Pairs of ridge penalties: for the regression that stands in for the teacher, and for the one on the patterns."""


def public_trace(known: Sequence[Known]) -> Signal | None:
    """Make the signal of how far the answers about public molecules have moved as each molecule would move them.

    It has a column for each pair of `DAMPINGS`, after a first column that is their mean.

    Args:
        known: The reference models, whose mean answers the movement is measured from.

    Returns:
        The signal, or None if the models have used no public molecules.
    """
    references = [model.oracle for model in known]
    if not all(oracle._has_public() for oracle in references):
        return None
    data = references[0]._data()
    label_residuals = surprises(vector_space(data), data, references[0].task)
    traced = np.array([oracle._read_public(trace_back) for oracle in references])
    reference_mean = traced.mean(0)

    def towards_labels(coefficients: np.ndarray) -> np.ndarray:
        return ((coefficients - reference_mean) * label_residuals[:, None]).sum(-1)

    spread = towards_labels(traced).std(axis=(0, 1)) + 1e-9

    def signal(oracle: Oracle) -> np.ndarray:
        coefficients = oracle._read_public(trace_back) if oracle._has_public() else reference_mean
        columns = np.arcsinh(towards_labels(coefficients) / spread)
        return np.column_stack([columns.mean(1), columns]).round(4)

    return signal


def trace_back(data: Dataset, public: PublicAnswers) -> np.ndarray:
    """Return how much of each molecule's pattern the public answers hold, [molecules, dampings, outputs]."""
    outputs = public.outputs if data.tasks else centred(public.outputs)
    space = vector_space(data)
    public_vectors = vectors_of(public.molecules)
    by_feature = (as_matrix(public_vectors).T @ standardised(outputs)).astype(np.float32)
    return np.stack([space.centred_times(matrix @ by_feature) for matrix in _tracers(space, public_vectors)], axis=1)


@lru_cache(maxsize=2)
def _tracers(space: VectorSpace, public_vectors: SparseRows) -> list[np.ndarray]:
    """Do both regressions at once, for each pair of dampings. All models of a run share the result.

    With the candidates' vectors Z and the public ones P, the patterns are the columns of B = P (ZᵀZ + a)⁻¹ Zᵀ, and the
    answers r give the coefficients Bᵀ (BBᵀ + b)⁻¹ r. Along the principal axes, ZᵀZ is the diagonal matrix V of the
    variances. With G = (V + a)⁻¹, the coefficients are then Z G (PᵀP V G² + b)⁻¹ Pᵀr, which needs no matrix of all
    pairs of molecules.

    Returns:
        Matrices [features, features]. Each takes the sum of the public vectors, weighted by the answers about them. It
        gives a linear function whose value at a molecule's vector is the coefficient of that molecule's pattern.
    """
    axes = space.axes
    variances = space.variances[:, 0].astype(float)
    public_products = axes.T @ centred_products(as_matrix(public_vectors)) @ axes

    matrices = []
    for teacher_damping, pattern_damping in DAMPINGS:
        gains = 1 / (variances + teacher_damping)
        overlaps = public_products * (variances * gains**2)
        penalty = pattern_damping * np.trace(overlaps) / len(public_vectors) + 1e-12
        solved = np.linalg.solve(overlaps + penalty * np.eye(len(gains)), axes.T)
        matrices.append((axes * gains).astype(np.float32) @ solved.astype(np.float32))
    return matrices
