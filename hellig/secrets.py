"""Keeps tokens and keys out of logs, chats and the store."""

import logging
import re
import traceback
from collections.abc import Mapping
from urllib.parse import quote

from hellig.text import Text, escape_invisible

_NAME_PART = re.compile(r"S3|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These match a name's upper-case parts, joined with and preceded by `_`.
_CREDENTIAL_NAME = re.compile(
    r"""(?: _(?:API|ACCESS|AUTH|BOT|CLIENT|APP)?(?:TOKEN|SECRET)
          | PASS(?:WORD|WD|PHRASE) | (?<=[A-Z])_(?:PASS|PWD)
          | _(?:API|ACCESS|ACCOUNT|ADMIN|APP|AUTH|CLIENT|CONSUMER|DECRYPTION|DEPLOY|ENCRYPTION
                |FERNET|HMAC|JWT|LICENSE|MASTER|PRIVATE|SECRET|SIGNING|SSH|SUBSCRIPTION)_?KEY )
        (?: _(?:PROD|PRODUCTION|STAGING|DEV|TEST|LIVE|OLD|NEW|PREVIOUS|BASE|B|VALUE) )*$""",
    re.VERBOSE,
)
_POSSIBLE_CREDENTIAL_NAME = re.compile(
    r"_(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|PAT)S?(?:_|$)"
)
_DATA_NAME = re.compile(
    r"""_(?:FILE|PATH|DIR|URL|URI|ENDPOINT|ID|NAME|ARN|PREFIX|CHANNEL|CHAT)$
      | _(?:OBJECT|S3|BLOB|FILE|CACHE|PARTITION|SORT|FOREIGN|IDEMPOTENCY|PROJECT|ISSUE|PUBLIC
          |PUBLISHABLE)_KEYS?$
      | _(?:PAGE|NEXT|CONTINUATION|EOS|BOS|PAD|STOP)_TOKENS?$""",
    re.VERBOSE,
)
_ALPHANUMERIC_RUN = re.compile(r"[A-Za-z0-9]{12,}")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@|[?&]password=([^&\s]+)")
# Local model servers take any key, so a short one ("ollama") may be a word that people type.
_MIN_LOG_LENGTH = 6
_MIN_CHAT_LENGTH = 16

# Longest first, so that a secret which contains another is replaced whole.
_log_secrets: list[str] = []
_chat_secrets: list[str] = []
_encoded_secrets: list[bytes] = []


def protect(secret: str) -> None:
    """Hide `secret` wherever it occurs from now on."""
    forms = {secret, quote(secret, safe="")}
    for_logs = {form for form in forms if len(form) >= _MIN_LOG_LENGTH and not form.isdigit()}
    for_chats = {form for form in forms if len(form) >= _MIN_CHAT_LENGTH}
    _log_secrets[:] = sorted(for_logs.union(_log_secrets), key=len, reverse=True)
    _chat_secrets[:] = sorted(for_chats.union(_chat_secrets), key=len, reverse=True)
    _encoded_secrets[:] = [secret.encode(errors="replace") for secret in _chat_secrets]
    install_log_filter()


def protect_settings(settings: Mapping[str, str]) -> None:
    """Protect each setting that is a credential, and each password in a URL."""
    for name, value in settings.items():
        if _is_credential(name, value):
            protect(value)
        if match := _URL_PASSWORD.search(value):
            protect(match[1] or match[2])


def _is_credential(name: str, value: str) -> bool:
    """Decide by whole parts of `name`. Where it is unclear, as in `STRIPE_KEY`, by `value` too."""
    name = "".join(f"_{part.upper()}" for part in _NAME_PART.findall(name))
    if _DATA_NAME.search(name):
        return False
    if _CREDENTIAL_NAME.search(name):
        return True
    return bool(_POSSIBLE_CREDENTIAL_NAME.search(name)) and _looks_random(value)


def _looks_random(value: str) -> bool:
    """Return whether `value` has a long run that mixes letters with digits, or letter cases."""
    return any(
        not run.isdigit() and not (run.isalpha() and (run[1:].islower() or run.isupper()))
        for run in _ALPHANUMERIC_RUN.findall(value)
    )


def list_secrets() -> list[str]:
    """Return the protected values of 16 characters or more, longest first."""
    return list(_chat_secrets)


def contains_secret(text: str) -> bool:
    """Return whether `text` contains a protected value of 16 characters or more."""
    return len(text) >= _MIN_CHAT_LENGTH and any(map(text.__contains__, _chat_secrets))


def redact(text: str) -> str:
    """Hide secrets in an error or a log line."""
    for secret in _log_secrets:
        text = text.replace(secret, "[secret]")
    return text


def conceal(text: str) -> str:
    """Hide secrets in a message, a post or a value. The length and the spans stay the same."""
    for secret in _chat_secrets if len(text) >= _MIN_CHAT_LENGTH else ():
        if secret in text:
            hidden = text.replace(secret, "•" * len(secret))
            text = Text.of(hidden, text.spans, text.files) if isinstance(text, Text) else hidden
    return text


def conceal_bytes(data: bytes) -> bytes:
    """Hide secrets in a pickle's bytes values. The length stays the same, so it still loads."""
    for encoded in _encoded_secrets:
        data = data.replace(encoded, b"*" * len(encoded))
    return data


def appears_in(data: bytes) -> bool:
    return any([secret in data for secret in _encoded_secrets])  # noqa: C419  # It is faster.


def conceal_tail(text: str) -> str:
    """Like `conceal`, for text that is still growing and may end halfway through a secret."""
    text = conceal(text)
    for secret in _chat_secrets:
        start = text.rfind(secret[:_MIN_LOG_LENGTH])
        if start >= 0 and secret.startswith(text[start:]):
            text = text[:start]
    return text


def sanitize_record(record: logging.LogRecord) -> bool:
    """A logging filter that hides secrets and escapes control characters, tracebacks included."""
    try:
        message = record.getMessage()
    except TypeError, ValueError, KeyError:  # Its handler reports the bad format string.
        return True
    if (sanitized := _sanitize_text(message)) != message:
        record.msg, record.args = sanitized, None
    trace = record.exc_text
    if record.exc_info and record.exc_info[1] is not None:
        trace = "".join(traceback.format_exception(record.exc_info[1])).rstrip("\n")
    if trace and (sanitized := _sanitize_text(trace)) != trace:
        record.exc_info, record.exc_text = None, sanitized
    return True


def install_log_filter() -> None:
    """Add `sanitize_record` to each existing Hellig logger, since loggers inherit no filters."""
    for name in ("hellig", *logging.root.manager.loggerDict.copy()):
        if name.partition(".")[0] == "hellig":
            logging.getLogger(name).addFilter(sanitize_record)


def _sanitize_text(text: str) -> str:
    return "\n".join(map(escape_invisible, redact(text).split("\n")))
