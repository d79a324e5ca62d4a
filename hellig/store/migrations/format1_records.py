"""The records of format 1, frozen as commit 51ca845 stored them. Never change a field."""

import io
import pickle
import re
from typing import Any

import msgspec
from msgspec import Struct

from hellig.state.records import clean_text
from hellig.state.values import UnreadableError

type Blobs = dict[str, bytes]

_SURROGATE = re.compile(rb"\xed[\xa0-\xbf]")


class Address(Struct):
    chat: str
    thread: str = ""
    topic: str = ""
    direct: bool = False


class Attachment(Struct):
    name: str
    type: str
    size: int
    ref: str


class Message(Struct):
    id: str
    order: int
    address: Address
    sender: str
    text: str
    addressed: bool = False
    loose: bool = False
    reply_to: str = ""
    anchor: str = ""
    sender_name: str = ""
    chat_name: str = ""
    server: str = ""
    member: bool = False
    attachments: tuple[Attachment, ...] = ()


class Button(Struct):
    label: str
    token: str


class Sent(Struct):
    id: str
    order: int
    thread: str = ""
    loose: bool = False


class Words(Struct):
    text: str
    spans: list[tuple[int, int, str]] = []


class Start(Struct):
    source: str
    program: bytes
    values: dict[str, bytes] = {}


class Held(Struct):
    at: float
    message: Message | None = None
    start: Start | None = None


class Draft(Struct):
    key: str
    tried_at: float
    handle: str = ""


class Outgoing(Struct):
    key: str
    words: Words
    at: float
    anchor: str = ""
    run: str = ""
    file: Attachment | None = None
    buttons: list[Button] = []
    asks: str = ""
    asked: str = ""
    aside: bool = False
    edits: str = ""
    target: Sent | None = None
    draft: Draft | None = None
    plain_from: int | None = None
    part: int = 0
    tried_at: float | None = None
    failures: int = 0
    not_before: float = 0
    has_slot: bool = False


class Entry(Struct):
    kind: str
    name: str
    digest: str
    result: bytes | None = None
    failed: bool = False


class Waiting(Struct):
    id: str
    words: Words
    deadline: float
    var: str = ""
    choices: list[str] = []
    type: str = ""
    by: str = ""
    each: str = ""
    default: bytes | None = None
    remind: float | None = None
    remind_at: float | None = None
    approves: tuple[str, str] | None = None
    per_page: int = 0
    shown: bool = False
    sent: Sent | None = None
    floor: int = 0
    told: list[str] = []
    answers: dict[str, tuple[str, bytes]] = {}


class Job(Struct):
    token: str
    kind: str
    name: str
    retry_safe: bool
    said: int = 0


class Run(Struct):
    id: str
    source: str
    started_at: float
    starter: str = ""
    starter_name: str = ""
    chat_name: str = ""
    images: list[Attachment] = []
    path: list[int | str] = []
    bound: dict[str, bytes] = {}
    private: list[str] = []
    discreet: bool = False
    journal: list[Entry] = []
    waiting: Waiting | None = None
    job: Job | None = None
    crashes: int = 0
    draft: Draft | None = None
    approver: str = ""
    said: list[dict[str, str]] = []
    steps: int = 0
    posts: int = 0


class Thread(Struct):
    address: Address
    active: int
    synced: int = 0
    anchor: str = ""
    loose: bool = False
    inbox: list[Held] = []
    run: Run | None = None
    outbox: list[Outgoing] = []
    latest: int = 0
    cursor: int = 0
    history_failures: int = 0
    history_not_before: float = 0
    taken_back: dict[str, int] = {}


class Turn(Struct):
    source: str
    program: bytes
    path: list[int | str]
    changes: Blobs


class Said(Struct):
    role: str
    content: str


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"{module}.{name} is not data")


def load_record(blob: bytes, shape: Any) -> Any:
    """Load a row's pickle as the type `shape`, or raise `UnreadableError`."""
    try:
        version, data = _DataUnpickler(io.BytesIO(blob)).load()
        if version != 1:
            raise ValueError(f"the row has format {version!r}")
        if _SURROGATE.search(blob):  # MessagePack cannot hold one.
            data = _clean_strings(data)
        return msgspec.convert(data, shape, builtin_types=(bytes,))
    except Exception as error:  # Damaged pickles raise nearly anything.
        raise UnreadableError(f"{type(error).__name__}: {error}") from None


def _clean_strings(data: Any) -> Any:
    if isinstance(data, dict):
        return {_clean_strings(key): _clean_strings(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_clean_strings(item) for item in data]
    return clean_text(data) if isinstance(data, str) else data
