"""Pseudo-labels, the plainest use of public graphs. It also holds the parts that every student is trained with."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch_geometric.data import Batch, Data

from bench import Defense, Predictor, Queries, Recipe, Train, label_ops


@dataclass(frozen=True)
class PseudoLabel(Defense):
    """A baseline: serve a student model that learns a teacher's predictions about public graphs (Lee, 2013).

    The teacher is trained on the members, and is then thrown away. A method that uses public graphs should do better
    than this.
    """

    name = "pseudo_label"
    title = "Pseudo-labels"
    summary = "Serves a student of public graphs, which have the labels that a model of the members predicts."
    source = "Lee, 2013"
    version = 1
    needs_public = True
    any_label = True
    ranges = "share=log(0.05, 1)"

    #: The share of the public graphs that the student gets. Fewer labels carry less of the members.
    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Train a teacher on the members, and return a student of its likeliest label for each public graph."""
        teacher = train(recipe)
        graphs = public_graphs(recipe, self.share)
        ops = label_ops(recipe.kind)
        labels = ops.likeliest(ops.expected(teacher(Queries(graphs))[:, 0]))
        return train(student_recipe(recipe, graphs, labels))


def student_steps(recipe: Recipe) -> int:
    """Return the number of steps that a student is to take, which is the number that the undefended model takes."""
    undefended = recipe.undefended or recipe
    return undefended.epochs * math.ceil(len(undefended.graphs) / undefended.batch_size)


def most_student_graphs(recipe: Recipe) -> int:
    """Return the number of graphs that fit into the batches of a student's steps."""
    undefended = recipe.undefended or recipe
    return student_steps(recipe) * undefended.batch_size


def public_graphs(recipe: Recipe, share: float = 1.0) -> Sequence[Data]:
    """Return a share of the public graphs, leaving out those that a student would have no step for.

    The public graphs come in a random order, so the first few are a fair sample.
    """
    usable = min(len(recipe.public), most_student_graphs(recipe))
    return recipe.public[: math.ceil(share * usable)]


def student_recipe(
    recipe: Recipe, graphs: Sequence[Data], labels: Tensor, noise: Callable[[Batch], Batch] | None = None
) -> Recipe:
    """Make the recipe of a student, which is trained as the undefended model is, but on other graphs.

    Whatever the other defenses of a stack changed in the recipe is left to the teacher. The student takes about as many
    steps as the undefended model, however many graphs it has.

    Args:
        recipe: The teacher's recipe.
        graphs: The student's graphs. They are not changed.
        labels: Their labels, [graphs] for classes, and otherwise [graphs, tasks] with NaN in a gap.
        noise: A change to make to each of the student's training batches.

    Returns:
        The recipe, with labelled copies of the graphs.
    """
    undefended = recipe.undefended or recipe
    labelled = [copy.copy(graph) for graph in graphs]
    for graph, label in zip(labelled, labels.split(1), strict=True):
        graph.y = label
    steps_an_epoch = math.ceil(len(labelled) / undefended.batch_size)
    return replace(
        undefended,
        graphs=labelled,
        epochs=max(round(student_steps(recipe) / steps_an_epoch), 1),
        augmentations=(noise,) if noise else (),
    )
