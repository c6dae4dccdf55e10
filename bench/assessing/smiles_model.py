"""Ask a model that takes a list of SMILES."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bench.assessing.loaded import LoadedModel, ModelInputs, outputs_for, predictions_of, weights_of
from bench.assessing.molecules import smiles_of
from bench.assessing.observers import ModelObserver
from bench.assessing.population import Population
from bench.assessing.predictions import PredictionReader, observe_predictions, on_common_scale, with_neutral_answers
from bench.assessing.probabilities import UnreadableError
from bench.attacks.observer import PublicQuestions
from bench.data.dataset import Dataset
from bench.errors import InputError
from bench.models.calling import evaluating
from bench.models.queries import Queries
from bench.models.union import Union
from bench.sheets import normalised_name


@dataclass(frozen=True)
class Questions:
    """How the models of one assessment are asked and read. They share it, because all get the same questions.

    Attributes:
        class_outputs: For classes, the place of each among a function's outputs. By default they are in order.
        probabilities: False if the outputs are known to be logits.
        written: The SMILES of the edited molecules of each call, by the call's digest.
        inputs: The graphs that loaded models take.
        public: The public molecules, if the models are known to have learnt from some.
        public_inputs: The graphs that loaded models take for those. They are kept apart, however many they are.
    """

    class_outputs: np.ndarray | slice = field(default_factory=lambda: slice(None))
    probabilities: bool | None = None
    written: dict[str, list[str]] = field(default_factory=dict)
    inputs: ModelInputs = field(default_factory=ModelInputs)
    public: Dataset | None = None
    public_inputs: ModelInputs = field(default_factory=ModelInputs)


def observe_smiles_model(
    model: Any, population: Population, questions: Questions | None = None
) -> tuple[Population, ModelObserver, Callable[[Any, ModelObserver | None], ModelObserver]]:
    """Ask the model under attack about a population of molecules.

    Args:
        model: A function from SMILES to predictions, or a model from `bench.load`.
        population: The molecules, with their labels as given.
        questions: How the model is asked and read.

    Returns:
        The population with its labels on the predictions' scale, the model's observer, and a function that gives the
        observer of a reference model. That function's second argument is the `like` of `observe_with_weights`.

    Raises:
        InputError: If the predictions cannot be had, or cannot be read in exactly one way.
    """
    shared = questions or Questions()
    predictions = SmilesModel(model, shared).predictions(population.data)
    scaled = on_common_scale(population, predictions, same_units=isinstance(model, LoadedModel))

    def observe_reference(reference: Any, like: ModelObserver | None) -> ModelObserver:
        return SmilesModel(reference, shared).observe_with_weights(scaled, None, like)

    return scaled, SmilesModel(model, shared).observe_with_weights(scaled, predictions, None), observe_reference


class SmilesModel:
    """A user's function from SMILES to predictions, or a model from `bench.load`.

    Args:
        model: It is called with a list of SMILES.
        questions: How it is asked and read.
        defended: False to ask a loaded model's weights alone, without its defenses' `serve`.
    """

    def __init__(self, model: Any, questions: Questions, *, defended: bool = True) -> None:
        self._model = model
        self._questions = questions
        self._defended = defended
        self._reader: PredictionReader | None = None
        self._may_vary = defended

    def predictions(self, data: Dataset, smiles: Sequence[str] | None = None) -> np.ndarray:
        """Return the predictions [molecules, outputs] in the order of the labels, with NaN where there is none.

        Args:
            data: The molecules and their labels.
            smiles: Other molecules to ask about in their place.

        Raises:
            InputError: If the model fails, or gives another number of predictions.
        """
        asked = list(data.graphs.smiles if smiles is None else smiles)
        try:
            if isinstance(self._model, LoadedModel):
                returned = predictions_of(self._model, asked, self._questions.inputs, defended=self._defended)
            else:
                with evaluating(self._model):
                    returned = self._model(asked.copy())
            values = _as_matrix(returned)
        except Exception as error:
            raise InputError(f"The model failed on a list of SMILES: {type(error).__name__}: {error}.") from error
        if isinstance(self._model, LoadedModel):
            return values[:, outputs_for(self._model, data.class_names)]

        is_lone_output = data.tasks is None and data.classes == 2 and values.shape == (len(asked), 1)
        if is_lone_output:
            return values
        named = _named_outputs(returned, data.class_names)
        if named is not None and len(values) == len(asked):
            return values[:, named]
        if values.shape != (len(asked), data.classes):
            what = "labels" if data.tasks else "classes"
            raise InputError(f"The model gave {values.shape} outputs for {len(asked)} SMILES of {data.classes} {what}.")
        return values if data.tasks else values[:, self._questions.class_outputs]

    def observe(self, population: Population, predictions: np.ndarray | None = None) -> ModelObserver:
        """Return the model's observer. The first population that it is given decides how predictions are read.

        Args:
            population: The molecules to ask about.
            predictions: The model's predictions for them, if it has been asked already.

        Raises:
            InputError: If the predictions cannot be had, or cannot be read in exactly one way.
        """
        data = population.data
        if predictions is None:
            predictions = self.predictions(data)
        if self._reader is None:
            try:
                self._reader = PredictionReader(population, predictions, self._questions.probabilities)
            except UnreadableError as error:
                raise InputError(
                    f"In the model's outputs, {error}. If they are logits, say probabilities=False."
                ) from None
        reader = self._reader
        written = self._questions.written

        def predict(queries: Queries) -> Tensor:
            call = queries.digest()
            if call not in written:
                written[call] = smiles_of(queries._union or Union.of(queries.graphs), canonical=False)
            return torch.tensor(self._outputs(data, written[call], reader))[:, None]

        observer = observe_predictions(
            population, predictions, reader, lambda: self.predictions(data), predict, self, may_vary=self._may_vary
        )
        self._may_vary = observer.random
        observer.public_questions = partial(self._public_questions, data, reader)
        return observer

    def _outputs(self, data: Dataset, smiles: Sequence[str], reader: PredictionReader) -> np.ndarray:
        """Ask about other molecules than those of `data`. Where the model gives no answer, the output says nothing."""
        return with_neutral_answers(reader.outputs(self.predictions(data, smiles), data), data)

    def _public_questions(self, data: Dataset, reader: PredictionReader) -> PublicQuestions | None:
        """Return the way to ask about the public molecules, if any. The outputs follow the labels of `data`."""
        public = self._questions.public
        if public is None:
            return None
        smiles = list(public.graphs.smiles)
        questions = replace(self._questions, inputs=self._questions.public_inputs)
        model = SmilesModel(self._model, questions, defended=self._defended)

        def ask_about(positions: np.ndarray) -> np.ndarray:
            return model._outputs(data, [smiles[position] for position in positions], reader)

        return PublicQuestions(public, ask_about)

    def observe_with_weights(
        self, population: Population, predictions: np.ndarray | None, like: ModelObserver | None
    ) -> ModelObserver:
        """Return the observer that `observe` gives, which can also read the weights of a loaded model.

        `like` is the observer of a model that was trained in the same way. If that one does not answer at random, this
        one is not asked twice to find out.
        """
        self._may_vary = like is None or like.random
        observer = self.observe(population, predictions)
        if isinstance(self._model, LoadedModel) and self._model.modules:
            observer.opened = partial(weights_of, self._model, population, self._questions.inputs)
            observer.held_rows_out = bool(self._model.card.settings.get("holdout"))
            if self._model.card.changes_answers:
                observer.undefended = SmilesModel(self._model, self._questions, defended=False).observe(population)
                observer.undefended.opened = observer.opened
        return observer


def _as_matrix(returned: Any) -> np.ndarray:
    """Return what a model returned as [molecules, outputs]. None, a missing value and a masked one become NaN."""
    if isinstance(returned, Tensor):
        returned = returned.double().numpy(force=True)
    elif isinstance(returned, pd.DataFrame | pd.Series):
        returned = returned.to_numpy(float, na_value=np.nan)
    elif isinstance(returned, np.ma.MaskedArray):
        returned = np.ma.filled(returned.astype(float), np.nan)
    elif isinstance(returned, list | tuple):
        shape = next((np.shape(row) for row in returned if row is not None), ())
        returned = [np.full(shape, np.nan) if row is None else row for row in returned]
    values = np.asarray(returned, float)
    return values[:, None] if values.ndim == 1 else values


def _named_outputs(returned: Any, names: Sequence[str]) -> list[int] | None:
    """Return each class's or task's place among the columns of a DataFrame, if they are named after them all."""
    if not isinstance(returned, pd.DataFrame) or isinstance(returned.columns, pd.RangeIndex):
        return None
    columns = [normalised_name(str(column)) for column in returned.columns]
    for prefix in ("prediction ", "p ", ""):
        wanted = [prefix + normalised_name(name) for name in names]
        if set(wanted) <= set(columns):
            return [columns.index(name) for name in wanted]
    return None
