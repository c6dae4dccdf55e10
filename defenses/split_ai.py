from dataclasses import dataclass, replace

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch_geometric.data import Data

from bench import Defense, Predictor, Queries, Recipe, Train


def contents(graph: Data, x: Tensor) -> tuple[tuple[bytes, ...], ...]:
    """For each copy in x [copies, nodes, features], what is equal only for the same graph in the same order."""
    edges = [part.numpy().tobytes() for part in (graph.edge_index, graph.edge_attr) if part is not None]
    return tuple((*edges, copy.tobytes()) for copy in x.float().numpy())


def train_teachers(recipe: Recipe, train: Train, count: int, withheld: int) -> tuple[list[Predictor], Tensor]:
    """The teachers, and whether each member is withheld from each: [members, teachers]."""
    unseen = torch.rand(len(recipe.graphs), count).argsort(1) < withheld
    return [train(replace(recipe, graphs=[recipe.graphs[i] for i in torch.where(~out)[0]])) for out in unseen.T], unseen


@dataclass(frozen=True)
class SplitAI(Defense):
    """Answer a member by the teachers that never saw it: SELENA's first stage, served alone (Tang et al., 2022).

    Each member is withheld from `withheld` of the `teachers`. A query that is not exactly a member is answered by
    the teachers of a member drawn anew for each query.
    """

    name = "split_ai"
    version = 1
    ranges = "withheld=linear(1, 23)"
    #: The number of teachers.
    teachers: PositiveInt = 25
    #: How many of them do not see a given member.
    withheld: PositiveInt = 10

    def __post_init__(self) -> None:
        if self.withheld >= self.teachers:
            raise ValueError("withheld must be less than teachers")

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        members, (teachers, unseen) = recipe.graphs, train_teachers(recipe, train, self.teachers, self.withheld)
        position = {contents(graph, graph.x[None])[0]: i for i, graph in enumerate(members)}
        allowed = unseen.nonzero()[:, 1].view(len(members), self.withheld)
        latest: dict[str, tuple[Tensor, Tensor]] = {}
        """Every teacher's answers to the last call, which may come thousands of times, and the members in it."""

        def predict(queries: Queries) -> Tensor:
            if (call := queries.digest()) not in latest:
                latest.clear()
                unread = queries.with_features(lambda x: x)  # a copy whose graphs are not read is answered faster
                keys = map(contents, queries.graphs, queries.x)
                found = torch.tensor([[position.get(key, -1) for key in copies] for copies in keys])
                latest[call] = torch.stack([teacher(unread) for teacher in teachers], 2), found
            answers, found = latest[call]
            chosen = allowed[found.where(found >= 0, torch.randint(len(members), found.shape))]
            return answers.take_along_dim(chosen[..., None], 2).logsumexp(2).log_softmax(-1)

        return predict
