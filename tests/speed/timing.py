"""What the benchmarks share."""

import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bench import Perturbation
from bench.attacks.observer import Observer
from bench.data.cleaning import prepare
from bench.data.sources import read_source
from bench.data.splits import draw_population
from bench.memo import no_memo
from bench.models.predictor import ModelPredictor
from bench.running.machine import Machine
from bench.running.worker import Workers
from bench.training.lightning import fit_model

OUT = Path("leaderboards/local")
COPIES = 1000


def seconds(work, repeats):
    """The median of several timings."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.median(times)


def population_of(name, edges=False):
    machine = Machine.resolve()
    dataset = prepare(read_source(name, machine.data_dir, machine.cache), standardise=True)
    return draw_population(dataset.view(edges=edges, codes=False), None, 0)


def members_of(population):
    return [population.data(i) for i in range(len(population) // 4)]


def typical(population):
    """The positions of a small, a middling and a large graph."""
    return np.argsort(population.sizes)[[int(share * len(population)) for share in (1 / 6, 1 / 2, 5 / 6)]]


def observer_of(model, population, device="cpu"):
    return Observer(population, lambda _: ModelPredictor(model, device), no_memo, run_seed=0, model_seed=0)


def votes(model, population, positions, copies, device="cpu"):
    return observer_of(model, population, device).votes(Perturbation(0.5, copies), positions)


def epoch_seconds(train, epochs):
    """What one more epoch costs `train(epochs)`. A callback that timed it would take the product off its fast path."""
    train(1)
    return (seconds(partial(train, 1 + epochs), 1) - seconds(partial(train, 1), 1)) / epochs


def trainer_of(recipe, device="cpu"):
    return lambda epochs: fit_model(replace(recipe, epochs=epochs), device)[0]


def in_new_worker(function, *arguments):
    with closing(Workers()) as workers:
        return workers.call(partial(function, *arguments))


def publish(name, frame):
    OUT.mkdir(parents=True, exist_ok=True)
    frame.to_csv(OUT / f"{name}.csv", index=False, float_format="%.4g")
    print(frame.round(3).to_string(index=False), end="\n\n", flush=True)
