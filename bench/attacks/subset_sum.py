"""Find the subset of graphs whose rows add up to zero.

Each graph has a row of numbers, and the members' rows are known to add up to zero. With one equation for each column
and an unknown for each graph, there are usually more unknowns than equations. But each unknown is 0 or 1, and that is
often enough to single out one solution.

The solver is expectation propagation (Minka, 2001; for 0/1 unknowns, Braunstein et al., 2020). It replaces "0 or 1" by
a Gaussian for each graph, which makes the equations easy to solve. For each graph in turn it then asks what the
equations and the other graphs' Gaussians say about it, works out the probability that it is 1, and moves the graph's
own Gaussian to match. This repeats until the probabilities settle.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import expit, logit

Equations = Callable[[np.ndarray], np.ndarray]
"""From each graph's probability of membership [graphs] to the rows [graphs, equations], with orthonormal columns."""

SURE = 10.0
"""The largest log-odds, which only a solution that has been checked gets."""
UNSURE = 3.0
"""The largest log-odds of any other attempt. It may have settled on a wrong subset and be sure of it."""

_SHARES = (0.5, 0.25, 0.7, 0.18, 0.6, 0.33, 0.8, 0.42, 0.1, 0.88)
"""The share of members is unknown. The first attempts assume each of these in turn."""
_USUAL_SHARES = (0.25, 0.7, 0.5)
"""The later attempts stay near these: the share on a leaderboard, and those of the usual splits into train and test."""
_FEWEST_ATTEMPTS = 3
_MOST_ATTEMPTS = 200
_MOST_WORK = 1.3e8
"""A bound on attempts times graphs times the square of the equations, which is in step with the time taken."""
_PROMISING_SPREAD = 0.6
"""The search ends after `_SHARES` if the mean log-odds vary less than this, as an ordinarily trained layer's do."""
_MOST_STEPS = 60
_STEPS_BETWEEN_UPDATES = 4
_DAMPING = 0.6
"""The share of its old mean and variance that a graph's Gaussian keeps in a step."""
_FIRST_NOISE = 1e-4
"""The variance by which an equation may be missed at first. A random subset misses by about 0.25."""


class _Attempt(NamedTuple):
    """What one run of the solver assumes.

    Attributes:
        share: The members' share of the rows' squared lengths, which is about their share of the graphs.
        share_noise: The variance by which the equation that says so may be missed.
        prior: Each graph's prior log-odds of membership, [graphs].
    """

    share: float
    share_noise: float
    prior: np.ndarray


def find_members(hypotheses: Sequence[Equations], graphs: int) -> np.ndarray:
    """Look for a subset of the graphs that meets one of several sets of equations.

    Args:
        hypotheses: The sets of equations. At most one of them is expected to be true.
        graphs: The number of graphs.

    Returns:
        Each graph's log-odds of membership at even prior odds, [graphs, hypotheses]. If one hypothesis is met exactly,
        every column is its solution, within plus and minus `SURE`. Otherwise each column is the mean of its own
        attempts, within plus and minus `UNSURE`.
    """
    equations = hypotheses[0](np.full(graphs, 0.5)).shape[1]
    if equations == 0:
        return np.zeros((graphs, len(hypotheses)))

    generator = np.random.default_rng(0)
    totals = np.zeros((graphs, len(hypotheses)))
    attempts = _number_of_attempts(graphs, equations, len(hypotheses))
    for number in range(attempts):
        attempt = _plan_attempt(number, graphs, equations, generator)
        for column, rows_of in enumerate(hypotheses):
            log_odds = _propagate(rows_of, attempt)
            if _is_solution(rows_of, log_odds + attempt.prior > 0):
                return np.column_stack([log_odds.clip(-SURE, SURE)] * len(hypotheses))
            totals[:, column] += log_odds.clip(-UNSURE, UNSURE)
        unconfirmed = totals / (number + 1)
        if number + 1 == len(_SHARES) and unconfirmed.std(0).max() < _PROMISING_SPREAD:
            break
    return unconfirmed


def _number_of_attempts(graphs: int, equations: int, hypotheses: int) -> int:
    """Return how many attempts each hypothesis gets. Many are worth their cost only where luck decides."""
    graphs_per_equation = graphs / equations
    if graphs_per_equation > 8:  # No attempt finds the exact solution, and all give about the same log-odds.
        return 1
    if not 1.5 < graphs_per_equation < 4.5:  # The solution is found at once, or hardly ever.
        return _FEWEST_ATTEMPTS
    useful = _MOST_ATTEMPTS if graphs_per_equation > 2.8 else _MOST_ATTEMPTS / 3
    affordable = min(_MOST_WORK / (graphs * equations**2), useful)
    return max(int(affordable / hypotheses), _FEWEST_ATTEMPTS)


