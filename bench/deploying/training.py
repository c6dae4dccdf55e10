"""Train one defended model on all rows of a table."""

import hashlib
import math
import secrets
from dataclasses import replace

from bench.deploying.card import Card, Privacy
from bench.deploying.job import Job
from bench.deploying.rehearsal import released_modules
from bench.deploying.scaling import fold_into_last_layer
from bench.deploying.weights import weights_from_modules
from bench.hashing import derive_seed
from bench.training.fitted import Fitted
from bench.training.fitting import train_defended
from bench.training.seeded import secret_seeds


def train(job: Job, seed: int | None = None) -> tuple[Card, bytes]:
    """Train the model, and return what its folder is to hold.

    Args:
        job: What `plan_job` gave.
        seed: A seed that makes the training repeatable. Without one, and always for a private defense, the seed is a
            secret that is never written: whoever guessed it could take the noise out of the weights.

    Returns:
        The card, and the content of the file of weights.

    Raises:
        InputError: If the weights alone do not give the trained model's answers.
        FloatingPointError: If the training diverges.
    """
    if seed is None or job.behaviour.is_private:
        with secret_seeds():
            fitted = train_defended(job.stack, replace(job.recipe, seed=secrets.randbits(32)))
            privacy = _privacy(fitted) if job.behaviour.is_private else None
    else:
        fitted = train_defended(job.stack, replace(job.recipe, seed=derive_seed(seed, "all rows")))
        privacy = None

    modules = released_modules(fitted, job.card, job.plugins)
    card = job.card.model_copy(update={"privacy": privacy})
    if job.scaling_from_table is not None:
        for module in modules:
            fold_into_last_layer(module, job.scaling_from_table)
        card.centre = (0.0,) * len(card.classes)
        card.scale = (1.0,) * len(card.classes)

    weights = weights_from_modules(modules)
    card.weights_sha256 = hashlib.sha256(weights).hexdigest()
    return card, weights


def _privacy(fitted: Fitted) -> Privacy | None:
    """Return the guarantee for the card, if one holds. It may train again, so the secret seeds must still be in use."""
    guarantee = fitted.guarantee()
    if guarantee is None:
        return None
    epsilon, delta = guarantee
    unit = "one molecule replaced by another, with all rows that repeat it"
    public = "the number of molecules, the kind and names of the labels, any --range, and the settings"
    if fitted.used_public:
        # A public molecule is trained on just if it is not in the table, and no noise hides that. The card says so
        # whether or not any was left out, or it would tell.
        unit += ", if neither is some form of a molecule of --public"
        public += "; also the molecules of --public, and which of those are in the table"
    return Privacy(epsilon=math.ceil(epsilon * 1000) / 1000, delta=delta, unit=unit, public=public)
