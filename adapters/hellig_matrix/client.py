"""Requests to the homeserver: one attempt each, with failures classified for the engine."""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote, urlencode

from aiohttp import ClientResponse
lazy import nio

from hellig.chat import ConfigError, Refused, RetryLater, Unreachable

type Json = dict[str, Any]

TOKEN_FIX = "Log in again for a new MATRIX_BOT_TOKEN, as `hellig setup matrix` shows."
REQUEST_TIMEOUT = 60.0
PAGE_SIZE = 100


class InvalidTokenError(RetryLater):
    """Retryable, so that a running bot keeps its posts for the next token."""


class NotFoundError(Refused):
    """M_NOT_FOUND: the event, state, profile or media does not exist."""


class UnknownEndpointError(RetryLater):
    """The URL is not a homeserver's, or a proxy currently has no route to it."""


class UnknownOutcomeError(Exception):
    """The request may or may not have taken effect."""


def build_path(*segments: str, version: str = "v3") -> str:
    return f"/client/{version}/" + "/".join(quote(segment, safe="") for segment in segments)


class Client:
    def __init__(self, settings: Mapping[str, str]) -> None:
        if not (find_spec("nio") and find_spec("vodozemac")):
            raise ConfigError(
                "Matrix needs its extra. Install Hellig again with [matrix] after its path or name."
            )
        self.token = settings.get("MATRIX_BOT_TOKEN", "").strip()
        if not re.fullmatch(r"[!-~]+", self.token):
            raise ConfigError(f"MATRIX_BOT_TOKEN is not an access token. {TOKEN_FIX}")
        url = settings.get("MATRIX_HOMESERVER_URL", "").strip()
        if not re.fullmatch(r"(?i)https?://[^\s/?#@]+(/[^\s?#]*)?", url):
            raise ConfigError(
                f"MATRIX_HOMESERVER_URL is {'not a homeserver URL' if url else 'not set'}. "
                "Set it to the client API's address, such as https://matrix.example.org."
            )
        self.url = url.partition("/_matrix")[0].rstrip("/")
        self.user_id = self.device_id = ""
        # Only its transport is used: its sync acknowledges events before they are stored.
        self._transport = nio.AsyncClient(self.url)

    async def identify(self) -> None:
        """Set `user_id` and `device_id`. Raise `ConfigError` if the token or the URL is wrong."""
        try:
            identity = await self.request("GET", build_path("account", "whoami"))
        except InvalidTokenError as error:
            raise ConfigError(str(error)) from None
        if not identity.get("device_id"):
            raise ConfigError(f"MATRIX_BOT_TOKEN has no device, so it cannot encrypt. {TOKEN_FIX}")
        self.user_id, self.device_id = identity["user_id"], identity["device_id"]

    async def request(
        self, method: str, path: str, body: Json | bytes | None = None, **query: str | int
    ) -> Any:
        async with self.open_response(method, path, body, **query) as response:
            if response.content_type != "application/json":
                raise UnknownEndpointError(f"{self.url} answered with {response.content_type}")
            return json.loads(await response.read())

    async def get_optional(self, *segments: str) -> Json | None:
        try:
            result: Json = await self.request("GET", build_path(*segments))
        except NotFoundError:
            return None
        return result

    @asynccontextmanager
    async def open_response(
        self, method: str, path: str, body: Json | bytes | None = None, **query: str | int
    ) -> AsyncIterator[ClientResponse]:
        content_type = query.pop("content_type", "application/json")
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        data = json.dumps(body, separators=(",", ":")) if isinstance(body, dict) else body
        url = f"/_matrix{path}?{urlencode(query)}".removesuffix("?")
        try:
            response = await self._transport.send(method, url, data, headers, None, REQUEST_TIMEOUT)
        except TimeoutError:
            raise UnknownOutcomeError(f"no response in {REQUEST_TIMEOUT:g} s") from None
        async with response:
            if not response.ok:
                raise await _classify_response(response)
            yield response

    def iterate_history(
        self, room_id: str, event_filter: Json, **tokens: str
    ) -> AsyncGenerator[Json]:
        """Yield a room's events, newest first, between the optional `tokens` "from" and "to"."""
        query = {"dir": "b", "filter": json.dumps(event_filter), **tokens}
        return self._iterate_pages(build_path("rooms", room_id, "messages"), query, "end")

    def iterate_thread(self, room_id: str, root_id: str) -> AsyncGenerator[Json]:
        """Yield a thread's events, oldest first."""
        path = build_path("rooms", room_id, "relations", root_id, "m.thread", version="v1")
        return self._iterate_pages(path, {"dir": "f"}, "next_batch")

    async def _iterate_pages(self, path: str, query: Json, token_name: str) -> AsyncGenerator[Json]:
        while True:
            page = await self.request("GET", path, limit=PAGE_SIZE, **query)
            for event in page["chunk"]:
                yield event
            if page.get(token_name) in (None, query.get("from")):
                return
            query["from"] = page[token_name]

    async def close(self) -> None:
        await self._transport.close()


async def _classify_response(response: ClientResponse) -> Exception:
    is_json = response.content_type == "application/json"  # Otherwise it is a proxy's page.
    error = await response.json() if is_json else {}
    code = error.get("errcode", "")
    reason = f"{code}: {error.get('error', '')}" if code else f"HTTP {response.status}"
    match response.status:
        case 429:
            header = response.headers.get("Retry-After", "")
            seconds = error.get("retry_after_ms", 0) / 1000 or (header.isdecimal() and int(header))
            return RetryLater(reason, seconds or None, everywhere=True)  # Limits are per account.
        case 401:
            return InvalidTokenError(f"The homeserver rejected the token ({reason}). {TOKEN_FIX}")
        case 403 if code == "M_FORBIDDEN":
            return Unreachable(reason)
        case 404 if code == "M_NOT_FOUND":
            return NotFoundError(reason)
        case 404 if code == "M_UNKNOWN":  # Synapse's answer to joining an abandoned room.
            return Unreachable(reason)
        case 404 | 405:
            return UnknownEndpointError(f"no Matrix API at MATRIX_HOMESERVER_URL ({reason})")
        case status if status == 413 or (status == 400 and code):
            return Refused(reason)
        case status if status < 500:  # Such as a suspended account, or an exceeded quota.
            return RetryLater(reason)
    return UnknownOutcomeError(reason)
