"""The jobs that `targets.py` times. It runs this file under each version of Leakboard, so it uses only the public API.

Each job yields rows of figures. `seconds` are core-seconds, and leave out importing and compiling unless the job says
otherwise.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv, global_mean_pool

import bench

FLAGSHIP = {
    "ENZYMES": {"models": ["gcn"], "public": 120, "lr": 0.03},
    "BACE": {"models": ["gine"], "public": 296, "lr": 0.003},
}
WRAPPED = ["hamp(gamma=0.279, alpha=1.74e-05)", "randomized_smoothing(sigma=0.0346)", "split_ai(withheld=6)"]
LEAKAGES = ["leakage", "label_only_leakage", "weights_leakage"]


def entries(dataset, specs, **changes):
    """Entries of the flagship, one after another as on a board, with the default attacks."""
    with tempfile.TemporaryDirectory() as cache:
        settings = FLAGSHIP[dataset] | {"datasets": [dataset], "epochs": 100, "judged": 500, "jobs": 0, "cache": cache}
        settings |= changes
        bench.run(**settings | {"rounds": 1, "epochs": 1, "train_size": 12})  # compiles the kernels
        for spec in specs:
            start = time.process_time()
            board = bench.run(defenses=[spec], **settings).leaderboard.set_index("defense")
            seconds = time.process_time() - start
            work = f"{spec.partition('(')[0]} on {dataset}, {board.members[spec]} members"
            yield {"work": work, "seconds": seconds, **board.loc[spec, LEAKAGES]}


def fingerprints(smiles):
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    generator = GetMorganGenerator(radius=2, fpSize=2048)
    return [generator.GetFingerprintAsNumPy(Chem.MolFromSmiles(text)) for text in smiles]


def train_forest(rows):
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(random_state=0).fit(fingerprints(rows.smiles), rows.p_np)
    return lambda smiles: forest.predict_proba(fingerprints(smiles))


def forest_molecules():
    """300 members and 300 non-members of BBBP, all of them valid and distinct."""
    from rdkit import Chem, RDLogger

    RDLogger.DisableLog("rdApp.*")
    table = pd.read_csv(Path(os.environ["LEAKBOARD_DATA"], "BBBP.csv"))[["smiles", "p_np"]].dropna()
    molecules = table.smiles.map(Chem.MolFromSmiles).dropna()
    canonical = molecules.map(lambda molecule: Chem.MolToSmiles(molecule, isomericSmiles=False))
    table = table.loc[canonical.drop_duplicates(keep=False).index].sample(600, random_state=0)
    return table[:300], table[300:]


def assessments(name, train, members, non_members, variants, **settings):
    model = train(members)
    bench.assess(model, members[:30], non_members[:30], **settings)  # imports and compiles
    for with_train in variants:
        start = time.process_time()
        result = bench.assess(model, members, non_members, train=train if with_train else None, **settings)
        work = f"assess {name} {'with' if with_train else 'without'} train="
        yield {"work": work, "seconds": time.process_time() - start, "leakage": result.leakage}


class PlainGcn(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = GCNConv(21, 64)
        self.second = GCNConv(64, 64)
        self.head = torch.nn.Linear(64, 6)

    def forward(self, x, edge_index, batch):
        x = self.second(self.first(x, edge_index).relu(), edge_index).relu()
        return self.head(global_mean_pool(x, batch))


def train_gcn(graphs):
    model = PlainGcn()
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        for batch in DataLoader(graphs, 64, shuffle=True):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(batch.x, batch.edge_index, batch.batch), batch.y).backward()
            optimiser.step()
    return model


def gcn_assessments(graphs_file):
    torch.manual_seed(0)
    graphs = torch.load(graphs_file, weights_only=False)
    return assessments("a PyG model", train_gcn, graphs[:150], graphs[-150:], [True])


def first_board():
    """`make bench` after the install: the whole command with its workers, and with no compiled kernel."""
    with tempfile.TemporaryDirectory() as folder:
        empty_caches = {"NUMBA_CACHE_DIR": f"{folder}/kernels", "LEAKBOARD_CACHE": f"{folder}/store"}
        command = [sys.executable, "-P", "-c", "from bench.cli import main; main()", "run", "quick", "--out", "board"]
        subprocess.run(command, cwd=folder, env=os.environ | empty_caches, check=True, stdout=sys.stderr)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        yield {"work": "make bench", "seconds": usage.ru_utime + usage.ru_stime}


JOBS = {
    "bace": lambda _: entries("BACE", ["none"]),
    "forest": lambda _: assessments("a forest", train_forest, *forest_molecules(), [False, True], label="p_np"),
    "gcn": gcn_assessments,
    "quick": lambda _: first_board(),
    "enzymes": lambda _: entries("ENZYMES", ["none"]),
    # With a third of the flagship's members, because the release would take most of an hour over these.
    "wrapped": lambda _: entries("ENZYMES", ["none", *WRAPPED], train_size=40),
}

if __name__ == "__main__":
    for row in JOBS[sys.argv[1]](sys.argv[2]):
        print(json.dumps(row), flush=True)
