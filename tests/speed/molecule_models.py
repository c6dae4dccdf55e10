"""Measure `mlp` against a random forest on the same vectors, and against `gine`. docs/molecules.md has the results.

    python -m tests.speed.molecule_models BACE Lipophilicity --rows 300 1000 --splits 5

Each split trains on random rows and scores up to `MOST_TESTED` others. The built-in models train as they do on a board,
with the defaults that a table gets. `LEAKBOARD_DATA` must name the folder of datasets.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import r2_score, roc_auc_score

from bench.attacks.calls import ask_each, asker
from bench.protocol.suite import load_suite
from bench.running.machine import Machine
from bench.training.fitting import train_defended

MOST_TESTED = 5000
LARGEST_TRAINING_SHARE = 0.8
FEWEST_WITH_A_VALUE = 5
"""A task is left out of a split in which fewer training rows than this have a value, or one side has no row."""


def label_columns(data):
    """Return the labels as [molecules, tasks], with NaN in a gap. Two classes are one task."""
    return data.tasks.values if data.tasks else data.y[:, None].astype(float)


def usable_tasks(data, training, tested):
    labels = label_columns(data)
    tasks = []
    for task in range(labels.shape[1]):
        parts = [values[~np.isnan(values)] for values in (labels[training, task], labels[tested, task])]
        if all(len(values) >= FEWEST_WITH_A_VALUE and np.ptp(values) > 0 for values in parts):
            tasks.append(task)
    return tasks


def utility(data, tested, tasks, predictions):
    """Return the mean ROC-AUC or R² over these tasks, from predictions [tested, all tasks]."""
    metric = r2_score if data.kind == "numbers" else roc_auc_score
    labels = label_columns(data)[tested]
    scores = []
    for task in tasks:
        has_value = ~np.isnan(labels[:, task])
        scores.append(metric(labels[has_value, task], predictions[has_value, task]))
    return np.mean(scores)


def forest_predictions(data, training, tested, tasks, trees):
    """Fit one forest for each task. One for numbers tries a third of the features at a split, as Breiman advises."""
    training_vectors, _ = data.features_of(data.take(training).graphs)
    tested_vectors, _ = data.features_of(data.take(tested).graphs)
    labels = label_columns(data)[training]
    predictions = np.zeros((len(tested), labels.shape[1]))
    for task in tasks:
        has_value = ~np.isnan(labels[:, task])
        examples = (training_vectors[has_value], labels[has_value, task])
        if data.kind == "numbers":
            forest = RandomForestRegressor(trees, max_features=1 / 3, random_state=0).fit(*examples)
            predictions[:, task] = forest.predict(tested_vectors)
        else:
            forest = RandomForestClassifier(trees, random_state=0).fit(*examples)
            predictions[:, task] = forest.predict_proba(tested_vectors)[:, 1]
    return predictions


def model_predictions(cell, data, training, tested, seed):
    """Train the cell's model. Return its predictions [tested, tasks] and the core-seconds of its training."""
    members = [data.data(position) for position in training]
    recipe = cell.targets("clean")[0].recipe()
    recipe = replace(recipe, graphs=members, epochs=cell.workload.epochs_for(len(members)), seed=seed)
    start = time.process_time()
    fitted = train_defended(cell.stack, recipe)
    seconds = time.process_time() - start
    answers = ask_each(asker(fitted.serve, "test", seed, data), data, data.take(tested).graphs)
    return answers if data.tasks else answers[:, 1:] - answers[:, :1], seconds


def measure(name, options):
    """Print a row of the table for each number of training rows."""
    suite = load_suite(None, {"datasets": name, "models": options.models, "defenses": options.defense})
    plan = Machine.resolve().plan(suite)
    cells = {cell.workload.model_name: cell for cell in plan.cells}  # each model's last cell is the defended one
    vectors = plan.datasets[name].as_vectors()
    atoms = plan.datasets[name].view(edges=True, codes=False)

    for asked_rows in options.rows:
        rows = min(asked_rows, int(LARGEST_TRAINING_SHARE * len(vectors)))
        scores = {model: [] for model in [*cells, "forest"]}
        seconds = {model: [] for model in cells}
        for split in range(options.first_split, options.first_split + options.splits):
            order = np.random.default_rng(split).permutation(len(vectors))
            training = order[:rows]
            tested = order[rows : rows + MOST_TESTED]
            tasks = usable_tasks(vectors, training, tested)
            for model, cell in cells.items():
                data = vectors if cell.workload.population.shows_vectors else atoms
                predictions, training_seconds = model_predictions(cell, data, training, tested, split)
                scores[model].append(utility(vectors, tested, tasks, predictions))
                seconds[model].append(training_seconds)
            if options.trees:
                predictions = forest_predictions(vectors, training, tested, tasks, options.trees)
                scores["forest"].append(utility(vectors, tested, tasks, predictions))

        figures = [f"{model} {np.mean(scores[model]):.3f} in {np.median(seconds[model]):.2f} s" for model in cells]
        if options.trees:
            leads = np.subtract(scores[options.models[0]], scores["forest"])
            error = leads.std(ddof=1) / np.sqrt(len(leads)) if len(leads) > 1 else np.nan
            figures.append(f"forest {np.mean(scores['forest']):.3f} | lead {leads.mean():+.3f} ± {error:.3f}")
        print(f"{name} | {rows:,} rows | {' | '.join(figures)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", nargs="+", help="Names of tables with two classes, numbers or yes/no tasks.")
    parser.add_argument("--models", nargs="+", default=["mlp"], help="The first is compared with the forest.")
    parser.add_argument("--defense", default="none")
    parser.add_argument("--rows", nargs="+", type=int, default=[300, 1000])
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--first-split", type=int, default=100, help="The defaults were chosen on splits 0 to 7.")
    parser.add_argument("--trees", type=int, default=100, help="With 0 there is no forest.")
    options = parser.parse_args()
    for name in options.datasets:
        measure(name, options)


if __name__ == "__main__":
    main()
