"""A cell and its models: what each depends on, and how to get it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from bench.attacks.observer import Observer
from bench.data.dataset import Dataset
from bench.data.splits import deal_quarters, judged_sample, plant_canaries, trials
from bench.hashing import derive_seed, digest, fingerprint
from bench.memo import Memos
from bench.models.predictor import averaged
from bench.models.queries import Queries
from bench.plugins.objects import code_hash
from bench.plugins.plugin import Choice
from bench.plugins.registry import Stack, label_of
from bench.results.names import IF_WRAPPED, setting_of
from bench.training.defense import affects_training
from bench.training.fitted import Fitted
from bench.training.fitting import train_defended
from bench.training.recipe import Architecture, Recipe

PROTOCOL_VERSION = 3
"""Raise it with any change to `bench` that changes a result. It is in every protocol."""

_MOST_WATCHED = 500
"""Graphs that a predictor is asked about, to see which models it calls."""
_LIBRARIES = ("torch", "torch_geometric", "pytorch-lightning", "opacus", "numba", "numpy", "scikit-learn", "scipy")
TRAINS, OBSERVES = ("data", "models", "training", "plugins", "protocol"), ("attacks", "checks")
"""The folders whose source a model's weights depend on, and those that what is found of it also does."""


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


@cache
def source_digest(*folders: str) -> str:
    """Of the harness's own modules in these folders of `bench`, and at its top."""
    root = Path(__file__).parents[1]
    paths = [*root.glob("*.py"), *(path for folder in folders for path in (root / folder).rglob("*.py"))]
    return digest([path.read_text("utf-8") for path in sorted(paths)])


def _attack_name(attack: Choice) -> str:
    return " ".join(attack.identity).strip()


def name_of(model: Callable[[Recipe], nn.Module]) -> str:
    if isinstance(model, Architecture):
        return model.label
    return name_of(model.func) if isinstance(model, partial) else getattr(model, "__name__", type(model).__name__)


@dataclass(frozen=True, eq=False)
class Group:
    """The dataset, model and settings shared by cells that are ranked together."""

    dataset: str
    data_fingerprint: str
    features: str
    population: Dataset
    model: Callable[[Recipe], nn.Module]
    rounds: int
    epochs: int
    lr: float
    batch_size: int
    seed: int
    canaries: int
    attacks: tuple[Choice, ...]
    against_wrapped: tuple[Choice, ...]
    """Further attacks on wrapped entries and on models of the user's own."""
    device: str
    judged: int | None = None
    utility: str = "accuracy"
    public: Dataset | None = None

    @property
    def model_name(self) -> str:
        return name_of(self.model)

    @cached_property
    def base(self) -> dict[str, Any]:
        """What a model depends on, other than its place and its defense."""
        built_in = isinstance(self.model, Architecture)
        return {
            "version": PROTOCOL_VERSION,
            "features": self.features,
            "data": self.data_fingerprint,
            "train_size": len(self.population) // 4,
            "seed": self.seed,
            "model": self.model_name if built_in else f"{self.model_name} {code_hash(self.model)}",
            "epochs": self.epochs,
            "lr": self.lr,
            "batch_size": self.batch_size,
            "edges": self.population.shows_edges,
            "public": len(self.public or ()),
        }

    @cached_property
    def protocol(self) -> dict[str, Any]:
        attacks = [*map(_attack_name, self.attacks), *(_attack_name(a) + IF_WRAPPED for a in self.against_wrapped)]
        judging = {"rounds": self.rounds, "canaries": self.canaries, "judged": self.judged, "utility": self.utility}
        return self.base | judging | {"attacks": sorted(attacks)}

    @property
    def pools(self) -> tuple[str, ...]:
        return ("clean", "canary") if self.canaries else ("clean",)

    def graphs(self, pool: str) -> tuple[Dataset, np.ndarray]:
        """The population as this pool labels it, and the positions of the graphs that attacks see."""
        if pool == "canary":
            return plant_canaries(self.population, self.canaries, self.seed)
        return self.population, np.arange(len(self.population))

    def sample(self, pool: str, costly: bool) -> tuple[np.ndarray, np.ndarray]:
        """Of the graphs that attacks see, those that one is judged on, and how many graphs each stands for."""
        population, seen = self.graphs(pool)
        return judged_sample(population.y[seen], self.judged if costly and pool == "clean" else None, self.seed)


