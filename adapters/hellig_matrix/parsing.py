"""The content of a received event. Any member can send any JSON, so its shape is validated."""

import html
import re
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct, field

from hellig_matrix.client import Json

FILE_TYPES = ("m.file", "m.image", "m.audio", "m.video")

_EVENT_ID = re.compile(r"\$[!-{}~]{1,254}")
_PILL = re.compile(
    r"""<a\s[^<>]{0,200}?href=["']https://matrix\.to/#/([^"'?<>]++)[^<>]*+>([^<]{0,300}+)</a>"""
)
_REPLY_FALLBACK = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n")
_CODE = r"(?P<code>```.*?```|`[^`\n]+`)"


class _Reply(Struct):
    event_id: str = ""


class Relation(Struct):
    rel_type: str | None = None
    event_id: str = ""
    key: str = ""
    is_falling_back: bool = False
    reply: _Reply | None = field(default=None, name="m.in_reply_to")

    @property
    def thread_id(self) -> str:
        return validate_event_id(self.event_id) if self.rel_type == "m.thread" else ""

    @property
    def reply_to(self) -> str:
        is_reply = self.reply and not self.is_falling_back
        return validate_event_id(self.reply.event_id) if self.reply and is_reply else ""


class _Mentions(Struct):
    user_ids: list[str] = []


class _FileInfo(Struct):
    mimetype: str | None = None
    size: int | None = None


class Content(Struct):
    msgtype: str = ""
    body: str = ""
    formatted_body: str | None = None
    filename: str | None = None
    info: _FileInfo | None = None
    geo_uri: str = ""
    mentions: _Mentions | None = field(default=None, name="m.mentions")
    relates_to: Relation | None = field(default=None, name="m.relates_to")

    @property
    def relation(self) -> Relation:
        return self.relates_to or Relation()

    @property
    def text(self) -> str:
        if self.msgtype in FILE_TYPES and self.filename in (None, self.body):
            return ""  # The body is the file's name, not a caption.
        if self.msgtype == "m.location":
            return self.geo_uri.removeprefix("geo:").partition(";")[0].replace(",", ", ")
        return _REPLY_FALLBACK.sub("", self.body) if self.relation.reply else self.body


def validate_event_id(event_id: str) -> str:
    return event_id if _EVENT_ID.fullmatch(event_id) else ""


def parse_content(event: Json) -> Content:
    """Return the content of `event`, or an empty one if it is malformed."""
    try:
        return msgspec.convert(event["content"], Content, strict=False)
    except msgspec.ValidationError, UnicodeError:
        return Content()


def remove_mention(content: Content, user_id: str, display_name: str) -> tuple[str, bool]:
    """Return the text without the first mention of `user_id`, and whether it is mentioned."""
    formatted = (content.formatted_body or "").rpartition("</mx-reply>")[2]
    labels = [
        html.unescape(text) for to, text in _PILL.findall(formatted) if unquote(to) == user_id
    ]
    names = "|".join(re.escape(name) for name in (user_id, *labels[:1]) if name.strip())
    # A pill is a Markdown link or a bare name in the body. Terminal clients write "name: ".
    patterns = [
        rf"\[[^\[\]\n]*\]\(https://matrix\.to/#/(?:{re.escape(user_id)}|{_encode(user_id)})\)",
        rf"(?<![\w/@])@?(?:{names})(?!\w|[.-]\w)",
    ]
    if display_name:
        patterns.append(
            rf"\A@?(?i:{re.escape(display_name)})(?=:\s)|\A@(?i:{re.escape(display_name)})(?!\S)"
        )
    text = content.text
    for match in re.finditer(rf"{_CODE}|(?:{'|'.join(patterns)})[:,]?[ \t]*", text, re.DOTALL):
        if not match["code"]:
            return (text[: match.start()] + text[match.end() :]).strip(), True
    return text, bool(labels) or bool(content.mentions and user_id in content.mentions.user_ids)


def _encode(user_id: str) -> str:
    return re.escape(quote(user_id, safe=""))
