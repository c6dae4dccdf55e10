"""The class that defenses extend, and how several of them combine into a stack."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch

from bench.data.label_types import LABEL_TYPES, Kind
from bench.errors import InputError
from bench.models.queries import Predictor
from bench.training.recipe import Recipe

Train = Callable[[Recipe], Any]
"""Trains one recipe, with a seed of its own. It returns a predictor, whose `model` is the trained module."""

HYPERPARAMETERS = ("dropout", "lr", "weight_decay", "epochs", "batch_size")
"""The fields of a recipe that are training settings."""

# Only one defense of a stack may replace each of these fields. Graphs, augmentations and callbacks are not among them,
# because a defense builds on those that it is given.
_EXCLUSIVE_FIELDS = ("model", "start", "loss", "reduce", "step", "validation", *HYPERPARAMETERS)


@dataclass(frozen=True)
class Defense:
    """A way to train or serve a model so that it gives away less about its members, the graphs that it learnt from.

    Subclass it as a frozen dataclass whose fields are the parameters. Set `name`, and override any of `configure`,
    `fit` and `serve`. The other attributes are optional.
    """

    name: ClassVar[str]
    """How a SPEC names it: letters, digits and underscores."""
    title: ClassVar[str] = ""
    """Its published name, such as "DP-SGD". By default it is `name`."""
    summary: ClassVar[str] = ""
    """What it does, in one plain line. By default it is the first line of the class's docstring."""
    source: ClassVar[str] = ""
    """Its paper, such as "Abadi et al., 2016"."""
    designed_on: ClassVar[tuple[str, ...]] = ()
    """The datasets on which the method was developed. A board also gives its protection without them."""
    version: ClassVar[int] = 1
    """A built-in defense raises this whenever its results change. Your own plug-in is known by its code instead."""
    needs_public: ClassVar[bool] = False
    """True if it reads `Recipe.public`. A run without public graphs is then refused before any training."""
    needs_edges: ClassVar[bool] = False
    """True if it changes only edges, and so has no meaning for a model that reads none, such as `mlp`."""
    needs_vectors: ClassVar[bool] = False
    """True if it has a meaning only for a model that reads each molecule as one vector, as `mlp` does."""
    ranges: ClassVar[str] = ""
    """Where `tune` draws its parameters, as the arguments of a SPEC: "p=linear(0.1, 0.9), rate=log(1e-4, 1)"."""
    dp_safe: ClassVar[bool] = False
    """True if it keeps DP-SGD's guarantee in a stack: it treats each graph alone, or only post-processes answers."""
    any_label: ClassVar[bool] = False
    """True if it also has a meaning for numbers and for yes/no tasks. A subclass must say so again."""
    takes_yes_no: ClassVar[bool] = False
    """True if it also has a meaning for yes/no tasks, though none for numbers. A subclass must say so again."""

    def __init_subclass__(cls, **options: Any) -> None:
        """Give each named defense a description of its own, so that a variant is not shown as the one it extends."""
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            return
        defaults = {"title": cls.name, "summary": first_docstring_line(cls), "source": ""}
        for attribute, default in defaults.items():
            if _inherits_description(cls, attribute):
                setattr(cls, attribute, default)

    @classmethod
    def ranges_for(cls, classes: int) -> str:
        """Give the ranges that depend on the number of classes. Each takes the place of its parameter's in `ranges`.

        Args:
            classes: The number of classes of the dataset that `tune` searches on. It is 2 for tasks and for numbers.

        Returns:
            Ranges in the form of `ranges`. By default there are none.
        """
        return ""

    def configure(self, recipe: Recipe) -> Recipe:
        """Decide what one training run does.

        Args:
            recipe: The members, the model and the settings of training.

        Returns:
            The recipe to train. Make a changed one with `dataclasses.replace`.
        """
        return recipe

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Decide which training runs happen.

        It is called again to restore a stored predictor, so it must do the same each time that it gets the same seed.

        Args:
            recipe: What `configure` returned.
            train: Trains one recipe, and returns its predictor.

        Returns:
            A predictor: a function from `Queries` to float64 log-probabilities, [graphs, copies, classes].
        """
        return train(recipe)

    def serve(self, predict: Predictor, generator: torch.Generator) -> Predictor:
        """Decide what a query gets back.

        To be told the kind of the labels, as `Recipe.kind` names it, add a parameter `kind`.

        Args:
            predict: What `fit` returned.
            generator: The source of any noise in the answers.

        Returns:
            The predictor that users and attackers get to ask.
        """
        return predict


def first_docstring_line(cls: type) -> str:
    """Return the first line of a class's own docstring, or "" if it has none."""
    line = inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]
    # A dataclass without a docstring is given its signature as one.
    return "" if line.startswith(f"{cls.__name__}(") else line


def _inherits_description(cls: type, attribute: str) -> bool:
    """Return whether a class's title, summary or source is only that of `Defense` or of another named defense."""
    for base in cls.__mro__:
        # A plug-in is free to use these names for its parameters and methods.
        annotation = inspect.get_annotations(base).get(attribute, "ClassVar")
        if "ClassVar" not in str(annotation):
            return False
        if attribute in vars(base):
            is_other_defense = base is Defense or (base is not cls and "name" in vars(base))
            return is_other_defense and isinstance(vars(base)[attribute], str)
    return False


