"""Signals: what a model's answers show about each graph, as columns for the learned attack's classifier.

Every signal is an array [graphs, columns], and its first column sums it up. Long-tailed values go through arcsinh,
which is like a logarithm that also takes negative numbers. Values are rounded where the classifier would otherwise
learn from the last bits of answers that are really equal.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit, ndtri, softmax
from scipy.stats import rankdata

from bench.attacks.attack import Known
from bench.attacks.calibration import Signal
from bench.attacks.edits import MIRRORED, Edit
from bench.attacks.margins import finite_log_probs, task_margins, true_margin
from bench.attacks.oracle import Oracle, once_per_model
from bench.data.tasks import Tasks


@once_per_model
def confidence(oracle: Oracle) -> np.ndarray:
    """Return how sure the model is about each unchanged graph.

    The first column is the margin of the true label. For classes the others are the true class's probability at a
    temperature of 2, the highest log-probability, the entropy, and the two columns of `_standing`.
    """
    if oracle.tasks:
        return _confidence_in_tasks(oracle, oracle.tasks)
    log_probs = finite_log_probs(oracle)
    margin = true_margin(oracle)
    # A student of soft labels, as in SELENA, is less sure of its members than of other graphs, whichever class it
    # predicts. So the signal also has measures that ignore the true class.
    tempered = softmax(log_probs / 2, axis=1)[np.arange(len(oracle)), oracle.y]
    entropy = -(np.exp(log_probs) * log_probs).sum(1)
    return np.column_stack([np.arcsinh(margin), tempered, log_probs.max(1), entropy, *_standing(margin, oracle.y)])


def _confidence_in_tasks(oracle: Oracle, tasks: Tasks) -> np.ndarray:
    margin = true_margin(oracle)
    margins = task_margins(oracle)
    losses = np.arcsinh(tasks.losses(finite_log_probs(oracle)))

    # Each margin is ranked among those of its task and side, so that a rare positive counts as much as any other cell.
    sides = np.nan_to_num(tasks.given) if tasks.sides else np.zeros(margins.shape)
    ranks = np.zeros(margins.shape)
    for task in range(len(tasks.names)):
        for side in (0, 1):
            cells = tasks.measured[:, task] & (sides[:, task] == side)
            ranks[cells, task] = _normal_ranks(margins[cells, task])

    return np.column_stack(
        [
            np.arcsinh(margin),
            np.arcsinh(margins).sum(1),
            losses.sum(1),
            losses.max(1),
            ranks.sum(1),
            tasks.measured.sum(1),
            *_standing(margin, oracle.y),
        ]
    )


def movement_towards_labels(known: Sequence[Known]) -> Signal:
    """Make the signal of how far a model's outputs lie from the reference models' mean, towards the true values.

    It is for numbers and yes/no tasks, where it takes the place of the gradient balance.
    """
    usual_outputs = np.mean([model.oracle.log_probs() for model in known], axis=0)

    def signal(oracle: Oracle) -> np.ndarray:
        assert oracle.tasks
        moved = oracle.log_probs() - usual_outputs
        moved = (moved - moved.mean(0)).round(9)
        towards = (moved * oracle.tasks.errors(usual_outputs)).sum(1, keepdims=True)
        return np.arcsinh(towards / (moved.std() + 1e-9))

    return signal


def contrasts(oracle: Oracle, edits: tuple[Edit, ...]) -> np.ndarray:
    """Return the margins of each graph's edited copies, set beside the graph's own margin.

    The first column is the copies' mean margin. Each edit then has its own mean margin, that less the graph's margin,
    and how far its answers moved. With several copies it also has their highest margin and their spread.
    """
    by_edit = [_contrast(oracle, edit) for edit in edits]
    mean_margin = np.mean([columns[:, 0] for columns in by_edit], axis=0)
    return np.column_stack([mean_margin, *by_edit] if len(edits) > 1 else by_edit).round(4)


@once_per_model
def _contrast(oracle: Oracle, edit: Edit) -> np.ndarray:
    unchanged = finite_log_probs(oracle)[:, None]
    answers = finite_log_probs(oracle, edit)
    margins = np.arcsinh(true_margin(oracle, edit))
    moved = answers - unchanged if oracle.tasks else np.exp(answers) - np.exp(unchanged)
    own_margin = confidence(oracle)[:, 0]
    columns = [margins.mean(1), margins.mean(1) - own_margin, np.abs(moved).mean((1, 2))]
    if edit.copies > 1:
        columns += [margins.max(1), margins.std(1)]
    if edit.kind in MIRRORED and edit.copies > 1:
        columns += _unevenness(answers - unchanged)
    if edit.kind.startswith("join") and not oracle.tasks:
        columns += _answer_implied_by_joins(oracle, edit)
    return np.column_stack(columns)


def correctness(oracle: Oracle) -> np.ndarray:
    """Return whether the model gives each unchanged graph its true label. It needs only labels."""
    correct = (oracle.labels() == oracle.y).astype(float)
    return np.column_stack([correct, *_standing(correct, oracle.y)])


@once_per_model
def robustness(oracle: Oracle, edits: tuple[Edit, ...], most_copies: int | None = None) -> np.ndarray:
    """Return how well each graph's label survives the edits. It needs only labels.

    Args:
        oracle: The model and the graphs.
        edits: The edits. Those of the same kind and size count as one, with the copies of all.
        most_copies: Read only this many of each edit's copies.

    Returns:
        These columns: the log-odds that a copy gets the true label, over all edits and then for each edit; whether the
        graph itself gets it; for each edit, the share of the copies that get the graph's own label;
        and the two columns of `_standing`.
    """
    own_label = oracle.labels()
    parts: dict[tuple[str, float], list[np.ndarray]] = {}
    for edit in edits:
        parts.setdefault((edit.kind, edit.size), []).append(oracle.labels(edit)[:, :most_copies])
    labels_by_edit = [np.hstack(labels) for labels in parts.values()]
    correct_by_edit = [labels == oracle.y[:, None] for labels in labels_by_edit]
    overall_odds = _smoothed_log_odds(np.hstack(correct_by_edit))
    return np.column_stack(
        [
            overall_odds,
            *(_smoothed_log_odds(correct) for correct in correct_by_edit),
            own_label == oracle.y,
            *((labels == own_label[:, None]).mean(1) for labels in labels_by_edit),
            *_standing(overall_odds, oracle.y),
        ]
    )


def _smoothed_log_odds(correct: np.ndarray) -> np.ndarray:
    """Return the log-odds of True in each row of [graphs, copies]. Half a count on each side keeps them finite."""
    return logit((correct.sum(1) + 0.5) / (correct.shape[1] + 1))


def _normal_ranks(values: np.ndarray) -> np.ndarray:
    """Replace each value by the quantile of the standard normal distribution at its rank."""
    return ndtri((rankdata(values.round(9)) - 0.5) / len(values))


def _standing(values: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Return each value's rank among all graphs, and its lead over the mean of its class.

    Models differ in their scale and in the classes that they favour, whoever their members are. These two do not.
    """
    scaled = values / (values.std() + 1e-9)
    class_mean = np.bincount(y, scaled)[y] / np.bincount(y)[y]
    return [_normal_ranks(values), (scaled - class_mean).round(6)]


