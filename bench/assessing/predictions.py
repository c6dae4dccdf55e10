"""From predictions as a table or a function gives them to the outputs that the attacks read.

The outputs are log-probabilities for classes, log-odds for yes/no tasks, and standardised numbers otherwise.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bench.assessing.observers import ModelObserver
from bench.assessing.population import Population
from bench.assessing.probabilities import Form, form_of_classes, forms_of_tasks, log_odds_of, log_probabilities_of
from bench.assessing.units import Conversion, choose_units, fit_conversion
from bench.data.dataset import Dataset
from bench.data.label_types import NUMBERS, YES_NO
from bench.errors import InputError
from bench.models.queries import Predictor


class NoPredictionError(InputError):
    """A model answered about none of the graphs."""


def on_common_scale(population: Population, predictions: np.ndarray, *, same_units: bool = False) -> Population:
    """Choose the units of each task of numbers, and return the population with its labels in them.

    Args:
        population: The graphs, with their labels as given. Labels that are no numbers are left alone.
        predictions: Those of the model under attack, [graphs, tasks].
        same_units: Whether the predictions are known to be in the labels' units.
    """
    tasks = population.data.tasks
    if tasks is None or tasks.label_type is not NUMBERS:
        return population
    units = []
    scaled = []
    for labels, predicted in zip(tasks.given.T, predictions.T, strict=True):
        units.append(choose_units(labels, predicted, same_units=same_units))
        scaled.append(units[-1].scale_labels(labels))
    data = replace(population.data, tasks=replace(tasks, given=np.column_stack(scaled)).standardised())
    return replace(population, data=data, units=tuple(units), given_numbers=tasks.given)


class PredictionReader:
    """Reads one model's predictions. It learns their form once, from the predictions for the population."""

    def __init__(self, population: Population, predictions: np.ndarray, probabilities: bool | None = None) -> None:
        """Learn the form of the predictions.

        Args:
            population: The graphs, after `on_common_scale`.
            predictions: The model's predictions for them, [graphs, outputs], with NaN where there is none.
            probabilities: False if the predictions are known to be logits.

        Raises:
            UnreadableError: If a classifier's predictions have no single reading.
        """
        tasks = population.data.tasks
        self.conversions: list[Conversion] = []
        self._forms: list[Form] = []
        if tasks is not None and tasks.label_type is NUMBERS:
            for units, labels, predicted in zip(population.units, tasks.given.T, predictions.T, strict=True):
                self.conversions.append(fit_conversion(units, labels, predicted))
        elif probabilities is False:
            self._forms = ["logits" for _ in predictions.T]
        elif tasks is not None:
            self._forms = forms_of_tasks(predictions)
        else:
            self._forms = [form_of_classes(predictions)]

    def outputs(self, predictions: np.ndarray, data: Dataset) -> np.ndarray:
        """Return the outputs [rows, classes or tasks] for the labels of `data`, with NaN where there is no answer."""
        if data.tasks is None:
            return log_probabilities_of(predictions, self._forms[0])
        if data.tasks.label_type is NUMBERS:
            columns = [each.apply(column) for each, column in zip(self.conversions, predictions.T, strict=True)]
            outputs = data.tasks.outputs(np.column_stack(columns))
            return np.where(np.isfinite(outputs), outputs, np.nan)
        columns = [log_odds_of(column, form) for form, column in zip(self._forms, predictions.T, strict=True)]
        log_odds = np.column_stack(columns)
        # A sure answer is put just beyond all others, so that it keeps its rank and is no outlier.
        largest = np.abs(log_odds[np.isfinite(log_odds)]).max(initial=0) + 1
        return log_odds.clip(-largest, largest)


def observe_predictions(
    population: Population,
    predictions: np.ndarray,
    reader: PredictionReader,
    ask_again: Callable[[], np.ndarray] | None = None,
    predict: Predictor | None = None,
    model: Any = None,
    *,
    may_vary: bool = False,
) -> ModelObserver:
    """Put a model's predictions before the attacks, and note where it gave none.

    Args:
        population: The graphs, after `on_common_scale`.
        predictions: The predictions for the population, [graphs, outputs].
        reader: The reader of this model's predictions.
        ask_again: Returns those predictions anew, if the model can be called.
        predict: Answers about changed graphs, if the model can be called.
        model: What is observed, so that it can be asked about another population.
        may_vary: Whether the model might answer at random.

    Raises:
        NoPredictionError: If there is no prediction at all.
    """
    data = population.data
    answered = ~np.isnan(reader.outputs(predictions, data))
    answered = answered & data.tasks.measured if data.tasks else answered.all(axis=1, keepdims=True)
    if not answered.any():
        raise NoPredictionError("There is no prediction for any row that has a label.")

    def outputs_of(given: np.ndarray) -> np.ndarray:
        return _with_borrowed_answers(reader.outputs(given, data), data)

    def ask() -> np.ndarray:
        return outputs_of(ask_again() if ask_again else predictions)

    observer = ModelObserver(population, ask, predict, model, first=outputs_of(predictions), may_vary=may_vary)
    observer.answered = answered
    observer.predictions = predictions
    observer.conversions = reader.conversions
    return observer


def with_neutral_answers(outputs: np.ndarray, data: Dataset) -> np.ndarray:
    """Return the outputs with an answer that says nothing, such as even odds, in place of each NaN."""
    neutral = 0.0 if data.tasks else -np.log(data.classes)
    return np.where(np.isnan(outputs), neutral, outputs)


def _with_borrowed_answers(outputs: np.ndarray, data: Dataset) -> np.ndarray:
    """Give each graph without an answer that of a random other graph with the same label, or else its error.

    The attacks need an answer for every graph. No score of a borrowed answer is judged, but the attacks learn from
    them, and these disturb that learning less than a constant would.
    """
    random = np.random.default_rng(0)
    outputs = outputs.copy()

    def borrow(values: np.ndarray, group: np.ndarray) -> None:
        lacking = np.isnan(values.reshape(len(values), -1)).any(axis=1)
        lenders = np.flatnonzero(group & ~lacking)
        if len(lenders):
            values[group & lacking] = values[random.choice(lenders, (group & lacking).sum())]

    if data.tasks is None:
        for label in np.unique(data.y):
            borrow(outputs, data.y == label)
    elif data.tasks.label_type is YES_NO:
        for column, labels in zip(outputs.T, data.tasks.given.T, strict=True):
            borrow(column, labels == 0)
            borrow(column, labels == 1)
    else:
        for column, labels in zip(outputs.T, data.tasks.values.T, strict=True):
            errors = column - labels
            borrow(errors, ~np.isnan(labels))
            column[:] = np.where(np.isnan(column), labels + errors, column)
    return with_neutral_answers(outputs, data)
