"""The units of work that a worker is given. Each yields named outcomes, which are stored one by one."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from bench.data.splits import shadow_of
from bench.errors import InputError, MachineError
from bench.hashing import digest
from bench.memo import Memos, Stored
from bench.models.queries import ModelPredictor, Queries, check_answer
from bench.plugins.plugin import Choice
from bench.plugins.source import code_of
from bench.protocol.attacking import attack_all
from bench.protocol.cell import Cell, Target
from bench.training.defense import configure_all
from bench.training.seeded import seeded

QUERIES_AGAINST_RANDOM = 32


@dataclass(frozen=True)
class Failure:
    summary: str
    details: str = ""


Outcomes = dict[str, Stored | Failure]


def _attempt(work: Callable[[], Stored]) -> Stored | Failure:
    try:
        return work()
    except MachineError:
        raise
    except (Exception, SystemExit) as error:
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())


@cache
def _attack_code() -> str:
    return digest(
        [code_of(path.read_bytes()) for path in sorted((Path(__file__).parents[1] / "attacks").rglob("*.py"))]
    )


@dataclass(frozen=True, eq=False)
class Training:
    """Train one model and ask it about the unchanged graphs."""

    model: Target

    def __str__(self) -> str:
        return str(self.model)

    @property
    def models(self) -> Sequence[Target]:
        return [self.model]

    def store_keys(self) -> dict[str, str | None]:
        """For each outcome, its key in the first model's folder of observations; None if it must not be stored."""
        return {"training": "training"}

    def only(self, names: Sequence[str]) -> "Training":
        return self

    def run(self, memos: Memos) -> Outcomes:
        return {"training": _attempt(partial(self._train, memos))}

    def _train(self, memos: Memos) -> Stored:
        fitted = self.model.fit(memos)
        observer = self.model.observer(memos, fitted)
        info = {"random": observer.random, "own_model": fitted.own_model, "guarantee": fitted.guarantee()}
        return Stored({"labels": observer.unchanged()["labels"]}, info)


@dataclass(frozen=True, eq=False)
class Attacking:
    """Attack each of `models`: two that are each other's shadows, or all of a pool for reference attacks."""

    models: Sequence[Target]
    attacks: Sequence[Choice]

    def __str__(self) -> str:
        return f"{self.models[0].pool} pool"

    def store_keys(self) -> dict[str, str | None]:
        shared = (_attack_code(), [model.folders for model in self.models], self.models[0].cell.group.judged)
        return {attack.label: digest(*shared, attack.identity) if attack.plugin else None for attack in self.attacks}

    def only(self, names: Sequence[str]) -> "Attacking":
        return replace(self, attacks=[attack for attack in self.attacks if attack.label in names])

    def run(self, memos: Memos) -> Outcomes:
        observers = {model: model.observer(memos) for model in self.models}
        return {choice.label: _attempt(partial(attack_all, choice, observers)) for choice in self.attacks}


Task = Training | Attacking


def training_tasks(cell: Cell) -> list[Training]:
    return [Training(model) for pool in cell.group.pools for model in cell.models(pool)]


def attack_tasks(cell: Cell, random: bool) -> Iterator[Attacking]:
    attacks = attacks_on(cell, random)
    by_reference = [choice for choice in attacks if choice.make().knowledge == "reference"]
    by_shadow = [choice for choice in attacks if choice.make().knowledge == "shadow"]
    for pool in cell.group.pools if by_reference else ():
        yield Attacking(cell.models(pool), by_reference)
    for model in cell.models("clean") if by_shadow else ():
        if model.quarter < shadow_of(model.quarter):
            yield Attacking([model, replace(model, quarter=shadow_of(model.quarter))], by_shadow)


def attacks_on(cell: Cell, random: bool) -> list[Choice]:
    """Against a predictor that answers at random, each probability attack also runs on the mean of many queries."""
    attacks = {choice.identity: choice for choice in (*cell.group.attacks, *cell.extra_attacks)}
    for choice in list(attacks.values()) if random else ():
        if choice.make().access == "probabilities" and choice.params["queries"] == 1:
            averaged = choice.but(queries=QUERIES_AGAINST_RANDOM)
            attacks.setdefault(averaged.identity, averaged)
    return list(attacks.values())


@dataclass(frozen=True, eq=False)
class Preflight:
    """Find defenses that cannot go together, and a model that does not fit the data, before anything is trained."""

    model: Target

    @property
    def models(self) -> Sequence[Target]:
        return [self.model]

    def run(self, memos: Memos) -> Outcomes:
        cell, base = self.model.cell, self.model.recipe()
        try:
            queries = Queries(base.graphs[:2])
            check_answer(ModelPredictor(base.model(base))(queries), queries, base.classes)
        except Exception as error:
            problem = "must take a Recipe and give a module with forward(x, edge_index, batch) -> [graphs, classes]"
            raise InputError(f"The model {cell.group.model_name} {problem}: {type(error).__name__}: {error}") from None
        try:
            with seeded(0):
                recipe, _ = configure_all([choice.make() for choice in cell.stack], base)
                recipe.step(recipe, recipe.model(recipe))
        except InputError as error:
            raise InputError(f"{cell.label}: {error}") from None
        except (Exception, SystemExit):
            pass  # a fault in one defense, which training will meet again and fail only this cell for
        return {}
