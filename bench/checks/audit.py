"""A lower bound on epsilon from one training run (Steinke, Nasr and Jagielski, 2023).

Each canary is put among the members by the toss of a coin, and an attack then guesses which ones were. Differential
privacy limits how many guesses can be right. Epsilon must hold for every dataset, so the canaries are made as easy to
remember as can be: each is a real graph with a wrong label and a feature of its own.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom

from bench.attacks.experiment import LEAST_REPEATS
from bench.attacks.margins import true_margin
from bench.attacks.observer import Observer
from bench.attacks.oracle import Oracle
from bench.data.dataset import Dataset
from bench.data.splits import plant_canaries
from bench.hashing import derive_seed
from bench.memo import forgetful
from bench.plugins.registry import Stack, label_of
from bench.training.fitting import train_defended
from bench.training.recipe import Recipe
from bench.training.step import Step

MOST_CANARIES = 400
OTHER_MEMBERS = 50
SIGNIFICANCE = 0.05
GUESSED_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
"""The shares of the canaries that the attack guesses about. They are fixed in advance, and split `SIGNIFICANCE`."""


def p_value(canaries: int, guesses: int, right: int, epsilon: float, delta: float) -> float:
    """Return the greatest chance that (epsilon, delta)-DP allows for at least so many right guesses.

    Args:
        canaries: The number of canaries.
        guesses: The number of them that the attack guessed about.
        right: The number of its guesses that were right.
        epsilon: The epsilon that is tested.
        delta: Its delta.
    """
    right_guesses = binom(guesses, expit(epsilon))
    shortfalls = np.arange(1, right + 1)
    weight_of_delta = (np.cumsum(right_guesses.pmf(right - shortfalls)) / shortfalls).max(initial=0)
    return min(float(right_guesses.sf(right - 1) + 2 * canaries * delta * weight_of_delta), 1)


def lower_bound(canaries: int, guesses: int, right: int, delta: float, level: float) -> float:
    """Return the largest epsilon whose `p_value` is below the significance `level`, or 0 if there is none."""

    def excess(epsilon: float) -> float:
        return p_value(canaries, guesses, right, epsilon, delta) - level

    return brentq(excess, 0, 30) if excess(0) < 0 else 0.0


@dataclass(frozen=True)
class Audit:
    """The outcome of an audit. Printing it gives a sentence for the user."""

    label: str
    """The stack of defenses that was audited."""
    bound: float
    """The lower bound on its epsilon, with 95% confidence."""
    claim: float | None
    """The epsilon that was tested, if there is one."""
    delta: float
    canaries: int
    guesses: int
    right: int

    @property
    def passed(self) -> bool:
        """Whether the claim, if there is one, stands."""
        return self.claim is None or self.bound <= self.claim

    def __str__(self) -> str:
        if self.claim is None:
            verdict = "No epsilon is claimed; test one with --epsilon."
        else:
            verdict = f"Claimed: {self.claim:.4g}, which is {'not refuted' if self.passed else 'REFUTED'}."
        return (
            f"{self.label}: epsilon is at least {self.bound:.3f} with 95% confidence, at delta {self.delta:g} "
            f"({self.right} of {self.guesses} guesses right, {self.canaries} canaries). {verdict}"
        )


def audit(stack: Stack, population: Dataset, recipe: Recipe, device: str, claim: float | None) -> Audit:
    """Train a stack of defenses once, with canaries among its members, and bound its epsilon from below.

    Args:
        stack: The defenses.
        population: The graphs from which the canaries and the other members are made.
        recipe: The undefended recipe. Its graphs are replaced.
        device: "cpu" or "cuda".
        claim: The epsilon to test. Without one, the stack's own epsilon is tested.

    Returns:
        The bound, and whether it refutes the claim.
    """
    most_graphs = MOST_CANARIES + OTHER_MEMBERS
    population = population.take(np.arange(min(len(population), most_graphs)))
    count = len(population) * MOST_CANARIES // most_graphs
    graphs, canaries = plant_canaries(population, count, recipe.seed)
    graphs = _with_marked_canaries(graphs, canaries)

    rng = np.random.default_rng(derive_seed(recipe.seed, "audit"))
    included = rng.random(count) < 0.5
    members = [graphs.data(i) for i in np.setdiff1d(np.arange(len(graphs)), canaries[~included])]
    fitted = train_defended(stack, replace(recipe, graphs=members), device=device)
    epsilon, delta = fitted.guarantee() or (None, Step.delta)

    observer = Observer(graphs.take(canaries), fitted.serve, forgetful, run_seed=recipe.seed, model_seed=recipe.seed)
    scores = true_margin(Oracle(observer, np.arange(count), "probabilities", LEAST_REPEATS, "audit"))
    lowest_first = np.lexsort((rng.random(count), scores))  # ties are broken at random
    bound, guesses, right = _best_bound(included[lowest_first], delta)
    return Audit(label_of(stack), bound, epsilon if claim is None else claim, delta, count, guesses, right)


def _with_marked_canaries(graphs: Dataset, canaries: np.ndarray) -> Dataset:
    """Return the graphs with a new one-hot feature for each canary, and one that all other graphs share."""
    marks = np.zeros(len(graphs), np.int32)
    marks[canaries] = 1 + np.arange(len(canaries))
    return graphs.marked(marks)


def _best_bound(included: np.ndarray, delta: float) -> tuple[float, int, int]:
    """Guess that the lowest-scored canaries were left out and the highest-scored were included.

    Args:
        included: Whether each canary was a member, from the lowest score to the highest.
        delta: The delta at which epsilon is bounded.

    Returns:
        The highest bound among `GUESSED_SHARES`, with its number of guesses and its number of right ones.
    """
    outcomes = []
    for share in GUESSED_SHARES:
        each_side = max(int(share * len(included) / 2), 1)
        guesses = 2 * each_side
        right = int((~included[:each_side]).sum() + included[-each_side:].sum())
        bound = lower_bound(len(included), guesses, right, delta, SIGNIFICANCE / len(GUESSED_SHARES))
        outcomes.append((bound, guesses, right))
    return max(outcomes)
