"""The protocol in one function: split the graphs, train the targets, attack them, and make the record.

`leakboard run`, `tune`, `assess` and `train` all go through `evaluate`. They differ in their *subject*, which is the
thing that is measured: an entry of a board, a model of the user's, or a model that is to be released. A *target* is one
model of the subject together with its members, and a *job* is a piece of work that can be done on its own.

`evaluate` does no job itself. It yields each batch of jobs and is sent their outcomes, so that its caller decides where
they run. `evaluate_here` does them in this process. `bench/running/schedule.py` takes many subjects through the same
steps at once, with worker processes and a store on disk.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from bench.results.measured import Measured
from bench.results.record import Record
from bench.results.record_builder import record_of

TargetT = TypeVar("TargetT")
ModelsT = TypeVar("ModelsT")
ScoresT = TypeVar("ScoresT")


class Subject(ABC, Generic[TargetT, ModelsT, ScoresT]):
    """The thing that is measured. Each method is one step of the protocol, and `evaluate` calls them in this order.

    The three type parameters describe one target before its training, all the trained models once they have been
    checked, and the outcome of one attack job.
    """

    @abstractmethod
    def split(self) -> Sequence[TargetT]:
        """Decide which graphs are the members of each model, and return those targets."""

    @abstractmethod
    def training_job(self, target: TargetT) -> Callable[[], Any]:
        """Return the job that trains one target, or that only observes it if it was given already trained."""

    @abstractmethod
    def check(self, targets: Sequence[TargetT], trained: Sequence[Any]) -> ModelsT:
        """Make sure that the trained models are what the protocol takes them for, and gather them.

        Args:
            targets: What `split` returned.
            trained: The outcome of each target's training job.
        """

    @abstractmethod
    def attack_jobs(self, models: ModelsT) -> Sequence[Callable[[], ScoresT]]:
        """Return the jobs that run the attacks which suit these models."""

    @abstractmethod
    def measured(self, models: ModelsT, scores: Sequence[ScoresT]) -> Measured:
        """Set the attacks' scores beside the true membership.

        Args:
            models: What `check` returned.
            scores: The outcome of each attack job.

        Returns:
            The arrays from which the record is made.
        """


class Evaluation(NamedTuple, Generic[ModelsT, ScoresT]):
    """All that the protocol found out about one subject.

    Attributes:
        models: The trained models, as `Subject.check` gathered them.
        scores: The outcome of each attack job.
        record: The figures.
    """

    models: ModelsT
    scores: Sequence[ScoresT]
    record: Record


def evaluate(
    subject: Subject[Any, ModelsT, ScoresT],
) -> Generator[Sequence[Any], Sequence[Any], Evaluation[ModelsT, ScoresT]]:
    """Take one subject through the protocol.

    Args:
        subject: The thing to measure.

    Yields:
        First the training jobs, and then the attack jobs. The caller sends back their outcomes, in the same order.

    Returns:
        The models, their scores and the record.
    """
    targets = subject.split()
    trained = yield [subject.training_job(target) for target in targets]
    models = subject.check(targets, trained)
    scores = yield subject.attack_jobs(models)
    record = record_of(subject.measured(models, scores))
    return Evaluation(models, scores, record)


def evaluate_here(subject: Subject[Any, ModelsT, ScoresT]) -> Evaluation[ModelsT, ScoresT]:
    """Take one subject through the protocol, and do its jobs in this process, one after another.

    Args:
        subject: The thing to measure.

    Returns:
        The models, their scores and the record. An error in a job is raised as it is.
    """
    steps = evaluate(subject)
    jobs = next(steps)
    while True:
        outcomes = [job() for job in jobs]
        try:
            jobs = steps.send(outcomes)
        except StopIteration as end:
            return end.value
