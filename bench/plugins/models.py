"""Reading the SPEC of a built-in model."""

from dataclasses import fields
from typing import Any

from bench.errors import InputError, match
from bench.models.gnn import READOUTS
from bench.plugins.spec import parse
from bench.training.recipe import BUILT_IN_MODELS, Architecture

_PARAMETERS = [field.name for field in fields(Architecture) if field.name != "name"]


def parse_models(spec: str) -> list[Architecture]:
    """Find the models that a SPEC names.

    Args:
        spec: A SPEC such as 'gin(width=[64, 128], readout="sum")'.

    Returns:
        One model for each distinct combination of the values that the SPEC lists.

    Raises:
        InputError: If the SPEC cannot be read, or has an unknown name, a bad value or a +.
    """
    found = []
    for calls in parse(spec):
        if len(calls) > 1:
            raise InputError(f"Models do not stack, so {spec!r} cannot have a +. Give each model on its own.")
        written_name, arguments = calls[0]
        name = match(written_name, BUILT_IN_MODELS, "model")
        settings: dict[str, Any] = {}
        for parameter, value in arguments.items():
            settings[match(parameter, _PARAMETERS, f"parameter of {name}")] = value
        if "readout" in settings:
            settings["readout"] = match(str(settings["readout"]), READOUTS, "readout")
        found.append(Architecture(name, **settings))
    return list(dict.fromkeys(found))
