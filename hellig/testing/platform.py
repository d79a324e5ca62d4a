"""An in-memory platform with channels, threads, DMs, buttons, edits and files."""

import asyncio
import dataclasses
from collections.abc import Callable
from typing import Any

from hellig.chat import Address, Attachment, Click, File, Inbox, Limits, Message, Post, Sent
from hellig.chat.markdown import Capacity, Document, plain
from hellig.testing.transcript import BOT, Line, Transcript


class MemoryPlatform:
    """An adapter that outlives restarts, as a real platform does. A DM has its person's id."""

    # Large, so that no test depends on where a platform would split or page.
    limits = Limits(capacity=Capacity(1_000_000), buttons=1_000_000)

    def __init__(self, name: str, transcript: Transcript, is_person: Callable[[str], bool]) -> None:
        self.name, self.transcript, self._is_person = name, transcript, is_person
        self.listening = asyncio.Event()
        self._inbox: Inbox

    async def deliver_message(
        self,
        sender: str,
        text: str,
        to: Address,
        *,
        file: File | None,
        mention: bool,
        parent: Line | None,
    ) -> Line:
        """Pass a person's message to the bot. `parent` is the line that it replies to."""
        line = self._append_line(self.transcript.names[sender], text, to, file=file)
        assert line.address
        message = Message(
            id=line.id,
            order=int(line.id),
            address=line.address,
            sender=sender,
            sender_name=line.sender,
            locale=self.transcript.locales.get(sender, ""),
            chat_name=line.sender if to.direct else to.chat,
            text=text,
            addressed=mention or to.direct,
            reply_to=(parent.edits or parent.id) if parent and to.direct else "",
            quote=parent.text if parent else "",
            sent_at=line.at.timestamp(),
            attachments=(Attachment(file.name, file.type, file.size, line.id),) if file else (),
        )
        await self._inbox.accept(message)
        return line

    async def deliver_click(self, sender: str, label: str, post: Line) -> Line:
        assert post.address
        name, token = self.transcript.names[sender], self.transcript.buttons[post.id][label].token
        line = self._append_line(name, f"(clicks {label})", post.address)
        click = Click(
            locale=self.transcript.locales.get(sender, ""),
            chat=post.address.chat,
            sender=sender,
            sender_name=name,
            token=token,
        )
        if notice := await self._inbox.click(click):
            self._append_line(BOT, str(notice), post.address, only_for=name)
        return line

    async def open(self) -> None: ...

    async def listen(self, inbox: Inbox) -> None:
        self._inbox = inbox
        await inbox.connected(BOT)
        inbox.caught_up()
        self.listening.set()
        await asyncio.Future()

    async def close(self) -> None:
        self.listening.clear()

    async def send(self, to: Address, post: Post) -> Sent:
        buttons = {str(button.label): button for button in post.buttons}
        text = self._render_text(post.body)
        line = self._append_line(BOT, text, to, buttons=tuple(buttons), file=post.file)
        self.transcript.posts[line.id], self.transcript.buttons[line.id] = line, buttons
        if post.asks:
            self.transcript.questions[line.id] = post.asked
        return Sent(line.id, int(line.id), thread="" if to.thread or to.direct else line.id)

    async def edit(self, to: Address, sent: Sent, post: Post) -> None:
        transcript, text = self.transcript, self._render_text(post.body)
        original = transcript.get_line(sent.id)
        buttons = {str(button.label): button for button in post.buttons}
        transcript.buttons[sent.id] |= buttons
        transcript.posts[sent.id] = dataclasses.replace(original, text=text, buttons=tuple(buttons))
        if original.buttons or sent.id in transcript.questions:
            text = text.rpartition("\n\n")[2]  # A question gains its outcome as a last paragraph.
        if not buttons:
            transcript.questions.pop(sent.id, None)
        assert original.address
        self._append_line(BOT, text, original.address, edits=sent.id)

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        file = self.transcript.get_line(attachment.ref).file
        assert file
        return file.read()

    async def locate(self, chat: str) -> Address:
        return Address(chat, direct=self._is_person(f"{self.name}:{chat}"))

    async def person_name(self, person: str) -> str:
        return self.transcript.names.get(person, person)

    async def chat_name(self, chat: str) -> str:
        return self.transcript.names.get(f"{self.name}:{chat}", chat)

    def _append_line(self, sender: str, text: str, to: Address, **fields: Any) -> Line:
        return self.transcript.append(sender, text, to, chat=f"{self.name}:{to.chat}", **fields)

    def _render_text(self, body: Document) -> str:
        blocks = []
        for block in body.blocks:
            runs = [
                run._replace(text=f"@{self.transcript.names.get(run.person, run.text)}", person="")
                if run.person
                else run
                for run in block.runs
            ]
            blocks.append(block._replace(runs=tuple(runs)))
        return plain(Document(tuple(blocks)))
