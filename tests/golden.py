"""The golden figures, which tie the results of the protocol and of each built-in defense and attack to its version.

A record stays current for as long as these versions stay the same. So a change that alters a result must raise one,
and `tests/protocol/test_golden.py` fails if it does not. After raising it, run `make golden` to store the new figures.

Each *case* is a brief run. It is stored with its figures, and with the versions of all that the figures depend on.
"""

import argparse
import contextlib
import json
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch_geometric.data import Data

import bench
from bench.hashing import derive_seed
from bench.plugins.built_in import BUILT_IN_DEFENSES
from bench.plugins.plugin import parameters
from bench.protocol.versions import PROTOCOL_VERSION
from bench.results.names import names_in
from bench.training.defense import takes_labels
from bench.training.recipe import Architecture
from tests.support import ROOT, assay_table, fit, random_graphs, read_table, registry, run, write_tu

GOLDEN_FILE = ROOT / "tests" / "protocol" / "golden.json"

TASK_COLUMNS = {"numbers": ["logD", "clearance"], "yes_no": ["toxic", "soluble"]}

# Processors round differently, and training magnifies that. An attack's figures also jump when two scores swap places.
DEFENSE_TOLERANCE = 2e-4
ATTACK_TOLERANCE = 5e-3
# For tasks, the figures of the attack on weights differ by up to 0.024 with and without vector instructions.
WEIGHTS_OF_TASKS_TOLERANCE = 0.04

# A built-in runs with its defaults unless it is listed here. These settings are quicker, or reach more of its code.
SETTINGS = {
    "adv_reg": ["adv_reg(steps=3)"],
    "convex_concave": ["convex_concave", "convex_concave(concave='quadratic')"],
    "dmp": ["dmp(temperature=2, share=0.6)"],
    "dp_sgd": ["dp_sgd(epochs=3, batch_size=16)"],
    "early_stopping": ["early_stopping(patience=1)"],
    "extra_trees": ["extra_trees(trees=10, leaf=2)"],
    "few_features": ["few_features(rate=0.4)"],
    "linear_probe": ["linear_probe(floor=0.001)"],
    "memguard": ["memguard(budget=0.2)"],
    "pate": ["pate(teachers=2, epsilon=100, share=0.8)"],
    "pretrain": ["pretrain(epochs=2)"],
    "relax_loss": ["relax_loss(alpha=1)", "relax_loss(alpha=1, upper=0.4, variant='tables')"],
    "selena": ["selena(teachers=3, withheld=2)"],
    "split_ai": ["split_ai(teachers=3, withheld=2)"],
    "train_less": ["train_less(epochs_share=0.8, power=0.8)"],
    "weight_decay": ["weight_decay(strength=0.05)"],
    "calibrated_contrast": ["calibrated_contrast(copies=2)"],
    "calibrated_label_contrast": ["calibrated_label_contrast(copies=2, further=4)"],
    "calibrated_glo": ["calibrated_glo(perturbations=12)"],
    "combined": ["combined(perturbations=12)"],
    "contrast": ["contrast(copies=2)"],
    "glo_mia": ["glo_mia(perturbations=20, search_perturbations=4)"],
    "label_contrast": ["label_contrast(copies=2, further=4)"],
    "lira": ["lira", "lira(online=False)"],
    "stacked": ["stacked", "stacked(knowledge='shadow')"],
    # The first setting also gets a twin for each task. With references, that twin is too close to `stacked`'s here.
    "stacked_weights": ["stacked_weights(knowledge='shadow')", "stacked_weights"],
}


def classes_by_name():
    """Return the class of each built-in defense, and that of each built-in attack."""
    defenses = {name: registry().defenses[name].cls for name in BUILT_IN_DEFENSES}
    attacks = {name: plugin.cls for name, plugin in registry().attacks.items() if plugin.built_in}
    return defenses, attacks


def specs_for(classes, kind):
    """Return the SPECs to run for those of these built-ins that have a meaning for this kind of label."""
    specs = []
    for name, cls in classes.items():
        if takes_labels(cls, kind):
            own_specs = SETTINGS.get(name, [name])
            if (name, kind) == ("relax_loss", "numbers"):
                own_specs = own_specs[:1]  # Its variants differ in how they flatten, which numbers never do.
            if kind != "classes" and "each_task" in [field.name for field in parameters(cls)]:
                specs.append(on_each_task(own_specs[0]))
            specs += own_specs
    return specs


