"""`leakboard check`: a defense on a few small graphs, for a few epochs, with each model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from bench.checking.tracing import snapshot, trace
from bench.data.dataset import Dataset
from bench.data.digits import read_digits
from bench.data.preparing import prepare
from bench.memo import Stored
from bench.models.gnn import MODELS
from bench.models.queries import Predictor, Queries, check_answer
from bench.plugins.registry import Registry, Stack, where
from bench.running.executors import InProcess
from bench.training.defense import Defense, Train
from bench.training.fitting import fit_stack
from bench.training.recipe import Architecture, Recipe
from bench.training.seeded import seeded

MEMBERS, EPOCHS = 30, 3
CHECKS = ("trains", "serves valid outputs", "leaves its input unchanged", "is reproducible from its seed")


@dataclass(frozen=True)
class Finding:
    subject: str
    check: str
    problem: str = ""

    def __str__(self) -> str:
        line = f"{self.subject} {self.check}"
        return f"FAILED  {line}\n        {self.problem}" if self.problem else f"ok      {line}"


@dataclass(frozen=True)
class _Brief(Defense):
    """First in a stack, so that every run that the defense asks for passes through it."""

    name = "check"

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        return train(replace(recipe, epochs=min(recipe.epochs, EPOCHS)))


class _Trial:
    """One training and its answers, with the inputs kept for inspection."""

    def __init__(self, stack: Stack, model: str, graphs: Dataset) -> None:
        self.stack, self.classes, self.trained = stack, graphs.classes, False
        members = [graphs.data(i) for i in range(MEMBERS)]
        self.recipe = Recipe(graphs=members, classes=graphs.classes, model=Architecture(model), batch_size=16)
        unseen = [graphs.data(MEMBERS + i, labelled=False) for i in range(5)]
        copies = [torch.stack([graph.x + 0.1 * copy for copy in range(3)]) for graph in unseen[3:]]
        self.queries = [Queries(unseen[:3]), Queries(unseen[3:], copies)]
        self.results: list[object] = []

    def inputs(self) -> object:
        return snapshot([self.recipe.graphs, *(q.graphs for q in self.queries), *(q.x for q in self.queries)])

    def run(self) -> None:
        def keep(key: str, compute: Callable[[], Stored]) -> Stored:
            entry = compute()
            self.results.append(snapshot(entry.arrays))
            return entry

        fitted = fit_stack([_Brief(), *(choice.make() for choice in self.stack)], self.recipe, keep)
        self.trained = True
        predict = fitted.serve("check")
        with seeded(0):
            self.results += [snapshot(check_answer(predict(q), q, self.classes)) for q in self.queries]


def check_spec(spec: str, plugins: Iterable[Path]) -> Iterator[Finding]:
    stacks = Registry(plugins).stacks(spec)
    graphs = prepare(read_digits(), standardise=True).take(np.arange(MEMBERS + 5))
    with closing(InProcess()):
        for stack in stacks:
            label = " + ".join(choice.label for choice in stack)
            problems = {model: _problems(stack, model, graphs) for model in MODELS}
            for check in CHECKS:
                tried = {model: found[check] for model, found in problems.items() if check in found}
                for problem in dict.fromkeys(tried.values()):
                    yield Finding(label, f"{check} ({', '.join(m for m, p in tried.items() if p == problem)})", problem)


def _problems(stack: Stack, model: str, graphs: Dataset) -> dict[str, str]:
    """For each check that could be made, what is wrong, or nothing."""
    sources = [choice.plugin.source for choice in stack if choice.plugin and choice.plugin.source]
    paths = [path for source in sources for path, _ in source.files.values()]
    first, second, third = (_Trial(stack, model, graphs) for _ in range(3))
    before = first.inputs()
    try:
        first.run()
        second.run()
    except (Exception, SystemExit) as error:
        # An error that the harness raised about a value points at the line that ran last, which returned it.
        place = where(error, paths) or "".join(line.place for line in trace(third.run, paths, lambda *_: None)[-1:])
        problem = f"{place}{type(error).__name__}: {error}"
        return {CHECKS[0]: "", CHECKS[1]: problem} if first.trained else {CHECKS[0]: problem}

    problems = dict.fromkeys(CHECKS, "")
    if first.inputs() != before:
        changed = [line.place for line in trace(third.run, paths, lambda *_: third.inputs() != before) if line.state]
        problems[CHECKS[2]] = f"{''.join(changed[:1])}this changes graphs that it was given. Change a clone()."
    if first.results != second.results:
        problems[CHECKS[3]] = (
            f"{_first_divergence(stack, model, graphs, paths)}two runs from one seed differ. Draw from the global "
            "generators or the one that `serve` is given, which the harness seeds, and keep no state between runs."
        )
    return problems


def _first_divergence(stack: Stack, model: str, graphs: Dataset, paths: Sequence[str]) -> str:
    one, other = (
        trace(_Trial(stack, model, graphs).run, paths, lambda frame, value: snapshot([dict(frame.f_locals), value]))
        for _ in range(2)
    )
    return next((a.place for a, b in zip(one, other, strict=False) if a != b), "")
