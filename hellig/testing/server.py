"""A Bot on the real engine, which can be awaited, moved through time, stopped and crashed."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NoReturn, cast

from hellig.bot import Bot, Roles
from hellig.engine.dispatch import calls
from hellig.engine.dispatch.events import Event
from hellig.store import StoreError, queries
from hellig.store.sqlite import SQLiteStore
from hellig.testing.clock import ManualClock
from hellig.testing.platform import MemoryPlatform


class Server:
    """`bot`, `platforms` and `settings` are read at each start."""

    def __init__(self, bot: Bot, clock: ManualClock, roles: Roles, timeout: float) -> None:
        self.bot = bot
        self.platforms: dict[str, MemoryPlatform] = {}
        self.settings: Mapping[str, str] = {}
        self._clock, self._roles, self._timeout = clock, roles, timeout
        self._stack = contextlib.AsyncExitStack()
        self._crash_points: dict[str, Callable[[], None]] = {}  # A callback, by tool name.
        self._has_crashed = False

    async def start(self) -> None:
        adapters = list(self.platforms.values())
        opened = self.bot.opened(
            settings=self.settings, adapters=adapters, roles=self._roles, clock=self._clock
        )
        self.engine = await self._stack.enter_async_context(opened)
        # The store is thrown away, so waiting for the disk would only slow the test.
        cast(SQLiteStore, self.engine.store).database.execute("PRAGMA synchronous=OFF")
        dispatcher, self._has_crashed = self.engine.dispatcher, False
        vars(dispatcher)["queue_event"] = partial(self._queue_or_crash, dispatcher.queue_event)
        stop = asyncio.Event()
        self._serving = asyncio.create_task(self.engine.serve(stop))
        self._stack.push_async_callback(self._finish_serving, stop)
        for adapter in adapters:
            await adapter.listening.wait()
        await self._run_due_work()

    async def stop(self) -> None:
        await self._stack.aclose()

    async def _finish_serving(self, stop: asyncio.Event) -> None:
        stop.set()
        # Only a step that `wait_until_idle` gave up on can still be running. This cancels it.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._serving, 0.1 if self.engine.workers.tasks else None)

    async def crash(self) -> None:
        self._halt_engine()
        await self.stop()

    def _halt_engine(self) -> None:
        """Every send and tool call follows a commit, so an engine that cannot write is dead."""

        async def refuse_write(*args: object, **kwargs: object) -> NoReturn:
            raise StoreError("the test has crashed the bot")

        self._has_crashed = True
        vars(self.engine.store)["write"] = refuse_write
        self.engine.dispatcher.on_failure = lambda *args: None
        for task in self.engine.workers.abandon_jobs():
            task.cancel()

    @contextlib.contextmanager
    def set_crash_point(self, tool_name: str, on_crash: Callable[[], None]) -> Iterator[None]:
        __tracebackhide__ = True
        self._crash_points[tool_name] = on_crash
        try:
            yield
        finally:
            is_unreached = self._crash_points.pop(tool_name, None)
        if is_unreached:
            raise AssertionError(f"The tool {tool_name!r} was not called, so nothing crashed.")

    def _queue_or_crash(
        self, queue_event: Callable[[Event, bool], None], event: Event, is_urgent: bool
    ) -> None:
        effect = event.arguments[0].effect if event.function is calls.record_result else None
        tool_name = effect.name if effect and effect.kind == "tool" else None
        if tool_name and (on_crash := self._crash_points.pop(tool_name, None)):
            on_crash()
            self._halt_engine()
            raise asyncio.CancelledError
        queue_event(event, is_urgent)

    async def wait_until_idle(self) -> None:
        """Return once the bot has nothing left to do at the present time."""
        try:
            await asyncio.wait_for(self.engine.idle(), self._timeout)
        except TimeoutError:
            raise AssertionError(
                f"The bot is still busy after {self._timeout:g} real seconds. If a tool or an "
                "agent needs longer, pass timeout=... beside the bot."
            ) from None
        except StoreError:
            if not self._has_crashed:
                raise
        if self._has_crashed:
            await self.stop()
            await self.start()
        elif self._serving.done():
            self._serving.result()

    async def advance(self, seconds: float) -> None:
        """Jump from one due time to the next, since what happens at one may set another."""
        until = self._clock.now() + seconds
        while (now := self._clock.now()) < until:
            next_due = await self.engine.store.read(partial(queries.read_next_due, after=now))
            schedules = (flow.schedule for flow in self.bot.flows.values() if flow.schedule)
            self._clock.advance(min(until, next_due, *(s.next_after(now) for s in schedules)) - now)
            await self._run_due_work()

    async def _run_due_work(self) -> None:
        await self.wait_until_idle()
        await self.engine.triggers.fire_schedules()
        await self.wait_until_idle()
