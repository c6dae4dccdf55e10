"""One training under each kind of defense, in core-seconds, in turns with the last release."""

import pandas as pd
import torch

from tests.speed.release import RELEASE, python, sources
from tests.speed.timing import members_of, population_of, publish

TURNS = 5
SPECS = (
    "none",
    "label_smoothing",
    "relax_loss",
    "feature_noise",
    "drop_edge",
    "early_stopping",
    "mist",
    "adv_reg(steps=25)",
)
WORK = [*(f"ENZYMES gcn 0.01 50 {spec}" for spec in SPECS), "BBBP gine 0.003 30 none"]
WORKER = """
import sys, time, torch
from bench import Recipe
from bench.plugins.registry import Registry
from bench.training.lightning import fit_model
from bench.training.recipe import Architecture
members, registry = torch.load(sys.argv[1], weights_only=False), Registry()
for line in sys.stdin:
    dataset, model, lr, epochs, spec = line.split()
    graphs, numbers = members[dataset], {"lr": float(lr), "epochs": int(epochs)}
    recipe = Recipe(graphs=graphs, classes=max(int(g.y) for g in graphs) + 1, model=Architecture(model), **numbers)
    torch.manual_seed(0)
    recipe, start = registry.stacks(spec)[0][0].make().configure(recipe), time.process_time()
    fit_model(recipe, "cpu")
    print(time.process_time() - start, flush=True)
"""


def seconds(worker, work):
    print(work, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


if __name__ == "__main__":
    with sources() as codes:
        members = {name: members_of(population_of(name, edges=name == "BBBP")) for name in ("ENZYMES", "BBBP")}
        torch.save(members, file := f"{codes[RELEASE]}/members.pt")
        with python(codes[RELEASE], WORKER, file) as old, python(codes["now"], WORKER, file) as new:
            rows = [(work, seconds(old, work), seconds(new, work)) for work in WORK[:1] + WORK * TURNS][1:]
    frame = pd.DataFrame(rows, columns=["work", "old_s", "new_s"]).eval("faster = old_s / new_s")
    frame["times_none"] = frame.new_s / frame.new_s.where(frame.work == WORK[0]).ffill()
    publish("training", frame.groupby("work", sort=False).median().reset_index())
