"""A workload: a dataset, a model and the settings that all of its defenses share, so that they can be ranked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from torch import nn

from bench.checks.checklist import check_untrained_model
from bench.data.dataset import Dataset
from bench.data.identity import first_equal_row
from bench.data.label_types import CLASSES, NUMBERS
from bench.data.public_molecules import PublicMolecules
from bench.data.splits import draw_population, judged_sample, plant_canaries
from bench.errors import InputError
from bench.plugins.objects import code_hash
from bench.plugins.plugin import Choice
from bench.protocol.datasets import dataset_for_model
from bench.protocol.public_set import PublicSet, make_public_set
from bench.protocol.suite import Settings
from bench.protocol.versions import PROTOCOL_VERSION
from bench.results.names import IF_WRAPPED
from bench.training.model_builder import model_reads_edges
from bench.training.recipe import Architecture, Recipe
from bench.training.schedule import MLP_BATCH_SIZE, MLP_LEARNING_RATE, default_epochs

MOLECULE_DEFAULTS: dict[str, Any] = {"epochs": 100, "lr": 0.001, "utility": "roc_auc", "judged": 2000}
"""The defaults for a table of molecules. The usual recipe overfits molecules so far that it costs ROC-AUC."""

NUMBER_DEFAULTS: dict[str, Any] = {"epochs": 300, "utility": "r2"}
"""What replaces some of those defaults if the labels are numbers."""

MLP_DEFAULTS: dict[str, Any] = {"lr": MLP_LEARNING_RATE, "batch_size": MLP_BATCH_SIZE}
"""What replaces some of them for `mlp`. Its epochs depend on the number of its members."""

_LEAST_MOLECULES_OF_A_TASK = 8
_LEAST_CANARIES = 4
_SAMPLE_GRAPHS = 10

ModelFactory = Callable[[Recipe], nn.Module]
"""Builds an untrained model: a built-in `Architecture`, or a function or class of the user's."""


def name_of_model(model: ModelFactory) -> str:
    """Return the name under which a board shows a model."""
    if isinstance(model, Architecture):
        return model.label
    if isinstance(model, partial):
        return name_of_model(model.func)
    return getattr(model, "__name__", type(model).__name__)


def reads_vectors(model: ModelFactory) -> bool:
    """Return whether a model takes each molecule as one vector, and so sees no atoms or bonds."""
    return isinstance(model, Architecture) and model.reads_vectors


def name_of_attack(attack: Choice) -> str:
    """Return the name under which a record's protocol lists an attack. It covers the parameters and the version."""
    return " ".join(attack.identity).strip()


