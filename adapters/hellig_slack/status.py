"""Slack has no typing signal for bots. A thread's status replaces it, and must be cleared."""

import asyncio
from contextlib import suppress

from cachetools import LRUCache

from hellig.chat import Address, Message, define_message, translate
from hellig_slack.api import ApiClient
from hellig_slack.errors import PERMANENT_ERRORS, TRANSIENT_ERRORS
from hellig_slack.parse import get_anchor_thread

REFRESH_INTERVAL_SECONDS = 4.0
# Method, busy status, idle status. An app without agent sessions has only the second method.
METHODS = (
    ("agents.sessions.setStatus", "processing", "active"),
    ("assistant.threads.setStatus", define_message("is working…"), ""),
)


class StatusIndicator:
    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self._dm_threads = LRUCache[str, str](2000)  # A DM's address omits its thread.
        self._signals: dict[Address, asyncio.Queue[bool]] = {}  # True: still busy.
        self._tasks: set[asyncio.Task[None]] = set()

    def record_message(self, message: Message) -> None:
        if message.address.direct:
            if thread := get_anchor_thread(message.anchor):
                self._dm_threads[message.address.chat] = thread
            elif self._dm_threads:
                self._dm_threads.pop(message.address.chat, None)

    def show(self, to: Address) -> None:
        if to in self._signals:
            self._signals[to].put_nowait(True)
        elif thread := to.thread or self._dm_threads.get(to.chat):
            signals = self._signals[to] = asyncio.Queue()
            task = asyncio.create_task(self._maintain_status(to, thread, signals))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def hide(self, to: Address) -> None:
        if self._signals and (signals := self._signals.pop(to, None)):
            signals.put_nowait(False)

    async def close(self) -> None:
        for to in list(self._signals):
            self.hide(to)
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self._tasks), 2)

    async def _maintain_status(
        self, to: Address, thread: str, signals: asyncio.Queue[bool]
    ) -> None:
        location = {"channel_id": to.chat, "thread_ts": thread}
        clear_request = None
        for method, busy_status, idle_status in METHODS:
            with suppress(*PERMANENT_ERRORS, *TRANSIENT_ERRORS):
                await self._api.post(method, location | {"status": translate(busy_status)})
                clear_request = method, location | {"status": idle_status}
                break
        try:
            while await asyncio.wait_for(signals.get(), 2 * REFRESH_INTERVAL_SECONDS):
                pass
        except TimeoutError:  # The step ended without a post.
            self.hide(to)
        if clear_request and to not in self._signals:
            with suppress(*PERMANENT_ERRORS, *TRANSIENT_ERRORS):
                await self._api.post(*clear_request)
