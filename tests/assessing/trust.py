"""Measure the figures under "How far it can be trusted" in docs/assessing.md.

python -m tests.assessing.trust [unseen] [simulated] [forest]
"""

import os
import runpy
import sys
from contextlib import chdir, redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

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
    names = ("leakage", "worst_class_leakage", "analog_leakage", "leaks", "sound")
    row = {name: getattr(result, name) for name in names}
    return row | {"best_attack": result.attacks.auc.max(), "costly_skipped": bool(result.skipped)} | more


def assess_predictions(table, label):
    """Assess a table as `leakboard assess` does, but draw no page."""
    table.to_csv("p.csv")
    with patch("bench.assessing.table.write_assessment", return_value=[]):
        result, _ = assess_table(Path("p.csv"), Path("out"), [label], smiles=None, structures=False)
    return result


def answers_of(module):
    """Return a function that calls the module, so that no time goes into attacking its weights."""
    return lambda batch: bench.call_model(module, batch)


def unseen():
    """GCNs on ENZYMES, against two sets of graphs that they never saw, and against their members."""
    data = prepare(read_source("ENZYMES", DATA, Path("cache")), standardise=True)
    for seed in range(2):
        random = np.random.default_rng(seed)
        graphs = [data.data(position) for position in random.permutation(len(data))]
        with seeded(seed):
            recipe = bench.Recipe(graphs=graphs[:150], classes=6, epochs=100, seed=seed)
            model = answers_of(fit_model(recipe, "cpu")[0])
        yield figures(bench.assess(model, graphs[:150], graphs[150:375]), case="members")
        for _ in range(3):
            others = [graphs[position] for position in 150 + random.permutation(len(graphs) - 150)]
            yield figures(bench.assess(model, others[:225], others[225:]), case="unseen")


def simulated():
    """500 rows a side, a fifth of them in the rare class. Margins are normal, so the true AUC is known."""
    member = np.arange(1000) % 2
    for truth, count in ((0.5, 40), (0.65, 20)):
        for seed in range(count):
            random = np.random.default_rng(seed)
            y = random.random(1000) < 0.2
            margin = random.normal(2 + member * np.sqrt(2) * stats.norm.ppf(truth))
            table = pd.DataFrame({"member": member, "label": y, "p": special.expit(margin * (2 * y - 1))})
            result = assess_predictions(table, "label")
            yield figures(result, case=truth, covered=result.leakage_lo <= truth <= result.leakage_hi)


def forest():
    """The manual's forest, on BBBP."""
    RDLogger.DisableLog("rdApp.*")
    table = pd.read_csv(DATA / "BBBP.csv").dropna(subset="smiles").rename(columns={"p_np": "active"})
    table[table.smiles.map(Chem.MolFromSmiles).notna()].to_csv("screen.csv")
    variables = runpy.run_path(example("assessing.md", "forest"))
    yield figures(variables["result"], case="with train")

    rows = pd.concat([variables["members"].assign(member=1), variables["non_members"].assign(member=0)])
    model = variables["train"](variables["members"])
    yield figures(assess_predictions(rows.assign(p=model(rows.smiles)[:, 1]), "active"), case="predictions alone")


if __name__ == "__main__":
    for check in (unseen, simulated, forest):
        if check.__name__ in sys.argv or len(sys.argv) == 1:
            with TemporaryDirectory() as folder, chdir(folder), redirect_stderr(StringIO()):
                groups = pd.DataFrame(check()).groupby("case")
            print(check.__doc__, groups.mean().round(3).to_string(), groups.sem().round(3).to_string(), sep="\n")
