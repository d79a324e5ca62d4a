"""The `Adapter` protocol, and the optional abilities that an adapter may add to it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from hellig.chat.events import Address, Attachment, Click, Command, Message, Post, Sent
from hellig.chat.forms import FieldValue, FormResult
from hellig.chat.markdown import Capacity

if TYPE_CHECKING:
    from aiohttp import web


@dataclass(frozen=True, slots=True)
class Rate:
    """One post per `interval` seconds, after a first `burst`."""

    per: Literal["thread", "chat", "group", "platform"]  # A group is any chat that is not a DM.
    interval: float
    burst: int = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """What the engine must know about a platform."""

    capacity: Capacity
    """How much text one post holds."""
    rates: tuple[Rate, ...] = ()
    buttons: int = 0
    """Per post; the engine pages longer lists. With 0, choices are listed as text."""
    pages_buttons: bool = True
    """If false, a list that is longer than `buttons` is listed as text instead."""
    exactly_once: bool = False
    """`send` honours `Post.tried_at`: it returns the earlier post instead of repeating it."""
    loose_needs_address: bool = True
    """A loose message answers only as a reply or a mention."""
    has_members: bool = False
    """Its messages can set `Message.member`, so that it admits someone by default."""
    mentions_need_names: bool = False
    """A mention shows the name that it is given, so the engine looks up the ones it lacks."""
    backlog_seconds: float = 0
    """The platform redelivers what was sent during downtime. Overdue deadlines wait for
    `Inbox.caught_up`, but no longer than this after `Inbox.connected`."""
    draft_interval: float = 1.5
    typing_interval: float = 4.0
    history_interval: float = 1.0
    """Seconds between threads when catching up in the background."""


class Inbox(Protocol):
    """The engine, as an adapter sees it."""

    @property
    def commands(self) -> Sequence[Command]: ...

    async def connected(self, identity: str, *, missed: bool = True) -> None:
        """Say who the bot is. Await this on each connection, before passing on its messages.

        `missed=False` says that no message can have been lost since the last connection.
        """

    async def admits(self, person: str) -> bool:
        """Return whether `HELLIG_ALLOW` or a role admits this person id."""

    def use_locale(self, locale: str) -> AbstractContextManager[object]:
        """Within it, `translate` is for a person with that setting. The engine's calls have one."""

    def caught_up(self) -> None:
        """Say that every message from before this connection has been accepted."""

    def disconnected(self, reason: str) -> None: ...

    async def accept(self, *messages: Message) -> None:
        """Store messages, oldest first. Redeliveries and idle chatter are dropped here.

        Acknowledge the platform only after this returns: from then on, they survive a crash.
        """

    async def click(self, click: Click) -> str | None:
        """Store a click. Return plain text to show to that person alone, if any."""

    async def submit_form(self, click: Click, values: Mapping[str, FieldValue]) -> FormResult:
        """Store a modal's values, by field name. `click.token` is the `Form.token`."""

    async def moved(self, old_chat: str, new_chat: str, *, keeps_ids: bool = False) -> None:
        """Follow a chat to its new id. `keeps_ids`: its message and thread ids stay valid."""

    async def load_state(self, name: str) -> bytes | None:
        """Return what any replica last passed to `save_state` under `name`."""

    async def save_state(self, name: str, value: bytes | None) -> None:
        """Store `value`, or delete it if None. It is not encrypted, so it holds no token."""

    async def exclusively(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` on one replica at a time, until it returns or raises.

        `work` is cancelled if this replica loses its turn, and called again if it regains it.
        """


class Adapter(Protocol):
    """Translates between one platform and the engine.

    The entry point `NAME` in the group `hellig.adapters` is called with the settings (a
    `Mapping[str, str]`) when `NAME_BOT_TOKEN` is set. It raises `ConfigError` for bad ones.
    """

    name: str
    limits: Limits

    async def open(self) -> None:
        """Get ready to send. A `ConfigError` stops the bot; after other errors it is retried."""

    async def listen(self, inbox: Inbox) -> None:
        """Pass on events until cancelled. If it raises, it is called again after a pause."""

    async def send(self, to: Address, post: Post) -> Sent:
        """Make one attempt, raising from `hellig.chat.failures`. It works without `listen`."""

    async def close(self) -> None:
        """Release everything, even if `open` failed or never ran."""


@runtime_checkable
class Edits(Protocol):
    async def edit(self, to: Address, sent: Sent, post: Post) -> None:
        """Replace a post's text and buttons, notifying nobody."""


@runtime_checkable
class Streams(Protocol):
    async def draft(self, to: Address, post: Post) -> str:
        """Show a preview of a post in the making, and return a handle for `Post.draft`.

        `post.body` is all the text so far, and `post.key` the final post's. The handle is
        stored, and must work in another process and after the platform's stream has expired.
        `send` then leaves exactly what it would have left had there been no preview.
        """


@runtime_checkable
class ShowsTyping(Protocol):
    async def show_typing(self, to: Address) -> None: ...


@runtime_checkable
class SupportsEphemeral(Protocol):
    async def send_ephemeral(self, to: Address, person: str, post: Post) -> None:
        """Show a post in a channel to one person. After `Refused`, the engine sends it by DM."""


@runtime_checkable
class KeepsHistory(Protocol):
    def history(self, to: Address, after: int) -> AsyncIterator[Sequence[Message]]:
        """Yield pages of what people wrote there after that `order`, oldest first."""


@runtime_checkable
class SupportsMentionHistory(Protocol):
    def read_mentions(self, chat: str, after: int) -> AsyncIterator[Sequence[Message]]:
        """Yield pages of a channel's messages after that `order` that address the bot.

        The engine calls it after downtime for each channel in which the bot has been addressed.
        """


@runtime_checkable
class Downloads(Protocol):
    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        """Fetch an attachment; raise `Refused` if it is larger, or not to be had."""


@runtime_checkable
class LooksUp(Protocol):
    async def locate(self, chat: str) -> Address:
        """Say where a run that no message started goes on. A person's own id means their DM."""

    async def person_name(self, person: str) -> str: ...

    async def chat_name(self, chat: str) -> str: ...


@runtime_checkable
class SupportsGroups(Protocol):
    """Resolves a role's entries `NAME:group:ID`, `NAME:role:ID` or `NAME:admins:ID`.

    `group` is the whole entry. A `Refused` names the cause and the fix, for `hellig doctor`.
    """

    async def list_members(self, group: str) -> Sequence[str]:
        """Return the person ids of its present members, or raise `UnlistableGroupError`."""

    async def filter_members(self, group: str, people: Sequence[str]) -> Sequence[str]:
        """Return those of `people` who are members now."""


@runtime_checkable
class TakesWebhooks(Protocol):
    def webhooks(
        self, inbox: Inbox
    ) -> Mapping[str, Callable[[web.Request], Awaitable[web.StreamResponse]]]:
        """Return POST handlers by path; none unless the settings ask for webhooks."""


@runtime_checkable
class SupportsHttpRoutes(Protocol):
    def get_http_routes(self, inbox: Inbox) -> Sequence[web.RouteDef]:
        """Return routes of any method, such as `web.get(path, handler)` for an OAuth redirect.

        Paths are relative to the mount point, which is in the `X-Forwarded-Prefix` header.
        """


@dataclass(frozen=True, slots=True, kw_only=True)
class Needs:
    """What an app uses, so that set-up asks the platform for no more."""

    name: str
    commands: Sequence[Command]
    files: bool
    groups: Sequence[str] = ()
    """The group entries of its roles, on all platforms."""


@dataclass(frozen=True, slots=True)
class Finding:
    level: Literal["ok", "warning", "failure"]  # With a failure, the bot could not serve.
    text: str
    fix: str = ""


@runtime_checkable
class HelpsSetUp(Protocol):
    @staticmethod
    def guide(needs: Needs, settings: Mapping[str, str]) -> str:
        """Return the shortest set-up path as plain text. It needs no token and no network."""

    async def diagnose(self, needs: Needs) -> list[Finding]:
        """Check the set-up, without `open`, changing nothing and disturbing no running bot."""
