"""The entries of one workload as its page shows them, each with the attacks and classes that its row opens to."""

from collections import defaultdict
from typing import NamedTuple

from bench.report.glossary import attack_titles, parameters_text
from bench.report.marks import Mark, entry_marks
from bench.report.sections import Section
from bench.report.values import Value, value_of
from bench.results.tables import Row, rows_of
from bench.results.workload import Track

MOST_CLASSES = 6
"""An entry shows this many of its classes or tasks, those that leak most."""
_MOST_MOLECULES = 5
_MOST_ATTACKS_IN_A_SUMMARY = 3
_GUESSING = 0.5
_ROUNDING = 0.0005


class AttackResult(NamedTuple):
    """How well one attack did against an entry.

    Attributes:
        title: The attack's name for readers.
        auc: Its mean AUC. One under 0.5 is mirrored, since an attacker can turn the scores round.
        undefended_auc: The same against the undefended model, if that was measured.
        members_found: Its true positive rate at 1% false positives, if that could be measured.
        needs_weights: Whether it reads the model's weights.
    """

    title: str
    auc: Value
    undefended_auc: Value | None
    members_found: Value | None
    needs_weights: bool


class Entry(NamedTuple):
    """One setting of a defense on one workload.

    Attributes:
        row: Its row of `leaderboard.csv`.
        parameters: The parameters that its SPEC gives, as text.
        marks: What a reader must not miss about it.
        attacks: The attacks on it, the strongest first.
        classes: Its rows of `classes.csv`, from the class or task that leaks most.
        molecules: Its first few rows of `at_risk.csv`, if the graphs came from a table of molecules.
    """

    row: Row
    parameters: str
    marks: list[Mark]
    attacks: list[AttackResult]
    classes: list[Row]
    molecules: list[Row]

    @property
    def attack_above_leakage(self) -> AttackResult | None:
        """The strongest attack on answers, if its AUC reads higher than the entry's leakage and so needs a reason."""
        on_answers = [attack for attack in self.attacks if not attack.needs_weights]
        if on_answers and on_answers[0].auc.number >= self.row["leakage"] + _ROUNDING:
            return on_answers[0]
        return None

    def attacks_that_get_through(self, track: Track) -> list[AttackResult]:
        """Return the strongest few attacks on a track whose intervals lie above guessing.

        One of many attacks can do that by luck. So there are none unless the entry's leakage, which allows for the
        number of attacks, does so too.
        """
        on_weights = track == "weights"
        if not self.row.get("weights_leakage_lo" if on_weights else "leakage_lo", 0) > _GUESSING:
            return []
        # Whoever has the weights can work out the answers too, unless the defense alters those.
        has_answers = not on_weights or "wrapped" not in self.row.get("flags", "")
        possible = [attack for attack in self.attacks if (on_weights if attack.needs_weights else has_answers)]
        successful = [attack for attack in possible if (attack.auc.low or 0) > _GUESSING]
        return successful[:_MOST_ATTACKS_IN_A_SUMMARY]


def entries_of(section: Section) -> list[Entry]:
    """Gather all that the pages show about each entry of a workload.

    Args:
        section: The workload.

    Returns:
        Its entries in the order of their rank. Those that failed come last, and have no attacks.
    """
    attacks = _by_entry(rows_of(section.attacks))
    classes = _by_entry(rows_of(section.rows_of("classes")))
    molecules = section.rows_of("at_risk").dropna(subset="line")
    molecules_by_entry = _by_entry(rows_of(molecules.groupby("defense").head(_MOST_MOLECULES)))
    titles = attack_titles(section.attacks.attack.unique())
    undefended_aucs = {row["attack"]: _mirrored_auc(row) for row in attacks["none"]}

    entries = []
    for row in section.entry_rows:
        spec = row["defense"]
        results = [
            AttackResult(
                title=titles[attack["attack"]],
                auc=_mirrored_auc(attack),
                undefended_auc=undefended_aucs.get(attack["attack"]),
                members_found=value_of(attack, "tpr_at_1pct_fpr"),
                needs_weights=attack.get("access") == "weights",
            )
            for attack in attacks[spec]
        ]
        results.sort(key=lambda result: -result.auc.number)
        by_leakage = sorted(classes[spec], key=lambda row: -max(row.get("leakage", 0), row.get("weights_leakage", 0)))
        entries.append(
            Entry(row, parameters_text(spec), entry_marks(row), results, by_leakage, molecules_by_entry[spec])
        )
    return entries


def _by_entry(rows: list[Row]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row["defense"]].append(row)
    return groups


def _mirrored_auc(attack: Row) -> Value:
    auc = value_of(attack, "auc")
    assert auc is not None
    if auc.number >= _GUESSING:
        return auc
    if auc.low is None or auc.high is None:
        return auc._replace(number=1 - auc.number)
    return auc._replace(number=1 - auc.number, low=1 - auc.high, high=1 - auc.low)
