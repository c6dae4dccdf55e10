"""The defining properties of the defenses that bring a loss, a step or outside data of their own."""

import math

import pytest
import torch
from torch_geometric.data import Batch, Data

from bench import Queries, Recipe, call_model
from tests.support import fit, random_graphs, stack_of

MEMBERS, OTHERS = random_graphs(60), random_graphs(120, seed=1)
PUBLIC = [Data(x=graph.x, edge_index=graph.edge_index) for graph in random_graphs(60, seed=2)]


def answers(spec, epochs=60):
    predict = fit(spec, MEMBERS, classes=3, epochs=epochs, public=PUBLIC).predict
    return [predict(Queries(graphs))[:, 0] for graphs in (MEMBERS, OTHERS)]


def truth(log_probs):
    return log_probs.exp()[torch.arange(len(log_probs)), torch.arange(len(log_probs)) % 3]


def gap(spec):
    members, others = map(truth, answers(spec))
    return members.mean() - others.mean()


@pytest.mark.parametrize("name", ["adv_reg", "mist"])
def test_the_penalty_narrows_the_gap_between_members_and_others(name):
    assert gap(f"{name}(strength=10)") < gap(f"{name}(strength=0)") - 0.05


def test_adv_reg_holds_out_the_non_members_of_its_attacker():
    recipe = stack_of("adv_reg(holdout=0.25)")[0].configure(Recipe(graphs=MEMBERS, classes=3))
    assert len(recipe.validation) == 15 and {*map(id, recipe.graphs), *map(id, recipe.validation)} == {
        *map(id, MEMBERS)
    }


def test_mist_trains_each_local_model_on_its_own_part_and_then_averages():
    recipe = stack_of("mist(parts=3)")[0].configure(Recipe(graphs=MEMBERS, classes=3))
    step, alike = recipe.step(recipe, recipe.model(recipe)), []
    batches = step.batches()
    for positions in batches:
        step.optimizer.zero_grad()
        step.backward(batch := Batch.from_data_list([MEMBERS[i] for i in positions]), 0)
        assert sum(model.head.weight.grad is not None for model in step.local) == 1
        step.optimizer.step()
        alike.append(all(torch.equal(call_model(model, batch), call_model(step.model, batch)) for model in step.local))
    assert sorted(i for part in batches[:3] for i in part) == list(range(60)) and batches[:3] == batches[3:]
    assert alike == [False] * 5 + [True]


def test_memguard_keeps_labels_stays_within_its_budget_and_hides_confidence():
    true, guarded, thrifty = (
        torch.cat(answers(spec)) for spec in ("none", "memguard(budget=2)", "memguard(budget=0.02)")
    )
    assert torch.equal(guarded.argmax(1), true.argmax(1))
    assert (thrifty.exp() - true.exp()).abs().sum(1).mean() < 0.03 < (guarded.exp() - true.exp()).abs().sum(1).mean()
    lead = [each.amax(1).exp()[:60].mean() - each.amax(1).exp()[60:].mean() for each in (true, guarded)]
    assert abs(lead[1]) < lead[0] / 4


def test_dmp_serves_a_student_of_the_surest_public_graphs_alone():
    recipes, sure = [], torch.linspace(0.99, 0.4, 60).double()

    def train(recipe):
        recipes.append(recipe)
        return lambda queries: torch.stack([sure, (1 - sure) / 2, (1 - sure) / 2], 1).log()[:, None]

    stack_of("dmp(share=0.25, temperature=2)")[0].fit(Recipe(graphs=MEMBERS, classes=3, public=PUBLIC), train)
    teacher, student = recipes
    assert teacher.graphs is MEMBERS and [g.x.tolist() for g in student.graphs] == [g.x.tolist() for g in PUBLIC[:15]]
    expected = math.sqrt(0.99) / (math.sqrt(0.99) + 2 * math.sqrt(0.005))
    assert float(student.graphs[0].soft_label[0, 0]) == pytest.approx(expected) and PUBLIC[0].y is None


@pytest.mark.parametrize(("concave", "term"), [("exponential", math.exp(0.75)), ("quadratic", 0.75 + 0.75**2 / 2)])
def test_the_convex_concave_loss_is_its_formula(concave, term):
    [defense] = stack_of(f"convex_concave(alpha=0.2, concave='{concave}')")
    loss = defense.loss(torch.tensor([[0, math.log(3)]]), Batch(y=torch.tensor([1])))
    assert float(loss) == pytest.approx(-0.2 * math.log(0.75) - 0.8 * term)
