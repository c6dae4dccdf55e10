"""How often the 95% intervals hold the truth: `python -m tests.results.coverage [RUNS]`.

Each simulated run draws new graphs, new splits and new models. The truth is the mean over all runs of what the best
attack achieves. Scores go through the functions that make a record's intervals, but the tables that no interval needs
are not made.
"""

import sys
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.results import metrics
from bench.results.blocks import Blocks, Influences, Trials, auc_table_of_one_model, stored_row
from bench.results.frontier import protection
from bench.results.intervals import mean_with_interval, standard_error
from bench.results.leakage import leakage_of
from bench.results.methods import Comparison
from bench.results.record import Record
from bench.results.workload import Workload
from tests.results import simulation

TRIVIAL_UTILITY = 0.3


class Scenario(NamedTuple):
    """A kind of run. With 0 rounds it is the assessment of one model, which then has `non_members`."""

    rounds: int
    members: int
    strength: float
    non_members: int = 0
    rare_factor: float = 1.5

    def population(self, rng):
        if self.rounds:
            return simulation.board_population(rng, self.members, self.rounds, self.rare_factor)
        return simulation.assessed_population(rng, self.members, self.non_members, self.rare_factor)


def trials_of(population, scores, mask):
    """Return one attack's trials on each target, for the graphs of a mask."""
    trials = []
    for target, (_, _, positions) in enumerate(simulation.places_of(population)):
        model = target if population.rounds else 0
        positions = positions[mask[positions]]
        member = population.member[model, positions]
        trials.append(Trials(positions, scores[None, model, positions], member, np.ones(len(positions))))
    return trials


def runs_of(population, scores_by_attack, mask):
    """Return the rows of `runs.csv` for the graphs of a mask."""
    blocks = Blocks(population.y)
    rows = []
    for attack, scores in scores_by_attack.items():
        trials = trials_of(population, scores, mask)
        table = blocks.auc_table(trials)
        error = standard_error(table if population.rounds else auc_table_of_one_model(trials))
        for (round_, quarter, _), scored, auc in zip(
            simulation.places_of(population), trials, table.mean(1), strict=True
        ):
            pairs = max(scored.member.sum() * (~scored.member).sum(), 1)
            chance_sd = np.sqrt((len(scored.member) + 1) / (12 * pairs))
            fold = quarter // 2 if population.rounds == 1 else round_
            rows.append((attack, quarter, fold, auc, chance_sd, *error))
    return pd.DataFrame(rows, columns=["attack", "quarter", "fold", "auc", "chance_sd", "auc_error", "auc_freedom"])


def tpr_of(population, scores_by_attack):
    """Return the TPR at 1% false positives of the attack that finds most, with its interval."""
    member = population.member.ravel()
    rates = {}
    for attack, scores in scores_by_attack.items():
        rates[attack] = share_found(scores.ravel(), member)
    best = max(rates, key=rates.get)
    trials = trials_of(population, scores_by_attack[best], np.ones(len(population.y), bool))
    return standard_error(Blocks(population.y).tpr_table(trials)).around_rate(rates[best], member.sum())


def share_found(scores, member):
    """Return the share of the members that score above all but 1% of the non-members."""
    return np.mean(scores[member] > np.quantile(scores[~member], 0.99, method="higher"))


def shares_of_misses(estimates, truth):
    """Return the share of the intervals that lie above the truth, and the share that lie below it."""
    lows, highs = np.array([(estimate.low, estimate.high) for estimate in estimates]).T
    return np.mean(lows > truth + 1e-9), np.mean(highs < truth - 1e-9)


def simulated_entries(scenario, runs):
    """Yield, for each run, its population, its attacks' scores, and its rows of `runs.csv` and `class_runs.csv`."""
    rng = np.random.default_rng(0)
    for _ in range(runs):
        population = scenario.population(rng)
        scores = simulation.attack_scores(rng, population, simulation.confidences(rng, population, scenario.strength))
        by_class = []
        for label, name in enumerate(simulation.CLASS_NAMES):
            by_class.append(runs_of(population, scores, population.y == label).assign(**{"class": name}))
        yield population, scores, runs_of(population, scores, population.y >= 0), pd.concat(by_class)


def leakage_coverage(scenario, entries, estimator=leakage_of):
    """Return the truth and the two shares of misses for each figure, and the share of the runs said to leak."""
    estimates = defaultdict(list)
    for _, scores, runs, class_runs in entries:
        tries = len(scores) * len(simulation.CLASS_NAMES)
        estimates["overall"].append(estimator(runs, len(scores)))
        estimates["rare class"].append(estimator(class_runs[class_runs["class"] == "rare"], tries))
        estimates["worst class"].append(estimator(class_runs, tries, by=("class", "attack")))
    pairs = zip(estimates["overall"], estimates["worst class"], strict=True)
    said_to_leak = np.mean([overall.leaks or worst.leaks for overall, worst in pairs])

    overall = pd.concat([entry[2] for entry in entries]).groupby("attack").auc.mean()
    by_class = pd.concat([entry[3] for entry in entries]).groupby(["class", "attack"]).auc.mean()
    truths = {"overall": overall.max(), "rare class": by_class["rare"].max(), "worst class": by_class.max()}
    if scenario.strength == 0:
        truths = dict.fromkeys(truths, 0.5)
    return {name: (truth, *shares_of_misses(estimates[name], truth)) for name, truth in truths.items()}, said_to_leak


def tpr_coverage(entries):
    """Return the true TPR at 1% false positives, and the two shares of misses."""
    member = np.concatenate([population.member.ravel() for population, *_ in entries])
    rates = []
    for attack in entries[0][1]:
        rates.append(share_found(np.concatenate([scores[attack].ravel() for _, scores, *_ in entries]), member))
    truth = max(rates)
    return truth, *shares_of_misses([tpr_of(population, scores) for population, scores, *_ in entries], truth)


