"""Posts as Bot API parameters. Nothing here touches the network."""

from collections.abc import Sequence

from hellig.chat import Address, Button, Post
from hellig.chat.markdown import units
from hellig_telegram.api import Json
from hellig_telegram.ids import MessageRef
from hellig_telegram.render import render

LABEL_UNITS = 64
ROW_CHARACTERS = 30  # What a phone shows across one row of buttons.
NO_PREVIEW = '{"is_disabled":true}'


def truncate_text(text: str, max_units: int) -> str:
    if units(text) <= max_units:
        return text
    kept = text.encode("utf-16-le", "replace")[: 2 * (max_units - 1)]
    return kept.decode("utf-16-le", "ignore") + "…"


def build_target(to: Address) -> Json:
    if to.topic:
        return {"chat_id": to.chat, "message_thread_id": int(to.topic)}
    return {"chat_id": to.chat}


def build_content(post: Post) -> Json:
    """Return the parameters that a new message and an edit share."""
    text, entities = render(post.body)
    params: Json = {"text": text, "link_preview_options": NO_PREVIEW}
    if entities:
        params["entities"] = entities
    if post.buttons:
        params["reply_markup"] = {"inline_keyboard": _build_keyboard(post.buttons)}
    return params


def build_reply(to: Address, post: Post) -> Json:
    """Return the parameters that keep a post, and its answer, in the reply chain."""
    if to.direct:
        return {}
    params: Json = {}
    if anchor := MessageRef.parse(to.chat, post.anchor):
        reply = {"message_id": int(anchor.message), "allow_sending_without_reply": True}
        params["reply_parameters"] = reply
    if post.asks and not post.buttons:
        # `selective` picks the author of the message replied to: right only if they are asked.
        selective = anchor is not None and anchor.author == post.asked
        params["reply_markup"] = {"force_reply": True, "selective": selective}
    return params


def _build_keyboard(buttons: Sequence[Button]) -> list[list[Json]]:
    keys = [
        {"text": truncate_text(" ".join(label.split()), LABEL_UNITS) or "…", "callback_data": token}
        for label, token in ((button.label, button.token) for button in buttons)
    ]
    row_length = min(4, max(1, ROW_CHARACTERS // max(len(key["text"]) for key in keys)))
    return [keys[start : start + row_length] for start in range(0, len(keys), row_length)]