@dataclass(frozen=True, eq=False)
class PlannedWorkload:
    """The dataset, the model and the settings that are shared by the cells that are ranked together.

    Its models come in one or two *pools*. The pool "clean" is trained on the true labels. The pool "canary" is trained
    with a wrong label on a few graphs, the *canaries*, and is attacked on those alone.

    Attributes:
        dataset: The dataset's name on the board.
        data_fingerprint: A hash of the whole dataset's content.
        features: How the node features were prepared: "standardised", "raw" or "categories".
        population: The graphs that each round deals into four quarters. Each model trains on one quarter.
        model: Builds an untrained model.
        rounds: How many times the population is dealt.
        epochs: The epochs of the undefended recipe.
        lr: Its learning rate.
        batch_size: Its number of graphs in a batch.
        seed: The seed from which all of the workload's randomness derives.
        canaries: The number of canaries. With 0 there is no canary pool.
        attacks: The attacks on every cell.
        against_wrapped: Further attacks on models of the user's own, and on *wrapped* cells, whose answers are not
            those of one plain model.
        device: "cpu" or "cuda". It is no part of the protocol, so cells from both are ranked together.
        judged: How many graphs the costly attacks score, or None for all.
        utility: The metric of a model's quality: "accuracy", "roc_auc" or "r2".
        public: Unlabelled graphs outside the population, which defenses may use.
        epochs_follow_size: Whether `epochs` is the default of `mlp`, which depends on the number of members.
    """

    dataset: str
    data_fingerprint: str
    features: str
    population: Dataset
    model: ModelFactory
    rounds: int
    epochs: int
    lr: float
    batch_size: int
    seed: int
    canaries: int
    attacks: tuple[Choice, ...]
    against_wrapped: tuple[Choice, ...]
    device: str = "cpu"
    judged: int | None = None
    utility: str = "accuracy"
    public: PublicSet | None = None
    epochs_follow_size: bool = False

    @property
    def model_name(self) -> str:
        """The model's name on the board."""
        return name_of_model(self.model)

    @property
    def has_built_in_model(self) -> bool:
        """Whether the model is one of Leakboard's, and not a function or class of the user's."""
        return isinstance(self.model, Architecture)

    @property
    def train_size(self) -> int:
        """The number of members of each model."""
        return len(self.population) // 4

    def epochs_for(self, members: int) -> int:
        """Return the epochs that this workload's settings give a model with another number of members."""
        return default_epochs(members) if self.epochs_follow_size else self.epochs

    @cached_property
    def training_settings(self) -> dict[str, Any]:
        """All that a model's weights depend on, other than its defense, its round and its quarter."""
        model = self.model_name if self.has_built_in_model else f"{self.model_name} {code_hash(self.model)}"
        return {
            "version": PROTOCOL_VERSION,
            "features": self.features,
            "data": self.data_fingerprint,
            "train_size": self.train_size,
            "seed": self.seed,
            "model": model,
            "epochs": self.epochs,
            "lr": self.lr,
            "batch_size": self.batch_size,
            "edges": self.population.shows_edges,
            "public": self.public.identity if self.public else 0,
        }

    @cached_property
    def protocol(self) -> dict[str, Any]:
        """The settings that two records must share to be ranked together."""
        attacks = [name_of_attack(attack) for attack in self.attacks]
        attacks += [name_of_attack(attack) + IF_WRAPPED for attack in self.against_wrapped]
        return self.training_settings | {
            "rounds": self.rounds,
            "judged": self.judged,
            "utility": self.utility,
            "attacks": sorted(attacks),
        }

    @property
    def pools(self) -> tuple[str, ...]:
        """The names of the workload's pools of models."""
        return ("clean", "canary") if self.canaries else ("clean",)

    def graphs(self, pool: str) -> tuple[Dataset, np.ndarray]:
        """Return the population as a pool labels it, and the positions in it of the graphs that the attacks see."""
        if pool == "canary":
            return plant_canaries(self.population, self.canaries, self.seed)
        return self.population, np.arange(len(self.population))

    def sample(self, pool: str, costly: bool) -> tuple[np.ndarray, np.ndarray]:
        """Choose the graphs that an attack scores.

        Args:
            pool: The pool that is attacked.
            costly: Whether the attack is too costly to score more than `judged` graphs.

        Returns:
            Their positions among the graphs that the attacks see, and how many graphs each of them stands for.
        """
        population, seen = self.graphs(pool)
        count = self.judged if costly and pool == "clean" else None
        return judged_sample(population.y[seen], count, self.seed)


