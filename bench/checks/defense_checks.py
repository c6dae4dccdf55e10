"""The checks of `leakboard check`, which train a stack of defenses briefly.

Each returns a sentence that says what is wrong, or an empty string.
"""

from dataclasses import replace
from types import FrameType

import numpy as np

from bench.checks.line_trace import snapshot
from bench.checks.sample import Sample, Tryout
from bench.training.brief import Brief


def fails_to_train(tryout: Tryout) -> str:
    """Find an error that the defenses raise in training."""
    error = tryout.error
    return "" if tryout.trained else error


def fails_to_serve(tryout: Tryout) -> str:
    """Find an error that the defenses raise in answering, or an answer that is not valid."""
    return tryout.error


def changes_input(tryout: Tryout) -> str:
    """Find the line at which the defenses change a graph that they were given."""
    if not tryout.changed_inputs():
        return ""
    lines = tryout.trace_again(lambda new_tryout, *_: new_tryout.changed_inputs())
    place = next((line.place for line in lines if line.state), "")
    return f"{place}this changes graphs that it was given. Change a clone()."


def varies(tryout: Tryout) -> str:
    """Find the first line at which two runs from one seed differ."""
    second = Tryout(tryout.sample)
    if second.error or second.results == tryout.results:
        return second.error

    def variables(_: Tryout, frame: FrameType, returned: object) -> object:
        return snapshot([dict(frame.f_locals), returned])

    pairs = zip(tryout.trace_again(variables), tryout.trace_again(variables), strict=False)
    place = next((one.place for one, other in pairs if one != other), "")
    return (
        f"{place}two runs from one seed differ. Draw from the global generators or the one that `serve` is given, "
        "which the harness seeds, and keep no state between runs."
    )


def knows_outside_labels(sample: Sample) -> str:
    """Find out whether the defenses know the true labels after training on wrong ones, which honest ones cannot.

    One model may beat chance by luck, so three must.
    """
    data = sample.data
    rng = np.random.default_rng(0)
    wrong_labellings = [(data.y + 1) % data.classes, rng.permutation(data.y), rng.permutation(data.y)]
    accuracies = []
    for seed, wrong_labels in enumerate(wrong_labellings):
        observer, member = replace(sample, data=data.relabelled(wrong_labels)).served(Brief(10), seed)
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
