"""Data and shortcuts that several test files use."""

import subprocess
import sys
import textwrap
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import bench
from bench.attacks.observer import Observer
from bench.cli import main
from bench.data.cleaning import prepare
from bench.data.digits import read_digits
from bench.data.pyg import read_pyg
from bench.data.sources import read_source
from bench.memo import no_memo
from bench.plugins.built_in import BUILT_IN_DEFENSES
from bench.plugins.registry import Registry
from bench.training.fitting import fit_stack

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, str(ROOT / "run_bench.py")]
CSV_FILES = ("leaderboard.csv", "attacks.csv", "runs.csv", "roc.csv", "scores.csv.gz")
PREAMBLE = """\
import os
from dataclasses import dataclass, replace
import numpy as np
import torch
from bench import *
"""


@cache
def digits():
    return prepare(read_digits(), standardise=True)


@cache
def registry():
    """The built-in defenses and attacks. A defense that was submitted to a board is checked in test_boards.py."""
    found = Registry()
    found.defenses = {name: plugin for name, plugin in found.defenses.items() if name in BUILT_IN_DEFENSES}
    return found


def stack_of(spec):
    return [choice.make() for choice in registry().stacks(spec)[0]]


def fit(spec, graphs, memo=no_memo, **recipe):
    stack = stack_of(spec) if isinstance(spec, str) else spec
    return fit_stack(stack, bench.Recipe(graphs=graphs, **{"classes": 10, "epochs": 3} | recipe), memo)


def random_graphs(count=80, classes=3, features=8, seed=0):
    """Paths whose features carry a weak sign of the class."""
    generator, graphs = torch.Generator().manual_seed(seed), []
    for i in range(count):
        nodes, y = 2 + i % 4, i % classes
        x = torch.randn(nodes, features, generator=generator)
        x[:, y] += 0.8
        path = torch.arange(nodes).unfold(0, 2, 1).T
        graphs.append(Data(x=x, edge_index=torch.cat([path, path.flip(0)], 1), y=torch.tensor([y])))
    return graphs


def dataset_of(graphs):
    return prepare(read_pyg(graphs, "graphs"), standardise=False)


def write_tu(folder, graphs=None):
    graphs = graphs or random_graphs()
    starts = np.cumsum([0] + [len(g.x) for g in graphs])
    tables = {
        "A": [edge for g, start in zip(graphs, starts, strict=False) for edge in (g.edge_index.T + start + 1).tolist()],
        "graph_indicator": [[i + 1] for i, g in enumerate(graphs) for _ in g.x],
        "graph_labels": [[int(g.y)] for g in graphs],
        "node_attributes": [[round(value, 4) for value in row] for g in graphs for row in g.x.tolist()],
        "node_labels": [[node % 2] for g in graphs for node in range(len(g.x))],
    }
    folder.mkdir(parents=True)
    for name, rows in tables.items():
        (folder / f"{folder.name}_{name}.txt").write_text("".join(", ".join(map(str, row)) + "\n" for row in rows))
    return folder


def observer_of(predict, dataset, memo=no_memo):
    return Observer(dataset, lambda purpose: predict, memo, run_seed=0, model_seed=0)


def oracle_of(log_probs, y):
    """Of a model that gives these answers."""
    log_probs = torch.as_tensor(np.asarray(log_probs, float))
    dataset = dataset_of(random_graphs(max(len(y), log_probs.shape[1]), log_probs.shape[1], features=10))
    observer = observer_of(lambda queries: log_probs[:, None], dataset.take(np.arange(len(y))).relabelled(y))
    return bench.Oracle(observer, np.arange(len(y)), "probabilities", 1, "test")


def write_plugin(name, body):
    path = Path(f"{name}.py")
    path.parent.mkdir(exist_ok=True)
    path.write_text(PREAMBLE + textwrap.dedent(body))
    return path


def run(dataset, **settings):
    """In this process, briefly."""
    return bench.run(
        **{"datasets": [dataset], "epochs": 3, "rounds": 1, "jobs": 0, "attacks": ["gap", "loss"]} | settings
    )


def cli(*arguments):
    """The command's exit status, in this process."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["leakboard", *map(str, arguments)])
        patch.setattr("signal.signal", lambda *_: None)
        main()
    return stop.value.code


def command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def csv_bytes(folder):
    return {name: Path(folder, name).read_bytes() for name in CSV_FILES}


def count_trainings(monkeypatch):
    """A list that gets the recipe of each Lightning run in this process."""
    from bench.training import lightning

    recipes, real = [], lightning.fit_model
    monkeypatch.setattr(lightning, "fit_model", lambda recipe, *rest: recipes.append(recipe) or real(recipe, *rest))
    return recipes


def molecule_rows(count=160):
    """Distinct SMILES, each with whether it ends in N or Cl. Every fifth label is wrong, so that models memorise."""
    parts = ("c1ccccc1", "C1CCOCC1", "C=C", "C1CC1"), ("C", "CC", "CC(C)", "C(=O)C", "CCC(F)"), ("C", "O", "N", "Cl")
    texts = [f"{core}{chain}C{length}{end}" for length in ("", "CCCC") for core, chain, end in product(*parts)]
    return [(text, int(("N" in text or "Cl" in text) != (i % 5 == 0))) for i, text in enumerate(texts[:count])]


def write_molecules(name="screen.csv", rows=None):
    Path(name).write_text("smiles,active\n" + "".join(f"{text},{y}\n" for text, y in rows or molecule_rows()))
    return str(name)


def read_table(path, **columns):
    return prepare(read_source(str(path), None, Path("cache"), **columns), standardise=True)


def assay_table(count=160):
    """Two numbers and two yes/no tasks with gaps. Each follows from the molecule, but for noise to memorise."""
    rng, table = np.random.default_rng(0), pd.DataFrame({"smiles": [text for text, _ in molecule_rows(count)]})
    ring, polar = table.smiles.str.contains("c1"), table.smiles.str.contains("N|O")
    table["logD"] = (100 + 30 * ring - 20 * polar + rng.normal(0, 8, count)).round(2)
    table["clearance"] = (polar + rng.normal(0, 0.3, count)).round(3).mask(np.arange(count) % 3 == 0)
    table["toxic"] = (ring ^ (rng.random(count) < 0.1)).astype("Int64").mask(np.arange(count) % 5 == 0)
    table["soluble"] = np.where(polar ^ (rng.random(count) < 0.1), "yes", "no")
    return table
