"""The Chat Completions API, with the variations of the servers that implement it."""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec

from hellig.llm.api import Request
from hellig.llm.failures import ModelError, classify_body
from hellig.llm.replies import Json, Reply, ReplyParser, ToolCall, repair_surrogates

_TOKEN_CAPS = ("max_tokens", "max_completion_tokens")
_OPTIONAL_FIELDS = ("response_format", "stream_options", "reasoning_effort", *_TOKEN_CAPS)
_TOOLS_REQUIRE_NO_REASONING = ("gpt-5.6", "gpt-6")
_REASONING_PART_TYPES = ("thinking", "reasoning")
_TRUNCATED_REASONS = ("length", "max_tokens", "model_length")
_ABORTED_REASONS = ("error", "abort", "insufficient_system_resource")
_STANDARD_MESSAGE_FIELDS = frozenset(
    ("role", "name", "content", "refusal", "tool_calls", "function_call", "annotations", "audio")
)
_FRAGMENT_TEXT_KEYS = ("text", "summary", "thinking")


class ChatCompletionsApi:
    path = "/chat/completions"

    def build_body(self, request: Request, omitted: Collection[str]) -> Json:
        messages = [self._build_message(message, omitted) for message in request.messages]
        body: Json = {"model": request.settings.name, "messages": messages}
        if request.schema:
            schema = {"name": "plan", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if request.tools:
            body["tools"] = request.tools
            if request.settings.name.startswith(_TOOLS_REQUIRE_NO_REASONING):
                body["reasoning_effort"] = "none"
        if request.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        body = {k: v for k, v in (body | request.options).items() if k not in omitted}
        # OpenAI's reasoning models reject max_tokens, and Ollama ignores max_completion_tokens.
        names = _TOKEN_CAPS[::-1] if request.settings.serves_openai_models else _TOKEN_CAPS
        if name := next((name for name in names if name not in omitted), None):
            body.setdefault(name, request.get_token_cap(body.get("reasoning_effort")))
        return body

    def get_optional_fields(self, body: Json) -> Mapping[str, str]:
        fields = {name: name for name in _OPTIONAL_FIELDS if name in body}
        # Some servers reject message fields that they returned themselves.
        if any(
            "tool_calls" in message and message.keys() - _STANDARD_MESSAGE_FIELDS
            for message in body["messages"]
        ):
            return {"messages": "provider_fields"} | fields
        return fields

    def create_parser(self, preview: Callable[[str], None] | None) -> ReplyParser:
        return _ChunkParser(preview)

    def _build_message(self, message: Json, omitted: Collection[str]) -> Json:
        message = dict(message)
        provider_fields: Json = message.pop("provider_fields", {}).get(self.path, {})
        return message if "provider_fields" in omitted else provider_fields | message


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _ToolCallDelta(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _ContentPart(msgspec.Struct):
    text: str = ""
    type: str = "text"


class _Message(msgspec.Struct):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCallDelta] | None = None


class _Choice(msgspec.Struct):
    message: dict[str, Any] | None = None
    delta: dict[str, Any] | None = None
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class _ChunkParser(ReplyParser):
    def __init__(self, preview: Callable[[str], None] | None) -> None:
        super().__init__(preview)
        self._refusal = ""
        self._calls: list[tuple[ToolCall, list[str]]] = []  # With its argument fragments.
        self._calls_by_index: dict[int, tuple[ToolCall, list[str]]] = {}
        self._provider_fields: Json = {}
        self._finish_reason: str | None = None

    def feed(self, data: Any) -> None:
        chunk = msgspec.convert(data, _Chunk, strict=False)
        if chunk.error:
            raise classify_body(chunk.error)
        if usage := chunk.usage:
            total = (usage.prompt_tokens or 0) + (usage.completion_tokens or 0)
            self.token_count = max(usage.total_tokens or 0, total)
        if not chunk.choices:
            return
        choice = chunk.choices[0]
        # A non-streamed message is complete, even if `finish_reason` is missing.
        default_reason = "stop" if choice.message else self._finish_reason
        self._finish_reason = choice.finish_reason or default_reason
        fields = choice.message or choice.delta or {}
        message = msgspec.convert(fields, _Message, strict=False)
        content = message.content or ""
        if not isinstance(content, str):
            content = "".join(p.text for p in content if p.type not in _REASONING_PART_TYPES)
        self._append_text(content)
        self._refusal = (self._refusal + (message.refusal or ""))[:500]
        for position, call in enumerate(message.tool_calls or ()):
            self._append_call(
                position if choice.message or call.index is None else call.index, call
            )
        for name, value in fields.items():
            if name not in _STANDARD_MESSAGE_FIELDS and value is not None:
                self._append_provider_field(name, value)

    def build_reply(self) -> Reply:
        if self._refusal or self._finish_reason == "content_filter":
            raise ModelError("refused", self._refusal or "A content filter stopped it.")
        if self._finish_reason in _TRUNCATED_REASONS:
            raise ModelError("cut")
        if self._finish_reason is None or self._finish_reason in _ABORTED_REASONS:
            cause = f"The reply's finish_reason is {self._finish_reason or 'missing'}."
            raise ModelError("broken" if self.character_count else "odd", cause)
        for index, (call, fragments) in enumerate(self._calls):
            call["id"] = call["id"] or f"call_{index}"
            call["arguments"] = repair_surrogates("".join(fragments)).strip() or "{}"
        reply = Reply(text=self._get_text(), calls=[call for call, _ in self._calls])
        if self._calls and self._provider_fields:
            fields = repair_surrogates(self._provider_fields)
            reply["provider_fields"] = {ChatCompletionsApi.path: fields}
        return reply

    def _append_call(self, index: int, delta: _ToolCallDelta) -> None:
        entry = self._calls_by_index.get(index)
        # Some servers give every call index 0, and distinguish them by id alone.
        if entry is None or (delta.id and delta.id != entry[0]["id"]):
            entry = (ToolCall(id="", name="", arguments="", extra=None), [])
            self._calls_by_index[index] = entry
            self._calls.append(entry)
        call, fragments = entry
        function = delta.function or _Function()
        call["id"] = delta.id or call["id"]
        call["name"] = function.name or call["name"]
        call["extra"] = delta.extra_content or call["extra"]
        arguments = "" if function.arguments is None else function.arguments
        fragments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        self._count_characters(len(fragments[-1]) + 1)

    def _append_provider_field(self, name: str, value: Any) -> None:
        self.has_reasoning |= name.startswith(_REASONING_PART_TYPES) and bool(value)
        previous = self._provider_fields.get(name)
        if isinstance(value, str):
            self._count_characters(len(value))
            value = previous + value if isinstance(previous, str) else value
        elif isinstance(value, list) and isinstance(previous, list):
            self._count_characters(len(value))
            for fragment in value:
                _append_fragment(previous, fragment)
            value = previous
        elif isinstance(value, dict) and isinstance(previous, dict):
            value = previous | value
        self._provider_fields[name] = value


def _append_fragment(blocks: list[Any], fragment: Any) -> None:
    """Reassemble streamed `reasoning_details` or `thinking_blocks`: a signature covers a block."""
    block = blocks[-1] if blocks else None
    if not (
        isinstance(block, dict)
        and isinstance(fragment, dict)
        and block.keys() & _FRAGMENT_TEXT_KEYS
        and not block.get("signature")
        and all(block.get(key) == fragment.get(key) for key in ("type", "index"))
    ):
        blocks.append(fragment)
        return
    for key, value in fragment.items():
        if key in _FRAGMENT_TEXT_KEYS:
            block[key] = f"{block.get(key) or ''}{value or ''}"
        elif value:
            block[key] = value
