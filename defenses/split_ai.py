"""Split-AI, an ensemble that answers for a member as if it were not one."""

from dataclasses import dataclass, replace

import torch
from pydantic import PositiveInt
from torch import Tensor

from bench import Defense, Predictor, Queries, Recipe, Train, label_ops

NOT_A_MEMBER = -1


@dataclass(frozen=True)
class SplitAI(Defense):
    """Answer a member by the teachers that never saw it: SELENA's first stage, served alone (Tang et al., 2022).

    Each member is withheld from `withheld` of the `teachers`. A query that is not exactly a member is answered by
    the teachers of a member drawn anew for each query.
    """

    name = "split_ai"
    title = "Split-AI"
    summary = "Answers about a training example with only those models of an ensemble that never saw it."
    source = "Tang et al., 2022"
    version = 1
    ranges = "withheld=linear(1, 23)"
    any_label = True

    #: The number of teachers.
    teachers: PositiveInt = 25
    #: How many of them do not see a given member.
    withheld: PositiveInt = 10

    def __post_init__(self) -> None:
        if self.withheld >= self.teachers:
            raise ValueError("withheld must be less than teachers")

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Train the teachers, and return a predictor that picks among them for each query."""
        members = recipe.graphs
        teachers, is_withheld = train_teachers(recipe, train, self.teachers, self.withheld)
        member_hashes = Queries(members).hashes()[:, 0].tolist()
        member_positions = {member_hash: position for position, member_hash in enumerate(member_hashes)}
        ensemble = Ensemble(teachers, recipe.classes)
        ops = label_ops(recipe.kind)

        def predict(queries: Queries) -> Tensor:
            hashes = queries.hashes()  # [graphs, copies]
            found = [member_positions.get(query_hash, NOT_A_MEMBER) for query_hash in hashes.flatten().tolist()]
            positions = torch.tensor(found).view_as(hashes)
            random_positions = torch.randint(len(members), positions.shape)
            positions = torch.where(positions == NOT_A_MEMBER, random_positions, positions)

            is_chosen = is_withheld[positions]  # [graphs, copies, teachers]
            answers = ensemble.ask(queries, hashes, is_chosen).view(*hashes.shape, self.withheld, -1)
            return ops.mean_answer(answers.movedim(2, 0))

        return predict


def train_teachers(recipe: Recipe, train: Train, count: int, withheld: int) -> tuple[list[Predictor], Tensor]:
    """Train an ensemble in which each member is withheld from a random few of the models.

    Args:
        recipe: The members, and how to train on them.
        train: Trains one recipe.
        count: The number of teachers.
        withheld: How many of them do not see a given member.

    Returns:
        The teachers, and whether each member was withheld from each of them, [members, teachers].
    """
    is_withheld = torch.rand(len(recipe.graphs), count).argsort(dim=1) < withheld
    teachers = []
    for withheld_from_teacher in is_withheld.T:
        graphs = [graph for graph, left_out in zip(recipe.graphs, withheld_from_teacher, strict=True) if not left_out]
        teachers.append(train(replace(recipe, graphs=graphs)))
    return teachers, is_withheld


class Ensemble:
    """Asks each teacher about only the copies for which it is chosen.

    An attack may repeat one call thousands of times, so the answers for the latest call are kept.

    Args:
        teachers: The trained models.
        classes: The number of classes or tasks.
    """

    def __init__(self, teachers: list[Predictor], classes: int) -> None:
        self.teachers = teachers
        self.classes = classes
        self.latest_hashes = torch.empty(0, dtype=torch.int64)

    def ask(self, queries: Queries, hashes: Tensor, is_chosen: Tensor) -> Tensor:
        """Return the chosen teachers' answers.

        Args:
            queries: The graphs.
            hashes: Their `hashes()`, by which a repeated call is recognised.
            is_chosen: Whether each teacher is to answer about each copy, [graphs, copies, teachers].

        Returns:
            Answers, with a row for each true value of `is_chosen` in turn, [rows, classes].
        """
        if not torch.equal(hashes, self.latest_hashes):
            self.latest_hashes = hashes
            self.answers = torch.empty(*is_chosen.shape, self.classes, dtype=torch.float64)
            self.is_known = torch.zeros_like(is_chosen)
        is_missing = is_chosen & ~self.is_known
        for number, teacher in enumerate(self.teachers):
            wanted = is_missing[:, :, number]
            if wanted.any():
                self.answers[:, :, number][wanted] = teacher(queries.select(wanted))[:, 0]
        self.is_known |= is_missing
        return self.answers[is_chosen]
