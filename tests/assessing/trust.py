"""The figures of docs/assessing.md: `python -m tests.assessing.trust [unseen] [simulated] [forest]`."""

import os
import runpy
import sys
from contextlib import chdir, redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from rdkit import Chem, RDLogger
from scipy import special, stats

import bench
from bench.assessing.table import assess_table
from bench.data.cleaning import prepare
from bench.data.sources import read_source
from bench.training.lightning import fit_model
from bench.training.seeded import seeded
from tests.test_docs import example

DATA = Path(os.environ["LEAKBOARD_DATA"]).resolve()


def figures(result, **more):
    names = ("leakage", "worst_class_leakage", "weights_leakage", "analog_leakage", "leaks", "sound")
    best = result.attacks.auc[result.attacks.access != "weights"].max()
    return {name: getattr(result, name) for name in names} | {"best_attack": best} | more


def unseen():
    """GCNs on ENZYMES, against two sets of graphs that they never saw, and against their members."""
    data = prepare(read_source("ENZYMES", DATA, Path("cache")), standardise=True)
    for seed in range(2):
        rng = np.random.default_rng(seed)
        graphs = [data.data(i) for i in rng.permutation(len(data))]
        with seeded(seed):
            model = fit_model(bench.Recipe(graphs=graphs[:150], classes=6, epochs=100, seed=seed), "cpu")[0]
        yield figures(bench.assess(model, graphs[:150], graphs[150:375]), case="members")
        for _ in range(5):
            others = [graphs[i] for i in 150 + rng.permutation(len(graphs) - 150)]
            yield figures(bench.assess(model, others[:225], others[225:]), case="unseen")


def simulated():
    """500 rows a side, a fifth of them in the rare class. Margins are normal, so the true AUC is known."""
    for truth, count in ((0.5, 40), (0.65, 20)):
        for seed in range(count):
            rng, member = np.random.default_rng(seed), np.arange(1000) % 2
            y, margin = rng.random(1000) < 0.2, rng.normal(2 + member * np.sqrt(2) * stats.norm.ppf(truth))
            pd.DataFrame({"member": member, "label": y, "p": special.expit(margin * (2 * y - 1))}).to_csv("p.csv")
            result = assess_table(Path("p.csv"), Path("out"), ["label"], None, False)[0]
            yield figures(result, case=truth, covered=result.leakage_lo <= truth <= result.leakage_hi)


def forest():
    """The manual's, on BBBP."""
    RDLogger.DisableLog("rdApp.*")
    table = pd.read_csv(DATA / "BBBP.csv").dropna(subset="smiles").rename(columns={"p_np": "active"})
    table[table.smiles.map(Chem.MolFromSmiles).notna()].to_csv("screen.csv")
    made = runpy.run_path(example("assessing.md", "forest"))
    yield figures(made["result"], case="with train")
    rows = pd.concat([made["members"].assign(member=1), made["non_members"].assign(member=0)])
    rows.assign(p=made["train"](made["members"])(rows.smiles)[:, 1]).to_csv("p.csv")
    yield figures(assess_table(Path("p.csv"), Path("out"), ["active"], None, False)[0], case="predictions alone")


if __name__ == "__main__":
    for check in (unseen, simulated, forest):
        if check.__name__ in sys.argv or len(sys.argv) == 1:
            with TemporaryDirectory() as folder, chdir(folder), redirect_stderr(StringIO()):
                groups = pd.DataFrame(check()).groupby("case")
            print(check.__doc__, groups.mean().round(3).to_string(), groups.sem().round(3).to_string(), sep="\n")
