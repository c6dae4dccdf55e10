"""Estimate what an entry will cost, from one model that trains for a few epochs and from the attacks on it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from torch import nn

from bench.attacks.experiment import run_attack
from bench.attacks.observer import Observer
from bench.memo import Memos, Stored, forgetful
from bench.plugins.plugin import Choice
from bench.protocol.attacking import experiments
from bench.protocol.cell import Target
from bench.protocol.tasks import Outcomes
from bench.protocol.wrapping import answers_differ
from bench.training.brief import Brief
from bench.training.fitted import Fitted
from bench.training.fitting import train_defended

TRIAL_EPOCHS = 8
"""The number of epochs, after the first, whose time is measured."""


@dataclass(frozen=True, eq=False)
class Trial:
    """The task that times a short training of one target.

    Attributes:
        model: The target that stands for all of its entry's.
        attacked: Whether the attacks are timed too.
    """

    model: Target
    attacked: bool

    @property
    def models(self) -> Sequence[Target]:
        """The targets whose folders of the store this task may use."""
        return [self.model]

    def run(self, memos: Memos) -> Outcomes:
        """Return the core-seconds of training one model and of all the entry's attacks, or nothing if it would fail."""
        with suppress(Exception, SystemExit):
            # Each length trains once untimed, for work that a run does not repeat: compiling, or DP-SGD's search for
            # its noise.
            fitted = self._train(Brief(1))
            self._train(Brief(1 + TRIAL_EPOCHS))
            seconds = {"training": self._training_seconds()}
            if self.attacked:
                seconds["attacks"] = self._attack_seconds(fitted)
            return {"seconds": Stored({}, seconds)}
        return {}

    def _train(self, brief: Brief) -> Fitted:
        cell = self.model.cell
        return train_defended(cell.stack, self.model.recipe(), brief=brief, device=cell.group.device)

    def _training_seconds(self) -> float:
        """Extrapolate each of the stack's runs from its time for one epoch and its time for a few more."""
        shorter = Brief(1)
        longer = Brief(1 + TRIAL_EPOCHS)
        self._train(shorter)
        self._train(longer)
        total = 0.0
        for one_epoch, several in zip(shorter.runs, longer.runs, strict=False):
            seconds_per_epoch = max(several.seconds - one_epoch.seconds, 0) / max(several.epochs - 1, 1)
            total += one_epoch.seconds + seconds_per_epoch * (one_epoch.planned_epochs - 1)
        return total

    def _attack_seconds(self, fitted: Fitted) -> float:
        cell = self.model.cell
        modules = self.model.released(fitted)
        served = [self._observer(fitted), self._observer(fitted)]
        released = [self._observer(fitted, modules), self._observer(fitted, modules)]
        wrapped = len(modules) != 1 or answers_differ(served[0], released[0], on_edits=False)

        total = 0.0
        for choice in cell.attacks(unusual=wrapped or fitted.own_model, releases=bool(modules)):
            observers = released if choice.make().access == "weights" else served
            # A round has four targets. The first pays for what they share, and a second attack shows what is left.
            first_target = self._time_attack(choice, observers[0])
            later_target = self._time_attack(choice, observers[1])
            total += cell.group.rounds * (first_target + 3 * later_target)
        return total

    def _observer(self, fitted: Fitted, released: Sequence[nn.Module] = ()) -> Observer:
        # It may not restart the model, because that would train it in full.
        return self.model.observer(lambda _: forgetful, fitted, released, restarts=False)

    def _time_attack(self, choice: Choice, observer: Observer) -> float:
        """Return the seconds of one attack on one target, where this observer stands for every model."""
        observers = dict.fromkeys(self.model.cell.models("clean"), observer)
        experiment = next(experiments(choice.make(), observers))[1]
        attack = choice.make()
        start = time.process_time()
        run_attack(attack, experiment)
        return time.process_time() - start
