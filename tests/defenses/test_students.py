"""What a student is taught, and what it takes over from its teacher's recipe."""

from dataclasses import dataclass, field, replace

import pytest
import torch
from torch_geometric.data import Batch, Data

from bench import Defense, Queries, Recipe
from bench.memo import no_memo
from bench.training.fitting import fit_stack
from defenses.blend_student import make_blends
from defenses.dmp import Dmp
from defenses.noisy_student import hard_labels, input_noise, surest_classes
from defenses.relax_loss import RelaxLoss
from defenses.selena import Selena
from tests.support import fit, random_graphs, stack_of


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


@dataclass(frozen=True)
class Spy(Defense):
    """Placed first in a stack, it keeps the recipe of each run."""

    name = "spy"
    recipes: list = field(default_factory=list)

    def fit(self, recipe, train):
        self.recipes.append(recipe)
        return train(recipe)


def runs_of(spec, members, **settings):
    spy = Spy()
    fit([spy, *stack_of(spec)], members, classes=3, **settings)
    return spy.recipes


def unlabelled(count):
    return [Data(x=graph.x, edge_index=graph.edge_index) for graph in random_graphs(count, seed=1)]


def recipe_with_labels(labels, kind):
    graphs = [Data(x=torch.zeros(1, 1), y=label) for label in torch.tensor(labels).split(1)]
    return Recipe(graphs=graphs, classes=2, kind=kind)


@pytest.mark.parametrize("name", ["pseudo_label", "noisy_student"])
def test_the_other_defenses_of_a_stack_regularise_the_teacher_and_no_member_reaches_the_student(name):
    public = unlabelled(10)
    spec = f"weight_decay(strength=0.5) + early_stopping + {name}"
    teacher, student = runs_of(spec, random_graphs(12), public=public)
    assert teacher.weight_decay == 0.5 and teacher.validation
    assert student.weight_decay == 0 and not student.validation and not student.callbacks
    assert {id(graph.x) for graph in student.graphs} <= {id(graph.x) for graph in public}
    assert all(graph.y is None for graph in public)


@pytest.mark.parametrize(("public", "graphs", "epochs"), [(4, 4, 12), (24, 24, 2), (200, 48, 1)])
def test_a_student_takes_the_steps_of_the_undefended_model_however_many_public_graphs_there_are(public, graphs, epochs):
    # The undefended model takes 4 epochs of 3 batches, which is 12 steps of 4 graphs.
    _, student = runs_of("pseudo_label", random_graphs(12), public=unlabelled(public), epochs=4, batch_size=4)
    assert (len(student.graphs), student.epochs) == (graphs, epochs)


def test_pseudo_labels_are_the_predictions_of_the_undefended_model():
    members = random_graphs(12)
    public = unlabelled(20)
    _, student = runs_of("pseudo_label(share=0.5)", members, public=public)
    predictions = fit("none", members, classes=3).predict(Queries(public[:10]))[:, 0].argmax(1)
    assert torch.cat([graph.y for graph in student.graphs]).tolist() == predictions.tolist()


def test_a_rare_class_that_the_teacher_never_predicts_goes_to_the_graphs_that_it_ranks_first():
    log_odds = torch.linspace(-9, -3, 200, dtype=torch.float64)
    answers = torch.stack([torch.zeros(200), log_odds], dim=1).log_softmax(1)
    positions, labels = hard_labels(recipe_with_labels([0] * 97 + [1] * 3, "classes"), answers, share=1)
    assert positions[labels == 1].tolist() == [194, 195, 196, 197, 198, 199]
    assert len(positions) == 200


def test_many_classes_keep_their_shares_and_a_class_without_members_gets_no_graph():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(100, 4, generator=generator).double() + torch.tensor([5.0, 0, 9, -4])
    classes, _ = surest_classes(logits, torch.tensor([0] * 2 + [1] * 5 + [3] * 3), share=1)
    assert torch.bincount(classes).tolist() == pytest.approx([20, 50, 0, 30], abs=1)


