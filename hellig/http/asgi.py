"""The aiohttp routes as an ASGI app.

Adapters' handlers take aiohttp requests, so aiohttp serves every route. Each ASGI request reaches
it as one HTTP/1.0 exchange on an in-memory transport: the response is never chunked, and ends when
the transport closes.
"""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping
from contextlib import AbstractAsyncContextManager
from typing import Any
from urllib.parse import quote

from aiohttp import web

from hellig.http import server

type Message = MutableMapping[str, Any]
type Receive = Callable[[], Awaitable[Message]]
type Send = Callable[[Message], Awaitable[None]]

# The host's server frames the messages, and adds these itself.
_FRAMING_HEADERS = {b"connection", b"transfer-encoding", b"upgrade", b"expect", b"date", b"server"}
_REPLACED_HEADERS = _FRAMING_HEADERS | {b"content-length", b"x-forwarded-prefix"}


class AsgiApp:
    """Answers 503 except while its bot is served. As a top-level app, it serves the bot itself."""

    def __init__(self, run_bot: Callable[[], AbstractAsyncContextManager[None]]) -> None:
        self._run_bot = run_bot
        self._create_protocol: web.Server | None = None

    @contextlib.asynccontextmanager
    async def serve_routes(self, app: web.Application) -> AsyncIterator[None]:
        async with server.set_up_runner(app) as runner:
            self._create_protocol = runner.server
            try:
                yield
            finally:
                self._create_protocol = None

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._run_lifespan(receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            try:
                await self._forward_request(scope, await _read_body(receive), send)
            except web.HTTPException as error:
                headers = [(n.lower().encode(), v.encode()) for n, v in error.headers.items()]
                await _send_head(send, error.status, headers)
                await send({"type": "http.response.body", "body": (error.text or "").encode()})

    async def _run_lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        phase = "startup"
        try:
            async with self._run_bot():
                await send({"type": "lifespan.startup.complete"})
                await receive()
                phase = "shutdown"
        except Exception as error:
            await send({"type": f"lifespan.{phase}.failed", "message": str(error)})
            raise
        await send({"type": "lifespan.shutdown.complete"})

    async def _forward_request(self, scope: Message, body: bytes, send: Send) -> None:
        if self._create_protocol is None:
            raise web.HTTPServiceUnavailable(
                text="The bot is not running. Enter `async with bot.run_in_background():` in the "
                "host's lifespan. If you do, see the log for the error that stopped it.",
                headers={"Retry-After": "5"},
            )
        protocol, transport = self._create_protocol(), _MemoryTransport(scope)
        protocol.connection_made(transport)
        try:
            protocol.data_received(_encode_head(scope, len(body)) + body)
            head = await transport.response.readuntil(b"\r\n\r\n")
            status_line, *lines = head.removesuffix(b"\r\n\r\n").split(b"\r\n")
            fields = (line.partition(b":") for line in lines)
            headers = [(name.lower(), value.strip()) for name, _, value in fields]
            await _send_head(send, int(status_line.split()[1]), headers)
            while chunk := await transport.response.read(2**16):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        finally:
            transport.close()
            protocol.connection_lost(None)


class _MemoryTransport(asyncio.Transport):
    def __init__(self, scope: Message) -> None:
        # aiohttp takes the presence of a context for `request.secure`, and never uses it.
        is_secure = scope.get("scheme") == "https"
        super().__init__(
            {
                "peername": scope.get("client"),
                "sockname": scope.get("server"),
                "sslcontext": ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if is_secure else None,
            }
        )
        self.response = asyncio.StreamReader()
        self._is_closed = False

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if not self._is_closed:
            self.response.feed_data(bytes(data))

    def close(self) -> None:
        self._is_closed = True
        self.response.feed_eof()

    abort = close

    def is_closing(self) -> bool:
        return self._is_closed

    def pause_reading(self) -> None:
        """Do nothing: the whole request has been delivered."""

    resume_reading = pause_reading


async def _read_body(receive: Receive) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(server.BODY_SECONDS):
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > server.BODY_BYTES:
                    raise web.HTTPRequestEntityTooLarge(server.BODY_BYTES, len(body))
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        raise web.HTTPRequestTimeout from None
    raise web.HTTPBadRequest(text="The body is incomplete.")


def _encode_head(scope: Message, content_length: int) -> bytes:
    prefix = scope.get("root_path", "").rstrip("/")
    if f"{(path := scope['path'])}/".startswith(f"{prefix}/"):
        path = path.removeprefix(prefix)
    target = quote(path or "/").encode()
    if query := scope.get("query_string"):
        target += b"?" + query
    lines = [
        b"%s %s HTTP/1.0" % (scope["method"].encode(), target),
        *(b"%s: %s" % (n, v) for n, v in scope["headers"] if n.lower() not in _REPLACED_HEADERS),
        b"content-length: %d" % content_length,
        b"x-forwarded-prefix: %s" % quote(prefix).encode(),
    ]
    return b"\r\n".join(lines) + b"\r\n\r\n"


async def _send_head(send: Send, status: int, headers: list[tuple[bytes, bytes]]) -> None:
    headers = [header for header in headers if header[0] not in _FRAMING_HEADERS]
    await send({"type": "http.response.start", "status": status, "headers": headers})
