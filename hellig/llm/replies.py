"""A model's reply as plain data, and the parsing that both APIs share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NotRequired, TypedDict

from hellig.llm.failures import ModelError

type Json = dict[str, Any]

MAX_REPLY_CHARACTERS = 1_000_000
_REASONING_TAG = re.compile(r"\s*<(think|thinking|thought|reasoning)>", re.IGNORECASE)


# Journals store ToolCall and Reply, so their keys must not change.
class ToolCall(TypedDict):
    id: str
    name: str
    arguments: str
    extra: Any  # Gemini's `extra_content`: a signature that the next request must repeat.


class Reply(TypedDict):
    text: str
    calls: list[ToolCall]
    provider_fields: NotRequired[Json]
    """Opaque data, such as reasoning, to send back with the tool calls. Keyed by `Api.path`."""


def repair_surrogates(data: Any) -> Any:
    """Join surrogate pairs and replace lone surrogates in every string of `data`."""
    if isinstance(data, str) and not data.isascii():
        return data.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(data, dict):
        return {key: repair_surrogates(item) for key, item in data.items()}
    return list(map(repair_surrogates, data)) if isinstance(data, list) else data


def strip_reasoning(text: str) -> str:
    """Remove the tagged reasoning that some models write before their answer."""
    if opening := _REASONING_TAG.match(text):
        return text.partition(f"</{opening[1]}>")[2].strip()
    # Some chat templates open the tag themselves, so the reply has only the closing tag.
    before, closing, after = text.partition("\n</think>\n")
    return (after if closing and "<think>" not in before else text).strip()


class ReplyParser(ABC):
    """Accumulates one reply. `preview` is called with the text received so far."""

    def __init__(self, preview: Callable[[str], None] | None) -> None:
        self.token_count = 0  # From the server's `usage`; 0 if it reports none.
        self.character_count = 0
        self.has_reasoning = False
        self._preview = preview
        self._text_parts: list[str] = []
        self._text_length = self._previewed_length = 0

    @abstractmethod
    def feed(self, data: Any) -> None:
        """Parse a complete response body or one stream event."""

    @abstractmethod
    def build_reply(self) -> Reply:
        """Return the reply, or raise `ModelError` if it is refused or incomplete."""

    def _count_characters(self, count: int) -> None:
        self.character_count += count
        if self.character_count > MAX_REPLY_CHARACTERS:
            raise ModelError("cut", "The server ignored the token limit.")

    def _append_text(self, text: str) -> None:
        self._count_characters(len(text))
        self._text_parts.append(text)
        self._text_length += len(text)
        # Joining after every delta of a long reply would take quadratic time.
        if self._preview and self._text_length - self._previewed_length > self._text_length // 200:
            self._previewed_length = self._text_length
            self._text_parts = ["".join(self._text_parts)]
            visible = strip_reasoning(self._text_parts[0])
            if visible and not re.fullmatch(r"<\w*", visible):  # A prefix of a reasoning tag.
                self._preview(visible)

    def _get_text(self) -> str:
        return strip_reasoning(repair_surrogates("".join(self._text_parts)))
