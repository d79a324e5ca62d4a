"""A `rich_message` as plain text and attachments."""

import textwrap
from collections.abc import Iterable
from typing import Any

from hellig.chat import Attachment
from hellig_telegram.api import Json
from hellig_telegram.inline import (
    LITERAL_TYPES,
    MENTION_MARKER,
    MentionMatcher,
    format_hidden_value,
)
from hellig_telegram.media import UnknownContentError, format_location, parse_attachments


class RichFormatter:
    """Formats the blocks of one message, collecting its files in `attachments`."""

    def __init__(self, mentions: MentionMatcher | None) -> None:
        self._mentions = mentions
        self.attachments: list[Attachment] = []

    def format_blocks(self, blocks: list[Json]) -> str:
        return join_lines(map(self._format_block, blocks))

    def _format_block(self, block: Json) -> str:
        caption, credit = block.get("caption", ""), block.get("credit")
        if caption and block["type"] != "table":  # A table's caption is inline text.
            caption, credit = caption["text"], caption.get("credit")
        lines = [self._format_body(block), self._format_text(caption)]
        return join_lines([*lines, credit and f"— {self._format_text(credit)}"])

    def _format_body(self, block: Json) -> str:
        match block["type"]:
            case "paragraph" | "heading" | "footer" | "thinking":
                return self._format_text(block["text"])
            case "pre":
                return self._format_text(block["text"], is_literal=True)
            case "mathematical_expression":
                return str(block["expression"])
            case "divider":
                return "---"
            case "anchor":
                return ""
            case "list":
                return join_lines(map(self._format_item, block["items"]))
            case "blockquote":
                return textwrap.indent(self.format_blocks(block["blocks"]), "> ")
            case "pullquote":
                return textwrap.indent(self._format_text(block["text"]), "> ")
            case "collage" | "slideshow":
                return self.format_blocks(block["blocks"])
            case "details":
                summary = self._format_text(block["summary"])
                return join_lines([summary, self.format_blocks(block["blocks"])])
            case "table":
                return "\n".join(
                    " | ".join(self._format_text(cell.get("text", "")) for cell in row)
                    for row in block["cells"]
                )
            case "map":
                return format_location(block["location"])
            case "animation" | "audio" | "photo" | "video" | "voice_note":
                self.attachments += parse_attachments(block)
                return ""
        raise UnknownContentError(f"rich block type {block['type']!r}")

    def _format_item(self, item: Json) -> str:
        checkbox = format_checkbox(item.get("is_checked")) if item.get("has_checkbox") else ""
        body = self.format_blocks(item["blocks"]).replace("\n", "\n  ")
        return " ".join(filter(None, [item.get("label", "-"), checkbox, body]))

    def _format_text(self, node: Any, *, is_literal: bool = False) -> str:
        mentions = None if is_literal else self._mentions
        match node:
            case str():
                return mentions.pattern.sub(MENTION_MARKER, node) if mentions else node
            case list():
                return "".join(self._format_text(child, is_literal=is_literal) for child in node)
            case {"type": "text_mention"} if mentions and mentions.matches_entity(node):
                return MENTION_MARKER
            case {"type": "anchor"}:
                return ""
            case {"alternative_text": str(text)} | {"expression": str(text)}:
                return text
            case {"type": node_type, "text": child}:
                text = self._format_text(child, is_literal=is_literal or node_type in LITERAL_TYPES)
                # Without a sign, 10² would read as 102.
                sign = {"superscript": "^", "subscript": "_"}.get(node_type, "")
                return sign + text + format_hidden_value(node, text)
        raise UnknownContentError(f"rich text type {node.get('type')!r}")


def format_checkbox(is_checked: object) -> str:
    return "[x]" if is_checked else "[ ]"


def join_lines(lines: Iterable[str | None]) -> str:
    return "\n".join(filter(None, lines))
