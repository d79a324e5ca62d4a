"""What the contract suite may do with any loopback platform.

People and channels go by plain names ("ada", "ops"); a server makes ids for them on first use.
What happens while no bot is connected is treated as the real platform treats it.
"""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field


@dataclass(eq=False)
class Said:
    """A person's message."""

    id: str
    person: str
    chat: str  # As Hellig names it: "slack:C123".
    text: str
    root: Said | Shown  # The message that began its thread or chain; maybe itself.


@dataclass(eq=False)
class Shown:
    """A bot's post as people see it now. Edits change it in place."""

    id: str
    chat: str
    text: str  # Visible text: markup interpreted, a mention as "@name".
    root: Said | Shown
    raw: dict  # The request that last wrote it.
    buttons: list[str] = field(default_factory=list)  # Labels, of buttons or of a menu.
    notified: set[str] = field(default_factory=set)  # Names; "everyone" for a mass or role ping.
    files: dict[str, bytes] = field(default_factory=dict)
    versions: list[str] = field(default_factory=list)  # Every text it has shown, previews too.
    streaming: bool = False


class FakePlatform(ABC):
    name: str

    def __init__(self):
        self.shown: list[Shown] = []  # In order, without deleted posts.
        self.notices: list[tuple[str, str]] = []  # (person, text) shown to one person only.
        self.modals = []  # Every `Modal` that was opened, on platforms that have them.
        self.locales: dict[str, str] = {}  # Language settings by person, set before they act.
        self.typing: list[str] = []  # Chats, once per typing or status signal.
        self.commands: dict[str, str] = {}  # Registered native commands and descriptions.
        self.requests: Counter[str] = Counter()  # By kind: "send", "edit", "history", ...
        self.violations: list[str] = []  # Invalid requests and missed deadlines.
        self.enforce_rates = False  # Answer 429 past the platform's documented rates.
        self.on_post = None  # async (Shown), awaited before the HTTP response goes out.
        self._watchers: set[asyncio.Future] = set()

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, kind, error, traceback):
        await self.stop()
        assert error or self.violations == [], self.violations

    def changed(self):
        """Servers call this after anything that `until` may be waiting for."""
        for watcher in self._watchers:
            if not watcher.done():
                watcher.set_result(None)

    async def until(self, condition, timeout=20):
        """Return the first truthy result of `condition`."""
        try:
            async with asyncio.timeout(timeout):
                while not (result := condition()):
                    watcher = asyncio.get_running_loop().create_future()
                    self._watchers.add(watcher)
                    try:
                        await watcher
                    finally:
                        self._watchers.discard(watcher)
        except TimeoutError:
            posts = [(post.chat, post.text[:200]) for post in self.shown[-30:]]
            raise AssertionError(f"{self.name}: gave up; {posts=} {self.violations=}") from None
        return result

    @abstractmethod
    async def start(self): ...

    @abstractmethod
    async def stop(self): ...

    @property
    @abstractmethod
    def env(self) -> dict[str, str]:
        """Tokens and loopback URLs for the bot."""

    @property
    @abstractmethod
    def connections(self) -> int:
        """How many bots are receiving events now."""

    @abstractmethod
    def person_id(self, person: str) -> str:
        """Such as "slack:U123". The display name is `person.title()`."""

    @abstractmethod
    def dm_id(self, person: str) -> str: ...

    @abstractmethod
    def channel_id(self, channel: str) -> str: ...

    @abstractmethod
    async def dm(self, person, text, *, file=None, bot=False) -> Said:
        """Type in a DM; the server escapes and wraps as the platform does.

        `file` is (name, MIME type, bytes). With `bot`, the author is another bot.
        """

    @abstractmethod
    async def mention(self, person, channel, text, *, file=None, bot=False) -> Said:
        """Address the bot in the open channel."""

    @abstractmethod
    async def chatter(self, person, channel, text) -> Said:
        """Write in the open channel, to nobody."""

    @abstractmethod
    async def reply(self, person, to, text, *, mention=False, file=None, bot=False) -> Said:
        """Answer a `Said` or `Shown` the platform's usual way: in its DM, thread or chain."""

    @abstractmethod
    async def command(self, person, channel, name, **options) -> None:
        """Use a native slash command; in the person's DM if `channel` is None."""

    @abstractmethod
    async def click(self, person, post, label, *, token=None) -> None:
        """Press a button that the post has or once had. `token` forges its payload."""

    @abstractmethod
    async def edit(self, said, text) -> None: ...

    @abstractmethod
    async def redeliver(self, said) -> None:
        """Deliver it again, in every form that the platform repeats a message."""

    @abstractmethod
    def fail_sends(self, *faults) -> None:
        """Queue one outcome for each coming send.

        None: normal. A number: 429 with that Retry-After. "error": 500, not posted.
        "drop": connection closed, not posted. "lost": posted, then connection closed.
        "format": the formatting is refused.
        """

    @abstractmethod
    def kick(self, chat) -> None:
        """Refuse all further posts to that chat, for good."""

    @abstractmethod
    async def drop_connections(self) -> None:
        """Cut the event connections, with no way to resume them."""

    @abstractmethod
    def go_silent(self) -> None:
        """Keep present event connections open, but send nothing more on them."""