def make_workload(
    name: str,
    dataset: Dataset,
    model: ModelFactory,
    settings: Settings,
    attacks: Sequence[Choice],
    against_wrapped: Sequence[Choice],
    public_molecules: PublicMolecules | None,
) -> tuple[PlannedWorkload, list[str]]:
    """Draw a workload's graphs from a dataset, and check that its model and its settings suit them.

    Args:
        name: The dataset's name on the board.
        dataset: The whole dataset.
        model: Builds an untrained model.
        settings: The part of the suite that asks for this workload.
        attacks: The attacks on every cell.
        against_wrapped: The further attacks on wrapped cells.
        public_molecules: What was read from the file of public molecules, if the settings name one.

    Returns:
        The workload on the CPU, and sentences about it for the user.

    Raises:
        InputError: If the dataset is too small for the settings, or the model or the utility does not suit it.
    """
    epochs_follow_size = reads_vectors(model) and "epochs" not in settings.given()
    settings = _with_defaults_for(dataset, model, settings)
    if reads_vectors(model):
        dataset, twin_notes = _with_distinct_vectors(dataset, name_of_model(model))
    else:
        dataset, twin_notes = dataset_for_model(
            name_of_model(model),
            dataset,
            is_users_own=not isinstance(model, Architecture),
            reads_edges=lambda view: model_reads_edges(sample_recipe(view, model, settings.batch_size)),
        )
    population = draw_population(dataset, settings.train_size, settings.seed, settings.set_aside)
    canaries = round(settings.canaries * len(population))
    if settings.canaries and canaries < _LEAST_CANARIES:
        raise InputError(
            f"canaries = {settings.canaries} gives {canaries} of the {len(population)} graphs of {name}; "
            f"{_LEAST_CANARIES} is the least."
        )
    public = make_public_set(dataset, settings, public_molecules)

    workload = PlannedWorkload(
        dataset=name,
        data_fingerprint=dataset.fingerprint,
        features=settings.features,
        population=population,
        model=model,
        rounds=settings.rounds,
        epochs=default_epochs(len(population) // 4) if epochs_follow_size else settings.epochs,
        lr=settings.lr,
        batch_size=settings.batch_size,
        seed=settings.seed,
        canaries=canaries,
        attacks=tuple(attacks),
        against_wrapped=tuple(against_wrapped),
        judged=settings.judged if settings.judged and settings.judged < len(population) else None,
        utility=settings.utility or dataset.label_type.metrics[0],
        public=public,
        epochs_follow_size=epochs_follow_size,
    )
    _require_measurable_utility(workload)
    if canaries:
        workload.graphs("canary")  # This refuses labels for which a wrong class has no meaning.

    notes = [_description(workload)] if dataset.molecules else []
    notes += twin_notes
    notes += check_untrained_model(sample_recipe(population, model, settings.batch_size), workload.model_name)
    return workload, notes


def sample_recipe(dataset: Dataset, model: ModelFactory, batch_size: int) -> Recipe:
    """Return a recipe with only the dataset's first few graphs, which is enough to build the model and try it."""
    graphs = [dataset.data(position) for position in range(min(len(dataset), _SAMPLE_GRAPHS))]
    return Recipe(graphs=graphs, classes=dataset.classes, kind=dataset.kind, model=model, batch_size=batch_size)


def _with_distinct_vectors(dataset: Dataset, model_name: str) -> tuple[Dataset, list[str]]:
    """Return the molecules as vectors, and a sentence for the user if any were dropped.

    Two molecules with the same vector would hide a leak, with one as a member and the other not. So only the first of
    them is kept.

    Raises:
        InputError: If the graphs are not molecules.
    """
    if not dataset.molecules:
        raise InputError(
            f"{model_name} reads a molecule's fingerprint and descriptors, and {dataset.name} is not a table of "
            "molecules. Use a GNN, such as --model gcn."
        )
    view = dataset.as_vectors()
    assert view.graphs.vectors is not None
    kept = np.unique(first_equal_row(view.graphs.vectors))
    if len(kept) == len(view):
        return view, []
    twins = f"{len(view) - len(kept)} molecules that have the fingerprint and descriptors of an earlier one"
    return view.take(kept), [f"{dataset.name}, {model_name}: dropped {twins}."]


def _with_defaults_for(dataset: Dataset, model: ModelFactory, settings: Settings) -> Settings:
    """Give a table of molecules its own defaults, for the settings that the user left out."""
    if not dataset.molecules:
        return settings
    defaults = MOLECULE_DEFAULTS | NUMBER_DEFAULTS if dataset.label_type is NUMBERS else MOLECULE_DEFAULTS
    if reads_vectors(model):
        defaults = defaults | MLP_DEFAULTS
    given = settings.given()
    return settings.model_copy(update={key: value for key, value in defaults.items() if key not in given})


def _require_measurable_utility(workload: PlannedWorkload) -> None:
    """Raise InputError unless the utility has a meaning for the labels, and every target has graphs to measure it."""
    population = workload.population
    label_type = population.label_type
    if workload.utility not in label_type.metrics:
        raise InputError(
            f"The utility {workload.utility} has no meaning for {workload.dataset}, which has {label_type.description}."
        )
    if population.tasks:
        for task, has_value in population.tasks.groups().items():
            if has_value.sum() < _LEAST_MOLECULES_OF_A_TASK:
                raise InputError(
                    f"Only {has_value.sum()} of the {len(has_value)} molecules drawn from {workload.dataset} have "
                    f"{task!r}, and {_LEAST_MOLECULES_OF_A_TASK} is the least. Raise --train-size, or leave that task "
                    "out."
                )
    # Quarters are dealt class by class, so four graphs of a class put one among each target's non-members.
    if label_type is CLASSES and workload.utility == "roc_auc" and (np.bincount(population.y) >= 4).sum() < 2:
        raise InputError(
            f"ROC-AUC needs two classes of four or more graphs, and the {len(population)} graphs drawn from "
            f"{workload.dataset} lack them. Raise --train-size, or set --utility accuracy."
        )


def _description(workload: PlannedWorkload) -> str:
    """Say which settings a table of molecules gets, since its defaults are not the usual ones."""
    sentence = (
        f"{workload.dataset}, {workload.model_name}: each model trains on {workload.train_size:,} molecules for "
        f"{workload.epochs} epochs, at lr {workload.lr:g} in batches of {workload.batch_size}; "
        f"utility is {workload.utility}"
    )
    if workload.judged:
        sentence += f"; the costly attacks are judged on {workload.judged:,} of {len(workload.population):,}"
    return f"{sentence}."
