"""The client for Slack's Web API. Each call is one attempt, with its failure classified."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

import aiohttp
from multidict import CIMultiDict
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL
lazy import stamina

from hellig.chat import Requester, RetryLater
from hellig_slack.errors import TRANSIENT_ERRORS, classify_network_error, classify_response

type Json = dict[str, Any]

PAGE_SIZE = 200
REQUEST_TIMEOUT_SECONDS = 30
RETRY_TIMEOUT_SECONDS = 540

decode_json = json.JSONDecoder().decode
encode_json = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode


class ApiClient:
    def __init__(self, token: str, base_url: str) -> None:
        self._base_url = base_url
        self._method_urls: dict[str, URL] = {}
        self.auth_headers: dict[str, str] = {}
        self._json_headers = CIMultiDict({"Content-Type": "application/json;charset=utf-8"})
        self._form_headers = CIMultiDict({"Content-Type": "application/x-www-form-urlencoded"})
        self._requester = Requester(REQUEST_TIMEOUT_SECONDS)
        self.set_token(token)
        # The SDK logs envelopes and socket URLs, which hold secrets. This logger is outside the
        # logging hierarchy, so no configuration enables it. Hellig logs the failures itself.
        self.sdk_logger = logging.Logger("hellig.slack.sdk", logging.CRITICAL)

    def set_token(self, token: str) -> None:
        """Update the headers in place, so that a request that is waiting uses `token` too."""
        self._token = token
        for headers in (self.auth_headers, self._json_headers, self._form_headers):
            headers["Authorization"] = f"Bearer {token}"
        if "sdk" in self.__dict__:
            self.sdk.token = token

    async def authorize(self) -> None:
        """Make the token current. Call it before using `sdk` or `auth_headers`."""

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=REQUEST_TIMEOUT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    @cached_property
    def sdk(self) -> AsyncWebClient:
        # The SDK's default handler repeats a request after a dropped connection.
        return AsyncWebClient(
            self._token,
            self._base_url,
            session=self.session,
            logger=self.sdk_logger,
            retry_handlers=[],
        )

    async def post(self, method: str, fields: Json) -> Json:
        return await self._send_request(method, self._json_headers, encode_json(fields))

    async def get(self, method: str, **params: str | int) -> Json:
        """Call a method that accepts no JSON body. Some emulators of Slack serve no GET."""
        return await self._send_request(method, self._form_headers, urlencode(params))

    async def list_messages(
        self, chat: str, thread: str = "", **params: str | int
    ) -> AsyncIterator[list[Json]]:
        """Yield pages of `thread`, oldest first, or else of `chat`, newest first."""
        method = "conversations.replies" if thread else "conversations.history"
        params.update(channel=chat, limit=PAGE_SIZE)
        if thread:
            params["ts"] = thread
        while True:
            try:
                page = await self.get(method, **params)
            except RetryLater as error:
                if "cursor" not in params or error.after is None:
                    raise
                await asyncio.sleep(error.after)  # A restart might never reach the last page.
                continue
            yield page.get("messages") or []
            if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
                return
            params["cursor"] = cursor

    def is_trusted_url(self, url: str, host: str) -> bool:
        """Return whether `url` is on `host` or on the server in `SLACK_API_URL`."""
        try:
            return URL(url).origin() in (URL(f"https://{host}"), URL(self._base_url).origin())
        except ValueError:
            return False

    async def close(self) -> None:
        self.__dict__.pop("sdk", None)
        if session := self.__dict__.pop("session", None):
            await session.close()

    async def _send_request(self, method: str, headers: CIMultiDict[str], text: str) -> Json:
        """Bypass the SDK, whose request path costs a fifth of a message's CPU."""
        if (url := self._method_urls.get(method)) is None:
            url = self._method_urls[method] = URL(self._base_url.rstrip("/")) / method
        try:
            response = await self._requester.send_post(
                self.session, url, headers, text.encode(), self.sdk.proxy
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise classify_network_error(error) from None
        try:
            data = decode_json(response.body.decode())
        except ValueError:  # A proxy's error page.
            data = {}
        if response.status != 200 or not isinstance(data, dict) or not data.get("ok"):
            raise classify_response(response.status, response.headers, data)
        return data


async def call_sdk[T](request: Awaitable[T]) -> T:
    """Await an SDK call, and classify its failure."""
    try:
        return await request
    except SlackApiError as error:
        response = error.response
        if isinstance(response, aiohttp.ClientResponse):  # Its body is not JSON.
            raise classify_response(response.status, response.headers) from None
        raise classify_response(response.status_code, response.headers, response.data) from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise classify_network_error(error) from None


async def retry_read[T](read: Callable[[], Awaitable[T]]) -> T:
    """Call `read` again after each transient error, for up to `RETRY_TIMEOUT_SECONDS`."""
    try:
        return await read()  # Almost every read succeeds, and need not import or set up stamina.
    except TRANSIENT_ERRORS as error:
        await asyncio.sleep(getattr(error, "after", None) or 0)
    retry = stamina.AsyncRetryingCaller(
        attempts=None, timeout=RETRY_TIMEOUT_SECONDS, wait_jitter=0.1, wait_max=10
    )
    return await retry(_get_backoff, read)


def _get_backoff(error: BaseException) -> bool | float:
    """Return the response's Retry-After, or else whether to retry with the default backoff."""
    return isinstance(error, TRANSIENT_ERRORS) and (getattr(error, "after", None) or True)
