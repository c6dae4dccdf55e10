"""Explain a vector as a sum over few graphs, each of which has a row of its own.

That takes ridge regressions on the rows, scaled to length 1. `solve` gives each row's coefficient and, if it is to be
`scored`, the diagonal of the system's inverse.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, get_lapack_funcs, solve_triangular

Solved = tuple[np.ndarray, np.ndarray | None]


class Products(NamedTuple):
    """Of the rows with each other, and with the vector. Its cost grows with the cube of the graphs."""

    gram: np.ndarray
    pull: np.ndarray

    def solve(self, damping: np.ndarray, scored: bool) -> Solved:
        length, system = np.sqrt(self.gram.diagonal().clip(0)) + 1e-15, self.gram.astype(np.float32)
        np.fill_diagonal(system, system.diagonal() + damping * length**2)
        factorise, solve, invert = get_lapack_funcs(("potrf", "potrs", "trtri"), [system])
        root, failed = factorise(system.T, lower=True, overwrite_a=True, clean=scored)
        if failed:
            raise np.linalg.LinAlgError("the regression on the weights is singular")
        coefficients = solve(root, self.pull, lower=True)[0] * length
        if not scored:
            return coefficients, None
        root = invert(root, lower=True, overwrite_c=True)[0]
        return coefficients, np.einsum("ij,ij->j", root, root) * length**2


class Rows(NamedTuple):
    """The same regression by Woodbury's identity, which is far cheaper for short rows."""

    rows: np.ndarray
    vector: np.ndarray

    def solve(self, damping: np.ndarray, scored: bool) -> Solved:
        rows = self.rows / ((np.linalg.norm(self.rows, axis=1) + 1e-15) * np.sqrt(damping))[:, None]
        root = cholesky(rows.T @ rows + np.eye(rows.shape[1]), lower=True)
        half = solve_triangular(root, rows.T, lower=True)
        coefficients = solve_triangular(root, self.vector, lower=True) @ half / np.sqrt(damping)
        return coefficients, (1 - np.square(half).sum(0)).clip(1e-15) / damping


System = Products | Rows


def regress(system: System, damping: np.ndarray, scored: bool = True) -> Solved:
    """Each row's coefficient, and its z-score given the other rows."""
    coefficients, variance = system.solve(damping, scored)
    if variance is None:
        return coefficients, None
    z = coefficients / np.sqrt(variance * np.maximum(1 - variance * damping, 1e-5))
    return coefficients, z / (z.std() + 1e-30)


def explain(
    system: Callable[[np.ndarray], System], graphs: int, damping: float, steps: int, least: float, first: bool = True
) -> list[np.ndarray]:
    """Explain the vector by few graphs, none of which counts negatively: the `first` and last z-scores, and the shares.

    `system` is given how likely each graph is to be a member. Each step damps a graph less, the more it counted in the
    step before. None falls below the `least` share.
    """
    share, scores = np.ones(graphs), []
    for step in range(steps):
        scored = step == steps - 1 or (first and not step)
        coefficients, z = regress(system(share / (share + 0.5)), damping / share, scored)
        counted = coefficients.clip(0)
        share = np.sqrt(share * (counted / (counted.mean() + 1e-30) + least))
        scores += [z] if scored and z is not None else []
    return [*scores, np.log(share)]
