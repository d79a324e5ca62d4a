"""Builds the fields of outgoing requests from a `Post`, without network access."""

from html import escape

from hellig.chat import Address, Post, translate
from hellig.chat.markdown import Capacity, plain, split, units
from hellig_slack.api import Json
from hellig_slack.parse import get_anchor_thread
from hellig_slack.render import render

MAX_BUTTON_COUNT = 25
MAX_OPTION_COUNT = 100
MAX_LABEL_UNITS = 75
SECTION_CAPACITY = Capacity(3000, lambda part: units(escape(plain(part), quote=False)))


def get_thread(to: Address, post: Post) -> str:
    return get_anchor_thread(post.anchor) if to.direct else to.thread


def build_metadata(**tags: str) -> Json:
    return {"event_type": "hellig_post", "event_payload": tags}


def get_tags(message: Json) -> Json:
    """Return what `build_metadata` stored on a message from history."""
    return (message.get("metadata") or {}).get("event_payload") or {}


def build_content(post: Post, *, blocks: bool) -> Json:
    fields = render(post.body, blocks=blocks and not post.body.plain)
    if blocks and post.body.plain:  # Slack may have refused the Markdown block itself.
        fields = {"text": fields["text"], "blocks": _build_sections(post)}
    if post.buttons:
        actions = {"type": "actions", "elements": _build_controls(post)}
        fields["blocks"] = [*fields["blocks"], actions]
    return fields


def _build_sections(post: Post) -> list[Json]:
    parts = (escape(plain(part), quote=False) for part in split(post.body, SECTION_CAPACITY))
    return [{"type": "section", "text": _build_plain_text(part)} for part in parts]


def _build_plain_text(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def _build_controls(post: Post) -> list[Json]:
    options: list[Json] = [
        {"text": build_label(button.label, MAX_LABEL_UNITS), "value": button.token}
        for button in post.buttons
    ]
    if len(options) <= MAX_BUTTON_COUNT:
        return [{"type": "button", "action_id": option["value"], **option} for option in options]
    menu = {"type": "static_select", "action_id": "menu", "options": options}
    return [menu | {"placeholder": _build_plain_text(translate("Choose…"))}]


def build_label(text: str, max_units: int) -> Json:
    label = text.strip() or "…"
    if units(label) > max_units:
        prefix = label.encode("utf-16-le", "replace")[: 2 * (max_units - 1)]
        label = prefix.decode("utf-16-le", "ignore") + "…"
    return _build_plain_text(label)