def _unevenness(steps: np.ndarray) -> list[np.ndarray]:
    """Measure how unevenly the log-probabilities move under pairs of opposite edits.

    One model answers two small opposite changes with two opposite steps. A defense that switches between models jumps.

    Args:
        steps: Each copy's log-probabilities less its graph's, [graphs, copies, classes]. Copies 0 and 1 are opposite,
            and so are 2 and 3, and so on.
    """
    steps = steps - steps.mean(-1, keepdims=True)
    lengths = np.linalg.norm(steps, axis=-1) + 1e-3
    bends = np.linalg.norm(steps[:, :-1:2] + steps[:, 1::2], axis=-1)
    return [
        lengths.max(1),
        lengths.max(1) / lengths.min(1),
        bends.max(1),
        bends.mean(1),
        bends.mean(1) / lengths.mean(1),
    ]


def _answer_implied_by_joins(oracle: Oracle, edit: Edit) -> list[np.ndarray]:
    """Recover each graph's own part of the answer that it gets when it is joined to another graph, the donor.

    A defense may take the pair for the donor, and answer with a model that trained on the graph. Under a mean readout,
    the logits of the pair are the mean of both graphs' logits, weighted by their sizes. The donor is the same for all
    graphs, so a regression on the ratio of the sizes removes its part.
    """
    size_ratio = np.quantile(oracle.sizes, edit.size) / oracle.sizes
    basis = np.column_stack([np.ones(len(size_ratio)), size_ratio])

    def without_donor(log_probs: np.ndarray) -> np.ndarray:
        logits = log_probs - log_probs.mean(-1, keepdims=True)
        coefficients = np.tensordot(np.linalg.pinv(basis), logits, 1)
        return logits - np.tensordot(basis, coefficients, 1)

    joined = without_donor(finite_log_probs(oracle, edit) * (1 + size_ratio[:, None, None]))
    alone = without_donor(finite_log_probs(oracle)[:, None])
    is_true_class = np.eye(oracle.classes, dtype=bool)[oracle.y, None]
    margins = (joined * is_true_class).sum(2) - np.where(is_true_class, -np.inf, joined).max(2)
    gains = ((joined - alone) * is_true_class).sum(2)
    distances = np.linalg.norm(joined - alone, axis=2)
    columns = [margins.mean(1), np.median(margins, 1), np.median(gains, 1), distances.min(1), distances.mean(1)]
    return [np.arcsinh(column) for column in columns]
