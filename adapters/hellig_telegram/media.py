"""Files and locations, which messages, polls and rich blocks all carry in the same form."""

import mimetypes
from typing import Any

from hellig.chat import Attachment
from hellig_telegram.api import Json
from hellig_telegram.ids import replace_surrogates

DEFAULT_MIME_TYPES = {
    "document": "application/octet-stream",
    "photo": "image/jpeg",
    "live_photo": "video/mp4",
    "video": "video/mp4",
    "animation": "video/mp4",
    "video_note": "video/mp4",
    "audio": "audio/mpeg",
    "voice": "audio/ogg",
    "voice_note": "audio/ogg",
}


class UnknownContentError(ValueError):
    """The content has a type that this adapter does not know."""


def parse_attachments(container: Json) -> list[Attachment]:
    """Return the files in `container`. An animation, which is also a document, counts once."""
    if (live_photo := container.get("live_photo")) and "photo" not in container:
        container = container | {"photo": live_photo.get("photo")}
    return [
        _parse_file(field, container[field])
        for field in DEFAULT_MIME_TYPES
        if container.get(field) and not (field == "animation" and "document" in container)
    ]


def _parse_file(field: str, file: Any) -> Attachment:
    if field == "photo":
        file = max(file, key=lambda size: size.get("width", 0))
    mime_type = str(file.get("mime_type") or DEFAULT_MIME_TYPES[field])
    name = file.get("file_name") or field + (mimetypes.guess_extension(mime_type) or "")
    size = int(file.get("file_size", 0))
    return Attachment(replace_surrogates(name), mime_type, size, str(file["file_id"]))


def format_location(location: Json) -> str:
    coordinates = (f"{location[axis]:f}" for axis in ("latitude", "longitude"))
    return ", ".join(number.rstrip("0").removesuffix(".") for number in coordinates)
