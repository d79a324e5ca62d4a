"""A bot on the test kit's engine, with the actions that the page offers."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Self

from hellig.bot import Bot
from hellig.cli.dev.loading import AppLoader
from hellig.cli.dev.people import People
from hellig.cli.dev.platform import PlaygroundClock, PlaygroundPlatform
from hellig.cli.dev.recording import Action, Recording, format_call
from hellig.engine.limits import DAY, HOUR, MINUTE
from hellig.engine.service.engine import Engine
from hellig.errors import ConfigError
from hellig.state.runs import OPEN_STATUSES
from hellig.store import queries
from hellig.store.browsing import RunFilter
from hellig.testing.server import Server
from hellig.testing.transcript import Transcript, get_platform_name

REAL_TIME_HORIZON = MINUTE
"""The clock runs in real time while something is due within this many seconds."""

_BUSY_TIMEOUT = 60
_REPLY_TIMEOUT = 0.3
_STOP_TIMEOUT = 3


class Playground:
    """Hold `action_lock` to act, and `engine_lock` to read from the engine without it."""

    def __init__(self, loader: AppLoader, store_directory: Path) -> None:
        self.loader, self.people = loader, People()
        self.action_lock, self.engine_lock = asyncio.Lock(), asyncio.Lock()
        self.error = ""  # Why the saved code is not served.
        self.engine_count = 0
        self.bot: Bot | None = None
        self._server: Server | None = None
        self._store_paths = (store_directory / f"{index}.db" for index in itertools.count())
        self._model_patch = contextlib.ExitStack()
        self._clear_conversation()

    def _clear_conversation(self) -> None:
        self.clock = clock = PlaygroundClock(time.time() // MINUTE * MINUTE)
        self.transcript = Transcript(lambda: datetime.fromtimestamp(clock.now(), UTC))
        self.transcript.names = self.people.names
        self.recording = Recording(self.transcript, self.people)
        self.platforms: dict[str, PlaygroundPlatform] = {}
        self.selected_channels: dict[str, str] = {}  # By person id.
        self._store_path = next(self._store_paths)
        self._real_time_action: Action | None = None
        self._model_patch.close()
        self._model_patch.enter_context(self.recording.record_model_calls())

    async def __aenter__(self) -> Self:
        await self.reload_app()
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._model_patch:
            await self._stop_server()

    @property
    def is_serving(self) -> bool:
        return self._server is not None

    def _get_server(self) -> Server:
        if self._server is None:
            raise ValueError("The app is not loaded. Fix its error, and save the file.")
        return self._server

    def get_engine(self) -> Engine:
        return self._get_server().engine

    async def reload_app(self) -> None:
        """Serve the saved code on the same store, or set `error` and keep the previous code."""
        async with self.action_lock:
            await self._wait_until_idle(_STOP_TIMEOUT)
            try:
                bot = await asyncio.to_thread(self.loader.load_bot)
            except ConfigError as error:
                self.error = str(error)
                return
            await self._note_if_idle()
            self.recording.note_reload()
            self.bot, self.people.roles.app_roles, self.error = bot, bot.roles, ""
            if not self.people.names:
                self.people.default_platform = [*self._list_platform_names(bot), "slack"][0]
                self.people.add_defaults()
            await self.replace_engine()

    def _list_platform_names(self, bot: Bot) -> list[str]:
        ids = [flow.schedule.chat for flow in bot.flows.values() if flow.schedule]
        roles = self.people.roles
        ids += [*roles.list_person_ids(), *roles.list_groups(), *self.people.names]
        return list(dict.fromkeys(map(get_platform_name, ids)))

    async def replace_engine(self, *, clears_conversation: bool = False) -> None:
        if (bot := self.bot) is None:
            return
        await self._wait_until_idle(_STOP_TIMEOUT)
        async with self.engine_lock:
            await self._stop_server()
            self.engine_count += 1
            if clears_conversation:
                self._clear_conversation()
            for name in (self.people.default_platform, *self._list_platform_names(bot)):
                if name not in self.platforms:
                    self.platforms[name] = PlaygroundPlatform(name, self.transcript, self.people)
            server = Server(bot, self.clock, self.people.roles, _BUSY_TIMEOUT)
            server.platforms.update(self.platforms)
            server.settings = {
                "HELLIG_STORE": str(self._store_path),
                "HELLIG_ALLOW": "*",
                "HELLIG_PACING": "off",
            }
            try:
                await asyncio.wait_for(server.start(), _BUSY_TIMEOUT)
                self._server = server
            except Exception as error:
                self.error = f"The engine did not start: {str(error) or type(error).__name__}"
                with contextlib.suppress(Exception):
                    await server.stop()

    async def _stop_server(self) -> None:
        server, self._server = self._server, None
        if server:
            await server.stop()

    async def _wait_until_idle(self, timeout: float) -> bool:
        with contextlib.suppress(TimeoutError):
            if self._server:
                await asyncio.wait_for(self._server.engine.idle(), timeout)
            return True
        return False

    async def _note_if_idle(self) -> None:
        if self._server and (engine := self._server.engine).is_quiet:
            page = await engine.operations.search_runs(RunFilter(statuses=OPEN_STATUSES), 1)
            if not page.runs:
                self.recording.note_idle()

    @contextlib.asynccontextmanager
    async def record_action(self, code: str, **fields: Any) -> AsyncIterator[Action]:
        """Record the block as one action of the test, unless it raises `ValueError`."""
        # A page's refresh or the hourly pruning also uses the engine, but only briefly.
        is_idle = self.get_engine().is_quiet or await self._wait_until_idle(_REPLY_TIMEOUT)
        is_overlapping, actions = not is_idle, self.recording.actions
        await self._note_if_idle()
        # In a test, an action waits for the one before, so the replies would fall differently.
        if is_overlapping and actions:
            actions[-1].has_expectations = False
        action = self.recording.create_action(code, has_expectations=not is_overlapping, **fields)
        actions.append(action)
        try:
            yield action
        except ValueError:
            actions.pop()
            raise
        await self._wait_until_idle(_REPLY_TIMEOUT)

    async def restart_engine(self) -> None:
        async with self.record_action("chat.restart()"):
            await self.replace_engine()

    async def read_next_due(self, *, includes_schedules: bool = True) -> float:
        """Return the seconds until the next timer or deadline, or infinity."""
        engine, now = self.get_engine(), self.clock.now()
        due_times = [await engine.store.read(partial(queries.read_next_due, after=now))]
        if includes_schedules:
            flows = engine.app.flows.values()
            due_times += [flow.schedule.next_after(now) for flow in flows if flow.schedule]
        return min(due_times) - now

    async def advance_clock(self, seconds: float) -> None:
        if not await self._wait_until_idle(_STOP_TIMEOUT):
            raise ValueError("A step is still running. Move the clock when it has finished.")
        async with self.record_action(_format_advance(seconds)):
            await self._advance_server(seconds)

    async def _advance_server(self, seconds: float) -> None:
        # The kit fails a test on a step that outlasts its timeout. Here the clock stops at it.
        with contextlib.suppress(AssertionError):
            await self._get_server().advance(seconds)

    async def run_clock(self) -> None:
        while True:
            await asyncio.sleep(1)
            async with self.action_lock:
                if not (self._server and self._server.engine.is_quiet):
                    continue
                if await self.read_next_due(includes_schedules=False) <= REAL_TIME_HORIZON:
                    await self._pass_second()

    async def _pass_second(self) -> None:
        actions, action = self.recording.actions, self._real_time_action
        if not (action and action.has_expectations and actions[-1] is action):
            actions.append(action := self.recording.create_action(""))
            self._real_time_action = action
        action.code = _format_advance(self.clock.now() + 1 - action.at.timestamp())
        await self._advance_server(1)


def _format_advance(seconds: float) -> str:
    for unit, size in (("days", DAY), ("hours", HOUR), ("minutes", MINUTE), ("seconds", 1)):
        if seconds % size == 0:
            return format_call("chat.advance", **{unit: int(seconds // size)})
    return format_call("chat.advance", seconds=seconds)
