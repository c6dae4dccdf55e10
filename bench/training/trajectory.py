"""A record of the weights that a training run passed through, by which two runs are compared."""

from dataclasses import dataclass, field
from enum import Enum, auto

from torch import nn

from bench.training.digests import values_digest


class Arithmetic(Enum):
    """The ways in which a gradient is computed. They agree but for rounding, which grows over the epochs."""

    FUSED = auto()
    """`FusedStep`, with a formula for the gradient of the plain loss."""
    FUSED_WITH_AUTOGRAD_LOSS = auto()
    """`FusedStep`, with autograd for the loss alone."""
    AUTOGRAD = auto()
    """A `Step`, whether the LightningModule or the fast loop drives it."""


@dataclass
class Trajectory:
    """How a run computed its gradients, and digests of its weights after 1, 2, 4, 8 ... epochs."""

    arithmetic: Arithmetic = Arithmetic.AUTOGRAD
    digests: list[str] = field(default_factory=list)

    def record(self, model: nn.Module) -> None:
        """Add the digest of the model's present weights."""
        self.digests.append(values_digest(model.state_dict()))


def is_milestone(epoch: int) -> bool:
    """Return whether a trajectory records the weights after this epoch, which is numbered from 0."""
    return (epoch + 1).bit_count() == 1
