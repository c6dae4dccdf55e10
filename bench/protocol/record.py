"""What became of one cell."""

from dataclasses import dataclass, field

from bench.memo import Stored
from bench.protocol.cell import Cell, Target
from bench.protocol.tasks import Attacking, Failure, Task


@dataclass
class Record:
    """What became of one cell."""

    cell: Cell
    trained: dict[Target, Stored] = field(default_factory=dict)
    attacked: list[tuple[Attacking, str, Stored]] = field(default_factory=list)
    failures: list[tuple[Task, str, Failure]] = field(default_factory=list)

    @property
    def fully_trained(self) -> bool:
        return len(self.trained) == 4 * self.cell.group.rounds * len(self.cell.group.pools)

    @property
    def random(self) -> bool:
        return any(entry.info["random"] for entry in self.trained.values())
