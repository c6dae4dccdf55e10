"""A GPU through PyG's layers, against one core through the kernels: `python -m tests.speed.gpu`."""

from functools import partial

import pandas as pd

from bench import Recipe
from bench.training.recipe import Architecture
from tests.speed.timing import (
    COPIES,
    epoch_seconds,
    in_new_worker,
    members_of,
    population_of,
    publish,
    seconds,
    trainer_of,
    typical,
    votes,
)


def timings(dataset):
    population, rows = population_of(dataset), []
    for model in (Architecture("gcn"), Architecture("gin", 256, 5)):
        recipe, row = Recipe(graphs=members_of(population), classes=population.classes, model=model), []
        for device in ("cpu", "cuda"):
            train = trainer_of(recipe, device)
            query = partial(votes, train(5), population, typical(population), COPIES, device)
            row += [1e3 * epoch_seconds(train, 20), 1e6 * seconds(query, 3) / (3 * COPIES)]
        rows.append((dataset, model.label, *row))
    return rows


if __name__ == "__main__":
    rows = [row for dataset in ("ENZYMES", "DD") for row in in_new_worker(timings, dataset)]
    columns = ["dataset", "model", "cpu_epoch_ms", "cpu_query_us", "gpu_epoch_ms", "gpu_query_us"]
    publish("gpu", pd.DataFrame(rows, columns=columns))