@dataclass(frozen=True, eq=False)
class Cell:
    group: Group
    stack: Stack
    extra_attacks: tuple[Choice, ...] = ()

    def __str__(self) -> str:
        return f"{self.group.dataset}, {self.group.model_name}, {self.label}"

    @property
    def label(self) -> str:
        return label_of(self.stack)

    @property
    def params(self) -> str:
        """As JSON. In a stack each key starts with its defense: 'dropout.p'."""
        prefix = len(self.stack) > 1
        return json.dumps({f"{c.name}." * prefix + key: value for c in self.stack for key, value in c.params.items()})

    @property
    def hash(self) -> str:
        return fingerprint([(choice.name, choice.hash) for choice in self.stack])

    @property
    def names(self) -> dict[str, str]:
        return {"dataset": self.group.dataset, "model": self.group.model_name, "defense": self.label}

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """As that of its record."""
        return self.group.dataset, self.group.model_name, setting_of(self.label, self.params), self.hash

    def attacks(self, *, unusual: bool, releases: bool) -> list[Choice]:
        """Those that suit its trained models. They are `unusual` if wrapped, or of a defense's own architecture."""
        further = self.group.against_wrapped * (unusual or not isinstance(self.group.model, Architecture))
        every = {choice.identity: choice for choice in (*self.group.attacks, *further, *self.extra_attacks)}
        return [choice for choice in every.values() if releases or choice.make().access != "weights"]

    @cached_property
    def attack_names(self) -> list[str]:
        """As a protocol names them."""
        return sorted({*self.group.protocol["attacks"], *map(_attack_name, self.extra_attacks)})

    @property
    def storable(self) -> bool:
        return isinstance(self.group.model, Architecture) and all(choice.plugin for choice in self.stack)

    @cached_property
    def _keys(self) -> tuple[str, ...]:
        """For the weights, for what is served from them, and for the plain runs that any defenses may share."""
        shared = (self.group.base, library_versions(), self.group.device, source_digest(*TRAINS))
        training = [choice.store_key for choice in self.stack if affects_training(choice.make())]
        served = digest(*shared, source_digest(*OBSERVES), [choice.store_key for choice in self.stack])
        return digest(*shared, training), served, digest(*shared)

    @property
    def all_models(self) -> list[Target]:
        return [model for pool in self.group.pools for model in self.models(pool)]

    def models(self, pool: str) -> list[Target]:
        return [Target(self, pool, round_, quarter) for round_ in range(self.group.rounds) for quarter in range(4)]


@dataclass(frozen=True)
class Target:
    cell: Cell
    pool: str
    round: int
    quarter: int

    def __str__(self) -> str:
        return f"{self.pool} pool, round {self.round}, quarter {self.quarter}"

    @property
    def folders(self) -> tuple[str, ...]:
        """In the store: of the weights, which defenses that only serve share, of the answers, and of plain runs."""
        place = (self.cell.group.canaries if self.pool == "canary" else 0, self.round, self.quarter)
        return tuple(digest(key, place) for key in self.cell._keys)

    @property
    def seed(self) -> int:
        return derive_seed(self.cell.group.seed, "model", self.round, self.quarter)

    @cached_property
    def _quarters(self) -> np.ndarray:
        group = self.cell.group
        return deal_quarters(group.population.y, group.seed, self.round)

    @property
    def member(self) -> np.ndarray:
        """For each graph that attacks see."""
        return self._quarters[self.cell.group.graphs(self.pool)[1]] == self.quarter

    @property
    def trials(self) -> np.ndarray:
        """Of the graphs that attacks see, those on which they are judged."""
        return np.arange(self.cell.group.canaries) if self.pool == "canary" else trials(self._quarters, self.quarter)

    def recipe(self) -> Recipe:
        group = self.cell.group
        population, public = group.graphs(self.pool)[0], group.public
        return Recipe(
            public=[public.data(i, labelled=False) for i in range(len(public))] if public else (),
            graphs=[population.data(i) for i in np.flatnonzero(self._quarters == self.quarter)],
            classes=population.classes,
            kind=population.kind,
            model=group.model,
            lr=group.lr,
            epochs=group.epochs,
            batch_size=group.batch_size,
            seed=self.seed,
        )

    def fit(self, memos: Memos) -> Fitted:
        """With plug-ins loaded anew, so that nothing which they kept from another model reaches this one."""
        group = self.cell.group
        outside = lambda: (group.population.data(i) for i in np.flatnonzero(self._quarters != self.quarter))  # noqa: E731
        return train_defended(
            self.cell.stack,
            self.recipe(),
            device=group.device,
            memo=memos(self.folders[0]),
            shared=memos(self.folders[2]),
            outside=outside,
        )

    def released(self, fitted: Fitted) -> list[nn.Module]:
        population = self.cell.group.population
        some = np.unique(np.linspace(0, len(population) - 1, _MOST_WATCHED).astype(int))
        return fitted.released(Queries([population.data(i, labelled=False) for i in some]))

    def observer(
        self, memos: Memos, fitted: Fitted | None = None, released: Sequence[nn.Module] = (), restarts: bool = True
    ) -> Observer:
        """Of what is served, or of the `released` models alone.

        Without `fitted`, the model is restored only if a question is not in the store. Without `restarts`, it is
        never restored a second time.
        """
        group, memo = self.cell.group, memos(self.folders[1])
        population, seen = group.graphs(self.pool)
        restore = cache(lambda: fitted or self.fit(memos))
        observe = partial(
            Observer,
            population.take(seen),
            run_seed=group.seed,
            model_seed=self.seed,
            judged=group.sample(self.pool, costly=True)[0],
            models=cache(lambda: released or self.released(restore())),
        )
        if released:
            predict = averaged(released, group.device, population.kind)
            return observe(lambda _: predict, lambda key, compute: memo(f"released {key}", compute))
        restart = (lambda why: self.fit(memos).serve(why)) if restarts else None
        return observe(lambda why: restore().serve(why), memo, restart=restart)
