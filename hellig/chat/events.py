"""What adapters and the engine say to each other. Ids are the platform's own, as strings."""

from collections.abc import Callable

from msgspec import Struct

from hellig.chat.markdown import Document
from hellig.values import File


class Address(Struct, frozen=True, omit_defaults=True):
    """Where a conversation goes on."""

    chat: str
    """The bare id of the DM or channel, which has one Session. A private thread is its own."""
    thread: str = ""
    """The thread inside the chat. Empty in a DM, and in a channel until there is a thread."""
    topic: str = ""
    """A part of the chat that posts must stay in, such as a Telegram topic."""
    direct: bool = False
    """A DM: every message addresses the bot, and nobody else is there."""


class Attachment(Struct, frozen=True):
    name: str
    type: str
    size: int
    ref: str
    """What the adapter needs to download it. This is stored, so it never holds a token."""


class Message(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something a person wrote. Adapters drop edits and whatever bots write."""

    id: str
    """Identical on every redelivery and in history; unique within the chat."""
    order: int
    """Rises with the platform's message ids in this chat, like `Sent.order`. 0: it has none."""
    address: Address
    """Where a conversation that this message starts would go on."""
    sender: str
    """A person id, such as `slack:U123`."""
    text: str
    """As typed: escaping undone, our own mention removed, `/cmd@us` as `/cmd`."""
    addressed: bool = False
    """A DM, a mention of the bot, a reply to one of its posts, or a native command."""
    loose: bool = False
    """Written in the open chat of a platform where reply chains can stand in for threads."""
    reply_to: str = ""
    """The id of the message that a loose one, or one in a DM, replies to."""
    anchor: str = ""
    """Opaque. It comes back in `Post.anchor`, so that the bot can reply to this message."""
    sender_name: str = ""
    chat_name: str = ""
    server: str = ""
    """A wider id that `HELLIG_ALLOW` may admit, such as `discord:<guild>`."""
    member: bool = False
    """The sender belongs to the workspace that owns the bot, so is admitted by default."""
    attachments: tuple[Attachment, ...] = ()
    sent_at: float = 0
    """Unix time on the platform's clock. Deadlines and rate limits go by it. 0: unknown."""
    quote: str = ""
    """The text of the message that this one replies to, or of its thread's parent."""
    notice: str = ""
    """Set if the content could not be read: the sender gets this text, and nothing is bound.
    It is in English, from `define_message`; the engine translates it."""
    locale: str = ""
    """The sender's language setting, such as `pt-BR`, if the platform gives it."""


class Click(Struct, frozen=True, kw_only=True):
    """A press on a button, or a pick from a menu."""

    chat: str
    sender: str
    token: str
    """The `Button.token`, as the platform returned it: not to be trusted."""
    sender_name: str = ""
    server: str = ""
    member: bool = False
    sent_at: float = 0
    """Unix time on the platform's clock. Deadlines go by it. 0: unknown."""
    locale: str = ""
    trigger: str = ""
    """Opaque, and never stored. It comes back in `SupportsForms.open_form`."""


class Button(Struct, frozen=True):
    label: str
    """Plain text of any length; the adapter shortens it to fit."""
    token: str
    """At most 32 ASCII characters, unique within its post."""


class Post(Struct, frozen=True, kw_only=True):
    """One message to show, already split to fit."""

    key: str
    """At most 25 ASCII characters, identical on every attempt at this post."""
    body: Document
    buttons: tuple[Button, ...] = ()
    file: File | None = None
    """Its bytes are in memory. A post with a file has no buttons, and a short or empty body."""
    anchor: str = ""
    """From the latest message that the conversation took in."""
    asks: bool = False
    """The post is a question, so its readers need a way to reply."""
    asked: str = ""
    """The one person who may answer. Empty when several may."""
    aside: bool = False
    """A notice outside any conversation: open no thread for it."""
    tried_at: float | None = None
    """When an earlier attempt of unknown outcome began (Unix time): look before posting."""
    still_ours: Callable[[], bool] = lambda: True
    """Ask after such a look: meanwhile the thread may have gone to another replica."""
    draft: str = ""
    """The handle from `Streams.draft` for the preview that this post replaces."""


class Sent(Struct, frozen=True):
    id: str
    """What `Edits.edit` takes, and what a loose reply to this post has in `reply_to`."""
    order: int
    thread: str = ""
    """The thread that the conversation goes on in, if this post began it."""
    loose: bool = False
    """Posted in the open chat, so answers will arrive as loose messages."""


class Command(Struct, frozen=True):
    """A flow or a built-in command, for the platform's own command menu."""

    name: str
    description: str
    options: tuple[str, ...] = ()
    """Keys that `key=value` may give. A native command arrives as `/name key="value"`."""
