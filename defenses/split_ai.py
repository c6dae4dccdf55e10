"""Split-AI, an ensemble that answers for a member as if it were not one."""

from dataclasses import dataclass, replace

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch_geometric.data import Data

from bench import Defense, Predictor, Queries, Recipe, Train

GraphKey = tuple[bytes, ...]
NOT_A_MEMBER = -1


@dataclass(frozen=True)
class SplitAI(Defense):
    """Answer a member by the teachers that never saw it: SELENA's first stage, served alone (Tang et al., 2022).

    Each member is withheld from `withheld` of the `teachers`. A query that is not exactly a member is answered by
    the teachers of a member drawn anew for each query.
    """

    name = "split_ai"
    title = "Split-AI"
    summary = "Answers about each member with only those models of an ensemble that never saw it."
    source = "Tang et al., 2022"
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
        """Train the teachers, and return a predictor that picks among them for each query."""
        members = recipe.graphs
        teachers, is_withheld = train_teachers(recipe, train, self.teachers, self.withheld)
        # For each member, the numbers of the teachers that did not see it: [members, withheld].
        teachers_of_member = is_withheld.nonzero()[:, 1].view(len(members), self.withheld)
        member_positions = {}
        for position, graph in enumerate(members):
            [key] = graph_keys(graph, graph.x.unsqueeze(0))
            member_positions[key] = position

        # An attack may repeat one call thousands of times, so the work for the latest call is kept.
        latest_call: dict[str, tuple[Tensor, Tensor]] = {}

        def predict(queries: Queries) -> Tensor:
            call = queries.digest()
            if call not in latest_call:
                latest_call.clear()
                latest_call[call] = (ask_teachers(teachers, queries), find_members(member_positions, queries))
            log_probs, positions = latest_call[call]

            random_positions = torch.randint(len(members), positions.shape)
            positions = torch.where(positions == NOT_A_MEMBER, random_positions, positions)
            chosen_teachers = teachers_of_member[positions]  # [graphs, copies, withheld]
            chosen_log_probs = log_probs.take_along_dim(chosen_teachers.unsqueeze(-1), dim=2)
            # This is the logarithm of the chosen teachers' mean probabilities.
            return chosen_log_probs.logsumexp(dim=2).log_softmax(dim=-1)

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


def ask_teachers(teachers: list[Predictor], queries: Queries) -> Tensor:
    """Put the same queries to every teacher.

    Args:
        teachers: The ensemble.
        queries: The graphs.

    Returns:
        Log-probabilities, [graphs, copies, teachers, classes].
    """
    # Queries are answered faster if nobody has read their `graphs`, so the teachers get a copy of their own.
    unread = queries.with_features(lambda features: features)
    return torch.stack([teacher(unread) for teacher in teachers], dim=2)


def find_members(member_positions: dict[GraphKey, int], queries: Queries) -> Tensor:
    """Recognise the queries that are exactly a member.

    Args:
        member_positions: Each member's position, by its key.
        queries: The graphs.

    Returns:
        The position of the member that each query equals, or `NOT_A_MEMBER`, [graphs, copies].
    """
    positions = []
    for graph, node_features in zip(queries.graphs, queries.x, strict=True):
        positions.append([member_positions.get(key, NOT_A_MEMBER) for key in graph_keys(graph, node_features)])
    return torch.tensor(positions)


def graph_keys(graph: Data, node_features: Tensor) -> list[GraphKey]:
    """Make keys that are equal only for the same graph, with its nodes and edges in the same order.

    Args:
        graph: It supplies the edges and their features.
        node_features: Those of each copy of the graph, [copies, nodes, features].

    Returns:
        A key for each copy.
    """
    edges = [part.numpy().tobytes() for part in (graph.edge_index, graph.edge_attr) if part is not None]
    return [(*edges, copy.tobytes()) for copy in node_features.float().numpy()]
