"""From the records of a run to its tables."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bench.hashing import fingerprint
from bench.memo import Stored
from bench.protocol.cell import Cell, Group, Target, library_versions
from bench.protocol.plan import Plan
from bench.protocol.record import Record
from bench.protocol.tasks import attacks_on
from bench.results import metrics
from bench.results.ranking import leaderboard
from bench.results.tables import Results, table
from bench.version import __version__

Row = dict[str, Any]


def tabulate(plan: Plan, records: Sequence[Record]) -> Results:
    rows: dict[str, list[Any]] = {"runs": [], "attacks": [], "roc": [], "scores": []}
    baselines = {group: _baselines(group, cell) for group, cell in {c.group: c for c in plan.cells}.items()}
    for record in records:
        for name, row in _attack_rows(record) if record.fully_trained else ():
            rows[name].append(row)
    cells = pd.DataFrame([_cell_row(record) | baselines[record.cell.group] for record in records])
    runs, attacks = table("runs", rows["runs"]), table("attacks", rows["attacks"])
    roc, scores = (table(name, pd.concat(rows[name]) if rows[name] else []) for name in ("roc", "scores"))
    return Results(leaderboard(cells, runs, attacks), attacks, runs, scores, roc, _about(plan))


def _names(cell: Cell) -> Row:
    return {"dataset": cell.group.dataset, "model": cell.group.model_name, "defense": cell.label}


def _baselines(group: Group, cell: Cell) -> Row:
    graphs, models = group.population, cell.models("clean")
    each = [metrics.baselines(graphs.y[m.trials], graphs.sizes[m.trials], m.member[m.trials]) for m in models]
    return dict(zip(("majority_acc", "size_acc"), np.mean(each, axis=0), strict=True))


def _cell_row(record: Record) -> Row:
    cell = record.cell
    infos = [entry.info for entry in record.trained.values()] if record.fully_trained else []
    guarantees = [info["guarantee"] for info in infos]
    epsilon, delta = np.max(guarantees, axis=0) if guarantees and all(guarantees) else (np.nan, np.nan)
    flags = {"own_model": any(info["own_model"] for info in infos), "failed": bool(record.failures)}
    return _names(cell) | {
        "epsilon": epsilon,
        "delta": delta,
        "flags": " ".join(flag for flag, holds in flags.items() if holds),
        "params": cell.params,
        "defense_hash": cell.hash,
        "protocol": fingerprint(cell.group.protocol),
    }


def _attack_rows(record: Record) -> Iterator[tuple[str, Any]]:
    """Rows and frames, each with the name of its table. An attack that failed on any target is left out whole."""
    cell = record.cell
    failed = {(task.models[0].pool, name) for task, name, _ in record.failures}
    extra = {choice.identity for choice in cell.extra_attacks}
    for pool in cell.group.pools:
        graphs, seen = cell.group.graphs(pool)
        y, ids = graphs.y[seen], graphs.ids[seen]
        utility = {
            m: metrics.utility(record.trained[m].arrays["labels"], y, m.member, m.trials) for m in cell.models(pool)
        }
        for choice in attacks_on(cell, record.random):
            found = {
                model: (entry, index)
                for task, name, entry in record.attacked
                for index, model in enumerate(task.models)
                if name == choice.label and model.pool == pool
            }
            if not found or (pool, choice.label) in failed:
                continue
            names = _names(cell) | {"pool": pool, "attack": choice.label}
            runs, frames = [], []
            for model in cell.models(pool):
                run, frame = _target_rows(names, model, *found[model], ids)
                runs.append(run | utility[model])
                frames.append(frame)
                yield "runs", runs[-1]
            scores, attack = pd.concat(frames), choice.make()
            tpr, curve = metrics.pooled(scores, pd.DataFrame(runs).auc.mean())
            yield "scores", scores
            yield "roc", curve.assign(**names)
            yield (
                "attacks",
                names
                | metrics.summary(table("runs", runs))
                | {
                    "access": attack.access,
                    "knowledge": attack.knowledge,
                    "tpr_at_1pct_fpr": tpr,
                    "adaptive": choice.identity in extra or choice.but(queries=1).identity in extra,
                    "params": json.dumps(choice.params),
                },
            )


def _target_rows(names: Row, model: Target, entry: Stored, index: int, ids: np.ndarray) -> tuple[Row, pd.DataFrame]:
    score, threshold, info = (
        entry.arrays[f"score {index}"],
        entry.arrays[f"threshold {index}"],
        entry.info["targets"][index],
    )
    names, member, repeats = (
        names | {"round": model.round, "quarter": model.quarter},
        model.member[model.trials],
        len(score),
    )
    run = names | metrics.attack_quality(score, threshold, member)
    run["scaler"] = np.mean(info["scalers"]) if info["scalers"] else np.nan
    run["threshold"] = threshold[:, 0].mean() if (threshold == threshold[:, :1]).all() else np.nan
    run["queries_per_graph"] = info["queries"]
    columns = {"graph": np.tile(ids[model.trials], repeats), "member": np.tile(member, repeats), "score": score.ravel()}
    return run, pd.DataFrame(names | columns | {"repeat": np.repeat(np.arange(repeats), len(member))})


def _about(plan: Plan) -> Row:
    groups = list(dict.fromkeys(cell.group for cell in plan.cells))
    return {
        "suite": plan.suite.name,
        "description": plan.suite.description,
        "cells": [
            {
                "dataset": group.dataset,
                "model": group.model_name,
                "defenses": [cell.label for cell in plan.cells if cell.group is group],
                "attacks": [attack.label for attack in group.attacks],
                "protocol": fingerprint(group.protocol),
            }
            for group in groups
        ],
        "protocols": {fingerprint(group.protocol): group.protocol for group in groups},
        "datasets": {
            name: {
                "fingerprint": d.fingerprint,
                "graphs": len(d),
                "classes": d.classes,
                "features": d.features,
                "notes": d.notes,
            }
            for name, d in plan.datasets.items()
        },
        "device": groups[0].device,
        "libraries": {"leakboard": __version__, **library_versions()},
    }


def log_text(notes: Sequence[str], records: Sequence[Record]) -> str:
    lines = list(notes)
    for record in records:
        lines += sorted(
            f"{record.cell}: {name}: {model}: {note}"
            for task, name, entry in record.attacked
            for model, target in zip(task.models, entry.info["targets"], strict=True)
            for note in target["notes"]
        )
        lines += [
            f"FAILED {record.cell}: {name}: {task}\n{f.details or f.summary}" for task, name, f in record.failures
        ]
    return "".join(f"{line}\n" for line in lines)
