"""A cell, which is one stack of defenses on one workload, and its targets, which are the models that it trains."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from torch import nn
from torch_geometric.data import Data

from bench.attacks.calls import Serve, asker
from bench.attacks.observer import Observer, PublicQuestions
from bench.data.splits import deal_quarters, members_and_non_members
from bench.hashing import derive_seed, digest, fingerprint
from bench.memo import Memos
from bench.models.predictor import averaged
from bench.models.queries import Predictor, Queries
from bench.plugins.plugin import Choice
from bench.plugins.registry import Stack, label_of
from bench.protocol.versions import ATTACK_FOLDERS, TRAINING_FOLDERS, library_versions, source_digest
from bench.protocol.workload import PlannedWorkload, name_of_attack
from bench.results.names import setting_of
from bench.training.defense import affects_training
from bench.training.epoch_limit import EpochLimit
from bench.training.fitted import Fitted
from bench.training.fitting import train_defended
from bench.training.recipe import Recipe

_MOST_WATCHED_GRAPHS = 500
"""How many graphs a predictor is asked about, to see which models it calls."""


class StoreFolders(NamedTuple):
    """The three folders of the store that one target uses. Each is named by a hash of all that its content depends on.

    Attributes:
        weights: The trained weights. Defenses that change only the answers share them with the undefended model.
        answers: The served model's answers, and the attacks' scores.
        shared: Plain training runs on parts of the target's members, which any defenses may share.
    """

    weights: str
    answers: str
    shared: str


@dataclass(frozen=True, eq=False)
class Cell:
    """One stack of defenses on one workload. Once it is measured, it is one entry of the board.

    Attributes:
        workload: The dataset, the model and the settings.
        stack: The defenses, in their order.
        extra_attacks: Attacks that the user added to the suite's.
        epoch_limit: Cuts every training short. It is set only on the copy of a cell that a dry run times.
        was_chosen: Whether the tuner chose this setting, for this workload and this code.
    """

    workload: PlannedWorkload
    stack: Stack
    extra_attacks: tuple[Choice, ...] = ()
    epoch_limit: EpochLimit | None = None
    was_chosen: bool = False

    def __str__(self) -> str:
        return f"{self.workload.dataset}, {self.workload.model_name}, {self.label}"

    @property
    def label(self) -> str:
        """The SPEC of the defenses, as the board shows it."""
        return label_of(self.stack)

    @property
    def params(self) -> str:
        """The defenses' parameters as JSON. In a stack of several, a key starts with its defense, as in `dropout.p`."""
        parameters = {}
        for choice in self.stack:
            prefix = f"{choice.name}." if len(self.stack) > 1 else ""
            for key, value in choice.params.items():
                parameters[prefix + key] = value
        return json.dumps(parameters)

    @property
    def tuned(self) -> bool | None:
        """Whether the tuner chose its parameters. It is None if it has none, so that there is nothing to tune."""
        return self.was_chosen if any(choice.params for choice in self.stack) else None

    @property
    def defense_hash(self) -> str:
        """A fingerprint of the defenses: of the version of a built-in one, and of the code of a plug-in."""
        return fingerprint([(choice.name, choice.hash) for choice in self.stack])

    @property
    def names(self) -> dict[str, str]:
        """The three columns that name this entry in every table."""
        return {"dataset": self.workload.dataset, "model": self.workload.model_name, "defense": self.label}

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """The key that identifies this entry on a board. Its record has the same key."""
        return self.workload.dataset, self.workload.model_name, setting_of(self.label, self.params), self.defense_hash

    def attacks(self, *, unusual: bool, releases_weights: bool) -> list[Choice]:
        """Return the attacks that suit the cell's trained models.

        Args:
            unusual: Whether the models are wrapped, or have an architecture that a defense brought.
            releases_weights: Whether there are trained weights to attack.
        """
        choices = list(self.workload.attacks)
        if unusual or not self.workload.has_built_in_model:
            choices += self.workload.against_wrapped
        choices += self.extra_attacks
        distinct = {choice.identity: choice for choice in choices}
        return [choice for choice in distinct.values() if releases_weights or choice.make().access != "weights"]

    @cached_property
    def attack_names(self) -> list[str]:
        """All attacks that the cell may get, as a record's protocol names them."""
        names = set(self.workload.protocol["attacks"])
        names.update(name_of_attack(attack) for attack in self.extra_attacks)
        return sorted(names)

    @property
    def storable(self) -> bool:
        """Whether results can be kept between runs. An object of the user's program may depend on anything in it."""
        has_no_objects = self.workload.has_built_in_model and all(choice.plugin for choice in self.stack)
        return has_no_objects and self.epoch_limit is None

    @cached_property
    def store_keys(self) -> StoreFolders:
        """The part of each folder's name that all of the cell's targets share."""
        common = (
            self.workload.training_settings,
            self.workload.public.digest if self.workload.public else None,
            library_versions(),
            self.workload.device,
            source_digest(*TRAINING_FOLDERS),
            self.epoch_limit.epochs if self.epoch_limit else None,
        )
        all_defenses = [choice.store_key for choice in self.stack]
        training_defenses = [choice.store_key for choice in self.stack if affects_training(choice.make())]
        return StoreFolders(
            weights=digest(*common, training_defenses),
            answers=digest(*common, source_digest(*ATTACK_FOLDERS), all_defenses),
            shared=digest(*common),
        )

    @property
    def all_targets(self) -> list[Target]:
        """The targets of all pools, with those of the clean pool first."""
        return [target for pool in self.workload.pools for target in self.targets(pool)]

    def targets(self, pool: str) -> list[Target]:
        """Return the targets of one pool, round by round. A round has four."""
        rounds = range(self.workload.rounds)
        return [Target(self, pool, round_, quarter) for round_ in rounds for quarter in range(4)]


