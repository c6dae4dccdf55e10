"""Explain a vector as a sum over few graphs, each of which has a row of its own.

The vector is a model's weights, and a graph's row is what training on that graph would have added to them. A ridge
regression of the vector on the rows gives each graph a coefficient. A graph that was trained on tends to get a large
positive one.

The rows are scaled to length 1, and each graph has its own ridge penalty, called its *damping*.
`ProductRegression` and `RowRegression` are two ways to hold the same regression.
Each is the cheaper one for some shapes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, get_lapack_funcs, solve_triangular


class ProductRegression(NamedTuple):
    """A regression held as inner products. Its cost grows with the cube of the number of graphs.

    Attributes:
        of_rows: The inner products of the rows with each other, [graphs, graphs].
        with_vector: The inner product of each row with the vector, [graphs].
    """

    of_rows: np.ndarray
    with_vector: np.ndarray

    def solve(self, damping: np.ndarray, scored: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """Solve the regression.

        Args:
            damping: Each graph's ridge penalty, [graphs].
            scored: Whether the variances are wanted. They cost as much again as the coefficients.

        Returns:
            The coefficients [graphs], and if `scored`, their variances [graphs]: the diagonal of the system's inverse.

        Raises:
            LinAlgError: The system is singular.
        """
        lengths = np.sqrt(self.of_rows.diagonal().clip(0)) + 1e-15
        system = self.of_rows.astype(np.float32)
        np.fill_diagonal(system, system.diagonal() + damping * lengths**2)
        factorise, solve, invert = get_lapack_funcs(("potrf", "potrs", "trtri"), [system])
        root, failed = factorise(system.T, lower=True, overwrite_a=True, clean=scored)
        if failed:
            raise np.linalg.LinAlgError("the regression on the weights is singular")
        coefficients = solve(root, self.with_vector, lower=True)[0] * lengths
        if not scored:
            return coefficients, None
        inverse_root = invert(root, lower=True, overwrite_c=True)[0]
        return coefficients, np.einsum("ij,ij->j", inverse_root, inverse_root) * lengths**2


class RowRegression(NamedTuple):
    """A regression held as its rows. By Woodbury's identity, its cost grows with the cube of a row's length.

    Attributes:
        rows: Each graph's row, [graphs, length].
        vector: The vector to explain, [length].
    """

    rows: np.ndarray
    vector: np.ndarray

    def solve(self, damping: np.ndarray, scored: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """Solve it as `ProductRegression.solve` does. The variances cost little, so they are always returned."""
        lengths = np.linalg.norm(self.rows, axis=1) + 1e-15
        rows = self.rows / (lengths * np.sqrt(damping))[:, None]
        root = cholesky(rows.T @ rows + np.eye(rows.shape[1]), lower=True)
        whitened_rows = solve_triangular(root, rows.T, lower=True)
        whitened_vector = solve_triangular(root, self.vector, lower=True)
        coefficients = whitened_vector @ whitened_rows / np.sqrt(damping)
        variances = (1 - np.square(whitened_rows).sum(0)).clip(1e-15) / damping
        return coefficients, variances


Regression = ProductRegression | RowRegression


def regress(regression: Regression, damping: np.ndarray, scored: bool = True) -> tuple[np.ndarray, np.ndarray | None]:
    """Solve a regression, and score each graph by how much of the vector only its own row can account for.

    Args:
        regression: The rows and the vector.
        damping: Each graph's ridge penalty, [graphs].
        scored: Whether the scores are wanted.

    Returns:
        The coefficients [graphs], and their z-scores [graphs], scaled to a standard deviation of 1. The z-scores may
        be None unless `scored`.
    """
    coefficients, variances = regression.solve(damping, scored)
    if variances is None:
        return coefficients, None
    z_scores = coefficients / np.sqrt(variances * np.maximum(1 - variances * damping, 1e-5))
    return coefficients, z_scores / (z_scores.std() + 1e-30)


def explain(
    regression_for: Callable[[np.ndarray], Regression],
    graphs: int,
    damping: float,
    steps: int,
    least_share: float,
    score_first_step: bool = True,
) -> list[np.ndarray]:
    """Explain the vector by few graphs, none of which counts negatively.

    The regression is solved several times. Each graph has a *share*, which starts at 1. It grows where the graph's
    coefficient is above the mean, and shrinks where it is below. A graph with a larger share is damped less next time.

    Args:
        regression_for: Gives the regression, from how likely each graph now seems to be a member, [graphs].
        graphs: The number of graphs.
        damping: The ridge penalty of a graph whose share is 1.
        steps: How many times the regression is solved.
        least_share: No share falls below this.
        score_first_step: Whether the first step's z-scores are returned too.

    Returns:
        Signals, each [graphs]: the first step's z-scores if asked for, the last step's, and the log of the shares.
    """
    shares = np.ones(graphs)
    signals = []
    for step in range(steps):
        scored = step == steps - 1 or (score_first_step and step == 0)
        likely_member = shares / (shares + 0.5)
        coefficients, z_scores = regress(regression_for(likely_member), damping / shares, scored)
        if scored and z_scores is not None:
            signals.append(z_scores)
        positive = coefficients.clip(0)
        shares = np.sqrt(shares * (positive / (positive.mean() + 1e-30) + least_share))
    return [*signals, np.log(shares)]
