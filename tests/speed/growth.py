"""How the reference attacks grow with the population and the rounds. Each row is from a new process."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from bench.attacks.experiment import Experiment, KnownModel, run_attack
from bench.data.splits import deal_quarters, draw_population
from bench.models.gnn import GNN
from tests.speed.timing import in_new_worker, observer_of, publish, seconds
from tests.support import dataset_of, random_graphs, registry

ATTACKS = ("lira", "rmia", "stacked")


def peak_megabytes():
    """On Linux. `getrusage` would not do: a child starts from its parent's peak."""
    status = Path("/proc/self/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024 if status.exists() else np.nan


def growth(graphs, rounds):
    """For the four targets of one round, once every model's answers are known."""
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    population, shown = draw_population(dataset_of(random_graphs(graphs)), graphs // 4, 0), np.arange(graphs)
    observers = [observer_of(GNN("gcn", population.features, 3), population) for _ in range(4)]
    taken = []
    for spec in ATTACKS:
        attack = registry().attack_choices(spec)[0].make()

        def one_round(seed, rounds=rounds, attack=attack):
            members = {(r, q): deal_quarters(population.y, seed, r) == q for r in range(1, rounds) for q in range(4)}
            known = [KnownModel(observers[(r + q) % 4], shown, member, r) for (r, q), member in members.items()]
            return [run_attack(attack, Experiment(target, shown, known)) for target in observers]

        one_round(0, 3)
        taken.append(seconds(lambda work=one_round: work(1), 1))
    return graphs, rounds, *taken, peak_megabytes()


if __name__ == "__main__":
    rows = [in_new_worker(growth, *size) for size in ((1000, 3), (10_000, 3), (40_000, 3), (1000, 30))]
    publish("growth", pd.DataFrame(rows, columns=["graphs", "rounds", "lira_s", "rmia_s", "stacked_s", "peak_mb"]))
