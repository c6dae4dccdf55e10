"""A lower bound on epsilon from one training run (Steinke, Nasr and Jagielski, 2023).

A *canary* is a graph that is made as easy to remember as can be, since an epsilon must hold for every dataset: it has a
feature of its own, and a label that its structure does not explain. Each canary comes in two versions with different
labels. A coin decides which version is a member, and an attack then guesses the coins. Turning one coin over replaces
one member by another graph, which is just what an epsilon covers. So the epsilon limits how many guesses can be right.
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
from bench.memo import no_memo
from bench.plugins.registry import Stack, label_of
from bench.training.fitted import Fitted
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
    second_labels = graphs.y.copy()
    second_labels[canaries] = (graphs.y[canaries] + rng.integers(1, graphs.classes, count)) % graphs.classes
    versions = [graphs, graphs.relabelled(second_labels)]

    chose_second = rng.random(count) < 0.5
    labels = graphs.y.copy()
    labels[canaries[chose_second]] = second_labels[canaries[chose_second]]
    chosen = graphs.relabelled(labels)
    members = [chosen.data(i) for i in range(len(chosen))]
    fitted = train_defended(stack, replace(recipe, graphs=members), device=device)
    epsilon, delta = fitted.guarantee() or (None, Step.delta)

    # The attack is shown both versions of each canary, and nothing of the coins.
    first_margins, second_margins = (_margins(fitted, version.take(canaries)) for version in versions)
    lowest_first = np.lexsort((rng.random(count), second_margins - first_margins))  # ties are broken at random
    bound, guesses, right = _best_bound(chose_second[lowest_first], delta)
    return Audit(label_of(stack), bound, epsilon if claim is None else claim, delta, count, guesses, right)


def _margins(fitted: Fitted, canaries: Dataset) -> np.ndarray:
    """Return the log-odds that the served model gives to each canary's label, [canaries]."""
    observer = Observer(canaries, fitted.serve, no_memo, run_seed=fitted.seed, model_seed=fitted.seed)
    return true_margin(Oracle(observer, np.arange(len(canaries)), "probabilities", LEAST_REPEATS, "audit"))


def _with_marked_canaries(graphs: Dataset, canaries: np.ndarray) -> Dataset:
    """Return the graphs with a new one-hot feature for each canary, and one that all other graphs share."""
    marks = np.zeros(len(graphs), np.int32)
    marks[canaries] = 1 + np.arange(len(canaries))
    return graphs.marked(marks)


def _best_bound(chose_second: np.ndarray, delta: float) -> tuple[float, int, int]:
    """Guess the first version for the lowest-scored canaries, and the second for the highest-scored.

    Args:
        chose_second: Whether each canary's second version was the member, from the lowest score to the highest.
        delta: The delta at which epsilon is bounded.

    Returns:
        The highest bound among `GUESSED_SHARES`, with its number of guesses and its number of right ones.
    """
    outcomes = []
    for share in GUESSED_SHARES:
        each_side = max(int(share * len(chose_second) / 2), 1)
        guesses = 2 * each_side
        right = int((~chose_second[:each_side]).sum() + chose_second[-each_side:].sum())
        bound = lower_bound(len(chose_second), guesses, right, delta, SIGNIFICANCE / len(GUESSED_SHARES))
        outcomes.append((bound, guesses, right))
    return max(outcomes)
