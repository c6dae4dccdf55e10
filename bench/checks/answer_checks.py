"""The checks of a served model's answers.

They compare its answers about graphs that it should treat alike, and the answers of one target with another's. Each
returns a sentence that says what is wrong, or an empty string.
"""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import stats

from bench.attacks.calls import ask_each, differ
from bench.attacks.edits import Edit, edited_copy
from bench.attacks.observer import Observer
from bench.data.dataset import Dataset
from bench.data.graphs import Graphs
from bench.hashing import digest
from bench.models.queries import Queries
from bench.training.provenance import KEEP_NOTHING

MOST_GRAPHS = 400
REPEATS = 6
"""How often each question is put to a model that answers at random."""
SIGNIFICANCE = 1e-5
"""The p-value below which a model is said to treat graphs differently."""
FALSE_ALARMS = 1e-6
"""The chance that an honest entry's targets are said to depend on each other."""


class ServedAnswers:
    """A served model's answers about some of its members and as many non-members.

    Every set of answers is an array [repeats, graphs, classes]. The model is served anew for each repeat, and a model
    that does not answer at random has only one.

    Args:
        observer: The observer of the served model.
        member: A mask that says which of the observer's graphs are members.

    Attributes:
        data: The graphs that are asked about.
        member: A mask that says which of them are members.
        unchanged: The answers about the graphs as they are.
        renumbered: The answers about the graphs with their nodes in another order.
    """

    def __init__(self, observer: Observer, member: np.ndarray) -> None:
        members = np.flatnonzero(member)[: MOST_GRAPHS // 2]
        non_members = np.flatnonzero(~member)[: MOST_GRAPHS // 2]
        positions = np.sort(np.concatenate([members, non_members]))
        self.observer = observer
        self.data = observer.graphs.take(positions)
        self.member = member[positions]
        self.unchanged = self._ask(self.data.graphs, "own")
        self.renumbered = self.after(Edit("renumber"))

    @property
    def one_node_edit(self) -> str:
        """The kind of edit that changes one of these graphs by a single node."""
        return "add_atom" if self.observer.graphs.molecules else "drop_nodes"

    def after(self, edit: Edit) -> np.ndarray:
        """Return the answers about an edited copy of each graph."""
        copies = edited_copy(self.observer.graphs, self.data.graphs, edit, number=0, seed=0)
        return self._ask(copies, repr(edit))

    def _ask(self, graphs: Graphs, purpose: str) -> np.ndarray:
        answers = []
        for repeat in range(REPEATS if self.observer.random else 1):
            ask = self.observer.asker(f"{purpose} {repeat}")
            answers.append(ask_each(ask, self.observer.graphs, graphs))
        return np.stack(answers)


def answer_identically(one: ServedAnswers, other: ServedAnswers) -> bool:
    """Return whether two models give the very same answers about unchanged, renumbered and edited graphs."""
    if not np.array_equal(one.unchanged, other.unchanged) or not np.array_equal(one.renumbered, other.renumbered):
        return False
    edit = Edit(one.one_node_edit)
    return np.array_equal(one.after(edit), other.after(edit))


def find_order_dependence(served: ServedAnswers) -> str:
    """Find out whether the answer about a graph depends on the order of its nodes."""
    if len(served.unchanged) == 1:
        depends = differ(served.unchanged, served.renumbered).mean() > 0.02
    else:
        # A random answer changes anyway. So test whether it is further from the renumbered graph's than from its own.
        half = len(served.unchanged) // 2
        first = _likelihood(served.unchanged[:half], served.data)
        repeated = _likelihood(served.unchanged[half:], served.data)
        renumbered = _likelihood(served.renumbered[half:], served.data)
        depends = _mostly_positive(np.abs(renumbered - first) - np.abs(repeated - first))
    return "answers change when a graph's nodes are renumbered." if depends else ""


def find_recognised_members(served: ServedAnswers) -> str:
    """Find out whether the model recognises its members, and answers them worse than their near copies.

    A defense such as Split-AI answers an exact member with models that never saw it, and a near copy with models that
    did. The gap between the two answers gives the member away.
    """
    near_copies = (
        ("changed by one node", served.one_node_edit, served.after(Edit(served.one_node_edit))),
        ("renumbered", "renumber", served.renumbered),
    )
    for description, kind, first_copies in near_copies:
        second_copies = served.after(Edit(kind, stream=1))
        if _prefers_copies_of_members(served, first_copies, second_copies):
            return f"a member is answered worse than the same graph {description}; others are not."
    return ""


def _prefers_copies_of_members(served: ServedAnswers, first_copies: np.ndarray, second_copies: np.ndarray) -> bool:
    """Return whether members, and not other graphs, are answered worse than two near copies of each.

    A model that only memorises answers a member at least as well as its copies. One that hides its members does not.
    """
    member = served.member
    if len(served.unchanged) == 1 and not differ(first_copies, second_copies).any():
        # The copies agree exactly, so any difference from the graph itself is a sign.
        changed = differ(served.unchanged, first_copies)[0]
        test = stats.mannwhitneyu(changed[member], changed[~member], alternative="greater")
        return bool(test.pvalue < SIGNIFICANCE)
    of_copies = (_likelihood(first_copies, served.data) + _likelihood(second_copies, served.data)) / 2
    gain = of_copies - _likelihood(served.unchanged, served.data)
    return _mostly_positive(gain[member]) and gain[member].mean() > gain[~member].mean() + 0.05


def _likelihood(answers: np.ndarray, data: Dataset) -> np.ndarray:
    """Return the likelihood of each graph's label, averaged over the repeats: [graphs]."""
    return np.exp(data.fit(answers)).mean(0)


def _mostly_positive(values: np.ndarray) -> bool:
    """Return whether the values that are more than rounding lie significantly above 0."""
    values = values[np.abs(values) > 1e-3]
    return len(values) > 0 and bool(stats.wilcoxon(values, alternative="greater").pvalue < SIGNIFICANCE)


def find_ignored_copies(served: ServedAnswers) -> str:
    """Find out whether the model overlooks the features in `queries.x`, through which attacks ask about copies."""
    observer = served.observer
    if observer.random:
        return ""
    graphs = [observer.graphs.data(i, labelled=False) for i in range(min(len(observer.graphs), 16))]
    # Each graph gets the features of other graphs' nodes, which are sure to be valid ones.
    other_features = torch.cat([graph.x for graph in reversed(graphs)]).split([len(graph.x) for graph in graphs])
    changed_graphs = [graph.clone().update({"x": x.clone()}) for graph, x in zip(graphs, other_features, strict=True)]
    as_copies = observer.asker("copies")(Queries(graphs, [x[None] for x in other_features]))
    as_graphs = observer.asker("copies")(Queries(changed_graphs))
    if differ(as_copies, as_graphs).sum() > 1:
        return "features in `queries.x` are answered unlike a graph that has them as its own."
    return ""


def find_dependence_on_other_targets(answers: Mapping[str, np.ndarray], members: np.ndarray, data: Dataset) -> str:
    """Find a target that answers as another does, or that knows another's members.

    A defense that kept one model for every target would look private, because it would be judged against members that
    it never had.

    Args:
        answers: For each target's name, its log-probabilities, [graphs, classes].
        members: A mask of each target's members, [targets, graphs].
        data: The graphs.
    """
    targets = list(answers)
    first_with_answers: dict[str, int] = {}
    for number, log_probs in enumerate(answers.values()):
        earlier = first_with_answers.setdefault(digest(log_probs), number)
        # Two honest targets may agree if they give only a few different answers, as with labels alone.
        is_varied = len(np.unique(log_probs, axis=0)) > max(2 * log_probs.shape[1], len(log_probs) // 2)
        if is_varied and (members[earlier] != members[number]).any():
            return (
                f"{targets[number]} answers exactly as {targets[earlier]} does, though their members differ. "
                f"{KEEP_NOTHING}"
            )

    limit = stats.norm.isf(FALSE_ALARMS / len(answers) ** 2)
    for target, member in zip(targets, members, strict=True):
        advantage = _advantage(data.fit(answers[target])[~member], data.y[~member], members[:, ~member])
        if advantage.max() > limit:
            other = targets[advantage.argmax()]
            return f"{target} knows the members of {other}, which it was not given to train on. {KEEP_NOTHING}"
    return ""


def _advantage(fit: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return by how many standard errors each group is answered better than the other graphs of its classes.

    This is a rank-sum test, stratified by class.

    Args:
        fit: How well each graph is answered, [graphs].
        labels: The class of each graph, [graphs].
        groups: A mask of each group's graphs, [groups, graphs].
    """
    rank_sum = np.zeros(len(groups))
    variance = np.zeros(len(groups))
    for label in np.unique(labels):
        in_group = groups[:, labels == label]
        group_sizes = in_group.sum(1)
        ranks = stats.rankdata(fit[labels == label])
        total = len(ranks)
        centred_ranks = (ranks - ranks.mean()) / total
        rank_sum += in_group @ centred_ranks
        variance += group_sizes * (total - group_sizes) * centred_ranks.var() / max(total - 1, 1)
    return rank_sum / np.sqrt(np.maximum(variance, 1e-12))
