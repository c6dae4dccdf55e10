"""From the attacks' scores on one model to its figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bench.assessing.attacking import Population, Scored
from bench.rates import auc, outscored
from bench.results import metrics

FLAGS = {
    "shifted": "Members and non-members can be told apart with no model, as under a scaffold or time split, so the "
    "leakage is not the model's alone. Assess a model that was trained on a random split.",
    "overlap": "Some graphs are among both the members and the non-members. They are left out.",
    "no_references": "The stronger attacks, which need reference models, were not run, so the true leakage is likely "
    "higher. Give `train` to bench.assess to run them.",
    "unchanged_only": "The attacks that ask about changed graphs were not run. They need a model that answers from x, "
    "edge_index and edge_attr alone.",
    "random": "The model answers at random, as dropout does outside eval mode. The attacks used its mean answer.",
}
SHIFT_LEVEL, LEAST_SHIFT = 0.001, 0.55
LEAST_A_SIDE = 5
"""Of a class, for it to get a leakage."""


@dataclass(frozen=True)
class Assessment:
    """What `assess` found. docs/assessing.md describes the tables."""

    leakage: float
    leakage_lo: float
    leakage_hi: float
    worst_attack: str
    blind_auc: float
    flags: tuple[str, ...]
    attacks: pd.DataFrame
    classes: pd.DataFrame
    graphs: pd.DataFrame
    roc: pd.DataFrame

    @property
    def verdict(self) -> str:
        figure = f"{self.leakage:.2f} (95% interval {self.leakage_lo:.2f} to {self.leakage_hi:.2f}; 0.5 is guessing)"
        leaking = self.classes[self.classes.leakage_lo > 0.5].nlargest(1, "leakage")
        worst = [f"class {row['class']}, at {row.leakage:.2f}" for _, row in leaking.iterrows()]
        if self.leakage_lo <= 0.5 and not worst:
            return f"These attacks found no evidence of a leak: the best has an AUC of {figure}."
        if "shifted" in self.flags:
            return (
                f"An attack tells members from non-members with an AUC of {figure}, but {self.blind_auc:.2f} is "
                "possible with no model, so the leakage is not the model's alone."
            )
        if self.leakage_lo <= 0.5:
            return f"This model leaks the members of {worst[0]}, though over all graphs the AUC is only {figure}."
        most = f", and most in {worst[0]}" if worst and leaking.leakage.iloc[0] > self.leakage + 0.03 else ""
        return f"This model leaks: an attack tells members from non-members with an AUC of {figure}{most}."

    def __str__(self) -> str:
        return "\n".join([self.verdict, *(f"{flag}: {FLAGS[flag]}" for flag in self.flags)])

    __repr__ = __str__


class Separation(NamedTuple):
    auc: float
    error: float
    """DeLong's standard error."""
    chance: float
    """The standard deviation of the AUC of random scores."""

    @classmethod
    def of(cls, score: np.ndarray, member: np.ndarray, weight: np.ndarray) -> "Separation":
        value = auc(score, member, weight)
        shares = outscored(score, member, weight)[member], outscored(-score, ~member, weight)[~member]
        weights = weight[member], weight[~member]
        variance = sum(((w / w.sum() * (share - value)) ** 2).sum() for share, w in zip(shares, weights, strict=True))
        return cls(value, float(np.sqrt(variance)), metrics.separation(score[None], member, weight)["chance_sd"])

    def inverted(self, tries: int) -> bool:
        """Whether the attack is more reliably wrong than luck explains, and so counts as its mirror image."""
        return 0.5 - self.auc > stats.norm.isf(0.005 / tries) * self.chance

    def interval(self, tries: int = 1) -> tuple[float, float]:
        """As the best of `tries` attacks it reads high, so the lower end is lower (Bonferroni)."""
        low = self.auc - stats.norm.isf(0.025 / tries) * self.error
        lucky = self.auc - 0.5 <= stats.norm.isf(0.025 / tries) * self.chance
        return max(min(low, 0.5) if lucky else low, 0), min(self.auc + stats.norm.isf(0.025) * self.error, 1)


