"""`make speed`: the product against its plain twins, side by side in one worker, so on one thread."""

import time
import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from scipy.stats import gmean
from torch import nn

from bench import Perturbation, Recipe
from bench.attacks.observer import Observer
from bench.data.preparing import prepare
from bench.data.sources import read_source
from bench.data.splits import draw_population
from bench.memo import forgetful
from bench.models.gnn import GNN, MODELS
from bench.models.predictor import ModelPredictor
from bench.running.api import Machine
from bench.running.worker import Workers
from bench.training.collate import Collator
from bench.training.lightning import fit_model
from bench.training.recipe import Architecture
from defenses.dp_sgd import DPSGD
from defenses.feature_noise import FeatureNoise
from tests.reference import plain

DATASETS = ("ENZYMES", "PROTEINS_full", "DD")
OUT = Path("leaderboards/local")
COPIES = 1000
SIZE_QUANTILES = (1 / 6, 1 / 2, 5 / 6)


class OwnModel(nn.Module):
    """The same layers in a class that the harness does not know."""

    def __init__(self, gnn):
        super().__init__()
        self.convs, self.head = gnn.convs, gnn.head

    def forward(self, x, edge_index, batch):
        return plain.logits(self, x, edge_index, batch)


class EpochClock(pl.Callback):
    def __init__(self):
        self.ends = []

    def on_train_epoch_end(self, trainer, module):
        self.ends.append(time.perf_counter())

    def median(self):
        return np.median(np.diff(self.ends))


def seconds(work, repeats):
    """The median of several timings."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.median(times)


def population_of(name):
    machine = Machine.resolve()
    return draw_population(prepare(read_source(name, machine.data_dir, machine.cache), standardise=True), None, 0)


def votes(model, population, positions, copies):
    observer = Observer(population, lambda purpose: ModelPredictor(model), forgetful, run_seed=0, model_seed=0)
    return observer.votes(Perturbation(0.5, copies), positions)


def epoch_seconds(recipe):
    clock = EpochClock()
    model, _ = fit_model(replace(recipe, callbacks=(lambda: clock,)), "cpu")
    return clock.median(), model


def floor_seconds(name, graphs):
    """A query's matrix products at the rate of a large one. The first layer counts only non-zero features."""
    left, right = torch.randn(2048, 64), torch.randn(64, 64)
    rate = 2 * 2048 * 64 * 64 / seconds(partial(torch.mm, left, right), 200)
    first, later = {"gcn": (1, 1), "gat": (1, 1), "sage": (2, 2), "gin": (1, 3)}[name]
    return np.mean([2 * 64 * (first * int(g.x.count_nonzero()) + later * 64 * len(g.x)) for g in graphs]) / rate


def dp_seconds(recipe):
    recipe = DPSGD(noise_multiplier=1.0).configure(recipe)
    model = recipe.model(recipe)
    step, collate, positions = recipe.step(recipe, model), Collator(recipe.graphs), range(64)

    def tuned():
        step.optimizer.zero_grad()
        step.backward(collate(positions), 0)
        step.optimizer.step()

    return seconds(partial(plain.private_step, model, step.optimizer, recipe.graphs[:64]), 5), seconds(tuned, 15)


def measure(dataset):
    """Rows of speed.csv and of floor.csv."""
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    population = population_of(dataset)
    members = [population.data(i) for i in range(len(population) // 4)]
    asked = np.argsort(population.sizes)[[int(q * len(population)) for q in SIZE_QUANTILES]]
    graphs, few = [population.data(i) for i in asked], 4 if dataset == "DD" else 12
    rows, floors = [], []
    for name in MODELS:
        recipe = Recipe(graphs=members, classes=population.classes, model=Architecture(name), epochs=few)
        own = replace(recipe, model=lambda r, name=name: OwnModel(GNN(name, r.features, r.classes)))
        clock = EpochClock()
        plain.train(recipe.model(recipe), members, few, callbacks=[clock])
        epoch, model = epoch_seconds(replace(recipe, epochs=50))
        votes(model, population, asked, 2)  # compiles

        def plain_query(model=model):
            return [plain.log_probs(model, plain.perturbed_copies(g, COPIES, 0.5)).argmax(1) for g in graphs]

        twin = seconds(plain_query, 1 if dataset == "DD" else 3) / len(asked)
        query = seconds(partial(votes, model, population, asked, COPIES), 5) / len(asked)
        timings = {
            "query": (twin, query),
            "train": (clock.median(), epoch),
            "dp": dp_seconds(recipe),
            "query_own_model": (
                twin,
                seconds(partial(votes, OwnModel(model), population, asked, COPIES), 1) / len(asked),
            ),
            "train_own_model": (clock.median(), epoch_seconds(own)[0]),
            "train_augmented": (clock.median(), epoch_seconds(FeatureNoise().configure(recipe))[0]),
        }
        rows += [(work, dataset, name, a, b, a / b) for work, (a, b) in timings.items()]
        floor = floor_seconds(name, graphs)
        floors.append((dataset, name, query / COPIES * 1e6, floor * 1e6, query / COPIES / floor))
    return rows, floors


def peak_megabytes():
    """On Linux. `getrusage` would not do: a child starts from its parent's peak."""
    status = Path("/proc/self/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024 if status.exists() else np.nan


def scaling(population, work, graphs, copies):
    """Seconds and the process's peak memory in MB, for GAT on DD. The largest graph is always among those used."""
    positions = np.array([population.sizes.argmax(), *range(graphs - 1)])
    model = GNN("gat", population.features, population.classes)
    if work == "query":
        votes(model, population, positions[-1:], 2)
        taken = seconds(partial(votes, model, population, positions, copies), 1)
    else:
        members = [population.data(i) for i in positions]
        taken = epoch_seconds(Recipe(graphs=members, classes=2, model=Architecture("gat"), epochs=6))[0]
    peak = peak_megabytes()
    return work, graphs, int(population.sizes[positions].sum()), copies, taken, peak


def in_new_worker(function, *arguments):
    with closing(Workers()) as workers:
        return workers.call(partial(function, *arguments))


def main():
    OUT.mkdir(parents=True, exist_ok=True)
    measured = [in_new_worker(measure, dataset) for dataset in DATASETS]
    columns = ["work", "dataset", "model", "plain_s", "tuned_s", "ratio"]
    speed = pd.DataFrame([row for rows, _ in measured for row in rows], columns=columns)
    columns = ["dataset", "model", "query_us", "floor_us", "times_floor"]
    floor = pd.DataFrame([row for _, rows in measured for row in rows], columns=columns)
    sizes = [("query", 25, 100), ("query", 25, 1000), ("query", 250, 100), ("train", 100, 0), ("train", 1000, 0)]
    columns = ["work", "graphs", "nodes", "perturbations", "seconds", "peak_mb"]
    largest = population_of("DD")
    growth = pd.DataFrame([in_new_worker(scaling, largest, *size) for size in sizes], columns=columns)
    for name, frame in (("speed", speed), ("floor", floor), ("scaling", growth)):
        frame.to_csv(OUT / f"{name}.csv", index=False, float_format="%.4g")
    ratios = speed.pivot(index=["dataset", "model"], columns="work", values="ratio")[speed.work.unique()]
    summary = ratios.agg([gmean, "min"])
    print(*(frame.round(2).to_string() for frame in (ratios, summary, floor, growth)), sep="\n\n")


if __name__ == "__main__":
    main()
