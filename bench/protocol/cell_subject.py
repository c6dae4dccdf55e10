"""The steps of the protocol for one cell of a board, from its targets to what its record is made of."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from bench.checks.checklist import check_targets_are_independent
from bench.hashing import fingerprint
from bench.memo import Stored
from bench.plugins.description import titles_and_sources
from bench.plugins.plugin import Choice, summary
from bench.protocol.cell import Cell, Target
from bench.protocol.experiments import scores_from
from bench.protocol.jobs import TRAINING, AttackJob, Failure, Job, Outcomes, TrainingJob, attack_jobs
from bench.protocol.pipeline import Subject
from bench.protocol.plan import Plan
from bench.protocol.versions import PROTOCOL_VERSION, library_versions
from bench.results.entry import flag_text
from bench.results.measured import Answers, Attacked, GraphFacts, Measured, Pool, Scores
from bench.results.tables import Row
from bench.version import __version__


class FailedOutcome(NamedTuple):
    """A failure, with the job in which it happened and the name of the outcome that is missing for it."""

    job: Job
    name: str
    failure: Failure


@dataclass(frozen=True)
class TrainedCell:
    """What the training of a cell's targets has shown.

    Attributes:
        cell: The cell.
        outcomes: The answers, flags and cost of each target that was trained.
        failures: The trainings that failed. If there is any, the cell is not attacked.
    """

    cell: Cell
    outcomes: dict[Target, Stored]
    failures: Sequence[FailedOutcome] = ()

    @cached_property
    def findings(self) -> dict[str, str]:
        """Each flag that at least two of the first round's four targets earned, with a sentence that says why."""
        if self.failures:
            return {}
        by_target = [self.outcomes[target].info["findings"] for target in self.cell.targets("clean")[:4]]
        findings = {}
        for target_findings in by_target:
            for flag, sentence in target_findings.items():
                if sum(flag in others for others in by_target) > 1:
                    findings[flag] = sentence
        return findings

    @cached_property
    def flags(self) -> set[str]:
        """The flags that were observed on the trained models, such as `wrapped`."""
        if self.failures:
            return set()
        flags = set(self.findings)
        for outcome in self.outcomes.values():
            flags.update(outcome.info["flags"])
        return flags

    @property
    def notes(self) -> list[str]:
        """A line for the user about each finding."""
        return [f"{self.cell}: {flag}: {sentence}" for flag, sentence in sorted(self.findings.items())]

    @property
    def releases_weights(self) -> bool:
        """Whether every target of the clean pool has trained weights to attack."""
        if self.failures:
            return False
        return all("released labels" in self.outcomes[target].arrays for target in self.cell.targets("clean"))

    @property
    def is_unusual(self) -> bool:
        """Whether the models are wrapped, or have an architecture that a defense brought."""
        return bool(self.flags & {"wrapped", "own_model"})

    @cached_property
    def attacks(self) -> list[Choice]:
        """The attacks that suit these models."""
        return self.cell.attacks(unusual=self.is_unusual, releases_weights=self.releases_weights)

    @cached_property
    def attack_jobs(self) -> list[AttackJob]:
        """The jobs that run those attacks."""
        if self.failures:
            return []
        return attack_jobs(self.cell, self.attacks, wrapped="wrapped" in self.flags)

    def all_failures(self, scores: Sequence[Outcomes]) -> list[FailedOutcome]:
        """Return the failures of the training, and those among the outcomes of the attack jobs."""
        return [*self.failures, *_failures_among(self.attack_jobs, scores)]

    def log(self, scores: Sequence[Outcomes]) -> list[str]:
        """Return the cell's lines of `run.log`, given the outcomes of the attack jobs."""
        attack_notes = []
        for job, label, outcome in _successes_among(self.attack_jobs, scores):
            for target, details in zip(job.targets, outcome.info["targets"], strict=True):
                attack_notes += [f"{self.cell}: {label}: {target}: {note}" for note in details["notes"]]
        tracebacks = []
        for job, name, failure in self.all_failures(scores):
            tracebacks.append(f"FAILED {self.cell}: {name}: {job}\n{failure.details or failure.summary}")
        return [*self.notes, *sorted(attack_notes), *tracebacks]


