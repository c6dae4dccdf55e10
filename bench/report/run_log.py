"""Keep a board's log in step with its entries.

A message starts with the name of its subject and a colon. The subject is a dataset, a workload or an entry. A failure
starts with `FAILED ` and the name of its entry, and runs on over the lines of its traceback.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from bench.results.record import Record

LOG = "run.log"
FAILURE_START = "FAILED "


@dataclass
class _Message:
    subject: str | None
    text: str

    @property
    def is_failure(self) -> bool:
        return self.text.startswith(FAILURE_START)


def continued_log(earlier_log: str, new_log: str, before: Sequence[Record], after: Sequence[Record]) -> str:
    """Join a board's log with that of the command which changes the board.

    Args:
        earlier_log: The log that the folder has.
        new_log: What the command has to log.
        before: The records that the folder has.
        after: The records that it will have.

    Returns:
        The earlier messages about entries that stay and about their datasets, and then the new messages.
    """
    measurements_after = {_measurement(record) for record in after}
    staying = _subjects(record for record in before if _measurement(record) in measurements_after)
    known = _subjects([*before, *after])
    new_messages = _messages(new_log, known)
    failed_anew = {message.subject for message in new_messages if message.is_failure}
    new_texts = {message.text for message in new_messages}

    kept = []
    for message in _messages(earlier_log, known):
        outdated = message.is_failure and message.subject in failed_anew
        if message.subject in staying and not outdated and message.text not in new_texts:
            kept.append(message.text)
    return "".join(kept) + new_log


def _measurement(record: Record) -> tuple[object, ...]:
    """Return a key that changes when an entry is measured again, and not when it is merged or saved again."""
    settings = {key: value for key, value in record.about["protocol"].items() if key != "attacks"}
    return str(record), record.identity, record.failed, record.about.get("date"), repr(settings)


def _subjects(records: Iterable[Record]) -> set[str]:
    subjects = set()
    for record in records:
        subjects |= {record.entry["dataset"], ", ".join(record.workload), str(record)}
    return subjects


def _messages(log: str, subjects: Collection[str]) -> list[_Message]:
    messages: list[_Message] = []
    for line in log.splitlines():
        message = _Message(_subject_of(line, subjects), f"{line}\n")
        starts_a_message = message.subject is not None or message.is_failure
        if not starts_a_message and messages and messages[-1].is_failure:
            messages[-1].text += message.text
        else:
            messages.append(message)
    return messages


def _subject_of(line: str, subjects: Collection[str]) -> str | None:
    """Return the longest subject that the line starts with. A name may itself hold a colon."""
    parts = line.removeprefix(FAILURE_START).split(": ")
    for count in range(len(parts) - 1, 0, -1):
        name = ": ".join(parts[:count])
        if name in subjects:
            return name
    return None
