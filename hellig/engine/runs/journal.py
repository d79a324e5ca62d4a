"""What a driver returns, and how it reads an outcome from the journal."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from hellig.actions import Action, Request
from hellig.engine.runs.error_codec import rebuild_error
from hellig.errors import RunError, UnreachableError, WaitTimeoutError
from hellig.state.runs import BlockedCall, JournalEntry, Step
from hellig.state.values import ValueCodec
from hellig.text import literal
from hellig.values import File

OUTCOME_EVENTS = frozenset({"completed", "failed", "rejected", "unreachable", "unknown", "expired"})


class Outcome(Struct):
    """One advance of a run. Producing it changes nothing stored, so it can be dropped."""

    actions: list[Action] = []
    entries: list[JournalEntry] = []  # To append to the journal.
    input_count: int = 0  # How many of the run's inputs it consumed.
    activation_id: int = 0
    is_finished: bool = False
    error: BaseException | None = None  # With `is_finished`, it ended the run; else, it must.
    failed_sequence: int | None = None  # The last entry that was consumed before `error` arose.
    suspension: str = ""  # Why the code does not fit the stored run.
    unconsumed: Sequence[JournalEntry] = ()  # To prepend to the run's.
    blocked_call: BlockedCall | None = None  # Set if the flow's thread was abandoned there.
    inherited: dict[str, bytes] | None = None  # The chat's variables, for a compiler to read.
    # The rest is set once an instruction of a program is complete.
    changes: dict[str, bytes] | None = None
    new_files: list[File] = []
    unmerged: tuple[str, ...] = ()
    private_names: tuple[str, ...] = ()  # Bound by private questions.
    branch: str | None = None


def is_match(recorded: JournalEntry | Step, request: Request) -> bool:
    return (recorded.kind, recorded.name) == (request.kind, request.name) and (
        not recorded.digest or recorded.digest == request.digest
    )


def load_result(entry: JournalEntry, values: ValueCodec, suffix: str = "") -> Any:
    """Return the entry's value, or raise its error. `suffix` is added to the engine's notices."""
    if entry.event == "expired":
        raise WaitTimeoutError("The timeout passed with no answer.")
    if entry.event not in ("completed", "failed"):
        notice, _, detail = entry.detail.partition("\n")
        error_class = UnreachableError if entry.event == "unreachable" else RunError
        raise error_class(literal(notice + suffix), detail)
    result = None if entry.result is None else values.load(entry.result)
    if entry.event == "failed":
        raise rebuild_error(*result or ([], entry.detail, None, {}))
    return result


def get_discarded(entries: list[JournalEntry]) -> set[int]:
    return {sequence for entry in entries for sequence in entry.discarded}


def filter_received(entries: list[JournalEntry]) -> list[JournalEntry]:
    """Return the entries that hold a signal or a message, which no sender will repeat."""
    return [e for e in entries if e.kind in ("signal", "message") and e.event == "completed"]


def plan_retry(entries: list[JournalEntry], failed_sequence: int) -> list[int]:
    """Return the entries that a retry discards, or raise `ValueError` if a tool has run since."""
    discarded, already_discarded = [], get_discarded(entries)
    for sequence, entry in enumerate(entries[max(failed_sequence, 0) :], max(failed_sequence, 0)):
        if sequence in already_discarded or entry.kind in ("say", "arguments") or entry.discarded:
            continue
        if sequence == failed_sequence:
            if entry.event not in ("completed", "expired"):
                discarded.append(sequence)
        elif entry.start_sequence > failed_sequence or entry.event not in OUTCOME_EVENTS:
            if entry.kind in ("tool", "once") and entry.attempt_count:
                how = "was cut short by" if entry.event == "cancelled" else "has run since"
                raise ValueError(f"the tool {entry.name} {how} the failure")
            discarded.append(sequence)
    return discarded
