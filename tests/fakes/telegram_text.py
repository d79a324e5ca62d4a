"""How Telegram shows a message with entities."""

import re
from itertools import pairwise
from urllib.parse import urlsplit

from tests.fakes.reading import Reading, units

STYLES = {"bold": "bold", "italic": "italic", "strikethrough": "strike", "code": "code"}
OPAQUE = ("code", "pre", "text_link", "text_mention")
KNOWN = {*STYLES, *OPAQUE, "blockquote", "underline", "spoiler", "url", "mention", "bot_command"}
FOUND = re.compile(r"https?://[\w-]+\.[^\s<>\"]+|(?<!\w)@([A-Za-z0-9_]{4,32})(?!\w)")
EMPTY = re.compile(r"[\s\0-\x1f\u200b-\u200f\u202e\u2800\ufeff]*")


def read(payload):
    text = payload.get("text") or ""
    if payload.get("parse_mode"):
        raise ValueError("Bad Request: can't parse entities")
    if EMPTY.fullmatch(text):
        raise ValueError("Bad Request: message text is empty")
    if units(text) > 4096:
        raise ValueError("Bad Request: message is too long")
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("Bad Request: strings must be encoded in UTF-8")
    spans = locate(text, (payload.get("entities") or [])[:100])  # The rest are ignored.
    reading = Reading(text)
    for start, end, entity in spans:
        if entity["type"] == "pre":
            reading.code_blocks.append(text[start:end])
            reading.languages.append(entity.get("language", ""))
        elif entity["type"] == "text_link":
            reading.links.append(checked(entity["url"]))
        elif entity["type"] == "text_mention":
            reading.notified.append(str(entity["user"]["id"]))
        elif entity["type"] in STYLES:
            reading.styled.append((STYLES[entity["type"]], text[start:end]))
    opaque = [(start, end) for start, end, entity in spans if entity["type"] in OPAQUE]
    for found in FOUND.finditer(text):
        if found[1] and not any(a < found.end() and found.start() < b for a, b in opaque):
            reading.notified.append(found[1])
    reading.notified += re.findall(r"(?m)^tg://user\?id=(\d+)", "\n".join(reading.links))
    reading.notified = list(dict.fromkeys(reading.notified))
    for start, end, entity in reversed(spans):
        if entity["type"] == "text_mention":
            reading.text = f"{reading.text[:start]}@{entity['user']['id']}{reading.text[end:]}"
    reading.text = reading.text.strip(" \n")
    return reading


def locate(text, entities):
    """Turn UTF-16 offsets into indexes, refusing entities that Telegram could not apply."""
    indexes, offset = {0: 0}, 0
    for index, char in enumerate(text if entities else "", 1):
        offset += 2 if ord(char) > 0xFFFF else 1
        indexes[offset] = index
    spans = []
    for entity in entities:
        start, end = entity["offset"], entity["offset"] + entity["length"]
        if entity["type"] not in KNOWN:
            raise ValueError("Bad Request: can't parse entities: Unsupported type specified")
        if start >= end or start not in indexes or end not in indexes:
            raise ValueError("Bad Request: entity begins or ends outside a UTF-16 symbol")
        spans.append((indexes[start], indexes[end], entity))
    spans.sort(key=lambda span: span[:2])
    for kinds in (OPAQUE, ("blockquote",)):
        apart = [span for span in spans if span[2]["type"] in kinds]
        if any(one[1] > other[0] for one, other in pairwise(apart)):
            raise ValueError("Bad Request: can't parse entities: they cannot be nested")
    return spans


def checked(url):
    try:
        parts = urlsplit(url)
        web = parts.scheme in ("http", "https") and "." in (parts.hostname or "")
        if (web and parts.port != 0) or parts.scheme == "tg":
            return url
    except ValueError:
        pass
    raise ValueError(f"Bad Request: entity URL '{url}' is invalid: Wrong HTTP URL")
