"""The checks of an entry's defenses that are made before anything is trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bench.checks.checklist import check_stack
from bench.errors import InputError
from bench.memo import Memos
from bench.plugins.plugin import Choice
from bench.protocol.cell import Cell, Target
from bench.training.public import NO_PUBLIC_GRAPHS


def require_declared_needs(cell: Cell) -> None:
    """Check that the run has what a cell's defenses declare that they need.

    Args:
        cell: One dataset, model and stack of defenses.

    Raises:
        InputError: If a defense has `needs_public = True`, and the run has no public graphs.
    """
    if cell.workload.public is None and any(_declared_needs_public(choice) for choice in cell.stack):
        raise InputError(f"{cell.label}: {NO_PUBLIC_GRAPHS}")


def needs_preflight(cell: Cell) -> bool:
    """Decide whether a cell's defenses must be rehearsed, because declarations alone cannot show that they will work.

    Args:
        cell: One dataset, model and stack of defenses.

    Returns:
        True for a stack of several defenses, for a model of the user's own, and for a plug-in that may read public
        graphs which the run lacks.
    """
    if len(cell.stack) > 1 or not cell.workload.has_built_in_model:
        return True
    return cell.workload.public is None and any(_may_read_public_undeclared(choice) for choice in cell.stack)


def _declared_needs_public(choice: Choice) -> bool | None:
    """Return the `needs_public` of the defense's own class, or None. A subclass may not need what its parent does."""
    return vars(type(choice.make())).get("needs_public")


def _may_read_public_undeclared(choice: Choice) -> bool:
    """Return whether a user's defense does not say if it needs public graphs, and shows some sign that it might."""
    if _declared_needs_public(choice) is not None:
        return False
    if choice.source is None or choice.make().needs_public:
        return True
    return any(b"public" in file.text for file in choice.source.files.values())


@dataclass(frozen=True, eq=False)
class Preflight:
    """The job that rehearses a cell's defenses for two steps. A worker does it, since it runs the user's code.

    Attributes:
        target: The target whose recipe the rehearsal uses.
    """

    target: Target

    @property
    def targets(self) -> Sequence[Target]:
        """The targets that the job concerns."""
        return [self.target]

    def __call__(self, memos: Memos) -> dict[str, Any]:
        """Rehearse the defenses.

        Args:
            memos: The store, which every job is given. A rehearsal keeps nothing in it.

        Returns:
            No outcomes.

        Raises:
            InputError: If the defenses cannot go together or with the model, or need what the run lacks.
        """
        check_stack(self.target.cell.stack, self.target.recipe())
        return {}
