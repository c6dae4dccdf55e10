"""The product against its plain twins, side by side in one worker, so on one thread."""

import warnings
from dataclasses import replace
from functools import partial
from itertools import product

import pandas as pd
import torch
from scipy.stats import gmean
from torch import nn

from bench import Edit, Recipe
from bench.models.gnn import GNN
from bench.training.collate import Collator
from bench.training.recipe import Architecture
from defenses.dp_sgd import DPSGD
from defenses.feature_noise import FeatureNoise
from tests.reference import plain
from tests.speed.timing import (
    COPIES,
    epoch_seconds,
    in_new_worker,
    members_of,
    observer_of,
    population_of,
    publish,
    seconds,
    trainer_of,
    typical,
    votes,
)

DATASETS, MODELS = ("ENZYMES", "PROTEINS_full", "DD"), ("gcn", "gat", "sage", "gin")
EDITS = {
    Edit("renumber", copies=2): plain.renumbered,
    Edit("drop_nodes", 1, 2): partial(plain.without_nodes, count=1),
    Edit("drop_edges", 0.5, 2): partial(plain.without_edges, share=0.5),
}


class OwnModel(nn.Module):
    """The same layers in a class that the harness does not know."""

    def __init__(self, gnn):
        super().__init__()
        self.convs, self.head = gnn.convs, gnn.head

    def forward(self, x, edge_index, batch):
        return plain.logits(self, x, edge_index, batch)


def dp_seconds(recipe):
    recipe = DPSGD(noise_multiplier=1.0).configure(recipe)
    model = recipe.model(recipe)
    step, collate, positions = recipe.step(recipe, model), Collator(recipe.graphs), range(64)

    def fused():
        step.optimizer.zero_grad()
        step.backward(collate(positions), 0)
        step.optimizer.step()

    return seconds(partial(plain.private_step, model, step.optimizer, recipe.graphs[:64]), 3), seconds(fused, 15)


def query_seconds(model, population, copies):
    asked = typical(population)
    graphs = [population.data(i) for i in asked]
    votes(model, population, asked, 2)  # compiles

    def twin():
        return [plain.log_probs(model, plain.perturbed_copies(graph, copies, 0.5)).argmax(1) for graph in graphs]

    return seconds(twin, 1), seconds(partial(votes, model, population, asked, copies), 3)


def edit_seconds(model, population, edit):
    graphs, observer = [population.data(i) for i in range(len(population))], observer_of(model, population)
    ask, streams = partial(observer.answers, positions=torch.arange(len(graphs)).numpy()), iter(range(1, 4))
    ask(edit)  # compiles

    def twin():
        return plain.log_probs(model, [EDITS[edit](graph) for _ in range(edit.copies) for graph in graphs])

    return seconds(twin, 1), seconds(lambda: ask(replace(edit, stream=next(streams))), 3)


def usual_models(dataset):
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    population, rows = population_of(dataset), []
    members, few = members_of(population), 3 if dataset == "DD" else 20
    for name in MODELS:
        recipe = Recipe(graphs=members, classes=population.classes, model=Architecture(name))
        own = replace(recipe, model=lambda r, name=name: OwnModel(GNN(name, r.features, r.classes)))
        twin, model = epoch_seconds(partial(plain.train, recipe.model(recipe), members), few), trainer_of(recipe)(50)
        query = query_seconds(model, population, COPIES)
        timings = {
            "query": query,
            "train": (twin, epoch_seconds(trainer_of(recipe), 5 * few)),
            "dp": dp_seconds(recipe),
            "query_own_model": (
                query[0],
                seconds(partial(votes, OwnModel(model), population, typical(population), COPIES), 1),
            ),
            "train_own_model": (twin, epoch_seconds(trainer_of(own), few)),
            "train_augmented": (twin, epoch_seconds(trainer_of(FeatureNoise().configure(recipe)), 3 * few)),
        }
        rows += [(work, dataset, name, *timing) for work, timing in timings.items()]
        if dataset == "ENZYMES":
            rows += [("edit", dataset, f"{name}, {e.kind}", *edit_seconds(model, population, e)) for e in EDITS]
    return rows


def other_sizes():
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    rows = []
    for (dataset, name), (width, layers) in product(
        (("BBBP", "gine"), ("ENZYMES", "gcn"), ("ENZYMES", "gin")), ((32, 2), (64, 2), (128, 3), (256, 5))
    ):
        population, model = population_of(dataset, edges=name == "gine"), Architecture(name, width, layers)
        trained = trainer_of(Recipe(graphs=members_of(population)[:150], classes=population.classes, model=model))(5)
        rows.append(("query_sizes", dataset, model.label, *query_seconds(trained, population, COPIES // 2)))
    return rows


if __name__ == "__main__":
    rows = [row for dataset in DATASETS for row in in_new_worker(usual_models, dataset)] + in_new_worker(other_sizes)
    speed = pd.DataFrame(rows, columns=["work", "dataset", "model", "plain_s", "fast_s"]).eval("ratio = plain_s/fast_s")
    publish("speed", speed)
    publish("speed_summary", speed.groupby("work", sort=False).ratio.agg([gmean, "min"]).reset_index())
