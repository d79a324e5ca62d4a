"""The DISCORD_* variables, checked."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from hellig.chat import ConfigError

PORTAL = "https://discord.com/developers/applications"
TOKEN_FIX = f"Copy the token from Bot > Reset Token at {PORTAL}."
INTENT_FIX = f"Switch on Bot > Message Content Intent at {PORTAL}, then restart."
REJECTED_TOKEN = (
    f"Discord rejected DISCORD_BOT_TOKEN (a client secret or public key will not do). {TOKEN_FIX}"
)


class Settings:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self.token = variables.get("DISCORD_BOT_TOKEN", "").strip().removeprefix("Bot ")
        for platform, shape in ("Slack", r"xox[a-z]-|xapp-"), ("Telegram", r"\d+:"):
            if re.match(shape, self.token):
                raise ConfigError(f"DISCORD_BOT_TOKEN holds a {platform} token. {TOKEN_FIX}")
        if not re.fullmatch(r"[!-~]+", self.token):
            raise ConfigError(f"DISCORD_BOT_TOKEN is empty or has stray characters. {TOKEN_FIX}")

        api_url = _parse_url(variables, "DISCORD_API_URL", "https", "http")
        self.api_url = api_url.rstrip("/") or "https://discord.com/api/v10"
        self.gateway_url = _parse_url(variables, "DISCORD_GATEWAY_URL", "wss", "ws")

        shards = variables.get("DISCORD_SHARD_COUNT", "").strip()
        if shards and not re.fullmatch(r"[1-9][0-9]{0,3}", shards):
            raise ConfigError(
                "DISCORD_SHARD_COUNT must be a whole number from 1 to 9999. "
                "Unset it to use the number that Discord recommends."
            )
        self.shard_count = int(shards or 0)


def _parse_url(variables: Mapping[str, str], name: str, *schemes: str) -> str:
    url = variables.get(name, "").strip()
    try:
        parts = urlsplit(url)
        if not url or (parts.scheme in schemes and parts.hostname and parts.port != 0):
            return url
    except ValueError:
        pass
    raise ConfigError(f"{name} must be a {schemes[0]}:// or {schemes[1]}:// URL, or be unset.")