@dataclass(frozen=True)
class CellSubject(Subject[Target, TrainedCell, Outcomes]):
    """The subject of `leakboard run` and `leakboard tune`: one cell, whose models are all targets in turn.

    A job that fails raises nothing. Its cell gets a record with the flag `failed`, and the other cells go on.

    Attributes:
        cell: The cell to measure.
        plan: The plan that it belongs to, which its record describes.
        say: Shows lines to the user.
    """

    cell: Cell
    plan: Plan
    say: Callable[..., None] = lambda *lines: None

    def split(self) -> list[Target]:
        """Return four targets for each round of each pool, each with a quarter of the population as its members."""
        return self.cell.all_targets

    def training_job(self, target: Target) -> TrainingJob:
        """Return the job that trains the target and asks it about the unchanged graphs."""
        return TrainingJob(target)

    def check(self, targets: Sequence[Target], trained: Sequence[Outcomes]) -> TrainedCell:
        """Gather the trained targets. The cell fails if any training did, or if its models depend on each other."""
        jobs = [TrainingJob(target) for target in targets]
        outcomes = {job.targets[0]: outcome for job, _, outcome in _successes_among(jobs, trained)}
        failures = _failures_among(jobs, trained)
        if failures:
            return TrainedCell(self.cell, outcomes, failures)

        # Models that depend on each other's members would make the cell look safer than it is.
        clean = self.cell.targets("clean")
        answers = {str(target): outcomes[target].arrays["log_probs"] for target in clean}
        problem = check_targets_are_independent(
            answers, np.stack([target.member for target in clean]), self.cell.workload.population
        )
        if problem:
            self.say(f"Failed: {self.cell}: {TRAINING}: {problem}")
            return TrainedCell(self.cell, {}, [FailedOutcome(jobs[-1], TRAINING, Failure(problem))])

        models = TrainedCell(self.cell, outcomes)
        self.say(*models.notes)
        return models

    def attack_jobs(self, models: TrainedCell) -> list[AttackJob]:
        """Return the jobs of the attacks that suit the models, or none if the cell has failed."""
        return models.attack_jobs

    def measured(self, models: TrainedCell, scores: Sequence[Outcomes]) -> Measured:
        """Return the answers and the scores of every target, with the cell's settings and its cost."""
        trainings = [outcome.info for outcome in models.outcomes.values()]
        attacks = [outcome.info for _, _, outcome in _successes_among(models.attack_jobs, scores)]
        cost = {
            "processor": " + ".join(sorted({info["processor"] for info in trainings + attacks})),
            # The first training of a process also pays for imports and for compiling, which are not the defense's cost.
            "training_seconds": len(trainings) * median_low([info["seconds"] for info in trainings] or [0]),
            "attack_seconds": sum(info["seconds"] for info in attacks),
        }
        about = self._about(models)
        about["date"] = max((info["date"] for info in trainings + attacks), default="")
        entry = self._entry(models, failed=bool(models.all_failures(scores)))
        pools = [self._pool(name, models, scores) for name in self.cell.workload.pools]
        return Measured(entry, self.cell.workload.population.class_names, pools, cost, about)

    def _entry(self, models: TrainedCell, *, failed: bool) -> Row:
        """Return the leaderboard's columns that follow from no score."""
        workload = self.cell.workload
        flags = models.flags | {"failed"} if failed else models.flags
        epsilon = delta = np.nan
        guarantees = [outcome.info["guarantee"] for outcome in models.outcomes.values()]
        if not models.failures and all(guarantees):
            epsilon, delta = np.max(guarantees, axis=0)
        return self.cell.names | {
            "flags": flag_text(*flags),
            "epsilon": epsilon,
            "delta": delta,
            "utility_metric": workload.utility,
            "rounds": workload.rounds,
            "canaries": workload.canaries,
            "members": workload.train_size,
            "epochs": workload.epochs,
            "version": __version__,
            "protocol_version": PROTOCOL_VERSION,
            "params": self.cell.params,
            "tuned": self.cell.tuned,
            "defense_hash": self.cell.defense_hash,
            "protocol": fingerprint(workload.protocol),
        }

    def _about(self, models: TrainedCell) -> dict[str, Any]:
        """Return the record's account of what measured it."""
        cell = self.cell
        suite = self.plan.suite
        dataset = self.plan.datasets[cell.workload.dataset]
        return {
            "suite": suite.name,
            "description": suite.description,
            "command": suite.command,
            "protocol": cell.workload.protocol,
            "attacks": cell.attack_names,
            "dataset": {
                "fingerprint": dataset.fingerprint,
                "classes": dataset.classes,
                "features": dataset.features,
                "notes": dataset.notes,
                "graphs": len(dataset),
            },
            "summaries": {choice.name: summary(type(choice.make())) for choice in (*cell.stack, *models.attacks)},
            **titles_and_sources(choice.make() for choice in cell.stack),
            "designed_on": sorted({name for choice in cell.stack for name in choice.make().designed_on}),
            "device": cell.workload.device,
            "libraries": {"leakboard": __version__, **library_versions()},
        }

    def _pool(self, name: str, models: TrainedCell, scores: Sequence[Outcomes]) -> Pool:
        """Return the graphs, the answers and the scores of one pool."""
        data, seen = self.cell.workload.graphs(name)
        graphs = GraphFacts(data.ids[seen], data.y[seen], data.sizes[seen])
        if data.molecules:
            graphs = replace(graphs, lines=data.graphs.lines[seen], smiles=data.graphs.smiles[seen], tasks=data.tasks)

        targets = self.cell.targets(name)
        served = [_answers(target, models, prefix="") for target in targets]
        released = []
        if name == "clean" and models.releases_weights:
            released = [_answers(target, models, prefix="released ") for target in targets]
        return Pool(name, graphs, served, self._attacked(targets, models, scores), released)

    def _attacked(self, targets: Sequence[Target], models: TrainedCell, scores: Sequence[Outcomes]) -> list[Attacked]:
        """Return each attack's scores on the targets of one pool. One that failed on any target is left out whole."""
        found: dict[tuple[str, Target], Scores] = {}
        for job, label, outcome in _successes_among(models.attack_jobs, scores):
            for index, target in enumerate(job.targets):
                found[label, target] = scores_from(outcome, index)

        without_extras = replace(self.cell, extra_attacks=())
        suite_attacks = without_extras.attacks(unusual=models.is_unusual, releases_weights=True)
        in_suite = {choice.identity for choice in suite_attacks}
        attacked = []
        for choice in models.attacks:
            if not all((choice.label, target) in found for target in targets):
                continue
            attack = choice.make()
            attacked.append(
                Attacked(
                    label=choice.label,
                    access=attack.access,
                    knowledge=attack.knowledge,
                    params=json.dumps(choice.params),
                    adaptive=choice.identity not in in_suite,
                    targets=[found[choice.label, target] for target in targets],
                    asks_about=attack.asks_about,
                )
            )
        return attacked


def _answers(target: Target, models: TrainedCell, prefix: str) -> Answers:
    """Return a target's split, and those of its answers whose names in its outcome start with the prefix."""
    split = Answers(target.round, target.quarter, target.member, target.own_half)
    if models.failures:
        return split
    arrays = models.outcomes[target].arrays
    return replace(split, labels=arrays[f"{prefix}labels"], log_probs=arrays[f"{prefix}log_probs"])


def _successes_among(jobs: Sequence[Job], outcomes: Sequence[Outcomes]) -> Iterator[tuple[Job, str, Stored]]:
    """Yield each outcome that was computed, with its job and its name."""
    for job, job_outcomes in zip(jobs, outcomes, strict=True):
        for name, outcome in job_outcomes.items():
            if isinstance(outcome, Stored):
                yield job, name, outcome


def _failures_among(jobs: Sequence[Job], outcomes: Sequence[Outcomes]) -> list[FailedOutcome]:
    failures = []
    for job, job_outcomes in zip(jobs, outcomes, strict=True):
        for name, outcome in job_outcomes.items():
            if isinstance(outcome, Failure):
                failures.append(FailedOutcome(job, name, outcome))
    return failures
