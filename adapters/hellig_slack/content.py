"""Collects a message's content from `text`, blocks, attachments and files, as Slack markup."""

from html import escape
from typing import Any

from msgspec import Struct, field

from hellig_slack.api import Json
from hellig_slack.markup import decode_emoji, remove_mention, restore_emoji

TEXT_SUBTYPES = frozenset(
    {None, "bot_message", "file_share", "me_message", "message_share"}
    | {"reply_broadcast", "thread_broadcast"}
)
CALL_SUBTYPES = frozenset({"huddle_thread", "sh_room_created", "sh_room_shared"})

_PLACEHOLDER_TEXT = "This content can't be displayed."  # Slack's `text` for some block messages.
_CONTAINER_TYPES = frozenset(
    {"alert", "card", "carousel", "container", "context", "header", "image", "rich_text"}
    | {"section", "video"}
)
_CONTAINER_KEYS = (
    *("title", "subtitle", "text", "body", "description", "fields", "elements", "blocks"),
    *("child_blocks", "alt_text", "url", "title_url", "image_url"),
)
_CONTROL_TYPES = frozenset({"actions", "context_actions", "divider", "input"})


class Content(Struct):
    text: str = ""
    quote: str = ""
    """The text of the messages that this one forwards or links to."""
    files: list[Json] = field(default_factory=list)
    unknown_shapes: list[str] = field(default_factory=list)
    is_complete: bool = True
    """False if a part, such as a huddle, has no text form."""


def extract_content(event: Json, bot_user: str) -> Content:
    """Return the content of the message `event`, without the mention of `bot_user`."""
    content = Content(files=list(event.get("files") or ()))
    if (subtype := event.get("subtype")) not in TEXT_SUBTYPES:
        content.is_complete = False  # Its `text` may be Slack's wording, not the sender's.
        if subtype not in CALL_SUBTYPES:
            content.unknown_shapes.append(f"subtype {subtype}")
    content.text = _render_body(event, content, bot_user)
    if attachments := event.get("attachments"):
        _add_attachments(attachments, content)
    return content


def _add_attachments(attachments: list[Json], content: Content) -> None:
    texts, quotes = [content.text], []
    for attachment in attachments:
        if attachment.get("is_share") or attachment.get("is_msg_unfurl"):
            quotes.append(_render_attachment(attachment, content))
        elif not (content.text and (attachment.get("original_url") or attachment.get("from_url"))):
            texts.append(_render_attachment(attachment, content))  # Not a preview of a typed link.
    content.text, content.quote = _join(texts, "\n\n"), _join(quotes, "\n\n")
    if not content.text:  # A forward with no comment is itself the message.
        content.text, content.quote = content.quote, ""


def _render_body(message: Json, content: Content, bot_user: str = "") -> str:
    text, blocks = message.get("text") or "", message.get("blocks") or ()
    text = "" if blocks and text == _PLACEHOLDER_TEXT else restore_emoji(text, blocks)
    text = remove_mention(text, bot_user)
    parts = [text]
    for block in blocks:
        # `text` repeats a rich_text block. For other blocks it is only a notification's summary.
        if not (text and block.get("type") == "rich_text"):
            parts.append(remove_mention(_render_node(block, content), bot_user))
    if len(parts) == 1:
        return text
    return _join(parts[1:] if any(text in part for part in parts[1:]) else parts)


def _render_attachment(attachment: Json, content: Content) -> str:
    content.files += attachment.get("files") or ()
    shared = [entry.get("message") or {} for entry in attachment.get("message_blocks") or ()]
    blocks = [block for each in (attachment, *shared) for block in each.get("blocks") or ()]
    title, link = attachment.get("title"), attachment.get("title_link")
    parts = [
        attachment.get("pretext"),
        f"{title} (<{link}>)" if title and link else title,
        _render_body({"text": attachment.get("text"), "blocks": blocks}, content),
        *(
            _join([entry.get("title"), entry.get("value")], ": ")
            for entry in attachment.get("fields") or ()
        ),
        attachment.get("image_url"),
        *(_render_attachment(nested, content) for nested in attachment.get("attachments") or ()),
    ]
    if (text := _join(parts)) or attachment.get("files"):
        return text
    if (fallback := attachment.get("fallback")) and fallback != "[no preview available]":
        return str(fallback)
    if url := attachment.get("from_url"):  # Such as a link to a message in a private channel.
        return f"<{url}>"
    content.is_complete = False
    content.unknown_shapes.append("attachment without text")
    return ""


def _render_node(node: Any, content: Content) -> str:
    """Return the markup for a block, a block element, or a list of either."""
    match node:
        case str():
            return escape(node, quote=False)
        case list():
            return _join([_render_node(child, content) for child in node])
        case {"type": "mrkdwn", "text": str(text)}:
            return text
        case {"type": "text" | "plain_text" | "raw_text" | "markdown", "text": str(text)}:
            return escape(text, quote=False)
        case {"type": "raw_number"}:
            return _render_node(str(node.get("text") or node.get("value")), content)
        case {"type": "link" | "message_mention" | "attachment_mention", "url": str(url)}:
            return (
                f"<{_join([_render_node(part, content) for part in (url, node.get('text'))], '|')}>"
            )
        case {"type": "user", "user_id": id}:
            return f"<@{id}>"
        case {"type": "channel", "channel_id": id}:
            return f"<#{id}>"
        case {"type": "usergroup", "usergroup_id": name} | {"type": "broadcast", "range": name}:
            return f"<!{name}>"
        case {"type": "emoji"}:
            return decode_emoji(node)
        case {"type": "date"} | {"type": "color"}:
            value = node.get("fallback") or node.get("value") or node.get("timestamp")
            return _render_node(str(value), content)
        case {"type": "rich_text_section" | "rich_text_quote" | "rich_text_preformatted" as kind}:
            text = "".join(_render_node(child, content) for child in node.get("elements") or ())
            if kind == "rich_text_quote":
                return "\n".join(f"&gt; {line}" for line in text.split("\n"))
            return f"```{text}```" if kind == "rich_text_preformatted" else text.removesuffix("\n")
        case {"type": "rich_text_list", "elements": list(items)}:
            indent, is_ordered = "    " * (node.get("indent") or 0), node.get("style") == "ordered"
            return "\n".join(
                f"{indent}{f'{number}.' if is_ordered else '•'} {_render_node(item, content)}"
                for number, item in enumerate(items, (node.get("offset") or 0) + 1)
            )
        case {"type": "table" | "data_table", "rows": list(rows)}:
            lines = ["\t".join(_render_node(cell, content) for cell in row) for row in rows]
            return _join([_render_node(node.get("caption"), content), *lines])
        case {"type": "call"}:
            content.is_complete = False
        case {"type": str(kind)} if kind not in _CONTROL_TYPES:
            text = _render_node([node.get(key) for key in _CONTAINER_KEYS], content)
            if kind not in _CONTAINER_TYPES:
                content.unknown_shapes.append(f"block {kind}")
                content.is_complete &= bool(text)
            return text
    return ""


def _join(parts: list[Any], separator: str = "\n") -> str:
    return separator.join(str(part) for part in parts if part)
