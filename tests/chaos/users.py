"""Starts the simulated users of one platform, and routes the bot's posts to them."""

import asyncio
import random
from collections import Counter

from tests.chaos.approvals import VARIANTS, AccessRequest
from tests.chaos.orders import Order

PEOPLE_PER_CHANNEL = 10
ORDERS_PER_APPROVAL = 5


class UserPool:
    def __init__(self, platform, seed):
        self.platform = platform
        self.orders: list[Order] = []
        self.requests: list[AccessRequest] = []
        self.counts: Counter[str] = Counter()
        self.stray_posts: list[str] = []  # Posts that are in nobody's conversation.
        self.recipients = {}  # By DM, or by the message that began a thread.
        self.returning_people: list[str] = []
        self.may_open_new_chats = asyncio.Event()
        self.may_open_new_chats.set()
        self._rng = random.Random(f"{seed} {platform.name}")
        self._orders_by_number = {}
        self._known_chats = set()  # Those in which the bot has posted.
        self._tasks: list[asyncio.Task] = []
        platform.on_post = self._route_post

    @property
    def conversations(self):
        return [*self.orders, *self.requests]

    def start_conversations(self, count, duration, pools):
        """Start `count` orders, and their share of approvals, in the next `duration` seconds."""
        started = []
        for _ in range(count):
            index, rng = len(self.orders), random.Random(self._rng.random())
            number, is_direct = f"{self.platform.name[0]}{index}", index % 2 == 0
            is_returning = is_direct and self.returning_people and rng.random() < 0.7
            person = self.returning_people.pop() if is_returning else f"person{index}"
            channel = None if is_direct else f"room{index // 2 // PEOPLE_PER_CHANNEL}"
            self.orders.append(order := Order(self, number, person, channel, rng))
            self._orders_by_number[number] = order
            started.append(order)
            if index % ORDERS_PER_APPROVAL == 0 and len(pools) >= 3:
                variant = VARIANTS[len(self.requests) % len(VARIANTS)]
                rng = random.Random(self._rng.random())
                self.requests.append(AccessRequest(self, pools, f"a{number}", variant, rng))
                started.append(self.requests[-1])
        for conversation in started:
            delay = self._rng.random() * duration
            self._tasks.append(asyncio.create_task(self._run_after(delay, conversation)))
        return started

    async def _run_after(self, delay, conversation):
        await asyncio.sleep(delay)
        await conversation.run()

    async def send_opener(self, conversation, text):
        platform, person, channel = self.platform, conversation.person, conversation.channel
        if not self.may_open_new_chats.is_set():
            chat = platform.channel_id(channel) if channel else platform.dm_id(person)
            if chat not in self._known_chats:
                await self.may_open_new_chats.wait()
        if channel:
            conversation.opener = await platform.mention(person, channel, text)
            self.recipients[conversation.opener] = conversation
        else:
            self.recipients[platform.dm_id(person)] = conversation
            conversation.opener = await platform.dm(person, text)

    async def _route_post(self, post):
        self._known_chats.add(post.chat)
        recipient = self.recipients.get(post.chat) or self.recipients.get(post.root)
        named = self._orders_by_number.get(post.text.partition(" ")[0], recipient)
        # A late copy of a DM's previous conversation still belongs to that one.
        is_same_dm = recipient and named.person == recipient.person and post.chat in self.recipients
        if is_same_dm or (recipient and named is recipient):
            named.receive_post(post)
        else:
            self.stray_posts.append(f"{post.chat}: {post.text}")

    async def stop(self):
        for task in self._tasks:
            task.cancel()
        for result in await asyncio.gather(*self._tasks, return_exceptions=True):
            if isinstance(result, Exception):
                raise result
