"""How Slack shows a post. Where its rules are not documented, this assumes the worst."""

import json
import re
from itertools import groupby

from markdown_it import MarkdownIt

from tests.fakes.reading import Reading, units

MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
MARKDOWN.normalizeLinkText = str
STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
PING = re.compile(r"<(?:@(\w+)|!(?:channel|everyone|here|group|subteam\^\w+))(?:\|[^<>]*)?>")
BARE_PING = re.compile(r"(?<![\w\\])@(?:channel|everyone|here)\b")
TOKEN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
MRKDWN = re.compile(r"```\n?(.+?)\n?```|(?<!\w)([*_~`])(?=\S)([^\n]+?)(?<=\S)\2(?!\w)", re.S)


def read(payload):
    reading = Reading()
    text = payload.get("text") or ""
    blocks = payload.get("blocks") or []
    blocks = json.loads(blocks) if isinstance(blocks, str) else blocks
    if payload.get("markdown_text"):
        if text or blocks:
            raise ValueError("markdown_text_conflict")
        blocks = [{"type": "markdown", "text": payload["markdown_text"]}]
    if not blocks and not text.strip():
        raise ValueError("no_text")
    if units(text) > 4000:
        raise ValueError("msg_too_long")
    if sum(units(block["text"]) for block in blocks if block["type"] == "markdown") > 12000:
        raise ValueError("msg_blocks_too_long")
    note_pings(text, reading)
    if not blocks:
        formatted = str(payload.get("mrkdwn", True)).lower() not in ("false", "0")
        reading.text = read_text(text, reading, formatted)
        return reading
    shown = [part for block in blocks for part in read_block(block, reading)]
    if len(shown) > 50:
        raise ValueError("invalid_blocks")
    reading.text = "\n\n".join(filter(None, shown))
    return reading


def note_pings(text, reading):
    for match in PING.finditer(text):
        if (who := match[1] or "everyone") not in reading.notified:
            reading.notified.append(who)


def read_text(text, reading, formatted):
    def token(match):
        target, label = match.groups()
        if label and "://" in target:
            reading.links.append(target)
        return label or target.replace("!", "@", target.startswith("!"))

    def styled(match):
        if match[1]:
            reading.code_blocks.append(decode(match[1]))
            reading.languages.append("")
        return match[1] or match[3]

    text = TOKEN.sub(token, text)
    return decode(MRKDWN.sub(styled, text) if formatted else text)


def decode(text):
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def read_block(block, reading):
    """Return the text of each block that this one becomes."""
    if block["type"] == "markdown":
        return read_markdown(block["text"], reading)
    texts = []
    for part in block["elements"] if block["type"] == "context" else [block.get("text")]:
        if part and "text" in part:
            if not 0 < units(part["text"]) <= 3000:
                raise ValueError("invalid_blocks")
            if part["type"] == "mrkdwn":
                note_pings(part["text"], reading)
            texts.append(read_text(part["text"], reading, part["type"] == "mrkdwn"))
    return [" ".join(texts)]


def read_markdown(source, reading):
    if not source.strip():
        raise ValueError("invalid_blocks")
    note_pings(source, reading)  # Even in code.
    source = re.sub(r"<@(\w+)>", "\u2e02@\\1\u2e03", source)  # Punctuation at both ends.
    lines = source.split("\n")
    parts, lists, marker, gap = [], [], "", ""
    tokens = MARKDOWN.parse(source)
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.map:
            gap = "\n" if lines[token.map[0] - 1].strip("> ") else "\n\n"
        if token.type.endswith("_list_open"):
            lists.append(token.attrs.get("start", 1) if token.tag == "ol" else None)
        elif token.type.endswith("_list_close"):
            lists.pop()
        elif token.type == "list_item_open":
            marker = marker or "  " * (len(lists) - 1)
            marker += "• " if lists[-1] is None else f"{lists[-1]}{token.markup} "
            lists[-1] = None if lists[-1] is None else lists[-1] + 1
        elif token.type == "inline":
            if BARE_PING.search(re.sub(r"(`+).*?\1|://\S+", "", token.content)):
                note_pings("<!here>", reading)
            text = marker + read_inline(token.children, reading)
            parts.append((before.type == "heading_open", gap + text))
            marker = ""
        elif token.type in ("fence", "code_block"):
            reading.code_blocks.append(token.content.removesuffix("\n"))
            reading.languages.append(token.info)
            parts.append((True, gap + (marker and marker.rstrip() + "\n") + token.content[:-1]))
            marker = ""
        elif token.type == "hr":
            parts.append((True, gap + "———"))
    count = sum(len(list(group)) if apart else 1 for apart, group in groupby(p[0] for p in parts))
    return ["".join(text for _, text in parts).lstrip("\n")] + [""] * (count - 1)


def read_inline(tokens, reading):
    text, starts = "", []
    for token in tokens:
        if token.type in ("link_open", "image") and token.markup != "autolink":
            reading.links.append(token.attrs.get("href") or token.attrs["src"])
        if token.tag in STYLES and token.nesting > 0:
            starts.append(len(text))
        elif token.tag in STYLES:
            reading.styled.append((STYLES[token.tag], text[starts.pop() :]))
        elif token.type == "code_inline":
            reading.styled.append(("code", token.content))
        text += "\n" if token.tag == "br" else re.sub("[\u2e02\u2e03]", "", token.content)
    return text
