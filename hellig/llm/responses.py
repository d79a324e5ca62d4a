"""The Responses API, used statelessly: the server stores nothing between requests."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec

from hellig.llm.api import Request
from hellig.llm.failures import ModelError, classify_body
from hellig.llm.replies import Json, Reply, ReplyParser, ToolCall, repair_surrogates
from hellig.llm.settings import DEFAULT_MODEL

UNSUPPORTED_OPTIONS = frozenset(
    ("seed", "stop", "n", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs")
) | {"prediction", "modalities", "audio", "web_search_options"}
"""Chat Completions parameters that have no equivalent here."""

_OPTIONAL_FIELDS = ("text", "include", "reasoning")
_TERMINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesApi:
    path = "/responses"

    def build_body(self, request: Request, omitted: Collection[str]) -> Json:
        items = [item for message in request.messages for item in _build_items(message)]
        body: Json = {"model": request.settings.name, "input": items, "store": False}
        options = dict(request.options)
        if request.schema:
            schema = {"name": "plan", "strict": True, "schema": request.schema}
            options.setdefault("response_format", {"type": "json_schema", "json_schema": schema})
        if request.tools:
            # Strict mode, the default here, would make every optional parameter required.
            body["tools"] = [_flatten(tool) | {"strict": False} for tool in request.tools]
            if request.uses_reasoning:
                body["include"] = ["reasoning.encrypted_content"]
            # Reasoning would consume an explicit cap, and it rejects sampling parameters.
            is_tuned = request.max_tokens or options.keys() & {"temperature", "top_p"}
            if is_tuned and request.settings.name.startswith(DEFAULT_MODEL):
                body["reasoning"] = {"effort": "none"}
        if request.stream:
            body["stream"] = True
        body = {k: v for k, v in (body | _translate_options(options)).items() if k not in omitted}
        effort = (body.get("reasoning") or {}).get("effort")
        return {"max_output_tokens": request.get_token_cap(effort)} | body

    def get_optional_fields(self, body: Json) -> Mapping[str, str]:
        return {name: name for name in _OPTIONAL_FIELDS if name in body}

    def create_parser(self, preview: Callable[[str], None] | None) -> ReplyParser:
        return _EventParser(preview)


def _flatten(value: Any) -> Any:
    """Convert `{"type": t, t: fields}`, the Chat Completions form, to `{"type": t, **fields}`."""
    if isinstance(value, dict) and value.get("type") in value:
        return {"type": value["type"], **value[value["type"]]}
    return value


def _translate_options(options: Json) -> Json:
    """Move each Chat Completions parameter in `options` to its equivalent."""
    result = dict(options)
    for name, parent, key in (
        ("reasoning_effort", "reasoning", "effort"),
        ("verbosity", "text", "verbosity"),
        ("response_format", "text", "format"),
    ):
        if name in result:
            result[parent] = {key: _flatten(result.pop(name))} | result.get(parent, {})
    if "max_completion_tokens" in result:
        result["max_output_tokens"] = result.pop("max_completion_tokens")
    if "tool_choice" in result:
        result["tool_choice"] = _flatten(result["tool_choice"])
    return result


def _build_items(message: Json) -> list[Json]:
    content = message["content"]
    if message["role"] == "tool":
        call_id = message["tool_call_id"]
        return [{"type": "function_call_output", "call_id": call_id, "output": content}]
    calls = {
        call["id"]: {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls", ())
    }
    if output := message.get("provider_fields", {}).get(ResponsesApi.path):
        # A reasoning item must be followed by the item that it preceded, with its `id`.
        return [item | calls.get(item.get("call_id"), {}) for item in output]
    if isinstance(content, list):
        content = [
            {"type": "input_text", "text": part["text"]}
            if part["type"] == "text"
            else {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
            for part in content
        ]
    text_items = [{"role": message["role"], "content": content}] if content or not calls else []
    return [*text_items, *calls.values()]


class _ContentPart(msgspec.Struct):
    text: str = ""
    refusal: str = ""


class _Item(msgspec.Struct):
    type: str
    content: list[_ContentPart] | None = None
    phase: str | None = None
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    encrypted_content: str | None = None


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None


class _Response(msgspec.Struct):
    status: str | None = None
    output: list[dict[str, Any]] | None = None
    incomplete_details: dict[str, Any] | None = None
    usage: _Usage | None = None
    error: Any = None


class _Event(msgspec.Struct):
    type: str | None = None  # None for a non-streamed response.
    delta: Any = None
    response: Any = None


class _EventParser(ReplyParser):
    """Deltas only update the preview. The reply comes from the terminal event."""

    def __init__(self, preview: Callable[[str], None] | None) -> None:
        super().__init__(preview)
        self._response = _Response()
        self._items: list[_Item] = []

    def feed(self, data: Any) -> None:
        event = msgspec.convert(data, _Event)
        if event.type == "error":
            raise classify_body(data)
        if event.type == "response.output_text.delta":
            self._append_text(msgspec.convert(event.delta, str))
        elif isinstance(event.delta, str):
            self._count_characters(len(event.delta))
        elif event.type is None or event.type in _TERMINAL_EVENTS:
            self._response = msgspec.convert(event.response if event.type else data, _Response)
            self._items = msgspec.convert(self._response.output or [], list[_Item])
            if usage := self._response.usage:
                self.token_count = (usage.input_tokens or 0) + (usage.output_tokens or 0)
            if self._response.error:
                raise classify_body(self._response.error)

    def build_reply(self) -> Reply:
        response, items = self._response, self._items
        messages = [item for item in items if item.type == "message"]
        reasoning = [item for item in items if item.type == "reasoning"]
        self.has_reasoning = bool(reasoning)
        refusal = "".join(part.refusal for item in messages for part in item.content or ())
        reason = (response.incomplete_details or {}).get("reason")
        if refusal or reason == "content_filter":
            raise ModelError("refused", refusal or "A content filter stopped it.")
        if reason == "max_output_tokens":
            raise ModelError("cut")
        if response.status != "completed":
            cause = f"The response's status is {response.status or 'missing'}. {reason or ''}"
            raise ModelError("broken" if self.character_count or response.status else "odd", cause)
        answers = [item for item in messages if item.phase != "commentary"] or messages
        text = "\n\n".join("".join(part.text for part in item.content or ()) for item in answers)
        calls = [
            ToolCall(id=item.call_id, name=item.name, arguments=item.arguments or "{}", extra=None)
            for item in items
            if item.type == "function_call"
        ]
        reply = Reply(text=repair_surrogates(text).strip(), calls=repair_surrogates(calls))
        self.character_count = self.character_count or len(text)
        # With `store` false, the server rejects a reasoning item that has only its `id`.
        if calls and all(item.encrypted_content for item in reasoning):
            reply["provider_fields"] = {ResponsesApi.path: repair_surrogates(response.output)}
        return reply
