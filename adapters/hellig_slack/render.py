"""A document as the text fields of a Slack post."""

import re
from html import escape
from itertools import groupby
from typing import Any

from hellig.chat.markdown import Capacity, Dialect, Document, lay_out, localised, units, write

MAX_LENGTH = 4000  # `chat.update` takes no more, and any post may be edited.
MAX_BLOCKS = 49  # Of 50: one is left for buttons.

_PERSON = re.compile(r"slack(?:@\w+)?:([A-Za-z0-9_]+)")
# Slack may act on these even in code, where an entity would show undecoded.
_TOKEN = re.compile(
    r"<(?:[@#]\w|!(?:channel|everyone|here|group|subteam|date)|\w+:[^\s<>|]*\|)", re.IGNORECASE
)
_DIALECT = Dialect(
    special=r"[<>]|&(?=#?\w+;)|(?<![A-Za-z0-9])@(?=channel|everyone|here)",
    escapes={"<": "&lt;", ">": "&gt;", "&": "&amp;"},
    mention="<@{}>",
    unsafe_span=_TOKEN,
    unsafe_fence=_TOKEN,
)


def markdown(document: Document) -> str:
    """Return the text of a `markdown` block, which the streaming methods take too."""
    return write(document if document.bare else localised(document, _PERSON), _DIALECT)


def render(document: Document, *, blocks: bool = False) -> dict[str, Any]:
    """Return fields for `chat.postMessage`.

    Ask for `blocks` to add buttons, and for `chat.update`, which cannot turn mrkdwn off.
    """
    if not blocks and (bare := document.bare):
        return {"text": escape(bare, quote=False), "mrkdwn": False}
    text = _text(document)
    if not blocks and (document.plain or _is_prose(document)):
        return {"text": text, "mrkdwn": False}
    return {"text": text, "blocks": [{"type": "markdown", "text": markdown(document)}]}


def _is_prose(document: Document) -> bool:
    return all(Document((block,)).bare for block in document.blocks)


def _text(document: Document) -> str:
    """Return the words alone, which is also what a notification shows."""
    if text := document.bare:
        return escape(text, quote=False)
    pieces = []
    for lead, block in lay_out(localised(document, _PERSON)):
        pieces.append(lead)
        for run in block.runs:
            pieces.append(f"<@{run.person}>" if run.person else escape(run.text, quote=False))
    return "".join(pieces)


def _measure(document: Document) -> int:
    # Slack makes a block of each heading, rule and fence, and of each stretch between them.
    kinds = groupby(block.kind for block in document.blocks)
    blocks = sum(1 if kind == "text" else len(list(alike)) for kind, alike in kinds)
    return max(units(_text(document)), units(markdown(document)), blocks * MAX_LENGTH // MAX_BLOCKS)


CAPACITY = Capacity(MAX_LENGTH, _measure)
