"""The epsilon of one replaced graph, against values that are worked out in other ways."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import logsumexp
from scipy.stats import norm

from bench import InputError
from bench.training.accounting import epsilon_spent, noise_for, renyi_divergence


def mixture(outcomes, mean, noise, rate):
    return (1 - rate) * norm.pdf(outcomes, 0, noise) + rate * norm.pdf(outcomes, mean, noise)


@pytest.mark.parametrize(
    ("order", "noise", "rate"), [(1.01, 0.15, 0.3), (2, 1, 0.01), (7.5, 2, 0.5), (3, 0.8, 0.999), (64, 20, 0.25)]
)
def test_the_divergence_agrees_with_adaptive_integration(order, noise, rate):
    def integrand(outcome):
        replaced = mixture(outcome, -1, noise, rate)
        return replaced * (mixture(outcome, 1, noise, rate) / replaced) ** order

    moment, _ = quad(integrand, -1 - 10 * noise, 2 * order + 10 * noise, epsabs=0, epsrel=1e-12, limit=200)
    assert renyi_divergence(order, noise, rate) == pytest.approx(math.log(moment) / (order - 1), rel=1e-7)


def test_with_little_noise_the_divergence_is_that_of_the_drawn_graph_against_an_undrawn_replacement():
    order, noise, rate = 1.5, 0.01, 0.2
    expected = order / (2 * noise**2) + order / (order - 1) * math.log(rate) - math.log(1 - rate)
    assert renyi_divergence(order, noise, rate) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("degrees", [0, 60, 90, 150, 180])
def test_no_replacement_shows_more_than_one_with_the_opposite_gradient(degrees):
    order, rate = 4, 0.3
    x, y = np.meshgrid(*[np.arange(-15, 15, 0.2)] * 2)

    def log_density(angle):
        drawn = norm.pdf(x - math.cos(angle)) * norm.pdf(y - math.sin(angle))
        return np.log((1 - rate) * norm.pdf(x) * norm.pdf(y) + rate * drawn)

    terms = order * log_density(0) + (1 - order) * log_density(math.radians(degrees))
    found = logsumexp(terms, b=0.2**2) / (order - 1)
    accounted = renyi_divergence(order, 1, rate)
    assert found == pytest.approx(accounted) if degrees == 180 else found < accounted


def test_epsilon_is_a_little_above_the_exact_one_of_many_sampled_steps():
    """The exact one comes from the distribution of the privacy loss, whose steps add up by convolution."""
    noise, rate, steps, spacing = 3, 0.25, 40, 0.001
    outcomes = np.arange(-30, 30, 0.0005)
    density = mixture(outcomes, 1, noise, rate)
    loss = np.log(density / mixture(outcomes, -1, noise, rate))
    one_step = np.bincount(np.round(loss / spacing).astype(int) % 2**16, density / density.sum(), 2**16)
    all_steps = np.fft.irfft(np.fft.rfft(one_step) ** steps)
    losses = np.fft.fftfreq(2**16, 1 / 2**16) * spacing

    def exact_delta(epsilon):
        return all_steps @ (1 - np.exp(epsilon - losses)).clip(0)

    epsilon = epsilon_spent([(noise, rate, steps)], 1e-5)
    assert exact_delta(epsilon) < 1e-5 < exact_delta(0.88 * epsilon)


@pytest.mark.parametrize(
    ("epsilon", "rate", "steps"), [(0.05, 0.002, 60_000), (8, 0.5, 200), (8, 1.0, 1), (1e6, 0.9, 2), (1e6, 1.0, 1)]
)
def test_the_noise_found_spends_all_of_the_budget_and_no_more(epsilon, rate, steps):
    noise = noise_for(epsilon, 1e-5, rate, steps)
    assert 0.999999 * epsilon < epsilon_spent([(noise, rate, steps)], 1e-5) <= epsilon


def test_a_budget_that_no_noise_can_meet_is_refused():
    with pytest.raises(InputError, match="No amount of noise"):
        noise_for(0.05, 1e-100, 0.5, 10)
