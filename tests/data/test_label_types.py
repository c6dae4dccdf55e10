"""Each kind of label's formulas, against autograd, scikit-learn and values worked out by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from bench.data.label_types import CLASSES, LABEL_TYPES, NUMBERS, YES_NO, trivial_utility

NAN = np.nan
OUTPUTS = np.array([[2.0, -1.0], [0.5, 1.5], [-3.0, 0.0], [1.0, 0.0]])
LABELS = {
    "classes": np.array([0, 0, 1, 1]),
    "numbers": np.array([[1.5, NAN], [0.0, 1.0], [-1.0, -2.0], [NAN, 0.5]]),
    "yes_no": np.array([[1.0, NAN], [0.0, 1.0], [1.0, 0.0], [NAN, 1.0]]),
}


@pytest.mark.parametrize("kind", LABEL_TYPES)
def test_the_gradient_without_autograd_is_that_of_the_loss(kind):
    outputs = torch.tensor(OUTPUTS, requires_grad=True)
    LABEL_TYPES[kind].loss(outputs, SimpleNamespace(y=torch.tensor(LABELS[kind]))).sum().backward()
    assert LABEL_TYPES[kind].loss_gradient(OUTPUTS, LABELS[kind]) == pytest.approx(outputs.grad.numpy())


@pytest.mark.parametrize(("kind", "measured"), [("classes", 1), ("numbers", [1, 2, 2, 1]), ("yes_no", [1, 2, 2, 1])])
def test_answers_give_back_the_mean_training_loss(kind, measured):
    label_type = LABEL_TYPES[kind]
    losses = label_type.loss(torch.tensor(OUTPUTS), SimpleNamespace(y=torch.tensor(LABELS[kind]))).numpy()
    answers = label_type.answers_from_outputs(torch.tensor(OUTPUTS)).numpy()
    assert label_type.negative_loss(answers, LABELS[kind]) == pytest.approx(-losses / measured)


def test_an_ensemble_averages_probabilities_of_classes_and_outputs_of_tasks():
    members = torch.tensor([[0.9, 0.1], [0.5, 0.5]]).double()
    assert CLASSES.mean_answer(members.log()).exp().tolist() == pytest.approx([0.7, 0.3])
    assert YES_NO.mean_answer(members).tolist() == pytest.approx([0.7, 0.3])


def test_predictions_are_probabilities_or_in_the_tables_units():
    assert CLASSES.predictions_from_answers(np.log([0.25, 0.75])) == pytest.approx([0.25, 0.75])
    assert YES_NO.predictions_from_answers(np.log([1, 3])) == pytest.approx([0.5, 0.75])
    assert NUMBERS.predictions_from_answers(np.array([-1.0, 2.0]), (10, 20), (2, 3)).tolist() == [8, 26]
    assert NUMBERS.answers_from_predictions(np.array([8.0, 26.0]), (10, 20), (2, 3)).tolist() == [-1, 2]


@pytest.mark.parametrize(
    ("kind", "names", "columns"),
    [
        ("classes", "ab", {"p": 1}),
        ("classes", "abc", {"p_a": 0, "p_b": 1, "p_c": 2}),
        ("numbers", "a", {"prediction": 0}),
        ("numbers", "ab", {"prediction_a": 0, "prediction_b": 1}),
        ("yes_no", "ab", {"p_a": 0, "p_b": 1}),
    ],
)
def test_prediction_columns_have_their_documented_names(kind, names, columns):
    assert LABEL_TYPES[kind].prediction_columns(names) == columns


def test_a_margin_is_the_true_sides_log_odds_or_the_distance_from_the_mean_error():
    assert YES_NO.task_margins(OUTPUTS, LABELS["yes_no"]).tolist() == [[2, 0], [-0.5, 1.5], [-3, 0], [0, 0]]
    labels = np.array([[1.0], [2.0], [6.0], [NAN]])
    assert NUMBERS.task_margins(np.zeros((4, 1)), labels).ravel().tolist() == [-2, -1, -3, 0]


def test_the_utility_of_classes_is_accuracy_or_the_mean_auc_against_the_rest():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(3), 30)
    labels = np.arange(30) % 3
    expected = roc_auc_score(labels, probabilities, multi_class="ovr")
    assert CLASSES.utility(np.log(probabilities), labels, "roc_auc") == pytest.approx(expected)
    assert CLASSES.utility(OUTPUTS, LABELS["classes"]) == 0.5


@pytest.mark.parametrize("kind", LABEL_TYPES)
def test_the_best_constant_answer_has_the_trivial_utility(kind):
    labels = LABELS[kind]
    answers = np.tile(np.nanmean(labels, 0) if kind == "numbers" else np.log([0.6, 0.4]), (4, 1))
    for metric in LABEL_TYPES[kind].metrics:
        assert LABEL_TYPES[kind].utility(answers, labels, metric) == pytest.approx(trivial_utility(metric, 0.5))


def test_an_infinite_output_for_a_task_is_an_error():
    with pytest.raises(ValueError, match="finite"):
        NUMBERS.check_answer(torch.tensor([1.0, torch.inf]))
