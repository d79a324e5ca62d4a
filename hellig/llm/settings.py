"""The model's settings, from arguments and the environment."""

import math
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from hellig.environment import get_variable
from hellig.llm.failures import ModelError
from hellig.secrets import protect

DEFAULT_MODEL = "gpt-6-luna"
DEFAULT_URL = "https://api.openai.com/v1"
DEFAULT_TIMEOUT = 60
DEFAULT_DAILY_TOKENS = 500_000


@dataclass(frozen=True, slots=True)
class Settings:
    name: str
    url: str
    key: str = field(repr=False)
    timeout: float
    daily_tokens: float

    @property
    def hosted_by_openai(self) -> bool:
        return (urlsplit(self.url).hostname or "").endswith(".openai.com")

    @property
    def serves_openai_models(self) -> bool:
        return (urlsplit(self.url).hostname or "").endswith((".openai.com", ".azure.com"))


def read_settings(
    name: str | None, url: str | None, key_variable: str, timeout: float | None
) -> Settings:
    """Fill in from the environment whatever the app left out."""
    key, url = _read_variable(key_variable), url or _read_variable("OPENAI_BASE_URL")
    if not key and not url:
        raise ModelError("unset")
    protect(key)
    if not (key.isascii() and key.isprintable()):
        raise ModelError("settings", f"{key_variable} holds a stray character. Paste it again.")
    if url and not _is_http_url(url):
        fix = "OPENAI_BASE_URL must be a whole address, such as http://127.0.0.1:8080/v1."
        raise ModelError("settings", fix)
    return Settings(
        name or _read_variable("HELLIG_MODEL") or DEFAULT_MODEL,
        url or DEFAULT_URL,
        key or "none",  # The SDK insists on a key, and local servers take any.
        timeout or _read_limit("HELLIG_MODEL_TIMEOUT", DEFAULT_TIMEOUT),
        _read_limit("HELLIG_DAILY_TOKENS", DEFAULT_DAILY_TOKENS),
    )


def _read_variable(name: str) -> str:
    return get_variable(name)


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _read_limit(name: str, default: float) -> float:
    text = _read_variable(name) or str(default)
    try:
        limit = math.inf if text.lower() == "off" else float(text)
    except ValueError:
        limit = 0
    if not limit > 0:
        fix = f"{name} must be a number above 0, such as {default}, or off. It is {text!r}."
        raise ModelError("settings", fix)
    return limit
