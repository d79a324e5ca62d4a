"""The files of a message: their descriptions, and their download."""

from hellig.chat import Attachment, Refused
from hellig_discord.content import get_parts
from hellig_discord.errors import Rejected
from hellig_discord.rest import Json, Rest


def parse_attachments(payload: Json) -> tuple[Attachment, ...]:
    """Return the attachments of `payload` and of the messages that it forwards."""
    if not (payload.get("attachments") or payload.get("message_snapshots")):
        return ()
    return tuple(
        parse_attachment(file, f"/channels/{payload['channel_id']}/messages/{payload['id']}")
        for file in _get_files(payload)
    )


def parse_attachment(file: Json, message_path: str) -> Attachment:
    """`message_path` is empty for an upload in a modal, which belongs to no message."""
    return Attachment(
        file["filename"],
        (file.get("content_type") or "application/octet-stream").partition(";")[0],
        file.get("size", 0),
        f"{message_path} {file['id']} {file['url']}",
    )


async def download_attachment(rest: Rest, attachment: Attachment, max_bytes: int) -> bytes:
    if attachment.size > max_bytes:
        raise Refused(f"the file is larger than {max_bytes} bytes")
    message_path, file_id, url = attachment.ref.split(" ", 2)
    data = await rest.download(url, max_bytes, may_be_expired=True)
    if data is None and message_path:  # Links expire; reading the message again gives a new one.
        try:
            files = _get_files(await rest.get(message_path))
        except Rejected:
            files = []
        if url := next((file["url"] for file in files if str(file["id"]) == file_id), ""):
            data = await rest.download(url, max_bytes, may_be_expired=False)
    if data is None:
        raise Refused("the file is no longer on Discord")
    return data


def _get_files(payload: Json) -> list[Json]:
    return [file for part in get_parts(payload) for file in part.get("attachments") or ()]
