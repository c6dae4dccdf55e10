"""What has become of one cell's tasks, and the record that follows once they are all done."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bench.checks.checklist import dependence
from bench.hashing import fingerprint
from bench.memo import Stored
from bench.plugins.plugin import Choice, summary
from bench.protocol.cell import PROTOCOL_VERSION, Cell, Target, library_versions
from bench.protocol.plan import Plan
from bench.protocol.tasks import Attacking, Failure, Task, attack_tasks
from bench.results.entry import flag_text
from bench.results.measured import Answers, Attacked, Graphs, Measured, Pool, Scores
from bench.results.record import Record
from bench.results.recording import record_of
from bench.results.tables import Row
from bench.version import __version__


@dataclass
class Measurement:
    cell: Cell
    trained: dict[Target, Stored] = field(default_factory=dict)
    attacked: list[tuple[Attacking, str, Stored]] = field(default_factory=list)
    failures: list[tuple[Task, str, Failure]] = field(default_factory=list)

    @property
    def fully_trained(self) -> bool:
        return len(self.trained) == 4 * self.cell.group.rounds * len(self.cell.group.pools)

    def dependence(self) -> str:
        """What voids the fully trained cell, if anything does."""
        models = self.cell.models("clean")
        answers = {str(model): self.trained[model].arrays["log_probs"] for model in models}
        return dependence(answers, np.stack([model.member for model in models]), self.cell.group.population)

    @property
    def findings(self) -> dict[str, str]:
        """Each flag that most of the first round's models earned, with a sentence that says why."""
        found = [self.trained[m].info["findings"] for m in self.cell.models("clean")[:4] if self.fully_trained]
        return {flag: why for own in found for flag, why in own.items() if sum(flag in f for f in found) > 1}

    @property
    def flags(self) -> set[str]:
        observed = {flag for entry in self.trained.values() for flag in entry.info["flags"] if self.fully_trained}
        return observed | set(self.findings) | ({"failed"} if self.failures else set())

    @property
    def releases(self) -> bool:
        return self.fully_trained and all(
            "released labels" in self.trained[m].arrays for m in self.cell.models("clean")
        )

    @property
    def _unusual(self) -> bool:
        return bool(self.flags & {"wrapped", "own_model"})

    @property
    def attacks(self) -> list[Choice]:
        return self.cell.attacks(unusual=self._unusual, releases=self.releases)

    def attack_tasks(self) -> Iterator[Attacking]:
        return attack_tasks(self.cell, self.attacks, "wrapped" in self.flags)

    @property
    def notes(self) -> list[str]:
        return [f"{self.cell}: {flag}: {sentence}" for flag, sentence in sorted(self.findings.items())]

    def log(self) -> list[str]:
        of_attacks = (
            f"{self.cell}: {name}: {model}: {note}"
            for task, name, entry in self.attacked
            for model, target in zip(task.models, entry.info["targets"], strict=True)
            for note in target["notes"]
        )
        failed = (f"FAILED {self.cell}: {name}: {task}\n{f.details or f.summary}" for task, name, f in self.failures)
        return [*self.notes, *sorted(of_attacks), *failed]

    def record(self, plan: Plan) -> Record:
        trained, attacked = [e.info for e in self.trained.values()], [e.info for _, _, e in self.attacked]
        cost = {
            "processor": " + ".join(sorted({info["processor"] for info in trained + attacked})),
            "training_seconds": sum(info["seconds"] for info in trained),
            "attack_seconds": sum(info["seconds"] for info in attacked),
        }
        about = self._about(plan) | {"date": max((info["date"] for info in trained + attacked), default="")}
        pools = [self._pool(name) for name in self.cell.group.pools]
        return record_of(Measured(self._entry(), self.cell.group.population.class_names, pools, cost, about))

    def _entry(self) -> Row:
        cell, group = self.cell, self.cell.group
        guarantees = [entry.info["guarantee"] for entry in self.trained.values()] if self.fully_trained else []
        epsilon, delta = np.max(guarantees, axis=0) if guarantees and all(guarantees) else (np.nan, np.nan)
        return cell.names | {
            "flags": flag_text(*self.flags),
            "epsilon": epsilon,
            "delta": delta,
            "utility_metric": group.utility,
            "rounds": group.rounds,
            "members": len(group.population) // 4,
            "epochs": group.epochs,
            "version": __version__,
            "protocol_version": PROTOCOL_VERSION,
            "params": cell.params,
            "defense_hash": cell.hash,
            "protocol": fingerprint(group.protocol),
        }

    def _about(self, plan: Plan) -> dict[str, Any]:
        cell, data = self.cell, plan.datasets[self.cell.group.dataset]
        described = {key: getattr(data, key) for key in ("fingerprint", "classes", "features", "notes")}
        return {
            "suite": plan.suite.name,
            "description": plan.suite.description,
            "command": plan.suite.command,
            "protocol": cell.group.protocol,
            "attacks": cell.attack_names,
            "dataset": described | {"graphs": len(data)},
            "summaries": {choice.name: summary(type(choice.make())) for choice in (*cell.stack, *self.attacks)},
            "device": cell.group.device,
            "libraries": {"leakboard": __version__, **library_versions()},
        }

    def _pool(self, name: str) -> Pool:
        data, seen = self.cell.group.graphs(name)
        rows = (data.graphs.lines[seen], data.graphs.smiles[seen], data.tasks) if data.molecules else ()

        def answers(prefix: str) -> Iterator[Answers]:
            for m in self.cell.models(name):
                given = (self.trained[m].arrays[prefix + key] for key in ("labels", "log_probs") if self.fully_trained)
                yield Answers(m.round, m.quarter, m.member, m.trials, *given)

        graphs = Graphs(data.ids[seen], data.y[seen], data.sizes[seen], *rows)
        released = list(answers("released ")) if name == "clean" and self.releases else []
        return Pool(name, graphs, list(answers("")), list(self._attacked(name)), released)

    def _attacked(self, pool: str) -> Iterator[Attacked]:
        """An attack that failed on any target is left out whole."""
        models = self.cell.models(pool)
        usual = {c.identity for c in replace(self.cell, extra_attacks=()).attacks(unusual=self._unusual, releases=True)}
        for choice in self.attacks:
            found = {
                model: _scores(entry, index)
                for task, name, entry in self.attacked
                for index, model in enumerate(task.models)
                if name == choice.label and model.pool == pool
            }
            if len(found) == len(models):
                attack, params, scores = choice.make(), json.dumps(choice.params), [found[model] for model in models]
                adaptive = choice.identity not in usual
                yield Attacked(
                    choice.label, attack.access, attack.knowledge, params, adaptive, scores, attack.asks_about
                )


def _scores(entry: Stored, index: int) -> Scores:
    info = entry.info["targets"][index]
    positions, weight, score, threshold = (
        entry.arrays[f"{name} {index}"] for name in ("positions", "weight", "score", "threshold")
    )
    scaler = float(np.mean(info["scalers"] or np.nan))
    task_scores = entry.arrays.get(f"task_scores {index}")
    return Scores(positions, weight, score, threshold, info["queries"], scaler, task_scores, " ".join(info["notes"]))
