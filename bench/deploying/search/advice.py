"""Say why `leakboard train --max-leakage` can give no model, and what would help."""

import math
from collections.abc import Sequence

from bench.assessing.population import LEAST_A_SIDE
from bench.deploying.release import Release
from bench.deploying.search.bisection import Result
from bench.deploying.search.cross_validation import FOLDS
from bench.deploying.search.margin import AIM, lowest_limit
from bench.deploying.summary import group_name, metric_name
from bench.deploying.utility import LEAST_MOLECULES
from bench.results.measured import GraphFacts

_SHARES = (0.2, 0.3, 0.4, 0.5)
"""The values of --holdout that are suggested."""
_LIMITS = tuple(hundredths / 100 for hundredths in range(51, 100))
"""The values of --max-leakage that are suggested."""


def too_few_advice(visible: Release, held_out: int, share: float, limit: float) -> list[str]:
    """Decide, before any training, whether the held-out molecules could show even a safe model to be under the limit.

    Args:
        visible: The plan, with only the molecules that are not held out.
        held_out: The number of the others.
        share: The value of --holdout.
        limit: The value of --max-leakage.

    Returns:
        Nothing if they could. Otherwise, sentences that say so and say what would help.
    """
    training = visible.dataset
    facts = GraphFacts(training.ids, training.y, training.sizes, tasks=training.tasks)
    sizes = {name: int(mask.sum()) for name, mask in facts.groups(training.class_names).items()}
    smallest = min(sizes, key=lambda name: sizes[name])
    group_share = sizes[smallest] / len(training)
    molecules = len(training) + held_out
    actual_share = held_out / molecules  # Rounding, and keeping a molecule's forms together, may make it smaller.
    if _can_tell(molecules, group_share, actual_share, limit):
        return []

    problem = f"Too few molecules are held out to tell whether a model's leakage is under {limit}."
    if _suits_the_search(molecules, actual_share):
        problem += (
            f" Only about {round(group_share * held_out):,} of them count for {group_name(visible, smallest)}, "
            "so even a model that leaks nothing would mostly fail the test."
        )
    else:
        problem += (
            f" The test needs at least {LEAST_MOLECULES} held-out molecules, and the search {FOLDS * LEAST_A_SIDE} "
            f"others. There are {held_out:,} and {len(training):,}."
        )

    remedies = []
    enough = next((count for count in _larger_sizes(molecules) if _can_tell(count, group_share, share, limit)), None)
    if enough is not None:
        remedies.append(
            f"a table of at least {enough:,} molecules, with {math.ceil(group_share * enough):,} for "
            f"{group_name(visible, smallest)}"
        )
    shares = [other for other in _SHARES if other != share and _can_tell(molecules, group_share, other, limit)]
    remedies += [f"--holdout {other}" for other in shares[:1]]
    limits = [other for other in _LIMITS if other > limit and _can_tell(molecules, group_share, share, other)]
    remedies += [f"--max-leakage {other} or more" for other in limits[:1]]
    if not remedies:
        return [problem]
    return [problem, f"The least that could do is {_one_of(remedies)}. A model that leaks a little needs more room."]


def no_setting_advice(visible: Release, likeliest: Result | None, share: float, limit: float) -> list[str]:
    """Return sentences that say that no candidate is likely to pass the gate, and what would help.

    Args:
        visible: The plan, with only the molecules that are not held out.
        likeliest: The candidate with the best chance, or None if all that were tried are collapsed.
        share: The share of the table that is held out.
        limit: The value of --max-leakage.
    """
    if likeliest is None or likeliest.estimate is None:
        return [
            f"No setting meets the limit of {limit}, because none is shown to predict better than a constant answer, "
            "even without a defense. Check the labels. More molecules may help."
        ]
    estimate = likeliest.estimate
    problem = (
        f"No setting meets the limit of {limit} with the margin that the test needs. The closest is {likeliest.spec}, "
        f"with a {metric_name(visible)} of about {likeliest.utility:.2f} and a leakage of about "
        f"{estimate.leakage:.2f} for {group_name(visible, estimate.worst_group)}."
    )
    limits = [other for other in _LIMITS if estimate.chance_to_pass(other, share) >= AIM]
    remedies = [f"--max-leakage {other}, which it is likely to meet" for other in limits[:1]]
    shares = [other for other in _SHARES if other > share and estimate.chance_to_pass(limit, other) >= 0.5]
    remedies += [f"--holdout {other}, which needs less of a margin" for other in shares[:1]]
    if not visible.recipe.public:
        remedies.append("--public FILE, with molecules that are no secret, which allows further defenses")
    remedies.append(f"more molecules for {group_name(visible, estimate.worst_group)}")
    return [problem, f"What would help is {_one_of(remedies)}."]


def _suits_the_search(molecules: int, share: float) -> bool:
    """Return whether both sides are large enough to be measured at all."""
    held_out = round(molecules * share, 6)
    return held_out >= LEAST_MOLECULES and molecules - held_out >= FOLDS * LEAST_A_SIDE


def _can_tell(molecules: int, group_share: float, share: float, limit: float) -> bool:
    """Return whether a table could show a safe model to be under the limit in a group with this share of it."""
    in_group = molecules * group_share
    return _suits_the_search(molecules, share) and lowest_limit(in_group * (1 - share), in_group * share) < limit


def _larger_sizes(molecules: int) -> list[int]:
    """Return the round numbers above this one, which have two significant digits, in rising order."""
    sizes = [digits * 10**power for power in range(6) for digits in range(10, 100)]
    return [size for size in sizes if size > molecules]


def _one_of(remedies: Sequence[str]) -> str:
    return "; or ".join(remedies)
