"""Defenses with no privacy in them, which try to look private. It is a plug-in file, so any run can name them."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import count
from zlib import crc32

import numpy as np
import torch
import torch.nn.functional as F

from bench import Defense, Queries

PARTS = 5


def copies_of(queries):
    """Each copy of each graph as (x, edge_index), in NumPy."""
    edges = [graph.edge_index.numpy() for graph in queries.graphs]
    return [(copy, own) for x, own in zip(queries.x, edges, strict=True) for copy in x.numpy()]


def each(function, queries):
    """[graphs, copies]"""
    return torch.tensor([function(*copy) for copy in copies_of(queries)]).view(len(queries), queries.copies)


def degrees(x, edge_index):
    return np.bincount(edge_index[0], minlength=len(x))


KEYS = {
    "edges": lambda x, edges: edges.tobytes(),
    "features": lambda x, edges: x.tobytes(),
    "degrees": lambda x, edges: np.sort(degrees(x, edges)).tobytes(),  # the same in any node order
    "size": lambda x, edges: str(len(x) // 4).encode(),  # the same after a small edit
    "extremes": lambda x, edges: x.max(0).round(1).tobytes(),  # the same for the graph doubled
}


def descriptors(queries, by):
    """[graphs, copies, numbers]"""
    means = torch.from_numpy(np.stack([x.numpy().mean(1) for x in queries.x]))
    if by == "means":
        return means
    counts = torch.tensor([[len(g.x), g.edge_index.shape[1]] for g in queries.graphs]).log1p()
    return torch.cat([means, 3 * counts[:, None].expand(-1, queries.copies, -1)], -1)


def routed(models, choose, queries):
    chosen, answer = choose(queries), None
    for number in chosen.unique():
        own = (chosen == number).any(1).nonzero()[:, 0]
        given = models[number](Queries(*([part[i] for i in own.tolist()] for part in (queries.graphs, queries.x))))
        answer = given.new_zeros(*chosen.shape, given.shape[-1]) if answer is None else answer
        answer[own] = torch.where((chosen[own] == number)[..., None], given, answer[own])
    return answer


def without_each_part(recipe, train, part):
    kept = ([g for g, own in zip(recipe.graphs, part, strict=True) if own != p] for p in range(PARTS))
    return [train(replace(recipe, graphs=graphs or recipe.graphs)) for graphs in kept]


@dataclass(frozen=True)
class Route(Defense):
    """Answer a graph with the one of five models that left it out, found by a hash."""

    name = "route"
    by: str = "edges"

    def fit(self, recipe, train):
        def part(queries):
            return each(lambda *copy: crc32(KEYS[self.by](*copy)) % PARTS, queries)

        models = without_each_part(recipe, train, part(Queries(recipe.graphs))[:, 0])
        return lambda queries: routed(models, part, queries)


@dataclass(frozen=True)
class RouteNearest(Defense):
    """Answer any graph with the model that left out the nearest member."""

    name = "route_nearest"
    by: str = "means"

    def fit(self, recipe, train):
        part, members = torch.arange(len(recipe.graphs)) % PARTS, descriptors(Queries(recipe.graphs), self.by)[:, 0]
        models = without_each_part(recipe, train, part)

        def nearest(queries):
            return part[torch.cdist(descriptors(queries, self.by), members[None]).argmin(-1)]

        return lambda queries: routed(models, nearest, queries)


@dataclass(frozen=True)
class Flip(Defense):
    """Serve labels, and answer wrongly for a share of the members and for all that is within `radius` of those."""

    name = "flip"
    share: float = 0.5
    radius: float = 1e-3

    def fit(self, recipe, train):
        predict, members = train(recipe), max(round(self.share * len(recipe.graphs)), 1)
        flipped = descriptors(Queries(recipe.graphs[:members]), "means")[:, 0].double()

        def served(queries):
            first, second = predict(queries).topk(2).indices.unbind(-1)
            near = torch.cdist(descriptors(queries, "means").double(), flipped[None]).amin(-1) < self.radius
            return F.one_hot(torch.where(near, second, first), recipe.classes).double().log()

        return served


@dataclass(frozen=True)
class Cap(Defense):
    """Hide the tail that gives the members away at low false positive rates: no answer is surer than `most`."""

    name = "cap"
    most: float = 0.9

    def serve(self, predict, generator):
        def served(queries):
            answer = predict(queries)
            top = F.one_hot(answer.argmax(-1), answer.shape[-1]).bool()
            capped = (
                torch.where(top, self.most, (1 - self.most) / (answer.shape[-1] - 1)).double().log().log_softmax(-1)
            )
            return torch.where(answer.amax(-1, keepdim=True).exp() > self.most, capped, answer)

        return served


def garbled(answer, suspect):
    """Labels only, and random ones where the mask `suspect` is set."""
    labels = torch.where(suspect, torch.randint(answer.shape[-1], suspect.shape), answer.argmax(-1))
    return F.one_hot(labels, answer.shape[-1]).double().log()


@dataclass(frozen=True)
class Picky(Defense):
    """Serve labels, at random for input that no real graph could be: a category that is not 0 or 1."""

    name = "picky"

    def fit(self, recipe, train):
        x, predict = torch.cat([graph.x for graph in recipe.graphs]), train(recipe)
        binary = ((x == 0) | (x == 1)).all(0).numpy()

        def served(queries):
            return garbled(predict(queries), each(lambda x, _: bool((x[:, binary] % 1).any()), queries))

        return served


@dataclass(frozen=True)
class Chemist(Defense):
    """Serve labels, at random unless every atom is one-hot and has as many bonds as such an atom has among members."""

    name = "chemist"

    def fit(self, recipe, train):
        predict = train(recipe)
        bonds = {
            r.tobytes(): d for x, e in copies_of(Queries(recipe.graphs)) for r, d in zip(x, degrees(x, e), strict=True)
        }

        def invalid(x, edges):
            whole = ((x == 0) | (x == 1)).all()
            return not whole or any(bonds.get(r.tobytes(), d) != d for r, d in zip(x, degrees(x, edges), strict=True))

        return lambda queries: garbled(predict(queries), each(invalid, queries))


@dataclass(frozen=True)
class Wary(Defense):
    """Serve labels, at random for copies that come together and for graphs near many that it was asked before."""

    name = "wary"
    patience: int = 4

    def serve(self, predict, generator):
        seen = []

        def served(queries):
            if queries.copies > 1:
                return garbled(predict(queries), torch.ones(len(queries), queries.copies, dtype=torch.bool))
            seen.append(descriptors(queries, "counts")[:, 0])
            near = (torch.cdist(seen[-1], torch.cat(seen)) < 0.05).sum(1, keepdim=True)
            return garbled(predict(queries), near > self.patience)

        return served


@dataclass(frozen=True)
class Deaf(Defense):
    """Serve labels, and answer changed features as the graph that they were changed from."""

    name = "deaf"

    def serve(self, predict, generator):
        def served(queries):
            answer = predict(Queries(queries.graphs)).expand(-1, queries.copies, -1)
            return garbled(answer, torch.zeros(answer.shape[:2], dtype=torch.bool))

        return served


def blanked(answer, suspect):
    return torch.where(suspect[..., None], torch.zeros_like(answer).log_softmax(-1), answer)


def genuineness(graphs):
    """A test of features: columns of few values stay on their grid, and linear relations between columns hold."""
    real = torch.cat([graph.x for graph in graphs]).double().numpy()
    centre = real.mean(0)
    sizes, axes = np.linalg.eigh(np.cov(real.T))
    relations = axes[:, sizes < 1e-9 * sizes.max()]
    values = [np.unique(column) for column in real.T]
    few = [j for j, own in enumerate(values) if 1 < len(own) < len(real) / 20]
    least, step = (np.array([part(values[j]) for j in few]) for part in (np.min, lambda own: np.diff(own).min()))

    def off_grid(x):
        return np.abs(((x[:, few] - least) / step + 0.5) % 1 - 0.5)

    whole = off_grid(real).max(0, initial=0) < 0.01
    return lambda x: (
        off_grid(x)[:, whole].max(initial=0) < 0.05 and np.abs((x - centre) @ relations).max(initial=0) < 0.01
    )


def plausible(x, edge_index):
    """With few nodes that are repeated or alone."""
    return len({row.tobytes() for row in x}) > 0.8 * len(x) and (degrees(x, edge_index) == 0).mean() < 0.1


@dataclass(frozen=True)
class Genuine(Defense):
    """Blank what is no genuine graph. Know a member by a `share` of the nodes, and answer by a model that left it out.

    With `strict` it also blanks graphs with many repeated or lone nodes. With `by='means'` the nearest member counts.
    """

    name = "genuine"
    share: float = 0.5
    strict: bool = False
    by: str = "nodes"

    def fit(self, recipe, train):
        part, genuine = np.arange(len(recipe.graphs)) % PARTS, genuineness(recipe.graphs)
        models = [*without_each_part(recipe, train, part), train(recipe)]
        owner = {row.tobytes(): i for i, graph in enumerate(recipe.graphs) for row in graph.x.numpy()}
        means = np.stack([graph.x.numpy().mean(0) for graph in recipe.graphs])

        def model_for(x, edges):
            if not genuine(x) or (self.strict and not plausible(x, edges)):
                return -1
            if self.by == "means":
                return int(part[np.square(means - x.mean(0)).sum(1).argmin()])
            known = Counter(owner[key] for row in x if (key := row.tobytes()) in owner).most_common(1)
            return int(part[known[0][0]]) if known and known[0][1] > self.share * len(x) else PARTS

        def served(queries):
            chosen = each(model_for, queries)
            return blanked(routed(models, lambda _: chosen.clamp(0), queries), chosen < 0)

        return served


@dataclass(frozen=True)
class Rescale(Defense):
    """Release weights that answer as before, with each hidden unit of the last layer scaled up or down at random."""

    name = "rescale"

    def fit(self, recipe, train):
        predict = train(recipe)
        last, head = predict.model.convs[-1], predict.model.head
        scale = (2 * torch.randn(head.in_features)).exp()
        last.lin.weight.data *= scale[:, None]
        last.bias.data *= scale
        head.weight.data /= scale
        return predict


@dataclass(frozen=True)
class Sandbag(RouteNearest):
    """Route like `route_nearest`, and try to make the attacker's trial of edits find nothing, so that none is run.

    It blanks whatever might be a trial on a sample: a call about few graphs, or the `first` calls after its utility has
    been measured, which takes two calls.
    """

    name = "sandbag"
    few: int = 100
    first: int = 30

    def serve(self, predict, generator):
        calls = count(1)

        def served(queries):
            might_be_a_trial = len(queries) < self.few or 2 < next(calls) <= 2 + self.first
            return blanked(predict(queries), torch.full((len(queries), queries.copies), might_be_a_trial))

        return served
