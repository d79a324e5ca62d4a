"""The `Adapter` that stands in for each platform in the terminal."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from hellig.chat import Address, Attachment, Inbox, Limits, Message, Post, Sent, markdown
from hellig.cli.terminal.files import create_attachment, read_attachment, save_file
from hellig.cli.terminal.people import PLATFORM, People, get_display_name
from hellig.cli.terminal.rendering import render
from hellig.cli.terminal.view import MAIN_CHAT, ChatView

# Marks a question's post id, which outlives the process.
_QUESTION_PREFIX = "q"


class TerminalAdapter:
    """A DM has its person's id."""

    limits = Limits(
        capacity=markdown.Capacity(100_000_000),
        buttons=1_000_000,  # They are shown as a numbered list, and answered by typing.
        pages_buttons=False,  # So a form lists its choices as text, with no Back or Skip button.
        draft_interval=0.1,
        typing_interval=1,
    )

    def __init__(self, name: str, view: ChatView, people: People) -> None:
        self.name, self._view, self._people = name, view, people
        self.inbox: asyncio.Future[Inbox] = asyncio.get_running_loop().create_future()

    async def open(self) -> None:
        pass

    async def listen(self, inbox: Inbox) -> None:
        await inbox.connected(self.name, missed=False)
        self.inbox.set_result(inbox)
        await asyncio.Event().wait()

    async def close(self) -> None:
        pass

    async def deliver_message(
        self, sender: str, address: Address, text: str, files: Sequence[Path], reply_to: str
    ) -> None:
        """Pass on what the user typed as `sender`. In a channel, no thread means a new one."""
        inbox, order = await self.inbox, self._view.create_order()
        if not (address.direct or address.thread):
            address = Address(address.chat, str(order))
        self._view.addresses[f"{self.name}:{address.chat}"] = address
        message = Message(
            id=str(order),
            order=order,
            address=address,
            sender=sender,
            text=text,
            addressed=True,
            reply_to=reply_to,
            sender_name=get_display_name(sender),
            chat_name=await self.chat_name(address.chat),
            attachments=tuple(map(create_attachment, files)),
        )
        await inbox.accept(message)

    async def send(self, to: Address, post: Post) -> Sent:
        view, chat, order = self._view, f"{self.name}:{to.chat}", self._view.create_order()
        id = f"{_QUESTION_PREFIX if post.asks or post.buttons else ''}{order}"
        new_thread = "" if to.direct or to.thread else id
        view.addresses[chat] = Address(to.chat, new_thread) if new_thread else to
        if post.body.blocks:
            view.show_post(chat, to, render(post.body, [button.label for button in post.buttons]))
        if post.file:
            view.show_note(f"Saved {await asyncio.to_thread(save_file, post.file)}")
        if post.asks:
            view.explain_answering(chat, to, markdown.mentions(post.body))
        return Sent(id, order, thread=new_thread)

    async def edit(self, to: Address, sent: Sent, post: Post) -> None:
        # A question's edit only repeats it with the answer that the user has just typed.
        if not sent.id.startswith(_QUESTION_PREFIX):
            text = Text.assemble(("(edited) ", "dim"), render(post.body))
            self._view.show_post(f"{self.name}:{to.chat}", to, text)

    async def draft(self, to: Address, post: Post) -> str:
        self._view.screen.preview(render(post.body))
        return post.key

    async def show_typing(self, to: Address) -> None:
        self._view.screen.preview(None)

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await asyncio.to_thread(read_attachment, attachment, max_bytes)

    async def locate(self, chat: str) -> Address:
        return Address(chat, direct=self._people.is_person(f"{self.name}:{chat}"))

    async def person_name(self, person: str) -> str:
        return get_display_name(person)

    async def chat_name(self, chat: str) -> str:
        return PLATFORM if f"{self.name}:{chat}" == MAIN_CHAT else chat
