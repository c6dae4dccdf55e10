"""The rule for saying that a model's weights give away one class or task more than their overall leakage shows."""


def class_excess(overall: float, worst: float, worst_low: float) -> float:
    """Return by how much the weights are shown to leak their worst class or task more than they leak overall.

    Args:
        overall: The entry's `weights_leakage`.
        worst: Its `weights_worst_class_leakage`.
        worst_low: The low end of the interval of `worst`.

    Returns:
        `worst` minus `overall`. It is 0 if that is not positive, if the interval reaches down to the 0.5 of guessing,
        or if one of the values is NaN.
    """
    if worst > overall and worst_low > 0.5:
        return round(worst - overall, 6)
    return 0.0