@dataclass(frozen=True)
class Target:
    """One model of a cell. It holds no weights: `fit` trains them, or restores them from the store.

    Attributes:
        cell: The cell that it belongs to.
        pool: "clean" or "canary".
        round: The round, which decides how the population is dealt into quarters.
        quarter: The quarter that holds its members, from 0 to 3.
    """

    cell: Cell
    pool: str
    round: int
    quarter: int

    def __str__(self) -> str:
        return f"{self.pool} pool, round {self.round}, quarter {self.quarter}"

    @property
    def workload(self) -> PlannedWorkload:
        """The workload of its cell."""
        return self.cell.workload

    @property
    def folders(self) -> StoreFolders:
        """Its folders in the store."""
        canaries = self.workload.canaries if self.pool == "canary" else 0
        place = (canaries, self.round, self.quarter)
        return StoreFolders(*(digest(key, place) for key in self.cell.store_keys))

    @property
    def seed(self) -> int:
        """The seed of its training. It is the same under every defense, so that cells differ in nothing else."""
        return derive_seed(self.workload.seed, "model", self.round, self.quarter)

    @cached_property
    def _quarters(self) -> np.ndarray:
        """The quarter of each graph of the population in this round, [graphs]."""
        return deal_quarters(self.workload.population.y, self.workload.seed, self.round)

    @property
    def member(self) -> np.ndarray:
        """Whether it trains on each of the graphs that the attacks see, bool [graphs]."""
        _, seen = self.workload.graphs(self.pool)
        return self._quarters[seen] == self.quarter

    @property
    def own_half(self) -> np.ndarray:
        """The positions of its members and of as many non-members, which its shadow model has nothing to do with.

        They are positions among the graphs that the attacks see. In the canary pool, they are all the canaries.
        """
        if self.pool == "canary":
            return np.arange(self.workload.canaries)
        return members_and_non_members(self._quarters, self.quarter)

    def recipe(self) -> Recipe:
        """Return the undefended recipe that trains a model on its members."""
        workload = self.workload
        population, _ = workload.graphs(self.pool)
        return Recipe(
            public=workload.public.graphs() if workload.public else (),
            graphs=[population.data(position) for position in np.flatnonzero(self._quarters == self.quarter)],
            classes=population.classes,
            kind=population.kind,
            model=workload.model,
            lr=workload.lr,
            epochs=workload.epochs,
            batch_size=workload.batch_size,
            seed=self.seed,
        )

    def fit(self, memos: Memos) -> Fitted:
        """Train the model under the cell's defenses, or restore it if `memos` has its weights."""
        return train_defended(
            self.cell.stack,
            self.recipe(),
            epoch_limit=self.cell.epoch_limit,
            device=self.workload.device,
            memo=memos(self.folders.weights),
            shared=memos(self.folders.shared),
            outside=self._non_members,
        )

    def _non_members(self) -> Iterator[Data]:
        for position in np.flatnonzero(self._quarters != self.quarter):
            yield self.workload.population.data(position)

    def released(self, fitted: Fitted) -> list[nn.Module]:
        """Return the modules that the trained predictor calls, which are those that its owner would publish."""
        population = self.workload.population
        watched = np.unique(np.linspace(0, len(population) - 1, _MOST_WATCHED_GRAPHS).astype(int))
        return fitted.released(Queries([population.data(position, labelled=False) for position in watched]))

    def observer(self, memos: Memos, fitted: Fitted | None = None) -> Observer:
        """Return the observer that asks the model as it is served, with all that its defenses put around it.

        Args:
            memos: The store, which keeps the answers.
            fitted: The trained model. Without it, the model is restored only if some answer is not in the store.
        """

        @cache
        def trained() -> Fitted:
            return fitted or self.fit(memos)

        def serve(purpose: str) -> Predictor:
            return trained().serve(purpose)

        return self._make_observer(
            serve,
            memos(self.folders.answers),
            restart=lambda purpose: self.fit(memos).serve(purpose),
            models=cache(lambda: self.released(trained())),
            public_questions=partial(self._public_questions, trained, serve),
        )

    def released_observer(self, memos: Memos, fitted: Fitted, modules: Sequence[nn.Module]) -> Observer:
        """Return the observer that asks the released modules alone, with their answers averaged.

        Args:
            memos: The store, which keeps the answers.
            fitted: The trained model.
            modules: What `released` returned for it. There must be at least one.
        """
        memo = memos(self.folders.answers)
        predict = averaged(modules, self.workload.device, self.workload.population.kind)
        return self._make_observer(
            lambda purpose: predict,
            lambda key, compute: memo(f"released {key}", compute),
            models=lambda: modules,
            public_questions=partial(self._public_questions, lambda: fitted, lambda purpose: predict),
        )

    def _public_questions(self, trained: Callable[[], Fitted], serve: Serve) -> PublicQuestions | None:
        """Return the way to ask about the workload's public molecules, if the defenses have used them."""
        public = self.workload.public
        if public is None or not public.data.molecules or not trained().used_public:
            return None
        ask = asker(serve, "public", self.seed, self.workload.population)
        return PublicQuestions(public.data, partial(public.answers, ask))

    @property
    def _make_observer(self) -> partial[Observer]:
        """The constructor of an observer, with this target's graphs and seeds filled in."""
        population, seen = self.workload.graphs(self.pool)
        return partial(Observer, population.take(seen), run_seed=self.workload.seed, model_seed=self.seed)
