"""The epsilon of Gaussian noise on sampled batches, for one graph that is replaced by another.

Two training sets are neighbours if they have the same size and differ in one graph. Opacus's own accountants compare a
set with one that has a graph more. Their epsilon is not true of a training whose sampling rate and number of steps
follow the size of its set, because the weights then show the size. So an Opacus accountant only records the steps, and
this module works out what they cost.
"""

import math
import warnings
from collections.abc import Iterable
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from bench.errors import InputError

RDP_ORDERS = (1.01, 1.02, 1.05, *(1 + i / 10 for i in range(1, 100)), *range(11, 64), 80, 96, 128, 192, 256, 512, 1024)
"""Opacus's Rényi orders, extended at both ends so that very small and very large epsilons are not overstated."""

Steps = tuple[float, float, int]
"""One entry of an accountant's history: the noise multiplier, the sampling rate and the number of such steps."""

# The grid on which a divergence is integrated, in standard deviations of the noise.
_GRID_SPACING = 0.1
_GRID_MARGIN = 12
_LONGEST_GRID = 3000

_LEAST_NOISE = 1e-4
_MOST_NOISE = 1e8


def renyi_divergence(order: float, noise: float, rate: float) -> float:
    """Return the most that replacing one graph can change one step, as a Rényi divergence.

    In a step, each graph is drawn with probability `rate` and adds a vector of length at most 1 to a sum, which then
    gets Gaussian noise. The worst case is a graph whose vector points the opposite way to that of its replacement: of
    all sets of outcomes that are equally likely without either graph, a half-space gains most from the one and loses
    most from the other. So the divergence is that between

        (1 - rate) N(0, noise²) + rate N(1, noise²)   and   (1 - rate) N(0, noise²) + rate N(-1, noise²).

    Args:
        order: The order of the divergence, above 1.
        noise: The standard deviation of the noise, above 0.
        rate: The probability that a graph is drawn.

    Returns:
        The divergence. At orders too high to give the best epsilon, it is the larger divergence without sampling.
    """
    shift = 1 / noise
    farthest_peak = (2 * order - 1) * shift
    if rate >= 1 or farthest_peak > _LONGEST_GRID:
        return 2 * order * shift**2

    outcomes = np.arange(-_GRID_MARGIN, farthest_peak + _GRID_MARGIN, _GRID_SPACING)
    log_normal_mass = -(outcomes**2) / 2 + math.log(_GRID_SPACING / math.sqrt(2 * math.pi))
    log_not_drawn = math.log1p(-rate)
    log_drawn = math.log(rate) - shift**2 / 2
    # The logarithms of the two mixtures' densities, each divided by the density of the noise alone.
    with_graph = np.logaddexp(log_not_drawn, log_drawn + shift * outcomes)
    with_replacement = np.logaddexp(log_not_drawn, log_drawn - shift * outcomes)
    log_moment = logsumexp(log_normal_mass + order * with_graph + (1 - order) * with_replacement)
    return max(float(log_moment), 0.0) / (order - 1)


def epsilon_spent(history: Iterable[Steps], delta: float) -> float:
    """Return the epsilon of all these steps together, for one graph replaced by another.

    Args:
        history: The steps, as an Opacus accountant records them. Every noise multiplier is above 0.
        delta: The delta at which epsilon is stated.

    Returns:
        The least epsilon that any of `RDP_ORDERS` proves.
    """
    from opacus.accountants.analysis.rdp import get_privacy_spent  # slow to import, and most runs do not need it

    divergences = np.zeros(len(RDP_ORDERS))
    for noise, rate, steps in history:
        divergences += [steps * renyi_divergence(order, noise, rate) for order in RDP_ORDERS]
    # Opacus warns if the best order is the first or the last. Epsilon is then still an upper bound.
    with warnings.catch_warnings(action="ignore"):
        epsilon, _ = get_privacy_spent(orders=RDP_ORDERS, rdp=divergences, delta=delta)
    return max(float(epsilon), 0.0)


@cache
def noise_for(epsilon: float, delta: float, rate: float, steps: int) -> float:
    """Return the least noise multiplier with which these steps spend no more than `epsilon`.

    Args:
        epsilon: The budget, for one graph replaced by another. It is at most 1e6.
        delta: The delta at which epsilon is stated.
        rate: The probability that a graph is in one step's batch.
        steps: The number of steps.

    Returns:
        The noise's standard deviation, as a multiple of the greatest length of what one graph adds.

    Raises:
        InputError: If no amount of noise proves so small an epsilon at this delta.
    """
    target = epsilon * (1 - 1e-7)  # so that the search's own error cannot take it over the budget

    def overspending(log_noise: float) -> float:
        spent = epsilon_spent([(math.exp(log_noise), rate, steps)], delta)
        return math.log1p(spent) - math.log1p(target)

    if overspending(math.log(_MOST_NOISE)) > 0:
        raise InputError(f"No amount of noise proves an epsilon of {epsilon:g} at delta {delta:g}. Raise one of them.")
    return math.exp(brentq(overspending, math.log(_LEAST_NOISE), math.log(_MOST_NOISE), xtol=1e-9))
