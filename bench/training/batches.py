"""The batches that a training run is fed."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from torch_geometric.data import Batch, Data

from bench.training.collate import Collator, augmented
from bench.training.step import Step, device_of


class TrainingBatches:
    """A data loader. Each pass over it gives one epoch's batches, augmented and on the model's device.

    Args:
        step: The run's step, which chooses the graphs of each batch.
    """

    def __init__(self, step: Step) -> None:
        self._step = step
        self._device = device_of(step.model)
        # Lightning asks for the length before the first epoch starts, so that epoch is drawn now.
        first_epoch = step.batches()
        self._length = len(first_epoch)
        self._drawn_ahead = [first_epoch]

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        for positions in self.next_epoch():
            yield self.batch_at(positions)

    def next_epoch(self) -> Sequence[Sequence[int]]:
        """Return the next epoch's batches, as positions in the recipe's graphs.

        Raises:
            ValueError: If the step gives another number of batches than it did for the first epoch.
        """
        batches = self._drawn_ahead.pop() if self._drawn_ahead else self._step.batches()
        if len(batches) != self._length:
            raise ValueError(f"every epoch must have {self._length} batches like the first, not {len(batches)}")
        return batches

    def batch_at(self, positions: Sequence[int]) -> Batch:
        """Return the augmented batch of the graphs at these positions. A batch of no graphs is not augmented."""
        batch = self._collate(positions)
        if self._device.type != "cpu":
            batch = batch.to(self._device)
        if len(positions) == 0:
            return batch
        return augmented(batch, self._step.recipe.augmentations)

    @cached_property
    def _collate(self) -> Collator:
        return Collator(self._step.recipe.graphs)


def fit_in_one_go(step: Step, graphs: Sequence[Data]) -> None:
    """Give these graphs, in augmented batches, to a step that overrides `Step.fit`."""
    step.fit(augmented(batch, step.recipe.augmentations) for batch in step.in_batches(graphs))
