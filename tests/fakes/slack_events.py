"""How the loopback Slack delivers payloads: over Socket Mode, or signed, by HTTP."""

import asyncio
import hmac
import itertools
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

SIGNING_SECRET = "loopback-signing-secret"
ACK_SECONDS = 3


@dataclass(eq=False)
class Socket:
    ws: web.WebSocketResponse
    transport: asyncio.Transport
    silent: bool = False


@dataclass(eq=False)
class Delivery:
    kind: str
    payload: dict
    attempts: int = 0
    on_response: object = None  # Called with the body of the acknowledgement.
    envelope_id: str = ""
    socket: Socket | None = None
    timer: asyncio.TimerHandle | None = None


def signed(body: bytes, at=None, secret=SIGNING_SECRET):
    timestamp = str(int(at or time.time()))
    digest = hmac.new(secret.encode(), f"v0:{timestamp}:".encode() + body, "sha256").hexdigest()
    return {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": f"v0={digest}"}


class Events:
    def __init__(self, platform):
        self.platform = platform
        self.sockets: list[Socket] = []
        self.unacked: set[Delivery] = set()
        self.tickets: set[str] = set()
        self._envelopes: dict[str, Delivery] = {}
        self._ids = itertools.count(1)
        self._turns = itertools.count()
        self._tasks = set()
        self._http = None

    def ticket(self):
        self.tickets.add(ticket := f"ticket{next(self._ids)}")
        return ticket

    async def serve(self, request):
        ticket = request.query.get("ticket")
        if ticket not in self.tickets or len(self.sockets) >= 10:
            raise web.HTTPForbidden
        self.tickets.remove(ticket)
        ws = web.WebSocketResponse(autoping=False)
        await ws.prepare(request)
        self.sockets.append(socket := Socket(ws, request.transport))
        try:
            await self.write(socket, {"type": "hello", "num_connections": len(self.sockets)})
            self.platform.changed()
            async for frame in ws:
                if frame.type is aiohttp.WSMsgType.PING and not socket.silent:
                    with suppress(ConnectionError):
                        await ws.pong(frame.data)
                elif frame.type is aiohttp.WSMsgType.TEXT and not socket.silent:
                    ack = frame.json()
                    self._acked(self._envelopes.get(ack["envelope_id"]), ack.get("payload"))
        finally:
            self.forget(socket)
        return ws

    def forget(self, socket):
        if socket in self.sockets:
            self.sockets.remove(socket)
            self.platform.changed()

    async def write(self, socket, frame):
        if not socket.silent:
            with suppress(ConnectionError):
                await socket.ws.send_str(json.dumps(frame))

    async def deliver(self, kind, payload, attempts=0, on_response=None):
        self.unacked.add(delivery := Delivery(kind, payload, attempts, on_response))
        await self._attempt(delivery)

    async def retry_now(self):
        for delivery in sorted(self.unacked, key=lambda each: each.payload.get("event_id", "")):
            if delivery.kind == "events_api" and delivery in self.unacked:
                delivery.timer.cancel()
                await self._attempt(delivery)

    async def close(self):
        for delivery in self.unacked:
            delivery.timer.cancel()
        for task in self._tasks:
            task.cancel()
        if self._http:
            await self._http.close()

    async def _attempt(self, delivery):
        self._envelopes.pop(delivery.envelope_id, None)
        delays = self.platform.retry_delays if delivery.kind == "events_api" else ()
        delay = delays[delivery.attempts] if delivery.attempts < len(delays) else None
        loop = asyncio.get_running_loop()
        if delay is None:
            delivery.timer = loop.call_later(ACK_SECONDS, self._give_up, delivery)
        else:
            delivery.timer = loop.call_later(delay, lambda: self._spawn(self._retry(delivery)))
        retries, delivery.attempts = delivery.attempts, delivery.attempts + 1
        if self.platform.request_url:
            self._spawn(self._post(delivery, retries))
        elif self.sockets:
            delivery.socket = self.sockets[next(self._turns) % len(self.sockets)]
            delivery.envelope_id = f"envelope-{next(self._ids)}"
            self._envelopes[delivery.envelope_id] = delivery
            envelope = {
                "envelope_id": delivery.envelope_id,
                "type": delivery.kind,
                "payload": delivery.payload,
                "accepts_response_payload": delivery.kind != "events_api",
                "retry_attempt": retries,
                "retry_reason": "timeout" if retries else "",
            }
            await self.write(delivery.socket, envelope)
        elif not retries and delay is not None:
            # With nobody connected, the immediate retry fails at once too.
            delivery.timer.cancel()
            await self._attempt(delivery)

    async def _retry(self, delivery):
        if delivery in self.unacked:
            await self._attempt(delivery)

    async def _post(self, delivery, retries):
        self._http = self._http or aiohttp.ClientSession()
        payload = delivery.payload
        if delivery.kind == "events_api":
            body, type = json.dumps(payload), "application/json"
        else:
            form = {"payload": json.dumps(payload)} if delivery.kind == "interactive" else payload
            body, type = urlencode(form), "application/x-www-form-urlencoded"
        headers = signed(body.encode()) | {"Content-Type": type}
        if retries:
            headers["X-Slack-Retry-Num"] = str(retries)
        with suppress(aiohttp.ClientError, TimeoutError):
            async with self._http.post(self.platform.request_url, data=body, headers=headers) as r:
                if r.status == 200:
                    is_json = r.content_type == "application/json"
                    self._acked(delivery, await r.json() if is_json else None)

    def _acked(self, delivery, body):
        if delivery in self.unacked:
            if delivery.on_response:
                delivery.on_response(body or {})
            self._settle(delivery)

    def _give_up(self, delivery):
        if delivery.socket in self.sockets and not delivery.socket.silent:
            self.platform.violations.append(f"{delivery.kind} was not acknowledged in time")
        self._settle(delivery)

    def _settle(self, delivery):
        delivery.timer.cancel()
        self.unacked.discard(delivery)
        self._envelopes.pop(delivery.envelope_id, None)
        self.platform.changed()

    def _spawn(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
