"""The HTTP request behind each post, without the parts of aiohttp that cost most."""

import asyncio
from collections.abc import Mapping

from msgspec import Struct
lazy import aiohttp
lazy from aiohttp.http import HttpProcessingError, StreamWriter
lazy from multidict import CIMultiDict
lazy from yarl import URL

from hellig.timeouts import SharedTimeout


class Response(Struct, gc=False):
    status: int
    reason: str | None
    headers: Mapping[str, str]
    body: bytes


class Requester:
    """Sends requests that share one timeout. It raises what aiohttp does, or `TimeoutError`."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout, self._no_timeout = SharedTimeout(timeout_seconds), aiohttp.ClientTimeout()
        self._prepared: dict[tuple[str, str, str | None], aiohttp.ClientRequest] = {}

    async def send_request(
        self,
        session: aiohttp.ClientSession,
        method: str,
        url: URL,
        headers: CIMultiDict[str],
        body: bytes | aiohttp.FormData | None,
        allow_redirects: bool = True,
    ) -> Response:
        """With a `body` of bytes, `headers` has its type."""
        data: object = body
        if type(body) is bytes:
            data = aiohttp.BytesPayload(body, content_type=headers["Content-Type"])
        with self._timeout:
            response = await session.request(
                method,
                url,
                data=data,
                headers=headers,
                timeout=self._no_timeout,
                allow_redirects=allow_redirects,
            )
            content = await response.read()  # It releases the connection.
        return Response(response.status, response.reason, response.headers, content)

    async def send_post(
        self,
        session: aiohttp.ClientSession,
        url: URL,
        headers: CIMultiDict[str],
        body: bytes,
        proxy: str | None = None,
    ) -> Response:
        """POST to one of a few servers, on the session's connector but with none of its options.

        `session.request` prepares each request anew, which takes a sixth of a message's work.
        `body` must be small, since the response is read only once all of it is sent.
        """
        key = url.scheme, url.raw_authority, proxy
        if not (request := self._prepared.get(key)):
            request = self._prepared[key] = _prepare_request(url, proxy)
        target = url.with_user(None) if proxy and not request.is_ssl() else url.raw_path_qs
        request_line = f"POST {target} HTTP/1.1"
        if session.connector is None:
            raise aiohttp.ClientConnectionError("The session is closed.")
        with self._timeout:
            connection = await session.connector.connect(request, [], self._no_timeout)
            try:
                all_headers = request.headers.copy()
                all_headers.update(headers)
                all_headers["Content-Length"] = str(len(body))
                response = await _exchange_messages(connection, request_line, all_headers, body)
            except BaseException:
                connection.close()
                raise
        connection.release()
        return response


def _prepare_request(url: URL, proxy: str | None) -> aiohttp.ClientRequest:
    """Return what the connector needs to reach the server of `url`, with the default headers."""
    if not url.raw_host or url.scheme not in ("http", "https"):
        raise aiohttp.InvalidURL(url)
    return aiohttp.ClientRequest("POST", url.with_path("/"), proxy=URL(proxy) if proxy else None)


async def _exchange_messages(
    connection: aiohttp.connector.Connection,
    request_line: str,
    headers: CIMultiDict[str],
    body: bytes,
) -> Response:
    protocol = connection.protocol
    assert protocol is not None
    try:
        protocol.set_response_params(read_until_eof=True)
        writer = StreamWriter(protocol, asyncio.get_running_loop())
        await writer.write_headers(request_line, headers)
        await writer.write_eof(body)
        message, payload = await protocol.read()
        while message.code < 200:
            message, payload = await protocol.read()
        return Response(message.code, message.reason, message.headers, await payload.read())
    except aiohttp.ClientError:
        raise
    except (HttpProcessingError, aiohttp.EofStream, OSError) as error:
        raise aiohttp.ClientConnectionError(type(error).__name__) from error
