"""Does knowing the public graphs help against `dmp`? On Letter-high, where it leads. About five minutes of one core.

The attacker repeats the whole defense many times, and learns to tell the teacher's margin on a graph from the student's
answers about the public graphs. The targets are the flagship's.
"""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench import Queries
from bench.attacks.margins import log_odds
from bench.memo import no_memo
from bench.protocol.cell import Target
from bench.protocol.suite import load_suite
from bench.results.metrics import interval
from bench.results.names import method_of
from bench.running.machine import Machine

TARGETS, REFERENCES = 12, 240


def answers(count):
    """The students' and teachers' margins [models, population + public graphs, classes], the members and the labels."""
    suite = load_suite("defenses", {})
    suite = replace(suite, parts=[part for part in suite.parts if part.datasets == ["Letter-high"]])
    cells = {method_of(cell.label): cell for cell in Machine.resolve().plan(suite).cells}
    group = cells["dmp"].workload
    graphs = [data.data(i, labelled=False) for data in (group.population, group.public) for i in range(len(data))]
    students, teachers = ([Target(cells[m], "clean", *divmod(i, 4)) for i in range(count)] for m in ("dmp", "none"))

    def margins(models):
        served = (model.fit(lambda _: no_memo).serve("margins") for model in models)
        return np.array([log_odds(ask(Queries(graphs))[:, 0].double().numpy()) for ask in served])

    return margins(students), margins(teachers), np.array([model.member for model in students]), group.population.y


def aucs(students, teachers, member, y):
    """Of each target, from a graph's own answer, from the public graphs' answers, and from both."""
    known = member[TARGETS:]
    own, goal = (margins[:, np.arange(len(y)), y] for margins in (students, teachers))
    guess = np.empty_like(goal)
    for c in np.unique(y):
        public, wanted = students[:, len(y) :, c], goal[TARGETS:, y == c]
        ridge = make_pipeline(StandardScaler(), Ridge(alpha=public.shape[1]))
        guess[TARGETS:, y == c] = cross_val_predict(ridge, public[TARGETS:], wanted, cv=20)
        guess[:TARGETS, y == c] = ridge.fit(public[TARGETS:], wanted).predict(public[:TARGETS])

    def lira(signal):
        inside, outside = (signal[TARGETS:].mean(0, where=side) for side in (known, ~known))
        variance = (signal[TARGETS:] - np.where(known, inside, outside)).var(0)
        return (signal - (inside + outside) / 2) * (inside - outside) / variance

    scores = {"own": lira(own), "public": lira(guess)}
    both = np.stack(list(scores.values()), -1)
    scores["both"] = both @ LogisticRegression().fit(both[TARGETS:].reshape(-1, 2), known.ravel()).coef_[0]
    return {name: np.array(list(map(roc_auc_score, member[:TARGETS], score))) for name, score in scores.items()}


def show(found):
    for name, values in (found | {"both less own": found["both"] - found["own"]}).items():
        print("{}: {:.3f} ({:.3f} to {:.3f})".format(name, *interval(values)))


if __name__ == "__main__":
    show(aucs(*answers(TARGETS + REFERENCES)))
