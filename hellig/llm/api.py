"""The interface between `Model` and a wire protocol: Responses or Chat Completions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from hellig.llm.replies import Json, ReplyParser
from hellig.llm.settings import Settings

DEFAULT_MAX_TOKENS = 4096
REASONING_TOKENS = 25_000  # OpenAI's recommended reserve.


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """One model call. `messages`, `tools` and `options` are in Chat Completions form.

    An assistant message may also have `provider_fields`, copied from its `Reply`.
    """

    settings: Settings
    messages: Sequence[Json]
    schema: Json | None = None
    tools: Sequence[Json] = ()
    stream: bool = False
    max_tokens: int | None = None
    uses_reasoning: bool = False
    options: Json = field(default_factory=dict)

    def get_token_cap(self, reasoning_effort: str | None) -> int:
        """Return `max_tokens`, or a default that allows for reasoning, which the cap includes."""
        reserve = REASONING_TOKENS if self.uses_reasoning and reasoning_effort != "none" else 0
        return self.max_tokens or DEFAULT_MAX_TOKENS + reserve


class Api(Protocol):
    path: str

    def build_body(self, request: Request, omitted: Collection[str]) -> Json:
        """Return the HTTP body for `request`, without the optional fields in `omitted`."""

    def get_optional_fields(self, body: Json) -> Mapping[str, str]:
        """Map an error's top-level `param` to the field of `body` to omit, in retry order."""

    def create_parser(self, preview: Callable[[str], None] | None) -> ReplyParser: ...
