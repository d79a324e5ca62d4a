"""Requests to Discord's REST API.

discord.py's own client sleeps through a 429, which would keep that wait from being stored.
"""

import json
import re
import time
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import stamina
from cachetools import LRUCache
from multidict import CIMultiDict
from yarl import URL

from hellig.chat import File, Refused, Requester, RetryLater
from hellig_discord.errors import classify_error, is_transient
from hellig_discord.settings import Settings

type Json = dict[str, Any]

USER_AGENT = "DiscordBot (hellig, 1)"
MESSAGE_ID = re.compile(r"(?<=/messages)/\d+")
PAGE_SIZE = 100
MAX_LOOKUP_DELAY = 10
REQUEST_TIMEOUT = 30

decode_json = json.JSONDecoder().decode
_encode_json = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode


class Rest:
    def __init__(self, settings: Settings) -> None:
        self.configure(settings)
        self._session: aiohttp.ClientSession | None = None
        self._requester = Requester(REQUEST_TIMEOUT)
        self._latest_reset_time = 0.0
        self._bucket_reset_times: LRUCache[str, float] = LRUCache(1000)

    def configure(self, settings: Settings, **session_options: Any) -> None:
        """Set the token and URL. A host has them only once it has logged in."""
        self._url, self._session_options = settings.api_url, session_options
        self._headers = CIMultiDict(
            {"Authorization": f"Bot {settings.token}", "User-Agent": USER_AGENT}
        )
        self._has_proxy = any(session_options.values())
        self._json_headers = CIMultiDict({**self._headers, "Content-Type": "application/json"})

    @property
    def session(self) -> aiohttp.ClientSession:
        """It carries no token, so it also serves the gateway and file hosts."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": USER_AGENT},
                timeout=aiohttp.ClientTimeout(total=REQUEST_TIMEOUT),
                **self._session_options,
            )
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def request(
        self, method: str, path: str, body: object = None, file: File | None = None
    ) -> Any:
        """Make one attempt, and return the decoded response body."""
        if (now := time.monotonic()) < self._latest_reset_time and (
            delay := self._bucket_reset_times.get(_get_bucket(method, path), 0) - now
        ) > 0:
            raise RetryLater("Discord's rate limit for this route is exhausted", delay)

        data: Any = None
        headers = self._headers
        if file:
            data = aiohttp.FormData(quote_fields=False)
            data.add_field("payload_json", _encode_json(body))
            data.add_field("files[0]", file.read(), filename=re.sub(r"[^\w. -]", "_", file.name))
        elif body is not None:
            data, headers = _encode_json(body).encode(), self._json_headers
        requester, url = self._requester, URL(self._url + path)
        try:
            if method == "POST" and type(data) is bytes and not self._has_proxy:
                response = await requester.send_post(self.session, url, headers, data)
            else:
                response = await requester.send_request(self.session, method, url, headers, data)
        except aiohttp.ClientConnectorError as error:
            raise RetryLater(str(error)) from None
        except aiohttp.ClientError as error:
            # aiohttp's own errors quote the URL and headers, which hold tokens.
            raise ConnectionError(f"Discord did not answer: {type(error).__name__}") from None

        if response.headers.get("X-RateLimit-Remaining") == "0":
            delay = float(response.headers.get("X-RateLimit-Reset-After", 0))
            self._bucket_reset_times[_get_bucket(method, path)] = until = time.monotonic() + delay
            self._latest_reset_time = max(self._latest_reset_time, until)
        if response.status >= 300:
            raise classify_error(method, response)
        try:
            return decode_json(response.body.decode()) if response.body else None
        except ValueError:
            raise ConnectionError(f"Discord answered {response.status} without JSON") from None

    async def get(self, path: str) -> Any:
        """GET with a few retries: unlike a post, a look-up has no outbox to retry it."""
        async for attempt in stamina.retry_context(
            get_retry_delay, attempts=4, wait_initial=0.2, wait_jitter=0.1, name="discord.get"
        ):
            with attempt:
                result = await self.request("GET", path)
        return result

    async def read_pages(self, channel_id: str, after: int) -> AsyncIterator[list[Json]]:
        """Yield a channel's messages with an id above `after`, oldest first."""
        while True:
            query = f"limit={PAGE_SIZE}&after={max(after, 0)}"
            page = await self.get(f"/channels/{channel_id}/messages?{query}")
            page = sorted((m for m in page if int(m["id"]) > after), key=lambda m: int(m["id"]))
            yield page
            if len(page) < PAGE_SIZE:
                return
            after = int(page[-1]["id"])

    async def download(self, url: str, max_bytes: int, *, may_be_expired: bool) -> bytes | None:
        """Return the file at `url`, or None if the link no longer works."""
        async with self.session.get(url) as response:
            # An expired signature may get 403. On a fresh link, that is Cloudflare's block.
            if response.status in (404, 410) or (response.status == 403 and may_be_expired):
                return None
            if response.status != 200:
                raise RetryLater(f"Discord's file host answered {response.status}")
            data = bytearray()
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > max_bytes:
                    raise Refused(f"the file is larger than {max_bytes} bytes")
            return bytes(data)


def _get_bucket(method: str, path: str) -> str:
    return method + MESSAGE_ID.sub("", path.partition("?")[0])


def get_retry_delay(error: BaseException, max_delay: float = MAX_LOOKUP_DELAY) -> bool | float:
    """A stamina backoff hook: Discord's own delay if it gave one, else whether to retry."""
    if isinstance(error, RetryLater) and error.after:
        return error.after if error.after <= max_delay else False
    return is_transient(error)
