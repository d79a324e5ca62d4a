"""The TELEGRAM_* settings, checked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from hellig.chat import ConfigError

WEBHOOK_PATH = "/telegram"
TOKEN_FIX = "Send /mybots to @BotFather, pick the bot, and copy its API Token."


@dataclass(frozen=True, slots=True)
class Config:
    token: str = field(repr=False)
    api_url: str
    webhook_url: str
    webhook_secret: str = field(repr=False)
    method_url: str = field(repr=False)  # This and `file_url` contain the token.
    file_url: str = field(repr=False)

    @classmethod
    def read(cls, settings: Mapping[str, str]) -> Config:
        token = settings.get("TELEGRAM_BOT_TOKEN", "").strip()
        if not re.fullmatch(r"[0-9]+:[A-Za-z0-9_-]+", token):
            held = "a Slack token, not a" if token.startswith(("xox", "xapp-")) else "no"
            raise ConfigError(
                f"TELEGRAM_BOT_TOKEN holds {held} Telegram token (digits, a colon, then letters). "
                + TOKEN_FIX
            )
        webhook_url = _read_url(settings, "TELEGRAM_WEBHOOK_URL")
        secret = settings.get("TELEGRAM_WEBHOOK_SECRET", "").strip()
        if webhook_url and not re.fullmatch(r"[A-Za-z0-9_-]{1,256}", secret):
            raise ConfigError(
                "TELEGRAM_WEBHOOK_URL needs TELEGRAM_WEBHOOK_SECRET: 1 to 256 letters, digits, "
                "_ or -. Make one with: openssl rand -hex 32"
            )
        if webhook_url and not urlsplit(webhook_url).path.strip("/"):
            webhook_url = urlsplit(webhook_url)._replace(path=WEBHOOK_PATH).geturl()
        api_url = _read_url(settings, "TELEGRAM_API_URL").rstrip("/") or "https://api.telegram.org"
        urls = f"{api_url}/bot{token}", f"{api_url}/file/bot{token}"
        return cls(token, api_url, webhook_url, secret, *urls)


def _read_url(settings: Mapping[str, str], name: str) -> str:
    url = settings.get(name, "").strip()
    if url and not re.fullmatch(r"(?i)https?://[^\s/]\S*", url):
        raise ConfigError(f"{name} is not a URL. Start it with https:// or http://.")
    return url
