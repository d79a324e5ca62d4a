import asyncio
import contextlib

import pytest

from hellig.store import store_at


@pytest.fixture
async def open_store():
    """Opens stores, and closes them after the test."""
    async with contextlib.AsyncExitStack() as stack:

        async def open_at(url, serving=True):
            store = store_at(str(url))
            await store.open(serving=serving)
            stack.push_async_callback(store.close)
            return store

        yield open_at


@pytest.fixture
async def store(open_store, store_url):
    return await open_store(store_url)


@pytest.fixture
def short_timeouts(monkeypatch, postgres):
    """Shortens the times after which a replica counts as dead."""
    for name, seconds in {
        "lease.HEARTBEAT_SECONDS": 0.1,
        "lease.LEASE_SECONDS": 1.2,
        "lease.STALLED_SECONDS": 1.5,
        "lease.STARTUP_GRACE_SECONDS": 0.5,
        "server.IDLE_TRANSACTION_SECONDS": 1.2,
        "server.RECONNECT_SECONDS": 0.05,
        "leader.PING_SECONDS": 0.1,
        "leader.IDLE_SESSION_SECONDS": 1.5,
    }.items():
        monkeypatch.setattr(f"hellig.store.postgres.{name}", seconds)


class Proxy:
    """A TCP proxy that can pause, which is how the database sees a replica under SIGSTOP."""

    def __init__(self, port):
        self._port, self._is_forwarding, self._writers = port, asyncio.Event(), []
        self.resume, self.pause = self._is_forwarding.set, self._is_forwarding.clear
        self.pause_at = None  # It pauses before forwarding these bytes.
        self.disconnect_at = None  # It closes the connection instead of forwarding these, once.
        self.resume()

    async def start(self, url):
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        self.url = url.replace(f":{self._port}/", f":{port}/")

    async def _connect(self, reader, writer):
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._port)
            self._writers += [writer, server_writer]
            await asyncio.gather(
                self._forward(reader, server_writer), self._forward(server_reader, writer)
            )

    async def _forward(self, reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(65536):
                if self.pause_at and self.pause_at in data:
                    self.pause_at = None
                    self.pause()
                if self.disconnect_at and self.disconnect_at in data:
                    self.disconnect_at = None
                    return
                await self._is_forwarding.wait()
                writer.write(data)
            await self._is_forwarding.wait()

    def close(self):
        self.resume()
        self._server.close()
        for writer in self._writers:
            writer.close()


@pytest.fixture
async def proxy(postgres, postgres_url):
    proxy = Proxy(postgres.port)
    await proxy.start(postgres_url)
    yield proxy
    proxy.close()
