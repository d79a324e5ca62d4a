"""All that an adapter imports from Hellig."""

from hellig.chat.adapter import (
    Adapter,
    Downloads,
    Edits,
    Finding,
    HelpsSetUp,
    Inbox,
    KeepsHistory,
    Limits,
    LooksUp,
    Needs,
    Rate,
    ShowsTyping,
    Streams,
    SupportsEphemeral,
    SupportsGroups,
    SupportsHttpRoutes,
    SupportsMentionHistory,
    TakesWebhooks,
)
from hellig.chat.events import Address, Attachment, Button, Click, Command, Message, Post, Sent
from hellig.chat.failures import (
    BadFormat,
    Moved,
    Refused,
    RetryLater,
    UnlistableGroupError,
    Unreachable,
)
from hellig.chat.forms import FieldValue, Form, FormLimits, FormResult, SupportsForms
from hellig.chat.requests import Requester, Response
from hellig.errors import ConfigError
from hellig.fields import Field
from hellig.locales import define_message, translate
from hellig.secrets import contains_secret
from hellig.text import literal
from hellig.timeouts import SharedTimeout
from hellig.values import File

__all__ = [
    "Adapter",
    "Address",
    "Attachment",
    "BadFormat",
    "Button",
    "Click",
    "Command",
    "ConfigError",
    "Downloads",
    "Edits",
    "Field",
    "FieldValue",
    "File",
    "Finding",
    "Form",
    "FormLimits",
    "FormResult",
    "HelpsSetUp",
    "Inbox",
    "KeepsHistory",
    "Limits",
    "LooksUp",
    "Message",
    "Moved",
    "Needs",
    "Post",
    "Rate",
    "Refused",
    "Requester",
    "Response",
    "RetryLater",
    "Sent",
    "SharedTimeout",
    "ShowsTyping",
    "Streams",
    "SupportsEphemeral",
    "SupportsForms",
    "SupportsGroups",
    "SupportsHttpRoutes",
    "SupportsMentionHistory",
    "TakesWebhooks",
    "UnlistableGroupError",
    "Unreachable",
    "contains_secret",
    "define_message",
    "literal",
    "translate",
]
