"""What became of one cell."""

from dataclasses import dataclass, field

from bench.memo import Stored
from bench.protocol.cell import Cell, Target
from bench.protocol.tasks import Attacking, Failure, Task
from bench.results.measured import Cost


@dataclass
class Record:
    """What became of one cell."""

    cell: Cell
    trained: dict[Target, Stored] = field(default_factory=dict)
    attacked: list[tuple[Attacking, str, Stored]] = field(default_factory=list)
    failures: list[tuple[Task, str, Failure]] = field(default_factory=list)
    findings: dict[str, str] = field(default_factory=dict)
    """For each flag that an inspection raised, a sentence that says why."""
    cost: Cost | None = None
    """None if all came from the store."""

    @property
    def fully_trained(self) -> bool:
        return len(self.trained) == 4 * self.cell.group.rounds * len(self.cell.group.pools)

    @property
    def random(self) -> bool:
        return any(entry.info["random"] for entry in self.trained.values())

    @property
    def flags(self) -> frozenset[str]:
        """Those that do not follow from the figures."""
        infos = [entry.info for entry in self.trained.values()] if self.fully_trained else []
        holds = {
            "own_model": any(info["own_model"] for info in infos),
            "public_data": any(info.get("used_public") for info in infos),
            "failed": bool(self.failures),
        }
        return frozenset(flag for flag in holds if holds[flag]) | frozenset(self.findings)

    @property
    def notes(self) -> list[str]:
        """Lines for the log."""
        return [f"{self.cell}: {flag}: {sentence}" for flag, sentence in sorted(self.findings.items())]
