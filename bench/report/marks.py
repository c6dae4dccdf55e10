"""The short marks that stand beside an entry or a method, for what a reader must not miss about its figures."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from bench.report.sections import Section
from bench.report.values import epsilon_text, value_of
from bench.results.columns import FLAGS
from bench.results.guarantees import MOST_EPSILON
from bench.results.methods import PREFIXES
from bench.results.tables import Row
from bench.results.workload import Track

Tone = Literal["plain", "good", "caution", "bad"]
_MOST_NAMED_WORKLOADS = 2


class Mark(NamedTuple):
    """A few words about an entry or a method.

    Attributes:
        term: The words by which the list under a table explains it.
        tone: Its colour. The words say the same, for readers who cannot see that.
        meaning: The explanation, as a sentence.
        wording: What stands in the table, if that is more exact than `term`.
    """

    term: str
    tone: Tone
    meaning: str
    wording: str = ""

    @property
    def text(self) -> str:
        """What stands in the table."""
        return self.wording or self.term

    def worded(self, wording: str) -> "Mark":
        """Return the same mark in more exact words."""
        return self._replace(wording=wording)


BASELINE = Mark("baseline", "plain", "A simple method that a new defense should beat.")
UNTUNED = Mark("untuned", "caution", "A setting was picked by hand, and not by the tuning that is the same for all.")
TIED = Mark("tied for first", "good", "The intervals cannot show that the first method protects more.")
BEATS_BASELINES = Mark("beats the baselines", "good", "The interval of its lead over the best baseline is above 0.")
AT_CHANCE = Mark("at chance", "bad", "The model is not shown to be more useful than a constant answer.")
WORSE = Mark(
    "worse than no defense",
    "bad",
    "It is shown to leak more than the undefended model does at the same utility. A red bar shows by how much.",
)
LEAKS_MORE = Mark("leaks more than no defense", "bad", "The interval of its extra leakage is above 0.")
INCOMPLETE = Mark(
    "incomplete",
    "caution",
    "It is ranked after the methods that ran on all workloads. Its figure is for those that it ran on, which may be "
    "easier or harder. Any tie or lead is about those workloads alone.",
)
DESIGNED_HERE = Mark(
    "designed on", "caution", "Its authors designed it on this data, so it may do worse on other data."
)
HIDDEN_LEAK = Mark("weights leak", "bad", "The weights give away far more there than they do over all graphs.")
SECRET_WEIGHTS = Mark(
    "keep its weights secret",
    "caution",
    "Its protection is for answers only. On some workload, its weights are shown to be worse than no defense.",
)
GUARANTEE = Mark("ε", "good", "Epsilon is the bound of differential privacy. The smaller it is, the less can leak.")
NO_GUARANTEE = Mark(
    "guarantees nothing", "caution", f"A bound of differential privacy, ε, above {MOST_EPSILON} allows almost any leak."
)

_FLAG_TERMS: dict[str, tuple[str, Tone]] = {
    "wrapped": ("altered answers", "plain"),
    "masking": ("hides confidence", "caution"),
    "own_model": ("own architecture", "plain"),
    "public_data": ("public data", "plain"),
    "no_effect": ("no effect", "caution"),
    "order_sensitive": ("depends on node order", "caution"),
    "recognises_members": ("recognises members", "bad"),
    "ignores_copies": ("ignores changed copies", "caution"),
    "adaptive": ("further attacks", "plain"),
    "failed": ("failed", "bad"),
}


def entry_marks(entry: Row) -> list[Mark]:
    """Return the marks of one row of `leaderboard.csv`, the most serious first."""
    marks = [_flag_mark(flag) for flag in entry.get("flags", "").split()]
    if entry.get("leakage_diff_lo", 0) > 0:
        marks.append(LEAKS_MORE)
    if entry.get("tuned") is False:
        marks.append(UNTUNED)
    if "epsilon" in entry:
        epsilon = f"ε = {epsilon_text(entry['epsilon'])}"
        if entry.get("guarantee"):
            marks.append(GUARANTEE.worded(epsilon))
        else:
            marks.append(NO_GUARANTEE.worded(f"{epsilon} guarantees nothing"))
    return sorted(marks, key=lambda mark: ["bad", "caution", "good", "plain"].index(mark.tone))


def method_caveats(method: Row, track: Track, board_sections: Sequence[Section]) -> list[Mark]:
    """Find what qualifies a method's protection.

    Args:
        method: Its row of `methods.csv` or `overall.csv`.
        track: What the attacker gets.
        board_sections: The workloads that the row rests on.

    Returns:
        The marks, each worded to stand in one line under the figure.
    """
    prefix = PREFIXES[track]
    name = method["method"]
    rows = {section: section.method_rows[name] for section in board_sections if name in section.method_rows}

    def where(mark: Mark, sections_concerned: Sequence[Section]) -> list[Mark]:
        if not sections_concerned:
            return []
        if len(board_sections) == 1:
            return [mark]
        return [mark.worded(f"{mark.term} on {_name_or_count(sections_concerned)}")]

    caveats = where(AT_CHANCE, [section for section, row in rows.items() if row.get("collapsed")])
    harmed = [section for section, row in rows.items() if row.get(f"{prefix}harm_lo", 0) > 0]
    leaking_more = [section for section, row in rows.items() if row.get("worse_than_none") and track == "served"]
    is_harmful = method.get(f"{prefix}harm_lo", 0) > 0
    # Over several workloads, a method can protect on some and do harm on others.
    if is_harmful and method[f"{prefix}protection"] == 0:
        caveats.append(WORSE.worded(f"{WORSE.term}, by {value_of(method, f'{prefix}harm')}"))
    elif harmed:
        caveats += where(WORSE, harmed)
    elif is_harmful:
        caveats.append(WORSE.worded(f"{WORSE.term} on some workloads"))
    else:
        caveats += where(LEAKS_MORE, leaking_more)

    if track == "weights":
        caveats += _hidden_leak(name, board_sections)
    if method.get(f"{prefix}incomplete"):
        measured = [section for section, row in rows.items() if f"{prefix}protection" in row]
        caveats.append(INCOMPLETE.worded(f"incomplete: only on {_name_or_count(measured)}"))
    if method.get("guarantee") is False:
        caveats.append(NO_GUARANTEE.worded(f"its largest ε, {epsilon_text(method['epsilon'])}, guarantees nothing"))
    return caveats + _designed_here(method, prefix)


def worst_class_protection(method: Row, section: Section) -> Mark:
    """Return a mark that gives the `worst_class_protection` in a method's row of `methods.csv`."""
    group = section.group_word
    term = f"worst-{group} protection"
    meaning = f"The protection of just the {group} that leaks most, which the overall one can hide."
    return Mark(term, "plain", meaning, f"{term} {value_of(method, 'worst_class_protection')}")


