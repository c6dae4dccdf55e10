"""The steps of `leakboard train` with a limit and no defense: search, then test the one chosen model once."""

import math
import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any

from bench.deploying.evidence import SearchReport
from bench.deploying.holdout import Split
from bench.deploying.release import Release, with_defenses, with_only
from bench.deploying.search.advice import no_setting_advice, too_few_advice
from bench.deploying.search.bisection import Result, Search
from bench.deploying.search.ladders import ladders_for
from bench.deploying.search.margin import AIM, LEAST_CHANCE
from bench.deploying.shipping import Folders, Say, no_model_written, ship
from bench.deploying.summary import metric_name
from bench.deploying.training import train
from bench.deploying.utility import utility_on
from bench.hashing import derive_seed
from bench.plugins.registry import Registry

_NOT_TESTED = "The held-out molecules were not used."


def choose_and_ship(
    undefended: Release, split: Split, folders: Folders, *, limit: float, share: float, seed: int | None, say: Say
) -> bool:
    """Choose a defense on the training molecules, and write its model if that passes the gate.

    Only one model is ever attacked on the held-out molecules. If others were tried after a failure, one would pass by
    luck sooner or later, and its evidence would read safer than it is.

    Args:
        undefended: The plan for the table, without a defense.
        split: What `hold_out` gave.
        folders: What `plan_folders` gave.
        limit: The leakage that the model must be shown to be under.
        share: The share of the molecules that the user asked to hold out.
        seed: A seed that makes the choice, the model and its evidence repeatable.
        say: Shows a paragraph to the user.

    Returns:
        Whether a model was written.

    Raises:
        FloatingPointError: If the training of the final or the undefended model diverges.
        MachineError: If the files cannot be written.
    """
    # From here to the choice, nothing gets more of the held-out molecules than their number.
    visible = with_only(undefended, split.training)
    held_out = len(split.held_out)
    advice = too_few_advice(visible, held_out, share, limit)
    if advice:
        _say_all([*advice, f"{no_model_written(folders)} {_NOT_TESTED}"], say)
        return False

    say(
        f"Searching for a defense by cross-validation on {len(visible.dataset):,} molecules. "
        f"The other {held_out:,} are held out for one final test."
    )
    registry = Registry(undefended.plugins)
    held_out_share = held_out / (held_out + len(visible.dataset))
    search_seed = secrets.randbits(32) if seed is None else derive_seed(seed, "search")
    search = Search(visible, registry, limit, held_out_share, search_seed, partial(_say_result, visible, say))
    chosen = search.best(ladders_for(visible))
    if chosen is None or chosen.chance < LEAST_CHANCE:
        advice = no_setting_advice(visible, chosen, held_out_share, limit)
        _say_all([*advice, f"{no_model_written(folders)} {_NOT_TESTED}"], say)
        return False
    say(f"Chose {chosen.spec}, {_why(chosen)}.")

    undefended_utility = utility_on(undefended, train(undefended, seed, split.training), split.held_out)
    results = list(search.results.values())
    report = SearchReport(_sentences(chosen, results), undefended_utility, _figures(chosen, results))
    [stack] = registry.stacks(chosen.spec)
    release = with_defenses(undefended, stack)
    is_written = ship(release, split, folders, seed=seed, max_leakage=limit, search=report, say=say)
    if not is_written:
        _say_all(_after_a_failed_gate(has_public=bool(undefended.recipe.public)), say)
    return is_written


def _say_all(paragraphs: Sequence[str], say: Say) -> None:
    for paragraph in paragraphs:
        say(paragraph)


def _say_result(release: Release, say: Say, result: Result) -> None:
    """Show one line about a candidate."""
    line = f"  {result.spec}: "
    if result.problem:
        say(f"{line}skipped: {result.problem.removesuffix('.')}.")
        return
    line += f"{metric_name(release)} {result.utility:.2f}"
    if result.is_collapsed:
        say(f"{line}, which is not clearly better than a constant answer.")
    elif result.estimate is None:
        say(f"{line}, which is no better than one above.")
    elif not result.weights_attacked:
        say(f"{line}, leakage {result.estimate.leakage:.2f} or more, unlikely to pass.")
    else:
        say(f"{line}, leakage {result.estimate.leakage:.2f}, {min(result.chance, 0.99):.0%} chance to pass.")


def _why(chosen: Result) -> str:
    if chosen.chance >= AIM:
        return "the most useful one that is likely to pass"
    return "the one that is likeliest to pass"


def _sentences(chosen: Result, results: Sequence[Result]) -> list[str]:
    """Return what the evidence's page says about the search."""
    return [
        f"Leakboard compared {len(results)} settings, using only the training molecules, and chose {_why(chosen)}.",
        "The held-back molecules had no part in that choice, and this is the only model that was attacked on them in "
        "this run.",
    ]


def _figures(chosen: Result, results: Sequence[Result]) -> dict[str, Any]:
    """Return what `assessment.json` says about the search."""
    candidates = []
    for result in results:
        estimate = result.estimate
        candidates.append(
            {
                "defense": result.spec,
                "utility": _number_or_none(result.utility),
                "collapsed": result.is_collapsed,
                "leakage": None if estimate is None else estimate.leakage,
                "chance_to_pass": _number_or_none(result.chance),
                "folds": result.folds,
                "weights_attacked": result.weights_attacked,
            }
        )
    return {"chosen": chosen.spec, "candidates": candidates}


def _number_or_none(value: float) -> float | None:
    return None if math.isnan(value) else value


def _after_a_failed_gate(*, has_public: bool) -> list[str]:
    remedies = "If its leakage was the reason, a higher --max-leakage, a larger --holdout or more molecules would help"
    if not has_public:
        remedies += ", and --public FILE allows further defenses"
    return [
        f"The chosen setting did not pass on the held-out molecules. {remedies}.",
        "Do not simply try again: of many tries one passes by luck, and its evidence reads too safe.",
    ]
