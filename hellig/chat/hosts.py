"""How an adapter runs inside a host: an existing bot, which keeps its own connection.

An adapter's package supports `Bot.attach_app` by exporting
`attach_host(app, service: HostService) -> Host | None`, which returns None for another SDK's app.
"""

from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol, runtime_checkable

from hellig.chat.adapter import Adapter, Inbox
from hellig.chat.events import Command


class Declined(Exception):
    """`Inbox.accept` found that its one message belongs to the host."""


class Preview(NamedTuple):
    """What a payload says about a message, before any parsing or look-up."""

    chat: str
    thread: str
    """The thread that it is in, or else the message that it replies to, if any."""
    text: str
    """Its text, in which mentions may still be markup."""
    sent_at: float


class HostedInbox(Inbox, Protocol):
    """The inbox of an attached adapter, whose `accept` raises `Declined`."""

    @property
    def flow_commands(self) -> Sequence[Command]:
        """`commands`, without the built-in ones."""

    async def is_candidate(self, preview: Preview) -> bool:
        """Like `HostService.may_claim`, but it first refreshes what other replicas have stored."""

    async def owns_token(self, chat: str, token: str) -> bool:
        """Return whether `token` is from a question that Hellig posted in `chat`."""


@runtime_checkable
class Attached(Protocol):
    """Marks an adapter whose events come from a host, and whose `listen` gets a `HostedInbox`."""

    is_attached: bool


class Host(Protocol):
    name: str
    """The platform's name, as in `Adapter.name`."""
    is_blocking: bool
    """Its handlers block while they wait for the engine, which then needs a thread of its own."""

    def create_adapter(self) -> Adapter:
        """Return an `Attached` adapter. It is called at each start of the engine."""


class HostService(Protocol):
    """The engine's lifecycle, as a host sees it. Any thread may call any method."""

    @property
    def is_running(self) -> bool:
        """True from `start` until `stop`, or until the engine fails."""

    def protect_secret(self, secret: str) -> None:
        """Keep the host's token out of Hellig's logs, posts and store."""

    def start(self) -> Future[None]:
        """Start the engine on the running loop, or else on a thread of its own. Idempotent.

        The future raises if the app, the settings or the store are invalid.
        """

    def start_after(self, delay: float) -> None:
        """Call `start` in `delay` seconds, unless `start` or `stop` is called first."""

    def stop(self) -> Future[None]:
        """Finish the current steps and close the store, once every host has stopped."""

    def may_claim(self, chat: str, thread: str, text: str, sent_at: float = 0) -> bool:
        """Return False if a message is certainly the host's. It does no I/O.

        The arguments are those of `Preview`. Without `sent_at`, it returns True more often.
        """

    def may_own_token(self, token: str) -> bool:
        """Return False if a button's or form's `token` is certainly the host's."""

    def submit[T](self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Run `coroutine` on the engine's loop."""

    async def run[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Like `submit`, for a caller on any event loop."""

    async def get_inbox(self) -> HostedInbox:
        """Wait until the store is open. Call it on the engine's loop."""
