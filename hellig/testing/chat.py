"""A Bot under test: its people, its clock and its transcript."""

import contextlib
import os
import re
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from anyio.from_thread import start_blocking_portal

from hellig.bot import Bot, Roles
from hellig.engine.access import ADMIN
from hellig.flows.context import CHAT_ID
from hellig.session import Session
from hellig.testing.clock import ManualClock
from hellig.testing.model import ScriptedModel
from hellig.testing.person import Person
from hellig.testing.platform import MemoryPlatform
from hellig.testing.roles import RoleOverlay
from hellig.testing.server import Server
from hellig.testing.transcript import BOT, Line, Transcript, format_lines, get_platform_name


class Chat:
    """Serves `bot` inside a `with` block, from a temporary store, reading no settings.

    `roles` replaces the members of those roles. `start` is the time on the clock, in UTC unless
    it says otherwise. `platform` names the platforms to serve; the first prefixes ids that have
    none, and defaults to the first that the app names. `allow` is `HELLIG_ALLOW`. `timeout` is
    the real seconds that the bot may take over an action.
    """

    def __init__(
        self,
        bot: Bot,
        *,
        roles: Roles | None = None,
        start: datetime | str = "2024-01-01",  # A Monday.
        platform: str | Sequence[str] | None = None,
        allow: str = "*",
        timeout: float = 30,
    ) -> None:
        _require_bot(bot)
        start = datetime.fromisoformat(start) if isinstance(start, str) else start
        self._zone = start.tzinfo or UTC
        self._clock = ManualClock(start.replace(tzinfo=self._zone).timestamp())
        self._allow = allow
        self._roles = RoleOverlay(bot.roles, roles or {})
        self._transcript = Transcript(lambda: self.now)
        self._server = Server(bot, self._clock, self._roles, timeout)
        names = [platform] if isinstance(platform, str) else platform or [self._infer_platform()]
        self._default_platform = names[0]
        for name in names:
            self._add_platform(name)
        self._action_index = 0  # The index of the first line of the last action.
        self.model = ScriptedModel()

    def _infer_platform(self) -> str:
        ids = [flow.schedule.chat for flow in self._server.bot.flows.values() if flow.schedule]
        ids += self._roles.list_person_ids() + self._roles.list_groups()
        return get_platform_name(ids[0]) if ids else "slack"

    def _add_platform(self, name: str) -> None:
        self._server.platforms[name] = MemoryPlatform(name, self._transcript, self._is_person)

    def _is_person(self, id: str) -> bool:
        return id in self._transcript.names or id in self._roles.list_person_ids()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="hellig-"))
            self._server.settings = {
                "HELLIG_STORE": os.path.join(directory, "hellig.db"),
                "HELLIG_ALLOW": self._allow,
                "HELLIG_PACING": "off",
            }
            stack.enter_context(self.model.installed())
            # A loop in its own thread serves plain tests and async ones alike.
            self._portal = stack.enter_context(start_blocking_portal())
            stack.callback(self._portal.call, self._server.stop)
            self._portal.call(self._server.start)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error:
            self.explain(error)
        self._stack.close()

    def explain(self, error: BaseException) -> None:
        """Have the whole conversation printed with this error."""
        error.add_note(f"\nThe conversation:\n{self}")

    def __str__(self) -> str:
        return format_lines(self._transcript.lines)

    def person(self, name: str, *roles: str, id: str | None = None, locale: str = "") -> Person:
        """Add someone, in these roles and in those that the app gives to their `id`.

        The platform of `id` is served from now on. `locale` is their language setting.
        """
        id = id or f"{self._default_platform}:{re.sub(r'[\s|]+', '-', name.lower())}"
        if not CHAT_ID.fullmatch(id):
            raise ValueError(f"id={id!r} is not a person id, such as slack:U123 or telegram:789.")
        if name == BOT:
            raise ValueError("In the transcript, bot is the bot. Give the person another name.")
        for role in roles:
            if role not in self._roles and role != ADMIN:
                known = ", ".join(sorted({*self._roles, ADMIN}))
                raise ValueError(f"The bot has no role {role!r}. Its roles are: {known}.")
            self._roles.add_member(role, id)
        self._transcript.names[id], self._transcript.locales[id] = name, locale
        return Person(id, self._serve_platform(get_platform_name(id)), self._run_action)

    def _serve_platform(self, name: str) -> MemoryPlatform:
        if name not in self._server.platforms:
            self._portal.call(self._server.stop)  # An engine takes its adapters at its start.
            self._add_platform(name)
            self._portal.call(self._server.start)
        return self._server.platforms[name]

    def start(self, flow: str, /, *, chat: str = "general", **values: Any) -> bool:
        """Do `bot.start`, in a channel or, given a person's id, in their DM."""
        __tracebackhide__ = True
        chat = self._qualify_id(chat)
        self._transcript.append("", f"bot.start({flow!r})")
        return self._run_action(lambda: self._server.bot.start(flow, chat=chat, **values))

    def send_signal(self, name: str, key: str = "", value: Any = None) -> None:
        """Do `bot.send_signal`."""
        __tracebackhide__ = True
        self._transcript.append("", f"bot.send_signal({name!r}, key={key!r})")
        self._run_action(lambda: self._server.bot.send_signal(name, key=key, value=value))

    def run[T](self, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        """Call the app's own async code, such as a handler that awaits `bot.start`."""
        __tracebackhide__ = True
        return self._run_action(lambda: function(*args, **kwargs))

    def advance(self, **time: float) -> None:
        """Let time pass, as in `advance(hours=24)`. What falls due happens at its own time."""
        __tracebackhide__ = True
        duration = _parse_duration(time)
        self._transcript.append("", f"{duration} passes")
        self._run_action(lambda: self._server.advance(duration.total_seconds()))

    def restart(self, **downtime: float) -> None:
        """Stop the bot and start it from its store, at once or as in `restart(hours=2)`."""
        __tracebackhide__ = True
        self._replace_engine("restarts", self._server.stop, self._server.bot, downtime)

    def crash(self, **downtime: float) -> None:
        """Like `restart`, but the bot stores and posts nothing as it stops, as with `kill -9`."""
        __tracebackhide__ = True
        self._replace_engine("crashes", self._server.crash, self._server.bot, downtime)

    def redeploy(self, bot: Bot, /, **downtime: float) -> None:
        """Like `restart`, but serve `bot` from then on, with the same store and people."""
        __tracebackhide__ = True
        _require_bot(bot)
        self._replace_engine("is redeployed", self._server.stop, bot, downtime)

    def _replace_engine(
        self, event: str, stop: Callable[[], Awaitable[None]], bot: Bot, downtime: dict[str, float]
    ) -> None:
        __tracebackhide__ = True
        duration = _parse_duration(downtime)

        async def replace_engine() -> None:
            await stop()
            self._clock.advance(duration.total_seconds())
            self._server.bot, self._roles.app_roles = bot, bot.roles
            await self._server.start()

        suffix = f", and is down for {duration}" if duration else ""
        self._transcript.append("", f"the bot {event}{suffix}")
        self._run_action(replace_engine)

    @contextlib.contextmanager
    def crash_in_tool(self, name: str) -> Iterator[None]:
        """Crash and restart in the block's first call of the tool `name`.

        The tool has run by then, but its result is not recorded.
        """
        __tracebackhide__ = True

        def log_crash() -> None:
            self._transcript.append("", f"the bot crashes in the tool {name}")

        with self._server.set_crash_point(name, log_crash):
            yield

    def expect(self, *texts: str | re.Pattern[str], chat: str | None = None) -> Line:
        """Fail unless the bot said these, in order, since the last action. Return the last line.

        A text may be part of a line, and several may be in one line. With `chat`, only lines in
        that channel or, given a person's id, in their DM count.
        """
        __tracebackhide__ = True
        if not texts:
            raise TypeError("Give expect() a text, or use expect_nothing().")
        lines, offset = self._filter_replies(chat), 0
        for text in texts:
            pattern = re.compile(re.escape(text)) if isinstance(text, str) else text
            while lines and not (match := pattern.search(lines[0].text, offset)):
                lines, offset = lines[1:], 0
            if not (lines and match):
                raise AssertionError(f"Expected {text!r}, but {self._describe_replies(chat)}")
            offset = match.end()
        return lines[0]

    def expect_nothing(self, *, chat: str | None = None) -> None:
        """Fail if the bot said anything since the last action, anywhere or in `chat`."""
        __tracebackhide__ = True
        if self._filter_replies(chat):
            raise AssertionError(f"Expected nothing, but {self._describe_replies(chat)}")

    def get_posts(self, chat: str = "general") -> list[Line]:
        """Return the bot's posts in a channel or in a person's DM, with their edits applied."""
        chat = self._qualify_id(chat)
        return [post for post in self._transcript.posts.values() if post.chat == chat]

    @property
    def transcript(self) -> list[Line]:
        return list(self._transcript.lines)

    @property
    def replies(self) -> list[Line]:
        """The bot's lines since the last action."""
        return [line for line in self._transcript.lines[self._action_index :] if line.sender == BOT]

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._clock.now(), self._zone)

    def session(self, chat: str = "general") -> Session:
        """Do `bot.session`, for a channel or, given a person's id, for their DM."""
        return self._portal.call(self._server.bot.session, self._qualify_id(chat))

    def _qualify_id(self, chat: str) -> str:
        if not isinstance(chat, str):
            raise TypeError(f"chat={chat!r} must be a channel's name or an id, such as ada.id.")
        return chat if ":" in chat else f"{self._default_platform}:{chat.removeprefix('#')}"

    def _filter_replies(self, chat: str | None) -> list[Line]:
        chat_id = None if chat is None else self._qualify_id(chat)
        return [line for line in self.replies if chat_id in (None, line.chat)]

    def _describe_replies(self, chat: str | None) -> str:
        texts = ", ".join(repr(line.text) for line in self._filter_replies(chat)) or "nothing"
        return f"the bot said{f' in {chat}' if chat else ''}: {texts}"

    def _run_action[T](self, action: Callable[[], Awaitable[T]]) -> T:
        __tracebackhide__ = True

        async def run_until_idle() -> T:
            result = await action()
            await self._server.wait_until_idle()
            return result

        self._action_index = len(self._transcript.lines)
        with self.model.installed():  # Again, in case the test has opened a second chat since.
            result = self._portal.call(run_until_idle)
        self.model.raise_surprises()
        return result


def _require_bot(bot: Bot) -> None:
    if not isinstance(bot, Bot):
        raise TypeError(f"Pass the app's Bot, as in hellig(app.bot), not {bot!r}.")


def _parse_duration(keywords: dict[str, float]) -> timedelta:
    if (duration := timedelta(**keywords)) < timedelta(0):
        raise ValueError("The clock cannot go back. To begin earlier, pass start=... instead.")
    return duration
