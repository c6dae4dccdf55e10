"""What was measured on one entry, as plain arrays. The tables are made from these and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Graphs:
    """The graphs that attacks see. Every field has one value for each."""

    ids: np.ndarray
    """Positions in the dataset's files."""
    y: np.ndarray
    sizes: np.ndarray
    lines: np.ndarray | None = None
    """In a table of molecules, like `smiles`."""
    smiles: np.ndarray | None = None


@dataclass(frozen=True)
class Answers:
    """One target: its split, and what it serves for each graph. Without answers, its training failed."""

    round: int
    quarter: int
    member: np.ndarray  # bool [graphs]
    trials: np.ndarray
    """The positions of the graphs on which attacks and utility are judged."""
    labels: np.ndarray | None = None  # [graphs]
    log_probs: np.ndarray | None = None  # [graphs, classes], and they may be -inf


@dataclass(frozen=True)
class Scores:
    """One attack on one target."""

    positions: np.ndarray
    """The target's trials, or for a costly attack those of them that are in the judged sample: [scored]."""
    weight: np.ndarray
    """How many graphs of the population each stands for. All 1 without a sample: [scored]."""
    score: np.ndarray  # [repeats, scored]
    threshold: np.ndarray  # [repeats, scored]
    queries: float
    scaler: float = np.nan


@dataclass(frozen=True)
class Attacked:
    """One attack on all targets of a pool."""

    label: str
    access: str
    knowledge: str
    params: str
    """As JSON."""
    adaptive: bool
    targets: Sequence[Scores]
    """In the order of the pool's."""


@dataclass(frozen=True)
class Pool:
    name: str
    """clean or canary."""
    graphs: Graphs
    targets: Sequence[Answers]
    attacks: Sequence[Attacked]


@dataclass(frozen=True)
class Cost:
    """Of the work that this run did. What came from the store cost nothing."""

    processor: str
    training_seconds: float
    attack_seconds: float


@dataclass(frozen=True)
class Measured:
    dataset: str
    model: str
    defense: str
    params: str
    defense_hash: str
    protocol: str
    utility_metric: str
    """accuracy or roc_auc."""
    class_names: Sequence[str]
    pools: Sequence[Pool]
    """The clean one first."""
    flags: frozenset[str] = frozenset()
    """Those that do not follow from the figures."""
    epsilon: float = np.nan
    delta: float = np.nan
    cost: Cost | None = None
