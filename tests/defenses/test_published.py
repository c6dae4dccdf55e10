"""The defining properties of the defenses that bring a loss, a step or outside data of their own."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from torch_geometric.data import Batch, Data

from bench import Queries, Recipe, call_model, embed
from bench.training.lightning import fit_model
from defenses.adv_reg import Attacker
from defenses.mixup import mixed
from defenses.pretrain import contrast
from defenses.weighted_smoothing import noise_weights
from tests.reference import plain
from tests.support import count_trainings, fit, random_graphs, stack_of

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


@pytest.mark.parametrize("name", ["adv_reg(", "mist(mixup=0, "])
def test_the_penalty_narrows_the_gap_between_members_and_others(name):
    assert gap(f"{name}strength=10)") < gap(f"{name}strength=0)") - 0.05


@pytest.mark.parametrize(
    ("spec", "without"),
    [
        ("mixup", "none"),
        ("mist(strength=0)", "mist(strength=0, mixup=0)"),
        ("weighted_smoothing", "weighted_smoothing(sigma=0)"),
    ],
)
def test_blends_and_noise_make_a_model_less_sure_of_its_members(spec, without):
    assert truth(answers(spec)[0]).mean() < truth(answers(without)[0]).mean() - 0.03


def test_adv_reg_holds_out_the_non_members_of_its_attacker():
    recipe = stack_of("adv_reg(holdout=0.25)")[0].configure(Recipe(graphs=MEMBERS, classes=3))
    assert len(recipe.validation) == 15 and {*map(id, recipe.graphs), *map(id, recipe.validation)} == {
        *map(id, MEMBERS)
    }


def test_the_attacker_of_adv_reg_learns_as_torch_would_teach_it():
    attacker, batches, member = Attacker(3, lr=0.01), torch.randn(8, 20, 6), torch.arange(20.0)[:, None] % 2
    expected = plain.attacker_steps(attacker.weights, batches, member, 0.01)
    for rows in batches:
        attacker.learn(rows.numpy(), member.numpy())
    np.testing.assert_allclose(attacker.flat, expected, atol=1e-4)


def test_the_attacker_of_adv_reg_warms_up_after_one_epoch_and_takes_25_steps_for_each_of_the_models():
    recipe = stack_of("adv_reg")[0].configure(Recipe(graphs=MEMBERS, classes=3, batch_size=24, epochs=3))
    assert fit_model(recipe, "cpu")[1].attacker.steps == 5 * 2 + 25 * 2 * 2  # an epoch has two batches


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
    logits = torch.tensor([[0.99, 0.005, 0.005]]).log().requires_grad_()  # the teacher's own, at temperature 1
    student.loss(logits, student.graphs[0]).sum().backward()
    assert logits.grad.abs().max() < 1e-6


@pytest.mark.parametrize(("concave", "term"), [("exponential", math.exp(0.75)), ("quadratic", 0.75 + 0.75**2 / 2)])
def test_the_convex_concave_loss_is_its_formula(concave, term):
    [defense] = stack_of(f"convex_concave(alpha=0.2, concave='{concave}')")
    loss = defense.loss(torch.tensor([[0, math.log(3)]]), Batch(y=torch.tensor([1])))
    assert float(loss) == pytest.approx(-0.2 * math.log(0.75) - 0.8 * term)


def test_mixup_is_the_loss_of_blended_embeddings_and_labels(monkeypatch):
    partner, model = torch.tensor([1, 2, 3, 0]), fit("none", MEMBERS, classes=3).predict.model
    embeddings, head = embed(model, batch := Batch.from_data_list(MEMBERS[:4]))
    monkeypatch.setattr(np.random, "beta", lambda *_: 0.7)
    monkeypatch.setattr(torch, "randperm", lambda *_, **__: partner)
    blend = lambda rows: 0.7 * rows + 0.3 * rows[partner]  # noqa: E731
    expected = F.cross_entropy(head(blend(embeddings)), blend(torch.eye(3)[batch.y]))
    torch.testing.assert_close(mixed(Recipe.loss, 1, call_model(model, batch), batch).mean(), expected)


def test_weighted_smoothing_gives_most_noise_to_the_best_fitted_of_each_class():
    p = torch.tensor([0.9, 0.8, 0.5, 0.4, 0.3]).double()  # of class 0. With two classes, Mentr is -2 (1 - p) log p
    mentr = np.array([-2 * (1 - q) * math.log(q) for q in (0.9, 0.8, 0.5)])
    weights = noise_weights(torch.stack([p, 1 - p], 1), torch.tensor([0, 0, 0, 1, 1]))
    assert weights.tolist() == pytest.approx([*(1 - (mentr - mentr.mean()) / mentr.std()), 0, 2], abs=1e-6)


def test_the_linear_probe_is_ridge_regression_on_the_embeddings():
    model = fit("linear_probe(ridge=2)", MEMBERS, classes=3, batch_size=16).predict.model
    z = embed(model, batch := Batch.from_data_list(MEMBERS))[0].detach().double().numpy()
    z = z / np.sqrt(z.var(0).sum())
    expected = 3 * (Ridge(alpha=2).fit(z, np.eye(3)[batch.y]).predict(z) - 1 / 3) - math.log(3)
    np.testing.assert_allclose(call_model(model, batch).detach(), expected, atol=1e-3)


def test_the_contrast_of_pretraining_is_its_formula():
    # Each cosine is 1 with the own copy and 0 with the two others, and the temperature is 0.2.
    assert float(contrast(torch.eye(3), 7 * torch.eye(3))) == pytest.approx(math.log(2) - 5)


def test_pretrained_layers_learn_from_the_public_graphs_alone_and_reach_the_next_run():
    def layers(spec, members, public=PUBLIC):
        return fit(spec, members, classes=3, public=public).predict.model.convs[1].lin.weight

    first = layers(spec := "pretrain(epochs=2) + linear_probe", MEMBERS)
    assert torch.equal(first, layers(spec, OTHERS)) and not torch.equal(first, layers(spec, MEMBERS, PUBLIC[:30]))


def test_pretraining_after_an_ensemble_runs_once_and_starts_every_part(monkeypatch):
    trained = count_trainings(monkeypatch)
    fit("selena(teachers=2, withheld=1) + pretrain(epochs=1)", MEMBERS, classes=3, public=PUBLIC)
    assert [recipe.start is None for recipe in trained] == [True, False, False, False]


def test_pate_gives_each_member_to_one_teacher_and_adds_the_accounted_noise():
    recipes, public = [], PUBLIC * 50

    def train(recipe):
        recipes.append(recipe)
        return lambda queries: torch.tensor([0.9, 0.1]).double().log().repeat(len(queries), 1, 1)

    stack_of("pate(teachers=5, epsilon=300)")[0].fit(Recipe(graphs=MEMBERS, classes=2, public=public), train)
    *teachers, student = recipes
    assert sorted(id(graph) for recipe in teachers for graph in recipe.graphs) == sorted(map(id, MEMBERS))
    [(noise, rate, steps)] = student.step(student, student.model(student)).accountant.history
    # Five votes against none, and the gap between the two counts has noise of the multiplier's size.
    wrong = (1 - math.erf(5 / noise / math.sqrt(2))) / 2
    assert (rate, steps) == (1, 3000) and 0.1 < wrong < 0.3
    assert np.mean([int(graph.y) for graph in student.graphs]) == pytest.approx(wrong, abs=0.02)


def test_extra_trees_train_no_network_fit_their_members_and_answer_for_a_class_that_none_has(monkeypatch):
    trained, labels = count_trainings(monkeypatch), [int(graph.y) for graph in MEMBERS]
    exact, coarse = (fit(f"extra_trees(leaf={leaf})", MEMBERS, classes=4).predict for leaf in (1, 60))
    assert exact(Queries(MEMBERS))[:, 0].exp().tolist() == np.eye(4)[labels].tolist() and not trained
    assert coarse(Queries(OTHERS[:1]))[0, 0].exp().tolist() == pytest.approx(np.bincount(labels, minlength=4) / 60)


def test_extra_trees_answer_as_scikit_learn_does_on_each_graphs_mean_features_and_size():
    fitted = fit("extra_trees(trees=7, leaf=3)", MEMBERS, classes=3)
    expected = plain.forest_probabilities(MEMBERS, OTHERS, n_estimators=7, min_samples_leaf=3, random_state=0)
    assert fitted.predict(Queries(OTHERS))[:, 0].exp().numpy() == pytest.approx(expected)