def brief_record(rng, population, dataset, spec, setting):
    """Return a record with only what protection needs, under one attack. `setting` is a strength and a threshold."""
    strength, threshold = setting
    blocks = Blocks(population.y)
    scores = simulation.attack_scores(rng, population, simulation.confidences(rng, population, strength))
    leakage = blocks.auc_table(trials_of(population, scores.get("calibrated", scores["loss"]), population.y >= 0))
    utility = []
    for target, is_right in enumerate(simulation.right_answers(rng, population, threshold)):
        test = simulation.held_out_graphs(population, target)
        accuracy = is_right[test].mean()
        utility.append(blocks.row(test, Influences(accuracy, (is_right[test] - accuracy) / len(test))))
    entry = {"dataset": dataset, "model": "m", "defense": spec, "leaks": True, "trivial_utility": TRIVIAL_UTILITY}
    entry |= {"utility": np.mean(utility), "leakage": max(leakage.mean(), 0.5)}
    return Record(entry, {"blocks": [stored_row("utility", np.array(utility)), stored_row("leakage", leakage)]}, {})


UNDEFENDED = (1.5, -1.0)
METHODS = {
    "strong": [(0.9, -0.9), (0.45, -0.65), (0.2, -0.35)],
    "weak": [(1.1, -0.9), (0.8, -0.65), (0.5, -0.35)],
    "useless": [UNDEFENDED] * 3,
}
"""The settings of each simulated method. Those of the last are `none` trained again."""


def simulated_workloads(scenario, runs):
    """Yield a workload for each run, with `none` and three entries of each of `METHODS`."""
    rng = np.random.default_rng(0)
    for run in range(runs):
        population = scenario.population(rng)
        records = [brief_record(rng, population, str(run), "none", UNDEFENDED)]
        for method, settings in METHODS.items():
            for index, setting in enumerate(settings):
                records.append(brief_record(rng, population, str(run), f"{method}(setting={index})", setting))
        yield Workload(records)


def comparison_coverage(workloads, pooled=1):
    """Return the truth and the two shares of misses for protections and differences, over so many workloads at once."""
    figures = pd.DataFrame([record.entry for workload in workloads for record in workload.records.values()])
    means = figures.groupby("defense")[["utility", "leakage"]].mean()
    kept = (means.utility - TRIVIAL_UTILITY) / (means.utility["none"] - TRIVIAL_UTILITY)
    truths = {"useless": 0.0}
    for method in ("strong", "weak"):
        own = means.index.str.startswith(method)
        truths[method] = protection(
            kept[own].to_numpy(), means.leakage[own].to_numpy(), np.array(means.leakage["none"])
        )

    comparisons = [Comparison(workloads[start : start + pooled]) for start in range(0, len(workloads), pooled)]
    estimates = {method: [comparison.interval(method) for comparison in comparisons] for method in truths}
    estimates["strong - weak"] = [comparison.difference("strong", "weak") for comparison in comparisons]
    truths["strong - weak"] = truths["strong"] - truths["weak"]
    if pooled == 1:
        for figure in ("utility", "leakage"):
            tables = [workload.difference("strong(setting=0)", "none", figure) for workload in workloads]
            estimates[f"{figure}_diff"] = [mean_with_interval(table) for table in tables]
            truths[f"{figure}_diff"] = means[figure]["strong(setting=0)"] - means[figure]["none"]
    return {name: (float(truth), *shares_of_misses(estimates[name], truth)) for name, truth in truths.items()}


LEAKAGE_SCENARIOS = [
    Scenario(rounds=3, members=120, strength=0),
    Scenario(rounds=3, members=120, strength=0.25),
    Scenario(rounds=3, members=120, strength=1.0, rare_factor=1),
    Scenario(rounds=3, members=40, strength=3.5),
    Scenario(rounds=3, members=500, strength=1.0),
    Scenario(rounds=1, members=120, strength=0),
    Scenario(rounds=1, members=120, strength=1.0),
    Scenario(rounds=1, members=500, strength=3.5),
    Scenario(rounds=0, members=300, non_members=300, strength=0),
    Scenario(rounds=0, members=1200, non_members=300, strength=0.45),
    Scenario(rounds=0, members=500, non_members=70, strength=1.5),
    Scenario(rounds=0, members=100, non_members=100, strength=3.5),
]


def as_text(coverages):
    """Write each figure's truth, the share of intervals that held it, and the share whose upper end was too low."""
    texts = []
    for name, (truth, above, below) in coverages.items():
        texts.append(f"{name} {truth:.2f}: {1 - above - below:.1%} (upper end too low in {below:.1%})")
    return "\n  ".join(texts)


def main(runs):
    for scenario in LEAKAGE_SCENARIOS:
        entries = list(simulated_entries(scenario, runs))
        coverages, said_to_leak = leakage_coverage(scenario, entries)
        if scenario.rounds and (~entries[0][0].member).sum() * 0.01 >= metrics.LEAST_FALSE_POSITIVES:
            coverages["TPR"] = tpr_coverage(entries)
        print(f"{scenario}\n  {as_text(coverages)}\n  said to leak: {said_to_leak:.1%}", flush=True)
    for rounds in (3, 1):
        workloads = list(simulated_workloads(Scenario(rounds, members=150, strength=1.5), runs))
        print(f"{rounds} rounds, one workload\n  {as_text(comparison_coverage(workloads))}")
        print(f"{rounds} rounds, four workloads\n  {as_text(comparison_coverage(workloads, pooled=4))}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
