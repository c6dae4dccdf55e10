"""Each defense's defining property."""

import ast
import math

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback
from torch_geometric.data import Batch, Data

import bench
from bench import Queries, Recipe
from bench.checks.command import check_spec
from bench.plugins.spec import parse_terms
from bench.training.lightning import fit_model
from bench.training.recipe import cross_entropy
from tests.support import ROOT, fit, random_graphs, registry, stack_of

BRIEFER = {name: f"{name}(teachers=3, withheld=1)" for name in ("selena", "split_ai")} | {
    "adv_reg": "adv_reg(steps=2)",
    "dp_sgd": "dp_sgd(epochs=3)",
    "extra_trees": "extra_trees(trees=10)",
    "pate": "pate(teachers=2)",
    "pretrain": "pretrain(epochs=2)",
}


def configured(spec, graphs, **recipe):
    return stack_of(spec)[0].configure(Recipe(graphs=graphs, **{"classes": 10} | recipe))


def served(spec, predict):
    return stack_of(spec)[0].serve(predict, torch.Generator().manual_seed(0))


def always(*probabilities):
    answer = torch.tensor(probabilities, dtype=torch.float64).log()
    return lambda queries: answer.repeat(len(queries), queries.copies, 1)


def copies(graph, count):
    return Queries([graph], [graph.x.repeat(count, 1, 1)])


@pytest.mark.parametrize("name", registry().defenses)
def test_every_defense_passes_the_conformance_checks_also_on_molecules(name, monkeypatch):
    needs_vectors = registry().defenses[name].cls.needs_vectors
    monkeypatch.setattr("bench.checks.command.MODELS", ("mlp",) if needs_vectors else ("gcn", "gine"))
    findings = list(check_spec(BRIEFER.get(name, name), []))
    assert [finding.problem for finding in findings if not finding.note] == [""] * 5
    assert name == "split_ai" or not [finding for finding in findings if finding.note]


def test_defenses_import_only_the_public_api():
    for path in (ROOT / "defenses").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("bench"):
                assert node.module == "bench" and {alias.name for alias in node.names} <= set(bench.__all__)


def test_weight_decay_shrinks_the_weights(graphs):
    def norm(spec):
        return fit_model(configured(spec, graphs, epochs=20), "cpu")[0].head.weight.norm()

    assert norm("weight_decay(strength=1)") < norm("none") / 2


def test_dropout_acts_in_training_and_not_in_answers(graphs):
    dropped, queries = fit("dropout", graphs).predict, Queries(graphs)
    assert torch.equal(dropped(queries), dropped(queries))
    assert not torch.allclose(dropped(queries), fit("none", graphs).predict(queries))


def test_label_smoothing_is_at_rest_at_the_smoothed_label(graphs):
    logits = torch.tensor([[0.85, 0.05, 0.05, 0.05]]).log().requires_grad_()
    configured("label_smoothing(alpha=0.2)", graphs).loss(logits, Data(y=torch.tensor([0]))).sum().backward()
    assert logits.grad.abs().max() < 1e-6


def test_early_stopping_restores_the_weights_of_the_best_epoch():
    losses = []
    watch = LambdaCallback(
        on_train_epoch_end=lambda trainer, _: losses.append(float(trainer.callback_metrics["val_loss"]))
    )
    recipe = configured("early_stopping(patience=5)", random_graphs(40), classes=3, callbacks=(lambda: watch,))
    model, batch = fit_model(recipe, "cpu")[0], Batch.from_data_list(recipe.validation)
    assert (len(recipe.graphs), len(recipe.validation)) == (32, 8)
    assert losses.index(min(losses)) == len(losses) - 6
    assert cross_entropy(model(batch.x, batch.edge_index, batch.batch), batch).mean().item() == pytest.approx(
        min(losses)
    )


def test_drop_edge_drops_its_share_in_both_directions(graphs):
    batch = Batch.from_data_list(graphs)
    before, after = batch.num_edges, configured("drop_edge(p=0.3)", graphs).augmentations[0](batch)
    assert after.num_edges / before == pytest.approx(0.7, abs=0.04)
    assert after.is_undirected()


def test_feature_noise_moves_only_non_zero_features(graphs):
    x = configured("feature_noise(sigma=0.3)", graphs).augmentations[0](Data(x=torch.tensor([[0.0, 1]] * 2000))).x
    assert x.std(0).tolist() == pytest.approx([0, 0.3], abs=0.02)


