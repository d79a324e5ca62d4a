"""Downloads and uploads."""

from zlib import crc32

import aiohttp

from hellig.chat import Attachment, File, Refused, RetryLater
from hellig_slack.api import ApiClient, Json, call_sdk
from hellig_slack.errors import classify_response
from hellig_slack.parse import ts_to_order

DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_read=30)


async def download_file(api: ApiClient, attachment: Attachment, max_bytes: int) -> bytes:
    size_error = Refused(f"the file is larger than {max_bytes:,} bytes")
    if attachment.size > max_bytes:
        raise size_error
    url, size = attachment.ref, attachment.size
    if url.isalnum():  # The id of a stub that could not be resolved on arrival.
        file = (await api.get("files.info", file=url)).get("file") or {}
        url, size = file.get("url_private", ""), file.get("size", 0)
    if not api.is_trusted_url(url, "files.slack.com"):
        raise Refused("the file is not hosted by Slack")
    data = bytearray()
    await api.authorize()
    try:
        # aiohttp drops the token on a redirect to another host.
        async with api.session.get(
            url, headers=api.auth_headers, proxy=api.sdk.proxy, timeout=DOWNLOAD_TIMEOUT
        ) as response:
            if response.status in (403, 404, 410):
                raise Refused(f"the file is deleted or not accessible (HTTP {response.status})")
            if response.status != 200:
                raise classify_response(response.status, response.headers)
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > max_bytes:
                    raise size_error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise RetryLater(f"the download was interrupted ({type(error).__name__})") from None
    if response.content_type == "text/html" and len(data) != size:
        raise Refused("Slack sent its login page: the app needs the scope files:read")
    return bytes(data)


async def upload_file(api: ApiClient, file: File, key: str, chat: str, thread: str) -> None:
    await api.authorize()
    request = api.sdk.files_upload_v2(
        channel=chat,
        thread_ts=thread or None,
        filename=file.name,
        title=file.name + _encode_key(key),
        content=file.read(),
    )
    await call_sdk(request)


def is_uploaded(own_posts: list[Json], file: File, key: str, *, after: int) -> bool:
    """Return whether `own_posts`, newest first, holds the upload of the post with `key`."""
    suffix = _encode_key(key)
    files = [shared for message in own_posts for shared in message.get("files") or ()]
    if any(str(shared.get("title")).endswith(suffix) for shared in files):
        return True
    # Without a key in its title, only the newest post after the order `after` can match.
    return any(
        shared.get("title") == file.name and shared.get("size") == file.size
        for message in own_posts[:1]
        if ts_to_order(message["ts"]) > after
        for shared in message.get("files") or ()
    )


def _encode_key(key: str) -> str:
    """Return a checksum of `key` in zero-width characters: an upload takes no metadata."""
    checksum = crc32(key.encode())
    return "".join(chr(0x2060 + (checksum >> shift & 3)) for shift in range(0, 32, 2))
