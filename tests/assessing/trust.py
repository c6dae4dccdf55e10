"""Whether `assess` agrees with `run`, finds nothing in nothing, and sees a shift: `python -m tests.assessing.trust`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
from torch_geometric.utils import from_smiles

import bench
from bench.data.splits import shadow_of
from bench.hashing import derive_seed
from bench.protocol.suite import load_suite
from bench.running.api import Machine
from bench.training.lightning import fit_model
from bench.training.seeded import seeded
from tests.speed.timing import in_new_worker, publish

SETTINGS = {"datasets": ["ENZYMES"], "epochs": 300, "rounds": 3, "seed": 100}


def target_of(number):
    """A target of the run, its model with the very weights that the run gave it, and the graphs of each quarter."""
    cell = Machine.resolve().plan(load_suite(None, SETTINGS)).cells[0]
    targets = cell.models("clean")
    target = targets[number]
    recipe = replace(target.recipe(), seed=derive_seed(target.seed, "train", 0))
    with seeded(recipe.seed):
        model = fit_model(recipe, "cpu")[0]
    return target, model, [each.recipe().graphs for each in targets if each.round == target.round]


def assessed(number):
    target, model, quarters = target_of(number)
    recipe, members, others = target.recipe(), quarters[target.quarter], quarters[target.quarter ^ 1]
    result = bench.assess(model, members, others, train=lambda g: fit_model(replace(recipe, graphs=g), "cpu")[0])
    return result.leakage, result.attacks.set_index("attack").auc["loss"]


def agreement():
    results = bench.run(**SETTINGS)
    aucs = results.runs.pivot_table("auc", ["round", "quarter"], "attack")[:8]
    found = pd.DataFrame([in_new_worker(assessed, n) for n in range(8)], columns=["assess", "assess_loss"])
    return found.assign(run=aucs[results.leaderboard.worst_attack[0]].array, run_loss=aucs["loss"].array)


def under_the_null(number):
    target, model, quarters = target_of(number)
    result = bench.assess(model, quarters[target.quarter ^ 1], quarters[shadow_of(target.quarter)])
    return result.leakage, result.leakage_lo, result.leakage_hi


def flags_on_bbbp():
    """The larger scaffolds go to the members, as MoleculeNet's split has it."""
    table = pd.read_csv(Machine.resolve().data_dir / "BBBP.csv")
    table["graph"] = [from_smiles(row.smiles).update({"y": row.p_np}) for row in table.itertuples()]
    table = table[[graph.num_nodes > 0 for graph in table.graph]].sample(frac=1, random_state=0)
    graphs = [graph.update({"x": graph.x.float(), "y": torch.tensor([graph.y])}) for graph in table.graph]
    scaffolds = table.smiles.map(MurckoScaffoldSmiles)
    by_scaffold = np.lexsort((scaffolds.factorize()[0], -scaffolds.map(scaffolds.value_counts())))
    rows = []
    for split, order in (("scaffold", by_scaffold), ("random", range(len(graphs)))):
        ordered, cut = [graphs[i] for i in order], len(graphs) * 4 // 5
        model = fit_model(bench.Recipe(graphs=ordered[:cut], classes=2, epochs=20), "cpu")[0]
        result = bench.assess(model, ordered[:cut], ordered[cut:])
        rows.append((split, result.leakage, " ".join(result.flags)))
    return pd.DataFrame(rows, columns=["split", "leakage", "flags"])


if __name__ == "__main__":
    publish("assess_shift", in_new_worker(flags_on_bbbp))
    nulls = [in_new_worker(under_the_null, number) for number in range(10)]
    publish("assess_null", pd.DataFrame(nulls, columns=["leakage", "leakage_lo", "leakage_hi"]))
    publish("assess_agreement", agreement())