def relaxed_gradient(spec, probabilities, epoch):
    """Of the logits of one graph of class 0."""
    relax = stack_of(spec)[0]
    logits = torch.tensor([probabilities]).double().log().requires_grad_()
    relax.reduce(relax.loss(logits, Data(y=torch.tensor([0]))), epoch).backward()
    return logits.grad[0].tolist()


@pytest.mark.parametrize(
    ("arguments", "epoch", "expected"),
    [
        ("alpha=0.4", 0, [-0.4, 0.3, 0.1]),
        ("alpha=0.4", 1, [-0.4, 0.3, 0.1]),
        ("alpha=0.6", 0, [0.4, -0.3, -0.1]),
        ("alpha=0.6", 1, [0.4, -0.3, -0.1]),  # classified rightly, so it only ascends
        ("alpha=0.6, upper=0.5, variant='tables'", 1, [0.1, 0.05, -0.15]),  # towards 0.5, 0.25, 0.25
    ],
)
def test_relax_loss_descends_above_alpha_and_below_it_ascends_or_flattens(arguments, epoch, expected):
    assert relaxed_gradient(f"relax_loss({arguments})", [0.6, 0.3, 0.1], epoch) == pytest.approx(expected)  # loss 0.51


@pytest.mark.parametrize(("variant", "ascent"), [("tables", 0), ("images", 0.6)])
def test_relax_loss_flattens_with_a_gradient_on_two_classes(variant, ascent):
    """The soft label is then the answer itself, so the loss is its entropy, whose slope is p q log(q / p)."""
    slope = 0.4 * 0.6 * math.log(0.6 / 0.4) + ascent
    assert relaxed_gradient(f"relax_loss(alpha=1, variant={variant!r})", [0.4, 0.6], 1) == pytest.approx(
        [slope, -slope]
    )


def test_hamp_trains_towards_labels_of_the_stated_entropy(graphs):
    entropy = -(0.7 * math.log(0.7) + 0.3 * math.log(0.1))
    loss = configured(f"hamp(gamma={entropy / math.log(4)}, alpha=0.5)", graphs).loss
    at_label, at_uniform = loss(torch.tensor([[0.1, 0.7, 0.1, 0.1], [0.25] * 4]).log(), Data(y=torch.tensor([1, 1])))
    assert at_label.item() == pytest.approx(-0.5 * entropy, abs=1e-5)  # no divergence, only the entropy bonus
    assert at_uniform.item() == pytest.approx((math.log(4) - entropy) / 4 - 0.5 * math.log(4), abs=1e-5)


def test_hamp_keeps_the_order_of_the_classes_and_nothing_else(graphs):
    predict = fit("hamp", graphs).predict
    first, second = (served("hamp", predict)(Queries(part)) for part in (graphs[:12], graphs[12:]))
    assert torch.equal(first.argsort(-1), predict(Queries(graphs[:12])).argsort(-1))
    torch.testing.assert_close(first.sort(-1).values, second.sort(-1).values)


def test_selena_labels_each_graph_by_the_teachers_that_never_saw_it(graphs):
    recipes = []

    def train(recipe):
        recipes.append(recipe)
        seen = {id(graph) for graph in recipe.graphs}
        return lambda q: torch.tensor([[[0.9, 0.1] if id(g) in seen else [0.2, 0.8]] for g in q.graphs]).double().log()

    stack_of("selena(teachers=5, withheld=2)")[0].fit(Recipe(graphs=graphs, classes=2), train)
    *teachers, student = recipes
    assert [sum(any(g is graph for g in teacher.graphs) for teacher in teachers) for graph in graphs] == [3] * 24
    batch = Batch.from_data_list(student.graphs)
    torch.testing.assert_close(batch.soft_label, torch.tensor([[0.2, 0.8]] * 24))
    assert student.loss(torch.tensor([[0.5, 0.5]] * 24), batch).tolist() == pytest.approx([math.log(2)] * 24)


@pytest.fixture
def split_ai(graphs):
    """Its predictor when teacher t always answers class t, and whether each teacher saw each member."""
    saw = []

    def train(recipe):
        saw.append([any(graph is member for graph in recipe.graphs) for member in graphs])
        return always(*torch.eye(5)[len(saw) - 1].tolist())

    predict = stack_of("split_ai(teachers=5, withheld=2)")[0].fit(Recipe(graphs=graphs, classes=5), train)
    return predict, torch.tensor(saw).T


def test_split_ai_answers_a_member_by_the_mean_of_the_teachers_that_never_saw_it(graphs, split_ai):
    predict, saw = split_ai
    asked = [Data(x=graph.x.clone(), edge_index=graph.edge_index.clone()) for graph in graphs]
    torch.testing.assert_close(predict(Queries(asked))[:, 0].exp(), (~saw).double() / 2)


