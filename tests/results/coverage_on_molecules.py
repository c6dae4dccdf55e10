"""The coverage of the intervals with real data and real training: `python -m tests.results.coverage_on_molecules FILE`.

FILE is Lipophilicity.csv. Each run draws 400 of its 4,200 molecules, and trains twelve ridge classifiers on their
Morgan fingerprints to tell whether logD is above the median. The models are real, so this also checks what the
simulation leaves out: training on a molecule changes a model's answers about its neighbours.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator

from bench.results.blocks import Blocks
from bench.results.intervals import mean_with_interval
from bench.results.leakage import leakage_of
from bench.results.measured import Answers, GraphFacts
from tests.results import coverage, simulation

RUNS = 300
MEMBERS = 100


def simulated_run(rng, features, is_high, ridge):
    """Train three rounds on a new population. Return the rows of `runs.csv`, and the table of the accuracy."""
    y = np.repeat([0, 1], 2 * MEMBERS)
    drawn = np.concatenate([rng.choice(np.flatnonzero(is_high == side), 2 * MEMBERS, replace=False) for side in (0, 1)])
    quarters = [np.concatenate([rng.permutation(2 * MEMBERS) % 4 for _ in range(2)]) for _ in range(3)]
    member = np.array([dealt == quarter for dealt in quarters for quarter in range(4)])
    population = replace(simulation.board_population(rng, MEMBERS, rounds=3), y=y, member=member)

    kernel = (features[drawn] @ features[drawn].T).astype(float)
    signs = 2 * y - 1
    everything = np.arange(len(y))
    margins = []
    targets = []
    for target, is_member in enumerate(member):
        weights = np.linalg.solve(kernel[is_member][:, is_member] + ridge * np.eye(MEMBERS), signs[is_member])
        output = kernel[:, is_member] @ weights
        margins.append(signs * output)
        trials = simulation.held_out_graphs(population, target)
        targets.append(Answers(*divmod(target, 4), is_member, trials, output > 0, np.column_stack([-output, output])))

    scores = simulation.attack_scores(rng, population, np.array(margins))
    accuracy = Blocks(y).utility_table(targets, GraphFacts(everything, y, everything), "accuracy")
    return coverage.runs_of(population, scores, y >= 0), accuracy


def coverage_of_mean(tables):
    """Return the mean of all runs' tables, and the two shares of their intervals that miss it."""
    truth = np.mean(tables)
    return truth, *coverage.shares_of_misses([mean_with_interval(table) for table in tables], truth)


def main(path):
    table = pd.read_csv(path)
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024)
    features = np.array([generator.GetFingerprintAsNumPy(Chem.MolFromSmiles(text)) for text in table.smiles], "float32")
    features -= features.mean(axis=0)
    is_high = (table.exp > table.exp.median()).to_numpy()
    accuracies = {}
    for ridge in (10, 1000):
        rng = np.random.default_rng(0)
        all_runs, tables = zip(*(simulated_run(rng, features, is_high, ridge) for _ in range(RUNS)), strict=True)
        accuracies[ridge] = np.array(tables)
        leakage = pd.concat(all_runs).groupby("attack").auc.mean().max()
        leakages = [leakage_of(runs, runs.attack.nunique()) for runs in all_runs]
        coverages = {"leakage": (leakage, *coverage.shares_of_misses(leakages, leakage))}
        coverages["accuracy"] = coverage_of_mean(tables)
        print(f"ridge {ridge}\n  {coverage.as_text(coverages)}", flush=True)
    print(coverage.as_text({"paired difference in accuracy": coverage_of_mean(accuracies[10] - accuracies[1000])}))


if __name__ == "__main__":
    main(sys.argv[1])
