"""The Bot API's plumbing on loopback: requests, errors, long polls and webhooks."""

import asyncio
import json
import re
import time
from collections import deque
from contextlib import suppress
from itertools import count, islice
from urllib.parse import parse_qsl, urlsplit

import aiohttp
from aiohttp import web

from tests.fakes.platform import FakePlatform

STRUCTURED = {
    *("allowed_updates", "caption_entities", "commands", "entities", "link_preview_options"),
    *("reply_markup", "reply_parameters", "chat_id", "draft_id", "limit", "message_id"),
    *("message_thread_id", "offset", "timeout", "drop_pending_updates"),
}


class ApiError(Exception):
    def __init__(self, code, description, **parameters):
        self.body = {"ok": False, "error_code": code, "description": description}
        if parameters:
            self.body["parameters"] = parameters


class HangUp(Exception):
    """Close the connection without an answer."""


class BotApiServer(FakePlatform):
    """Serves the method `sendMessage` by calling `api_sendmessage`, and so on."""

    name = "telegram"
    token = "7000000001:AAloopback-token_0123456789abcdefghij"

    def __init__(self):
        super().__init__()
        self.updates = deque()  # Not yet acknowledged.
        self.update_ids = count(500)
        self.webhook = {}
        self.missing_methods = set()  # Answered with 404, as by an older server.
        self.unrouted_methods = set()  # The same, but with a web framework's own page.
        self.calls = deque(maxlen=1000)  # The latest (method, parameters).
        self.files = {}
        self._kinds = None
        self._last_poll = (None, 0.0)
        self._poll = None  # Resolves to what the waiting poll should do.
        self._next_poll = None
        self._delivery_task = None

    async def start(self):
        app = web.Application(client_max_size=50 * 2**20)
        app.router.add_route("*", "/bot{token}/{method}", self._serve)
        app.router.add_get("/file/bot{token}/documents/{id}", self._serve_file)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self):
        await self.api_deletewebhook({})
        self._wake("drop")
        await self._runner.cleanup()

    @property
    def env(self):
        return {"TELEGRAM_BOT_TOKEN": self.token, "TELEGRAM_API_URL": self.url}

    @property
    def connections(self):
        return int(bool(self.webhook or (self._poll and not self._poll.done())))

    def push(self, **update):
        """Queue an update for the bot, and return it."""
        update = {"update_id": next(self.update_ids), **update}
        if not self._kinds or not update.keys().isdisjoint(self._kinds):
            self.updates.append(update)
            self._wake("answer")
            self.changed()
        return update

    async def drop_connections(self):
        if not self._wake("drop"):
            self._next_poll = "drop"

    def go_silent(self):
        if not self._wake("silence"):
            self._next_poll = "silence"

    def invalid(self, problem):
        self.violations.append(problem)
        return ApiError(400, f"Bad Request: {problem}")

    async def _serve(self, request):
        method = request.match_info["method"]
        try:
            if request.match_info["token"] != self.token:
                raise ApiError(401, "Unauthorized")
            handler = getattr(self, f"api_{method.lower()}", None)
            if method in self.unrouted_methods:
                raise web.HTTPNotFound
            if handler is None or method in self.missing_methods:
                raise ApiError(404, "Not Found")
            params = await _parameters(request)
            self.calls.append((method, params))
            return web.json_response({"ok": True, "result": await handler(params)})
        except ApiError as error:
            return web.json_response(error.body, status=error.body["error_code"])
        except HangUp:
            if request.transport:
                request.transport.abort()
            return web.Response()
        finally:
            self.changed()

    async def _serve_file(self, request):
        if request.match_info["token"] != self.token or request.match_info["id"] not in self.files:
            raise web.HTTPNotFound
        self.requests["download"] += 1
        return web.Response(body=self.files[request.match_info["id"]])

    def _wake(self, outcome):
        if waiting := self._poll and not self._poll.done():
            self._poll.set_result(outcome)
        return waiting

    async def api_getupdates(self, params):
        self.requests["poll"] += 1
        if self.webhook:
            raise ApiError(409, "Conflict: can't use getUpdates method while webhook is active")
        self._wake("conflict")
        self._kinds = params.get("allowed_updates", self._kinds)
        offset, now, limit = params.get("offset", 0), time.monotonic(), params.get("limit", 100)
        if offset == self._last_poll[0] and now < self._last_poll[1] + 0.5:
            limit = 1  # Telegram's brake on busy loops.
        self._last_poll = (offset, now)
        while self.updates and self.updates[0]["update_id"] < offset:
            self.updates.popleft()
        outcome, self._next_poll = self._next_poll, None
        if not (outcome or self.updates) and params.get("timeout"):
            self._poll = poll = asyncio.get_running_loop().create_future()
            self.changed()
            with suppress(TimeoutError):
                async with asyncio.timeout(params["timeout"]):
                    outcome = await poll
        if outcome == "conflict":
            raise ApiError(409, "Conflict: terminated by other getUpdates request")
        if outcome == "drop":
            raise HangUp
        if outcome == "silence":
            self.changed()
            await asyncio.Future()
        return list(islice(self.updates, min(limit, 100)))

    async def api_setwebhook(self, params):
        # Telegram wants a public https:// address; this server calls nothing but loopback.
        if urlsplit(params["url"]).hostname != "127.0.0.1":
            raise ApiError(400, "Bad Request: bad webhook: Failed to resolve host")
        if not re.fullmatch(r"[A-Za-z0-9_-]{0,256}", params.get("secret_token", "")):
            raise self.invalid("secret token contains unallowed characters")
        await self.api_deletewebhook(params)
        self._wake("conflict")
        self._kinds = params.get("allowed_updates", self._kinds)
        self.webhook = params
        self._delivery_task = asyncio.create_task(self._deliver(params))
        return True

    async def api_deletewebhook(self, params):
        delivery_task, self._delivery_task, self.webhook = self._delivery_task, None, {}
        if delivery_task:
            delivery_task.cancel()
            await asyncio.wait([delivery_task])
        if params.get("drop_pending_updates"):
            self.updates.clear()
        return True

    async def api_getwebhookinfo(self, params):
        return {
            "url": self.webhook.get("url", ""),
            "has_custom_certificate": False,
            "pending_update_count": len(self.updates),
        }

    async def _deliver(self, webhook):
        """Post updates one at a time, each until it is taken."""
        headers = {"X-Telegram-Bot-Api-Secret-Token": webhook.get("secret_token", "")}
        async with aiohttp.ClientSession(headers=headers) as http:
            while True:
                await self.until(lambda: self.updates, timeout=None)
                self.requests["webhook"] += 1
                self.changed()
                with suppress(aiohttp.ClientError):
                    async with http.post(webhook["url"], json=self.updates[0]) as response:
                        if response.ok:
                            self.updates.popleft()
                            self.changed()
                            continue
                await asyncio.sleep(0.05)


async def _parameters(request):
    params = dict(request.query)
    if request.content_type == "application/json":
        params |= await request.json()
    elif request.content_type == "multipart/form-data":
        for key, value in (await request.post()).items():
            if isinstance(value, web.FileField):
                with value.file:
                    value = (value.filename, value.file.read())
            params[key] = value
    else:
        params |= parse_qsl(await request.text(), keep_blank_values=True)
    for key in STRUCTURED.intersection(params):
        if isinstance(params[key], str) and not params[key].startswith("@"):
            try:
                params[key] = json.loads(params[key])
            except ValueError:
                raise ApiError(400, f"Bad Request: can't parse {key}") from None
    return params
