"""The test kit's platform and clock, with what a browser needs besides."""

import asyncio
import dataclasses
from collections.abc import Callable

from hellig.chat import Address, Post, Sent
from hellig.chat.markdown import Document, mentions
from hellig.cli.dev.people import People
from hellig.engine.clock import Alarm
from hellig.testing.clock import ManualClock
from hellig.testing.platform import MemoryPlatform
from hellig.testing.transcript import Line, Transcript


class PlaygroundClock(ManualClock):
    """Alarms of up to a second use real time, so that streams update while the clock is paused."""

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Alarm:
        if seconds <= 1:
            return asyncio.get_running_loop().call_later(seconds, callback)
        return super().call_later(seconds, callback)


class PlaygroundPlatform(MemoryPlatform):
    """Keeps each post's formatting, shows streams, and adds the people whom the bot names."""

    limits = dataclasses.replace(MemoryPlatform.limits, draft_interval=0)

    def __init__(self, name: str, transcript: Transcript, people: People) -> None:
        super().__init__(name, transcript, people.is_person)
        self._people = people
        self.documents: dict[str, Document] = {}  # By post id.
        self.click_ids: set[str] = set()  # Of the transcript's lines that are not messages.
        self.drafts: dict[str, tuple[Address, Document]] = {}  # By handle.

    def _add_people(self, to: Address, post: Post) -> None:
        for id in mentions(post.body) + [f"{self.name}:{to.chat}"] * to.direct:
            self._people.ensure_person(id)

    async def deliver_click(self, sender: str, label: str, post: Line) -> Line:
        self.click_ids.add(str(len(self.transcript.lines) + 1))
        return await super().deliver_click(sender, label, post)

    async def send(self, to: Address, post: Post) -> Sent:
        self._add_people(to, post)
        sent = await super().send(to, post)
        self.documents[sent.id] = post.body
        self.drafts.pop(post.draft or post.key, None)
        return sent

    async def edit(self, to: Address, sent: Sent, post: Post) -> None:
        self._add_people(to, post)
        await super().edit(to, sent, post)
        self.documents[sent.id] = post.body

    async def draft(self, to: Address, post: Post) -> str:
        self.drafts[post.key] = to, post.body
        return post.key

    async def person_name(self, person: str) -> str:
        self._people.ensure_person(person)
        return await super().person_name(person)
