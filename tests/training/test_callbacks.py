"""Callbacks meet a conventional LightningModule, whatever the step."""

import copy
import os
import signal
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from pytorch_lightning import Callback, callbacks
from pytorch_lightning.callbacks import LambdaCallback
from torch.nn.utils import parameters_to_vector
from torch_geometric.data import Batch

from bench import Defense, InputError, Recipe, Step, call_model, per_graph_gradients
from bench.models.gnn import GNN
from bench.training.defense import configure_all
from bench.training.lightning import fit_model
from bench.training.seeded import seeded
from tests.reference import plain
from tests.support import fit, random_graphs, stack_of

pytestmark = pytest.mark.filterwarnings("ignore:This run has no epsilon")

GRAPHS = random_graphs(12)
PRIVATE = "dp_sgd(noise_multiplier=1, epochs=2, batch_size=6)"
STEP_HOOKS = [
    "on_train_batch_start",
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
    "on_train_batch_end",
]
VALIDATION_HOOKS = [
    "on_validation_start",
    "on_validation_epoch_start",
    "on_validation_batch_start",
    "on_validation_batch_end",
    "on_validation_epoch_end",
    "on_validation_end",
]


class OwnBackward(Step):
    def backward(self, batch, epoch):
        F.cross_entropy(call_model(self.model, batch), batch.y).backward()


def recipe_of(spec="none", *builders, **fields):
    base = Recipe(**{"graphs": GRAPHS, "classes": 3, "epochs": 2, "batch_size": 6, "callbacks": builders} | fields)
    with seeded(0):
        return replace(base, step=OwnBackward) if spec == "own" else configure_all(stack_of(spec), base)[0]


def trained(recipe):
    with seeded(0):
        return fit_model(recipe, "cpu")[0]


def weights(spec="none", *builders, **fields):
    return parameters_to_vector(trained(recipe_of(spec, *builders, **fields)).parameters()).detach()


def hooks(**functions):
    return partial(LambdaCallback, **functions)


@dataclass(frozen=True)
class WithCallback(Defense):
    name = "with_callback"
    dp_safe = True
    build: object
    validation: tuple = ()

    def configure(self, recipe):
        return replace(recipe, callbacks=(self.build,), validation=self.validation)


@pytest.mark.parametrize("spec", ["none", "own", PRIVATE])
def test_every_hook_fires_once_a_step_in_lightnings_order_with_graphs_and_the_loss(spec):
    calls = []

    def note(name, trainer, module, *arguments):
        calls.append((name, arguments))

    noting = hooks(**{name: partial(note, name) for name in STEP_HOOKS + VALIDATION_HOOKS})
    trained(recipe_of(spec, noting, validation=GRAPHS[:4]))
    assert [name for name, _ in calls] == (STEP_HOOKS * 2 + VALIDATION_HOOKS) * 2

    first = dict(reversed(calls))
    batch, _ = first["on_train_batch_start"]
    outputs, same_batch, _ = first["on_train_batch_end"]
    expected = F.cross_entropy(call_model(trained(recipe_of(lr=0.0)), batch), batch.y).item()
    assert isinstance(batch, Batch) and same_batch is batch
    assert first["on_before_backward"][0].item() == outputs["loss"].item() == pytest.approx(expected)
    assert first["on_validation_batch_start"][0].y.tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize(
    "spec", ["own", PRIVATE, "mist + dropout", "adv_reg(steps=2)", "weighted_smoothing + drop_edge", "linear_probe"]
)
def test_the_fast_loop_gives_exactly_the_weights_of_the_module(spec):
    assert torch.equal(weights(spec, epochs=6), weights(spec, Callback, epochs=6))


def zero_gradients(trainer, module, *_):
    for parameter in module.parameters():
        parameter.grad.data.zero_()


@pytest.mark.parametrize("spec", ["none", "own", PRIVATE])
@pytest.mark.parametrize(
    "freeze",
    [
        hooks(on_after_backward=zero_gradients),
        hooks(on_before_optimizer_step=zero_gradients),
        hooks(on_before_backward=lambda trainer, module, loss: loss.mul_(0)),
        hooks(on_train_start=lambda trainer, module: trainer.optimizers[0].param_groups[0].update(lr=0.0)),
    ],
    ids=["after backward", "before the step", "loss", "learning rate"],
)
def test_a_callback_can_keep_the_weights_from_moving(spec, freeze):
    assert torch.equal(weights(spec, freeze), weights(lr=0.0))


