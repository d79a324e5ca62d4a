"""An in-process platform, written against the adapter contract of commit 51ca845.

It can set every field of a message, and its state is a JSON file next to each store.
"""

import asyncio

import msgspec

from hellig.chat import Address, Button, Click, Limits, Message, Rate, Sent, markdown

OPEN_CHANNEL = "lobby"  # Has reply chains instead of threads.


class ShownPost(msgspec.Struct, omit_defaults=True):
    id: str
    key: str
    chat: str
    thread: str
    text: str
    buttons: tuple[Button, ...] = ()
    file: bytes | None = None
    is_draft: bool = False


class PlatformState(msgspec.Struct):
    last_order: int = 0
    posts: list[ShownPost] = []
    messages: list[Message] = []


class DemoAdapter:
    name = "demo"
    limits = Limits(
        capacity=markdown.Capacity(500),
        rates=(Rate("thread", 1, 8), Rate("chat", 0.01, 100), Rate("platform", 0.001, 1000)),
        buttons=4,
        exactly_once=True,
        has_members=True,
        history_interval=0.001,
    )

    def __init__(self, state):
        self.state = state
        self.inbox = None
        self.faults = {}  # By chat, or "history CHAT": an exception or None for each coming call.

    async def open(self):
        pass

    async def close(self):
        pass

    async def listen(self, inbox):
        await inbox.connected("demo")
        self.inbox = inbox
        await asyncio.Future()

    def _raise_fault(self, name):
        if (faults := self.faults.get(name)) and (fault := faults.pop(0)):
            raise fault

    def _take_order(self):
        self.state.last_order += 1
        return self.state.last_order

    def _show(self, to, post, is_draft):
        shown = next((shown for shown in self.state.posts if shown.key == post.key), None)
        if shown is None:
            id = str(self._take_order())
            is_root = not (to.thread or to.direct or to.chat == OPEN_CHANNEL)
            shown = ShownPost(id, post.key, to.chat, id if is_root else to.thread, "")
            self.state.posts.append(shown)
        else:
            assert post.tried_at or post.draft, f"{shown} would be posted twice"
        shown.text, shown.buttons = markdown.plain(post.body), post.buttons
        shown.file, shown.is_draft = post.file and post.file.read(), is_draft
        return shown

    async def send(self, to, post):
        self._raise_fault(to.chat)
        shown = self._show(to, post, is_draft=False)
        thread = "" if to.thread else shown.thread
        return Sent(shown.id, int(shown.id), thread, loose=to.chat == OPEN_CHANNEL)

    async def draft(self, to, post):
        return self._show(to, post, is_draft=True).id

    async def edit(self, to, sent, post):
        self._raise_fault(to.chat)
        [shown] = [shown for shown in self.state.posts if shown.id == sent.id]
        shown.text, shown.buttons = markdown.plain(post.body), post.buttons

    async def history(self, to, after):
        self._raise_fault(f"history {to.chat}")
        yield [m for m in self.state.messages if m.address == to and m.order > after]

    async def download(self, attachment, max_bytes):
        return attachment.ref.encode()

    async def locate(self, chat):
        chat = chat.removeprefix("demo:")
        return Address(chat, direct=chat.startswith("dm-"))

    async def person_name(self, person):
        return person.removeprefix("demo:").title()

    async def chat_name(self, chat):
        return chat.removeprefix("demo:")

    def compose(self, person, text, chat="", thread="", topic="", **fields):
        """Add a message to the history: a DM, or else one in `thread` or that starts a thread."""
        order = self._take_order()
        if not chat:
            address = Address(f"dm-{person}", direct=True)
        elif chat == OPEN_CHANNEL:
            address, fields["loose"] = Address(chat, topic=topic), True
        else:
            address = Address(chat, thread or str(order))
        fields = {"addressed": True, "member": True, "sender_name": person.title()} | fields
        sender, id = f"demo:{person}", str(order)
        message = Message(
            id=id, order=order, address=address, sender=sender, text=text, anchor=id, **fields
        )
        self.state.messages.append(message)
        return message

    async def deliver(self, *arguments, **fields):
        await self.inbox.accept(message := self.compose(*arguments, **fields))
        return message

    async def click(self, person, post, label):
        [token] = [button.token for button in post.buttons if button.label == label]
        event = Click(
            chat=post.chat,
            sender=f"demo:{person}",
            token=token,
            sender_name=person.title(),
            member=True,
        )
        return await self.inbox.click(event)

    def get_texts(self, chat):
        return [post.text for post in self.state.posts if post.chat == chat]

    async def wait_for_post(self, chat, text, advance=lambda: None):
        """Return the latest post in `chat` that contains `text`, once there is one."""

        def find_post():
            posts = reversed(self.state.posts)
            return next((post for post in posts if post.chat == chat and text in post.text), None)

        return await wait_until(find_post, advance, lambda: (text, self.get_texts(chat)))


async def wait_until(condition, advance=lambda: None, describe=lambda: ""):
    """Return the first truthy result of `condition`, calling `advance` between attempts."""
    deadline = asyncio.get_running_loop().time() + 20
    while not (result := condition()):
        assert asyncio.get_running_loop().time() < deadline, f"Timed out: {describe()}"
        advance()
        await asyncio.sleep(0.005)
    return result