def on_each_task(spec):
    """Return the SPEC of the attack's twin that attacks every task alone, which a run on several tasks adds."""
    if spec.endswith(")"):
        return f"{spec.removesuffix(')')}, each_task=True)"
    return f"{spec}(each_task=True)"


def cases():
    """Return each case by its name, as (what it is a case of, its SPEC, its kind of label)."""
    defenses, attacks = classes_by_name()
    found = {}
    for kind in ("classes", *TASK_COLUMNS):
        found[f"protocol, {kind}"] = ("protocol", "", kind)
        for subject, classes in (("defense", defenses), ("attack", attacks)):
            for spec in specs_for(classes, kind):
                found[f"{subject} {spec}, {kind}"] = (subject, spec, kind)
    return found


def versions_of(case):
    """Return the current version of all that a case's figures depend on."""
    subject, spec, _ = cases()[case]
    versions = {"protocol": PROTOCOL_VERSION}
    if subject != "protocol":
        defenses, attacks = classes_by_name()
        [name] = names_in(spec)
        versions[name] = (defenses if subject == "defense" else attacks)[name].version
    return versions


def measure(case):
    """Return a case's figures by name."""
    subject, spec, kind = cases()[case]
    if subject == "defense":
        return defense_figures(spec, kind)
    if subject == "attack":
        return attack_figures(spec, kind)
    return protocol_figures(kind)


def mixtures(values):
    """Reduce an array to three sums with fixed random weights, which move if any of the values does."""
    values = np.ravel(values).astype(float)
    weights = np.random.RandomState(0).standard_normal((3, len(values))) / np.sqrt(len(values))
    return {f"mixture {number}": mixture for number, mixture in enumerate(weights @ values)}


@cache
def graphs_and_settings(kind, as_vectors=False):
    """Return 80 graphs with this kind of label, and the fields of a recipe that suit them."""
    if as_vectors:
        graphs, settings = graphs_and_settings(kind)
        no_edges = torch.empty(2, 0, dtype=torch.int64)
        vectors = [Data(x=graph.x.mean(0, keepdim=True), edge_index=no_edges, y=graph.y) for graph in graphs]
        return vectors, settings | {"model": Architecture("mlp", 16)}
    if kind == "classes":
        return random_graphs(80), {"classes": 3, "model": Architecture("gcn", 16)}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        assay_table(80).to_csv("assays.csv", index=False)
        data = read_table("assays.csv", label=TASK_COLUMNS[kind]).view(edges=True, codes=False)
    graphs = [data.data(position) for position in range(len(data))]
    return graphs, {"classes": 2, "kind": kind, "model": Architecture("gine", 16)}


def without_labels(graphs):
    """Return copies of graphs as a predictor gets them."""
    copies = [graph.clone() for graph in graphs]
    for graph in copies:
        del graph.y
    return copies


def defense_figures(spec, kind):
    """Train a defense on 32 graphs, and sum up its answers about those and about 28 others."""
    [name] = names_in(spec)
    graphs, settings = graphs_and_settings(kind, classes_by_name()[0][name].needs_vectors)
    fitted = fit(spec, graphs[:32], public=without_labels(graphs[60:]), epochs=6, batch_size=16, **settings)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        answers = fitted.serve("golden")(bench.Queries(without_labels(graphs[:60])))
    figures = mixtures(answers.exp() if kind == "classes" else answers)
    guarantee = fitted.guarantee()
    if guarantee is not None:
        figures["epsilon"] = guarantee[0]
    return figures


def fit_in_place_of_trees(trees, rows, member):
    """Fit a linear score in place of boosted trees, whose splits can flip with the last bit of a signal.

    The score depends on every signal, and its scale on the trees' settings, so a change to either still shows.
    """
    scale = 0.5 + derive_seed(repr(trees)) / 2**32
    difference = rows[member].mean(0) - rows[~member].mean(0)
    slopes = scale * difference / (rows.var(0) + 1e-3) / np.sqrt(rows.shape[1])
    trees.decision_function = lambda new_rows: (new_rows - rows.mean(0)) @ slopes
    return trees


