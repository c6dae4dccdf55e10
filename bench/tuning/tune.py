"""Run the trials as ordinary suites, and write the suite that they lead to."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES
from bench.data.limits import require_at_most
from bench.errors import InputError, MachineError
from bench.plugins.models import architectures
from bench.plugins.registry import Registry
from bench.protocol.cell import Group
from bench.protocol.loading import sources_of
from bench.protocol.suite import FORMAT, Settings, Suite
from bench.running import api
from bench.running.api import Machine
from bench.tuning.choosing import choose, edges
from bench.tuning.space import Space
from bench.tuning.writing import require_replaceable, write_suite, written

SEED_OFFSET = 100
"""Trials run on the suite's seed plus this, so with other splits and weights than the board's."""
TRIALS_A_PARAMETER, MOST_BY_DEFAULT, MOST_TRIALS = 8, 24, 256
ATTACKS = ("stacked_labels", "stacked", "stacked_weights")
LR_FACTORS = (1, 0.3, 3, 0.1, 10)


@dataclass(frozen=True)
class Tuning:
    """Of one workload."""

    suite: Suite
    """With one part, as the board will run it."""
    drawn: list[tuple[Space, dict[str, list[Any]]]]
    attacks: list[str]

    def trials(self, **changes: Any) -> Suite:
        [part] = self.suite.parts
        own: dict[str, Any] = {
            "rounds": min(part.rounds, LEAST_ROUNDS_FOR_REFERENCES),
            "canaries": 0.0,
            "seed": part.seed + SEED_OFFSET,
        }
        own |= {"defenses": [spec for _, drawn in self.drawn for spec in drawn], "attacks": self.attacks}
        parts = (Settings.model_validate(part.given() | own | changes),)
        return replace(self.suite, parts=parts, picks_attacks=self.attacks == list(ATTACKS))

    def rates(self, group: Group) -> dict[float, Suite]:
        """The trials of the undefended model's learning rate. There are none if the suite sets it."""
        rates = [] if "lr" in self.suite.parts[0].model_fields_set else [float(f"{group.lr * f:g}") for f in LR_FACTORS]
        return {lr: self.trials(lr=lr, defenses=[], attacks=["loss"]) for lr in rates}


def tunings(suite: Suite, count: int | None) -> list[Tuning]:
    count = count or (suite.tuning.trials if isinstance(suite.tuning.trials, int) else None)
    require_at_most(count or 0, MOST_TRIALS, "Trials")
    registry, found = Registry(Path(plugin) for part in suite.parts for plugin in part.plugins), []
    for part in _workloads(suite):
        spaces = [space for spec in part.defenses if (space := Space.of(spec, registry)).method != "none"]
        methods = [space.method for space in spaces]
        if twice := [method for method in methods if methods.count(method) > 1]:
            raise InputError(f"{twice[0]} is given twice, and would get more trials than the others. Give it one SPEC.")
        usual = (min(TRIALS_A_PARAMETER * sum(axis.varies for axis in s.axes), MOST_BY_DEFAULT) for s in spaces)
        drawn = [(space, space.draw(count or own or 1, registry)) for space, own in zip(spaces, usual, strict=True)]
        named = [choice for spec in part.attacks or () for choice in registry.attack_choices(spec)]
        attacks = suite.tuning.attacks or [each.label for each in named if not each.make().costly] or list(ATTACKS)
        found.append(Tuning(replace(suite, parts=(part,)), drawn, attacks))
    if not any(len(drawn) > 1 for tuning in found for _, drawn in tuning.drawn):
        example = "--defense 'weight_decay(strength=log(1e-5, 0.1))'"
        raise InputError(f"There is nothing to tune. Give two or more trials, and `ranges` or a range as in {example}.")
    return found


def _workloads(suite: Suite) -> Iterator[Settings]:
    for part in suite.parts:
        models = [{"models": [each.label]} for spec in part.models for each in architectures(spec)]
        for dataset in sources_of(part):
            for model in models if "models" in part.model_fields_set else [{}]:
                yield part.model_copy(update={"datasets": [dataset], **model})


def tune(suite: Suite, count: int | None, machine: Machine, out: Path) -> tuple[list[str], bool]:
    """Tune each of the suite's defenses. Returns what to tell the user, and whether each got a setting."""
    require_replaceable(out)
    every = tunings(suite, count)
    groups = [machine.plan(tuning.trials()).cells[0].group for tuning in every]  # bad input is found before training
    said, whole, parts, recipes, methods = [], True, [], [], []
    for tuning, group in zip(every, groups, strict=True):
        place, chosen = {"dataset": group.dataset, "model": group.model_name, "seed": group.seed}, list[str]()
        title, lr = f"{group.dataset}, {group.model_name}", group.lr
        rates = pd.Series(
            {lr: _board(own, machine).utility["none"] for lr, own in tuning.rates(group).items()}
        ).dropna()
        if len(rates):
            lr = float(rates.idxmax())
            said.append(f"{title}: without a defense, lr={lr:g} gives most utility: {rates.max():.3f}")
            recipes.append(place | {"trials": [{"lr": rate, "utility": utility} for rate, utility in rates.items()]})
        board = _board(tuning.trials(lr=lr), machine)
        if pd.isna(board.leakage["none"]):
            raise MachineError(f"none failed on {title}, so no trial can be judged.")
        for space, drawn in tuning.drawn:
            best = choose(board.loc[list(drawn)], board.loc["none"])
            warnings = list(edges(space, drawn, best[0])) if best else [f"every trial of {space.method} failed."]
            said += [f"{title}: {s}: utility {board.utility[s]:.3f}, leakage {board.leakage[s]:.3f}" for s in best]
            said += [f"Warning: {warning}" for warning in warnings]
            rows = [_row(spec, board.loc[spec], spec in best) for spec in drawn]
            methods.append(
                place
                | {
                    "ranges": str(space),
                    "attacks": [a.label for a in group.attacks],
                    "warnings": warnings,
                    "trials": rows,
                }
            )
            chosen, whole = chosen + best, whole and bool(best)
        found = {"models": [group.model_name], "lr": lr, "defenses": ["none", *chosen]}
        parts.append(written(tuning.suite.parts[0], out) | found)
    body = parts[0] if len(parts) == 1 else {"part": parts}
    given = suite.tuning.model_dump(exclude_none=True) | ({"trials": count} if count else {})
    record = given | {"recipe": recipes, "method": methods}
    out = write_suite({"format": FORMAT, "description": suite.description, **body, "tuning": record}, out)
    return [*said, f"Wrote {out}. Next: leakboard run {shlex.quote(str(out))}"], whole


def dry_run(suite: Suite, count: int | None, machine: Machine) -> api.Preview:
    """Of the defenses' trials. Those of the learning rate are five more entries, with hardly an attack."""
    parts = tuple(tuning.trials().parts[0] for tuning in tunings(suite, count))
    return api.dry_run(
        replace(suite, parts=parts, picks_attacks=not any(part.attacks for part in suite.parts)), machine
    )


def _board(suite: Suite, machine: Machine) -> pd.DataFrame:
    return api.execute(suite, machine, None).results.leaderboard.set_index("defense")


def _row(spec: str, row: pd.Series, chosen: bool) -> dict[str, Any]:
    if pd.isna(row.leakage):
        return {"defense": spec, "failed": True}
    figures = row[["utility", "leakage", "weights_utility", "weights_leakage"]].dropna().astype(float)
    return {"defense": spec, **figures.to_dict(), "chosen": chosen}
