"""The defining property of each defense on numbers and on yes/no tasks with gaps."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data

from bench import InputError, Queries, Recipe, call_model, choice_ops, label_ops
from bench.plugins.built_in import BUILT_IN_DEFENSES
from bench.plugins.registry import Registry
from bench.training.defense import serve_all, takes_labels
from bench.training.recipe import Architecture
from defenses.close_calls import fit_close_calls
from defenses.mixup import draw_partners
from defenses.pate import noisy_labels
from defenses.weighted_smoothing import noise_weights
from tests.support import ROOT, fit, random_graphs, registry, stack_of

NAN = math.nan
KINDS = ["numbers", "yes_no"]
SMALL = Architecture("gcn", 16)


def with_tasks(kind, count=24, seed=0):
    """Return graphs with two tasks of random labels. Every third has a gap in the second."""
    generator = torch.Generator().manual_seed(seed)
    graphs = random_graphs(count, seed=seed)
    for position, graph in enumerate(graphs):
        values = torch.randn(1, 2, generator=generator)
        graph.y = values if kind == "numbers" else (values > 0).float()
        if position % 3 == 0:
            graph.y[0, 1] = NAN
    return graphs


def labels_of(graphs):
    return torch.cat([graph.y for graph in graphs])


def unlabelled(count=16):
    return [Data(x=graph.x, edge_index=graph.edge_index) for graph in random_graphs(count, seed=1)]


def recipe_for(kind, **fields):
    return Recipe(**{"graphs": with_tasks(kind), "classes": 2, "kind": kind, "model": SMALL} | fields)


def configured(spec, kind):
    return stack_of(spec)[0].configure(recipe_for(kind))


def fitted(spec, kind, **fields):
    return fit(spec, with_tasks(kind), classes=2, kind=kind, model=SMALL, **fields)


def gradient(recipe, outputs, labels, epoch=0):
    """Return the gradient by the outputs of what the recipe minimises."""
    outputs = torch.tensor(outputs, requires_grad=True)
    recipe.reduce(recipe.loss(outputs, Data(y=torch.tensor(labels))), epoch).backward()
    return outputs.grad


def always(*answer):
    return lambda queries: torch.tensor(answer, dtype=torch.float64).repeat(len(queries), queries.copies, 1)


def served(spec, predict, kind, copies=1):
    """Return a defense's answers about some copies of one graph whose features are 0, [copies, tasks]."""
    graph = Data(x=torch.zeros(1, 3), edge_index=torch.zeros(2, 0, dtype=torch.long))
    defended = serve_all(stack_of(spec), predict, torch.Generator().manual_seed(0), kind)
    return defended(Queries([graph], [graph.x.repeat(copies, 1, 1)]))[0]


def test_every_built_in_takes_yes_no_tasks_and_only_those_that_need_probabilities_refuse_numbers():
    classes = {name: registry().defenses[name].cls for name in BUILT_IN_DEFENSES}
    assert all(takes_labels(cls, "yes_no") for cls in classes.values())
    refusing = {name for name, cls in classes.items() if not takes_labels(cls, "numbers")}
    assert refusing == {
        "close_calls",
        "convex_concave",
        "dmp",
        "hamp",
        "label_only",
        "label_smoothing",
        "memguard",
        "weighted_smoothing",
    }
    with pytest.raises(InputError, match="no meaning for numbers"):
        choice_ops("numbers")


def test_every_built_in_has_a_title_a_summary_of_one_line_and_a_source():
    for name in BUILT_IN_DEFENSES:
        declared = vars(registry().defenses[name].cls)
        assert declared["title"] != name and declared["source"], name
        assert declared["summary"].endswith(".") and len(declared["summary"]) < 110, name


def test_the_soft_losses_have_the_values_worked_out_by_hand():
    outputs = torch.tensor([[0.0, math.log(3)]])
    expected = torch.tensor([[0.2, 0.5]])
    by_hand = {
        "yes_no": math.log(2) - 0.5 * math.log(0.75) - 0.5 * math.log(0.25),
        "numbers": (0.2**2 + (math.log(3) - 0.5) ** 2) / 2,
    }
    for kind, loss in by_hand.items():
        assert float(label_ops(kind).soft_loss(outputs, expected)) == pytest.approx(loss)


