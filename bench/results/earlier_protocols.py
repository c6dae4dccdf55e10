"""What a board needs to know about a record of an earlier protocol, and which that record does not say itself.

The stored record and its figures stay as they are.
"""

from dataclasses import replace

from bench.results.entry import flag_text, is_collapsed, on_track
from bench.results.names import method_of
from bench.results.record import Record

_FIRST_PROTOCOL_WITH_TRAITS = 3

_ASKED_ABOUT = {
    "unchanged": "gap confidence loss mentr shadow_classifier lira rmia gradient_balance stacked stacked_weights",
    "unchanged perturbed": "glo_mia calibrated_glo combined",
    "unchanged edited": "contrast calibrated_contrast label_contrast calibrated_label_contrast",
    "unchanged perturbed edited": "stacked_labels",
}
"""The column `asks_about` of `attacks.csv`, with the attacks of protocols 1 and 2 that have each value."""


def as_read_today(record: Record) -> Record:
    """Give an earlier record's attacks their traits, and flag it `collapsed` if today's rule would."""
    if record.entry.get("protocol_version", 1) >= _FIRST_PROTOCOL_WITH_TRAITS:
        return record
    asks_about = {name: kinds for kinds, names in _ASKED_ABOUT.items() for name in names.split()}
    attacks = [{"asks_about": asks_about.get(method_of(row["attack"]), ""), **row} for row in record.rows["attacks"]]
    entry = dict(record.entry)
    if "trivial_utility" in entry and is_collapsed(entry, on_track(record.runs, record.attacks, weights=False)):
        entry["flags"] = flag_text(entry.get("flags", ""), "collapsed")
    return replace(record, entry=entry, rows={**record.rows, "attacks": attacks})
