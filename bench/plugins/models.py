"""SPECs of the built-in models."""

from dataclasses import fields

from bench.errors import InputError, match
from bench.models.gnn import MODELS, READOUTS
from bench.plugins.spec import parse
from bench.training.recipe import Architecture

_PARAMETERS = [field.name for field in fields(Architecture) if field.name != "name"]


def architectures(spec: str) -> list[Architecture]:
    """The models that a SPEC such as 'gin(width=[64, 128], readout="sum")' names: one for each point of its sweeps."""
    found = []
    for (name, given), *stacked in parse(spec):
        if stacked:
            raise InputError(f"Models do not stack, so {spec!r} cannot have a +. Give each model on its own.")
        name = match(name, MODELS, "model")
        params = {match(key, _PARAMETERS, f"parameter of {name}"): value for key, value in given.items()}
        if "readout" in params:
            params["readout"] = match(str(params["readout"]), READOUTS, "readout")
        found.append(Architecture(name, **params))  # type: ignore[arg-type]
    return list(dict.fromkeys(found))
