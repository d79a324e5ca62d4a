"""The inbox of an adapter that is attached to a host."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from hellig.chat import Command
from hellig.chat.hosts import Preview
from hellig.engine import limits
from hellig.engine.claim_index import (
    MAX_STALENESS_SECONDS,
    RETENTION_SECONDS,
    ClaimIndex,
    get_waiting_key,
)
from hellig.engine.dispatch.commands import BUILT_IN
from hellig.engine.platform import Platform
from hellig.engine.service.inbox import PlatformInbox
from hellig.engine.service.intake import Receiver
from hellig.engine.workers.services import Services
from hellig.flows.flow import NOBODY
from hellig.store import StoreError, claims
from hellig.store.base import Connection
from hellig.store.unit_of_work import UnitOfWork

TOKEN = re.compile(r"([0-9a-f]{6,24}):[!-~]*")
"""The shape of a `Button.token`: a wait's id, a colon and a choice."""

# Mentions, punctuation and Slack's emphasis may precede a command. Its name is read up to
# the first hyphen or underscore, which are interchangeable.
_FIRST_WORD = re.compile(r"(?:<@[^>]*>|@\w+|[\W_])*+([^\W_]+)")
_REFRESH_AHEAD_SECONDS = 0.1
_READ_TIMEOUT_SECONDS = 1
_OUTAGE_RETRY_SECONDS = 5


class HostedInbox(PlatformInbox):
    def __init__(
        self, platform: Platform, services: Services, receiver: Receiver, poll: Callable[[], None]
    ) -> None:
        super().__init__(platform, services, receiver, poll)
        assert platform.claims
        self._index: ClaimIndex = platform.claims
        self._store, self._loop = services.store, asyncio.get_running_loop()
        flows = services.app.flows.filter(lambda flow: flow.allow != NOBODY)
        self._flow_words = {re.split("[-_]", name)[0] for name in flows}
        self._first_words = self._flow_words | BUILT_IN.keys()
        self._last_log_id = ""
        self._fresh_until = 0.0  # On the monotonic clock.
        self._refresh: asyncio.Task[None] | None = None

    @property
    def flow_commands(self) -> Sequence[Command]:
        return self.commands[: -len(BUILT_IN)]

    async def load_index(self) -> None:
        self._index.is_shared = await self._store.read(lambda connection: connection.is_shared)
        await self._read_log()
        self._index.activate(await self._read_waiting_keys(f"{self.platform.name}:"), time.time())

    async def serve(self) -> None:
        eviction = asyncio.create_task(self._evict_hourly())
        try:
            await super().serve()
        finally:
            eviction.cancel()

    def may_claim(self, chat: str, thread: str, text: str, sent_at: float) -> bool:
        """Return False if the message is certainly the host's. Any thread may call it."""
        if self._index.is_shared:
            # Read before the index, so that the index is at least as recent.
            if (remaining := self._fresh_until - time.monotonic()) <= 0:
                return True
            if remaining < _REFRESH_AHEAD_SECONDS and not self._refresh:
                with suppress(RuntimeError):  # The loop is closed.
                    self._loop.call_soon_threadsafe(self._start_refresh)
        return self._index.find_active_key(chat, thread, sent_at) != "" or self._names_command(text)

    async def is_candidate(self, preview: Preview) -> bool:
        if self._names_command(preview.text):
            return True
        arrived_at = time.monotonic()
        while self._index.is_shared and self._fresh_until <= arrived_at:
            await asyncio.shield(self._start_refresh())
        index, now = self._index, time.time()
        key = index.find_active_key(preview.chat, preview.thread, preview.sent_at)
        if index.is_expired(key, now):
            with suppress(StoreError):
                chat = f"{self.platform.name}:{preview.chat}"
                if key in await self._read_waiting_keys(chat, is_chat=True):
                    index.activate([key], now)
                index.deactivate(key, now)
        return bool(index.find_active_key(preview.chat, preview.thread, preview.sent_at))

    async def owns_token(self, chat: str, token: str) -> bool:
        def read_route(connection: Connection, route_id: str) -> str:
            unit = UnitOfWork(connection, self._clock.now())
            return unit.get_route(unit.get_alias(f"{self.platform.name}:{chat}")[0], route_id)

        if not (match := TOKEN.fullmatch(token)):
            return False
        return bool(await self._store.read(partial(read_route, route_id=f"question:{match[1]}")))

    def _names_command(self, text: str) -> bool:
        word = text.partition(" ")[0]
        if not word.isalnum():  # Most messages are spared the regular expression.
            word = match[1] if (match := _FIRST_WORD.match(text)) else ""
        if (word := word.lower()) not in self._first_words:
            return False
        return word in self._flow_words or "/" in text or "!" in text

    def _start_refresh(self) -> asyncio.Task[None]:
        async def refresh_index() -> None:
            try:
                async with asyncio.timeout(_READ_TIMEOUT_SECONDS):
                    await self._read_log()
            except StoreError, TimeoutError:
                # An outage of Hellig's store must not stop the host's messages.
                self._fresh_until = time.monotonic() + _OUTAGE_RETRY_SECONDS
            finally:
                self._refresh = None

        self._refresh = self._refresh or asyncio.create_task(refresh_index())
        return self._refresh

    async def _read_log(self) -> None:
        started_at, index = time.monotonic(), self._index
        read = partial(claims.read_log, log_name=index.log_name, after_id=self._last_log_id)
        for row_id, keys, expires_at in await self._store.read(read):
            index.activate(keys.split(), expires_at - RETENTION_SECONDS)
            self._last_log_id = row_id
        self._fresh_until = started_at + MAX_STALENESS_SECONDS

    async def _read_waiting_keys(self, prefix: str, is_chat: bool = False) -> set[str]:
        def read_keys(connection: Connection) -> set[str]:
            start = f"{UnitOfWork(connection, 0).get_alias(prefix)[0]}|" if is_chat else prefix
            return set(map(get_waiting_key, claims.iterate_threads(connection, start))) - {""}

        return await self._store.read(read_keys)

    async def _evict_hourly(self) -> None:
        while True:
            await asyncio.sleep(limits.HOUR)
            with suppress(StoreError):
                now = time.time()
                self._index.evict(await self._read_waiting_keys(f"{self.platform.name}:"), now)
