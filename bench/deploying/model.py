"""Load a trained model from its folder, and ask it about molecules."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from torch_geometric.data import Data

from bench.deploying.card import CARD, WEIGHTS, Card, StoredDefense
from bench.deploying.features import MOLECULES_AT_ONCE, has_value_without_column, parse_smiles
from bench.deploying.smiles_input import smiles_in
from bench.deploying.vector_pin import require_pinned_vectors
from bench.deploying.weights import modules_from_weights
from bench.errors import InputError
from bench.models.predictor import averaged
from bench.models.queries import Predictor, Queries, check_answer
from bench.plugins.registry import Registry
from bench.training.defense import Defense, serve_all
from bench.training.seeded import reseed, secret_seeds, seeded


class DefendedPredictor:
    """A predictor behind the `serve` of each defense.

    What a defense draws once comes from the card's seed, and is the same with each load. What it draws for an answer
    comes from a new secret, so that nobody can take the noise out of an answer.

    Args:
        stack: The defenses, in order.
        predict: The predictor of the weights alone.
        card: The model's card.

    Attributes:
        generator: The source of the defenses' random draws.
    """

    def __init__(self, stack: Sequence[Defense], predict: Predictor, card: Card) -> None:
        self._card = card
        self.generator = torch.Generator().manual_seed(card.serve_seed)
        with seeded(card.serve_seed):
            self._predict = serve_all(stack, predict, self.generator, card.kind)
        with secret_seeds():
            reseed(self.generator, 0)

    def __call__(self, graphs: Sequence[Data]) -> np.ndarray:
        """Return the answers for these graphs: [graphs, outputs]."""
        queries = Queries(graphs)
        answers = check_answer(self._predict(queries), queries, len(self._card.classes), self._card.kind)
        return answers[:, 0]


class Predictions(NamedTuple):
    """What a model says about a list of SMILES."""

    values: np.ndarray
    """Probabilities or numbers, [molecules, classes or tasks]. The row of a SMILES that is not valid is NaN."""
    unfamiliar: int
    """How many of the molecules have a kind of atom or bond that the model has no column for."""


class Model:
    """A model that `leakboard train` wrote. `bench.load` gives one.

    Its methods take molecules as one SMILES, a list or array of them, or a table with a column of them.

    Args:
        card: The model's card.
        weights: The content of its file of weights.
        plugins: The files of the user's own defenses.

    Attributes:
        card: The model's card, whose `classes` names the outputs.
        modules: The torch modules, in eval mode. The model answers with their mean, passed through its defenses.
        defended: The answers for graphs, passed through the defenses.
    """

    def __init__(self, card: Card, weights: bytes, plugins: Sequence[Path]) -> None:
        if card.vectors is not None:
            require_pinned_vectors(card.vectors)
        self.card = card
        self.modules = modules_from_weights(weights, card)
        stack = []
        if card.changes_answers:  # Otherwise no plug-in is needed, and none is run.
            registry = Registry(plugins)
            stack = [_restore_defense(stored, registry) for stored in card.defenses if stored.serves]
        self.defended = DefendedPredictor(stack, averaged(self.modules, kind=card.kind), card)

    def __call__(self, molecules: Any) -> np.ndarray:
        """Return the predictions as an array.

        Args:
            molecules: The SMILES, or a table that holds them.

        Returns:
            Probabilities or numbers, [molecules, classes or tasks], with NaN for a SMILES that is missing or not valid.

        Raises:
            InputError: If the SMILES cannot be found in `molecules`.
        """
        return self.predict_with_counts(smiles_in(molecules).tolist()).values

    def predict(self, molecules: Any) -> pd.DataFrame:
        """Return the predictions as the columns that `leakboard predict` adds to a table.

        Args:
            molecules: The SMILES, or a table that holds them.

        Returns:
            One row for each molecule. A DataFrame or a Series keeps its index.

        Raises:
            InputError: If the SMILES cannot be found in `molecules`.
        """
        smiles = smiles_in(molecules)
        values = self.predict_with_counts(smiles.tolist()).values
        columns = {name: values[:, output] for name, output in self.card.columns.items()}
        return pd.DataFrame(columns, index=smiles.index)

    def graphs_for(self, molecules: Any) -> list[Data | None]:
        """Return the graphs that `modules` take.

        Args:
            molecules: The SMILES, or a table that holds them.

        Returns:
            An unlabelled graph for each molecule, or None for a SMILES that is missing or not valid.

        Raises:
            InputError: If the SMILES cannot be found in `molecules`.
        """
        return parse_smiles(smiles_in(molecules).tolist(), self.card)

    def predict_with_counts(self, smiles: Sequence[str]) -> Predictions:
        """Return the predictions for a list of SMILES, and how many of them are unfamiliar to the model."""
        values = np.full((len(smiles), len(self.card.classes)), np.nan)
        unfamiliar = 0
        for start in range(0, len(smiles), MOLECULES_AT_ONCE):
            parsed = parse_smiles(smiles[start : start + MOLECULES_AT_ONCE], self.card)
            graphs = {row: graph for row, graph in enumerate(parsed, start) if graph is not None}
            if graphs:
                unfamiliar += sum(has_value_without_column(graph, self.card) for graph in graphs.values())
                values[list(graphs)] = self.card.predictions(self.defended(list(graphs.values())))
        return Predictions(values, unfamiliar)


def load(folder: str | Path, plugins: Iterable[str | Path] = ()) -> Model:
    """Load the model that `leakboard train` wrote. Nothing in the folder is run or unpickled.

    Args:
        folder: The model's folder.
        plugins: The files of your own defenses, if one of them changes the model's answers.

    Returns:
        The model, which can be called with SMILES.

    Raises:
        InputError: If the folder is damaged or of a newer format, if a defense's file is missing or has changed,
            or if the installed RDKit would give an `mlp` other features than it was trained on.
    """
    folder = Path(folder).expanduser()
    try:
        card = Card.model_validate_json((folder / CARD).read_bytes())
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
            raise ValueError(f"{WEIGHTS} is damaged, or is not the one that {CARD} describes")
        return Model(card, weights, [Path(plugin) for plugin in plugins])
    except ValidationError as error:
        problem = _first_problem(error)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        problem = str(error)
    raise InputError(f"Cannot load the model in {folder}: {problem.rstrip('.')}.")


def _first_problem(error: ValidationError) -> str:
    """Say what is wrong with a card."""
    first = error.errors()[0]
    if first["loc"] == ("format",):
        return "it is in a format that needs a newer Leakboard"
    return ": ".join(str(part) for part in (CARD, *first["loc"], first["msg"]))


def _restore_defense(stored: StoredDefense, registry: Registry) -> Defense:
    """Make a defense again, with the code and the parameters that it had in training."""
    name = stored.spec.partition("(")[0]
    if stored.plugin and name not in registry.defenses:
        raise InputError(f"The model answers through the plug-in {name}. Give its file with --plugin, or `plugins`.")
    [[choice]] = registry.stacks(stored.spec)
    if stored.plugin is not None and not choice.matches_card_hash(stored.plugin):
        raise InputError(f"The code of {name} has changed since training. Give the file as it was, or train again.")
    changed_defaults = {key: value for key, value in stored.params.items() if choice.params.get(key) != value}
    return choice.with_arguments(**changed_defaults).make(fresh=True)
