"""Set `bench.assess` beside other tools for membership inference, on the forest of `jobs.py`.

    pip install -e '.[peers]'
    python -m tests.speed.peers

A tool that is not installed is skipped, and the table says so. The other tools are given the fingerprints, and `assess`
is given the SMILES, so only its time includes making them. Imports are not timed. Every AUC is that of the tool's own
scores over all 600 molecules, with no weights for the classes.
"""

import tempfile
import time
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import bench
from tests.speed import jobs
from tests.speed.timing import publish

REFERENCES = 16


class Problem(NamedTuple):
    """The molecules, with the members first, and the forest that was trained on those."""

    table: pd.DataFrame
    x: np.ndarray
    y: np.ndarray
    member: np.ndarray
    forest: RandomForestClassifier


def forest_problem():
    members, non_members = jobs.forest_molecules()
    table = pd.concat([members, non_members])
    x = np.array(jobs.fingerprints(table.smiles), np.float32)
    y = table.p_np.to_numpy()
    member = np.arange(len(table)) < len(members)
    return Problem(table, x, y, member, RandomForestClassifier(random_state=0).fit(x[member], y[member]))


def leakboard(problem, **settings):
    def model(smiles):
        return problem.forest.predict_proba(jobs.fingerprints(smiles))

    table = problem.table
    graphs = bench.assess(model, table[problem.member], table[~problem.member], label="p_np", **settings).graphs
    return roc_auc_score(graphs.member, graphs.score)


def sacroml_lira(problem, **settings):
    from sacroml.attacks.likelihood_attack import LIRAAttack
    from sacroml.attacks.target import Target

    _, x, y, member, forest = problem
    target = Target(model=forest, X_train=x[member], y_train=y[member], X_test=x[~member], y_test=y[~member])
    with tempfile.TemporaryDirectory() as folder:
        attack = LIRAAttack(output_dir=folder, write_report=False, **settings)
        attack.attack(target)
    return attack.attack_metrics[0]["AUC"]


def toolbox_shadow_models(problem):
    from art.attacks.inference.membership_inference import MembershipInferenceBlackBox, ShadowModels
    from art.estimators.classification.scikitlearn import ScikitlearnRandomForestClassifier

    classifier = ScikitlearnRandomForestClassifier(problem.forest)
    one_hot = np.eye(2)[problem.y]
    shadows = ShadowModels(classifier, num_shadow_models=REFERENCES, random_state=0)
    (x_in, y_in, answers_in), (x_out, y_out, answers_out) = shadows.generate_shadow_dataset(problem.x, one_hot)
    attack = MembershipInferenceBlackBox(classifier, attack_model_type="rf")
    attack.fit(x_in, y_in, x_out, y_out, answers_in, answers_out)
    return roc_auc_score(problem.member, attack.infer(problem.x, one_hot, probabilities=True)[:, -1])


def rmia_formula(problem):
    """Online RMIA (Zarifzadeh et al., 2024) with gamma = 1, whose scores are in the order of the likelihood ratios."""

    def likelihood(forest):
        return forest.predict_proba(problem.x)[np.arange(len(problem.y)), problem.y]

    random = np.random.default_rng(0)
    by_reference = []
    for _ in range(REFERENCES // 2):
        half = random.permutation(problem.member)
        for rows in (half, ~half):
            by_reference.append(
                likelihood(RandomForestClassifier(random_state=0).fit(problem.x[rows], problem.y[rows]))
            )
    return roc_auc_score(problem.member, likelihood(problem.forest) / np.mean(by_reference, axis=0))


SACROML = "sacroml.attacks.likelihood_attack"
TOOLBOX = "art.attacks.inference.membership_inference"
TOOLS = [
    ("bench.assess", "bench.assessing.api", leakboard),
    ("bench.assess with train=", "bench.assessing.api", partial(leakboard, train=jobs.train_forest)),
    (f"RMIA's formula, {REFERENCES} models", "sklearn", rmia_formula),
    ("sacroml, LiRA at its defaults", SACROML, sacroml_lira),
    (
        f"sacroml, online LiRA, {REFERENCES} models",
        SACROML,
        partial(sacroml_lira, mode="online-carlini", n_shadow_models=REFERENCES, fix_variance=True),
    ),
    (f"Adversarial Robustness Toolbox, {REFERENCES} shadow models", TOOLBOX, toolbox_shadow_models),
]
"""Each tool's name, the module that it needs, and a function from the problem to its AUC."""


def compare():
    problem = forest_problem()
    table = problem.table
    bench.assess(jobs.train_forest(table[:30]), table[:30], table[-30:], label="p_np", attacks="stacked")  # compiles
    for name, module, run in TOOLS:
        package = module.partition(".")[0]
        if find_spec(package) is None:
            yield {"tool": name, "skipped": f"{package} is not installed. Install the extra `peers`."}
            continue
        import_module(module)
        np.random.seed(0)  # The other tools draw from NumPy's global generator.
        start = time.process_time()
        auc = run(problem)
        yield {"tool": name, "seconds": time.process_time() - start, "auc": auc, "skipped": ""}


if __name__ == "__main__":
    publish("peers", pd.DataFrame(compare(), columns=["tool", "seconds", "auc", "skipped"]))