@cache
@mock.patch.object(HistGradientBoostingClassifier, "fit", fit_in_place_of_trees)
def attacked_board(kind):
    """Run every attack that suits this kind of label against the undefended model."""
    attacks = specs_for(classes_by_name()[1], kind)
    settings = {"attacks": attacks, "rounds": 3, "epochs": 8, "lr": 0.01, "train_size": 16, "cache": "cache"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if kind == "classes":
            results = run(str(write_tu(Path("TOY"))), models="gcn(width=16)", **settings)
        else:
            assay_table(80).to_csv("assays.csv", index=False)
            results = run("assays.csv", label=TASK_COLUMNS[kind], models="gine(width=16)", **settings)
        return results.leaderboard.iloc[0], results.attacks.set_index("attack"), results.scores


def attack_figures(spec, kind):
    """Sum up an attack's scores, and how well they and its threshold tell members from the others."""
    _, attacks, scores = attacked_board(kind)
    label = registry().attack_choices(spec)[0].label
    own_scores = scores.score[scores.attack == label].to_numpy()
    # A few scores can be huge or infinite, and would drown the rest.
    figures = mixtures(np.arctan(own_scores))
    return {"auc": attacks.auc[label], "accuracy": attacks.acc[label], **figures}


def protocol_figures(kind):
    """Sum up what depends on no attack or defense: who is a member of which model, and what those models learn."""
    entry, _, scores = attacked_board(kind)
    trials = scores[scores.attack == "loss"]
    return {"utility": entry.utility, **mixtures(trials.graph.to_numpy() * trials.member.to_numpy())}


def changed_figures(case, stored, measured):
    """Return a line for each figure that differs from the stored one by more than rounding explains."""
    tolerance = ATTACK_TOLERANCE
    if case.startswith("defense"):
        tolerance = DEFENSE_TOLERANCE
    elif case.startswith("attack stacked_weights") and not case.endswith("classes"):
        tolerance = WEIGHTS_OF_TASKS_TOLERANCE
    lines = []
    for name in sorted(stored.keys() | measured.keys()):
        before = stored.get(name, np.nan)
        after = measured.get(name, np.nan)
        if not np.isclose(after, before, rtol=tolerance, atol=tolerance):
            lines.append(f"{name} was {before:.6g} and is {after:.6g}")
    return lines


def updated(golden, current, unreleased=()):
    """Bring the golden file's content up to date.

    Args:
        golden: The stored `versions` and `figures` of each case.
        current: The same, as they are now.
        unreleased: The names of the defenses and attacks, or "protocol", whose present version is in no release yet.

    Returns:
        What to store, and a line for each case whose figures changed although none of its versions rose.
    """
    result = {}
    refusals = []
    for case, now in current.items():
        result[case] = now
        if case not in golden:
            continue
        before = golden[case]
        changes = changed_figures(case, before["figures"], now["figures"])
        may_change = any(
            version > before["versions"][name] or name in unreleased for name, version in now["versions"].items()
        )
        if not changes:
            # The stored figures stay, so that small changes cannot add up unnoticed.
            result[case] = {"versions": now["versions"], "figures": before["figures"]}
        elif not may_change:
            refusals.append(f"{case}: {changes[0]}")
    return result, refusals


def main():
    parser = argparse.ArgumentParser(description="Measure the golden figures, and store them.")
    parser.add_argument(
        "--unreleased",
        nargs="+",
        default=[],
        metavar="NAME",
        help="defenses or attacks whose present version no release or board has yet; 'protocol' stands for all",
    )
    unreleased = parser.parse_args().unreleased

    torch.set_num_threads(1)
    current = {}
    for case in cases():
        figures = {name: round(float(value), 6) for name, value in measure(case).items()}
        current[case] = {"versions": versions_of(case), "figures": figures}
    result, refusals = updated(json.loads(GOLDEN_FILE.read_text()), current, unreleased)
    if refusals:
        advice = (
            "Nothing was written. Raise the `version` of each defense or attack whose results changed, or "
            "PROTOCOL_VERSION. If its present version is in no release or board yet, pass --unreleased NAME."
        )
        sys.exit("\n".join([*refusals, advice]))
    lines = [f" {json.dumps(case)}: {json.dumps(stored)}" for case, stored in sorted(result.items())]
    GOLDEN_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
