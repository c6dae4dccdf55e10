"""How a training run picks its batches and turns each of them into a change of the weights."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import nn
from torch_geometric.data import Batch, Data

from bench.hashing import derive_seed
from bench.models.calling import call_model
from bench.training.collate import BatchesInOrder
from bench.training.seeded import reseed, seeded

if TYPE_CHECKING:
    from opacus.accountants import IAccountant

    from bench.training.recipe import Recipe


class Step:
    """The sampling, the gradient, the optimiser and the privacy accounting of one training run.

    By default it shuffles the graphs into batches and takes a step of Adam on each. A defense subclasses it and names
    the subclass in `Recipe.step`. For each batch Leakboard clears the gradients, calls `backward` and steps
    `optimizer`. A step that needs no epochs overrides `fit` instead of `backward`.

    Args:
        recipe: The run to train.
        model: The module to train, already on its device.

    Attributes:
        optimizer: It is stepped after each batch. A subclass may replace it, or add parameters to it.
        generator: The source of the batches' order. It is seeded from the recipe.
        accountant: An Opacus accountant, which a differentially private step sets and keeps up to date.
        delta: The delta at which the accountant's epsilon is stated.
    """

    accountant: IAccountant | None = None
    delta: float = 1e-5

    def __init__(self, recipe: Recipe, model: nn.Module) -> None:
        self.recipe = recipe
        self.model = model
        # This is not the global generator, so a defense that draws from that one keeps the batch order of `none`.
        self.generator = reseed(torch.Generator(), derive_seed(recipe.seed, "batches"))
        self.optimizer: torch.optim.Optimizer = torch.optim.Adam(
            model.parameters(), lr=recipe.lr, weight_decay=recipe.weight_decay, fused=True
        )

    def batches(self) -> Sequence[Sequence[int]]:
        """Return the next epoch's batches, as positions in `recipe.graphs`. Every epoch must have equally many."""
        order = torch.randperm(len(self.recipe.graphs), generator=self.generator).tolist()
        size = self.recipe.batch_size
        batches = [order[start : start + size] for start in range(0, len(order), size)]
        one_left_over = len(batches) > 1 and size > 1 and len(batches[-1]) == 1
        if one_left_over and self._needs_two_graphs:
            left_over = batches.pop()
            batches[-1] += left_over
        return batches

    def backward(self, batch: Batch | None, epoch: int) -> None:
        """Leave the gradient of one batch in the `grad` of the parameters.

        Args:
            batch: The augmented graphs, or None if the batch is empty.
            epoch: The number of the epoch, from 0.
        """
        if batch is not None:
            self.recipe.batch_loss(self.model, batch, epoch).backward()

    def fit(self, batches: Iterable[Batch]) -> None:
        """Set the weights in one go. If a subclass overrides this, it is called once in place of all epochs.

        Args:
            batches: Every graph of the recipe once, augmented and in order.
        """
        raise NotImplementedError

    @property
    def fits_in_one_go(self) -> bool:
        """Whether this step overrides `fit`."""
        return type(self).fit is not Step.fit

    def in_batches(self, graphs: Sequence[Data]) -> list[Batch]:
        """Return these graphs in order, in batches of the recipe's size, on the model's device."""
        device = device_of(self.model)
        return [batch.to(device) for batch in BatchesInOrder(graphs, self.recipe.batch_size)]

    @cached_property
    def _needs_two_graphs(self) -> bool:
        """Whether the model cannot train on a batch of one graph, as when it has BatchNorm after its readout."""
        if not any("BatchNorm" in type(module).__name__ for module in self.model.modules()):
            return False
        smallest = min(self.recipe.graphs, key=lambda graph: graph.num_nodes)
        batch_of_one = Batch.from_data_list([smallest]).to(device_of(self.model))
        try:
            with seeded(0), torch.no_grad():
                call_model(copy.deepcopy(self.model).train(), batch_of_one)
        except Exception:
            return True
        return False


def device_of(model: nn.Module) -> torch.device:
    """Return the device that holds the model's weights."""
    return next(model.parameters()).device


def take_step(step: Step, batch: Batch | None, epoch: int) -> None:
    """Clear the gradients, compute those of the batch, and step the optimiser. An empty batch is given as None."""
    step.optimizer.zero_grad()
    step.backward(batch, epoch)
    step.optimizer.step()