def overrides(defense: Defense, method: str) -> bool:
    """Return whether a defense has its own "configure", "fit" or "serve"."""
    return getattr(type(defense), method) is not getattr(Defense, method)


def affects_training(defense: Defense) -> bool:
    """Return whether a defense can change the weights. One that only serves shares those of the undefended model."""
    return overrides(defense, "configure") or overrides(defense, "fit")


def takes_labels(defense: Defense | type[Defense], kind: Kind) -> bool:
    """Return whether a defense, or its class, has a meaning for a kind of label.

    Only its own class can say so, because a subclass of a built-in one may have been written for classes.
    """
    declared = vars(defense if isinstance(defense, type) else type(defense))
    if kind == "classes" or declared.get("any_label"):
        return True
    return kind == "yes_no" and bool(declared.get("takes_yes_no"))


def require_takes_labels(defense: Defense, kind: Kind, dataset: str) -> None:
    """Refuse a defense that has no meaning for the labels of a dataset.

    Args:
        defense: The defense.
        kind: The kind of the labels.
        dataset: The dataset's name, for the message.

    Raises:
        InputError: Unless `takes_labels`.
    """
    if takes_labels(defense, kind):
        return
    if takes_labels(defense, "yes_no"):
        raise InputError(
            f"{defense.name} works on the probabilities of classes, and so has no meaning for {dataset}, which has "
            "numbers. `leakboard list` shows the defenses that take numbers."
        )
    raise InputError(
        f"{defense.name} is written for one class a graph, and {dataset} has {LABEL_TYPES[kind].description}. If it "
        "has a meaning for those, let its class say so with `any_label = True`."
    )


def configure_all(stack: Sequence[Defense], recipe: Recipe) -> tuple[Recipe, dict[str, Defense]]:
    """Apply the `configure` of each defense in order.

    Args:
        stack: The defenses.
        recipe: The recipe of the undefended model.

    Returns:
        The final recipe, and for each field that only one defense may replace, the defense that did.

    Raises:
        InputError: If two defenses replace the same such field.
        TypeError: If a `configure` does not return a recipe.
    """
    owners: dict[str, Defense] = {}
    for defense in stack:
        changed = defense.configure(recipe)
        if not isinstance(changed, Recipe):
            raise TypeError(f"{defense.name}.configure must return a Recipe, not {type(changed).__name__}")
        for field in _EXCLUSIVE_FIELDS:
            if not _was_replaced(getattr(recipe, field), getattr(changed, field)):
                continue
            if field in owners:
                raise InputError(
                    f"{owners[field].name} and {defense.name} both replace `{field}`, so they cannot stack."
                )
            owners[field] = defense
        recipe = changed
    return recipe, owners


def fit_all(stack: Sequence[Defense], recipe: Recipe, train: Train) -> Predictor:
    """Nest the `fit` of each defense around those before it, and run the outermost.

    Args:
        stack: The defenses. The first one's `fit` is given `train` itself.
        recipe: The recipe after every `configure`.
        train: Trains one recipe.

    Returns:
        The predictor, before any `serve`.

    Raises:
        TypeError: If a `fit` does not return a predictor.
    """
    for defense in stack:
        train = partial(_fit_one, defense, train)
    return train(recipe)


def serve_all(stack: Sequence[Defense], predict: Predictor, generator: torch.Generator, kind: Kind) -> Predictor:
    """Apply the `serve` of each defense in order.

    Args:
        stack: The defenses.
        predict: What `fit_all` returned.
        generator: The source of any noise in the answers.
        kind: The kind of the labels. It is passed to each `serve` that has a parameter of that name.

    Returns:
        The predictor that is served.

    Raises:
        TypeError: If a `serve` does not return a predictor.
    """
    for defense in stack:
        asks_for_kind = "kind" in inspect.signature(defense.serve).parameters
        keywords = {"kind": kind} if asks_for_kind else {}
        predict = defense.serve(predict, generator, **keywords)
        _require_predictor(defense, "serve", predict)
    return predict


def _was_replaced(before: object, after: object) -> bool:
    """Compare two values of a recipe's field: numbers by value, and anything else by identity."""
    if isinstance(before, int | float):
        return before != after
    return before is not after


def _fit_one(defense: Defense, train: Train, recipe: Recipe) -> Predictor:
    """Run one defense's `fit`, with the `fit` of the defenses before it as `train`."""
    if len(recipe.graphs) > 0 and recipe.graphs[0].y is None:
        # An outer defense is training on unlabelled graphs, for which this one was not written.
        return train(recipe)
    predict = defense.fit(recipe, train)
    _require_predictor(defense, "fit", predict)
    return predict


def _require_predictor(defense: Defense, method: str, returned: object) -> None:
    """Raise TypeError unless what a defense's method returned can be called."""
    if not callable(returned):
        raise TypeError(f"{defense.name}.{method} must return a predictor, not {type(returned).__name__}")
