"""`Requester.send_post`, which writes to aiohttp's connections itself."""

import asyncio
import contextlib
import gzip
from base64 import b64encode

import aiohttp
import pytest
from multidict import CIMultiDict
from yarl import URL

from hellig.chat import Requester

HEADERS = CIMultiDict({"Content-Type": "text/plain"})
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
GZIPPED = gzip.compress(b"ok")


class Server:
    """Answers each request with the next of `responses`. None closes the connection."""

    def __init__(self):
        self.responses, self.requests, self.connection_count = [], [], 0

    async def serve_connection(self, reader, writer):
        self.connection_count += 1
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while True:
                line, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = CIMultiDict(field.split(": ", 1) for field in fields)
                body = await reader.readexactly(int(headers.get("Content-Length", 0)))
                self.requests.append((line, headers, body))
                writer.write(self.responses.pop(0))
                if self.responses and self.responses[0] is None:
                    return self.responses.pop(0)


@pytest.fixture
async def server():
    server = Server()
    listener = await asyncio.start_server(server.serve_connection, "127.0.0.1", 0)
    server.url = URL(f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/api/post?a=1")
    server.close = listener.close
    yield server
    listener.close()
    listener.close_clients()


@pytest.fixture
async def session():
    async with aiohttp.ClientSession() as session:
        yield session


async def test_requests_equal_aiohttps_own_and_share_a_connection(server, session):
    requester, url = Requester(20), server.url.with_user("ada").with_password("secret")
    server.responses, body = [OK] * 3, bytes(range(256)) * 4000
    await requester.send_request(session, "POST", url, HEADERS, body)
    await requester.send_post(session, url / "other path", HEADERS, b"")
    response = await requester.send_post(session, url, HEADERS, body)
    expected, _, actual = [
        (line, dict(headers), content) for line, headers, content in server.requests
    ]
    assert actual == expected
    assert server.requests[1][0] == "POST /api/post/other%20path HTTP/1.1"
    assert (response.status, response.body, server.connection_count) == (200, b"ok", 1)


@pytest.mark.parametrize(
    "responses",
    [
        [b"HTTP/1.1 100 Continue\r\n\r\n" + OK],
        [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n"],
        [
            b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b"
            % (len(GZIPPED), GZIPPED)
        ],
        [b"HTTP/1.0 200 OK\r\n\r\nok", None],
        [b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok", None],
    ],
)
async def test_every_form_of_response_is_read(server, session, responses):
    requester, server.responses = Requester(20), responses * 2
    for _ in range(2):
        assert (await requester.send_post(session, server.url, HEADERS, b"hi")).body == b"ok"


@pytest.mark.parametrize(
    ("responses", "error_class"),
    [
        ([b"", None], aiohttp.ClientError),
        ([OK[:-1], None], aiohttp.ClientError),
        ([b"not HTTP\r\n\r\n"], aiohttp.ClientError),
        ([OK[:-1]], TimeoutError),
    ],
)
async def test_a_failed_request_is_not_repeated_and_its_connection_not_reused(
    server, session, responses, error_class
):
    server.responses, timeout = [*responses, OK], 0.5 if error_class is TimeoutError else 20
    posting = asyncio.create_task(Requester(timeout).send_post(session, server.url, HEADERS, b"1"))
    with pytest.raises(error_class) as raised:
        await posting
    assert not isinstance(raised.value, aiohttp.ClientConnectorError)  # That means never sent.
    server.responses = [OK]
    assert (await Requester(20).send_post(session, server.url, HEADERS, b"2")).body == b"ok"
    assert ([body for *_, body in server.requests], server.connection_count) == ([b"1", b"2"], 2)


async def test_a_refused_connection_is_known_not_to_have_posted(server, session):
    server.close()
    with pytest.raises(aiohttp.ClientConnectorError):
        await Requester(20).send_post(session, server.url, HEADERS, b"")


async def test_a_header_cannot_hold_a_line_break(server, session):
    with pytest.raises(ValueError, match=r"(?i)header"):
        await Requester(20).send_post(session, server.url, CIMultiDict(a="1\r\nb: 2"), b"")
    assert server.requests == []


async def test_a_proxy_gets_the_whole_url_or_a_tunnel_request(server, session):
    requester, proxy = Requester(20), str(server.url.origin().with_user("a").with_password("b"))
    server.responses = [OK, OK, b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n"]
    for _ in range(2):
        await requester.send_post(session, server.url, HEADERS, b"", proxy)
    with pytest.raises(aiohttp.ClientHttpProxyError):
        await requester.send_post(session, server.url.with_scheme("https"), HEADERS, b"", proxy)
    assert [line for line, *_ in server.requests] == [
        *[f"POST {server.url} HTTP/1.1"] * 2,
        f"CONNECT 127.0.0.1:{server.url.port} HTTP/1.1",
    ]
    credentials = {headers["Proxy-Authorization"] for _, headers, _ in server.requests}
    assert credentials == {f"Basic {b64encode(b'a:b').decode()}"}
