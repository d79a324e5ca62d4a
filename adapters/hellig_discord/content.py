"""The text of a message payload, in whichever fields Discord carries it. It does no I/O."""

import re
from collections.abc import Iterator, Sequence

from hellig_discord.directory import Directory, get_display_name
from hellig_discord.rest import Json

TAG = re.compile(r"( ?)<(@!?|@&|#|a?:\w{1,32}:|/[\w -]{1,100}:)(\d{1,20})>([,:](?=\s))?( ?)")


def get_parts(payload: Json) -> list[Json]:
    """Return `payload`, followed by each message that it forwards."""
    if snapshots := payload.get("message_snapshots"):
        return [payload, *(snapshot["message"] for snapshot in snapshots)]
    return [payload]


def extract_text(part: Json) -> str:
    """Return the content, poll, embeds and components of `part`, one below the other."""
    content: str = part.get("content") or ""
    poll, embeds, components = part.get("poll"), part.get("embeds"), part.get("components")
    if not (poll or embeds or components):
        return content
    lines = [content]
    if poll:
        lines.append(_format_poll_media(poll["question"]))
        lines += (f"- {_format_poll_media(answer['poll_media'])}" for answer in poll["answers"])
    for embed in embeds or ():
        if not _is_link_preview(embed, content):
            lines += _extract_embed_lines(embed)
    lines += _extract_component_lines(components or ())
    return "\n".join(filter(None, lines))


def format_stickers(parts: Sequence[Json]) -> list[str]:
    return [
        f"[sticker: {sticker['name']}]"
        for part in parts
        for sticker in part.get("sticker_items") or ()
    ]


def replace_tags(
    text: str, users: Sequence[Json], directory: Directory, *, remove_bot_mention: bool
) -> str:
    """Replace Discord's tags in `text` with what its author saw."""
    names = {str(user["id"]): get_display_name(user, user.get("member")) for user in users}
    is_mention_removed = False

    def replace_tag(tag: re.Match[str]) -> str:
        nonlocal is_mention_removed
        before, prefix, id, punctuation, after = tag.groups("")
        role = directory.roles.get(id) if prefix == "@&" else None
        is_bot = prefix[0] == "@" and (role.bot_id if role else id) == directory.bot_id
        if is_bot and remove_bot_mention:
            is_mention_removed = True
            if tag.start() == 0 or text[tag.start() - 1].isspace():
                return before
            if punctuation or after:
                return punctuation + after
            return before if text[tag.end() : tag.end() + 1].isalnum() else ""
        if role:
            name = f"@{role.name}"
        elif prefix[0] == "@" and id in names:
            name = f"@{names[id]}"
        elif prefix == "#" and (channel := directory.channels.get(id)):
            name = f"#{channel.name}"
        elif prefix[-1] == ":":  # A custom emoji, or a link to a command.
            name = prefix[:-1] if prefix[0] == "/" else prefix.removeprefix("a")
        else:
            return tag[0]
        return before + name + punctuation + after

    result = TAG.sub(replace_tag, text)
    return result.strip() if is_mention_removed else result


def _format_poll_media(media: Json) -> str:
    return " ".join(filter(None, ((media.get("emoji") or {}).get("name"), media.get("text"))))


def _is_link_preview(embed: Json, content: str) -> bool:
    """Discord adds previews itself; with one appended, a URL would no longer bind as a URL."""
    if "://" not in content:
        return False
    # The preview of a social post is "rich" too, and its `url` may be rewritten.
    is_generated = embed.get("type", "rich") != "rich" or "content_scan_version" in embed
    return is_generated or bool(embed.get("url") and embed["url"] in content)


def _extract_embed_lines(embed: Json) -> Iterator[str]:
    yield (embed.get("author") or {}).get("name", "")
    yield from (embed.get(key, "") for key in ("title", "url", "description"))
    yield from (f"{field['name']}: {field['value']}" for field in embed.get("fields") or ())
    yield (embed.get("image") or {}).get("url", "")
    yield (embed.get("footer") or {}).get("text", "")


def _extract_component_lines(components: Sequence[Json]) -> Iterator[str]:
    """Yield text displays and media links. Buttons and menus are controls, not content."""
    for component in components:
        yield component.get("content", "")
        yield (component.get("media") or component.get("file") or {}).get("url", "")
        yield from _extract_component_lines(
            component.get("components") or component.get("items") or ()
        )
        if accessory := component.get("accessory"):
            yield from _extract_component_lines([accessory])
