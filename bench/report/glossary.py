"""How the report names and describes defenses, attacks and models. It knows them only from a board's records."""

from collections.abc import Iterable

from bench.results.board import Results
from bench.results.names import description_of, method_of

_ATTACK_TITLES = {
    "gap": "Gap attack",
    "glo_mia": "GLO-MIA",
    "calibrated_glo": "Calibrated GLO-MIA",
    "lira": "LiRA",
    "rmia": "RMIA",
    "mentr": "Modified entropy",
    "stacked_labels": "Stacked, on labels",
    "stacked_weights": "Stacked, on weights",
}
_MODEL_TITLES = {"gcn": "GCN", "gat": "GAT", "sage": "GraphSAGE", "gin": "GIN", "gine": "GINE", "mlp": "MLP"}


def method_title(method: str, results: Results) -> str:
    """Name a method as a paper would.

    Args:
        method: The name of a defense, or those of a stack of defenses joined by " + ".
        results: A board that has the method.

    Returns:
        A title such as "DP-SGD + Label only".
    """
    return description_of(method, results.about)["title"]


def setting_title(spec: str, results: Results) -> str:
    """Name one setting of a method.

    Args:
        spec: The setting as a SPEC, such as "dropout(p=0.5)".
        results: A board that has the setting.

    Returns:
        A title such as "Dropout (p=0.5)", or the method's title alone if the SPEC gives no parameter.
    """
    title = method_title(method_of(spec), results)
    parameters = parameters_text(spec)
    return f"{title} ({parameters})" if parameters else title


def parameters_text(spec: str) -> str:
    """Return the parameters that a SPEC gives, such as "p=0.5". For a stack of defenses, that is the whole SPEC."""
    method = method_of(spec)
    if spec == method:
        return ""
    if " + " in method:
        return spec
    return spec.removeprefix(f"{method}(").removesuffix(")")


def attack_titles(specs: Iterable[str]) -> dict[str, str]:
    """Name the attacks of one table as their papers do.

    Args:
        specs: Their SPECs, each once.

    Returns:
        A title for each SPEC. It has the parameters only if the same attack ran in several settings.
    """
    names = {spec: method_of(spec) for spec in specs}
    all_names = list(names.values())
    titles = {}
    for spec, name in names.items():
        titles[spec] = _ATTACK_TITLES.get(name) or name.replace("_", " ").capitalize()
        if all_names.count(name) > 1 and spec != name:
            titles[spec] += f" ({parameters_text(spec)})"
    return titles


def model_title(model: str) -> str:
    """Name a built-in model as its paper does, such as "GraphSAGE" for "sage". Any other keeps its name."""
    name, bracket, parameters = model.partition("(")
    if name not in _MODEL_TITLES:
        return model
    return f"{_MODEL_TITLES[name]} {bracket}{parameters}".strip()