def test_each_yes_no_task_keeps_its_share_and_its_unsure_labels_become_gaps():
    nan = torch.nan
    recipe = recipe_with_labels([[1, 1, nan], [0, nan, nan], [0, 0, nan], [0, nan, nan]], "yes_no")
    rising = torch.arange(8.0, dtype=torch.float64)
    positions, labels = hard_labels(recipe, torch.stack([rising, -rising, rising], dim=1), share=0.5)
    # The first task has 2 yeses and 6 noes, and the second has 4 of each. Half of each side is kept.
    assert positions.tolist() == [0, 1, 2, 6, 7]
    assert labels.nan_to_num(-1).T.tolist() == [[0, 0, 0, -1, 1], [1, 1, -1, 0, 0], [-1] * 5]


def test_numbers_are_rounded_to_half_a_standard_deviation():
    answers = torch.tensor([[0.2, -0.8], [1.3, 0.3], [9, 9]], dtype=torch.float64)
    _, labels = hard_labels(recipe_with_labels([[0.0, 0.0]], "numbers"), answers, share=0.6)
    assert labels.tolist() == [[0, -1], [1.5, 0.5]]


def test_noise_has_the_asked_size_and_leaves_codes_valid():
    codes = Data(x=torch.tensor([[6.0], [8.0]]).repeat(4000, 1))
    numbers = Data(x=codes.x + 0.5)
    noisy_codes = input_noise([codes], 0.5)(Batch.from_data_list([codes])).x
    noisy_numbers = input_noise([numbers], 0.5)(Batch.from_data_list([numbers])).x
    assert noisy_codes.unique().tolist() == [6, 8]
    assert (noisy_codes - codes.x).std().item() == pytest.approx(0.5, abs=0.06)
    assert (noisy_numbers - numbers.x).std().item() == pytest.approx(0.5, abs=0.03)


def test_a_blend_has_the_edges_of_its_base_and_the_nearest_nodes_of_a_member_of_its_class():
    def member(values, label, edges):
        return Data(x=torch.tensor(values)[:, None], edge_index=torch.tensor(edges), y=torch.tensor([label]))

    members = [
        member([0.0, 10.0], 0, [[0], [1]]),
        member([9.0, 1.0, 5.0], 0, [[1], [2]]),
        member([0.1, 9.9], 1, [[1], [0]]),
    ]
    torch.manual_seed(0)
    blends = make_blends(Recipe(graphs=members, classes=2), 60)
    of_first = [tuple(blend.x.flatten().tolist()) for blend in blends if blend.edge_index.tolist() == [[0], [1]]]
    assert len(of_first) == 20 and set(of_first) == {(0, 10), (1, 9)}
    assert all(blend.y is None for blend in blends) and members[0].y is not None


def test_a_blend_of_vectors_has_half_of_the_features_of_each_of_two_members():
    no_edges = torch.empty(2, 0, dtype=torch.int64)
    members = [Data(x=torch.full((1, 2000), float(i)), edge_index=no_edges, y=torch.tensor([i])) for i in range(50)]
    torch.manual_seed(0)
    [blend] = make_blends(Recipe(graphs=members, classes=50), 1)
    assert blend.x.unique(return_counts=True)[1].tolist() == pytest.approx([1000, 1000], abs=100)


def test_the_student_of_blends_sees_no_node_of_a_member_and_no_feature_that_stays_zero():
    members = random_graphs(12)
    for member in members:
        member.x[:, 0] = 0
    _, student = runs_of("blend_student(blends=2, share=1)", members)
    nodes = torch.cat([graph.x for graph in student.graphs])
    assert len(student.graphs) == 24 and nodes[:, 0].all()
    assert torch.cdist(nodes, torch.cat([member.x for member in members])).min() > 0.1