def relabel(batch):
    batch.y = (batch.y + 1) % 3
    return batch


relabelling = hooks(on_train_batch_start=lambda trainer, module, batch, index: relabel(batch))


@pytest.mark.parametrize("spec", ["none", "own", PRIVATE, "linear_probe"])
def test_a_callback_that_changes_the_batch_acts_as_an_augmentation_does(spec):
    assert torch.equal(weights(spec, relabelling), weights(spec, Callback, augmentations=(relabel,)))


@pytest.mark.parametrize("spec", ["none", "own"])
def test_accumulating_two_batches_equals_one_batch_of_both(spec):
    accumulated = weights(spec, partial(callbacks.GradientAccumulationScheduler, {0: 2}))
    torch.testing.assert_close(accumulated, weights(batch_size=12), atol=1e-4, rtol=0)


def test_empty_private_batches_reach_callbacks_and_get_their_noise():
    sizes = []
    gradient_norms = []
    watch = hooks(
        on_train_batch_start=lambda trainer, module, batch, index: sizes.append((batch.num_graphs, len(batch.y))),
        on_after_backward=lambda trainer, module: gradient_norms.append(module.model.head.weight.grad.norm()),
    )
    _, step = fit_model(recipe_of("dp_sgd(noise_multiplier=1, epochs=1, batch_size=1)", watch), "cpu")
    assert (0, 0) in sizes and min(gradient_norms) > 5
    assert step.accountant.history == [(1, 1 / 12, 12)]


@pytest.mark.parametrize(
    ("defense", "kept"),
    [
        (WithCallback(callbacks.WeightAveraging), True),
        (WithCallback(partial(callbacks.GradientAccumulationScheduler, {0: 2})), True),
        (WithCallback(hooks(on_after_backward=lambda trainer, module: None)), True),
        (WithCallback(hooks(on_after_backward=zero_gradients)), False),
        (WithCallback(hooks(on_before_backward=lambda trainer, module, loss: loss.mul_(loss.item()))), False),
        (WithCallback(relabelling), False),
        (WithCallback(partial(callbacks.EarlyStopping, "val_loss"), tuple(GRAPHS[:4])), False),
    ],
)
def test_epsilon_is_withheld_once_a_callback_may_have_let_the_graphs_past_the_noise(defense, kept):
    expected = fit(PRIVATE, GRAPHS, classes=3).guarantee() if kept else None
    assert fit([*stack_of(PRIVATE), defense], GRAPHS, classes=3).guarantee() == expected


def test_a_change_to_per_graph_gradients_is_refused_because_it_comes_too_late():
    halve = hooks(on_after_backward=lambda trainer, module: module.model.head.bias.grad_sample.data.mul_(0.5))
    with pytest.raises(InputError, match="changed `grad_sample`"):
        weights(PRIVATE, halve)


def test_a_private_step_that_leaves_no_gradient_refuses_a_callback_that_would_change_it():
    class NoiseInOptimizer(Step):
        accountant = SimpleNamespace(history=[])

        def backward(self, batch, epoch):
            self.per_graph = per_graph_gradients(self.model, batch, self.recipe.loss)

    with pytest.raises(InputError, match="leaves none in `grad`"):
        weights("none", hooks(on_after_backward=zero_gradients), step=NoiseInOptimizer)


def test_stochastic_weight_averaging_measures_batch_norm_anew_in_a_last_epoch():
    class Normed(torch.nn.Module):
        def __init__(self, recipe):
            super().__init__()
            self.norm = torch.nn.BatchNorm1d(8)
            self.head = torch.nn.Linear(8, 3)

        def forward(self, x, edge_index, batch):
            return self.head(self.norm(plain.global_mean_pool(x, batch)))

    model = trained(recipe_of("own", CHANGING["swa"], epochs=4, model=Normed))
    expected = torch.stack([graph.x.mean(0) for graph in GRAPHS]).mean(0)
    torch.testing.assert_close(model.norm.running_mean, expected)


