"""The default `BotApi`: python-telegram-bot's `Bot` over aiohttp."""

import json
import re
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote

import aiohttp
from multidict import CIMultiDict
from telegram import Bot
from telegram.error import NetworkError
from telegram.request import BaseRequest, RequestData
from yarl import URL

from hellig.chat import Refused, Requester, RetryLater
from hellig_telegram.api import CALL_TIMEOUT, FILE_TIMEOUT, Json
from hellig_telegram.config import Config
from hellig_telegram.errors import MethodNotFoundError, UnknownOutcomeError, classify_response

_decode_json = json.JSONDecoder().decode
_FORM_HEADERS = CIMultiDict({"Content-Type": "application/x-www-form-urlencoded"})
# On a server without one of these, retrying would block the posts that are queued behind it.
_OPTIONAL_METHODS = ("editMessageText", "deleteMessage", "sendDocument", "getFile", "getChat")


class Client:
    def __init__(self, config: Config) -> None:
        self._transport = _Transport(config)
        # The SDK logs its base URLs, so the transport adds the part that contains the token.
        self._bot = Bot(
            config.token,
            base_url=lambda _: "",
            base_file_url=lambda _: "",
            request=self._transport,
            get_updates_request=self._transport,
        )

    async def call(self, method: str, params: Json, timeout: float = CALL_TIMEOUT) -> Any:
        if method == "sendMessage":  # The SDK's wrappers would add a tenth to a message's CPU.
            body = await self._transport.send_request(f"/{method}", _encode_form(params), timeout)
            return _decode_json(body.decode())["result"]
        try:
            # Plain dicts: building the SDK's objects would double the cost of a message.
            # The SDK drops the "_"; without it, it warns that a typed method exists.
            return await self._bot.do_api_request(f"{method}_", params, read_timeout=timeout)
        except NetworkError as wrapper:  # The SDK wraps whatever the transport raises.
            error = wrapper.__cause__ or wrapper
        if isinstance(error, MethodNotFoundError) and method in _OPTIONAL_METHODS:
            await self.call("getMe", {})  # Raises a retryable error if every method is a 404.
            raise Refused(f"the server does not implement {method}")
        raise error

    async def fetch_file(self, file_path: str, max_bytes: int) -> bytes:
        return await self._transport.fetch_file(file_path, max_bytes)

    async def close(self) -> None:
        await self._transport.shutdown()


class _Transport(BaseRequest):
    """The SDK's own httpx transport takes ten times the CPU, and logs the token."""

    def __init__(self, config: Config) -> None:
        self._get_url = cache(lambda path: URL(config.method_url + path))
        self._file_url = f"{config.file_url}/"
        self._token_pattern = re.compile(config.token.replace(":", "(?::|%3[Aa])"))
        self._session: aiohttp.ClientSession | None = None
        self._get_requester = cache(Requester)  # By timeout.

    @property
    def read_timeout(self) -> float:
        return CALL_TIMEOUT

    async def initialize(self) -> None:
        """The session opens on first use."""

    async def shutdown(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _get_session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                # With a limit, slow sends could leave the poll waiting for a connection.
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._session

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: Any = CALL_TIMEOUT,
        write_timeout: Any = None,
        connect_timeout: Any = None,
        pool_timeout: Any = None,
    ) -> tuple[int, bytes]:
        assert request_data is not None
        if request_data.contains_files:
            return 200, await self.send_request(url, _encode_multipart(request_data), read_timeout)
        return 200, await self.send_request(
            url, _encode_form(request_data.parameters), read_timeout
        )

    async def send_request(
        self, path: str, data: bytes | aiohttp.FormData, timeout: float
    ) -> bytes:
        """Return the body of a successful response."""
        requester, session = self._get_requester(timeout), self._get_session()
        try:
            if isinstance(data, bytes):
                response = await requester.send_post(
                    session, self._get_url(path), _FORM_HEADERS, data
                )
            else:
                response = await requester.send_request(
                    session, "POST", self._get_url(path), CIMultiDict(), data, allow_redirects=False
                )
        except TimeoutError:
            raise UnknownOutcomeError(f"Telegram did not respond in {timeout:g} s") from None
        except aiohttp.ClientError as error:
            raise self._classify_network_error(error) from None
        body = response.body
        if response.status != 200 or b'"result"' not in body:
            text = self._token_pattern.sub("<token>", body.decode(errors="replace"))
            raise classify_response(response.status, text, response.headers.get("Retry-After", ""))
        return body

    async def fetch_file(self, file_path: str, max_bytes: int) -> bytes:
        data = bytearray()
        try:
            async with self._get_session().get(
                self._file_url + file_path,
                timeout=aiohttp.ClientTimeout(total=FILE_TIMEOUT),
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    error_type = Refused if response.status == 404 else RetryLater
                    raise error_type(f"HTTP {response.status} for a file")
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > max_bytes:
                        raise Refused(f"the file is over {max_bytes:,} bytes")
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._classify_network_error(error) from None
        return bytes(data)

    def _classify_network_error(self, error: Exception) -> Exception:
        reason = self._token_pattern.sub("<token>", f"{type(error).__name__}: {error}")
        never_sent = isinstance(error, aiohttp.ClientConnectorError)
        return RetryLater(reason) if never_sent else UnknownOutcomeError(reason)


@lru_cache(512)
def _quote_value(text: str) -> str:
    """Most values repeat: options, prompts, and the ids of live chats."""
    return quote(text, "", errors="replace")


def _encode_form(params: Json) -> bytes:
    fields = []
    for key, value in params.items():
        if value is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            fields.append(f"{key}={_quote_value(text)}")
    return "&".join(fields).encode()


def _encode_multipart(request: RequestData) -> aiohttp.FormData:
    form = aiohttp.FormData(request.json_parameters, quote_fields=False)
    for field, (name, content, mime_type) in request.multipart_data.items():
        form.add_field(field, content, filename=name, content_type=mime_type)
    return form
