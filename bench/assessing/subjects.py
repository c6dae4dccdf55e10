"""A user's model as a subject of the protocol: alone, with reference models, and when it is asked about analogs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bench.assessing.attack_choice import AttackPlan, Models, default_plan, is_optional, named_plan
from bench.assessing.attacker import Attacker, Scored
from bench.assessing.figures import Findings, measured_of
from bench.assessing.further_attacks import on_numbers, with_abstention
from bench.assessing.observers import ModelObserver
from bench.assessing.population import Population
from bench.assessing.references import Reference, Subset, are_of_use
from bench.plugins.plugin import Choice
from bench.protocol.pipeline import Subject, evaluate_here
from bench.results.measured import Measured


class AssessedTarget(NamedTuple):
    """One model of an assessment.

    Attributes:
        member: The mask [graphs] of the graphs that it trains on.
        round: Its round among the reference models. It means nothing for the model under attack.
        observe: Trains the model if need be, and returns its observer.
    """

    member: np.ndarray
    round: int
    observe: Callable[[], ModelObserver]


class AssessedModel(Subject[AssessedTarget, Models, list[Scored]]):
    """One trained model, with no reference models.

    Args:
        population: The members and the non-members.
        observer: The model.
        named: The attacks that the user named. If it is None, the attacker chooses.
        say: Shows a line of progress.
    """

    def __init__(
        self,
        population: Population,
        observer: ModelObserver,
        named: Sequence[Choice] | None = None,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._population = population
        self._observer = observer
        self._named = named
        self._say = say
        self._plan = AttackPlan(())
        self._judged_attacks: Sequence[Scored] = ()
        self._failure_on_weights = ""

    def findings(self) -> Findings:
        """Take the model through the protocol, and return what that found."""
        models, _, record = evaluate_here(self)
        skipped = f"{self._plan.skipped} {self._failure_on_weights}".strip()
        return Findings(models, self._judged_attacks, record, skipped, self._named is not None)

    def split(self) -> list[AssessedTarget]:
        """Return the model, whose members are given."""
        return [AssessedTarget(self._population.member, 0, lambda: self._observer)]

    def training_job(self, target: AssessedTarget) -> Callable[[], ModelObserver]:
        """Return the job that gives the target's observer."""
        return target.observe

    def check(self, targets: Sequence[AssessedTarget], trained: Sequence[ModelObserver]) -> Models:
        """Gather the models. The first is the one under attack, and any others are its references."""
        others = zip(targets[1:], trained[1:], strict=True)
        return Models(trained[0], [Reference(observer, target.member, target.round) for target, observer in others])

    def attack_jobs(self, models: Models) -> list[Callable[[], list[Scored]]]:
        """Choose the attacks, and return a job for each."""
        if self._named is None:
            self._plan = default_plan(self._population, models)
        else:
            self._plan = named_plan(self._named, self._population, models)
        attacker = Attacker(self._population, models.target, models.references)
        jobs: list[Callable[[], list[Scored]]] = [partial(self._run, attacker, each) for each in self._plan.choices]
        if self._population.given_numbers is not None:
            jobs.append(partial(on_numbers, self._population, models.target))
        return jobs

    def measured(self, models: Models, scores: Sequence[list[Scored]]) -> Measured:
        """Set the scores beside the membership, after allowing for the graphs that the model did not answer about."""
        self._judged_attacks = [scored for of_job in scores for scored in of_job]
        if self._failure_on_weights:  # The other attacks on weights may have missed just what that one would find.
            self._judged_attacks = [scored for scored in self._judged_attacks if scored.attack.access != "weights"]
        if models.target.abstained.any():
            self._judged_attacks = with_abstention(self._population, models.target, self._judged_attacks)
        return measured_of(self._population, models.target.log_probs, self._judged_attacks)

    def _run(self, attacker: Attacker, choice: Choice) -> list[Scored]:
        """Run one attack. If one on the weights fails, the figures of the answers stand, and the result is flagged."""
        self._say(f"Attack: {choice.label}")
        try:
            scored = attacker.run(choice)
        except Exception as error:
            if choice.make().access != "weights":
                raise
            self._failure_on_weights = f"The weights could not be attacked: {type(error).__name__}: {error}"
            self._say(self._failure_on_weights)
            return []
        if is_optional(scored.attack):
            scored = scored._replace(note=f"{self._plan.reason} {scored.note}".strip())
        return [scored]


class WithReferences(AssessedModel):
    """One trained model, with reference models that are trained in the same way.

    Args:
        train: Takes a reference model's number, from 1, and the mask [graphs] of its members. It trains that model,
            and returns its observer.
        subsets: What each reference model is to train on.
        trusted: Whether `train` is Leakboard's own, and not a user's loop that may ignore its argument.

    The other arguments are those of `AssessedModel`.
    """

    def __init__(
        self,
        population: Population,
        observer: ModelObserver,
        named: Sequence[Choice] | None,
        say: Callable[[str], None],
        train: Callable[[int, np.ndarray], ModelObserver],
        subsets: Sequence[Subset],
        *,
        trusted: bool = False,
    ) -> None:
        super().__init__(population, observer, named, say)
        self._train_reference = train
        self._trusted = trusted
        self._subsets = subsets

    def split(self) -> list[AssessedTarget]:
        """Return the model, and then the reference models that are to be trained."""
        if not self._trusted:
            self._say(f"This takes {len(self._subsets)} trainings, each on {self._population.member.sum()} graphs.")
        targets = super().split()
        for number, subset in enumerate(self._subsets, 1):
            targets.append(AssessedTarget(subset.member, subset.round, partial(self._train, number, subset)))
        return targets

    def check(self, targets: Sequence[AssessedTarget], trained: Sequence[ModelObserver]) -> Models:
        """Gather the models. A user's references with no trace of their members are dropped, unless attacks are named.

        Those of a student are kept too, because the trace may be in their answers about the public molecules.

        Raises:
            InputError: If the training loop seems to ignore its argument.
        """
        models = super().check(targets, trained)
        if self._trusted:
            return models
        is_student = models.target.public is not None
        if are_of_use(models.references, self._population, models.target) or self._named is not None or is_student:
            return models
        return Models(models.target, [])

    def _train(self, number: int, subset: Subset) -> ModelObserver:
        self._say(f"Training {number} of {len(self._subsets)}.")
        return self._train_reference(number, subset.member)


class OnAnalogs(AssessedModel):
    """The models of an assessment of molecules, asked about a close analog of each molecule in its place.

    Args:
        analogs: The analogs. Their `kept` holds the positions of their originals.
        observer: The model under attack, asked about the analogs.
        attacks: The attacks to run.
        references: The reference models, with their members among the originals.
    """

    def __init__(
        self, analogs: Population, observer: ModelObserver, attacks: Sequence[Choice], references: Sequence[Reference]
    ) -> None:
        super().__init__(analogs, observer, attacks)
        self._references = references

    def split(self) -> list[AssessedTarget]:
        """Return the same models as before. An analog counts as a member where its original is one."""
        targets = super().split()
        for reference in self._references:
            observe = partial(reference.observer.model.observe, self._population)
            targets.append(AssessedTarget(reference.member[self._population.kept], reference.round, observe))
        return targets