def test_label_smoothing_is_at_rest_at_each_smoothed_yes_or_no_and_ignores_a_gap():
    recipe = configured("label_smoothing(alpha=0.2)", "yes_no")
    at_rest = [[math.log(9), -math.log(9)], [-math.log(9), 5.0]]
    assert gradient(recipe, at_rest, [[1.0, 0.0], [0.0, NAN]]).abs().max() < 1e-6
    assert gradient(recipe, [[0.0, 0.0]], [[1.0, 0.0]]).tolist() == [pytest.approx([-0.4, 0.4])]


def test_the_convex_concave_loss_adds_up_the_measured_tasks():
    loss = configured("convex_concave(alpha=0.25)", "yes_no").loss
    found = loss(torch.full((2, 2), math.log(3)), Data(y=torch.tensor([[1.0, 0.0], [1.0, NAN]])))
    right, wrong = (-0.25 * math.log(p) - 0.75 * math.exp(p) for p in (0.75, 0.25))
    assert found.tolist() == pytest.approx([right + wrong, right])


def test_hamp_trains_each_task_towards_its_entropy_and_serves_only_which_side_is_likelier():
    entropy_in_bits = -(0.75 * math.log2(0.75) + 0.25 * math.log2(0.25))
    recipe = configured(f"hamp(gamma={entropy_in_bits}, alpha=0)", "yes_no")
    assert gradient(recipe, [[math.log(3), -math.log(3)]], [[1.0, 0.0]]).abs().max() < 1e-6

    def predict(queries):
        is_decoy = queries.x[0].any()
        return always(0.5, 2.0)(queries) if is_decoy else always(-7.0, 9.0)(queries)

    assert served("hamp", predict, "yes_no").tolist() == [pytest.approx([-0.5, 2.0])]


def test_label_only_gives_the_same_answer_however_sure_the_model_is():
    sure = served("label_only", always(8.0, -9.0), "yes_no")
    assert torch.equal(sure, served("label_only", always(0.1, -0.2), "yes_no"))
    assert sure.sigmoid().tolist() == [pytest.approx([1, 0], abs=1e-5)]


@pytest.mark.parametrize("kind", KINDS)
def test_output_noise_adds_its_own_noise_to_each_task_and_nothing_else(kind):
    answers = served("output_noise(sigma=0.5)", always(3.0, -1.0), kind, copies=4000)
    assert answers.mean(0).tolist() == pytest.approx([3, -1], abs=0.03)
    assert answers.T.cov().flatten().tolist() == pytest.approx([0.25, 0, 0, 0.25], abs=0.02)


def test_randomized_smoothing_serves_the_share_of_yes_votes_or_the_mean_number():
    def predict(queries):
        noise = torch.stack(queries.x)[..., 0, 0].double()
        return torch.stack([noise + 1, noise.square()], dim=-1)

    spec = "randomized_smoothing(sigma=1, samples=20)"
    shares = served(spec, predict, "yes_no", copies=200).sigmoid()
    assert shares.mean(0).tolist() == pytest.approx([0.841, 1], abs=0.02)
    numbers = served(spec, predict, "numbers", copies=200)
    assert numbers.mean(0).tolist() == pytest.approx([1, 1], abs=0.06)
    assert float(numbers[:, 0].std()) == pytest.approx(20**-0.5, rel=0.15)


@pytest.mark.parametrize("kind", KINDS)
def test_relax_loss_descends_in_a_task_above_alpha_while_it_ascends_in_one_below(kind):
    labels = [[1.0, 1.0], [1.0, NAN]]
    outputs = [[-1.0, 1.2], [-1.0, -9.0]]
    found = gradient(configured("relax_loss(alpha=0.5)", kind), outputs, labels)
    plain = gradient(recipe_for(kind), outputs, labels)
    # For numbers, the loss that is held is the whole squared error, and the plain loss is half of it.
    factor = 2 if kind == "numbers" else 1
    torch.testing.assert_close(found, factor * plain * torch.tensor([1, -1]))


def test_relax_loss_holds_the_squared_error_of_each_number_near_alpha():
    graphs = with_tasks("numbers")
    errors = {}
    for spec in ("none", "relax_loss(alpha=0.3)"):
        answers = fitted(spec, "numbers", epochs=150).predict(Queries(graphs))[:, 0]
        errors[spec] = (answers - labels_of(graphs)).square().nanmean(0).tolist()
    assert max(errors["none"]) < 0.05
    assert errors["relax_loss(alpha=0.3)"] == pytest.approx([0.3, 0.3], abs=0.1)


