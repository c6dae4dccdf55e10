"""A student that has a loss of its own does not inherit a `reduce` that was written for another loss."""

from dataclasses import replace

import pytest
import torch

from bench import Recipe
from bench.memo import no_memo
from bench.training.fitting import fit_stack
from defenses.dmp import Dmp
from defenses.relax_loss import RelaxLoss
from defenses.selena import Selena
from tests.support import random_graphs


def small_recipe():
    return Recipe(graphs=random_graphs(12), public=random_graphs(6), classes=3, epochs=2)


@pytest.mark.parametrize("distiller", [Dmp(), Selena(teachers=2, withheld=1)], ids=["dmp", "selena"])
def test_the_student_of_relax_loss_teachers_trains(distiller):
    student = fit_stack([RelaxLoss(), distiller], small_recipe(), no_memo).predict.model
    assert all(parameter.isfinite().all() for parameter in student.parameters())


def test_relax_loss_takes_the_mean_of_a_loss_that_is_not_its_own():
    assert RelaxLoss(alpha=3).reduce(torch.tensor([1.0, 2.0]), epoch=0) == 1.5


def test_a_new_loss_keeps_the_reduce_only_if_it_replaces_the_plain_loss():
    def worst(losses, epoch):
        return losses.max()

    recipe = replace(small_recipe(), reduce=worst)
    assert recipe.with_loss(Dmp().loss).reduce is worst
    paired = replace(recipe, loss=RelaxLoss().loss)
    assert paired.with_loss(Dmp().loss).reduce(torch.tensor([1.0, 2.0]), 0) == 1.5
