"""Train a model, measure it, and write it together with its evidence. This is the last step of `leakboard train`."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from bench.deploying.card import CARD, Card
from bench.deploying.evidence import LAST_LAYER_WARNING, Evidence, SearchReport, with_utility
from bench.deploying.evidence_folder import (
    default_evidence_folder,
    evidence_beside,
    replacing_evidence,
    require_evidence_folder,
)
from bench.deploying.evidence_page import evidence_page
from bench.deploying.holdout import Split
from bench.deploying.measuring import DEFAULT_REFERENCES, measure
from bench.deploying.model_folder import require_model_folder, require_room_beside, save_model
from bench.deploying.release import Release
from bench.deploying.summary import summary_of
from bench.deploying.training import TrainedModel, train
from bench.deploying.utility import utility_on, utility_on_unseen_scaffolds
from bench.errors import InputError
from bench.plugins.registry import label_of
from bench.report.links import PAGE

Say = Callable[[str], None]


class Folders(NamedTuple):
    """Where a model and its evidence go.

    Attributes:
        model: The model's folder.
        evidence: The evidence's folder, or None if the model is not to be measured.
    """

    model: Path
    evidence: Path | None


def plan_folders(out: Path, evidence: Path | None, *, measured: bool) -> Folders:
    """Check both folders before any training, and change nothing.

    Args:
        out: The model's folder.
        evidence: The evidence's folder. By default it is beside the model's, with `-evidence` added to the name.
        measured: Whether the model is to be measured. If not, it gets no evidence.

    Raises:
        InputError: If a folder cannot be used.
    """
    require_model_folder(out)
    for earlier in evidence_beside(out):
        require_room_beside(earlier, "evidence")
    if not measured:
        return Folders(out, None)
    folder = default_evidence_folder(out) if evidence is None else evidence
    require_evidence_folder(folder, out)
    return Folders(out, folder)


def ship(
    release: Release,
    split: Split,
    folders: Folders,
    *,
    seed: int | None = None,
    max_leakage: float | None = None,
    search: SearchReport | None = None,
    say: Say = print,
) -> bool:
    """Train a model on the split's training molecules, attack it, and write it unless it misses the limit.

    Args:
        release: What `plan_release` gave.
        split: What `hold_out` gave.
        folders: What `plan_folders` gave.
        seed: A seed that makes the model and its evidence repeatable, unless the defense is private.
        max_leakage: The limit that the leakage must be shown to be under, on both tracks and in each class or task.
        search: What the search for the defense found, if there was one.
        say: Shows a line to the user.

    Returns:
        Whether the model was written. The evidence is written in either case.

    Raises:
        InputError: If there is a limit and no folder for evidence, or the model cannot be kept in a folder.
        FloatingPointError: If a training diverges.
        MachineError: If the files cannot be written.
    """
    if max_leakage is not None and folders.evidence is None:
        raise InputError("--max-leakage needs rows to measure on, so it cannot go with --holdout 0.")
    if max_leakage is not None and release.behaviour.is_private:
        say(
            "With --max-leakage the model states no epsilon: whether it is written depends on a test of the secret "
            "rows, and no guarantee covers that choice. Leave the limit out to keep the epsilon and the evidence."
        )
    say(_training_line(release, split))
    model = train(release, seed, split.training)
    # This is the setting as it was given, so it tells nothing of the table. `bench.assess` needs to know of it.
    model.card.settings = model.card.settings | {"holdout": split.share}
    is_solvable = release.behaviour.fits_last_layer_alone and model.card.privacy is None
    if max_leakage is not None:
        # Of the models that a private training may give, the gate lets through those that do well on this very table.
        # Which ones those are can depend on a single molecule without any bound.
        model = model._replace(card=model.card.model_copy(update={"privacy": None}))

    if folders.evidence is None:
        _write(folders, model, {}, say)
        say("Nothing was measured, because no rows were held out. What this model leaks is unknown.")
        _say_what_was_written(folders.model, model.card, is_solvable, say)
        return True

    if len(split.held_out):
        say(f"Attacking it, with {DEFAULT_REFERENCES} reference models that are trained in the same way.")
    assessment = measure(release, model, split, seed)
    utility = utility_on(release, model, split.held_out)
    evidence = Evidence(
        release=release,
        model=model,
        split=split,
        assessment=with_utility(assessment, utility, release),
        utility=utility,
        scaffold_utility=utility_on_unseen_scaffolds(release, model, split),
        references=0 if "too_few" in assessment.flags else DEFAULT_REFERENCES,
        is_solvable=is_solvable,
        seed_was_given=seed is not None and not release.behaviour.is_private,
        max_leakage=max_leakage,
        search=search,
    )
    gate = evidence.gate
    is_released = gate is None or gate.passed
    _write(folders, model if is_released else None, evidence.data_files() | {PAGE: evidence_page(evidence)}, say)

    for line in summary_of(evidence):
        say(line)
    say(f"Open {folders.evidence / PAGE} for the evidence. It was measured on the secret table, so share it with care.")
    if is_released:
        _say_what_was_written(folders.model, model.card, is_solvable, say)
    else:
        say(no_model_written(folders))
    return is_released


def no_model_written(folders: Folders) -> str:
    """Return the sentences that say that no model was written, and whether an earlier one is still in its place."""
    if (folders.model / CARD).exists():
        return f"No model was written. {folders.model} still holds an earlier one, which this run is not about."
    return "No model was written."


def _write(folders: Folders, model: TrainedModel | None, evidence_files: dict[str, bytes], say: Say) -> None:
    """Write the evidence, if there is a folder for it, and the model, unless it is None."""
    if model is not None:
        for earlier in evidence_beside(folders.model):
            if folders.evidence is None or earlier != folders.evidence.resolve():
                # It would lie beside the new model as if it were about it.
                with replacing_evidence(earlier, {}) as kept_in:
                    say(f"The evidence about the earlier model is kept in {kept_in}.")

    replacing = nullcontext() if folders.evidence is None else replacing_evidence(folders.evidence, evidence_files)
    with replacing as kept_in:
        if kept_in is not None:
            say(f"The earlier evidence is kept in {kept_in}.")
        model_kept_in = None if model is None else save_model(folders.model, model.card, model.weights)
    if model_kept_in is not None:
        say(f"What was in {folders.model} before is kept in {model_kept_in}. Do not hand that folder on with this one.")


def _training_line(release: Release, split: Split) -> str:
    line = f"Training {release.card.model} with {label_of(release.stack)} on {len(split.training):,} molecules"
    if len(split.held_out):
        return f"{line}, with {len(split.held_out):,} others held out."
    return f"{line}."


def _say_what_was_written(out: Path, card: Card, is_solvable: bool, say: Say) -> None:
    privacy = card.privacy
    if privacy is not None:
        say(f"Epsilon is {privacy.epsilon} at delta {privacy.delta:g}, for {privacy.unit}.")
        say(f"Taken as public: {privacy.public}.")

    if is_solvable:
        say(
            f"Wrote {out}. Do not publish this folder or hand it on: {LAST_LAYER_WARNING}. Let others have only its "
            "predictions, or choose another defense."
        )
    elif privacy is None:
        say(f"Wrote {out}. No epsilon holds for it, and whoever gets the folder has the weights.")
    else:
        say(f"Wrote {out}. Whoever gets the folder has the weights.")
