"""A reverse proxy between the bot and Synapse, which counts requests and injects faults."""

import asyncio
from collections import deque

import aiohttp
from aiohttp import web
from yarl import URL


class Proxy:
    def __init__(self, upstream_url, platform):
        self._upstream_url, self._platform = upstream_url, platform
        self.faults = deque()
        self.since = ""  # The sync token of the bot's latest request.
        self.polls = set()  # The long polls that are open.
        self.intercept = None  # async (request) -> a response to use instead, or None.
        self._rewind_to = None
        self._synced = bytearray()  # Every sync response so far.

    def has_delivered(self, event_id):
        """Return whether the bot has been sent this event, and has since resumed polling."""
        return bool(self.polls) and not self._rewind_to and event_id.encode() in self._synced

    async def start(self):
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", self._handle_request)
        self._runner = web.AppRunner(
            app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self):
        await self._runner.cleanup()
        await self._session.close()

    def rewind(self, since):
        """Make Synapse deliver again what followed the sync token `since`."""
        self._rewind_to = since
        self.end_polls(200)

    def end_polls(self, status):
        for poll in self.polls:
            if not poll.done():
                poll.set_result(status)

    async def _handle_request(self, request):
        body = await request.read()
        if self.intercept and (response := await self.intercept(request)) is not None:
            return response
        if request.path.endswith("/sync"):
            response = await self._forward_sync(request)
            self._synced += response.body
            return response
        if "/typing/" in request.path and b"true" in body:
            self._platform.typing.append(f"matrix:{request.path.split('/')[5]}")
            self._platform.changed()
        if "/send/m.room." in request.path:
            return await asyncio.shield(self._forward_send(request, body))
        response = await self._forward(request, body)
        if request.path.endswith("/messages") and "senders" in request.query["filter"]:
            await self._platform.read_posts(request.path.split("/")[5])  # It may find a post.
        return response

    async def _forward_send(self, request, body):
        kind = "edit" if b'"m.replace"' in body else "send"
        self._platform.requests[kind] += 1
        fault = self.faults.popleft() if self.faults and kind == "send" else None
        self._platform.requests["fault"] += fault is not None
        if isinstance(fault, int | float):
            error = {"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": int(fault * 1000)}
            return web.json_response(error, status=429)
        if fault == "drop" and request.transport:
            request.transport.abort()
        if fault in ("error", "drop"):
            return web.Response(status=500)
        response = await self._forward(request, body)
        self._platform.requests[f"status {response.status}"] += 1
        if response.status == 400:
            self._platform.violations.append(response.text)
        if response.status == 200:
            await self._platform.read_posts(request.path.split("/")[5])
        return web.Response(status=504) if fault == "lost" else response

    async def _forward_sync(self, request):
        self.since = request.query.get("since", "")
        if since := self._rewind_to:
            self._rewind_to = None
            return await self._forward(request, b"", request.rel_url.update_query(since=since))
        if request.query["timeout"] != "30000":
            return await self._forward(request, b"")
        poll = asyncio.get_running_loop().create_future()
        upstream = asyncio.create_task(self._forward(request, b""))
        self.polls.add(poll)
        self._platform.changed()
        try:
            await asyncio.wait([poll, upstream], return_when=asyncio.FIRST_COMPLETED)
            if poll.done():
                return web.json_response({"next_batch": self.since}, status=poll.result())
            return upstream.result()
        finally:
            upstream.cancel()
            self.polls.remove(poll)
            self._platform.changed()

    async def _forward(self, request, body, relative_url=None):
        url = URL(self._upstream_url + str(relative_url or request.raw_path), encoded=True)
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        try:
            async with self._session.request(
                request.method, url, data=body or None, headers=headers
            ) as response:
                content = await response.read()
        except aiohttp.ClientError:
            return web.Response(status=502, text="Bad Gateway")
        return web.Response(
            status=response.status, body=content, content_type=response.content_type
        )
