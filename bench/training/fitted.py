"""A stack of defenses after training: what it serves, and which models it releases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from bench.hashing import derive_seed
from bench.models.predictor import watching_calls
from bench.models.queries import Predictor, Queries
from bench.training.defense import Defense, serve_all
from bench.training.digests import values_digest
from bench.training.model_builder import build_model
from bench.training.provenance import Provenance
from bench.training.public import PublicGraphs
from bench.training.recipe import Recipe
from bench.training.seeded import seeded


@dataclass(frozen=True)
class Fitted:
    """A stack of defenses that has been trained on one set of members."""

    stack: Sequence[Defense]
    seed: int
    predict: Predictor
    """The predictor that the defenses' `fit` gave, before any `serve`."""
    own_model: bool
    """Whether a defense replaced the model of any run."""
    guarantee: Callable[[], tuple[float, float] | None]
    """A function that returns epsilon and delta for one member replaced by another graph, or None if none holds."""
    keeps_guarantee: bool
    """Whether all defenses are of kinds that leave a private run's guarantee intact. If not, none holds."""
    provenance: Provenance
    public: PublicGraphs
    base: Recipe
    """The undefended recipe, which builds the suite's own architecture."""
    saved_seconds: float
    """The processor time that the runs which were found in the store once took to train."""

    @property
    def used_public(self) -> bool:
        """Whether a defense has read `Recipe.public`, now or in a training that was restored from the store."""
        return self.public.read

    def serve(self, purpose: str) -> Predictor:
        """Return the predictor that a user of the model meets, after each defense's `serve`.

        Args:
            purpose: A name from which the noise of the answers is seeded. What `serve` itself draws, before any
                query, is the same for every purpose.
        """
        seed = derive_seed(self.seed, "serve")
        generator = torch.Generator().manual_seed(seed)
        with seeded(seed), self.provenance.running_defenses():
            predict = serve_all(self.stack, self.predict, generator, self.base.kind)
        generator.manual_seed(derive_seed(seed, purpose))
        return partial(self._answer, predict)

    def released(self, queries: Queries) -> list[nn.Module]:
        """Find the models of the suite's architecture that the served predictor calls.

        Args:
            queries: The questions that the predictor is watched answering.

        Returns:
            A new module for each distinct set of weights, in eval mode and on the CPU. It has the weights of a model
            that was called, and nothing else of it.
        """
        predict = self.serve("released")
        with seeded(derive_seed(self.seed, "released")):
            blank = build_model(self.base)
            with watching_calls() as called:
                predict(queries)
            distinct_weights = {}
            for model in called:
                if type(model) is type(blank) and _shapes(model) == _shapes(blank):
                    weights = model.state_dict()
                    distinct_weights[values_digest(weights)] = weights
            models = [build_model(self.base).eval() for _ in distinct_weights]
        for model, weights in zip(models, distinct_weights.values(), strict=True):
            model.load_state_dict(weights)
        return models

    def _answer(self, predict: Predictor, queries: Queries) -> Tensor:
        with self.provenance.running_defenses(queries):
            return predict(queries)


def _shapes(model: nn.Module) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in model.state_dict().items()}
