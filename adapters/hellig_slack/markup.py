"""Decodes Slack's message markup to the text that was typed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from hellig_slack.api import Json

_TOKEN = re.compile(r"<([^<>|\s]+)(?:\|([^<>]*))?>")
_UNLABELLED_ID = re.compile(r"<[@#](\w+)\|?>")
_SCHEME_OR_TRAILING_SLASH = re.compile(r"^\w+:/*|/$")


def has_mention(markup: str, user: str) -> bool:
    return f"<@{user}>" in markup or f"<@{user}|" in markup


def find_unlabelled_ids(markup: str) -> set[str]:
    """Return the users and channels that `markup` refers to by id alone."""
    return set(_UNLABELLED_ID.findall(markup) if "<" in markup else ())


def remove_mention(markup: str, user: str) -> str:
    if "<" not in markup:
        return markup
    first, *rest = re.split(rf"<@{user}(?:\|[^<>]*)?>", markup)
    if not rest:
        return markup
    if not first.strip():
        rest[0] = re.sub(r"^[:,](?=\s)", "", rest[0])
    pieces = [first]
    for piece in rest:
        follows_space = pieces[-1][-1:] in ("", " ", "\xa0", "\n")
        pieces.append(piece[1:] if follows_space and piece[:1] in (" ", "\xa0") else piece)
    return "".join(pieces).strip()


def decode_markup(markup: str, names: Mapping[str, str]) -> str:
    """Undo Slack's link wrapping and escaping. `names` maps user and channel ids to names."""
    if "<" in markup:
        markup = _TOKEN.sub(lambda match: _decode_token(match[1], match[2], names), markup)
    if "&" not in markup:
        return markup
    return markup.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def restore_emoji(markup: str, blocks: Sequence[Json]) -> str:
    """Replace the `:codes:` that Slack put in `markup` with the characters that were typed."""
    if ":" not in markup or not (emoji := dict(_find_emoji(blocks))):
        return markup
    codes = "|".join(map(re.escape, sorted(emoji, key=len, reverse=True)))
    return re.sub(codes, lambda match: emoji[match[0]], markup)


def decode_emoji(element: Json) -> str:
    if not element.get("unicode"):  # A custom emoji.
        return f":{element.get('name')}:"
    return "".join(chr(int(code_point, 16)) for code_point in element["unicode"].split("-"))


def _find_emoji(elements: Sequence[Json]) -> Iterator[tuple[str, str]]:
    for element in elements:
        if element.get("type") == "emoji" and element.get("unicode"):
            tone = f":skin-tone-{element['skin_tone']}:" if element.get("skin_tone") else ""
            yield f":{element['name']}:{tone}", decode_emoji(element)
        yield from _find_emoji(element.get("elements") or ())


def _decode_token(target: str, label: str | None, names: Mapping[str, str]) -> str:
    sigil, id = target[0], target[1:]
    if sigil in "@#":
        return sigil + (label or names.get(id, id).replace("&", "&amp;")).removeprefix(sigil)
    if sigil == "!" and id.startswith("date^"):
        return label or ""
    if sigil == "!":
        return "@" + (label or id).removeprefix("@")
    if not label:
        return target.removeprefix("mailto:")
    if "…" in label and label.partition("…")[0] in target:  # Slack shortened a pasted URL.
        return target
    is_domain = target.startswith("http://") and "." in label and " " not in label
    if is_domain or target.startswith("tel:") or _normalize_url(label) == _normalize_url(target):
        return label
    return f"{label} ({target})"


def _normalize_url(url: str) -> str:
    """Slack normalizes the target of a pasted URL, and keeps what was typed as its label."""
    return _SCHEME_OR_TRAILING_SLASH.sub("", unquote(url)).lower()
