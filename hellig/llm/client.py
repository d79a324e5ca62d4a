"""HTTP requests through the OpenAI SDK, with one client per event loop and settings."""

import asyncio
import math
from collections.abc import Callable
from typing import Any

lazy import anyio
lazy import openai

from hellig.llm.failures import ModelError, classify_body
from hellig.llm.replies import Json, ReplyParser
from hellig.llm.settings import Settings

type TransportFactory = Callable[[], Any]
type _ClientKey = tuple[asyncio.AbstractEventLoop, Settings, TransportFactory | None]

# Connections belong to one loop. At module level, they also stay out of pickles.
_clients: dict[_ClientKey, asyncio.Task[Any]] = {}


async def get_client(
    settings: Settings, transport_factory: TransportFactory | None
) -> openai.AsyncOpenAI:
    key = (asyncio.get_running_loop(), settings, transport_factory)
    if key not in _clients:
        for stale_key in [other for other in list(_clients) if other[0].is_closed()]:
            _clients.pop(stale_key, None)
        creation = asyncio.to_thread(_create_client, settings, transport_factory)
        _clients[key] = asyncio.create_task(creation)
    client: openai.AsyncOpenAI = await asyncio.shield(_clients[key])
    return client


def _create_client(
    settings: Settings, transport_factory: TransportFactory | None
) -> openai.AsyncOpenAI:
    """Import the SDK and load certificates. This blocks for a second, so call it in a thread."""
    anyio.run(anyio.sleep, 0)  # Loads anyio's backend, which would otherwise block the loop.
    # The SDK's implicit client closes itself on whichever loop runs when it is garbage collected.
    options = {"transport": transport_factory()} if transport_factory else {}
    return openai.AsyncOpenAI(
        api_key=settings.key,
        base_url=settings.url,
        timeout=openai.Timeout(
            None if math.isinf(settings.timeout) else settings.timeout, connect=5
        ),
        http_client=openai.DefaultAsyncHttpxClient(**options),
    )


async def send_request(
    client: openai.AsyncOpenAI, path: str, body: Json, timeout: float, parser: ReplyParser
) -> None:
    """POST `body` to `path` and feed the response to `parser`, or raise `ModelError`."""
    try:
        # One deadline covers the SDK's retries. The SDK reads anyio's deadline, and so reports
        # a Retry-After that exceeds it immediately.
        with anyio.fail_after(timeout):
            result: Any = await client.post(
                path,
                body=body,
                cast_to=object,
                stream=bool(body.get("stream")),
                stream_cls=openai.AsyncStream[object],
            )
        if body.get("stream"):
            await _read_stream(result, timeout, parser)
        else:
            parser.feed(result)
    except (openai.APIError, TimeoutError, ValueError, RecursionError) as error:
        failure = _classify_exception(error)
        if failure.kind == "unreachable" and parser.character_count:
            failure = ModelError("broken", failure.cause)
        raise failure from None


async def _read_stream(
    stream: openai.AsyncStream[object], timeout: float, parser: ReplyParser
) -> None:
    async with stream:
        # The socket's read timeout never fires while a proxy sends keep-alive comments.
        with anyio.fail_after(timeout) as scope:
            if "json" in stream.response.headers.get("content-type", ""):  # `stream` was ignored.
                await stream.response.aread()
                return parser.feed(stream.response.json())
            async for event in stream:
                scope.deadline = anyio.current_time() + timeout
                parser.feed(event)
                await asyncio.sleep(0)  # A long buffered reply must not block the loop.


async def list_models(client: openai.AsyncOpenAI, path: str, timeout: float) -> list[str] | None:
    """Return the model names, or None if the server has the endpoint `path` but no model list."""
    client = client.with_options(max_retries=0)
    try:
        async with asyncio.timeout(timeout):
            try:
                listing: Any = await client.get("/models", cast_to=object)
                return [str(model["id"]) for model in listing["data"] or ()]
            except openai.NotFoundError, openai.PermissionDeniedError:
                # A restricted key cannot list models. A wrong URL or key fails on `path` too.
                if not isinstance(await client.get(path, cast_to=object), dict):
                    raise
                return None
    except (openai.APIError, TimeoutError, ValueError, TypeError, KeyError) as error:
        if getattr(error, "status_code", 0) in (405, 501):  # The endpoint accepts only POST.
            return None
        raise _classify_exception(error) from None


def _classify_exception(error: Exception) -> ModelError:
    if isinstance(error, openai.APITimeoutError | TimeoutError):
        return ModelError("timeout")
    if isinstance(error, openai.APIConnectionError):
        return ModelError("unreachable", repr(error.__cause__))
    # The SDK's decoding errors are APIErrors too, but their body is not an error object.
    if isinstance(error, openai.APIError) and not isinstance(
        error, openai.APIResponseValidationError
    ):
        return classify_body(error.body or error.message, getattr(error, "status_code", 0))
    return ModelError("odd", str(error))
