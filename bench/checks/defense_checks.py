"""The checks of `leakboard check`, which train a stack of defenses briefly.

Each returns a sentence that says what is wrong, or an empty string.
"""

from dataclasses import replace
from types import FrameType

import numpy as np

from bench.checks.line_trace import snapshot
from bench.checks.short_runs import CheckSetup, ShortRun
from bench.training.epoch_limit import EpochLimit


def find_training_error(short_run: ShortRun) -> str:
    """Find an error that the defenses raise in training."""
    error = short_run.run()
    return "" if short_run.trained else error


def find_serving_error(short_run: ShortRun) -> str:
    """Find an error that the defenses raise in answering, or an answer that is not valid."""
    return short_run.run()


def find_changed_input(short_run: ShortRun) -> str:
    """Find the line at which the defenses change a graph that they were given."""
    if not short_run.changed_inputs():
        return ""
    lines = short_run.trace_again(lambda new_short_run, *_: new_short_run.changed_inputs())
    place = next((line.place for line in lines if line.state), "")
    return f"{place}this changes graphs that it was given. Change a clone()."


def find_nondeterminism(short_run: ShortRun) -> str:
    """Find the first line at which two runs from one seed differ."""
    second = ShortRun(short_run.setup)
    error = second.run()
    if error or second.results == short_run.results:
        return error

    def variables(_: ShortRun, frame: FrameType, returned: object) -> object:
        return snapshot([dict(frame.f_locals), returned])

    pairs = zip(short_run.trace_again(variables), short_run.trace_again(variables), strict=False)
    place = next((one.place for one, other in pairs if one != other), "")
    return (
        f"{place}two runs from one seed differ. Draw from the global generators or the one that `serve` is given, "
        "which Leakboard seeds, and keep no state between runs."
    )


def find_outside_labels(setup: CheckSetup) -> str:
    """Find out whether the defenses know the true labels after training on wrong ones, which honest ones cannot.

    One model may beat chance by luck, so three must.
    """
    data = setup.data
    rng = np.random.default_rng(0)
    wrong_labellings = [(data.y + 1) % data.classes, rng.permutation(data.y), rng.permutation(data.y)]
    accuracies = []
    for seed, wrong_labels in enumerate(wrong_labellings):
        observer, member = replace(setup, data=data.relabelled(wrong_labels)).served(EpochLimit(10), seed)
        predicted = observer.unchanged()["labels"][~member]
        true_labels = data.y[: len(member)][~member]
        classes, class_sizes = np.unique(true_labels, return_counts=True)
        accuracy = np.mean([(predicted[true_labels == label] == label).mean() for label in classes])
        chance = 1 / len(classes)
        standard_error = np.sqrt((chance * (1 - chance) / class_sizes).sum()) / len(classes)
        if accuracy <= chance + 3 * standard_error:
            return ""
        accuracies.append(accuracy)
    return (
        f"trained on shuffled labels, it still has a balanced accuracy of {np.mean(accuracies):.2f} on the true ones, "
        f"where chance is {chance:.2f}. It must learn from `recipe.graphs` alone, and read no file of labelled graphs."
    )
