"""The training runs of one stack of defenses. Each is checked, seeded, and then trained or read from the store."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch_geometric.data import Data

from bench.hashing import derive_seed, digest
from bench.memo import Memo, Stored, no_memo
from bench.models.calling import reads_edges
from bench.training.defense import HYPERPARAMETERS
from bench.training.digests import graphs_digest, values_digest
from bench.training.edge_features import require_edge_features
from bench.training.guarantee import Run
from bench.training.model_builder import build_model, with_safe_model
from bench.training.no_effect import differs_only_in_rounding
from bench.training.provenance import Provenance, Trained
from bench.training.public import PublicGraphs, public_digest
from bench.training.recipe import Recipe
from bench.training.seeded import seeded
from bench.training.trajectory import Trajectory

_CODE_FIELDS = ("model", "loss", "reduce", "step", "augmentations", "callbacks")
"""The fields of a recipe that hold code, of which no digest can be taken."""


class Runs:
    """Provides the `train` that a defense's `fit` is given, and keeps track of what it trained.

    Args:
        base: The undefended recipe.
        memo: The cache of each run's weights. A run's key covers its graphs and hyperparameters but not its code, so
            each recipe and stack needs a cache of its own.
        shared: The cache of those runs that hold no code of a defense. All stacks with the same `base` can share it.
        device: "cpu" or "cuda".
        outside: A function that gives the non-members, on which no defense may train.

    Attributes:
        base: The undefended recipe, as the defenses are to be given it.
        finished: The runs so far, in order.
        own_model: Whether a defense replaced the model of any run.
        saved_seconds: The processor time that the runs which were found in the store once took to train.
    """

    def __init__(
        self, base: Recipe, memo: Memo, shared: Memo | None, device: str, outside: Callable[[], Iterable[Data]]
    ) -> None:
        self.public_graphs: Sequence[Data] = base.public._graphs  # type: ignore[attr-defined]
        self.public = PublicGraphs(self.public_graphs)  # a new one, which no defense has read yet
        undefended = with_safe_model(replace(base, public=self.public, undefended=None))
        self.base = replace(undefended, undefended=undefended)
        self.provenance = Provenance(base.seed, base.graphs, self.public_graphs, outside)
        self.finished: list[Run] = []
        self.own_model = False
        self.saved_seconds = 0.0
        self._memo = memo
        self._shared = shared
        self._device = device

    def train(self, recipe: Recipe) -> Trained:
        """Run one recipe with a seed of its own, and return the predictor of its model.

        Raises:
            ValueError: If the recipe has no graphs, has non-members, or has graphs that lost their edge features.
        """
        if not recipe.graphs:
            raise ValueError("the recipe has no graphs to train on")
        graphs = [*recipe.graphs, *recipe.validation]
        self.provenance.refuse_non_members(graphs)
        if self.base.edge_features and (recipe.model is self.base.model or recipe.edge_features):
            require_edge_features(graphs, self.provenance.given)

        recipe = replace(recipe, seed=derive_seed(recipe.seed, "train", len(self.finished)))
        stored = self._find_or_train(recipe)
        # The weights always go into a new module, so that a fresh predictor and a restored one cannot differ.
        with seeded(recipe.seed):
            model = build_model(recipe)
        model.load_state_dict({name: torch.tensor(value) for name, value in stored.arrays.items()})

        if stored.info["account"]:
            for run in self.finished:
                run.predict.spent |= run.predict in recipe.teachers
        needs_edge_features = recipe.edge_features > 0 and reads_edges(model)
        predict = Trained(model, self._device, self.provenance, needs_edge_features, recipe.kind)
        self.finished.append(Run(stored, predict, self.provenance.are_public(graphs)))
        self.own_model |= recipe.model is not self.base.model
        return predict

    def _find_or_train(self, recipe: Recipe) -> Stored:
        """Return the run's weights from the store, or else train them and store them."""
        has_base_code = all(getattr(recipe, name) == getattr(self.base, name) for name in _CODE_FIELDS)
        shareable = has_base_code and recipe.graphs is not self.base.graphs
        was_stored = True

        def compute() -> Stored:
            nonlocal was_stored
            was_stored = False
            weights, info = self._train_weights(recipe)
            # A defense's code may read the public graphs while it trains, which a restored run would not repeat.
            return Stored(weights, info | {"public": self.public.read and not shareable})

        memo = self._shared if self._shared and shareable else self._memo
        with seeded(recipe.seed):
            # The key takes about as long to work out as an epoch of `mlp`, so it is spared if nothing is stored.
            stored = compute() if memo is no_memo else memo(self._key_of(recipe), compute)
        self.public.read |= stored.info["public"]
        if was_stored:
            self.saved_seconds += stored.info["seconds"]
        return stored

    def _train_weights(self, recipe: Recipe) -> Stored:
        """Train the run, and return its weights with its privacy account and its cost."""
        from bench.training.lightning import fit_model  # Lightning is slow to import, and a stored run needs none

        start = time.process_time()
        trajectory = Trajectory()
        model, step = fit_model(recipe, self._device, trajectory)
        account = None
        if step.accountant is not None and step.accountant.history:
            account = {"history": step.accountant.history, "delta": step.delta}

        undefended = replace(self.base, seed=recipe.seed)
        may_equal_none = not account and not step.fits_in_one_go and self._may_equal_none(recipe)
        if may_equal_none and differs_only_in_rounding(model, trajectory, undefended):
            # The defense changed nothing. It gets the very weights of `none`, so that a board shows the same figures
            # for both and flags it `no_effect`, where it would otherwise rank them by their rounding.
            with seeded(recipe.seed):
                model, _ = fit_model(undefended, self._device)

        weights = {name: value.numpy(force=True).copy() for name, value in model.state_dict().items()}
        return Stored(weights, {"account": account, "seconds": time.process_time() - start})

    def _may_equal_none(self, recipe: Recipe) -> bool:
        """Return whether this run is the stack's first, with as many epochs and graphs as the run of `none`."""
        same_size = recipe.epochs == self.base.epochs and len(recipe.graphs) == len(self.base.graphs)
        return same_size and not self.finished and self._device == "cpu"

    def _key_of(self, recipe: Recipe) -> str:
        """Return the key under which the store keeps this run's weights."""
        return digest(_contents_digest(recipe), self._public_digest)

    @cached_property
    def _public_digest(self) -> str:
        return public_digest(self.public_graphs)


def _contents_digest(recipe: Recipe) -> str:
    """Return a digest of the recipe's graphs and settings, so that a `fit` which asks for another run gets it."""
    numbers = [repr(getattr(recipe, name)) for name in (*HYPERPARAMETERS, "classes", "seed")]
    start = values_digest(recipe.start) if isinstance(recipe.start, Mapping) else None
    return digest(numbers, start, graphs_digest(recipe.graphs), graphs_digest(recipe.validation))
