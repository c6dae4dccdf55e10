"""Estimate a candidate's utility and leakage by cross-validation, with the attacks that the gate will use.

The molecules are dealt into five folds, and one model is trained without each fold. Each of these is assessed like the
final model, with its fold as the non-members. The five share their reference models. So 15 trainings give five
assessments, in which every molecule is a non-member once, and their mean varies far less than the gate's own figure.

A fold's model has a fifth fewer members than the final one. A model with fewer members tends to leak more and to
predict less well, so both estimates err on the cautious side.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bench.assessing.figures import assessment_of
from bench.assessing.gate import Figure, figures_of
from bench.assessing.observers import ModelObserver
from bench.assessing.population import Population
from bench.assessing.references import subsets
from bench.assessing.smiles_model import Questions, observe_smiles_model
from bench.assessing.subjects import WithReferences
from bench.data.label_types import NUMBERS
from bench.data.splits import judged_sample
from bench.deploying.holdout import Split, Structures
from bench.deploying.measuring import DEFAULT_REFERENCES, attacked_population, public_molecules_used
from bench.deploying.model import Model
from bench.deploying.release import Release
from bench.deploying.training import train
from bench.deploying.utility import metric_of
from bench.hashing import derive_seed
from bench.plugins.plugin import Choice
from bench.training.seeded import seeded

FOLDS = 5
MOST_ATTACKED = 4000
"""Of more molecules than this, the common classes are attacked in a sample, which may read lower than the gate."""


class Folds:
    """The molecules and the seed of each model of a cross-validation. All candidates share them, to compare fairly.

    Args:
        release: A plan whose dataset has only the molecules that the search may see.
        seed: The seed of the trainings.

    Attributes:
        population: The molecules that are attacked. Of a large table's common classes, they are a sample.
        subsets: Each model's members among those. The first `FOLDS` are the folds' models, and the rest the references.
        questions: What the models share, so that each molecule's features are worked out once.
    """

    def __init__(self, release: Release, seed: int) -> None:
        dataset = release.dataset
        everyone = np.arange(len(dataset))
        attacked = _attacked_rows(dataset.y)

        # A population needs two sides. These are arbitrary, and each fold replaces them by its own.
        by_stratum = attacked[np.argsort(dataset.y[attacked], kind="stable")]
        sides = Split(np.sort(by_stratum[0::2]), np.sort(by_stratum[1::2]), Structures(dataset))
        population = attacked_population(dataset, sides, attacked)
        # The folds are random, so they need no test of whether features alone tell their sides apart.
        self.population = replace(population, features=population.features[:, :0])

        molecules = len(population.kept)
        self.subsets = subsets(population.data.y, molecules * (FOLDS - 1) // FOLDS, FOLDS + DEFAULT_REFERENCES)
        self.questions = Questions()
        self._rows = attacked[population.kept]
        self._everyone = everyone
        self._seed = seed

    def train(self, release: Release, number: int) -> Model:
        """Train the model of one of `subsets`, and load it as a recipient would. It learns from all other rows too."""
        left_out = self._rows[~self.subsets[number].member]
        rows = np.setdiff1d(self._everyone, left_out)
        return train(release, derive_seed(self._seed, "fold", number), rows, is_reference=True).load(release)


class CrossValidation:
    """The models of one candidate. Each is trained when it is first needed.

    Args:
        release: The plan with the candidate's defenses, for the same dataset as the folds.
        folds: The molecules and seeds of the models.

    Raises:
        FloatingPointError: If a training diverges. The methods may raise it too.
    """

    def __init__(self, release: Release, folds: Folds) -> None:
        self._release = release
        self._folds = folds
        population = _with_members(folds.population, folds.subsets[0].member)
        questions = replace(folds.questions, public=public_molecules_used(release))
        with seeded(0):
            observed = observe_smiles_model(folds.train(release, 0), population, questions)
        self._population, first_observer, self._observe = observed
        self._observers = {0: first_observer}

    @cached_property
    def utilities(self) -> np.ndarray:
        """The ROC-AUC or R² of each fold's model on its own fold, [folds]. It is NaN if the fold's labels are alike."""
        data = self._folds.population.data
        labels = data.tasks.given if data.tasks else data.y
        utilities = []
        for fold in range(FOLDS):
            observer = self._observer(fold)
            # The attacks may see numbers on another scale, but the utility is in the table's units.
            answers = observer.predictions if data.label_type is NUMBERS else observer.log_probs
            assert answers is not None
            in_fold = ~self._folds.subsets[fold].member
            utilities.append(data.label_type.utility(answers[in_fold], labels[in_fold], metric_of(data)))
        return np.array(utilities)

    def leakage_figures(self, fold: int, attacks: Sequence[Choice]) -> list[Figure]:
        """Assess one fold's model with these attacks, and return the figures that a gate would look at."""
        population = _with_members(self._population, self._folds.subsets[fold].member)

        def reference(number: int, _member: np.ndarray) -> ModelObserver:
            return self._observer(FOLDS - 1 + number)  # References are numbered from 1.

        references = self._folds.subsets[FOLDS:]
        subject = WithReferences(
            population, self._observer(fold), attacks, lambda _: None, reference, references, trusted=True
        )
        with seeded(0):
            assessment = assessment_of(population, subject.findings(), trusted=True)
        return figures_of(assessment, "leakage")

    def _observer(self, number: int) -> ModelObserver:
        if number not in self._observers:
            with seeded(0):
                self._observers[number] = self._observe(self._folds.train(self._release, number), self._observers[0])
        return self._observers[number]


def _attacked_rows(strata: np.ndarray) -> np.ndarray:
    """Return the rising positions of a sample, and of all in each stratum that is at most half as large as another.

    Args:
        strata: Each molecule's class or stratum, [molecules].
    """
    sizes = np.bincount(strata)
    is_attacked = sizes[strata] <= sizes.max() / 2
    sample, _ = judged_sample(strata, MOST_ATTACKED, seed=0)
    is_attacked[sample] = True
    return np.flatnonzero(is_attacked)


def _with_members(population: Population, member: np.ndarray) -> Population:
    """Return the same molecules with other members, given as a mask over those that the population judges."""
    member_of_row = np.zeros(len(population.rows), bool)
    member_of_row[population.kept] = member
    return replace(population, rows=population.rows.assign(member=member_of_row))