def test_split_ai_answers_any_other_copy_by_the_teachers_of_a_random_member(graphs, split_ai):
    predict, saw = split_ai
    x = graphs[0].x.repeat(600, 1, 1)
    x[100:, 0, 0] += 1e-3
    used = predict(Queries(graphs[:1], [x]))[0].isfinite()
    assert (used[:100] == ~saw[0]).all()
    assert torch.equal(used[100:].unique(dim=0), (~saw).unique(dim=0))


def test_split_ai_draws_anew_for_a_repeated_call_and_forgets_it_for_another(graphs, split_ai):
    predict, saw = split_ai
    members = Queries(graphs)
    others = members.with_features(lambda x: x + 1)
    assert not torch.equal(predict(others), predict(others))
    assert torch.equal(predict(members)[:, 0].isfinite(), ~saw)


def test_split_ai_asks_only_the_chosen_teachers_and_none_twice_about_a_repeated_call(graphs):
    asked = []

    def teacher(queries):
        asked.append(len(queries) * queries.copies)
        return always(0.5, 0.5)(queries)

    predict = stack_of("split_ai(teachers=5, withheld=2)")[0].fit(Recipe(graphs=graphs, classes=2), lambda _: teacher)
    others = Queries(graphs).with_features(lambda x: x + 1)
    predict(others)
    assert sum(asked) == 2 * len(graphs)
    for _ in range(10):
        predict(others)
    assert sum(asked) <= 5 * len(graphs)


def test_train_less_scales_the_epochs_and_rate_of_the_suite(graphs):
    recipe = configured("train_less(epochs_share=0.1, lr_share=0.5)", graphs, epochs=300, lr=0.004)
    assert (recipe.epochs, recipe.lr) == (30, 0.002)
    assert configured("train_less(epochs_share=0.01)", graphs, epochs=20).epochs == 1


@pytest.mark.parametrize(("epochs", "middle"), [(25, 5), (900, 30)])
def test_the_range_of_train_less_spans_one_epoch_to_all(graphs, epochs, middle):
    recipes = (configured(f"train_less(epochs_share=1.0, power={p})", graphs, epochs=epochs) for p in (0.0, 0.5, 1.0))
    assert [recipe.epochs for recipe in recipes] == [1, middle, epochs]


@pytest.mark.parametrize("name", registry().defenses)
def test_both_ends_of_every_range_are_valid(name):
    ranges = parse_terms(f"{name}({registry().defenses[name].cls.ranges})")[0][1]
    for end in (-2, -1):
        ends = (f"{key}={values[max(end, -len(values))]!r}" for key, values in ranges.items())
        assert stack_of(f"{name}({', '.join(ends)})")


def test_subsample_keeps_a_random_share_of_the_members(graphs):
    first, second = ({id(graph) for graph in configured("subsample(share=0.25)", graphs).graphs} for _ in range(2))
    assert len(first) == 6 and first != second and first < set(map(id, graphs))
    assert len(configured("subsample(share=0.001)", graphs).graphs) == 1


def test_output_noise_is_fresh_and_of_the_stated_size(graphs):
    answers = served("output_noise(sigma=3)", always(0.5, 0.5))(copies(graphs[0], 4000))
    assert float(answers.diff().std()) == pytest.approx(3 * math.sqrt(2), rel=0.05)


def test_label_only_serves_one_hot_outputs(graphs):
    assert served("label_only", always(0.3, 0.5, 0.2))(Queries(graphs[:1])).exp().tolist() == [[[0, 1, 0]]]


def test_randomized_smoothing_serves_the_vote_under_gaussian_noise():
    def by_sign(queries):
        return (torch.stack(queries.x)[..., 0, :].double() * torch.tensor([0, 1])).log_softmax(-1)

    graph = Data(x=torch.tensor([[0.5]]), edge_index=torch.zeros(2, 0).long())
    shares = served("randomized_smoothing(sigma=0.5, samples=8)", by_sign)(copies(graph, 1000)).exp()[..., 1]
    assert float(shares.mean()) == pytest.approx(0.8413, abs=0.015)  # the normal distribution at 1
    torch.testing.assert_close(shares * 8, (shares * 8).round())


def test_constant_serves_the_majority_class(graphs):
    members = [*graphs[:10], graphs[13]]
    assert fit("constant", members).predict(Queries(graphs)).argmax(-1).unique().tolist() == [3]
