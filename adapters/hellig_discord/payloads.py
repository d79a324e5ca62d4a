"""A post as the JSON that Discord takes."""

from collections.abc import Sequence

from hellig.chat import Button, Post, define_message, translate
from hellig.chat.markdown import mentions, plain
from hellig_discord.render import render
from hellig_discord.rest import Json

MAX_LENGTH = 2000
SUPPRESS_EMBEDS = 4
ROW, BUTTON, GREY = 1, 2, 2
CONTENT_FIELDS = "content", "flags", "allowed_mentions", "components", "attachments"
HOW_TO_ANSWER = define_message("To answer, reply to this message or mention me.")


def truncate_text(text: str, length: int) -> str:
    """Shorten text to `length` UTF-16 units."""
    units = text.encode("utf-16-le", "replace")
    if len(units) <= 2 * length:
        return text
    return units[: 2 * (length - 1)].decode("utf-16-le", "ignore") + "…"


def build_payload(post: Post, *, notify: bool = False, explain: bool = False) -> Json:
    """With `explain`, a question says how to answer a bot that cannot read every message."""
    content = render(post.body)
    if (
        explain
        and truncate_text(longer := f"{content}\n\n{translate(HOW_TO_ANSWER)}", MAX_LENGTH)
        == longer
    ):
        content = longer
    # Edits need these too: without them Discord falls back to pinging and unfurling.
    body: Json = {"content": content, "flags": SUPPRESS_EMBEDS, "allowed_mentions": {"parse": []}}
    if notify and (people := mentions(post.body)):
        ids = [person[8:] for person in people if person.startswith("discord:")]
        if users := [id for id in dict.fromkeys(ids) if id.isdecimal()]:
            body["allowed_mentions"]["users"] = users[:100]
    body["components"] = build_button_rows(post.buttons) if post.buttons else []
    if post.file:
        body["attachments"] = [{"id": "0", "filename": post.file.name}]
    return body


def build_button_rows(buttons: Sequence[Button]) -> list[Json]:
    built = [
        {
            "type": BUTTON,
            "style": GREY,
            "label": truncate_text(button.label.strip(), 80) or "…",
            "custom_id": button.token,
        }
        for button in buttons
    ]
    return [{"type": ROW, "components": built[i : i + 5]} for i in range(0, len(built), 5)]


def build_thread_fields(post: Post, title: str = "") -> Json:
    """Return the fields of a new thread, named `title` or else after the text of `post`."""
    words = (title or plain(post.body)[:200]).split()
    name = truncate_text(" ".join(words), 80) or translate("Conversation")
    return {"name": name, "auto_archive_duration": 1440}


def get_content_fields(body: Json) -> Json:
    """Return the fields of `body` that an edit or a forum post takes."""
    return {key: body[key] for key in CONTENT_FIELDS if key in body}


def has_same_content(message: Json, body: Json) -> bool:
    """Return whether `message` has the text, buttons and file count that `body` would post."""

    def get_signature(payload: Json) -> tuple[object, ...]:
        rows = payload.get("components", ())
        tokens = [button.get("custom_id") for row in rows for button in row["components"]]
        return payload["content"].strip(), tokens, len(payload.get("attachments", ()))

    return get_signature({**body, **message}) == get_signature(body)
