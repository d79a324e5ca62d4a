"""A fourth platform: JSON over a WebSocket, for your own site's back end to connect to."""

import asyncio
import hmac
from collections.abc import Mapping
from typing import Annotated

import msgspec
from aiohttp import web

from hellig.chat import Address, Click, ConfigError, Inbox, Limits, Message, Post, Sent, markdown
from hellig.chat.failures import Refused, RetryLater

Id = Annotated[str, msgspec.Meta(pattern=r"\A[\w.-]{1,64}\Z")]


class Event(msgspec.Struct, forbid_unknown_fields=True):
    id: Id  # Send it again until it is acknowledged: the engine drops repeats.
    sender: Id
    chat: Id | None = None  # None is the sender's DM.
    thread: Id | None = None  # None mentions the bot, and starts a thread.
    text: str = ""
    click: str = ""


class WebSocketAdapter:
    name = "websocket"
    limits = Limits(capacity=markdown.Capacity(4000), buttons=25, has_members=True)

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._secret = f"Bearer {settings['WEBSOCKET_BOT_TOKEN']}".encode()
        self._host = settings.get("WEBSOCKET_HOST", "127.0.0.1")
        self._port = settings.get("WEBSOCKET_PORT", "8765")
        self._clients: list[web.WebSocketResponse] = []

    async def open(self) -> None: ...

    async def close(self) -> None:
        await asyncio.gather(*(client.close() for client in self._clients))

    async def listen(self, inbox: Inbox) -> None:
        self._inbox, loop = inbox, asyncio.get_running_loop()
        try:
            server = await loop.create_server(web.Server(self._serve), self._host, int(self._port))
        except (OSError, ValueError, OverflowError) as error:
            raise ConfigError(f"Check WEBSOCKET_HOST and WEBSOCKET_PORT: {error}") from None
        try:
            await inbox.connected(f"ws://{self._host}:{self._port}")
            await asyncio.Future()
        finally:
            server.close()  # Clients stay until `close`, so that steps in progress can post.

    async def send(self, to: Address, post: Post) -> Sent:
        if post.file:
            raise Refused("this platform carries no files")
        if not self._clients:
            raise RetryLater("no client is connected")
        thread = to.thread or ("" if to.direct else post.key)
        buttons = [{"label": button.label, "click": button.token} for button in post.buttons]
        shown = {"text": markdown.write(post.body), "buttons": buttons}
        frame = {"id": post.key, "chat": to.chat, "thread": thread, **shown}
        await self._clients[-1].send_json(frame)
        return Sent(post.key, order=0, thread=thread)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, self._secret):
            raise web.HTTPUnauthorized(text="Send Authorization: Bearer WEBSOCKET_BOT_TOKEN")
        client = web.WebSocketResponse(heartbeat=30)
        await client.prepare(request)
        self._clients.append(client)
        try:
            async for frame in client:
                try:
                    event = msgspec.json.decode(frame.data, type=Event)
                except (msgspec.DecodeError, TypeError) as error:
                    await client.send_json({"error": str(error)})
                else:
                    await client.send_json({"ack": event.id, "notice": await self._take(event)})
        finally:
            self._clients.remove(client)
        return client

    async def _take(self, event: Event) -> str | None:
        chat, sender = event.chat or f"@{event.sender}", f"{self.name}:{event.sender}"
        if event.click:
            click = Click(chat=chat, sender=sender, token=event.click, member=True)
            return await self._inbox.click(click)
        to = Address(chat, event.thread or event.id) if event.chat else Address(chat, direct=True)
        message = Message(
            id=event.id,
            order=0,
            address=to,
            sender=sender,
            text=event.text,
            addressed=not event.thread,
            member=True,
        )
        await self._inbox.accept(message)
        return None
