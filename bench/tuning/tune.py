"""Run the trials as an ordinary suite, and write the suite that they lead to."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES
from bench.attacks.built_in import default_attacks
from bench.data.limits import require_at_most
from bench.errors import InputError, MachineError
from bench.files import require_writable, write_together
from bench.plugins.registry import Registry
from bench.protocol.loading import sources_of
from bench.protocol.suite import FORMAT, Settings, Suite
from bench.running.api import Machine, execute
from bench.tuning.choosing import choose, edges
from bench.tuning.space import Space

SEED_OFFSET = 100
"""Trials run on the suite's seed plus this, so with other splits and weights than the board's."""
MOST_TRIALS = 256


def tune(suite: Suite, count: int, machine: Machine, out: Path) -> tuple[list[str], bool]:
    """Tune each of the suite's defenses. Returns what to tell the user, and whether each got a setting."""
    require_at_most(count, MOST_TRIALS, "Trials")
    _require_ours(out)
    registry = Registry(Path(plugin) for part in suite.parts for plugin in part.plugins)
    singles = [
        part.model_copy(update={"datasets": [dataset], "models": [model]})
        for part in suite.parts
        for dataset in sources_of(part)
        for model in part.models
    ]
    draws = [[(space, space.draw(count, registry)) for space in _spaces(part, registry)] for part in singles]
    if not any(len(drawn) > 1 for own in draws for _, drawn in own):
        example = "--defense 'weight_decay(strength=log(1e-5, 0.1))'"
        raise InputError(f"There is nothing to tune. Give two or more trials, and a range as in {example}.")
    trials = [
        replace(suite, parts=(_for_trials(part, [spec for _, drawn in own for spec in drawn], registry),))
        for part, own in zip(singles, draws, strict=True)
    ]
    for trial in trials[1:]:
        machine.plan(trial)  # bad input is found before any training
    said, whole, parts, record = [], True, [], []
    for part, own, trial in zip(singles, draws, trials, strict=True):
        for (dataset, model), board in execute(trial, machine, None).leaderboard.groupby(
            ["dataset", "model"], sort=False
        ):
            board, chosen = board.set_index("defense"), list[str]()
            if pd.isna(board.leakage["none"]):
                raise MachineError(f"none failed on {dataset} with {model}, so no trial can be judged.")
            for space, drawn in own:
                best = choose(board.loc[list(drawn)], board.loc["none"])
                warnings = list(edges(space, drawn, best[0])) if best else [f"every trial of {space.method} failed."]
                said += [f"{dataset}, {model}: {spec}: {_figures(board.loc[spec])}" for spec in best]
                said += [f"Warning: {warning}" for warning in warnings]
                rows = [_row(spec, board.loc[spec], spec in best) for spec in drawn]
                place = {"dataset": dataset, "model": model, "seed": trial.parts[0].seed, "ranges": str(space)}
                record.append(place | {"attacks": trial.parts[0].attacks, "warnings": warnings, "trials": rows})
                chosen, whole = chosen + best, whole and bool(best)
            parts.append(_written(part, out) | {"models": [model], "defenses": ["none", *chosen]})
    body = parts[0] if len(parts) == 1 else {"part": parts}
    table = {"format": FORMAT, "description": suite.description, **body, "tuning": {"trials": count, "method": record}}
    write_together({out: tomli_w.dumps(table).encode()})
    return said, whole


def _require_ours(out: Path) -> None:
    require_writable(out.parent, "the folder")
    try:
        ours = not out.exists() or "tuning" in tomllib.loads(out.read_text("utf-8-sig"))
    except (OSError, ValueError):
        ours = False
    if not ours:
        raise InputError(f"{out} exists, and `leakboard tune` did not write it. Choose another --out.")


def _spaces(part: Settings, registry: Registry) -> list[Space]:
    spaces = [space for spec in part.defenses if (space := Space.of(spec, registry)).method != "none"]
    methods = [space.method for space in spaces]
    if twice := [method for method in methods if methods.count(method) > 1]:
        raise InputError(f"{twice[0]} is given twice, and would get more trials than the others. Give it one SPEC.")
    return spaces


def _for_trials(part: Settings, specs: Sequence[str], registry: Registry) -> Settings:
    rounds = min(part.rounds, LEAST_ROUNDS_FOR_REFERENCES)

    def cheap(attacks: Sequence[str]) -> list[str]:
        return [
            choice.label for spec in attacks for choice in registry.attack_choices(spec) if not choice.make().costly
        ]

    attacks = cheap(part.attacks or ()) or cheap(default_attacks(rounds))
    changes = {
        "defenses": specs,
        "attacks": attacks,
        "rounds": rounds,
        "canaries": 0.0,
        "seed": part.seed + SEED_OFFSET,
    }
    return Settings.model_validate(part.given() | changes)


def _figures(row: pd.Series) -> str:
    return f"utility {row.utility:.3f}, leakage {row.leakage:.3f} under the cheap attacks"


def _row(spec: str, row: pd.Series, chosen: bool) -> dict[str, Any]:
    if pd.isna(row.leakage):
        return {"defense": spec, "failed": True}
    return {"defense": spec, "utility": float(row.utility), "leakage": float(row.leakage), "chosen": chosen}


def _written(part: Settings, out: Path) -> dict[str, Any]:
    """Paths in a suite start at its folder."""

    def moved(name: str | Path) -> str:
        path = Path(name).expanduser()
        return Path(os.path.relpath(path, out.parent)).as_posix() if path.exists() else str(name)

    paths = {"datasets": list(map(moved, part.datasets)), "plugins": list(dict.fromkeys(map(moved, part.plugins)))}
    return {
        key: value for key, value in (part.given() | paths | {"seed": part.seed}).items() if value not in (None, [])
    }
