"""What is stored for a thread: its inbox, its open questions and its outbox."""

from collections.abc import Mapping, Sequence

from hellig.chat import Address, Attachment, Button, Click, Field, FieldValue, Message
from hellig.state.records import NO_ITEMS, Record, StoredText


def get_chat_id(key: str) -> str:
    """Return the canonical chat id of a thread key or a run key."""
    return key.partition("|")[0]


class QueuedStart(Record):
    """A flow started by a schedule, by HTTP or from code."""

    source: str
    flow: str = ""
    program: bytes = b""  # Empty for a Python flow.
    values: dict[str, bytes] = {}
    starter: str = ""  # Set if a model's plan starts it.
    user: str = ""  # The starter, or the person whose DM it starts in.
    user_name: str = ""
    last_signal_id: int = 0


class InboxItem(Record):
    """Acknowledged, but not yet consumed."""

    at: float  # When it was sent, as far as is known.
    message: Message | None = None
    start: QueuedStart | None = None
    not_before: float = 0  # Its sender is over the rate limit until then.
    is_answer_only: bool = False  # Its sender was asked a question, but is not admitted.
    click: Click | None = None  # Stored only when the look-up of its roles is slow.
    awaited_roles: Sequence[str] = ()  # Dynamic roles to look up before it is consumed.
    awaits_admission: bool = False  # Only a dynamic role can admit its sender.
    command: str = ""  # A built-in command, which runs as soon as the look-up returns.

    @property
    def is_held(self) -> bool:
        return self.awaits_admission or bool(self.awaited_roles)

    @property
    def event_id(self) -> str:
        if self.click:
            return f"{self.click.sender} {self.click.token} {self.at}"
        return self.message.id if self.message else ""


class RoleMembers(Record):
    """The result of resolving a dynamic role. An identity is one person's ids."""

    identities: list[tuple[str, ...]] = []
    tested: list[str] | None = None  # If set, groups contributed only members among these people.
    unlisted_groups: dict[str, str] = {}  # The reason, by group entry.
    error: bool = False  # The look-up failed, so `identities` has only the static members.

    def includes(self, person: str) -> bool:
        return any(person in identity for identity in self.identities)


class Draft(Record):
    """A preview in the chat, which the run's next post replaces."""

    key: str
    tried_at: float
    handle: str = ""
    step_id: str = ""


class OutboxItem(Record):
    key: str
    text: StoredText
    at: float
    anchor: str = ""
    run_key: str = ""  # Empty for a notice.
    file: Attachment | None = None  # `ref` is its id in the store.
    buttons: Sequence[Button] = ()
    wait_id: str = ""  # The wait whose question this is; "hint" for a hint about one.
    asked: str = ""
    aside: bool = False
    is_editable: bool = False  # Its platform id is stored as the route `post:KEY`.
    edits: str = ""  # The key of the post that it changes or, if `is_editable`, stands in for.
    draft: Draft | None = None
    plain_from: int | None = None  # The index of the first chunk to go without formatting.
    part: int = 0  # The count of its chunks that are sent.
    tried_at: float | None = None  # Set while an attempt may have reached the platform.
    failure_count: int = 0
    not_before: float = 0
    has_slot: bool = False  # `not_before` is a reserved send slot.
    only_to: str = ""  # The person to whom it is shown as an ephemeral post.
    location: str = ""  # The source file and line, of a Python flow's post to another chat.


class FormDraft(Record):
    """What one person has entered so far."""

    values: dict[str, FieldValue] = {}
    errors: dict[str, str] = {}
    pending: list[int] = []  # Outside a modal: the indexes of the fields to ask, the current first.
    toggled: tuple[str, ...] | None = None  # The unconfirmed selection in the current field.


class FormState(Record):
    fields: list[Field]
    title: str
    class_path: str = ""  # Empty if the answer is the value of its only field.
    is_private: bool = False  # Asked with `private=True`.
    is_modal: bool = False
    first_index: int = 0  # The field that the question's first post asks for.
    has_buttons: bool = False  # The question's latest post has buttons.
    prompt: str = ""  # For the audit trail: the wait's text follows the current field.
    drafts: dict[str, FormDraft] = {}  # By person.


class Wait(Record):
    """An open question in one thread, pointing to the step of the run that asked it.

    People who cannot see that thread get a copy in their DM. Votes and timers are on the original.
    """

    id: str
    run_key: str
    step_id: str
    text: StoredText  # The prompt, without mentions.
    deadline: float
    choices: Sequence[str] = ()
    type: str = ""
    by: str = ""
    each: str = ""
    people: Sequence[str] = ()  # Those who may answer, if they are named instead of a role.
    members: list[tuple[str, ...]] | None = None  # Of a dynamic role, as last looked up.
    awaits_members: bool = False  # Its reminder or its timeout needs a new list of them.
    quorum: int = 0  # Non-zero for an approval, which a denial ends.
    sole_answerer: str = ""  # Empty if several people may answer.
    is_private: bool = False
    default: bytes | None = None
    remind: float | None = None
    remind_at: float | None = None
    approves: tuple[str, str] | None = None  # The tool and its arguments, for the audit trail.
    post_key: str = ""  # Empty while it is queued behind another question.
    post_id: str = ""  # The platform's id of that post.
    page_size: int = 0  # The most buttons that its post may have; 0 if it has none.
    is_shown: bool = False
    answer_after_order: int = 0
    refused: Sequence[str] = ()  # People who were told that they cannot answer.
    answers: dict[str, tuple[str, bytes]] = {}  # A name and a value, by person.
    copies: dict[str, str] = {}  # A person, by the key of the DM that has their copy.
    unreachable: Sequence[str] = ()
    is_remote: bool = False  # Only the copies can be answered.
    original_key: str = ""  # In a copy: the key of the thread that has the original.
    form: FormState | None = None
    has_own_choices: bool = False  # They are the bot's, so their labels are translated.
    locale: str = ""  # Its reader's platform setting, if the bot follows it.


class Thread(Record):
    address: Address
    active_at: int  # The minute of its latest message, as Unix time.
    generation: int = 0  # The platform connection that it is backfilled to.
    anchor: str = ""
    loose: bool = False
    locale: str = ""  # Its last sender's platform setting, if the bot follows it.
    run_key: str = ""  # The run that holds the thread, so that no other starts here.
    keeps_unread: bool = False  # That run is a Python flow that has posted here.
    is_listening: bool = False  # It has called `receive_message` here.
    listening_since: float = 0  # Kept only inside a host, which got the earlier messages.
    inbox: list[InboxItem] = []
    waits: list[Wait] = []
    outbox: list[OutboxItem] = []
    # Sequence ranges in `queue_items`, which keep this row small.
    overflow: tuple[int, int] = (0, 0)  # Posts behind `outbox`.
    unread: tuple[int, int] = (0, 0)  # Messages for `receive_message`.
    job_id: int = 0  # The job that is sending `outbox[0]` or a preview.
    due: float | None = None  # It needs no attention before this time.
    latest_order: int = 0
    backfill_cursor: int = 0  # No message up to this order was missed.
    backfilled_at: float = 0
    backfill_failure_count: int = 0
    backfill_not_before: float = 0
    # By person: their earlier messages are void.
    cancelled_before_order: Mapping[str, int] = NO_ITEMS