def _plan_attempt(number: int, graphs: int, equations: int, generator: np.random.Generator) -> _Attempt:
    """Return the assumptions of the attempt with this number."""
    if number < len(_SHARES):
        share = _SHARES[number]
    else:
        share = _USUAL_SHARES[number % len(_USUAL_SHARES)] * generator.uniform(0.8, 1.2)
    # A small subset meets the equations more easily than a large one, so the prior leans the other way.
    lean = min(0.6 * equations / (share * graphs), 1)
    prior = np.full(graphs, logit(share) + lean)
    if number < len(_SHARES):
        return _Attempt(share, share_noise=0.04, prior=prior)

    # Every share has been tried, so the later attempts vary at random. Half of them hold the share only loosely. The
    # others lower it, because members are fitted better than other graphs, which makes their rows shorter.
    prior += generator.normal(0, 0.5, graphs) - generator.uniform(0, lean / 2)
    if number % 2 == 0:
        return _Attempt(share, share_noise=0.25, prior=prior)
    return _Attempt(share * generator.uniform(0.5, 0.9), share_noise=0.04, prior=prior)


def _is_solution(rows_of: Equations, member: np.ndarray) -> bool:
    """Return whether the members' rows add up to less than those of any subset would by chance."""
    if member.sum() < 2:
        return False
    rows = rows_of(member.astype(float))
    graphs, equations = rows.shape
    if equations == 0:
        return False
    # Unrelated rows add up to about the root of their sum of squares. One subset in 2 ** equations gets to half of
    # that, one in 4 ** equations to a quarter, and so on. There are 2 ** graphs subsets, and 20 bits are the margin.
    by_chance = 0.25 * 2 ** (-(graphs + 20) / equations) * np.linalg.norm(rows[member])
    return bool(np.linalg.norm(rows[member].sum(0)) < by_chance)


def _propagate(rows_of: Equations, attempt: _Attempt) -> np.ndarray:
    """Make one attempt, and return each graph's log-odds [graphs] without its prior log-odds."""
    probability = np.full(len(attempt.prior), attempt.share)
    mean = probability.copy()
    variance = probability * (1 - probability)
    noise = _FIRST_NOISE
    for step in range(_MOST_STEPS):
        if step % _STEPS_BETWEEN_UPDATES == 0:
            rows = rows_of(probability.clip(1e-6))
        slope, precision, noise = _what_the_others_say(rows, attempt, mean, variance, noise)
        # A membership m has the likelihood exp(slope * m - precision * m ** 2 / 2). Compare m = 1 with m = 0.
        log_odds = slope - precision / 2
        previous = probability
        probability = expit(log_odds + attempt.prior)
        if np.abs(probability - previous).max() < 0.01 and step > 0:
            break

        # Choose the Gaussian that, times this likelihood, has the mean and the variance of the 0/1 membership.
        own_precision = (1 / (probability * (1 - probability)).clip(1e-9) - precision).clip(0.1)
        own_mean = (probability * (own_precision + precision) - slope) / own_precision
        mean = _DAMPING * mean + (1 - _DAMPING) * own_mean
        variance = _DAMPING * variance + (1 - _DAMPING) / own_precision
    return log_odds


def _what_the_others_say(
    rows: np.ndarray, attempt: _Attempt, mean: np.ndarray, variance: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Solve the equations as if the memberships were Gaussian, leaving out each graph's own Gaussian in turn.

    Args:
        rows: The equations, [graphs, equations].
        attempt: What this attempt assumes.
        mean: The mean of each graph's Gaussian, [graphs].
        variance: Its variance, [graphs].
        noise: The variance by which the members' sum may miss zero in each equation.

    Returns:
        The slope and the precision of each graph's likelihood, both [graphs], and a better estimate of the noise.
    """
    # The empty set adds up to zero too. One more, loose equation keeps the solver away from it: the members hold
    # about their share of the rows' squared lengths.
    sizes = np.square(rows).sum(1)
    sizes /= np.linalg.norm(sizes) + 1e-30
    system = np.column_stack([rows, sizes])
    misfit = -mean @ system
    misfit[-1] += attempt.share * sizes.sum()
    noises = np.append(np.full(rows.shape[1], noise), attempt.share_noise)

    covariance = (system.T * variance) @ system + np.diag(noises)
    whitener = solve_triangular(cholesky(covariance, lower=True), np.eye(len(noises)), lower=True)
    whitened_rows = system @ whitener.T
    whitened_misfit = whitener @ misfit
    overlap = np.einsum("ij,ij->i", whitened_rows, whitened_rows)
    left_to_others = (1 - variance * overlap).clip(1e-12)
    slope = (whitened_rows @ whitened_misfit + mean * overlap) / left_to_others

    # MacKay's update: the noise rises where the misfit is larger than the covariance expects, and falls otherwise.
    observed = np.square(whitened_misfit @ whitener[:, :-1]).sum()
    expected = np.square(whitener[:, :-1]).sum()
    new_noise = float(np.clip(noise * observed / (expected + 1e-30), 1e-6, 1e3))
    return slope, overlap / left_to_others, new_noise
