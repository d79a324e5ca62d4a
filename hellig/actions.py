"""What a running flow asks of the engine."""

import hashlib

from msgspec import Struct

from hellig.frame import Effect
from hellig.questions import Question


def compute_digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()


class Say(Struct):
    text: str
    chat: str = ""  # A chat or person id; empty for the run's own thread.
    key: str = ""  # Set if the post can be edited.
    is_edit: bool = False
    only_to: str = ""  # The id of the only person who may see it.
    location: str = ""  # The source file and line, of a post to another chat.


class Request(Struct):
    """Opens a step. On replay, its `kind`, `name` and `digest` must match the journal's."""

    kind: str  # "ask", "timer", "signal", "message", or the kind of `effect`.
    name: str = ""
    digest: str = ""
    label: str = ""
    chat: str = ""
    question: Question | None = None
    effect: Effect | None = None
    deadline: float | None = None
    streams: bool = False
    step_id: str = ""
    location: str = ""

    @classmethod
    def from_effect(cls, effect: Effect, streams: bool = False) -> Request:
        label = effect.text if effect.kind == "tool" else ""
        digest = compute_digest(effect.text)
        return cls(effect.kind, str(effect.name), digest, label, effect=effect, streams=streams)


class Cancel(Struct):
    step_id: str
    is_sync_tool: bool = False  # If it has started, its thread cannot be stopped.


type Action = Say | Request | Cancel
