"""The card, which is the file in a model's folder that says how to use the weights.

It is a stored format: every later version of Leakboard must load the folders in tests/deploying and tests/release.
"""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from bench.data.chemistry import ATOM_PROPERTIES
from bench.data.label_types import LABEL_TYPES, Kind
from bench.version import __version__

CARD = "card.json"
WEIGHTS = "weights.safetensors"

Vocabulary = tuple[Annotated[tuple[int, ...], Field(max_length=200)], ...]
"""For each property of an atom or a bond, such as its element, the values that have a one-hot column, in order."""


class StoredDefense(BaseModel):
    """One defense of the stack that trained the model."""

    spec: str
    params: dict[str, Any]
    """All its parameters, so that a later change to a default does not change the model's answers."""
    serves: bool
    """Whether it changes the answers, and so is needed to load the model."""
    plugin: str | None
    """The hash of its code, or None if it is built in."""


class Privacy(BaseModel):
    """The model's guarantee of differential privacy."""

    epsilon: float
    delta: float
    unit: str
    """The change to the table that epsilon hides."""
    public: str
    """What epsilon does not hide."""


class VectorPin(BaseModel):
    """Which fingerprint and descriptors an `mlp` was trained on. It says nothing about the table."""

    version: int
    """The version of Leakboard's vectors."""
    rdkit: str
    """The version of RDKit that read the molecules."""
    probes: Annotated[tuple[float, ...], Field(max_length=100)]
    """A summary of the vector of each of some fixed, public molecules."""


class Card(BaseModel):
    """All that is needed to use a model's weights.

    It holds no statistic of the table that the model was trained on. Nor does it hold the training seed or a digest of
    the table, with which someone could confirm a guess at the table.
    """

    format: Literal[1] = 1
    version: str = __version__
    """The version of Leakboard that trained the model."""
    model: str
    """The SPEC of the architecture, such as "gin(width=128)"."""
    defenses: list[StoredDefense]
    settings: dict[str, Any]
    """The label's columns, the epochs, the learning rate and the batch size that the training was given."""
    kind: Kind = "classes"
    classes: Annotated[tuple[str, ...], Field(min_length=1, max_length=10_000)]
    """The names of the classes or of the tasks, in the order of the model's outputs."""
    sides: tuple[tuple[str, ...], ...] = ()
    """What the table calls no and yes, for each yes/no task."""
    centre: tuple[float, ...] = (0.0,)
    """For each task that is a number, the value that an output of 0 stands for."""
    scale: tuple[float, ...] = (1.0,)
    """A number in the table's units is the model's output times `scale`, plus `centre`."""
    privacy: Privacy | None = None
    atoms: Annotated[Vocabulary, Field(max_length=ATOM_PROPERTIES)] = ()
    """The values that the model has a column for, for each of an atom's nine properties. This is empty for `mlp`."""
    bonds: Annotated[Vocabulary, Field(max_length=3)] = ()
    """The same for a bond's properties. This is empty if the model does not read bonds."""
    vectors: VectorPin | None = None
    """What `mlp` reads in place of atoms and bonds. It is None for the other models."""
    serve_seed: Annotated[int, Field(ge=0, lt=2**32)]
    """The seed for what a defense's `serve` draws once. Training does not use it."""
    weights_sha256: str = ""

    @model_validator(mode="after")
    def _require_one_kind_of_input(self) -> Self:
        if len(self.atoms) != (0 if self.vectors else ATOM_PROPERTIES):
            raise ValueError(f"it must have either `vectors`, or `atoms` for {ATOM_PROPERTIES} properties")
        return self

    @property
    def reads_vectors(self) -> bool:
        """Whether the model takes each molecule as one vector, its fingerprint and descriptors."""
        return self.vectors is not None

    @property
    def columns(self) -> dict[str, int]:
        """The names of the columns that a prediction adds, each with the position of the output that it holds."""
        return LABEL_TYPES[self.kind].prediction_columns(self.classes)

    @property
    def changes_answers(self) -> bool:
        """Whether some defense stands between the weights and the answers."""
        return any(defense.serves for defense in self.defenses)

    def predictions(self, answers: np.ndarray) -> np.ndarray:
        """Turn a predictor's answers [molecules, outputs] into probabilities, or numbers in the table's units."""
        return LABEL_TYPES[self.kind].predictions_from_answers(answers, self.centre, self.scale)
