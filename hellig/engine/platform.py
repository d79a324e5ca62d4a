"""One adapter: its abilities, the state of its connection, and its look-ups."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from hellig import chat
from hellig.chat import Address, Attachment, Refused, RetryLater, Unreachable
from hellig.chat.hosts import Attached
from hellig.chat.installations import SupportsInstallations
from hellig.engine import limits
from hellig.engine.claim_index import ClaimIndex
from hellig.engine.clock import Clock
from hellig.engine.observer import log
from hellig.values import File

_INSTALLATION_NAME = re.compile(r"(\w+)@\w{1,64}", re.ASCII)
_CONNECTION_ATTRIBUTES = (
    *("is_open", "open_attempted", "connect_attempted", "online", "standby_count"),
    *("generation", "counter_name", "connected_at", "is_caught_up"),
)


class Platform:
    def __init__(self, adapter: chat.Adapter, clock: Clock, is_paced: bool) -> None:
        self.adapter, self.name, self.limits = adapter, adapter.name, adapter.limits
        self._clock, self.is_paced = clock, is_paced
        self.edits = adapter if isinstance(adapter, chat.Edits) else None
        self.streams = adapter if isinstance(adapter, chat.Streams) else None
        self.typing = adapter if isinstance(adapter, chat.ShowsTyping) else None
        self.history = adapter if isinstance(adapter, chat.KeepsHistory) else None
        self.mentions = adapter if isinstance(adapter, chat.SupportsMentionHistory) else None
        self.looks_up = adapter if isinstance(adapter, chat.LooksUp) else None
        self.claims = ClaimIndex(self.name) if isinstance(adapter, Attached) else None
        self.forms = adapter if isinstance(adapter, chat.SupportsForms) else None
        self.ephemeral = adapter if isinstance(adapter, chat.SupportsEphemeral) else None
        self.installer = adapter.installer if isinstance(adapter, SupportsInstallations) else None
        rates = self.limits.rates if is_paced else ()
        self.chat_rates = [rate for rate in rates if rate.per != "platform"]
        self.platform_rates = [rate for rate in rates if rate.per == "platform"]
        self.is_open = False
        self.open_attempted = asyncio.Event()
        self.connect_attempted = False
        self.online = False
        self.standby_count = 0  # Listeners that wait for another replica's leader lock.
        self.generation = 0  # The count of connections that may have missed messages.
        self.counter_name = f"connections {self.name}"
        self.connected_at = clock.now()
        self.is_caught_up = False
        self.backfill_not_before = 0.0
        self.backfilling: set[str] = set()  # The keys of the threads that this process is reading.
        self.deferred_until = 0.0  # The last send time given to a post that could not get a slot.

    def get_state(self) -> str:
        if self.online:
            return "online"
        return "standing_by" if self.standby_count else "offline"

    def note_generation(self, generation: int, now: float) -> None:
        if generation > self.generation:
            self.generation, self.connected_at = generation, now

    def awaits_backlog(self, now: float) -> bool:
        """Return whether messages from the downtime may be yet to arrive."""
        if not self.limits.backlog_seconds:
            return False
        is_over = self.is_caught_up or now >= self.connected_at + self.limits.backlog_seconds
        return not (self.online and is_over)

    async def download(self, attachment: Attachment) -> File:
        adapter = self.adapter
        if not isinstance(adapter, chat.Downloads):
            raise Refused(f"{self.name} cannot download files")
        data = await self._retry(lambda: adapter.download(attachment, limits.FILE_BYTES))
        return File(attachment.name, data, attachment.type)

    async def locate(self, chat_id: str) -> Address:
        bare_id = chat_id.partition(":")[2]
        if not (adapter := self.looks_up):
            return Address(bare_id)
        return await self._retry(lambda: adapter.locate(bare_id))

    async def find_group_members(self, group: str, people: list[str] | None) -> Sequence[str]:
        """Return the members of `group` among `people`, or all of them."""
        adapter = self.adapter
        if not isinstance(adapter, chat.SupportsGroups):
            raise Refused(f"The {self.name} adapter cannot resolve {group}. List person ids.")
        if people is None:
            return await self._retry(lambda: adapter.list_members(group))
        return await self._retry(lambda: adapter.filter_members(group, people))

    async def get_person_name(self, person: str) -> str:
        return await self._get_name(person, self.looks_up.person_name) if self.looks_up else person

    async def get_chat_name(self, chat_id: str) -> str:
        bare_id = chat_id.partition(":")[2]
        return await self._get_name(bare_id, self.looks_up.chat_name) if self.looks_up else chat_id

    async def _get_name(self, id: str, look_up: Callable[[str], Awaitable[str]]) -> str:
        try:
            return await self._retry(lambda: look_up(id)) or id
        except Exception as error:  # A name is not worth failing a run for.
            log.warning("Could not look up the name of %s: %r", id, error)
            return id

    async def _retry[T](self, request: Callable[[], Awaitable[T]]) -> T:
        """Make a request that changes nothing, trying again after a transient failure."""
        await self.open_attempted.wait()
        for delay in (0.2, 1):
            try:
                return await request()
            except Refused, Unreachable:
                raise
            except Exception as error:
                after = error.after if isinstance(error, RetryLater) else None
                await self._clock.sleep(min(after or delay, limits.MINUTE))
        return await request()


class Installation(Platform):
    """`ADAPTER@ID`: it has its own ids and rate limits, and its parent's connection."""

    def __init__(self, adapter: chat.Adapter, parent: Platform) -> None:
        super().__init__(adapter, parent._clock, parent.is_paced)
        self._parent = parent
        for name in _CONNECTION_ATTRIBUTES:
            delattr(self, name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parent, name)


def crosses_installations(id: str, origin: str) -> bool:
    """Return whether two ids or keys belong to different installations of one adapter."""
    name, origin_name = id.partition(":")[0], origin.partition(":")[0]
    return name != origin_name and name.partition("@")[0] == origin_name.partition("@")[0]


class Platforms(dict[str, Platform]):
    """Iteration yields only the adapters. An installation is created by its first look-up."""

    def __init__(self, platforms: dict[str, Platform] | None = None) -> None:
        super().__init__(platforms or {})
        self._installations: dict[str, Platform] = {}

    def __missing__(self, name: str) -> Platform:
        if platform := self._find_installation(name):
            return platform
        raise KeyError(name)

    def _find_installation(self, name: str) -> Platform | None:
        if platform := self._installations.get(name):
            return platform
        parent = self.get(match[1]) if (match := _INSTALLATION_NAME.fullmatch(name)) else None
        if not (parent and parent.installer):
            return None
        # `setdefault` is atomic, and a transaction's thread may race with the event loop.
        installation = Installation(parent.installer.create_adapter(name), parent)
        return self._installations.setdefault(name, installation)

    def find(self, id: str) -> Platform | None:
        """Return the platform of a person id, a chat id or a key, if this process serves it."""
        try:
            return self[id.partition(":")[0]]
        except KeyError:
            return None

    def choose_id(self, ids: tuple[str, ...], near: str) -> str:
        """Return a person's id on the platform of `near`, or else on one that is served."""
        prefix = near[: near.index(":") + 1]
        return min(
            ids,
            key=lambda id: (
                not id.startswith(prefix),
                crosses_installations(id, near) or self.find(id) is None,
            ),
        )
