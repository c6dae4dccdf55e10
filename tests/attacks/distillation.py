"""How much does knowing the public graphs help against a student? A workload takes a few core-minutes.

    python -m tests.attacks.distillation Letter-high noisy_student

The attacker repeats the whole defense many times, and asks each student about the public graphs. It uses the answers
in two ways: it learns to tell the teacher's margin on a graph from all of them, and it reads those about the public
graphs that are nearest to the graph. Where the label is a number, the answer itself takes the place of the margin.
"""

import argparse
from unittest import mock

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench import Queries
from bench.attacks.experiment import run_attack
from bench.attacks.presets import Stacked
from bench.memo import no_memo
from bench.odds import log_odds
from bench.protocol.cell import Target
from bench.protocol.experiments import experiments
from bench.protocol.suite import load_suite
from bench.results.intervals import mean_with_interval
from bench.running.machine import Machine

TARGETS = 12
REFERENCES = 60
NEAREST = (1, 3, 10)

WORKLOADS = {
    "Letter-high": {"models": ["sage"], "public": 250, "epochs": 100, "lr": 0.01},
    "BACE": {"models": ["mlp"], "public": 296},
    "ESOL": {"models": ["mlp"], "public": 220, "lr": 0.003},
    "Lipophilicity": {"models": ["mlp"], "public": 840, "lr": 0.001},
}


def without_store(folder):
    return no_memo


def trained_models(cell):
    """Train the targets of the cell's first three rounds, and the references of further rounds."""
    targets = [Target(cell, "clean", *divmod(number, 4)) for number in range(TARGETS + REFERENCES)]
    return {target: target.fit(without_store) for target in targets}


def margins_of(models, data):
    """Return the log-odds [models, graphs, classes] of each class, or the answers [models, graphs, 1] for a number."""
    queries = Queries([data.data(position, labelled=False) for position in range(len(data))])
    answers = [fitted.serve("margins")(queries)[:, 0].numpy() for fitted in models.values()]
    return np.array(answers if data.tasks else list(map(log_odds, answers)))


def default_scores(students):
    """Return the scores [targets, graphs] that `stacked` gives on a board of three rounds."""
    observers = {target: target.observer(without_store, students[target]) for target in list(students)[:TARGETS]}
    return np.array([run_attack(Stacked(), each)[0][0].score for _, each in experiments(Stacked(), observers)])


def guessed_teacher_margins(on_public, teacher_margins, y):
    """Regress the teacher's margin on each graph, [models, graphs], on the student's answers about public graphs."""
    guesses = np.empty_like(teacher_margins)
    for label in np.unique(y):
        answers = on_public[:, :, label]
        wanted = teacher_margins[TARGETS:, y == label]
        ridge = make_pipeline(StandardScaler(), Ridge(alpha=answers.shape[1]))
        guesses[TARGETS:, y == label] = cross_val_predict(ridge, answers[TARGETS:], wanted, cv=20)
        guesses[:TARGETS, y == label] = ridge.fit(answers[TARGETS:], wanted).predict(answers[:TARGETS])
    return guesses


def nearest_public_margins(on_population, on_public, y):
    """Return the mean margin of each graph's class on its nearest public graphs, [models, graphs], for each count.

    Two graphs are near if the reference students answer them alike.
    """

    def profiles(margins):
        return np.hstack(list(margins[TARGETS:]))

    order = cdist(profiles(on_population), profiles(on_public), "correlation").argsort(1)
    return [on_public[:, order[:, :count], y[:, None]].mean(2) for count in NEAREST]


def likelihood_ratios(signal, member):
    """Return LiRA's score [models, graphs] of a signal, from the references alone."""
    known = member[TARGETS:]
    mean_in = signal[TARGETS:].mean(0, where=known)
    mean_out = signal[TARGETS:].mean(0, where=~known)
    variance = (signal[TARGETS:] - np.where(known, mean_in, mean_out)).var(0)
    return (signal - (mean_in + mean_out) / 2) * (mean_in - mean_out) / variance


def combined(signals, member):
    """Return the targets' scores [targets, graphs] from a regression on the likelihood ratios of some signals."""
    ratios = np.stack([likelihood_ratios(signal, member) for signal in signals], axis=-1)
    regression = LogisticRegression().fit(ratios[TARGETS:].reshape(-1, len(signals)), member[TARGETS:].ravel())
    return ratios[:TARGETS] @ regression.coef_[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=WORKLOADS)
    parser.add_argument("defense")
    arguments = parser.parse_args()
    settings = {"datasets": [arguments.dataset], "defenses": ["none", arguments.defense], "seed": 100}
    undefended, defended = Machine.resolve().plan(load_suite(None, settings | WORKLOADS[arguments.dataset])).cells

    workload = defended.workload
    is_number = bool(workload.population.tasks)
    y = np.zeros(len(workload.population), int) if is_number else workload.population.y
    students = trained_models(defended)
    member = np.array([target.member for target in students])
    on_population = margins_of(students, workload.population)
    on_public = margins_of(students, workload.public.data)
    # A student's teacher is the undefended model of the same members.
    teacher_margins = margins_of(trained_models(undefended), workload.population)[:, np.arange(len(y)), y]

    own = [on_population[:, np.arange(len(y)), y]]
    guessed = [guessed_teacher_margins(on_public, teacher_margins, y)]
    nearest = nearest_public_margins(on_population, on_public, y)
    scores = {
        "stacked, with 8 references": default_scores(students),
        "own answer": combined(own, member),
        "own and nearest public answers": combined(own + nearest, member),
        "own and all public answers": combined(own + guessed, member),
    }
    with mock.patch("bench.attacks.learned.public_trace", lambda known: None):
        scores["stacked, without the public trace"] = default_scores(students)
    aucs = {name: np.array(list(map(roc_auc_score, member[:TARGETS], score))) for name, score in scores.items()}
    for name, values in aucs.items():
        lead = mean_with_interval((values - aucs["stacked, with 8 references"])[:, None])
        print("{}: {:.3f}, a lead of {:.3f} ({:.3f} to {:.3f})".format(name, values.mean(), *lead))


if __name__ == "__main__":
    main()
