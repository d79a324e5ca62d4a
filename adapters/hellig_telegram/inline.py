"""Formatted text as plain text, keeping the link targets and times that formatting hides."""

import re
from datetime import UTC, datetime

from hellig_telegram.api import Json

# Stands for a mention of the bot until it is removed. Valid Unicode cannot contain it.
MENTION_MARKER = "\udbff\udbff"
LITERAL_TYPES = ("code", "pre", "url", "email", "email_address")  # A mention in these is text.

_URL_DECORATION = re.compile(r"^(https?://|mailto:|tel:)|/$")


class MentionMatcher:
    """Recognises one bot's mentions."""

    def __init__(self, bot_user: Json) -> None:
        self._bot_id = bot_user["id"]
        username = re.escape(str(bot_user.get("username", "")))
        self.pattern = re.compile(rf"(?<![\w/])@{username}\b", re.IGNORECASE | re.ASCII)

    def matches_entity(self, entity: Json) -> bool:
        return bool(entity["type"] == "text_mention" and entity["user"]["id"] == self._bot_id)


def format_hidden_value(entity: Json, label: str) -> str:
    """Return the suffix for `label` that shows its entity's link target or time, if any."""
    if entity["type"] == "date_time" and "unix_time" in entity:
        return f" ({datetime.fromtimestamp(entity['unix_time'], UTC):%Y-%m-%dT%H:%M:%SZ})"
    target = entity.get("url") or entity.get("email_address") or entity.get("phone_number")
    if target and _URL_DECORATION.sub("", target) != _URL_DECORATION.sub("", label):
        return f" ({target})"
    return ""


def apply_entities(text: str, entities: list[Json] | None, mentions: MentionMatcher | None) -> str:
    """Return `text` with hidden values shown, and `MENTION_MARKER` for each of `mentions`."""
    spans = [m.span() for m in mentions.pattern.finditer(text)] if mentions and "@" in text else []
    edits = []
    for entity in entities or ():
        is_mention = mentions is not None and mentions.matches_entity(entity)
        hides_mention = bool(spans) and entity["type"] in LITERAL_TYPES
        if not (is_mention or hides_mention or entity["type"] in ("text_link", "date_time")):
            continue
        start = _convert_offset(text, entity["offset"])
        end = _convert_offset(text, entity["offset"] + entity["length"])
        if is_mention or hides_mention:
            spans = [span for span in spans if not start <= span[0] < end]
            spans += [(start, end)] * is_mention
        else:
            edits.append((end, end, format_hidden_value(entity, text[start:end])))
    edits += [(start, end, MENTION_MARKER) for start, end in spans]
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def remove_mentions(text: str) -> str:
    """Remove each `MENTION_MARKER`, with the one space that separated it."""
    while MENTION_MARKER in text:
        before, _, after = text.rpartition(MENTION_MARKER)
        if not before.strip():
            text = re.sub(r"^(?:[,:](?=\s|$))?\s*", "", after)
        elif not after.strip():
            text = before.rstrip()
        elif before[-1].isspace() and after[0] == " ":
            text = before + after[1:]
        else:
            text = (before if after[0].isalnum() else before.removesuffix(" ")) + after
    return text


def _convert_offset(text: str, offset: int) -> int:
    """Convert an offset in UTF-16 code units to an index into `text`."""
    return len(text.encode("utf-16-le", "replace")[: 2 * offset].decode("utf-16-le", "replace"))
