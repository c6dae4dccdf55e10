"""Attack a trained model as it will be handed on, with reference models that are trained by the same recipe.

This is an assessment, like that of `bench.assess`. Each model is first turned into the bytes of its folder and loaded
from them, so the attacks meet just what a recipient would.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bench.assessing.assessment import Assessment, too_few_to_assess
from bench.assessing.attack_choice import read_attacks
from bench.assessing.figures import assessment_of
from bench.assessing.molecules import population_of
from bench.assessing.observers import ModelObserver
from bench.assessing.population import Population
from bench.assessing.references import subsets
from bench.assessing.smiles_model import Questions, observe_smiles_model
from bench.assessing.subjects import AssessedModel, WithReferences
from bench.data.dataset import Dataset
from bench.data.labels import Labels
from bench.deploying.holdout import Split
from bench.deploying.release import Release
from bench.deploying.training import TrainedModel, train
from bench.errors import InputError
from bench.hashing import derive_seed
from bench.training.seeded import seeded

DEFAULT_REFERENCES = 10

_MODELS_IN_A_ROUND = 5
"""Each reference model leaves out at least one in so many molecules, and trains on at least one in so many."""


def measure(
    release: Release,
    model: TrainedModel,
    split: Split,
    seed: int | None = None,
    *,
    references: int | None = None,
    attacks: Sequence[str] | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> Assessment:
    """Attack a model's answers and its weights, overall and in each class or task.

    Args:
        release: The plan that the model was trained by.
        model: The model, whose members are the split's training molecules.
        split: Its members and the molecules that were held out.
        seed: A seed that makes the reference models repeatable.
        references: The number of reference models: 0, or at least `DEFAULT_REFERENCES`, which is the default.
        attacks: The SPECs of the attacks to run in place of the default ones.
        say: Shows a line of progress.

    Returns:
        The assessment. If too few molecules are held out, it has no figures and the flag `too_few`.

    Raises:
        FloatingPointError: If the training of a reference model diverges.
    """
    if references is None:
        references = DEFAULT_REFERENCES
    named = None if attacks is None else read_attacks(attacks, has_references=references > 0)
    dataset = release.dataset
    if not len(split.held_out):
        return too_few_to_assess()
    # The strongest attacks explain the model by all its members together, so on a sample they would read too low.
    attacked = np.union1d(split.training, split.held_out)
    try:
        population = attacked_population(dataset, split, attacked)
    except InputError:  # There are too few molecules on a side, or no class is on both.
        return too_few_to_assess()

    loaded = model.load(release)
    questions = Questions(public=public_molecules_used(release))
    questions.inputs.start_with(loaded, dataset.graphs.smiles, release.recipe.graphs)
    with seeded(0):
        population, target, observe = observe_smiles_model(loaded, population, questions)

        def train_reference(number: int, member: np.ndarray) -> ModelObserver:
            rows = np.sort(attacked[population.kept[member]])
            own_seed = None if seed is None else derive_seed(seed, "reference", number)
            return observe(train(release, own_seed, rows, is_reference=True).load(release), target)

        if references:
            training_sets = subsets(population.data.y, _size_of_a_reference(population), references)
            subject = WithReferences(population, target, named, say, train_reference, training_sets, trusted=True)
            findings = subject.findings()
        else:
            findings = AssessedModel(population, target, named, say).findings()
        return assessment_of(population, findings, trusted=True)


def public_molecules_used(release: Release) -> Dataset | None:
    """Return the public molecules for the attacks to ask about, if the release's defenses learn from them."""
    return release.public if release.behaviour.uses_public else None


def attacked_population(dataset: Dataset, split: Split, attacked: np.ndarray) -> Population:
    """Return the attacked molecules with their sides, each named by its first line in the table."""
    lines = dataset.graphs.lines[attacked]
    rows = pd.DataFrame({"line": lines, "member": np.isin(attacked, split.training)})
    classes = np.zeros_like(dataset.y) if dataset.tasks else dataset.y
    labels = Labels(classes, dataset.class_names, dataset.tasks).take(attacked)
    rows["label"] = labels.texts()
    smiles = pd.Series(dataset.graphs.smiles[attacked], lines, object)
    population = population_of(rows, smiles, labels, Path(dataset.name))

    # The split went by the whole table's strata, so it is within those that the two sides are alike.
    data = population.data.relabelled(dataset.y[attacked[population.kept]])
    return replace(population, data=data)


def _size_of_a_reference(population: Population) -> int:
    """Return how many molecules a reference model trains on: as many as the model, within limits."""
    molecules = len(population.kept)
    least_on_a_side = math.ceil(molecules / _MODELS_IN_A_ROUND)
    return int(np.clip(population.member.sum(), least_on_a_side, molecules - least_on_a_side))
