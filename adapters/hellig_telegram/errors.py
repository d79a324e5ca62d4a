"""Classifies Bot API errors. Only a listed error about one chat or one post is final."""

import json
import re

from hellig.chat import BadFormat, Moved, Refused, RetryLater, Unreachable
from hellig_telegram.config import TOKEN_FIX

_CHAT_ERRORS = re.compile(
    r"(chat|thread) not found|(user|group|chat) (is|was) (deactivated|deleted)"
    r"|bot was (blocked|kicked)|bot is not a member|bot can't (initiate|send messages to)"
    r"|(no|not enough) rights to send (a |text )?message|administrator rights"
    r"|chat_(write_forbidden|restricted|send_plain_forbidden)|topic_(closed|deleted)"
    r"|topic must be specified|peer_id_invalid|channel_private|user_is_b(locked|ot)"
    r"|chat_id is empty",
    re.IGNORECASE,
)
_POST_ERRORS = re.compile(
    r"is too (long|big)|_too_long|text is empty|must be non-empty|message_(empty|id_invalid)"
    r"|message (to \w+ not found|to be replied not found|can't be (edited|deleted))"
    r"|message is not modified|no text in the message|button_\w+_invalid|reply_markup_invalid"
    r"|invalid file_id|wrong (remote )?file identifier|rights to send (document|photo|media)"
    r"|chat_send_(docs|media)_forbidden",
    re.IGNORECASE,
)
_FORMAT_ERRORS = re.compile(r"entit(y|ies)|\burl\b|user not found", re.IGNORECASE)


class UnknownOutcomeError(Exception):
    """The request may or may not have taken effect."""


class UnlistedError(RetryLater):
    """Telegram rejected the request for a reason that is not known to be permanent."""


class ConflictError(RetryLater):
    """Another poller, or a webhook, receives the updates."""


class InvalidTokenError(RetryLater):
    """Retryable, so that a running bot keeps its posts for the next token."""


class MethodNotFoundError(RetryLater):
    """Either the server lacks the method, or a proxy currently has no route to the server."""


def classify_response(status: int, body: str, retry_after: str = "") -> Exception:
    """Return the exception for a failed response. `body` must not contain the token."""
    try:
        payload = json.loads(body)
    except ValueError:
        payload = None
    is_api_error = isinstance(payload, dict) and "description" in payload  # Not a proxy's page.
    error = payload if is_api_error else {}
    parameters = error.get("parameters") or {}
    reason = str(error.get("description") or f"HTTP {status}")
    status = error.get("error_code", status)
    if new_chat_id := parameters.get("migrate_to_chat_id"):
        return Moved(str(new_chat_id))
    match status:
        case 429:
            header_seconds = float(retry_after) if retry_after.isdecimal() else None
            return RetryLater(reason, parameters.get("retry_after", header_seconds))
        case 401:
            return InvalidTokenError(f"Telegram rejected TELEGRAM_BOT_TOKEN. {TOKEN_FIX}")
        case 404 | 405 | 501:
            return MethodNotFoundError(reason)
        case 409:
            return ConflictError(reason)
        case 413:
            return Refused(reason)
        case 400 | 403 if _CHAT_ERRORS.search(reason):
            return Unreachable(reason)
        case 400 if _FORMAT_ERRORS.search(reason):
            return BadFormat(reason)
        case 400 | 403 if _POST_ERRORS.search(reason):
            return Refused(reason)
    if is_api_error and 400 <= status < 500:
        return UnlistedError(reason)
    return UnknownOutcomeError(reason)
