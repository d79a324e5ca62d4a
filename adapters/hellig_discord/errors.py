"""Classifies Discord's error responses. Only the codes listed here are final."""

import json

from hellig.chat import BadFormat, Refused, Response, RetryLater, Unreachable
from hellig_discord.settings import REJECTED_TOKEN

NO_CODE = 0
UNKNOWN_CHANNEL = 10003
UNKNOWN_MEMBER = 10007
UNKNOWN_MESSAGE = 10008
UNKNOWN_USER = 10013
MISSING_ACCESS = 50001
NOT_A_TEXT_CHANNEL = 50008
MISSING_PERMISSIONS = 50013
INVALID_BODY = 50035
THREAD_ARCHIVED = 50083
CANNOT_REPLY = 160002
THREAD_EXISTS = 160004
THREAD_UNAVAILABLE_CODES = (NO_CODE, UNKNOWN_CHANNEL, MISSING_ACCESS, MISSING_PERMISSIONS)

CHAT_ERROR_CODES = {
    UNKNOWN_CHANNEL,
    10004,  # Unknown guild.
    UNKNOWN_USER,
    MISSING_ACCESS,
    50007,  # The user accepts no DM from the bot.
    NOT_A_TEXT_CHANNEL,
    MISSING_PERMISSIONS,
    50033,  # Invalid recipient.
    THREAD_ARCHIVED,
    50278,  # No guild in common with the recipient.
    160005,  # The thread is locked.
}
REQUEST_ERROR_CODES = {
    UNKNOWN_MEMBER,
    UNKNOWN_MESSAGE,
    10015,  # Unknown webhook: the interaction token has expired.
    10062,  # Unknown interaction.
    10063,  # Unknown application command.
    20009,  # Explicit content.
    20031,  # A name contains disallowed words.
    30032,  # Too many application commands.
    30033,  # Too many thread members.
    40005,  # The request is too large.
    40060,  # The interaction is already acknowledged.
    40067,  # The forum requires a tag.
    50005,  # The message is another user's.
    50006,  # The message is empty.
    50021,  # Not possible on a system message.
    50024,  # Not possible in this channel type.
    50045,  # The file is too large.
    50046,  # The file is invalid.
    50068,  # Invalid message type.
    CANNOT_REPLY,
    THREAD_EXISTS,
    160006,  # Too many active threads.
    160007,  # Too many active announcement threads.
    200000,  # AutoMod blocked the message.
    200001,  # AutoMod blocked the title.
    240000,  # The harmful-link filter blocked the message.
}


class Rejected(Exception):
    """Discord refused the request with `code`. Each subclass is also one of Hellig's failures."""

    code = NO_CODE


class ChatRejected(Rejected, Unreachable): ...


class FormatRejected(Rejected, BadFormat): ...


class RequestRejected(Rejected, Refused): ...


class RouteNotFound(Rejected, RetryLater):
    """The server, such as a proxy, lacks the route. Callers may fall back; a post is kept."""


class TokenRejected(RetryLater):
    """Fatal at start-up. Afterwards, posts wait for a restart with the new token."""


def classify_error(method: str, response: Response) -> Exception:
    """Return the exception for a `response` whose status is 300 or more."""
    try:
        detail = dict(json.loads(response.body))
    except ValueError, TypeError:  # An error page from Cloudflare or a proxy.
        detail = {}
    status, code, headers = response.status, detail.get("code", NO_CODE), response.headers
    reason = f"Discord answered {status}: {detail.get('message', response.reason)} (code {code})"
    if status == 429:
        delay = float(detail.get("retry_after") or headers.get("Retry-After") or 1)
        is_global = bool(detail.get("global")) or "X-RateLimit-Global" in headers
        return RetryLater(reason, delay, is_global)
    if status == 401:
        return TokenRejected(REJECTED_TOKEN, 60, everywhere=True)
    if (status >= 500 and status != 501) or status == 408:
        return ConnectionError(reason)

    error: Rejected
    if code == INVALID_BODY:
        error = FormatRejected(reason)
    elif code in CHAT_ERROR_CODES:
        error = ChatRejected(reason)
    elif code in REQUEST_ERROR_CODES or status == 413:
        error = RequestRejected(reason)
    elif code == NO_CODE and status in (404, 405, 501):
        # An edit that the server cannot make must not hold up the posts behind it.
        is_edit = method in ("PATCH", "DELETE")
        error = RequestRejected(reason) if is_edit else RouteNotFound(reason)
    else:
        return RetryLater(reason)
    error.code = code
    return error


def is_transient(error: BaseException) -> bool:
    """Return whether repeating the request that raised `error` may succeed."""
    return isinstance(error, RetryLater | OSError) and not isinstance(error, Rejected)
