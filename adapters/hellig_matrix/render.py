"""A document as the content of an `m.room.message` event."""

import json
import re
from html import escape
from urllib.parse import quote

from hellig.chat import Button, markdown
from hellig.chat.markdown import Block, Document, Run
from hellig_matrix.client import Json

CHOICE_KEYS = (*(f"{digit}\ufe0f\u20e3" for digit in range(1, 10)), "\U0001f51f")  # Keycaps 1-10.
MAX_LABEL_LENGTH = 80

_PERSON = re.compile(r"matrix:(@[!-~]+:[!-~]+)")
_TAGS = {
    markdown.CODE: "code",
    markdown.STRIKE: "del",
    markdown.ITALIC: "em",
    markdown.BOLD: "strong",
}
_CLOSING_TAGS = {"blockquote": "</blockquote>", "ul": "</li></ul>", "ol": "</li></ol>"}


def render_content(document: Document, buttons: tuple[Button, ...] = ()) -> Json:
    if buttons:
        lines = [
            f"{key} {_clip_label(b.label)}" for key, b in zip(CHOICE_KEYS, buttons, strict=False)
        ]
        document = Document((*document.blocks, Block((Run("\n".join(lines)),))), document.plain)
    # With `m.mentions` present, a name or "@room" in the text notifies nobody.
    if (text := document.bare) is not None:
        return {"msgtype": "m.text", "body": text, "m.mentions": {}}
    document = markdown.localised(document, _PERSON)
    # Not m.notice, the convention for bots: the default push rules silence it, mentions included.
    return {
        "msgtype": "m.text",
        "body": markdown.plain(markdown.unstyled(document)),
        "format": "org.matrix.custom.html",
        "formatted_body": _render_html(document),
        "m.mentions": {"user_ids": markdown.mentions(document)},
    }


def _clip_label(label: str) -> str:
    label = " ".join(label.split())
    return label if len(label) <= MAX_LABEL_LENGTH else label[: MAX_LABEL_LENGTH - 1] + "…"


def _render_html(document: Document) -> str:
    parts: list[str] = []
    containers: list[str] = []  # The open quotes and lists, outermost first.
    for block in document.blocks:
        for depth, mark in enumerate(block.margin):
            tag = {">": "blockquote", "-": "ul"}.get(mark[0], "ul" if mark.isspace() else "ol")
            current = containers[depth] if depth < len(containers) else ""
            if (mark.isspace() and current in ("ul", "ol")) or tag == current == "blockquote":
                continue
            while len(containers) > depth + (tag == current):
                parts.append(_CLOSING_TAGS[containers.pop()])
            if tag == current:
                parts.append("</li><li>")
                continue
            start = f' start="{mark.rstrip(".) ")}"' if tag == "ol" else ""
            parts.append(f"<{tag}{start}>" + ("" if tag == "blockquote" else "<li>"))
            containers.append(tag)
        while len(containers) > len(block.margin):
            parts.append(_CLOSING_TAGS[containers.pop()])
        parts.append(_render_block(block, starts_item=bool(parts) and parts[-1].endswith("<li>")))
    return "".join([*parts, *(_CLOSING_TAGS[tag] for tag in reversed(containers))])


def _render_block(block: Block, *, starts_item: bool) -> str:
    if block.kind == "rule":
        return "<hr>"
    if block.kind == "code":
        language = f' class="language-{escape(block.language)}"' if block.language else ""
        return f"<pre><code{language}>{escape(block.text, quote=False)}</code></pre>"
    html = "".join(map(_render_run, block.runs))
    if block.kind == "heading":
        return f"<h{block.level}>{html}</h{block.level}>"
    return html if starts_item else f"<p>{html}</p>"


def _render_run(run: Run) -> str:
    html = escape(run.text, quote=False).replace("\n", "<br>")
    for style, tag in _TAGS.items():
        if run.style & style:
            html = f"<{tag}>{html}</{tag}>"
    url = f"https://matrix.to/#/{quote(run.person, safe='@:')}" if run.person else run.link
    return f'<a href="{escape(url)}">{html}</a>' if url else html


# An event holds 65,536 bytes. Encryption adds a third, and ten labels take up to 19,200.
CAPACITY = markdown.Capacity(6000, lambda document: len(json.dumps(render_content(document))) // 4)
