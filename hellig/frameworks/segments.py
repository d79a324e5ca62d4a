"""What a framework's runner takes and returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class PendingCall(NamedTuple):
    """A tool call that waits for approval."""

    name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Paused:
    calls: list[PendingCall]
    state: bytes


@dataclass(frozen=True, slots=True)
class Finished:
    output: Any
    is_serialized: bool = False  # `output` is bytes for `registry.deserialize_output`.


@dataclass(slots=True)
class TextStream:
    """The text of the model's latest message, which `preview` gets as it grows."""

    preview: Callable[[str], None]
    shown_text: str = ""
    _text: str = field(default="", init=False)

    def start_message(self) -> None:
        self._text = ""

    def append_text(self, delta: str) -> None:
        self._text += delta
        start = self._text[:100].lstrip()
        # Structured output is streamed as JSON, which is meant for the flow.
        if not (start.startswith(("{", "```json")) or "```json".startswith(start)):
            self.shown_text = self._text
            self.preview(self._text)


@dataclass(frozen=True, slots=True)
class Segment:
    """A start, or with `state` a resume, which runs until the agent pauses or finishes."""

    agent: Any
    prompt: Any
    options: Mapping[str, Any]
    stream: TextStream | None
    state: bytes | None
    denials: Sequence[str | None]  # For each pending call: the reason, or None if it is approved.
