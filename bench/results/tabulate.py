"""From what was measured to the tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from bench.results import metrics
from bench.results.assembling import assemble
from bench.results.leakage import telling
from bench.results.measured import Answers, Attacked, Measured, Pool, Scores
from bench.results.risk import most_at_risk
from bench.results.tables import Results, stacked_scores, table

Row = dict[str, Any]
Part = tuple[str, pd.DataFrame]
"""Rows, with the name of their table."""


def tabulate(entries: Sequence[Measured], about: dict[str, Any]) -> Results:
    """An attack that failed on any target must be left out of its pool, and its entry flagged `failed`."""
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    baselines: dict[str, Row] = {}
    cells = []
    for entry in entries:
        names = {"dataset": entry.dataset, "model": entry.model, "defense": entry.defense}
        if (group := f"{entry.dataset} {entry.protocol}") not in baselines:
            baselines[group] = _baselines(entry.pools[0])
        cells.append(names | baselines[group] | _facts(entry))
        for name, frame in _parts(entry):
            if len(frame):
                parts[name].append(_named(frame, names))
    scores = stacked_scores(parts.pop("scores", []))
    tables = {name: table(name, pd.concat(frames)) for name, frames in parts.items()}
    return assemble(table("leaderboard", cells), about, scores=scores, **tables)


def _named(frame: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    """With a column for each name, at one byte a row."""
    codes = np.zeros(len(frame), np.int8)
    return frame.assign(**{key: pd.Categorical.from_codes(codes, [name]) for key, name in names.items()})


def _facts(entry: Measured) -> Row:
    keys = ("utility_metric", "epsilon", "delta", "params", "defense_hash", "protocol")
    return {key: getattr(entry, key) for key in keys} | {"flags": " ".join(entry.flags)}


def _baselines(pool: Pool) -> Row:
    y, sizes = pool.graphs.y, pool.graphs.sizes
    each = [metrics.baselines(y[t.trials], sizes[t.trials], t.member[t.trials]) for t in pool.targets]
    return dict(zip(("majority_acc", "size_acc"), np.mean(each, axis=0), strict=True))


def _parts(entry: Measured) -> Iterator[Part]:
    if entry.cost:
        yield "costs", pd.DataFrame([asdict(entry.cost)]).round(1)
    if any(target.labels is None for pool in entry.pools for target in pool.targets):
        return
    for pool in entry.pools:
        utilities = [_utility(target, pool.graphs.y) for target in pool.targets]
        for attack in pool.attacks:
            for name, frame in _attack_parts(pool, attack, utilities):
                yield name, _named(frame, {"pool": pool.name, "attack": attack.label})
    if (clean := entry.pools[0]).attacks:
        class_runs = table("class_runs", _class_runs(clean, entry.class_names))
        yield "class_runs", telling(class_runs)
        yield "at_risk", most_at_risk(clean, entry.class_names, class_runs)


def _utility(target: Answers, y: np.ndarray) -> Row:
    assert target.labels is not None
    row = metrics.utility(target.labels, y, target.member, target.trials)
    if target.log_probs is not None:
        test = target.trials[~target.member[target.trials]]
        row["test_roc_auc"] = metrics.roc_auc(target.log_probs[test], y[test])
    return row


def _attack_parts(pool: Pool, attack: Attacked, utilities: Sequence[Row]) -> Iterator[Part]:
    pairs = list(zip(pool.targets, attack.targets, strict=True))
    runs = table("runs", [_run(*pair) | utility for pair, utility in zip(pairs, utilities, strict=True)])
    scores = pd.concat([_scores(*pair, pool.graphs.ids) for pair in pairs], ignore_index=True)
    rates, curve = metrics.pooled([_trials(rows) for _, rows in scores.groupby("repeat")], runs.auc.mean())
    facts = {key: getattr(attack, key) for key in ("access", "knowledge", "adaptive", "params")}
    yield "runs", runs
    yield "scores", scores
    yield "roc", curve
    yield "attacks", pd.DataFrame([metrics.summary(runs) | rates | facts])
    if pool.name == "clean":
        yield "histograms", pd.DataFrame([metrics.histogram(*_trials(scores))])


def _trials(scores: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return scores.score.to_numpy(), scores.member.to_numpy(), scores.weight.to_numpy()


def _run(target: Answers, scores: Scores) -> Row:
    member, threshold = target.member[scores.positions], scores.threshold
    return metrics.separation(scores.score, member, scores.weight) | {
        "round": target.round,
        "quarter": target.quarter,
        "acc": metrics.attack_accuracy(scores.score, threshold, member, scores.weight),
        "scaler": scores.scaler,
        "threshold": threshold[:, 0].mean() if threshold.size and (threshold == threshold[:, :1]).all() else np.nan,
        "queries_per_graph": scores.queries,
    }


def _scores(target: Answers, scores: Scores, ids: np.ndarray) -> pd.DataFrame:
    repeats, scored = scores.score.shape
    return pd.DataFrame(
        {
            "round": np.int32(target.round),
            "quarter": np.int32(target.quarter),
            "repeat": np.repeat(np.arange(repeats, dtype=np.int32), scored),
            "graph": np.tile(ids[scores.positions].astype(np.int32), repeats),
            "member": np.tile(target.member[scores.positions], repeats),
            "score": scores.score.ravel(),
            "weight": np.tile(scores.weight.astype(float), repeats),
        }
    )


def _class_runs(pool: Pool, class_names: Sequence[str]) -> list[Row]:
    y, rows = pool.graphs.y, []
    for label in np.unique(y):
        members = [target.member[y == label].sum() for target in pool.targets]
        for attack in pool.attacks:
            for target, scores, count in zip(pool.targets, attack.targets, members, strict=True):
                own = y[scores.positions] == label
                row = metrics.separation(scores.score[:, own], target.member[scores.positions[own]], scores.weight[own])
                place = {"class": class_names[label], "round": target.round, "quarter": target.quarter}
                rows.append(row | place | {"attack": attack.label, "members": count})
    return rows