def distinct_marks(marks: Iterable[Mark]) -> list[Mark]:
    """Keep one mark for each term, for the list that explains them."""
    return list({mark.term: mark for mark in marks}.values())


def _flag_mark(flag: str) -> Mark:
    if flag == "collapsed":
        return AT_CHANCE
    term, tone = _FLAG_TERMS.get(flag, (flag.replace("_", " "), "caution"))
    meaning = FLAGS.get(flag, term).replace("`", "")
    return Mark(term, tone, f"{meaning[0].upper()}{meaning[1:]}.")


def _name_or_count(board_sections: Sequence[Section]) -> str:
    if len(board_sections) > _MOST_NAMED_WORKLOADS:
        return f"{len(board_sections)} workloads"
    return " and ".join(section.short_heading for section in board_sections)


def _hidden_leak(method: str, board_sections: Sequence[Section]) -> list[Mark]:
    """Return a mark for the class or task whose leak the overall figure of a method's weights hides most, if any."""
    leaks = []
    for section in board_sections:
        leaks += [(entry, section) for entry in section.hidden_weight_leak_rows if entry["method"] == method]
    if not leaks:
        return []
    entry, section = max(leaks, key=lambda leak: leak[0]["excess"])
    place = f" of {section.short_heading}" if len(board_sections) > 1 else ""
    wording = f"weights leak {entry['weights_worst_class_leakage']:.2f} for one {section.group_word}{place}"
    return [HIDDEN_LEAK.worded(wording)]


def _designed_here(method: Row, prefix: str) -> list[Mark]:
    if method.get("designed_here"):
        return [DESIGNED_HERE.worded("designed on this dataset")]
    if "designed_on" not in method:
        return []
    if method["unseen_workloads"] == 0:
        return [DESIGNED_HERE.worded("measured only on data that it was designed on")]
    wording = f"designed on {method['designed_on']}"
    elsewhere = value_of(method, f"unseen_{prefix}protection")
    return [DESIGNED_HERE.worded(f"{wording}; elsewhere {elsewhere}" if elsewhere else wording)]