def _oriented(scored: Scored, member: np.ndarray, tries: int) -> Scored:
    inverted = Separation.of(scored.score, member[scored.positions], scored.weight).inverted(tries)
    return scored._replace(score=-scored.score) if inverted else scored


def _within(scored: Scored, mask: np.ndarray, member: np.ndarray) -> Scored | None:
    own = mask[scored.positions]
    positions = scored.positions[own]
    if min(member[positions].sum(), (~member[positions]).sum()) < LEAST_A_SIDE:
        return None
    return scored._replace(positions=positions, weight=scored.weight[own], score=scored.score[own])


def _strongest(every: Sequence[Scored], member: np.ndarray, tries: int) -> tuple[Scored, dict[str, Any]]:
    every = [_oriented(scored, member, tries) for scored in every]
    found = [Separation.of(scored.score, member[scored.positions], scored.weight) for scored in every]
    best = int(np.argmax([separation.auc for separation in found]))
    low, high = found[best].interval(tries)
    figures = {"leakage": max(found[best].auc, 0.5), "leakage_lo": low, "leakage_hi": max(high, 0.5)}
    return every[best], {key: float(value) for key, value in figures.items()} | {
        "worst_attack": every[best].choice.label
    }


def _attack_row(scored: Scored, member: np.ndarray) -> tuple[dict[str, Any], pd.DataFrame]:
    trials, attack = (scored.score, member[scored.positions], scored.weight), scored.choice.make()
    separation = Separation.of(*trials)
    rates, curve = metrics.pooled([trials], separation.auc)
    row = {"attack": scored.choice.label, "access": attack.access, "knowledge": attack.knowledge, "auc": separation.auc}
    row |= dict(zip(("auc_lo", "auc_hi"), separation.interval(), strict=True))
    row["tpr_at_10pct_fpr"] = curve.tpr[curve.fpr <= 0.1 + 1e-9].max()
    return row | rates | {"queries_per_graph": scored.queries}, curve.assign(attack=scored.choice.label)


def summarise(
    population: Population, every: Sequence[Scored], blind: np.ndarray, graphs: pd.DataFrame, flags: set[str]
) -> Assessment:
    """`graphs` has a row for each graph given. Those of the population, in its order, are not `left_out`."""
    member, y = population.member, population.data.y
    widest = [scored for scored in every if len(scored.positions) == len(member)]
    overall = _strongest(widest, member, len(every))[0]
    exposure = outscored(overall.score, member, overall.weight)
    classes = []
    for label in np.unique(y):
        own = y == label
        row = {
            "class": population.data.class_names[label],
            "members": member[own].sum(),
            "non_members": (~member)[own].sum(),
        }
        if within := [found for scored in every if (found := _within(scored, own, member))]:
            row |= _strongest(within, member, len(every) * len(np.unique(y)))[1]
            # A rare class has other scores than the rest, so a graph is set against the non-members of its own.
            exposure[own] = outscored(overall.score[own], member[own], overall.weight[own])
        classes.append(row)
    graphs = graphs.assign(exposure=np.nan, score=np.nan, attack=overall.choice.label)
    graphs.loc[~graphs.left_out, ["exposure", "score"]] = np.column_stack([exposure, overall.score])
    unaided = Separation.of(blind, member, np.ones(len(member)))
    if unaided.auc > max(LEAST_SHIFT, 0.5 + stats.norm.isf(SHIFT_LEVEL) * unaided.chance):
        flags = flags | {"shifted"}
    rows, curves = zip(*(_attack_row(scored, member) for scored in every), strict=True)
    columns = ["class", "members", "non_members", "leakage", "leakage_lo", "leakage_hi", "worst_attack"]
    return Assessment(
        **_strongest(every, member, len(every))[1],
        blind_auc=unaided.auc,
        flags=tuple(flag for flag in FLAGS if flag in flags or (flag == "overlap" and graphs.left_out.any())),
        attacks=pd.DataFrame(rows).sort_values("auc", ascending=False, kind="stable", ignore_index=True),
        classes=pd.DataFrame(classes).reindex(columns=columns),
        graphs=graphs.sort_values(["exposure", "score"], ascending=False, kind="stable", ignore_index=True),
        roc=pd.concat(curves, ignore_index=True)[["attack", "fpr", "tpr"]],
    )
