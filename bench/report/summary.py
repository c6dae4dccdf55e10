"""The few sentences that end a run in the terminal: what leaks, and which defense did best at what cost."""

from collections.abc import Sequence
from statistics import mean

from bench.report.findings import qualified_title, ranked_methods, short_list
from bench.report.sections import FAR_MORE, Section
from bench.report.values import value_of
from bench.results.tables import Row

_NO_DEFENSE_HELPS = "None of the defenses is shown to remove more of the leak than it costs in utility"


def what_leaks(board_sections: Sequence[Section]) -> str:
    """Say in one sentence how much the models without a defense leak.

    Args:
        board_sections: All the sections of one board.
    """
    undefended = [section for section in board_sections if section.undefended]
    if not undefended:
        return "The model without a defense was not measured, so nothing is ranked."
    if len(undefended) == 1:
        return _leak_of(undefended[0])

    leaking = [section for section in undefended if _shows_leak(_undefended(section))]
    leakages = [_undefended(section)["leakage"] for section in undefended]
    return (
        f"Without a defense, {len(leaking)} of these {len(undefended)} models are shown to leak which graphs they were "
        f"trained on, and the leakage of their answers goes from {min(leakages):.2f} to {max(leakages):.2f}."
    )


def best_defense(methods: Sequence[Row], board_sections: Sequence[Section]) -> str | None:
    """Say in one sentence which defense did best, and what it cost.

    Args:
        methods: The rows of `overall.csv`, or those of `methods.csv` if the board has one workload.
        board_sections: All the sections of the board.

    Returns:
        The sentence, or None if the board has no defense.
    """
    if all(method["method"] == "none" for method in methods):
        return None
    ranked = ranked_methods(methods, "served")
    if not ranked:
        return "The defenses are not compared, because that needs an undefended model that is useful and leaks."
    best = ranked[0]
    if best["protection"] == 0 or best["collapsed"]:
        return f"{_NO_DEFENSE_HELPS}."

    name = qualified_title(best)
    if best.get("public_data"):
        name += ", which uses public data,"
    effect = _effect_of(best, board_sections)
    if not best["protection_lo"] > 0:
        return f"{_NO_DEFENSE_HELPS}; {name} came closest, and {effect}."
    tied = [qualified_title(method) for method in ranked[1:] if method.get("tied_with_best")]
    doubt = f", though it is not shown to be ahead of {short_list(tied)}" if tied else ""
    return f"{name} did best{doubt}: it {effect}."


def place_of(method: Row, division_name: str, division: Sequence[Row]) -> str:
    """Say in one sentence where a method stands.

    Args:
        method: Its row of `methods.csv` or `overall.csv`.
        division_name: What the methods that it is ranked among are called.
        division: Their rows, which include its own.
    """
    return (
        f"{method['title']} has rank {method['division_rank']} of the {len(division)} {division_name}, with a "
        f"protection of {value_of(method, 'protection')}."
    )


def _undefended(section: Section) -> Row:
    entry = section.undefended
    assert entry is not None
    return entry


def _shows_leak(entry: Row) -> bool:
    """Tell whether an entry is shown to leak in any way: by its answers or its weights, overall or in one class."""
    lower_ends = [entry.get("weights_leakage_lo", 0), entry.get("weights_worst_class_leakage_lo", 0)]
    return entry["leaks"] or max(lower_ends) > 0.5


def _leak_of(section: Section) -> str:
    entry = _undefended(section)
    figures = [f"{value_of(entry, 'leakage')} from its answers"]
    hides_a_class = not entry.get("leakage_lo", 0) > 0.5 and entry["leaks"]
    if hides_a_class or entry.get("worst_class_leakage", 0) >= entry["leakage"] + FAR_MORE:
        figures.append(f"{entry['worst_class_leakage']:.2f} within {section.describe_class(entry['worst_class'])}")
    if "weights_leakage" in entry:
        figures.append(_weights_leakage(entry, section))

    if _shows_leak(entry):
        verdict = "the model leaks which graphs it was trained on"
    else:
        verdict = "no attack is shown to beat guessing"
    return f"Without a defense, {verdict}: the leakage is {short_list(figures)}."


def _weights_leakage(entry: Row, section: Section) -> str:
    """Give the leakage of an entry's weights. If one class or task leaks far more than all do, give that one's."""
    if entry["defense"] in set(section.hidden_weight_leaks.defense):
        group = section.describe_class(entry["weights_worst_class"])
        return f"{entry['weights_worst_class_leakage']:.2f} from its weights within {group}"
    return f"{entry['weights_leakage']:.2f} from its weights"


def _effect_of(method: Row, board_sections: Sequence[Section]) -> str:
    """Return the end of a sentence on what a method's best settings do to the leakage and to the utility."""
    best_entries = {}
    for section in board_sections:
        if "protection" in section.method_rows.get(method["method"], {}):
            spec = section.method_rows[method["method"]]["best_entry"]
            best_entries[section] = next(entry for entry in section.entry_rows if entry["defense"] == spec)

    if len(board_sections) > 1:
        kept = mean(entry["utility_kept"] for entry in best_entries.values())
        effect = f"removes {method['protection']:.0%} of the leak at equal utility"
        if "weights_protection" in method:
            effect += f" ({method['weights_protection']:.0%} if the weights are published)"
        return f"{effect}, and its best settings keep {kept:.0%} of the utility on average"

    [(section, entry)] = best_entries.items()
    weights = f" ({_weights_leakage(entry, section)})" if "weights_leakage" in entry else ""
    return (
        f"brings the leakage to {entry['leakage']:.2f}{weights}, while {section.utility_name} goes from "
        f"{_undefended(section)['utility']:.2f} to {entry['utility']:.2f}"
    )