def test_a_partner_in_mixup_has_values_for_the_same_tasks():
    y = labels_of(with_tasks("numbers", 60))
    partners = draw_partners(y)
    assert sorted(partners.tolist()) == list(range(60))
    assert torch.equal(y[partners].isnan(), y.isnan())
    assert (partners != torch.arange(60)).sum() > 50


def test_mixup_scores_each_blend_of_yes_no_outputs_against_the_blend_of_the_labels(monkeypatch):
    monkeypatch.setattr(np.random, "beta", lambda *_: 0.75)
    monkeypatch.setattr(torch, "randperm", lambda count, **_: torch.arange(count).flip(0))
    outputs = torch.tensor([[2.0, 1.0], [-2.0, 5.0]])
    losses = configured("mixup", "yes_no").loss(outputs, Data(y=torch.tensor([[1.0, NAN], [0.0, NAN]])))
    # The blends have log-odds of 1 and -1, and labels of 0.75 and 0.25.
    one_blend = 0.75 * math.log(1 + 1 / math.e) + 0.25 * math.log(1 + math.e)
    assert float(losses.mean()) == pytest.approx(one_blend)


def test_mixup_blends_features_and_numbers_in_the_same_shares():
    graphs = with_tasks("numbers")
    for graph in graphs:
        graph.y = graph.y * 0 + graph.x.mean(0)[:2]
    [blend] = configured("mixup(alpha=5)", "numbers").augmentations
    batch = blend(Batch.from_data_list(graphs))
    means = torch.stack([graph.x.mean(0)[:2] for graph in batch.to_data_list()])
    assert torch.equal(batch.y.isnan(), labels_of(graphs).isnan())
    torch.testing.assert_close(batch.y.nan_to_num(), means * batch.y.isfinite())
    assert (batch.y[:, 0] - labels_of(graphs)[:, 0]).abs().median() > 0.05


def test_weighted_smoothing_weighs_each_task_among_its_own_members():
    recipe = configured("weighted_smoothing", "yes_no")
    step = recipe.step(recipe, SMALL(recipe))
    y = labels_of(recipe.graphs)
    logits = torch.randn(24, 2)
    weights = step._weights_by_task(logits, y)
    measured = y[:, 1].isfinite()
    yes = logits[measured, 1].sigmoid()
    expected = noise_weights(torch.stack([1 - yes, yes], dim=1), y[measured, 1].long())
    torch.testing.assert_close(weights[measured, 1], expected, atol=1e-4, rtol=0)
    assert not weights[~measured, 1].any()


@pytest.mark.parametrize("kind", KINDS)
def test_mist_pulls_a_local_model_towards_the_predictions_of_the_other_in_the_measured_tasks(kind):
    recipe = configured("mist(strength=3)", kind)
    step = recipe.step(recipe, SMALL(recipe))
    first, second = step.local
    with torch.no_grad():
        second.head.bias += 1
    batch = Batch.from_data_list(recipe.graphs)
    learning_turns = len(step.batches()) // 2
    for _ in range(learning_turns):
        step.backward(None, 0)
    step.backward(batch, 0)

    outputs = call_model(first, batch).detach()
    slopes = torch.ones_like(outputs) if kind == "numbers" else outputs.sigmoid() * (1 - outputs.sigmoid())
    torch.testing.assert_close(first.head.bias.grad, -3 * (slopes * batch.y.isfinite()).mean(0))


@pytest.mark.parametrize("kind", KINDS)
def test_the_attacker_of_adv_reg_sees_outputs_and_labels_but_nothing_in_a_gap(kind):
    recipe = configured("adv_reg", kind)
    step = recipe.step(recipe, SMALL(recipe))
    rows = step.attacker_input(torch.tensor([[2.0, 3.0], [4.0, 5.0]]), Data(y=torch.tensor([[1.0, NAN], [0.0, 1.0]])))
    assert rows.tolist() == [[2, 0, 1, 0], [4, 5, 0, 1]]


def telling_trainer(runs):
    """Return a `train` whose models answer 4 about their members and -1 about other graphs, in both tasks."""

    def train(recipe):
        runs.append(recipe)
        members = Queries(recipe.graphs).hashes()

        def predict(queries):
            is_member = torch.isin(queries.hashes(), members).unsqueeze(-1)
            return torch.where(is_member, 4.0, -1.0).double().repeat(1, 1, 2)

        return predict

    return train


