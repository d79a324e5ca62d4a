"""What is stored for a run: its state, its journal, and its place in a chat's history."""

from collections.abc import Mapping, Sequence
from typing import Literal

from hellig.chat import Address, Attachment
from hellig.state.records import NO_ITEMS, Record, StoredText
from hellig.state.threads import Draft, RoleMembers

type Status = Literal["running", "waiting", "suspended", "done", "failed", "cancelled", "expired"]

type Event = Literal[
    "completed",  # `result` is the value.
    "failed",  # `result` describes the exception.
    "rejected",  # The engine could not do the step; `detail` is the notice.
    "unreachable",  # The same, because of the step's chat.
    "unknown",  # The same, because a crash or a timeout left its outcome unknown.
    "expired",
    "cancelled",
    "attempt failed",  # The step stays open for another attempt.
    "interrupted",  # The engine began to end the run.
    "retried",  # Replay skips the entries in `discarded`.
    "redeployed",  # The same, for questions that new code asks again.
]

OPEN_STATUSES = ("running", "waiting", "suspended")
ENDED_STATUSES = ("done", "failed", "cancelled", "expired")


def get_run_id(key: str) -> str:
    return key.rpartition("|")[2]


def is_run_key(key: str) -> bool:
    return "||" in key


class JournalEntry(Record):
    """The outcome of a step. Its index in the journal is its sequence number."""

    step_id: str
    event: Event
    at: float
    kind: str = ""
    name: str = ""
    digest: str = ""  # Of what must be the same on replay. If empty, kind and name decide.
    label: str = ""  # For people: the prompt, or the arguments.
    result: bytes | None = None
    detail: str = ""
    people: Sequence[str] = ()  # Who answered.
    names: Sequence[str] = ()  # Their display names.
    started_at: float = 0
    start_sequence: int = 0  # The journal's length when the step was opened.
    attempt_count: int = 0
    discarded: Sequence[int] = ()
    traceback: str = ""  # The frames of a call that raised, without the exception's text.


class Step(Record, array_like=True):
    """A step that has no outcome yet.

    Every advance rewrites all of a run's, so they are stored by position: add a field at the end.
    """

    kind: str
    started_at: float
    name: str = ""
    digest: str = ""
    label: str = ""
    start_sequence: int = 0
    thread_key: str = ""  # Where its wait is, or where it receives a message.
    deadline: float | None = None  # Of a timer or a wait's timeout, or of a call's backoff.
    is_call: bool = False  # A worker does it.
    job_id: int = 0  # Non-zero while a worker is doing it.
    retry_safe: bool = False
    retries: int = 0
    attempt_count: int = 0
    location: str = ""  # The source file and line, in a Python flow.
    is_cancelled: bool = False  # The flow no longer awaits this sync tool, which is still running.

    def create_entry(self, step_id: str, event: Event, now: float, detail: str) -> JournalEntry:
        return JournalEntry(
            step_id,
            event,
            now,
            self.kind,
            self.name,
            self.digest,
            self.label,
            detail=detail,
            started_at=self.started_at,
            start_sequence=self.start_sequence,
            attempt_count=self.attempt_count,
        )


class Ending(Record):
    """How a run will end, once its cleanup is done."""

    status: Status
    notice: StoredText
    person: str = ""
    is_raised: bool = False  # The flow has been given its `CancelledError`.
    is_forced: bool = False  # Cleanup is skipped.
    forgotten_chats: list[str] = []  # To erase afterwards.


class BlockedCall(Record):
    """Where a Python flow blocked its thread. Replay raises there, so that its cleanup runs."""

    path: str
    line: int
    sequence: int  # Of the last journal entry that the flow had consumed.


class Checkpoint(Record):
    """The position and variables of a run that follows a `Program`."""

    path: list[int | str] = []  # Empty until the program is compiled.
    instruction_count: int = 0  # Step ids are this, a dot, and an index in the instruction.
    sequence: int = 0  # The journal's length when the current instruction began.
    unmerged: list[str] = []  # Variables that stay out of the chat's Session.
    shared: list[str] = []  # Variables that `set` bound, for the whole chat.
    tainted: list[str] = []  # Variables that may hold a private answer.


class Run(Record):
    id: str
    chat: str  # The canonical id of the chat that it started in, whose lock it uses.
    thread_key: str
    address: Address
    source: str
    started_at: float
    status: Status = "running"
    flow: str = ""
    checkpoint: Checkpoint | None = None  # None in a Python flow.
    starter: str = ""
    user: str = ""  # The starter, or else the person whose DM it started in.
    user_name: str = ""
    locale: str = ""  # The user's platform setting, if the bot follows it.
    chat_name: str = ""
    quote: str = ""
    images: Sequence[Attachment] = ()
    variables: dict[str, bytes] = {}  # Or a Python flow's inputs. Empty bytes mean deleted.
    steps: dict[str, Step] = {}
    inputs: list[JournalEntry] = []  # Outcomes that its driver has yet to consume.
    journal_length: int = 0
    activation_id: int = 0  # New at each advance, so that a stale cached driver is detected.
    is_runnable: bool = True  # Its driver has work, with or without inputs.
    job_id: int = 0  # The job that is advancing it outside a transaction.
    due: float | None = None
    requesters: Sequence[str] = ()  # Who answered a question that was not put to a role.
    starter_roles: Sequence[str] = ()  # The dynamic ones among `allow=` roles, for a model's plan.
    role_members: Mapping[str, RoleMembers] = NO_ITEMS  # For its next questions.
    approver: str = ""  # Who last answered a `by` question, before the current instruction.
    threads: dict[str, str] = {}  # The thread key of each other chat or person that it opened.
    addresses: dict[str, Address] = {}  # By thread key, for those that are not plain DMs.
    last_signal_id: int = 0  # When its start was stored.
    signal_cursors: Mapping[str, int] = NO_ITEMS
    has_hidden_answers: bool = False  # Its program holds answers that must not be shown or kept.
    has_private_inputs: bool = False
    has_private_answers: bool = False  # A question with `private=True` was answered.
    private_texts: Sequence[str] = ()  # To mask in approvals; erased with the journal's payloads.
    crash_count: int = 0
    post_count: int = 0
    draft: Draft | None = None
    transcript: list[dict[str, str]] = []
    ending: Ending | None = None
    ended_at: float | None = None
    error: str = ""  # Why it failed or is suspended.
    traceback: str = ""
    failed_sequence: int | None = None  # Where its failure began; None if it cannot be retried.
    unconsumed: Sequence[JournalEntry] = ()  # Early DM messages, and results that replay discards.
    blocked_call: BlockedCall | None = None

    @property
    def key(self) -> str:
        """Names the run and its lock. No thread key has two bars."""
        return f"{self.chat}||{self.id}"

    def close_step(self, step_id: str, event: Event, now: float, detail: str = "") -> JournalEntry:
        """Remove an open step, and return the entry for its outcome."""
        return self.steps.pop(step_id).create_entry(step_id, event, now, detail)


class Turn(Record):
    """An ended run, as `bot.session` and `/plan` show it."""

    source: str
    program: bytes = b""
    path: list[int | str] = []
    changes: dict[str, bytes] = {}
