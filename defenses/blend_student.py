"""A student that needs no public graphs, because it learns from blends of the members."""

import copy
import math
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch_geometric.data import Data

from bench import Defense, Predictor, Recipe, Train
from defenses.noisy_student import input_noise, teach
from defenses.pseudo_label import most_student_graphs

TRAINING_NOISE = 0.3
"""The fresh noise at each of the student's steps, as `noisy_student` measures it."""


@dataclass(frozen=True)
class BlendStudent(Defense):
    """Serve a `noisy_student` whose graphs are made up: noisy blends of members, in place of public graphs.

    A blend has the edges of one member, its base, and the most similar nodes of another, its partner. For `mlp` it has
    half of the features of each. Then it gets noise, and only after that the teacher's label. The blends still show
    something of the members, so it leaks more than a student of public graphs. It was designed on Letter-high, ENZYMES
    and BACE.
    """

    name = "blend_student"
    title = "Blend student"
    summary = "Serves a student of noisy blends of the members, and so needs no public data."
    source = "Leakboard"
    designed_on = ("Letter-high", "ENZYMES", "BACE")
    version = 1
    any_label = True
    ranges = "noise=log(0.1, 3), blends=log(0.3, 10), share=linear(0.3, 1)"

    #: The noise on a blend's node features, as a multiple of a typical feature's standard deviation.
    noise: NonNegativeFloat = 0.5
    #: The number of blends for each member. More of them carry more of the teacher, and more of its members.
    blends: Annotated[float, Field(gt=0, le=100)] = 1.0
    #: The share of each class's labels that the student gets: those of which the teacher is surest.
    share: Annotated[float, Field(gt=0, le=1)] = 0.7

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Make the blends, train a teacher on the members, and return its student."""
        count = min(math.ceil(self.blends * len(recipe.graphs)), most_student_graphs(recipe))
        blends = make_blends(recipe, count)
        if self.noise:
            # The noise is added to all nodes at once, as if they were one batch.
            all_nodes = input_noise(blends, self.noise)(Data(x=torch.cat([blend.x for blend in blends]))).x
            for blend, x in zip(blends, all_nodes.split([len(blend.x) for blend in blends]), strict=True):
                blend.x = x
        return teach(recipe, train, blends, TRAINING_NOISE, self.share)


def make_blends(recipe: Recipe, count: int) -> list[Data]:
    """Return unlabelled blends of the recipe's members, which take turns to be a blend's base.

    A graph's partner is of its own class, if the labels are classes, because only there do similar nodes play the same
    part. A vector's partner is any member, so that many blends lie near the boundary between the classes.
    """
    members = recipe.graphs
    are_vectors = all(len(member.x) == 1 for member in members)
    groups = torch.zeros(len(members), dtype=torch.long)
    if recipe.kind == "classes" and not are_vectors:
        groups = torch.cat([member.y for member in members])
    members_of_group = {group: torch.where(groups == group)[0] for group in groups.unique().tolist()}
    blend_features = mixed_features if are_vectors else nearest_nodes

    blends = []
    bases = torch.randperm(len(members)).repeat(math.ceil(count / len(members)))[:count]
    for base in bases.tolist():
        candidates = members_of_group[int(groups[base])]
        partner = int(candidates[torch.randint(len(candidates), ())])
        blend = copy.copy(members[base])
        blend.x = blend_features(blend.x, members[partner].x)
        del blend.y
        blends.append(blend)
    return blends


def mixed_features(vector: Tensor, other: Tensor) -> Tensor:
    """Return a vector [1, features] that takes each feature from one of these two, by the toss of a coin."""
    return torch.where(torch.rand(vector.shape) < 0.5, vector, other)


def nearest_nodes(nodes: Tensor, others: Tensor) -> Tensor:
    """Return, for each row of `nodes` [nodes, features], the most similar row of `others` [other nodes, features]."""
    return others[torch.cdist(nodes, others).argmin(dim=1)]
