"""Keeps one adapter connected: the engine's side of the `Inbox` protocol."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress

from hellig.chat import Click, Command, FieldValue, FormResult, Message
from hellig.engine.batch import Batch
from hellig.engine.dispatch import commands
from hellig.engine.observer import log
from hellig.engine.platform import Platform
from hellig.engine.roles import RoleLookup, complete_lookup
from hellig.engine.service.intake import Receiver
from hellig.engine.threads.chat_aliases import move_chat
from hellig.engine.workers.backfill import sweep_threads
from hellig.engine.workers.services import Services
from hellig.errors import ConfigError
from hellig.store import StoreError, tables

_MAX_BACKOFF_SECONDS = 120
_STABLE_SECONDS = 60
_ADMISSION_SECONDS = 2  # The adapter's other events may be waiting.


class PlatformInbox:
    arriving_count = 0  # Messages and clicks that are being stored.
    _refused_count = _recovered_count = 0  # Of messages, by the store.

    def __init__(
        self, platform: Platform, services: Services, receiver: Receiver, poll: Callable[[], None]
    ) -> None:
        self.platform, self._services, self._receiver, self._poll = (
            platform,
            services,
            receiver,
            poll,
        )
        self._dispatcher, self._clock = services.dispatcher, services.clock
        self.sweep: asyncio.Task[None] | None = None
        self._identity = ""

    async def serve(self) -> None:
        """Stay connected until cancelled. Only a `ConfigError` ends this."""
        backoff = 0.5
        try:
            while True:
                started_at = self._clock.now()
                try:
                    await self.open()
                    await self.platform.adapter.listen(self)
                    return
                except ConfigError:
                    raise
                except Exception as error:
                    was_stable = self._clock.now() - started_at > _STABLE_SECONDS
                    backoff = (
                        1
                        if was_stable or isinstance(error, StoreError)
                        else min(backoff * 2, _MAX_BACKOFF_SECONDS)
                    )
                    delay = max(backoff, getattr(error, "after", None) or 0)
                    cause = str(error).rstrip(".") or type(error).__name__
                    self.disconnected(f"{cause}; trying again in {delay:g} s")
                    await self._clock.sleep(delay)
        finally:
            self.platform.online = False
            if self.sweep:
                self.sweep.cancel()

    async def open(self) -> None:
        if not self.platform.is_open:
            try:
                await self.platform.adapter.open()
                self.platform.is_open = True
            finally:
                self.platform.open_attempted.set()

    @property
    def commands(self) -> Sequence[Command]:
        with self.use_locale(""):
            return commands.list_commands(self._services.app.flows)

    def use_locale(self, locale: str) -> AbstractContextManager[object]:
        return self._services.app.locales.activate(locale)

    async def admits(self, person: str) -> bool:
        access, lookup = self._services.app.access, RoleLookup("", unadmitted={person})
        if access.admits(Click(chat="", sender=person, token="")):
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(_ADMISSION_SECONDS):
                await complete_lookup(access, self._services.platforms, lookup)
        return bool(lookup.get_roles(person))

    async def connected(self, identity: str, *, missed: bool = True) -> None:
        platform = self.platform
        if missed and (platform.history or platform.mentions):
            await self._start_generation()
        if not platform.online or identity != self._identity:
            log.info("%s: connected as %s.", platform.name.title(), identity)
        if not platform.online:
            platform.connected_at, platform.is_caught_up = self._clock.now(), False
        platform.online, platform.connect_attempted, self._identity = True, True, identity
        self._poll()

    def caught_up(self) -> None:
        self.platform.is_caught_up = True
        self._poll()

    def disconnected(self, reason: str) -> None:
        self.platform.online, self.platform.connect_attempted = False, True
        log.warning("%s: not connected: %s.", self.platform.name.title(), reason.rstrip("."))

    async def _start_generation(self) -> None:
        """Put every thread behind, so that it reads its history before it goes on."""
        platform, refused_count = self.platform, self._refused_count

        def increment(batch: Batch) -> int:
            batch.unit.put_counter(
                platform.counter_name, count := batch.unit.get_counter(platform.counter_name) + 1
            )
            return int(count)

        platform.note_generation(
            await self._dispatcher.submit(platform.counter_name, increment), self._clock.now()
        )
        self._recovered_count = refused_count
        if self.sweep:
            self.sweep.cancel()
        self.sweep = asyncio.create_task(sweep_threads(platform, self._services))

    async def recover_refused(self) -> None:
        """A message that could not be stored may come again after later ones, or never."""
        if self._refused_count > self._recovered_count and self.platform.history:
            await self._start_generation()

    async def accept(self, *messages: Message) -> None:
        self.arriving_count += 1
        try:
            if self._refused_count > self._recovered_count:
                await self.recover_refused()
            await self._receiver.accept_messages(self.platform, messages)
        except StoreError:
            self._refused_count += 1
            raise
        finally:
            self.arriving_count -= 1

    async def click(self, click: Click) -> str | None:
        self.arriving_count += 1
        try:
            return await self._receiver.accept_click(self.platform, click)
        finally:
            self.arriving_count -= 1

    async def submit_form(self, click: Click, values: Mapping[str, FieldValue]) -> FormResult:
        self.arriving_count += 1
        try:
            return await self._receiver.accept_submission(self.platform, click, values)
        finally:
            self.arriving_count -= 1

    async def moved(self, old_chat: str, new_chat: str, *, keeps_ids: bool = False) -> None:
        chat = f"{self.platform.name}:{old_chat}"
        await self._dispatcher.submit(chat, move_chat, chat, new_chat, keeps_ids)

    async def load_state(self, name: str) -> bytes | None:
        key = (f"{self.platform.name} {name}",)
        rows = await self._services.store.read(
            lambda db: db.select_rows(tables.ADAPTER_STATE, [key])
        )
        return bytes(rows[0][1]) if rows else None

    async def save_state(self, name: str, value: bytes | None) -> None:
        key, row = (f"{self.platform.name} {name}",), None if value is None else (value,)
        await self._dispatcher.submit(
            "", lambda batch: batch.unit.get_rows(tables.ADAPTER_STATE).put(key, row)
        )

    async def exclusively(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        platform = self.platform

        async def lead() -> None:
            platform.standby_count -= 1
            try:
                await work()
            finally:
                platform.standby_count += 1

        platform.standby_count += 1
        try:
            await self._services.store.run_as_leader(f"{platform.name} {name}", lead)
        finally:
            platform.standby_count -= 1
