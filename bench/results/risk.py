"""The graphs most at risk: those whose score rises most when a model trains on them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bench.rates import outscored
from bench.results.leakage import held_out
from bench.results.measured import Attacked, ClassOrTask, Pool

MOST_AT_RISK = 50
"""How many graphs an entry lists."""


def most_at_risk(
    pool: Pool, attacks: Sequence[Attacked], groups: Sequence[ClassOrTask], class_runs: pd.DataFrame
) -> pd.DataFrame:
    """Return one entry's rows of `at_risk.csv`, the most exposed graph first.

    Each class or task is judged by its strongest attack, among those that scored the most graphs.

    Args:
        pool: The clean pool.
        attacks: The attacks on its answers.
        groups: Its classes or tasks.
        class_runs: The AUCs of those attacks within those groups.
    """
    by_label = {attack.label: attack for attack in attacks}
    graphs_scored = {attack.label: sum(len(scores.positions) for scores in attack.targets) for attack in attacks}
    scored_most = class_runs.attack.map(graphs_scored) == max(graphs_scored.values())
    candidates = class_runs[scored_most].dropna(subset="auc")

    frames = []
    for group in groups:
        runs = candidates[candidates["class"] == group.name]
        if runs.empty:
            continue
        # With all targets in one fold, the attack is chosen on all of them.
        label = held_out(runs.assign(fold=0)).attack.iloc[0]
        sign = 1 if runs.auc[runs.attack == label].mean() >= 0.5 else -1
        exposure = _exposure(pool, by_label[label], group, sign)
        frames.append(exposure.assign(attack=label, **{"class": group.name}))
    if not frames:
        return pd.DataFrame()

    ranked = pd.concat(frames).eval("risk = as_member - as_non_member").round(6)
    ranked = ranked[ranked.risk > 0].sort_values(["risk", "as_member"], ascending=False, kind="stable")
    # A graph is in as many groups as it has tasks. It is listed once, with its highest risk.
    top = ranked[~ranked.index.duplicated()].head(MOST_AT_RISK)
    identifiers = {"graph": pool.graphs.ids, "line": pool.graphs.lines, "smiles": pool.graphs.smiles}
    return top.assign(**{key: values[top.index] for key, values in identifiers.items() if values is not None})


def _exposure(pool: Pool, attack: Attacked, group: ClassOrTask, sign: int) -> pd.DataFrame:
    """Return the mean share of its group's non-members that each graph outscores, as a member and as a non-member.

    The index is the graph's position. Graphs that were not scored on both sides are left out.
    """
    # Row 0 is for the targets that did not train on a graph, and row 1 for those that did.
    total = np.zeros((2, len(pool.graphs.y)))
    count = np.zeros((2, len(pool.graphs.y)))
    for target, all_scores in zip(pool.targets, attack.targets, strict=True):
        scores = all_scores.within(group)
        member = target.member[scores.positions]
        if member.all():
            continue
        cells = (member.astype(int), scores.positions)
        total[cells] += outscored(sign * scores.score.mean(axis=0), member, scores.weight)
        count[cells] += 1
    on_both_sides = np.flatnonzero(count.all(axis=0))
    as_non_member, as_member = total[:, on_both_sides] / count[:, on_both_sides]
    return pd.DataFrame({"as_member": as_member, "as_non_member": as_non_member}, index=on_both_sides)
