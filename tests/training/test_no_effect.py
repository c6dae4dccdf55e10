"""A defense that changes nothing is recognised, though its arithmetic rounds differently from that of `none`."""

from dataclasses import dataclass, replace

import pytest
import torch
from pytorch_lightning import Callback
from torch.nn.utils import parameters_to_vector

from bench import Defense, Step
from tests.support import fit, random_graphs, run


@dataclass(frozen=True)
class Replacing(Defense):
    name = "replacing"
    fields: dict

    def configure(self, recipe):
        return replace(recipe, **self.fields)


class SameStep(Step):
    def backward(self, batch, epoch):
        super().backward(batch, epoch)


class NudgeAtTheEnd(Callback):
    def on_train_end(self, trainer, module):
        module.model.head.bias.data += 1e-6


def weights(stack):
    return parameters_to_vector(fit(stack, random_graphs(12), classes=3, epochs=7).predict.model.parameters())


@pytest.mark.parametrize(
    "fields",
    [
        {"callbacks": (Callback,)},
        {"step": SameStep},
        {"reduce": lambda losses, epoch: losses.mean()},
        {"augmentations": (lambda batch: batch,)},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_code_that_changes_nothing_gives_the_very_weights_of_none(fields):
    assert torch.equal(weights([Replacing(fields)]), weights("none"))


def test_the_smallest_and_latest_change_is_kept():
    nudged = weights([Replacing({"callbacks": (NudgeAtTheEnd,)})])
    assert nudged[-3:].tolist() == pytest.approx((weights("none")[-3:] + 1e-6).tolist(), abs=2e-7)


class Idle(Defense):
    name = "idle"

    def configure(self, recipe):
        return replace(recipe, callbacks=(Callback,))


class IdleButRounds(Idle):
    name = "rounds"

    def serve(self, predict, generator):
        return lambda queries: predict(queries).round().log_softmax(-1)


class IdleButRoundsCopies(Idle):
    """It answers as `none` does about every unchanged graph."""

    name = "copies"

    def serve(self, predict, generator):
        return lambda queries: predict(queries) if queries.copies == 1 else predict(queries).round().log_softmax(-1)


def test_a_board_flags_an_idle_callback_unless_its_defense_changes_the_answers(toy, undrawn):
    board = run(toy, defenses=[Idle(), IdleButRounds(), IdleButRoundsCopies()], attacks=["loss"]).leaderboard.set_index(
        "defense"
    )
    assert list(board.index[board["flags"].fillna("").str.contains("no_effect")]) == ["idle"]
