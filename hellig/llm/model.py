"""One model call: the choice of API, token accounting, and retries without rejected fields."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from hellig.frame import active
from hellig.llm.api import Api, Request
from hellig.llm.chat_completions import ChatCompletionsApi
from hellig.llm.client import TransportFactory, get_client, list_models, send_request
from hellig.llm.failures import ModelError
from hellig.llm.replies import Json, Reply, ReplyParser, repair_surrogates
from hellig.llm.responses import UNSUPPORTED_OPTIONS, ResponsesApi
from hellig.llm.settings import Settings, read_settings

log = logging.getLogger("hellig.llm")

_APIS: dict[str, Api] = {"responses": ResponsesApi(), "chat_completions": ChatCompletionsApi()}
_NON_REASONING_MODEL = re.compile(r"(ft:)?(chat)?gpt-[34]|.*-chat")
_CHARACTERS_PER_IMAGE = 4000


class Model:
    """A model on a server. Omitted arguments are read from the environment on each call.

    The key is read from the variable that `key_variable` names, so that no pickle holds it.
    The default is OPENAI_API_KEY, or no key if `base_url` is given. `api` defaults to Responses
    on OpenAI's servers and Chat Completions elsewhere. `transport_factory` returns an httpx2
    transport, once per event loop. `options`, such as `temperature=0`, go into every request.
    """

    _api_name: str | None = None
    _transport_factory: TransportFactory | None = None
    _uses_reasoning = False  # Set once reasoning has exhausted the default token cap.

    def __init__(
        self,
        name: str | None = None,
        *,
        base_url: str | None = None,
        key_variable: str | None = None,
        timeout: float | None = None,
        max_tokens: int | None = None,
        api: Literal["responses", "chat_completions"] | None = None,
        transport_factory: TransportFactory | None = None,
        **options: Any,
    ) -> None:
        if "api_key" in options:
            raise TypeError("Put the key in a variable, and name it: Model(key_variable=...).")
        if api is not None and api not in _APIS:
            raise ValueError(f"api={api!r} is unknown. Use 'responses' or 'chat_completions'.")
        key_variable = key_variable or ("" if base_url else "OPENAI_API_KEY")
        self._given = (name, base_url, key_variable, timeout)
        self._max_tokens = max_tokens
        self._api_name = api
        self._transport_factory = transport_factory
        self._options = options
        self._refused: frozenset[str] = frozenset()  # Optional fields that the server rejects.

    @classmethod
    def of(cls, model: Model | str | None) -> Model:
        return model if isinstance(model, Model) else cls(model)

    async def complete(
        self,
        messages: list[Json],
        *,
        schema: Json | None = None,
        tools: list[Json] | None = None,
        preview: Callable[[str], None] | None = None,
    ) -> Reply:
        """Return the reply, or raise `ModelError`. With `preview`, the reply is streamed."""
        settings, run = read_settings(*self._given), active.get()
        if run and (token_count := await run.tokens_today()) >= settings.daily_tokens:
            raise ModelError("cap", f"{run.starter} has used {token_count} tokens today.")
        request = Request(
            settings=settings,
            messages=repair_surrogates(messages),
            schema=schema,
            tools=tools or (),
            stream=preview is not None,
            max_tokens=self._max_tokens,
            uses_reasoning=self._uses_reasoning
            or (settings.serves_openai_models and not _NON_REASONING_MODEL.match(settings.name)),
            options=self._options,
        )
        try:
            return await self._send_with_fallbacks(request, preview)
        except ModelError as error:
            # No error code identifies a model without vision; llama.cpp reports it as a 500.
            if (error.kind == "rejected" or error.status == 500) and _count_images(messages):
                raise ModelError("images", error.cause) from None
            raise

    async def diagnose(self) -> list[str]:
        """Check the settings, the server, the key and the model's name, spending no tokens."""
        try:
            settings = read_settings(*self._given)
            client = await get_client(settings, self._transport_factory)
            path = self._select_api(settings).path
            names = await list_models(client, path, min(settings.timeout, 10))
        except ModelError as error:
            return [str(error)]
        if names is None:
            return []
        # llama.cpp accepts any name. Ollama adds a suffix to its names, and Gemini a prefix.
        aliases = {settings.name, f"{settings.name}:latest", f"models/{settings.name}"}
        if aliases & set(names) or (len(names) == 1 and names[0].endswith(".gguf")):
            return []
        listed = ", ".join(names[:8]) or "none"
        return [f"The server lists no model {settings.name}. Set HELLIG_MODEL. It has: {listed}."]

    def _select_api(self, settings: Settings) -> Api:
        # llama.cpp has a Responses endpoint too, but it silently ignores the schema.
        use_responses = settings.hosted_by_openai and UNSUPPORTED_OPTIONS.isdisjoint(self._options)
        return _APIS[self._api_name or ("responses" if use_responses else "chat_completions")]

    async def _send_with_fallbacks(
        self, request: Request, preview: Callable[[str], None] | None
    ) -> Reply:
        """Resend without the field that an error's `param` names, or else in a fixed order."""
        api = self._select_api(request.settings)
        rejected, suspected = self._refused, frozenset[str]()
        subsets: Iterator[frozenset[str]] | None = None
        first_error: ModelError | None = None
        while True:
            body, parser = api.build_body(request, rejected | suspected), api.create_parser(preview)
            try:
                reply = await self._send(request, api.path, body, parser)
                break
            except ModelError as error:
                if error.kind == "cut" and parser.has_reasoning:
                    expanded = dataclasses.replace(request, uses_reasoning=True)
                    if api.build_body(expanded, rejected | suspected) != body:
                        request = expanded
                        continue
                fields = api.get_optional_fields(body)
                if error.kind in ("rejected", "server") and error.param in fields:
                    rejected |= {fields[error.param]}
                    suspected, subsets, first_error = frozenset(), None, None
                    continue
                if error.kind != "rejected" or (error.param and not suspected):
                    raise
                first_error = first_error or error
                subsets = subsets or _iter_subsets(fields.values())
                if not (suspected := next(subsets, frozenset())):
                    raise first_error from None
        for field in sorted((rejected | suspected) - self._refused):
            log.warning("%s rejects %s, so requests now omit it.", request.settings.name, field)
        self._refused |= rejected | suspected
        self._uses_reasoning |= request.uses_reasoning
        return reply

    async def _send(self, request: Request, path: str, body: Json, parser: ReplyParser) -> Reply:
        client = await get_client(request.settings, self._transport_factory)
        is_billed = True  # Also on cancellation, or /cancel would bypass the daily cap.
        try:
            try:
                await send_request(client, path, body, request.settings.timeout, parser)
            except ModelError as error:
                is_billed = (
                    bool(parser.character_count or parser.token_count) or error.kind == "timeout"
                )
                raise
            return parser.build_reply()
        finally:
            if is_billed and (run := active.get()):
                await run.spend(parser.token_count or _estimate_tokens(request, parser))


def _iter_subsets(fields: Iterable[str]) -> Iterator[frozenset[str]]:
    """Yield the non-empty subsets, smallest first, so that no supported field is omitted."""
    names = list(fields)
    for size in range(1, len(names) + 1):
        yield from map(frozenset, itertools.combinations(names, size))


def _count_images(messages: Iterable[Json]) -> int:
    contents = [m["content"] for m in messages if isinstance(m["content"], list)]
    return sum("image_url" in part for content in contents for part in content)


def _estimate_tokens(request: Request, parser: ReplyParser) -> int:
    """Estimate a call whose server reported no `usage`, at four characters per token."""
    length = parser.character_count + len(str(request.tools or ""))
    for message in request.messages:
        content = message["content"] or ""
        parts = [{"text": content}] if isinstance(content, str) else content
        length += sum(len(p["text"]) if "text" in p else _CHARACTERS_PER_IMAGE for p in parts)
    return length // 4 + 1
