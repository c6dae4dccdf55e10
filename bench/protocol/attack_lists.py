"""Fit a list of attacks to the rounds and the labels of a workload. Boards and assessments both go through this."""

from collections.abc import Iterable
from dataclasses import replace

from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES
from bench.data.dataset import Dataset
from bench.plugins.plugin import Choice


def fitted_to_rounds(attack: Choice, rounds: int) -> Choice:
    """Make an attack learn from the shadow model, if it can and there are too few rounds for reference models.

    The attack keeps its label. One whose SPEC sets `knowledge` is left as it is.
    """
    can_do_without_references = "knowledge" in attack.params and "knowledge=" not in attack.label
    if rounds < LEAST_ROUNDS_FOR_REFERENCES and can_do_without_references:
        return replace(attack.with_arguments(knowledge="shadow"), label=attack.label)
    return attack


def takes_any_label(choice: Choice) -> bool:
    """Tell whether a defense or attack has a meaning for numbers and yes/no tasks.

    Only its own class can say so, because a subclass of a built-in one may have been written for classes.
    """
    return bool(vars(type(choice.make())).get("any_label"))


def also_on_each_task(attacks: Iterable[Choice], dataset: Dataset) -> tuple[Choice, ...]:
    """Return the attacks, each followed by its twin that attacks every task alone.

    A joint attack averages over the tasks, so one task that leaks would hide among the others. There are no twins
    unless the dataset has several tasks, and none for an attack that lacks the parameter `each_task` or sets it.
    """
    has_several_tasks = dataset.tasks is not None and len(dataset.tasks.names) > 1
    distinct: dict[tuple[str, ...], Choice] = {}
    for attack in attacks:
        distinct.setdefault(attack.identity, attack)
        if has_several_tasks and "each_task" in attack.params and "each_task=" not in attack.label:
            opening = attack.label.removesuffix(")") + ", " if attack.label.endswith(")") else attack.label + "("
            twin = replace(attack.with_arguments(each_task=True), label=f"{opening}each_task=True)")
            distinct.setdefault(twin.identity, twin)
    return tuple(distinct.values())