@pytest.mark.parametrize(("kind", "label"), [("numbers", -1), ("yes_no", 1 / (1 + math.e))])
def test_selena_labels_every_task_of_a_member_by_teachers_that_never_saw_it(kind, label):
    runs = []
    stack_of("selena(teachers=4, withheld=2)")[0].fit(recipe_for(kind), telling_trainer(runs))
    student = runs[-1]
    batch = Batch.from_data_list(student.graphs)
    torch.testing.assert_close(batch.soft_label, torch.full((24, 2), float(label)))
    outputs = torch.full((24, 2), -1.0, requires_grad=True)
    student.loss(outputs, batch).sum().backward()
    assert outputs.grad.abs().max() < 1e-6


@pytest.mark.parametrize("kind", KINDS)
def test_split_ai_answers_about_a_member_by_teachers_that_never_saw_it(kind):
    recipe = recipe_for(kind)
    predict = stack_of("split_ai(teachers=4, withheld=2)")[0].fit(recipe, telling_trainer([]))
    assert predict(Queries(recipe.graphs)).unique().tolist() == [-1]


def test_pate_scales_its_noise_to_one_teacher_changing_its_vote_on_every_task():
    questions = unlabelled(1) * 4000
    # A vote moves by at most 4 in each of 4 numbers, a distance of 8. The accountant takes half of it as the unit.
    teachers = [always(0.5, -0.5, 100.0, 0.0)] * 20 + [always(0.5, -0.5, 0.0, 0.0)] * 20
    labels = noisy_labels(teachers, questions, 2.0, label_ops("numbers"))
    assert labels.mean(0).tolist() == pytest.approx([0.5, -0.5, 1, 0], abs=0.015)
    assert labels.std(0).tolist() == pytest.approx([2 * 4 / 40] * 4, rel=0.05)

    # Votes of 0 or 1 in 4 tasks are at most 2 apart. Six votes are one standard deviation from the threshold of three.
    labels = noisy_labels([always(1.0, 1.0, -1.0, -1.0)] * 6, questions, 3.0, label_ops("yes_no"))
    assert labels.mean(0).tolist() == pytest.approx([0.841, 0.841, 0.159, 0.159], abs=0.02)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spec", ["pate(teachers=2, epsilon=3)", "pretrain(epochs=1) + dp_sgd(epsilon=3, epochs=1)"])
def test_private_learning_from_public_graphs_states_its_epsilon(spec, kind):
    epsilon, _ = fitted(spec, kind, public=unlabelled(), epochs=1).guarantee()
    assert epsilon == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_extra_trees_fit_each_task_on_the_members_that_have_a_value_for_it(kind):
    graphs = with_tasks(kind)
    answers = fitted("extra_trees(trees=5)", kind).predict(Queries(graphs))[:, 0]
    y = labels_of(graphs).double()
    predictions = answers if kind == "numbers" else answers.sigmoid()
    torch.testing.assert_close(predictions[y.isfinite()], y[y.isfinite()], atol=1e-5, rtol=0)


def test_close_calls_treats_a_yes_no_task_as_two_classes():
    embeddings = torch.randn(30, 4, dtype=torch.float64)
    yes = (torch.rand(30, 1) < 0.4).double()
    as_classes = fit_close_calls(embeddings, torch.nn.functional.one_hot(yes[:, 0].long()).double(), 0.3, 1)
    torch.testing.assert_close(fit_close_calls(embeddings, yes, 0.3, 1)[:, 0], as_classes[:, 1])


def test_memguard_keeps_each_yes_or_no_and_makes_members_look_like_public_graphs():
    recipe = replace(recipe_for("yes_no"), public=unlabelled())
    predict = stack_of("memguard")[0].fit(recipe, telling_trainer([]))
    on_members = predict(Queries(recipe.graphs))
    on_others = predict(Queries(list(recipe.public)))
    assert (on_members > 0).all() and (on_others < 0).all()
    assert on_members[0, 0].tolist() == pytest.approx(on_others[0, 0].abs().tolist(), abs=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_the_example_of_the_manual_moves_every_answer_towards_the_average_label(kind):
    page = (ROOT / "docs" / "writing-a-defense.md").read_text()
    Path("shrinking.py").write_text(re.search(r"```python\n(# shrinking.py.*?)```", page, re.DOTALL)[1])
    [[choice]] = Registry([Path("shrinking.py")]).stacks("shrinking(share=1.0)")
    graphs = with_tasks(kind)
    answers = fitted([choice.make()], kind, epochs=1).predict(Queries(graphs))[:, 0]
    predictions = answers if kind == "numbers" else answers.sigmoid()
    torch.testing.assert_close(predictions.float(), labels_of(graphs).nanmean(0).expand(24, 2))
