"""Keep one target's graphs and models from reaching another target.

A *target* is one attacked model, with its own members. A plug-in that keeps something between calls could hand it from
one target to the next. A model would then be judged against members that it never had, and would look private.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property

from torch import Tensor, nn
from torch_geometric.data import Data

from bench.data.label_types import Kind
from bench.hashing import digest
from bench.models.predictor import ModelPredictor
from bench.models.queries import Queries
from bench.training.edge_features import have_symmetric_edge_features, require_edge_features
from bench.training.public import graphs_in_use

KEEP_NOTHING = "Keep nothing between calls of `fit`: no module variable, class attribute or file."

_running: ContextVar[tuple[int, Queries | None]] = ContextVar("running")
"""The seed of the target whose defenses are running, and the queries that they are answering, if any."""


class Provenance:
    """Knows which graphs belong to one target.

    Args:
        seed: The target's seed, by which it is told from other targets.
        members: The graphs that it may train on.
        public: The public graphs.
        outside: A function that gives the population's other graphs. It is called only if a defense makes graphs.
    """

    def __init__(
        self, seed: int, members: Sequence[Data], public: Sequence[Data], outside: Callable[[], Iterable[Data]]
    ) -> None:
        self.seed = seed
        self._members = list(members)
        self._public = public
        self._outside = outside
        self._digests_by_id: dict[int, str] = {}

    @property
    def given(self) -> list[Data]:
        """The members, and the public graphs that a defense has had the chance to see."""
        return [*self._members, *graphs_in_use(self._public)]

    def are_public(self, graphs: Sequence[Data]) -> bool:
        """Return whether each of these graphs has the nodes and edges of a public one."""
        public_digests = self._public_digests()
        return bool(public_digests) and all(_digest_of(graph) in public_digests for graph in graphs)

    def refuse_non_members(self, graphs: Sequence[Data]) -> None:
        """Refuse to train on non-members.

        Raises:
            ValueError: If more than a twentieth of the graphs are non-members. A few may equal non-members by chance,
                when a defense makes small graphs of its own.
        """
        given_ids = {id(graph) for graph in self.given}
        made = [graph for graph in graphs if id(graph) not in given_ids]
        if not made:
            return
        forbidden = self._non_member_digests - self._public_digests()
        count = sum(_digest_of(graph) in forbidden for graph in made)
        if count > len(graphs) // 20:
            raise ValueError(
                f"the defense trains on {count} graphs that are non-members of this target. {KEEP_NOTHING}"
            )

    @contextmanager
    def running_defenses(self, asked: Queries | None = None) -> Iterator[None]:
        """Mark the code in the block as this target's defenses, which may be answering the `asked` queries."""
        token = _running.set((self.seed, asked))
        try:
            yield
        finally:
            _running.reset(token)

    @cached_property
    def _non_member_digests(self) -> set[str]:
        return {_digest_of(graph) for graph in self._outside()} - {_digest_of(graph) for graph in self._members}

    def _public_digests(self) -> set[str]:
        """Return the digests of the public graphs that are in use. Each is worked out once."""
        for graph in graphs_in_use(self._public):
            if id(graph) not in self._digests_by_id:
                self._digests_by_id[id(graph)] = _digest_of(graph)
        return set(self._digests_by_id.values())


class Trained(ModelPredictor):
    """The predictor that `train` returns to a defense. It answers only for the target that it was trained for.

    Args:
        model: The trained module, which is also the attribute `model`.
        device: "cpu" or "cuda".
        provenance: The graphs that belong to its target.
        needs_edge_features: Whether the model reads edge features, which every graph must then have.
        kind: The kind of the labels.

    Attributes:
        spent: Whether it is among the `Recipe.teachers` of a private run that has ended. It then refuses all queries,
            because that run's epsilon would not cover them.
    """

    def __init__(
        self, model: nn.Module, device: str, provenance: Provenance, needs_edge_features: bool, kind: Kind
    ) -> None:
        super().__init__(model, device, kind)
        self.spent = False
        self._provenance = provenance
        self._needs_edge_features = needs_edge_features

    def __call__(self, queries: Queries) -> Tensor:
        """Return the model's answers, [graphs, copies, classes].

        Raises:
            ValueError: If another target's defense asks, if the model is spent, or if a defense made graphs without
                their edge features.
        """
        seed, asked = _running.get((self._provenance.seed, queries))
        if seed != self._provenance.seed:
            raise ValueError(f"the defense uses a model that was trained for another target. {KEEP_NOTHING}")
        if self.spent:
            raise ValueError("the defense asks a model after naming it in `Recipe.teachers`")
        made_by_defense = queries is not asked and queries._table is None
        if self._needs_edge_features and made_by_defense:
            # Building the graphs of compact queries is costly, and they are needed only if something looks wrong.
            is_compact = asked is not None and asked._table is not None
            if not (is_compact and have_symmetric_edge_features(queries.graphs)):
                require_edge_features(queries.graphs, self._provenance.given if asked is None else asked.graphs)
        return super().__call__(queries)


def _digest_of(graph: Data) -> str:
    return digest(graph.x.numpy(force=True), graph.edge_index.numpy(force=True))