@pytest.mark.parametrize(
    ("spec", "build", "message"),
    [
        ("linear_probe", hooks(on_after_backward=zero_gradients), "needs `on_after_backward`.*in one go"),
        ("linear_probe", partial(callbacks.StochasticWeightAveraging, 0.01), "needs steps of an optimiser"),
        ("none", Callback(), "must hold functions that each build"),
    ],
)
def test_a_callback_that_cannot_work_is_refused(spec, build, message):
    with pytest.raises(InputError, match=message):
        weights(spec, build)


CHANGING = {
    "swa": partial(callbacks.StochasticWeightAveraging, 0.05, swa_epoch_start=0.5, annealing_epochs=2),
    "average": callbacks.WeightAveraging,
    "ema": partial(callbacks.EMAWeightAveraging, decay=0.5),
    "pruning": partial(callbacks.ModelPruning, "l1_unstructured", amount=0.2, make_pruning_permanent=False),
    "timer": partial(callbacks.Timer, {"seconds": 0}),
}


@pytest.mark.parametrize("spec", ["own", PRIVATE])
@pytest.mark.parametrize("name", CHANGING)
def test_stock_callbacks_change_the_weights_under_any_step(spec, name):
    changed = trained(recipe_of(spec, CHANGING[name], epochs=4)).state_dict()
    usual = trained(recipe_of(spec, epochs=4)).state_dict()
    assert changed.keys() == usual.keys()
    assert not torch.allclose(changed["head.weight"], usual["head.weight"], atol=1e-3)


@pytest.mark.parametrize("name", ["swa", "ema"])
def test_averaged_weights_are_those_of_a_plain_lightning_module(name):
    start = GNN("gcn", 8, 3)
    ours = trained(recipe_of("none", CHANGING[name], epochs=6, batch_size=12, model=lambda _: copy.deepcopy(start)))
    theirs = plain.train(copy.deepcopy(start), GRAPHS, 6, callbacks=[CHANGING[name]()])
    torch.testing.assert_close(plain.log_probs(ours, GRAPHS), plain.log_probs(theirs, GRAPHS), atol=5e-3, rtol=0)


@pytest.mark.parametrize("spec", ["own", PRIVATE, "linear_probe"])
def test_stock_callbacks_that_only_watch_change_no_weight_and_leave_no_file(spec, tmp_path, monkeypatch):
    expected = weights(spec)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    checkpoint = callbacks.ModelCheckpoint(monitor="val_loss", save_last=True)
    monitor = callbacks.LearningRateMonitor("epoch")
    watchers = [
        lambda: checkpoint,
        lambda: monitor,
        callbacks.DeviceStatsMonitor,
        callbacks.TQDMProgressBar,
        callbacks.ModelSummary,
        partial(callbacks.EarlyStopping, "val_loss", patience=10),
    ]
    assert torch.equal(weights(spec, *watchers, validation=GRAPHS[:4]), expected)
    assert checkpoint.best_model_path and monitor.lrs
    assert list(tmp_path.iterdir()) == []


def test_sigterm_is_passed_on_only_after_the_checkpoints_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    files_at_signal = []
    earlier = signal.signal(signal.SIGTERM, lambda *_: files_at_signal.append(list(tmp_path.rglob("*.ckpt"))))

    def terminate(trainer, module):
        if trainer.current_epoch == 1:
            os.kill(os.getpid(), signal.SIGTERM)

    try:
        with pytest.raises(SystemExit):
            weights("none", callbacks.ModelCheckpoint, hooks(on_train_epoch_start=terminate), epochs=3)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert files_at_signal[0] and files_at_signal[-1] == []


def test_val_loss_is_the_mean_over_graphs_whether_or_not_a_callback_watches_validation():
    logged = []

    def log(trainer, module):
        logged.append(trainer.callback_metrics["val_loss"].item())

    trained(recipe_of("dropout", hooks(on_train_epoch_end=log), validation=GRAPHS[:7]))
    model = trained(recipe_of("dropout", hooks(on_validation_epoch_end=log), validation=GRAPHS[:7]))
    expected = F.nll_loss(plain.log_probs(model, GRAPHS[:7]), torch.arange(7) % 3).item()
    assert logged[:2] == logged[2:] and logged[-1] == pytest.approx(expected)
