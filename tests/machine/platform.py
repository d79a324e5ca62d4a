"""A chat platform in memory, which outlives the engines that connect to it."""

import asyncio
import itertools
from collections import Counter, deque
from dataclasses import dataclass, field

from hellig.chat import Address, Limits, Message, RetryLater, Sent
from hellig.chat.markdown import Capacity, plain


@dataclass(frozen=True)
class Posted:
    key: str
    anchor: str
    text: str
    order: int


@dataclass
class Thread:
    address: Address
    written: list[Message] = field(default_factory=list)
    posts: list[Posted] = field(default_factory=list)
    known: bool = False  # The bot has acknowledged a message here.


class MemoryPlatform:
    """With `keeps_history` it is like Slack and Discord; without, like Telegram."""

    def __init__(self, keeps_history):
        self.keeps_history = keeps_history
        addresses = [Address("d1", direct=True), Address("d2", direct=True)]
        addresses += [Address("c1", "t1"), Address("c1", "t2"), Address("c2", "t1")]
        self.threads = {address: Thread(address) for address in addresses}
        self.unacknowledged: deque[Message] = deque()
        self.send_faults: deque[str] = deque()
        self.tool_starts: Counter[str] = Counter()
        self.failing_histories = 0
        self.crash_count = 0
        self.orders = itertools.count(1)

    def write(self, thread, kind):
        order = next(self.orders)
        message = Message(
            id=str(order),
            order=order,
            address=thread.address,
            sender="memory:ada",
            sender_name="Ada",
            text=f"{kind}-{thread.address.chat}-{order}",
            addressed=kind != "answer",
            anchor=str(order),
        )
        thread.written.append(message)
        self.unacknowledged.append(message)

    def forget_what_history_holds(self):
        """Drop undelivered answers and messages in known DMs, which the engine must look up."""
        self.unacknowledged = deque(
            message
            for message in self.unacknowledged
            if message.addressed
            and not (message.address.direct and self.threads[message.address].known)
        )


class MemoryAdapter:
    name = "memory"

    def __init__(self, platform, instance):
        self._platform, self._instance = platform, instance
        capacity = Capacity(1000, lambda document: len(plain(document)))
        self.limits = Limits(capacity=capacity, exactly_once=platform.keeps_history)

    async def open(self):
        pass

    async def close(self):
        pass

    async def listen(self, inbox):
        platform = self._platform
        await inbox.connected("bot", missed=platform.keeps_history)
        while not self._instance.has_crashed:
            if batch := list(platform.unacknowledged):
                await inbox.accept(*batch)
            for message in [] if self._instance.has_crashed else batch:
                platform.unacknowledged.remove(message)
                platform.threads[message.address].known = True
            await asyncio.sleep(0)

    async def send(self, to, post):
        platform, posts = self._platform, self._platform.threads[to].posts
        await asyncio.sleep(0)
        if self._instance.has_crashed:
            raise ConnectionError("the process is gone")
        fault = platform.send_faults.popleft() if platform.send_faults else None
        if fault == "busy":
            raise RetryLater("429", after=1)
        if fault == "dropped":
            raise ConnectionError("it never arrived")
        deduplicates = self.limits.exactly_once and post.tried_at is not None
        posted = next((each for each in posts if deduplicates and each.key == post.key), None)
        if posted is None:
            posted = Posted(post.key, post.anchor, plain(post.body), next(platform.orders))
            posts.append(posted)
        self._instance.pass_crash_point("a send")
        for _ in range(30 if fault == "slow" else 1):  # An answer may overtake the response.
            await asyncio.sleep(0)
        if fault == "lost":
            raise ConnectionError("the response was lost")
        return Sent(str(posted.order), posted.order)


class MemoryAdapterWithHistory(MemoryAdapter):
    async def history(self, to, after):
        for _ in range(10):  # Live messages may get in first.
            await asyncio.sleep(0)
        if self._platform.failing_histories:
            self._platform.failing_histories -= 1
            raise ConnectionError("500")
        for message in list(self._platform.threads[to].written):
            if message.order > after:
                await asyncio.sleep(0)
                yield [message]
